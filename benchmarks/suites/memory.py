"""How the peak memory and the time of `click fit` grow from 1M to 10M rows, with the vocabulary fixed."""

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
            _fit(folder, rows // 100, 1)  # Compiles whatever is not yet cached.
            small, large = _fit(folder, rows, 1), _fit(folder, rows, GROWTH)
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
    return Report(
        tables=[
            Table(f"From simulated CSV with 39 fields to a saved FFM, {EPOCHS} epochs", measures)
        ]
    )


def _fit(folder: Path, rows: int, chunks: int) -> Finished:
    say(f"Writing and fitting {rows * chunks:,} rows")
    data = folder / "clicks.csv"
    with data.open("wb") as file:
        for chunk in range(chunks):
            simulate_clicks(rows, seed=chunk, vocabulary=_VOCABULARY).write_csv(
                file, include_header=not chunk
            )
    return factorloom(
        "click",
        "fit",
        data,
        "-o",
        folder / "model.safetensors",
        "--epochs",
        EPOCHS,
        "--no-early-stop",
    )
