"""Small matrices of weights that all examples share, such as those for pairs of fields."""

import numpy as np

from factorloom._fm.kernels.active import LINE, ActiveRow
from factorloom._runtime.kernel import inline
from factorloom._runtime.simd import as_written, at, load, splat, sqrt, store

# A matrix product takes this many rows at once, so that multiplications do not wait for each other.
ROWS_AT_ONCE = 4
MAX_BATCH = 32  # The shared weights are updated after at most one more example than this.


@inline
def multiply(left: int, stride: int, right: np.ndarray, lane: int, depth: int) -> tuple:
    """Return sixteen columns of a product: the four rows at address `left`, times `right`."""
    first, second, third, fourth = splat(0, LINE), splat(0, LINE), splat(0, LINE), splat(0, LINE)
    for inner in range(depth):
        as_written()
        row = load(at(right, inner), lane, LINE)
        first += row * load(left, inner, 1)
        second += row * load(left, stride + inner, 1)
        third += row * load(left, 2 * stride + inner, 1)
        fourth += row * load(left, 3 * stride + inner, 1)
    return first, second, third, fourth


@inline
def clear(address: int, floats: int) -> None:
    for lane in range(0, floats, LINE):
        as_written()
        store(address, lane, splat(0, LINE))


@inline
def sum_by_field(active: ActiveRow, count: int, sums: int, lanes: int) -> None:
    """Add each token's v x to its field's vector. The vectors lie end to end at address `sums`."""
    for token in range(count):
        summed = sums + 4 * active.tail * active.fields[token]
        for lane in range(0, active.tail, lanes):
            as_written()
            scaled = load(active.addresses[token], lane, lanes) * active.values[token]
            store(summed, lane, load(summed, lane, lanes) + scaled)


@inline
def batch_is_full(counters: np.ndarray) -> bool:
    """Count an example, and return whether it is time to update the shared weights.

    Every example moves these weights, so a thread sums their gradient over mini-batches that grow
    as training goes on. `counters` holds the number of updates, and of examples since the last.
    """
    counters[1] += 1
    if counters[1] <= min(counters[0] >> 3, MAX_BATCH):
        return False
    counters[0] += 1
    counters[1] = 0
    return True


@inline
def update_shared(shared: np.ndarray, gradient: np.ndarray, rate: float) -> None:
    """Take an AdaGrad step on `shared[0]`, with accumulators `shared[1]`, and clear `gradient`."""
    weights, accumulators, summed = at(shared, 0), at(shared, 1), at(gradient, 0)
    for first in range(0, shared.shape[1], LINE):
        as_written()
        gradients = load(summed, first, LINE)
        squares = load(accumulators, first, LINE) + gradients * gradients
        store(weights, first, load(weights, first, LINE) - gradients * rate / sqrt(squares))
        store(accumulators, first, squares)
        store(summed, first, splat(0, LINE))
