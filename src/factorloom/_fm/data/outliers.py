"""Stray values, such as a placeholder or a slip of the hand, which must not change what the other rows get."""

from typing import NamedTuple

import numpy as np

_ROWS_TO_TELL, _ROWS_FOR_EACH, _MOST = 20, 1000, 1000
_GAP = 10  # times as far from the median as all the rest


def max_outliers(rows: int) -> int:
    """How many rows can be put down to accident: one in a thousand."""
    return 0 if rows < _ROWS_TO_TELL else min(max(1, rows // _ROWS_FOR_EACH), _MOST)


def find_outliers(numbers: np.ndarray) -> np.ndarray:
    """Which few of these numbers are set apart from the rest by a wide gap. A long tail has no such gap."""
    if not (most := max_outliers(len(numbers))):
        return np.zeros(len(numbers), bool)
    distances = np.abs(numbers - np.median(numbers))
    farthest = np.sort(np.partition(distances, -most - 1)[-most - 1 :])
    gaps = np.flatnonzero((farthest[1:] > _GAP * farthest[:-1]) & (farthest[:-1] > 0))
    return distances > (farthest[gaps[0]] if gaps.size else np.inf)


class LabelStatistics(NamedTuple):
    mean: float
    deviation: float
    low: float
    high: float
    strays: np.ndarray  # They lie outside `low` to `high`, and count as the nearer of the two.
    on_a_scale: bool  # Both ends recur, as those of ratings do.


class LabelSummary:
    """The weighted mean, deviation and range of a stream of labels. The extremes wait until strays can be told."""

    def __init__(self) -> None:
        self._extremes = np.zeros((2, 0))  # labels over weights
        self._origin, self._sums, self._size = 0.0, np.zeros(3), 0

    def add(self, labels: np.ndarray, weights: np.ndarray | None) -> None:
        if (
            not self._size
        ):  # Sums are taken about a usual label, so that large ones lose no precision.
            self._origin = float(np.median(labels))
        self._size += len(labels)
        pairs = np.hstack(
            [self._extremes, [labels, np.ones(len(labels)) if weights is None else weights]]
        )
        if pairs.shape[1] > 2 * (kept := _MOST + 1):
            pairs = pairs[:, np.argpartition(pairs[0], [kept, -kept])]
            self._sums += self._moments(*pairs[:, kept:-kept])
            pairs = np.hstack([pairs[:, :kept], pairs[:, -kept:]])
        self._extremes = pairs

    def result(self) -> LabelStatistics:
        labels, weights = self._extremes
        middle = np.full(min(self._size - len(labels), _MOST * _ROWS_FOR_EACH), self._origin)
        stray = find_outliers(np.concatenate([labels, middle]))[: len(labels)]
        low, high = labels[~stray].min(), labels[~stray].max()
        sums = self._sums + self._moments(labels.clip(low, high), weights)
        _, mean, square = sums / sums[0]
        deviation = float(np.sqrt(max(square - mean**2, 0))) or 1.0
        recur = all(
            np.count_nonzero(labels == end) > 1 or weights[labels == end].sum() > 1
            for end in (low, high)
        )
        return LabelStatistics(
            float(self._origin + mean), deviation, float(low), float(high), labels[stray], recur
        )

    def _moments(self, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
        shifted = labels - self._origin
        return np.array([weights.sum(), (weights * shifted).sum(), (weights * shifted**2).sum()])


def clip_outliers(labels: np.ndarray, low: float, high: float) -> np.ndarray:
    """The labels, with those far outside a range brought to its nearer end."""
    reach = (_GAP - 1) / 2 * (high - low) or np.inf
    return np.where(
        (labels < low - reach) | (labels > high + reach), labels.clip(low, high), labels
    )
