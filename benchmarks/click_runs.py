"""One run of each contender on the click workload, from a text file to a saved model and on to predictions."""

import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.environments import LIBFFM, XLEARN
from benchmarks.losses import loss_of
from benchmarks.processes import Failed, Finished, factorloom, scratch
from benchmarks.turns import Figures
from benchmarks.workloads import ClickWorkload

EPOCHS = 3
FACTORS = {"ffm": 4, "fm": 16}

# Of a handful tried for each tool, these had the lowest loss on the full workload's `valid` rows.
OUR_FLAGS: dict[str, tuple[str, ...]] = {"ffm": (), "fm": ()}
LIBFFM_SETTINGS: dict[str, Any] = {"rate": 0.5}
XLEARN_SETTINGS: dict[str, dict[str, Any]] = {
    "ffm": {"rate": 0.7},
    "fm": {"normalise": False, "rate": 0.05, "l2": 0.03, "init": 0.05},
}


@dataclass(frozen=True)
class Job:
    workload: ClickWorkload
    model: str  # ffm or fm
    form: str  # ffm, svm or csv
    threads: int
    scoring: bool = False  # Also time the scoring of the whole training file, on every core.
    flags: tuple[str, ...] = ()  # of our own

    def __str__(self) -> str:
        return f"{self.model} from .{self.form} on {self.threads} thread{'s' * (self.threads > 1)}"


def fit_command(job: Job, model: Path) -> list[object]:
    settings = (
        "--model",
        job.model,
        "--factors",
        FACTORS[job.model],
        "--epochs",
        EPOCHS,
        *OUR_FLAGS[job.model],
    )
    plain = ("--min-count", 1, "--no-early-stop", "--threads", job.threads, "--json")
    return [
        "click",
        "fit",
        job.workload.train(job.form),
        "-o",
        model,
        *settings,
        *plain,
        *job.flags,
    ]


def run_ours(job: Job) -> Figures:
    with scratch() as folder:
        model = folder / "model.safetensors"
        fit = factorloom(
            *fit_command(job, model), environment={"POLARS_MAX_THREADS": str(job.threads)}
        )
        scores = factorloom(
            "click", "evaluate", model, job.workload.held_out(job.form), "--json"
        ).json()
        figures = _figures(
            fit, [epoch["seconds"] for epoch in fit.json()["history"]], scores["log_loss"]
        )
        if job.scoring:
            data = job.workload.train(job.form)
            figures |= _scoring(
                factorloom("click", "predict", model, data, "-o", folder / "scores.csv")
            )
    return figures


def run_libffm(job: Job) -> Figures:
    workload = job.workload
    with scratch() as folder:
        settings: dict[str, Any] = {
            "model": folder / "model",
            "factors": FACTORS[job.model],
            "epochs": EPOCHS,
            **LIBFFM_SETTINGS,
        }
        fit = LIBFFM.call("train", threads=job.threads, data=workload.train(job.form), **settings)
        held_out: dict[str, Any] = {
            "data": workload.held_out(job.form),
            "features": workload.features,
        }
        predictions = LIBFFM.call("predict", threads=1, model=settings["model"], **held_out).json()[
            "result"
        ]
    return _figures(fit, epoch_seconds(fit), loss_of(workload.held_out_labels(), predictions))


def run_xlearn(job: Job) -> Figures:
    with scratch() as folder, scratch() as elsewhere:
        settings = XLEARN_SETTINGS[job.model]
        common: dict[str, Any] = {
            "threads": job.threads,
            "model": folder / "model",
            "kind": job.model,
        }
        train = job.workload.train(job.form)
        fit = XLEARN.call(
            "train", data=train, factors=FACTORS[job.model], epochs=EPOCHS, **common, **settings
        )
        output = (
            elsewhere / "scores"
        )  # Away from the binary cache of the training file: rows to score are new.
        scoring = {"output": output, "normalise": settings.get("normalise", True), **common}
        XLEARN.call("score", data=job.workload.held_out(job.form), **scoring)
        figures = _figures(
            fit, epoch_seconds(fit), loss_of(job.workload.held_out_labels(), np.loadtxt(output))
        )
        if job.scoring:
            figures |= _scoring(XLEARN.call("score", data=train, **scoring))
    return figures


def epoch_seconds(fit: Finished) -> list[float]:
    """Both peers print a heading once their data is in binary form, and then a line as each epoch ends.

    The times at which those lines arrive are finer than the figures in them.
    """
    marks = [
        at
        for at, line in fit.lines
        if re.search(r"tr_logloss|Train log_loss|\s\d+\s+\S+\s+[\d.]+$", line)
    ]
    if len(marks) != EPOCHS + 1:
        raise Failed(f"its output does not show {EPOCHS} epochs")
    return [end - start for start, end in pairwise(marks)]


def _figures(fit: Finished, epochs: list[float], loss: float) -> dict[str, list[float]]:
    return {"epoch": epochs, "fit": [fit.seconds], "peak_bytes": [fit.peak_bytes], "loss": [loss]}


def _scoring(run: Finished) -> dict[str, list[float]]:
    return {"scoring": [run.seconds], "scoring_peak_bytes": [run.peak_bytes]}
