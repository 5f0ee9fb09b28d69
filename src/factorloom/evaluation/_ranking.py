"""The metrics of a model's lists: for each query, by slot, on average, and with intervals over users."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from factorloom._metrics import ranking
from factorloom._metrics.ranking import CUTOFFS, MAIN
from factorloom._poi.data.splits import HeldOut, Ranks

RESAMPLES = 1000
_RESAMPLES_A_BLOCK = 100

Scores = dict[
    str, Any
]  # From a metric's name to its value for each query; or, for coverage, its one value.


def score_model(held_out: HeldOut, model: Ranks, threads: int | None = None) -> Scores:
    return score_lists(held_out, held_out.lists(model, max(CUTOFFS), threads))


def score_lists(held_out: HeldOut, lists: np.ndarray) -> Scores:
    return list_scores(
        lists, held_out.hits(lists), held_out.n_true, len(np.unique(held_out.train.counts.indices))
    )


def list_scores(lists: np.ndarray, hits: np.ndarray, n_true: np.ndarray, n_items: int) -> Scores:
    scores: Scores = {f"precision@{k}": ranking.precision(hits, k) for k in CUTOFFS}
    scores |= {f"recall@{k}": ranking.recall(hits, n_true, k) for k in CUTOFFS}
    scores |= {f"ndcg@{k}": ranking.ndcg(hits, n_true, k) for k in CUTOFFS}
    return scores | {f"coverage@{k}": ranking.coverage(lists, n_items, k) for k in CUTOFFS}


@dataclass(frozen=True)
class Gain:
    """One model's main metric against another's, on the same queries."""

    difference: float
    difference_interval: tuple[float, float]
    relative: (
        float | None
    )  # 0.05 is 5% better. None if the other model found too little to divide by.
    relative_interval: tuple[float, float] | None


class Bootstrap:
    """Averages over the users of each slot, then over slots, then over hold-outs.

    Intervals hold 95% of the averages when the users are drawn again with replacement. Every model gets the same draws.
    """

    def __init__(self, held_outs: Sequence[HeldOut], seed: int = 0) -> None:
        ids = pl.concat(
            [each.train.user_ids.gather(each.queries.user) for each in held_outs]
        )  # Codes differ by cut.
        self._draw(ids, [each.slot for each in held_outs], seed)

    @classmethod
    def over(cls, users: pl.Series, seed: int = 0) -> Self:
        """For plain averages over queries, given the user of each."""
        bootstrap = cls.__new__(cls)
        bootstrap._draw(users, [np.zeros(len(users), int)], seed)
        return bootstrap

    def _draw(self, ids: pl.Series, slots: Sequence[np.ndarray], seed: int) -> None:
        self._slots, slot = np.unique(np.concatenate(slots), return_inverse=True)
        self._shape = len(slots), len(self._slots)
        self._cell = slot + len(self._slots) * np.repeat(
            np.arange(len(slots)), [len(each) for each in slots]
        )
        self._user = ids.rank("dense").to_numpy().astype(np.int64) - 1
        random, count = np.random.default_rng(seed), ids.n_unique()
        draws = [
            np.bincount(random.integers(count, size=count), minlength=count).astype(np.uint8)
            for _ in range(RESAMPLES)
        ]
        self._draws = [
            np.column_stack(draws[at : at + _RESAMPLES_A_BLOCK])
            for at in range(0, RESAMPLES, _RESAMPLES_A_BLOCK)
        ]
        self._once = [np.ones((count, 1))]
        everybody = np.ones(len(self._user))
        self._sizes, self._drawn_sizes = (
            self._sums(everybody, self._once),
            self._sums(everybody, self._draws),
        )

    def summary(self, scores: Sequence[Scores]) -> dict[str, Any]:
        """Each metric's average, then `intervals` and `by_slot`, from the scores on each hold-out."""
        averages, intervals, by_slot = {}, {}, {"slot": self._slots.tolist()}
        by_slot["queries"] = self._sizes.sum(axis=(0, 2)).astype(int).tolist()
        for name, first in scores[0].items():
            if np.ndim(first) == 0:
                averages[name] = float(np.mean([each[name] for each in scores]))
                continue
            values = np.concatenate([each[name] for each in scores])
            averages[name], intervals[name] = (
                float(self.by_cut(values).mean()),
                _interval(self._resampled(values)),
            )
            by_slot[name] = np.nanmean(self._cells(values), axis=0).tolist()
        return averages | {"intervals": intervals, "by_slot": by_slot}

    def by_cut(self, values: np.ndarray) -> np.ndarray:
        """The average on each hold-out, from the values of all their queries end to end."""
        return np.nanmean(self._cells(values), axis=1)

    def gain(self, scores: Sequence[Scores], others: Sequence[Scores], metric: str = MAIN) -> Gain:
        ours, theirs = (
            np.concatenate([each[metric] for each in side]) for side in (scores, others)
        )
        difference, base = (
            float(self.by_cut(ours - theirs).mean()),
            float(self.by_cut(theirs).mean()),
        )
        differences, bases = self._resampled(ours - theirs), self._resampled(theirs)
        if not bases.all():
            return Gain(difference, _interval(differences), None, None)
        return Gain(
            difference, _interval(differences), difference / base, _interval(differences / bases)
        )

    def _sums(self, values: np.ndarray, weights: list[np.ndarray]) -> np.ndarray:
        """Hold-outs × slots × draws."""
        some = values != 0
        table = csr_array(
            (values[some], (self._cell[some], self._user[some])),
            (np.prod(self._shape), len(weights[0])),
        )
        return np.hstack([table @ block for block in weights]).reshape(*self._shape, -1)

    def _cells(self, values: np.ndarray) -> np.ndarray:
        return _ratio(self._sums(values, self._once), self._sizes)[:, :, 0]

    def _resampled(self, values: np.ndarray) -> np.ndarray:
        cells = _ratio(self._sums(values, self._draws), self._drawn_sizes)
        return np.nanmean(
            _ratio(np.nansum(cells, axis=1), np.count_nonzero(self._drawn_sizes, axis=1)), axis=0
        )


def _ratio(sums: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return sums / np.where(sizes > 0, sizes, np.nan)


def _interval(draws: np.ndarray) -> tuple[float, float]:
    low, high = np.quantile(draws, [0.025, 0.975])
    return float(low), float(high)
