"""The softmax loss over the rows of a group, for ranking. A label is a row's relevance."""

from typing import ClassVar

import numpy as np

from factorloom._fm.losses import logistic
from factorloom._fm.losses.base import LabelledRows, Loss
from factorloom._fm.losses.links import LOGIT, Link
from factorloom._runtime.kernel import inline


class Softmax(Loss):
    """A row's loss is minus the log of its softmax probability, and it counts by its relevance.

    Adding a constant to a group's scores changes nothing, so training leaves the bias alone. It is
    calibrated afterwards, which lets the scores be read as log odds.
    """

    link: ClassVar[Link] = LOGIT
    measure = "softmax_loss"
    is_grouped = True

    def values(self, scores: np.ndarray, rows: LabelledRows) -> np.ndarray:
        starts = rows.group_starts()
        log_partitions = np.logaddexp.reduceat(scores, starts[:-1])
        return np.repeat(log_partitions, np.diff(starts)) - scores

    def weights(self, rows: LabelledRows) -> np.ndarray:
        return super().weights(rows) * rows.labels

    def gradients(self, scores: np.ndarray, rows: LabelledRows) -> np.ndarray:
        starts = rows.group_starts()
        relevance = self.weights(rows)
        group_relevance = np.repeat(np.add.reduceat(relevance, starts[:-1]), np.diff(starts))
        return group_relevance * np.exp(-self.values(scores, rows)) - relevance

    def curvature(self, scores: np.ndarray) -> np.ndarray:
        """The true curvature couples a group's rows, so that of calibrated scores stands in."""
        return logistic.LOSS.curvature(scores)


LOSS = Softmax()


@inline
def log_partition(scores: np.ndarray, start: int, stop: int, highest: float) -> float:
    """Return log Σ exp(score) over a group, given its highest score."""
    partition = np.float32(0)
    for row in range(start, stop):
        partition += np.exp(scores[row] - highest)
    return highest + np.log(partition)


@inline
def row_value_and_gradient(
    score: float, group_log_partition: float, relevance: float, group_relevance: float
) -> tuple[float, float]:
    """Return a row's part of its group's loss, and the derivative of that loss by its score."""
    minus_log_probability = group_log_partition - score
    gradient = group_relevance * np.exp(-minus_log_probability) - relevance
    return relevance * minus_log_probability, gradient
