"""Small matrices of weights that all rows share, such as those for pairs of fields."""

import numpy as np

from factorloom._fm.kernels.active import LINE, Active
from factorloom._runtime.kernel import inline
from factorloom._runtime.simd import as_written, at, load, splat, sqrt, store

AT_ONCE = 4  # rows of a matrix product, so that the multiplications do not wait for each other
MOST_GATHERED = 32


@inline
def multiply(left: int, stride: int, right: np.ndarray, lane: int, depth: int) -> tuple:
    """Sixteen columns of the product of the four rows at `left` and `right`."""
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
def sum_by_field(active: Active, count: int, sums: int, lanes: int) -> None:
    """Add each feature's v x to its field's vector. The vectors lie end to end at `sums`."""
    for token in range(count):
        summed = sums + 4 * active.tail * active.fields[token]
        for lane in range(0, active.tail, lanes):
            as_written()
            scaled = load(active.addresses[token], lane, lanes) * active.values[token]
            store(summed, lane, load(summed, lane, lanes) + scaled)


@inline
def is_due(clock: np.ndarray) -> bool:
    """Count a row. Every row moves these weights, so a thread gathers their gradient over more and more rows.

    `clock` holds the steps taken, and the rows gathered since.
    """
    clock[1] += 1
    if clock[1] <= min(clock[0] >> 3, MOST_GATHERED):
        return False
    clock[0], clock[1] = clock[0] + 1, 0
    return True


@inline
def step_shared(shared: np.ndarray, gradient: np.ndarray, rate: float) -> None:
    """AdaGrad on the weights `shared[0]`, whose accumulators are `shared[1]`. It clears the gradient."""
    weights, accumulators, gathered = at(shared, 0), at(shared, 1), at(gradient, 0)
    for first in range(0, shared.shape[1], LINE):
        as_written()
        slopes = load(gathered, first, LINE)
        squares = load(accumulators, first, LINE) + slopes * slopes
        store(weights, first, load(weights, first, LINE) - slopes * rate / sqrt(squares))
        store(accumulators, first, squares)
        store(gathered, first, splat(0, LINE))
