"""The passes of one training step.

A feature is a row of `vectors`, padded to whole SIMD vectors, and a row of `scalars`. A span is
one query's place among its user's events: the user's first event, the query's first target, the
end of its targets, and the end of the user's events.
"""

import numpy as np

from factorloom._recommend.query.sparse import CsrArrays
from factorloom._runtime.kernel import bare_kernel
from factorloom._runtime.simd import at, load, prefetch, splat, store, total
from factorloom._runtime.vectors import combine, dot

# The columns of `scalars`. The squares are AdaGrad's sums of squared gradients.
WEIGHT, WEIGHT_SQUARES, VECTOR_SQUARES = range(3)
_PREFETCH_AHEAD = 4
_MASKED_LOGIT = -1e4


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
    """Add up the vectors and the weights of each chosen row's features.

    A `hidden` row goes without its first feature, which is the id.
    """
    starts, features, values = rows
    width = vectors.shape[1]
    for position in range(len(chosen)):
        row = chosen[position]
        out = at(sums, position)
        for cell in range(starts[row] + hidden[position], starts[row + 1]):
            prefetch(at(vectors, features[min(cell + _PREFETCH_AHEAD, len(features) - 1)]), 0)
            combine(out, 1, out, values[cell], at(vectors, features[cell]), width)
            weights[position] += values[cell] * scalars[features[cell], WEIGHT]


@bare_kernel
def descend(
    rows: CsrArrays,
    chosen: np.ndarray,
    hidden: np.ndarray,
    vectors: np.ndarray,
    scalars: np.ndarray,
    sum_gradients: np.ndarray,
    weight_gradients: np.ndarray,
    uses: np.ndarray,
    rate: float,
    l2: float,
) -> None:
    """Take an AdaGrad step for the features that `add_rows` added up.

    The penalty on a feature is l2 × uses × value² × ‖vector‖² / 2.
    """
    starts, features, values = rows
    width = vectors.shape[1]
    for position in range(len(chosen)):
        row = chosen[position]
        sum_gradient = at(sum_gradients, position)
        for cell in range(starts[row] + hidden[position], starts[row + 1]):
            value = values[cell]
            state = scalars[features[cell]]
            vector = at(vectors, features[cell])
            decay = l2 * uses[position] * value * value
            squares = splat(0, 16)
            for column in range(0, width, 16):
                gradient = load(sum_gradient, column, 16) * value + load(vector, column, 16) * decay
                squares += gradient * gradient
            state[VECTOR_SQUARES] += total(squares) / width
            step = rate / np.sqrt(state[VECTOR_SQUARES])
            combine(vector, max(1 - step * decay, 0), vector, -step * value, sum_gradient, width)

            weight_gradient = weight_gradients[position] * value
            state[WEIGHT_SQUARES] += weight_gradient * weight_gradient
            state[WEIGHT] -= rate * weight_gradient / np.sqrt(state[WEIGHT_SQUARES])


@bare_kernel
def fill_histories(
    items: np.ndarray,
    spans: np.ndarray,
    recency: np.ndarray,
    timed: bool,
    first_feature: int,
    histories: CsrArrays,
) -> None:
    """Write each query's history: the events before its targets, as a row of unit length.

    Unless the events are `timed`, the history wraps round to the user's last events.
    """
    starts, features, values = histories
    for query in range(len(spans)):
        first, start, stop, end = spans[query]
        count = min(start - first + (0 if timed else end - stop), len(recency))
        cell = starts[query]
        squares = 0.0
        for age in range(count):
            event = start - 1 - age
            if event < first:
                event += end - first
            features[cell + age] = first_feature + items[event]
            squares += recency[age] ** 2
        for age in range(count):
            values[cell + age] = recency[age] / np.sqrt(squares)
        starts[query + 1] = cell + count


@bare_kernel
def mask_own_items(
    items: np.ndarray,
    spans: np.ndarray,
    reach: int,
    slots: np.ndarray,
    offsets: np.ndarray,
    logits: np.ndarray,
) -> None:
    """Add `offsets` to each query's logits, and mask its user's items within `reach` events.

    `slots` gives each item's column in `logits`, or -1.
    """
    for query in range(len(spans)):
        first, start, stop, end = spans[query]
        row = logits[query]
        for slot in range(len(row)):
            row[slot] += offsets[slot]
        for event in range(max(first, start - reach), min(end, stop + reach)):
            if slots[items[event]] >= 0:
                row[slots[items[event]]] = _MASKED_LOGIT


@bare_kernel
def target_gradients(
    queries: np.ndarray,
    owners: np.ndarray,
    importance: np.ndarray,
    log_partitions: np.ndarray,
    targets: np.ndarray,
    target_weights: np.ndarray,
    query_gradients: np.ndarray,
    negative_mass: np.ndarray,
) -> float:
    """Return the summed loss of each target against its query's negatives.

    `targets` and `target_weights` are overwritten with their gradients. The targets' part of each
    query's gradient goes to `query_gradients`, and the probability that they leave to the
    negatives to `negative_mass`.
    """
    width = queries.shape[1]
    loss = 0.0
    for event in range(len(owners)):
        owner = owners[event]
        query = at(queries, owner)
        target = at(targets, event)
        query_gradient = at(query_gradients, owner)
        margin = log_partitions[owner] - dot(query, target, width) - target_weights[event]
        error = importance[event] / (1 + np.exp(-margin))
        loss += importance[event] * (max(margin, 0) + np.log1p(np.exp(-abs(margin))))
        negative_mass[owner] += error
        combine(query_gradient, 1, query_gradient, -error, target, width)
        for column in range(0, width, 16):
            store(target, column, load(query, column, 16) * -error)
        target_weights[event] = -error
    return loss
