"""One run of each contender on the click workload: from text to a saved model, and its loss."""

import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.environments import LIBFFM, XLEARN
from benchmarks.losses import loss_of, saved_model_loss
from benchmarks.markdown import threads_text
from benchmarks.processes import Failed, Finished, as_flags, factorloom, scratch
from benchmarks.turns import Figures
from benchmarks.workloads import ClickWorkload

EPOCHS = 3
FACTORS = {"ffm": 4, "fm": 16}

# Of a handful of settings tried for each peer, these had the lowest loss on the `valid` rows.
LIBFFM_SETTINGS: dict[str, Any] = {"rate": 0.5}
XLEARN_SETTINGS: dict[str, dict[str, Any]] = {
    "ffm": {"rate": 0.7},
    "fm": {"normalise": False, "rate": 0.05, "l2": 0.03, "init": 0.05},
}
# Both peers print a heading once their data is in binary form, and then a line after each epoch.
_HEADING_OR_EPOCH = re.compile(r"tr_logloss|Train log_loss|\s\d+\s+\S+\s+[\d.]+$")


@dataclass(frozen=True)
class Job:
    workload: ClickWorkload
    model: str  # ffm or fm
    form: str  # ffm, svm or csv
    threads: int
    scoring: bool = False  # whether to also time scoring the training file, on every core
    flags: tuple[str, ...] = ()  # for Factorloom only
    is_default: bool = False  # Each tool stops by itself, and Factorloom chooses its model too.

    def __str__(self) -> str:
        model = "defaults" if self.is_default else self.model
        return f"{model} from .{self.form} on {threads_text(self.threads)}"

    @property
    def train(self) -> Path:
        return self.workload.train(self.form)

    @property
    def held_out(self) -> Path:
        return self.workload.held_out(self.form)


def fit_arguments(job: Job) -> list[object]:
    """Return the arguments of `click fit` for a job, except for the output file."""
    if job.is_default:
        return [job.train, *as_flags(threads=job.threads, json=True)]
    flags = as_flags(
        model=job.model,
        factors=FACTORS[job.model],
        epochs=EPOCHS,
        no_early_stop=True,
        threads=job.threads,
        json=True,
    )
    return [job.train, *flags, *job.flags]


def run_ours(job: Job, release: dict[str, str] | None = None) -> Figures:
    """`release` has the environment variables that select another version of Factorloom."""
    with scratch() as folder:
        model = folder / "model.safetensors"
        environment = {"POLARS_MAX_THREADS": str(job.threads), **(release or {})}
        fit = factorloom("click fit", *fit_arguments(job), "-o", model, environment=environment)
        epochs = [epoch["seconds"] for epoch in fit.json()["history"]]
        figures = _fit_figures(fit, epochs, saved_model_loss(model, job.held_out))
        if job.scoring:
            scoring = factorloom("click predict", model, job.train, "-o", folder / "scores.csv")
            figures |= _scoring_figures(scoring)
    return figures


def run_libffm(job: Job) -> Figures:
    """To stop by itself, libffm gets validation rows on top of the training rows."""
    valid = job.workload.folder / "valid.ffm"
    stopping = {"valid": valid} if job.is_default else {"epochs": EPOCHS}
    with scratch() as folder:
        model = folder / "model"
        fit = LIBFFM.call(
            "train",
            threads=job.threads,
            data=job.train,
            model=model,
            factors=FACTORS[job.model],
            **stopping,
            **LIBFFM_SETTINGS,
        )
        predictions = LIBFFM.call(
            "predict", threads=1, model=model, data=job.held_out, features=job.workload.features
        ).result
    loss = loss_of(job.workload.held_out_labels(), predictions)
    return _fit_figures(fit, [] if job.is_default else epoch_seconds(fit), loss)


def run_xlearn(job: Job) -> Figures:
    settings = XLEARN_SETTINGS[job.model]
    # Scoring has its own folder, so that it cannot use the binary cache that training has left.
    with scratch() as folder, scratch() as scoring_folder:
        common: dict[str, Any] = {
            "threads": job.threads,
            "model": folder / "model",
            "kind": job.model,
        }
        fit = XLEARN.call(
            "train", data=job.train, factors=FACTORS[job.model], epochs=EPOCHS, **common, **settings
        )
        output = scoring_folder / "scores"
        scoring = {"output": output, "normalise": settings.get("normalise", True), **common}
        XLEARN.call("score", data=job.held_out, **scoring)
        loss = loss_of(job.workload.held_out_labels(), np.loadtxt(output))
        figures = _fit_figures(fit, epoch_seconds(fit), loss)
        if job.scoring:
            figures |= _scoring_figures(XLEARN.call("score", data=job.train, **scoring))
    return figures


def epoch_seconds(fit: Finished) -> list[float]:
    """Return a peer's epoch times, from when its lines arrived. Its own figures are coarser."""
    arrivals = [time for time, line in fit.lines if _HEADING_OR_EPOCH.search(line)]
    if len(arrivals) != EPOCHS + 1:
        raise Failed(f"its output does not show {EPOCHS} epochs")
    return [end - start for start, end in pairwise(arrivals)]


def _fit_figures(fit: Finished, epochs: list[float], loss: float) -> dict[str, list[float]]:
    return {"epoch": epochs, "fit": [fit.seconds], "peak_bytes": [fit.peak_bytes], "loss": [loss]}


def _scoring_figures(scoring: Finished) -> dict[str, list[float]]:
    return {"scoring": [scoring.seconds], "scoring_peak_bytes": [scoring.peak_bytes]}
