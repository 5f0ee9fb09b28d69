"""The logistic loss, for two classes. A label is 0, 1 or a share of positives."""

import numpy as np

from factorloom._fm.losses.base import LabelledRows, Loss
from factorloom._fm.losses.links import LOGIT
from factorloom._runtime.kernel import inline

_ZERO = np.float32(0)
_ONE = np.float32(1)


class Logistic(Loss):
    link = LOGIT
    measure = "log_loss"
    max_curvature = 0.25
    allows_negative_sampling = True

    def values(self, scores: np.ndarray, rows: LabelledRows) -> np.ndarray:
        return np.logaddexp(0, scores) - rows.labels * scores

    def curvature(self, scores: np.ndarray) -> np.ndarray:
        return 1 / (2 + 2 * np.cosh(np.clip(scores, -30, 30)))

    @staticmethod
    @inline
    def value_and_gradient(score: np.float32, label: np.float32) -> tuple[np.float32, np.float32]:
        odds = np.exp(-abs(score))  # of the less likely class, so that it cannot overflow
        probability = (_ONE if score > 0 else odds) / (_ONE + odds)
        value = np.log(_ONE + odds) + max(score, _ZERO) - label * score
        return value, probability - label


LOSS = Logistic()
