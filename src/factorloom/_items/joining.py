"""The exact top k of the first stage's score: the FM's, plus gain × log(1 + the history's links).

Links only add. So the best items are among the FM's own best and those that the history links to.
"""

import numpy as np

from factorloom._recommend.query.sparse import CsrArrays, sum_row
from factorloom._recommend.query.topk import FilterArrays, offer, sort_heap
from factorloom._runtime.kernel import bare_kernel, inline


@inline
def _product(first: np.ndarray, second: np.ndarray) -> float:
    product = np.float32(0)
    for column in range(len(first)):
        product += first[column] * second[column]
    return product


@inline
def _sum_links(
    histories: CsrArrays, query: int, links: CsrArrays, sums: np.ndarray, touched: np.ndarray
) -> int:
    """Do as `sum_row`. With more links than items, the touched items are found afterwards."""
    history_starts, sources, weights = histories
    starts, targets, values = links
    first = history_starts[query]
    last = history_starts[query + 1]
    n_links = 0
    for source in sources[first:last]:
        n_links += starts[source + 1] - starts[source]
    if n_links < len(sums):
        return sum_row(histories, query, links, sums, touched)

    for event in range(first, last):
        source = sources[event]
        weight = weights[event]
        for cell in range(np.uint32(starts[source]), np.uint32(starts[source + 1])):
            sums[np.uint32(targets[cell])] += weight * values[cell]
    count = 0
    for item in range(len(sums)):
        touched[np.uint32(count)] = item
        count += sums[item] > 0
    return count


@bare_kernel
def join_lists(
    histories: CsrArrays,
    links: CsrArrays,
    gains: np.ndarray,
    most_gain: float,
    queries: np.ndarray,
    vectors: np.ndarray,
    rules: FilterArrays,
    sums: np.ndarray,
    touched: np.ndarray,
    leaders: np.ndarray,
    leading_scores: np.ndarray,
    best_items: np.ndarray,
    best_scores: np.ndarray,
) -> None:
    """Fill in each query's best items, given the FM's own list in `leaders`.

    In the FM no other eligible item outscores the last leader. That sets the least sum of links
    with which an item could still enter the list, and most linked items fall short of it.
    """
    for query in range(len(queries)):
        items = best_items[query]
        scores = best_scores[query]
        n_touched = _sum_links(histories, query, links, sums, touched)
        for rank in range(leaders.shape[1]):
            item = leaders[query, rank]
            if item >= 0:
                score = leading_scores[query, rank] + gains[item] * np.log1p(sums[item])
                offer(items, scores, item, score, query, rules)
                sums[item] = 0

        fm_ceiling = leading_scores[query, -1]
        has_more_items = leaders[query, -1] >= 0
        least_sum = np.float32(0 if has_more_items else np.inf)
        for item in touched[:n_touched]:
            if sums[item] > least_sum:
                score = _product(queries[query], vectors[item]) + gains[item] * np.log1p(sums[item])
                if score >= scores[0]:
                    offer(items, scores, item, score, query, rules)
                    least_sum = np.float32(max(np.expm1((scores[0] - fm_ceiling) / most_gain), 0))
            sums[item] = 0
        sort_heap(items, scores)
