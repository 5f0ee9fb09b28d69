"""The log loss of three or more classes. Labels are class numbers, and scores rows × classes.

With the other classes' scores held still, the loss of one class's score is the logistic loss, with
an offset. So the classes take turns at being trained by the same kernels as any other model.
"""

from collections.abc import Callable, Iterator

import numpy as np

from factorloom._fm.losses import logistic
from factorloom._fm.losses.base import LabelledRows, Loss
from factorloom._fm.losses.links import SOFTMAX

_SMALLEST_SHARE = 1e-12  # Rounding may leave nothing for the other classes.


class Multinomial(Loss):
    link = SOFTMAX
    measure = "log_loss"
    max_curvature = 0.25
    calibrates_bias = False

    value_and_gradient = staticmethod(logistic.Logistic.value_and_gradient)  # of one class's turn

    def values(self, scores: np.ndarray, rows: LabelledRows) -> np.ndarray:
        shifted = scores - scores.max(axis=1, keepdims=True)
        own_scores = shifted[np.arange(len(scores)), rows.labels.astype(np.intp)]
        return np.log(np.exp(shifted).sum(axis=1)) - own_scores

    def gradients(self, scores: np.ndarray, rows: LabelledRows) -> np.ndarray:
        is_label = rows.labels[:, None] == np.arange(scores.shape[1])
        return self.weights(rows)[:, None] * (SOFTMAX.inverse(scores) - is_label)

    def curvature(self, scores: np.ndarray) -> np.ndarray:
        probabilities = SOFTMAX.inverse(scores)
        return probabilities * (1 - probabilities)


LOSS = Multinomial()


def class_turns(
    scores: np.ndarray, rescore: Callable[[int], np.ndarray]
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each class's number, and the offsets that make its score log odds against the others.

    After a class's turn, `rescore` gives its new scores, which the later turns take into account.
    """
    highest = scores.max(axis=1).astype(np.float64)
    odds = np.exp(scores.T - highest)
    total = odds.sum(axis=0)
    for number, own_odds in enumerate(odds):
        others = np.maximum(total - own_odds, _SMALLEST_SHARE * total)
        yield number, (-highest - np.log(others)).astype(np.float32)
        if number + 1 < len(odds):
            total = others + np.exp(np.minimum(rescore(number) - highest, 500))
