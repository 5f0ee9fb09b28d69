"""Averages over queries, with 95% intervals from resampling the users."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from factorloom.evaluation._scores import Figures, Scores

RESAMPLES = 1000

# Resamples are stored as bytes, and only this many at a time are widened to floats.
_BLOCK_SIZE = 100


@dataclass(frozen=True)
class Gain:
    """How much better one model is than another on the same queries.

    A `relative` gain of 0.05 is 5% better. It is None if the other model scores 0 in any resample.
    """

    difference: float
    difference_interval: tuple[float, float]
    relative: float | None = None
    relative_interval: tuple[float, float] | None = None


class Bootstrap:
    """Averages a value over the queries of each time slot, then over slots, and then over cuts.

    Users are resampled, not queries, because one user's queries are not independent. Every model
    gets the same resamples, so the interval of a difference is a paired one.

    Args:
        users: The id of each query's user.
        seed: The seed of the resamples.
        slots: Each query's slot of the day. By default all are in one slot.
        cuts: The number of each query's cut in time. By default all are in one cut.
    """

    def __init__(
        self,
        users: pl.Series,
        seed: int = 0,
        *,
        slots: np.ndarray | None = None,
        cuts: np.ndarray | None = None,
    ) -> None:
        self.n_queries = len(users)
        zeros = np.zeros(self.n_queries, int)
        self._slots, slot = np.unique(zeros if slots is None else slots, return_inverse=True)
        distinct_cuts, cut = np.unique(zeros if cuts is None else cuts, return_inverse=True)

        # A cell is one slot of one cut.
        self._shape = (len(distinct_cuts), len(self._slots))
        self._cell = cut * len(self._slots) + slot
        self._user = users.rank("dense").to_numpy().astype(np.int64) - 1

        self._n_users = users.n_unique()
        self._original = [np.ones((self._n_users, 1))]
        self._resamples = _draw_resamples(self._n_users, seed)
        ones = np.ones(self.n_queries)
        self._sizes = self._cell_sums(ones, self._original)
        self._resampled_sizes = self._cell_sums(ones, self._resamples)

    def summary(self, scores: Scores) -> Figures:
        """Each metric's average, and their `intervals`."""
        averages = {}
        intervals = {}
        for metric, values in scores.items():
            if np.ndim(values) == 0:
                averages[metric] = float(values)
            else:
                averages[metric] = self.mean(values)
                intervals[metric] = _interval(self._resampled_means(values))
        return {**averages, "intervals": intervals}

    def gain(self, values: np.ndarray, reference: np.ndarray) -> Gain:
        """Compare two models' values of one metric."""
        difference = self.mean(values - reference)
        differences = self._resampled_means(values - reference)
        references = self._resampled_means(reference)
        if not references.all():
            return Gain(difference, _interval(differences))
        return Gain(
            difference=difference,
            difference_interval=_interval(differences),
            relative=difference / self.mean(reference),
            relative_interval=_interval(differences / references),
        )

    def mean(self, values: np.ndarray) -> float:
        return float(self.by_cut(values).mean())

    def by_cut(self, values: np.ndarray) -> np.ndarray:
        """The average within each cut."""
        return np.nanmean(self._cell_means(values), axis=1)

    def cut_intervals(self, values: np.ndarray) -> list[tuple[float, float]]:
        """The interval of the average within each cut."""
        return [_interval(means) for means in _mean_over(self._resampled_cell_means(values), 1)]

    def by_slot(self, scores: Scores) -> Figures:
        """A table by column: each slot, its number of queries, and each metric's average in it.

        The `intervals` are for the metrics of lists of ten.
        """
        table: Figures = {
            "slot": self._slots.tolist(),
            "queries": self._sizes.sum(axis=(0, 2)).astype(int).tolist(),
            "intervals": {},
        }
        for metric, values in scores.items():
            if np.ndim(values) == 0:
                continue
            table[metric] = np.nanmean(self._cell_means(values), axis=0).tolist()
            if metric.endswith("@10"):
                slot_means = _mean_over(self._resampled_cell_means(values), 0)
                table["intervals"][metric] = [_interval(means) for means in slot_means]
        return table

    def _cell_sums(self, values: np.ndarray, resamples: list[np.ndarray]) -> np.ndarray:
        """Sum the values, counting each user as often as drawn: cuts × slots × resamples."""
        nonzero = values != 0
        positions = (self._cell[nonzero], self._user[nonzero])
        by_user = csr_array((values[nonzero], positions), (np.prod(self._shape), self._n_users))
        return np.hstack([by_user @ block for block in resamples]).reshape(*self._shape, -1)

    def _cell_means(self, values: np.ndarray) -> np.ndarray:
        return _divide(self._cell_sums(values, self._original), self._sizes)[:, :, 0]

    def _resampled_cell_means(self, values: np.ndarray) -> np.ndarray:
        return _divide(self._cell_sums(values, self._resamples), self._resampled_sizes)

    def _resampled_means(self, values: np.ndarray) -> np.ndarray:
        return np.nanmean(_mean_over(self._resampled_cell_means(values), 1), axis=0)


def _draw_resamples(n_users: int, seed: int) -> list[np.ndarray]:
    """How often each user is drawn in each resample, in blocks of users × resamples."""
    random = np.random.default_rng(seed)

    def draw() -> np.ndarray:
        drawn = random.integers(n_users, size=n_users)
        return np.bincount(drawn, minlength=n_users).astype(np.uint8)

    def draw_block() -> np.ndarray:
        return np.column_stack([draw() for _ in range(_BLOCK_SIZE)])

    return [draw_block() for _ in range(RESAMPLES // _BLOCK_SIZE)]


def _divide(sums: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The means, with NaN where there is nothing to average."""
    return sums / np.where(sizes > 0, sizes, np.nan)


def _mean_over(means: np.ndarray, axis: int) -> np.ndarray:
    """Average over the cuts or the slots that have any query. With none, the result is NaN."""
    return _divide(np.nansum(means, axis), np.count_nonzero(~np.isnan(means), axis))


def _interval(resampled: np.ndarray) -> tuple[float, float]:
    low, high = np.nanquantile(resampled, [0.025, 0.975])
    return float(low), float(high)
