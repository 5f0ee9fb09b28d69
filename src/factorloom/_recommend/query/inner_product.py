"""Exact search for the items whose vectors have the largest inner products with a query's.

Items are scored in order of decreasing length. A query stops once no remaining vector is long
enough to enter its list, so most products are never computed.
"""

import numpy as np

from factorloom._recommend.query.ranking import Eligible, Ranking
from factorloom._recommend.query.topk import FilterArrays, filters, offer, sort_heap
from factorloom._runtime.kernel import bare_kernel, inline
from factorloom._runtime.memory import aligned_zeros
from factorloom._runtime.simd import at
from factorloom._runtime.threads import Workers
from factorloom._runtime.vectors import QUAD, multiply_span

# A panel of items stays in the first-level cache while it is scored against a tile of queries.
_PANEL = 32
_TILE = 128
_ROUNDING_MARGIN = 1.0001


class InnerProductIndex:
    """Item vectors, sorted by length and stored in panels."""

    def __init__(self, vectors: np.ndarray) -> None:
        self._n_items, rank = vectors.shape
        lengths = _lengths(vectors)
        self._order = np.argsort(-lengths, kind="stable").astype(np.int32)
        self._longest = lengths[self._order[::_PANEL]] * np.float32(_ROUNDING_MARGIN)
        self._panels = aligned_zeros(len(self._longest), rank, _PANEL)
        _fill_panels(np.ascontiguousarray(vectors), self._order, self._panels)

    def top(
        self,
        vectors: np.ndarray,
        users: np.ndarray,
        k: int,
        eligible: Eligible,
        threads: int | None,
    ) -> Ranking:
        """Return the best k eligible items for each row of `vectors`, whose users are `users`."""
        ranking = Ranking.empty(len(vectors), k)
        starts, stops, seen, flags = filters(users, eligible, self._n_items)

        def search_tile(start: int) -> None:
            rows = slice(start, start + _TILE)
            rules = starts[rows], stops[rows], seen, flags
            ranking.put(rows, self.top_by_rules(vectors[rows], k, rules))

        with Workers(threads) as workers:
            workers.map(search_tile, range(0, len(vectors), _TILE))
        return ranking

    def top_by_rules(self, vectors: np.ndarray, k: int, rules: FilterArrays) -> Ranking:
        """Like `top`, in the calling thread, for rules that are already in the kernels' form."""
        ranking = Ranking.empty(len(vectors), k)
        vectors = np.require(vectors, np.float32, ["C", "W"])
        lengths = _lengths(vectors)
        index = self._panels, self._longest, self._order
        products = aligned_zeros(QUAD, _PANEL)
        for start in range(0, len(vectors), _TILE):
            active = np.arange(start, min(start + _TILE, len(vectors)))
            _search(*index, vectors, lengths, active, rules, *ranking, products)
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
def _drop_finished(
    active: np.ndarray, count: int, lengths: np.ndarray, longest: float, best_scores: np.ndarray
) -> int:
    """Move the queries whose lists can still improve to the front, and return their number."""
    kept = 0
    for position in range(count):
        query = active[position]
        active[position] = active[kept]
        active[kept] = query
        kept += lengths[query] * longest >= best_scores[query, 0]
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
    """Fill the lists of the `active` queries, scoring four of them against a panel at a time."""
    count = len(active)
    for panel in range(len(panels)):
        count = _drop_finished(active, count, lengths, longest[panel], best_scores)
        if count == 0:
            break
        items = order[panel * _PANEL : (panel + 1) * _PANEL]
        last = count - 1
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
                worst = best_scores[query, 0]
                has_better = False
                for offset in range(_PANEL):
                    has_better |= scores[offset] >= worst
                if not has_better:
                    continue
                heap_items, heap_scores = best_items[query], best_scores[query]
                for offset in range(len(items)):
                    if scores[offset] >= worst:
                        offer(heap_items, heap_scores, items[offset], scores[offset], query, rules)
    for query in active:
        sort_heap(best_items[query], best_scores[query])
