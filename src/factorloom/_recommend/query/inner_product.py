"""The items whose vectors have the largest inner products with a query's, without holding all the products.

Items are taken longest first. A query stops once no remaining item is long enough to enter its list, so the answer
is exact.
"""

import numpy as np

from factorloom._recommend.query.ranking import Eligible, Ranking
from factorloom._recommend.query.topk import FilterArrays, filters, offer, sort_heap
from factorloom._runtime.kernel import bare_kernel, inline
from factorloom._runtime.memory import aligned_zeros
from factorloom._runtime.simd import at
from factorloom._runtime.threads import Workers
from factorloom.tensor._vectors import QUAD, multiply_span

_PANEL = 32  # Items scored together: a panel of them stays in the first-level cache while a tile of queries passes.
_TILE = 128
_ROUNDING = 1.0001


class InnerProductIndex:
    """Item vectors, arranged for top-k."""

    def __init__(self, vectors: np.ndarray) -> None:
        self._n_items, rank = vectors.shape
        lengths = _lengths(vectors)
        self._order = np.argsort(-lengths, kind="stable").astype(np.int32)
        self._longest = lengths[self._order[::_PANEL]] * np.float32(_ROUNDING)
        self._panels = aligned_zeros(len(self._longest), rank, _PANEL)
        _fill_panels(vectors, self._order, self._panels)

    def top(
        self,
        vectors: np.ndarray,
        users: np.ndarray,
        k: int,
        eligible: Eligible,
        threads: int | None,
    ) -> Ranking:
        """The best k eligible items for each row of `vectors`, whose users are `users`."""
        ranking, vectors = (
            Ranking.empty(len(vectors), k),
            np.require(vectors, np.float32, ["C", "W"]),
        )
        lengths, rules = _lengths(vectors), filters(users, eligible, self._n_items)
        index = self._panels, self._longest, self._order

        def answer(start: int) -> None:
            active = np.arange(start, min(start + _TILE, len(vectors)))
            _search(*index, vectors, lengths, active, rules, *ranking, aligned_zeros(QUAD, _PANEL))

        with Workers(threads) as workers:
            workers.map(answer, range(0, len(vectors), _TILE))
        return ranking


def _lengths(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))


@bare_kernel
def _fill_panels(vectors: np.ndarray, order: np.ndarray, panels: np.ndarray) -> None:
    for position in range(len(order)):
        vector, panel = vectors[order[position]], panels[position // _PANEL]
        for column in range(len(vector)):
            panel[column, position % _PANEL] = vector[column]


@inline
def _retire(
    active: np.ndarray, count: int, reach: np.ndarray, longest: float, best_scores: np.ndarray
) -> int:
    """Move the queries that can still improve to the front, and count them."""
    kept = 0
    for position in range(count):
        query = active[position]
        active[position] = active[kept]
        active[kept] = query
        kept += reach[query] * longest >= best_scores[query, 0]
    return kept


@bare_kernel
def _search(
    panels: np.ndarray,
    longest: np.ndarray,
    order: np.ndarray,
    vectors: np.ndarray,
    lengths: np.ndarray,
    active: np.ndarray,
    rules: FilterArrays,
    best_items: np.ndarray,
    best_scores: np.ndarray,
    products: np.ndarray,
) -> None:
    count = len(active)
    for panel in range(len(panels)):
        count = _retire(active, count, lengths, longest[panel], best_scores)
        if count == 0:
            break
        items, last = order[panel * _PANEL : (panel + 1) * _PANEL], count - 1
        for first in range(0, count, QUAD):
            rows = (
                at(vectors, active[first]),
                at(vectors, active[min(first + 1, last)]),
                at(vectors, active[min(first + 2, last)]),
                at(vectors, active[min(first + 3, last)]),
            )
            multiply_span(rows, at(panels, panel), vectors.shape[1], _PANEL, products, 0, 32)
            for member in range(min(QUAD, count - first)):
                query, scores = active[first + member], products[member]
                worst, better = best_scores[query, 0], False
                for offset in range(_PANEL):
                    better |= scores[offset] >= worst
                if better:
                    for offset in range(len(items)):
                        if scores[offset] >= worst:
                            offer(
                                best_items[query],
                                best_scores[query],
                                items[offset],
                                scores[offset],
                                query,
                                rules,
                            )
    for query in active:
        sort_heap(best_items[query], best_scores[query])
