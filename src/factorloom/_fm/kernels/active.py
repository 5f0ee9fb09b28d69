"""The features of the row in hand, and the AdaGrad arithmetic that all models share, sixteen features at a time."""

from typing import Any, NamedTuple

import numpy as np

from factorloom._runtime.kernel import inline
from factorloom._runtime.memory import aligned_zeros
from factorloom._runtime.simd import (
    as_written,
    at,
    load,
    prefetch,
    relu,
    rezip,
    splat,
    sqrt,
    store,
    total,
    unzip,
)

# The tail of a feature's row. One accumulator serves all of a feature's factors. Rarity is 1 / its count.
LINEAR, LINEAR_SQUARES, FACTOR_SQUARES, RARITY = range(4)
TAIL = 4
LINE = 16  # floats in a cache line

ZERO, HALF, ONE = np.float32(0), np.float32(0.5), np.float32(1)
_PER_DUST_SQUARED = np.float32(1e20)


class Rule(NamedTuple):
    """AdaGrad's constants for one kind of weight."""

    rate: np.float32
    l2: np.float32  # the penalty for each use of a feature
    prior: (
        np.float32
    )  # the penalty for each epoch, shared among a feature's uses: it holds rare ones back
    # A new feature's steps are longer by `boost` times the usual one, and by half as much at this rarity.
    boost: np.float32 = ZERO
    half_boost: np.float32 = ONE


class Active(NamedTuple):
    """One thread's view of the current row: its first `count` items are in use.

    Below, a feature's direction is the gradient of the cross term by its factors, divided by its value.
    """

    addresses: np.ndarray  # where each feature's row of weights lies
    fields: np.ndarray
    values: np.ndarray  # followed by zeros
    tails: np.ndarray  # a copy of each one's tail
    squares: (
        np.ndarray
    )  # four numbers for each, which add up to the squared length of its direction
    keeps: np.ndarray  # its factors are to become keep * factors - step * direction
    steps: np.ndarray
    upcoming: np.ndarray  # rows that the next example needs from main memory, ended by 0
    plain: np.ndarray  # the last row's length if its fields and values were the usual ones, which are then still set
    tail: int  # where the tail starts in a row
    per_factor: np.float32


def new_active(longest_row: int, tail: int, factors_each: int) -> Active:
    size = longest_row + 2 * LINE
    addresses, fields, upcoming = (np.zeros(size, np.int64) for _ in range(3))
    values, keeps, steps = (aligned_zeros(size) for _ in range(3))
    tails, squares = (aligned_zeros(size, TAIL) for _ in range(2))
    tails[:] = 1
    per_factor = np.float32(1 / max(1, factors_each))
    return Active(
        addresses,
        fields,
        values,
        tails,
        squares,
        keeps,
        steps,
        upcoming,
        np.full(1, -1),
        tail,
        per_factor,
    )


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


@inline
def fetch_next(upcoming: np.ndarray, turn: int, floats: int) -> int:
    """Prefetch one of the next example's rows, and give the next turn. All at once, they would stall the arithmetic."""
    address = upcoming[np.uint64(turn)]
    if address == 0:
        return turn
    for line in range(0, floats, LINE):
        as_written()
        prefetch(address, line)
    return turn + 1


@inline
def fetch_all(active: Active) -> None:
    """Prefetch all of the next example's rows, where they are short."""
    turn = 0
    while active.upcoming[turn]:
        turn = fetch_next(active.upcoming, turn, active.tail + 1)


@inline
def _columns(records: np.ndarray, first: int) -> Any:
    start = at(records, first)
    return unzip(load(start, 0, 16), load(start, 16, 16), load(start, 32, 16), load(start, 48, 16))


@inline
def linear_term(active: Active, count: int) -> float:
    products = splat(0, LINE)
    for first in range(0, count, LINE):
        as_written()
        products += _columns(active.tails, first)[LINEAR] * load(at(active.values, first), 0, LINE)
    return total(products)


@inline
def _step(rule: Rule, squares: Any, rarity: Any) -> Any:
    step = rule.rate / sqrt(squares)
    return step + step * rule.boost * rarity / (rarity + rule.half_boost) if rule.boost else step


@inline
def plan_steps(
    active: Active, count: int, slope: float, cross_slope: float, linear: Rule, factors: Rule
) -> None:
    """Step the linear weights and both accumulators in `tails`, and fill `keeps` and `steps`."""
    for first in range(0, count, LINE):
        as_written()
        weights, linear_squares, factor_squares, rarity = _columns(active.tails, first)
        values, squares = load(at(active.values, first), 0, LINE), _columns(active.squares, first)
        gradient, pull = values * slope, values * cross_slope
        linear_squares += gradient * gradient
        factor_squares += (
            pull * pull * (squares[0] + squares[1] + squares[2] + squares[3]) * active.per_factor
        )
        step = _step(linear, linear_squares, rarity)
        weights = weights * relu(ONE - step * (rarity * linear.prior + linear.l2)) - step * gradient
        step = _step(factors, factor_squares, rarity)
        store(at(active.keeps, first), 0, relu(ONE - step * (rarity * factors.prior + factors.l2)))
        store(at(active.steps, first), 0, step * pull)
        tails, start = (
            rezip(weights, linear_squares, factor_squares, rarity),
            at(active.tails, first),
        )
        store(start, 0, tails[0])
        store(start, 16, tails[1])
        store(start, 32, tails[2])
        store(start, 48, tails[3])


@inline
def drop_dust(active: Active, count: int) -> None:
    """Round vanishing factors to zero. Left to decay, they become subnormal, which is many times slower."""
    for token in range(count):
        for lane in range(0, active.tail, TAIL):
            as_written()
            factors = load(active.addresses[token], lane, TAIL)
            kept = ONE - relu(
                ONE - relu(factors * factors * _PER_DUST_SQUARED - ONE)
            )  # Exactly 1, above dust.
            store(active.addresses[token], lane, factors * kept)


@inline
def write_tails(active: Active, count: int) -> None:
    for token in range(count):
        as_written()
        store(active.addresses[token], active.tail, load(at(active.tails, 0), TAIL * token, TAIL))
