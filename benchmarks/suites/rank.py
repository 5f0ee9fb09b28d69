"""Ranking 500 prepared candidates, beside scoring the joined rows with our model and LightGBM."""

from collections.abc import Callable
from functools import partial
from statistics import median

import polars as pl

import factorloom as fl
from benchmarks.environments import LIGHTGBM
from benchmarks.markdown import quantity, times
from benchmarks.processes import CORES, say, scratch
from benchmarks.results import Options, Report, Table
from benchmarks.stopwatch import seconds_for_each
from benchmarks.workloads import LABEL, ClickWorkload, click_workload
from factorloom._fm.registry import MODELS

CANDIDATES = 500
_FITS = {
    "auto": {},
    **{name: {"model": name, "epochs": 2, "l2": 0.0} for name in MODELS},
    "gibbs": {"solver": "gibbs", "epochs": 100},
}


def run(options: Options) -> Report:
    workload = click_workload(5000 if options.quick else 20_000)
    table = pl.read_csv(workload.held_out("csv")).drop(LABEL)
    # Every second column belongs to the candidates, and the others to the context.
    candidates = table[:CANDIDATES, ::2]
    context = table[:, 1::2].row(0, named=True)
    joined = candidates.with_columns(
        pl.lit(value, table.schema[name]).alias(name) for name, value in context.items()
    )
    lightgbm_seconds = _time_lightgbm(workload, joined)
    rows = []
    for name, settings in _FITS.items():
        if not options.wants(name):
            continue
        say(f"Ranking with {name}")
        model = fl.AutoClassifier(label=LABEL, **settings).fit(workload.train("csv"))
        rank_seconds = _time(partial(model.rank, context, model.prepare(candidates)))
        predict_seconds = _time(partial(model.predict_proba, joined))
        rows.append(
            {
                "Model": name,
                "`rank`": quantity(rank_seconds, "s"),
                "`predict_proba`": quantity(predict_seconds, "s"),
                "Ratio": times(predict_seconds / rank_seconds),
                "Ratio to LightGBM": times(lightgbm_seconds / rank_seconds),
            }
        )
    note = (
        f"Simulated: {workload.rows:,} rows to train on, and {len(context)} of {table.width} "
        f"fields in the context. 100 LightGBM trees take {quantity(lightgbm_seconds, 's')} on one "
        "thread, for rows that are already encoded."
    )
    return Report(tables=[Table(f"One request with {CANDIDATES} candidates", rows)], notes=[note])


def _time(request: Callable[[], object]) -> float:
    return median(seconds_for_each(lambda _: request(), range(10)))


def _time_lightgbm(workload: ClickWorkload, joined: pl.DataFrame) -> float:
    with scratch() as folder:
        joined.write_csv(folder / "rows.csv")
        timing = LIGHTGBM.call(
            "candidates",
            threads=CORES,
            train=workload.train("csv"),
            rows=folder / "rows.csv",
            label=LABEL,
            count_prefix="I",
        )
    return median(timing.result)
