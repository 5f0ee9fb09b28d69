"""How the memory and time of `click fit` grow from 1M to 10M rows, with the same vocabulary."""

from pathlib import Path

from benchmarks.click_runs import EPOCHS
from benchmarks.markdown import quantity, times
from benchmarks.processes import Failed, Finished, factorloom, say, scratch
from benchmarks.results import Options, Report, Table
from factorloom._simulate.clicks import simulate_clicks

GROWTH = 10
_VOCABULARY = 10_000  # A million rows hold nearly all of the 37,000 features.


def run(options: Options) -> Report:
    rows = 100_000 if options.quick else 1_000_000
    try:
        with scratch() as folder:
            _fit(folder, rows // 100, chunks=1)  # This compiles whatever is not yet cached.
            small = _fit(folder, rows, chunks=1)
            large = _fit(folder, rows, chunks=GROWTH)
    except Failed as error:
        return Report(notes=[f"Factorloom {error.summary()}"])

    def compare(name: str, unit: str, before: float, after: float) -> dict[str, str]:
        return {
            "Measure": name,
            f"{rows:,} rows": quantity(before, unit),
            f"{rows * GROWTH:,} rows": quantity(after, unit),
            "Ratio": times(after / before),
        }

    measures = [
        compare("Peak memory", "bytes", small.peak_bytes, large.peak_bytes),
        compare("Time", "s", small.seconds, large.seconds),
    ]
    title = f"From simulated CSV with 39 fields to a saved FFM, {EPOCHS} epochs"
    return Report(tables=[Table(title, measures)])


def _fit(folder: Path, rows: int, chunks: int) -> Finished:
    say(f"Writing and fitting {rows * chunks:,} rows")
    data = folder / "clicks.csv"
    with data.open("wb") as file:
        for chunk in range(chunks):
            table = simulate_clicks(rows, seed=chunk, vocabulary=_VOCABULARY)
            table.write_csv(file, include_header=chunk == 0)
    model = folder / "model.safetensors"
    return factorloom("click fit", data, "-o", model, epochs=EPOCHS, no_early_stop=True)
