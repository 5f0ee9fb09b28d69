"""The passes of one training step. A feature is a row of `vectors`, padded to whole SIMD vectors."""

import numpy as np

from factorloom._recommend.query.sparse import CsrArrays
from factorloom._runtime.kernel import bare_kernel
from factorloom._runtime.simd import at, load, prefetch, splat, store, total
from factorloom._runtime.vectors import combine, dot

WEIGHT, WEIGHT_SQUARES, VECTOR_SQUARES = range(
    3
)  # The columns of `scalars`; the squares are AdaGrad's sums.
_AHEAD = 4


@bare_kernel
def add_rows(
    rows: CsrArrays,
    chosen: np.ndarray,
    hidden: np.ndarray,
    vectors: np.ndarray,
    scalars: np.ndarray,
    sums: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Add up the vectors and weights of each chosen row's features. A `hidden` row goes without its first, the id."""
    starts, features, values = rows
    width = vectors.shape[1]
    for position in range(len(chosen)):
        row, out = chosen[position], at(sums, position)
        for cell in range(starts[row] + hidden[position], starts[row + 1]):
            prefetch(at(vectors, features[min(cell + _AHEAD, len(features) - 1)]), 0)
            combine(out, 1, out, values[cell], at(vectors, features[cell]), width)
            weights[position] += values[cell] * scalars[features[cell], WEIGHT]


@bare_kernel
def descend(
    rows: CsrArrays,
    chosen: np.ndarray,
    hidden: np.ndarray,
    vectors: np.ndarray,
    scalars: np.ndarray,
    sum_slopes: np.ndarray,
    weight_slopes: np.ndarray,
    uses: np.ndarray,
    rate: float,
    l2: float,
) -> None:
    """An AdaGrad step for the features that `add_rows` added up. The penalty is l2 × uses × value² × ‖vector‖² / 2."""
    starts, features, values = rows
    width = vectors.shape[1]
    for position in range(len(chosen)):
        row, slope = chosen[position], at(sum_slopes, position)
        for cell in range(starts[row] + hidden[position], starts[row + 1]):
            value, own, vector = values[cell], scalars[features[cell]], at(vectors, features[cell])
            decay, squares = l2 * uses[position] * value * value, splat(0, 16)
            for column in range(0, width, 16):
                gradient = load(slope, column, 16) * value + load(vector, column, 16) * decay
                squares += gradient * gradient
            own[VECTOR_SQUARES] += total(squares) / width
            step = rate / np.sqrt(own[VECTOR_SQUARES])
            combine(vector, max(1 - step * decay, 0), vector, -step * value, slope, width)
            pull = weight_slopes[position] * value
            own[WEIGHT_SQUARES] += pull * pull
            own[WEIGHT] -= rate * pull / np.sqrt(own[WEIGHT_SQUARES])


@bare_kernel
def fill_histories(
    items: np.ndarray,
    spans: np.ndarray,
    recency: np.ndarray,
    timed: bool,
    first_feature: int,
    histories: CsrArrays,
) -> None:
    """Each query's history: the events before its targets, wrapping round to the user's last unless `timed`.

    A row of `spans` holds the user's first event, the first target, the end of the targets and the end of the user's.
    """
    starts, features, values = histories
    for query in range(len(spans)):
        first, start, stop, end = spans[query]
        count, cell, squares = (
            min(start - first + (0 if timed else end - stop), len(recency)),
            starts[query],
            0.0,
        )
        for age in range(count):
            event = start - 1 - age
            features[cell + age] = (
                first_feature + items[event if event >= first else event + end - first]
            )
            squares += recency[age] ** 2
        for age in range(count):
            values[cell + age] = recency[age] / np.sqrt(squares)
        starts[query + 1] = cell + count


@bare_kernel
def hide_own(
    items: np.ndarray,
    spans: np.ndarray,
    reach: int,
    slots: np.ndarray,
    offsets: np.ndarray,
    logits: np.ndarray,
) -> None:
    """Add `offsets` to each row of logits, and strike out the user's own items within `reach` of the targets."""
    for query in range(len(spans)):
        first, start, stop, end = spans[query]
        row = logits[query]
        for slot in range(len(row)):
            row[slot] += offsets[slot]
        for event in range(max(first, start - reach), min(end, stop + reach)):
            if slots[items[event]] >= 0:
                row[slots[items[event]]] = -1e4


@bare_kernel
def target_slopes(
    queries: np.ndarray,
    owners: np.ndarray,
    importance: np.ndarray,
    log_rivals: np.ndarray,
    targets: np.ndarray,
    target_weights: np.ndarray,
    query_slopes: np.ndarray,
    rival_shares: np.ndarray,
) -> float:
    """The loss of each target against its query's rivals. The targets' sums and weights become their own slopes."""
    width, loss = queries.shape[1], 0.0
    for event in range(len(owners)):
        owner = owners[event]
        query, target, slope = at(queries, owner), at(targets, event), at(query_slopes, owner)
        margin = log_rivals[owner] - dot(query, target, width) - target_weights[event]
        miss = importance[event] / (1 + np.exp(-margin))
        loss += importance[event] * (max(margin, 0) + np.log1p(np.exp(-abs(margin))))
        rival_shares[owner] += miss
        combine(slope, 1, slope, -miss, target, width)
        for column in range(0, width, 16):
            store(target, column, load(query, column, 16) * -miss)
        target_weights[event] = -miss
    return loss
