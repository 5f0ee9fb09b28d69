"""Held-out losses: log loss, or RMSE for regression."""

from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import log_loss, root_mean_squared_error

from benchmarks.processes import factorloom


def loss_of(labels: Any, predictions: Any, *, regression: bool = False) -> float:
    """Return the loss of a peer's predictions. It is infinite if the model diverged."""
    if not np.isfinite(predictions).all():
        return float("inf")
    metric = root_mean_squared_error if regression else log_loss
    return float(metric(np.asarray(labels), predictions))


def saved_model_loss(
    model: Path, data: Path, *, regression: bool = False, threads: int | None = None
) -> float:
    """Return the loss of one of our model files."""
    figures = factorloom("click evaluate", model, data, threads=threads, json=True).json()
    return float(figures["rmse" if regression else "log_loss"])
