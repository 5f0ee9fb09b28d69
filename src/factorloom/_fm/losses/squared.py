"""Half the squared error, for regression. The labels are standardised first."""

import math

import numpy as np

from factorloom._fm.losses.base import LabelledRows, Loss
from factorloom._fm.losses.links import IDENTITY
from factorloom._runtime.kernel import inline

_HALF = np.float32(0.5)


class Squared(Loss):
    link = IDENTITY
    measure = "rmse"
    default_prior = 2.0
    calibrates_bias = False

    def values(self, scores: np.ndarray, rows: LabelledRows) -> np.ndarray:
        return (scores - rows.labels) ** 2 / 2

    def curvature(self, scores: np.ndarray) -> np.ndarray:
        return np.ones_like(scores)

    @staticmethod
    @inline
    def value_and_gradient(score: np.float32, label: np.float32) -> tuple[np.float32, np.float32]:
        error = score - label
        return _HALF * error * error, error

    def reported(self, mean_loss: float, label_scale: float) -> float:
        return math.sqrt(2 * mean_loss) * label_scale


LOSS = Squared()
