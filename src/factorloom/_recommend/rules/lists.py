"""Lists under rules. Each is what a person would get by going down the model's full ranking."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from factorloom._recommend.query.ranking import Eligible, Ranking
from factorloom._recommend.rules.values import ColumnValues

# A model with two stages scores only a shortlist. Up to this size, all the catalogue is scored.
_MOST_ITEMS_RANKED_WHOLE = 5000
_MOST_SCORES = 1 << 21  # That are held at once.
_DEPTH_FACTOR = 4  # Under limits, the first ranking is this many times as long as the list.


class ListMaker(NamedTuple):
    """A model's view of some queries."""

    top: Callable[[np.ndarray, int, Eligible], Ranking]  # Takes the queries' rows, and k.
    has_log_scores: np.ndarray  # Whether each query's scores are log odds.


class Limit(NamedTuple):
    column: ColumnValues
    most: int


class _Pool(NamedTuple):
    """The best items of one query after boosts, best first."""

    items: np.ndarray
    scores: np.ndarray
    is_complete: bool  # No other item is eligible.


@dataclass(frozen=True, eq=False)
class Rules:
    """The rules of one request, as arrays with a value for each item."""

    n_items: int
    where: np.ndarray | None
    factors: np.ndarray | None  # The product of each item's boosts.
    limits: list[Limit]
    skip: int

    def rank(self, maker: ListMaker, k: int, eligible: Eligible) -> Ranking:
        """Return each query's list: k items, after the first `skip`."""
        length = min(self.skip + k, self.n_items)
        rows = np.arange(len(maker.has_log_scores))
        if self.factors is not None or self.limits or self._ranks_whole:
            ranking = self._select(maker, rows, length, eligible)
        else:
            ranking = maker.top(rows, length, eligible.narrowed(self.where))
        return Ranking(ranking.items[:, self.skip :], ranking.scores[:, self.skip :])

    @property
    def _ranks_whole(self) -> bool:
        has_rules = self.where is not None or self.factors is not None or bool(self.limits)
        return has_rules and self.n_items <= _MOST_ITEMS_RANKED_WHOLE

    def _select(
        self, maker: ListMaker, rows: np.ndarray, length: int, eligible: Eligible
    ) -> Ranking:
        ranking = Ranking.empty(len(rows), length)
        depth = length * _DEPTH_FACTOR if self.limits else length
        depth = self.n_items if self._ranks_whole else min(depth, self.n_items)
        block_size = max(1, _MOST_SCORES // depth)
        for start in range(0, len(rows), block_size):
            block = rows[start : start + block_size]
            for row, pool in zip(block, self._pools(maker, block, depth, eligible), strict=True):
                chosen = _Selection(self.limits, length)
                chosen.take_from(pool)
                while not (chosen.is_full or pool.is_complete):
                    remaining = eligible.narrowed(chosen.still_allowed(self.n_items))
                    (pool,) = self._pools(maker, rows[row : row + 1], depth, remaining)
                    chosen.take_from(pool)
                ranking.items[row, : len(chosen.items)] = chosen.items
                ranking.scores[row, : len(chosen.items)] = chosen.scores
        return ranking

    def _pools(
        self, maker: ListMaker, rows: np.ndarray, depth: int, eligible: Eligible
    ) -> Iterator[_Pool]:
        """Rank the items of each factor apart, since a boost cannot change their order."""
        rankings = [maker.top(rows, depth, eligible.narrowed(mask)) for mask in self._groups()]
        items = np.hstack([ranking.items for ranking in rankings])
        scores = np.hstack([ranking.scores for ranking in rankings])
        if self.factors is not None:
            scores = _boosted(scores, self.factors[items], maker.has_log_scores[rows, None])
        is_listed = items >= 0
        if self.where is not None:
            is_listed &= self.where[items]
        # A group that filled its ranking may have more items, which could beat any lower score.
        last_scores = scores[:, depth - 1 :: depth]
        floors = last_scores.max(axis=1) if depth < self.n_items else np.full(len(rows), -np.inf)
        for row, floor in enumerate(floors):
            kept = np.flatnonzero(is_listed[row] & (scores[row] >= floor))
            kept = kept[np.argsort(-scores[row, kept], kind="stable")]
            yield _Pool(items[row, kept], scores[row, kept], is_complete=floor == -np.inf)

    def _groups(self) -> list[np.ndarray | None]:
        if self._ranks_whole:
            return [None]
        if self.factors is None:
            return [self.where]
        where = True if self.where is None else self.where
        return [where & (self.factors == factor) for factor in np.unique(self.factors)]


class _Selection:
    """One list in the making."""

    def __init__(self, limits: list[Limit], length: int) -> None:
        self.items: list[int] = []
        self.scores: list[float] = []
        self._length = length
        self._counted = [(limit, Counter[str]()) for limit in limits]

    @property
    def is_full(self) -> bool:
        return len(self.items) == self._length

    def take_from(self, pool: _Pool) -> None:
        for item, score in zip(pool.items.tolist(), pool.scores.tolist(), strict=True):
            if self.is_full:
                return
            if self._has_room_for(item):
                self.items.append(item)
                self.scores.append(score)
                for limit, counts in self._counted:
                    counts.update(limit.column.values_of(item))

    def still_allowed(self, n_items: int) -> np.ndarray:
        """Return whether each item could yet join the list."""
        allowed = np.ones(n_items, bool)
        allowed[self.items] = False
        for limit, counts in self._counted:
            used_up = {value for value, count in counts.items() if count >= limit.most}
            allowed &= ~limit.column.having_any(used_up)
        return allowed

    def _has_room_for(self, item: int) -> bool:
        return all(
            counts[value] < limit.most
            for limit, counts in self._counted
            for value in limit.column.values_of(item)
        )


def _boosted(scores: np.ndarray, factors: np.ndarray, are_logs: np.ndarray) -> np.ndarray:
    """Multiply the odds. A score that is no logarithm is scaled, away from its lower end."""
    scaled = np.where(scores > 0, scores * factors, scores / factors)
    return np.where(are_logs, scores + np.log(factors), scaled).astype(np.float32)
