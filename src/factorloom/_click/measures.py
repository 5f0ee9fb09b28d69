"""The loss by which each kind of label is judged, in the labels' own unit."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from factorloom._fm.data.target import Target
from factorloom._metrics import clicks


class Measure(NamedTuple):
    key: str  # in JSON
    name: str  # in a sentence
    constant: str  # what the best prediction that knows nothing of a row is called
    row_losses: Callable[[np.ndarray, np.ndarray], np.ndarray]  # from labels and predictions
    is_root: bool = False  # It is the square root of the rows' mean loss.

    def of(self, labels: np.ndarray, predictions: np.ndarray, weights: np.ndarray) -> float:
        mean = float(np.average(self.row_losses(labels, predictions), weights=weights))
        return mean**0.5 if self.is_root else mean


_RMSE = Measure("rmse", "RMSE", "mean", clicks.squared_errors, is_root=True)
_BY_TASK = {
    "classification": Measure("log_loss", "log loss", "base rate", clicks.row_log_losses),
    "regression": _RMSE,
    "poisson": Measure("poisson_deviance", "Poisson deviance", "mean", clicks.poisson_deviances),
    "tweedie": Measure("tweedie_deviance", "Tweedie deviance", "mean", clicks.tweedie_deviances),
}
_MANY_CLASSES = Measure("log_loss", "log loss", "class shares", clicks.class_log_losses)


def measure_of(target: Target) -> Measure:
    return _MANY_CLASSES if target.is_multiclass else _BY_TASK[target.task]
