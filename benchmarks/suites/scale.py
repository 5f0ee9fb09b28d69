"""The default place model on a simulated city as large as all of Gowalla, and on a tenth of it."""

from statistics import median
from typing import NamedTuple

import factorloom as fl
from benchmarks.markdown import quantity, times
from benchmarks.processes import call, factorloom, say, scratch
from benchmarks.results import Options, Report, Table
from benchmarks.stopwatch import seconds_for_each
from factorloom._recommend.second_stage import StandardizedMachine
from factorloom._simulate.city import simulate_city

GOWALLA = (6_400_000, 107_000, 1_280_000)  # Check-ins, users and places.


class _Size(NamedTuple):
    row: dict[str, str]
    seconds: float


def run(options: Options) -> Report:
    divisor = 10 if options.quick else 1
    _measure(divisor=200)  # This compiles whatever is not yet cached.
    tenth = _measure(10 * divisor)
    full = _measure(divisor)
    notes = [f"Ten times the data takes {times(full.seconds / tenth.seconds)} the time."]
    return Report(
        tables=[Table("`poi fit` from simulated Parquet, at its defaults", [tenth.row, full.row])],
        notes=notes,
    )


def _measure(divisor: int) -> _Size:
    checkins, users, places = (size // divisor for size in GOWALLA)
    say(f"Simulating and fitting {checkins:,} check-ins")
    with scratch() as folder:
        for name, table in simulate_city(checkins, users, places)._asdict().items():
            table.write_parquet(folder / name)
        model = folder / "model"
        tables = {"friends": folder / "friends", "places": folder / "places"}
        fit = factorloom("poi fit", folder / "checkins", "-o", model, **tables)
        seconds, scored = call(f"{__name__}:time_queries", model=model).result
    row = {
        "Check-ins": f"{checkins:,}",
        "Users": f"{users:,}",
        "Places": f"{places:,}",
        "Fit": quantity(fit.seconds, "s"),
        "Peak memory": quantity(fit.peak_bytes, "bytes"),
        "One query": quantity(seconds, "s"),
        "Most places that the second stage scored": f"{scored:,}",
    }
    return _Size(row, fit.seconds)


def time_queries(model: str) -> tuple[float, int]:
    """Return the time for one query, and the most places that a query's second stage scored."""
    recommender = fl.load(model)
    score = StandardizedMachine.score
    sizes = []

    def counted(stage: StandardizedMachine, signals: list) -> object:
        sizes.append(len(signals))
        return score(stage, signals)

    StandardizedMachine.score = counted
    seconds = seconds_for_each(
        lambda user: recommender.recommend(f"u{user}", hour=user % 24), range(20)
    )
    return median(seconds), max(sizes)
