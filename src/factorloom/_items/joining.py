"""The exact top k of the joined score: the FM's, plus gain × log(1 + the sum of the links from the history).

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
    """As `sum_row`. Where there are more links than items, it is quicker to look for the touched ones afterwards."""
    (starts, columns, values), first, last = links, histories[0][query], histories[0][query + 1]
    cells = count = 0
    for source in histories[1][first:last]:
        cells += starts[source + 1] - starts[source]
    if cells < len(sums):
        return sum_row(histories, query, links, sums, touched)
    for event in range(first, last):
        source, weight = histories[1][event], histories[2][event]
        for cell in range(np.uint32(starts[source]), np.uint32(starts[source + 1])):
            sums[np.uint32(columns[cell])] += weight * values[cell]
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
    """`leaders` are the FM's lists. No other eligible item outscores the last of them, which rules out most links."""
    for query in range(len(queries)):
        items, scores, ceiling = best_items[query], best_scores[query], leading_scores[query, -1]
        count = _sum_links(histories, query, links, sums, touched)
        for rank in range(leaders.shape[1]):
            item = leaders[query, rank]
            if item >= 0:
                offer(
                    items,
                    scores,
                    item,
                    leading_scores[query, rank] + gains[item] * np.log1p(sums[item]),
                    query,
                    rules,
                )
                sums[item] = 0
        least = np.float32(0 if leaders[query, -1] >= 0 else np.inf)
        for item in touched[:count]:
            if sums[item] > least:
                score = _product(queries[query], vectors[item]) + gains[item] * np.log1p(sums[item])
                if score >= scores[0]:
                    offer(items, scores, item, score, query, rules)
                    least = np.float32(max(np.expm1((scores[0] - ceiling) / most_gain), 0))
            sums[item] = 0
        sort_heap(items, scores)
