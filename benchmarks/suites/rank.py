"""Ranking 500 prepared candidates, beside scoring the joined rows: ours from a frame, LightGBM's already encoded."""

from functools import partial
from statistics import median

import polars as pl

import factorloom as fl
from benchmarks.environments import LIGHTGBM
from benchmarks.markdown import quantity, times
from benchmarks.processes import CORES, say, scratch
from benchmarks.results import Options, Report, Table
from benchmarks.stopwatch import seconds_for_each
from benchmarks.workloads import LABEL, click_workload
from factorloom._fm.registry import MODELS

CANDIDATES = 500
_FITS = {
    "auto": {},
    **{name: {"model": name, "epochs": 2, "l2": 0.0} for name in MODELS},
    "gibbs": {"solver": "gibbs", "epochs": 100},
}


def run(options: Options) -> Report:
    workload = click_workload(5000 if options.quick else 20_000)
    rows = pl.read_csv(workload.held_out("csv")).drop(LABEL)
    candidates, context = rows[:CANDIDATES, ::2], rows[:, 1::2].row(0, named=True)
    joined = candidates.with_columns(
        pl.lit(value, rows.schema[name]).alias(name) for name, value in context.items()
    )
    with scratch() as folder:
        joined.write_csv(folder / "rows.csv")
        files = {"train": workload.train("csv"), "rows": folder / "rows.csv"}
        trees = median(
            LIGHTGBM.call(
                "candidates", threads=CORES, label=LABEL, count_prefix="I", **files
            ).json()["result"]
        )
    lines = []
    for name, settings in _FITS.items():
        if options.wants(name):
            say(f"Ranking with {name}")
            model = fl.AutoClassifier(label=LABEL, **settings).fit(workload.train("csv"))
            works = (
                partial(model.rank, context, model.prepare(candidates)),
                partial(model.predict_proba, joined),
            )
            ranked, scored = (
                median(seconds_for_each(lambda work: work(), [work] * 10)) for work in works
            )
            figures = {"`rank`": quantity(ranked, "s"), "`predict_proba`": quantity(scored, "s")}
            lines.append(
                {
                    "Model": name,
                    **figures,
                    "Ratio": times(scored / ranked),
                    "Ratio to LightGBM": times(trees / ranked),
                }
            )
    note = (
        f"Simulated: {workload.rows:,} rows to train on, and {len(context)} of {rows.width} fields in the context. "
        f"100 LightGBM trees take {quantity(trees, 's')} on one thread."
    )
    return Report(tables=[Table(f"One request with {CANDIDATES} candidates", lines)], notes=[note])
