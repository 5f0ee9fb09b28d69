"""The time to score one raw row, or a small frame of them, in the caller's own process."""

import csv
from pathlib import Path
from typing import Any

import polars as pl

import factorloom as fl
from benchmarks.environments import LIGHTGBM
from benchmarks.losses import loss_of, saved_model_loss
from benchmarks.processes import CORES, call, factorloom, scratch
from benchmarks.stopwatch import seconds_for_each
from benchmarks.turns import Figures
from benchmarks.workloads import LABEL, ClickWorkload

CALLS = 2000
FRAME_ROWS = 500


def run_ours(workload: ClickWorkload) -> Figures:
    with scratch() as folder:
        model = folder / "model.safetensors"
        held_out = workload.held_out("csv")
        factorloom("click fit", workload.train("csv"), "-o", model, quiet=True)
        seconds = call(f"{__name__}:time_rows", model=model, data=held_out).result
        return seconds | {"loss": [saved_model_loss(model, held_out)]}


def time_rows(model: str, data: str) -> Figures:
    rows = list(csv.DictReader(Path(data).read_text().splitlines()[: CALLS + 1]))
    frames = list(pl.read_csv(data, n_rows=CALLS, infer_schema_length=None).iter_slices(FRAME_ROWS))
    loaded: Any = fl.load(model)
    return {
        "row": seconds_for_each(loaded.predict_row, rows),
        "frame": seconds_for_each(loaded.predict_proba, frames),
    }


def run_lightgbm(workload: ClickWorkload) -> Figures:
    result = LIGHTGBM.call(
        "one_row",
        threads=CORES,
        train=workload.train("csv"),
        held_out=workload.held_out("csv"),
        label=LABEL,
        count_prefix="I",
        calls=CALLS,
        frame_rows=FRAME_ROWS,
    ).result
    loss = loss_of(workload.held_out_labels(), result["predictions"])
    return result["seconds"] | {"loss": [loss]}
