"""The time to score one raw row, a dictionary of texts, or a small frame of them, in the caller's own process."""

import csv
from pathlib import Path
from typing import Any

import polars as pl

import factorloom as fl
from benchmarks.environments import LIGHTGBM
from benchmarks.losses import loss_of
from benchmarks.processes import CORES, call, factorloom, scratch
from benchmarks.stopwatch import seconds_for_each
from benchmarks.turns import Figures
from benchmarks.workloads import LABEL, ClickWorkload

CALLS, FRAME_ROWS = 2000, 500


def run_ours(workload: ClickWorkload) -> Figures:
    with scratch() as folder:
        model, held_out = folder / "model.safetensors", workload.held_out("csv")
        factorloom("click", "fit", workload.train("csv"), "-o", model, "--quiet")
        loss = factorloom("click", "evaluate", model, held_out, "--json").json()["log_loss"]
        return call(f"{__name__}:time_rows", model=model, data=held_out).json()["result"] | {
            "loss": [loss]
        }


def time_rows(model: str, data: str) -> Figures:
    rows = list(csv.DictReader(Path(data).read_text().splitlines()[: CALLS + 1]))
    frames = list(pl.read_csv(data, n_rows=CALLS, infer_schema_length=None).iter_slices(FRAME_ROWS))
    loaded: Any = fl.load(model)
    return {
        "row": seconds_for_each(loaded.predict_row, rows),
        "frame": seconds_for_each(loaded.predict_proba, frames),
    }


def run_lightgbm(workload: ClickWorkload) -> Figures:
    files: dict[str, Any] = {"train": workload.train("csv"), "held_out": workload.held_out("csv")}
    sizes: dict[str, Any] = {"calls": CALLS, "frame_rows": FRAME_ROWS}
    result = LIGHTGBM.call(
        "one_row", threads=CORES, label=LABEL, count_prefix="I", **sizes, **files
    ).json()["result"]
    return result["seconds"] | {
        "loss": [loss_of(workload.held_out_labels(), result["predictions"])]
    }
