"""Half the Tweedie deviance with the power 1.5, for amounts that are skewed and often 0."""

import math

import numpy as np

from factorloom._fm.losses.base import LabelledRows, Loss
from factorloom._fm.losses.links import LOG, MAX_LOG_SCORE
from factorloom._runtime.kernel import inline

_LIMIT = np.float32(MAX_LOG_SCORE)
_HALF = np.float32(0.5)
_TWO = np.float32(2)


class Tweedie(Loss):
    """The formulas use `root`, the square root of the predicted mean."""

    link = LOG
    measure = "tweedie_deviance"

    def values(self, scores: np.ndarray, rows: LabelledRows) -> np.ndarray:
        root = np.sqrt(LOG.inverse(scores))
        return 2 * (np.sqrt(rows.labels, dtype=np.float64) - root) ** 2 / root

    def gradients(self, scores: np.ndarray, rows: LabelledRows) -> np.ndarray:
        root = np.sqrt(LOG.inverse(scores))
        return self.weights(rows) * (root - rows.labels / root)

    def curvature(self, scores: np.ndarray) -> np.ndarray:
        return np.sqrt(LOG.inverse(scores))

    @staticmethod
    @inline
    def value_and_gradient(score: np.float32, label: np.float32) -> tuple[np.float32, np.float32]:
        root = np.exp(_HALF * min(max(score, -_LIMIT), _LIMIT))
        gap = np.sqrt(label) - root
        return _TWO * gap * gap / root, root - label / root

    def label_unit(self, mean: float, variance: float) -> float:
        return (variance / mean**1.5) ** 2

    def reported(self, mean_loss: float, label_scale: float) -> float:
        return 2 * mean_loss * math.sqrt(label_scale)


LOSS = Tweedie()
