"""Find outliers, such as placeholders and typing errors, so that they cannot distort a fit."""

from typing import NamedTuple

import numpy as np

_MIN_ROWS = 20  # With fewer rows, nothing is called an outlier.
_ROWS_PER_OUTLIER = 1000
_MAX_OUTLIERS = 1000
_GAP = 10  # An outlier is this many times as far from the median as any other value.


def max_outliers(n_rows: int) -> int:
    """Return how many of these rows may be accidents: about one in a thousand."""
    if n_rows < _MIN_ROWS:
        return 0
    return min(max(1, n_rows // _ROWS_PER_OUTLIER), _MAX_OUTLIERS)


def find_outliers(numbers: np.ndarray, n_rows: int | None = None) -> np.ndarray:
    """Return a mask of the few numbers that a wide gap sets apart. A long tail has no such gap.

    The numbers may stand for `n_rows`, if they have the same median and the same extremes.
    """
    n_candidates = max_outliers(n_rows or len(numbers))
    if not n_candidates:
        return np.zeros(len(numbers), bool)
    distances = np.abs(numbers - np.median(numbers))
    farthest = np.sort(np.partition(distances, -n_candidates - 1)[-n_candidates - 1 :])
    gaps = np.flatnonzero((farthest[1:] > _GAP * farthest[:-1]) & (farthest[:-1] > 0))
    largest_normal_distance = farthest[gaps[0]] if gaps.size else np.inf
    return distances > largest_normal_distance


def clip_outliers(labels: np.ndarray, low: float, high: float) -> np.ndarray:
    """Clip the labels that lie far outside a range. Those just outside it stay as they are."""
    margin = (_GAP - 1) / 2 * (high - low) or np.inf
    is_outlier = (labels < low - margin) | (labels > high + margin)
    return np.where(is_outlier, labels.clip(low, high), labels)


class LabelStatistics(NamedTuple):
    """Weighted statistics of labels, with the outliers clipped to the range of the others."""

    mean: float
    deviation: float
    low: float
    high: float
    outliers: np.ndarray
    extremes_recur: bool  # Both `low` and `high` occur more than once, as on a rating scale.


class LabelSummary:
    """Computes `LabelStatistics` over a stream of labels.

    The smallest and largest labels are kept aside, since only the end of the stream shows which of
    them are outliers. The others are summed as they come.
    """

    def __init__(self) -> None:
        self._extreme_labels = np.zeros(0)
        self._extreme_weights = np.zeros(0)
        self._centre = 0.0  # Sums are taken about this, so that large labels lose no precision.
        self._moment_sums = np.zeros(3)
        self._n_labels = 0

    def add(self, labels: np.ndarray, weights: np.ndarray | None) -> None:
        if not self._n_labels:
            self._centre = float(np.median(labels))
        self._n_labels += len(labels)
        if weights is None:
            weights = np.ones(len(labels))
        labels = np.concatenate([self._extreme_labels, labels])
        weights = np.concatenate([self._extreme_weights, weights])
        n_kept = _MAX_OUTLIERS + 1  # at each end
        if len(labels) > 2 * n_kept:
            order = np.argpartition(labels, [n_kept, -n_kept])
            middle = order[n_kept:-n_kept]
            self._moment_sums += self._moments(labels[middle], weights[middle])
            ends = np.concatenate([order[:n_kept], order[-n_kept:]])
            labels = labels[ends]
            weights = weights[ends]
        self._extreme_labels = labels
        self._extreme_weights = weights

    def result(self) -> LabelStatistics:
        labels = self._extreme_labels
        weights = self._extreme_weights
        # Copies of the centre stand in for the labels that have been summed.
        n_summed = min(self._n_labels - len(labels), len(labels) + 1)
        padded = np.concatenate([labels, np.full(n_summed, self._centre)])
        is_outlier = find_outliers(padded, self._n_labels)[: len(labels)]
        low = labels[~is_outlier].min()
        high = labels[~is_outlier].max()
        sums = self._moment_sums + self._moments(labels.clip(low, high), weights)
        _, mean, mean_square = sums / sums[0]
        return LabelStatistics(
            mean=float(self._centre + mean),
            deviation=float(np.sqrt(max(mean_square - mean**2, 0))) or 1.0,
            low=float(low),
            high=float(high),
            outliers=labels[is_outlier],
            extremes_recur=self._recurs(low) and self._recurs(high),
        )

    def _recurs(self, label: float) -> bool:
        weights = self._extreme_weights[self._extreme_labels == label]
        return len(weights) > 1 or bool(weights.sum() > 1)

    def _moments(self, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the weighted sums of 1, x and x², where x is a label less the centre."""
        shifted = labels - self._centre
        return np.array([weights.sum(), (weights * shifted).sum(), (weights * shifted**2).sum()])
