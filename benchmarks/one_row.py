"""The time to score one raw row, a dictionary of texts, in the caller's own process."""

import csv
from pathlib import Path
from typing import Any

import factorloom as fl
from benchmarks.environments import LIGHTGBM
from benchmarks.losses import loss_of
from benchmarks.processes import CORES, call, factorloom, scratch
from benchmarks.stopwatch import seconds_for_each
from benchmarks.turns import Figures
from benchmarks.workloads import LABEL, ClickWorkload

CALLS = 2000


def run_ours(workload: ClickWorkload) -> Figures:
    with scratch() as folder:
        model, held_out = folder / "model.safetensors", workload.held_out("csv")
        factorloom("click", "fit", workload.train("csv"), "-o", model, "--quiet")
        loss = factorloom("click", "evaluate", model, held_out, "--json").json()["log_loss"]
        return {"row": call(f"{__name__}:time_rows", model=model, data=held_out).json()["result"], "loss": [loss]}


def time_rows(model: str, data: str) -> list[float]:
    rows = list(csv.DictReader(Path(data).read_text().splitlines()[: CALLS + 1]))
    return seconds_for_each(fl.load(model).predict_row, rows)  # type: ignore[attr-defined, unused-ignore]


def run_lightgbm(workload: ClickWorkload) -> Figures:
    files: dict[str, Any] = {"train": workload.train("csv"), "held_out": workload.held_out("csv")}
    result = LIGHTGBM.call("one_row", threads=CORES, label=LABEL, count_prefix="I", calls=CALLS, **files).json()[
        "result"
    ]
    return {"row": result["seconds"], "loss": [loss_of(workload.held_out_labels(), result["predictions"])]}
