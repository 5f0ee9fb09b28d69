"""The default place model on a simulated city as large as all of Gowalla, beside one a tenth of that size."""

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
    whole = 10 if options.quick else 1
    _measure(200)  # Compiles whatever is not yet cached.
    tenth, full = _measure(10 * whole), _measure(whole)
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
        files = folder / "checkins", "--friends", folder / "friends", "--places", folder / "places"
        fit = factorloom("poi", "fit", *files, "-o", folder / "model")
        seconds, scored = call(f"{__name__}:time_queries", model=folder / "model").json()["result"]
    row = {"Check-ins": f"{checkins:,}", "Users": f"{users:,}", "Places": f"{places:,}"}
    row |= {"Fit": quantity(fit.seconds, "s"), "Peak memory": quantity(fit.peak_bytes, "bytes")}
    row |= {
        "One query": quantity(seconds, "s"),
        "Most places that the second stage scored": f"{scored:,}",
    }
    return _Size(row, fit.seconds)


def time_queries(model: str) -> tuple[float, int]:
    """The time for one query, and the most places that reached the second stage in one."""
    recommender, score, sizes = fl.load(model), StandardizedMachine.score, []

    def counted(stage: StandardizedMachine, signals: list) -> object:
        sizes.append(len(signals))
        return score(stage, signals)

    StandardizedMachine.score = counted
    seconds = seconds_for_each(
        lambda user: recommender.recommend(f"u{user}", hour=user % 24), range(20)
    )
    return median(seconds), max(sizes)
