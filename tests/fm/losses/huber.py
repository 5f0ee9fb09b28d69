"""The pseudo-Huber loss, which heeds outliers less. The tests add it as a developer would."""

import numpy as np

from factorloom._fm.losses.base import LabelledRows, Loss
from factorloom._fm.losses.links import IDENTITY
from factorloom._runtime.kernel import inline

_ONE = np.float32(1)


class Huber(Loss):
    link = IDENTITY
    measure = "huber_loss"
    calibrates_bias = False

    def values(self, scores: np.ndarray, rows: LabelledRows) -> np.ndarray:
        return np.hypot(1, scores - rows.labels) - 1

    def gradients(self, scores: np.ndarray, rows: LabelledRows) -> np.ndarray:
        errors = scores - rows.labels
        return self.weights(rows) * errors / np.hypot(1, errors)

    def curvature(self, scores: np.ndarray) -> np.ndarray:
        return np.ones_like(scores)

    @staticmethod
    @inline
    def value_and_gradient(score: np.float32, label: np.float32) -> tuple[np.float32, np.float32]:
        error = score - label
        root = np.sqrt(_ONE + error * error)
        return root - _ONE, error / root


LOSS = Huber()
