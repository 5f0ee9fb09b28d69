"""Half the Poisson deviance, for counts."""

import numpy as np

from factorloom._fm.losses.base import LabelledRows, Loss
from factorloom._fm.losses.links import LOG, MAX_LOG_SCORE
from factorloom._runtime.kernel import inline

_LIMIT = np.float32(MAX_LOG_SCORE)


class Poisson(Loss):
    link = LOG
    measure = "poisson_deviance"

    def values(self, scores: np.ndarray, rows: LabelledRows) -> np.ndarray:
        labels = rows.labels.astype(np.float64)
        log_labels = np.log(np.where(labels > 0, labels, 1))
        return LOG.inverse(scores) - labels + labels * (log_labels - scores)

    def curvature(self, scores: np.ndarray) -> np.ndarray:
        return LOG.inverse(scores)

    @staticmethod
    @inline
    def value_and_gradient(score: np.float32, label: np.float32) -> tuple[np.float32, np.float32]:
        gradient = np.exp(min(score, _LIMIT)) - label
        if label > 0:
            return gradient + label * (np.log(label) - score), gradient
        return gradient, gradient

    def label_unit(self, mean: float, variance: float) -> float:
        return variance / mean

    def reported(self, mean_loss: float, label_scale: float) -> float:
        return 2 * mean_loss * label_scale


LOSS = Poisson()
