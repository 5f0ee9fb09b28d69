"""The example being processed, and the AdaGrad arithmetic that all models share.

The arithmetic runs on sixteen tokens at a time.
"""

from typing import Any, NamedTuple

import numpy as np

from factorloom._runtime.kernel import inline
from factorloom._runtime.memory import aligned_zeros
from factorloom._runtime.simd import (
    as_written,
    at,
    load,
    prefetch_to_l2,
    relu,
    rezip,
    splat,
    sqrt,
    store,
    total,
    unzip,
)

# The positions in the tail of a feature's row.
LINEAR = 0  # the linear weight
LINEAR_SQUARES = 1  # AdaGrad's sum of squared gradients for it
FACTOR_SQUARES = 2  # the same for the factors, which share one accumulator
RARITY = 3  # 1 / the number of training rows that have the feature
TAIL = 4  # the length of the tail
LINE = 16  # floats in a cache line

ZERO = np.float32(0)
HALF = np.float32(0.5)
ONE = np.float32(1)
_INVERSE_TINY_SQUARED = np.float32(1e20)  # Factors below 1e-10 are flushed to zero.


class UpdateRule(NamedTuple):
    """AdaGrad's constants for one kind of weight: the linear weights, or the factors."""

    rate: np.float32
    l2: np.float32  # the penalty each time that a feature occurs
    # A penalty per epoch, divided among a feature's occurrences, so it mostly shrinks rare ones.
    prior: np.float32
    # Rare features may take longer steps: up to `boost` usual steps are added,
    # and half of that at a rarity of `half_boost`.
    boost: np.float32 = ZERO
    half_boost: np.float32 = ONE


class ActiveRow(NamedTuple):
    """One thread's buffers for the current example. Most arrays have an entry for each token.

    A token's *direction* is the gradient of the cross term by its factors, divided by its value.
    """

    addresses: np.ndarray  # where the token's row of weights is
    fields: np.ndarray
    values: np.ndarray  # followed by zeros
    tails: np.ndarray  # a copy of the row's tail
    squares: np.ndarray  # four numbers that add up to the squared length of the direction
    # The update is: factors = decay * factors - step * direction.
    decays: np.ndarray
    steps: np.ndarray
    next_rows: np.ndarray  # the addresses to prefetch for the next example, ended by 0
    # If the last example had one token of value 1 in each field, this is its length, and otherwise
    # -1. Another such example need not write `fields` and `values` again.
    regular_length: np.ndarray
    tail: int  # where the tail starts in a row
    per_factor: np.float32  # 1 / the number of factors in a row
    integer_lanes: int = 0  # In fixed point, so many lanes at the start of a row hold its factors.


def new_active_row(longest_row: int, tail: int, factors_per_feature: int) -> ActiveRow:
    size = longest_row + 2 * LINE
    tails = aligned_zeros(size, TAIL)
    tails[:] = 1  # Unused lanes are computed too, and must not divide by zero.
    return ActiveRow(
        addresses=np.zeros(size, np.int64),
        fields=np.zeros(size, np.int64),
        values=aligned_zeros(size),
        tails=tails,
        squares=aligned_zeros(size, TAIL),
        decays=aligned_zeros(size),
        steps=aligned_zeros(size),
        next_rows=np.zeros(size, np.int64),
        regular_length=np.full(1, -1),
        tail=tail,
        per_factor=np.float32(1 / max(1, factors_per_feature)),
    )


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


@inline
def next_random(state: np.uint64) -> np.uint64:
    """Advance Knuth's linear congruential generator. Its upper bits are the random ones."""
    return state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)


@inline
def prefetch_next(next_rows: np.ndarray, position: int, floats: int) -> int:
    """Prefetch one of the next example's rows, and return the position of the one after it.

    Long rows are fetched one at a time between other work. All at once, they would stall it.
    """
    address = next_rows[np.uint64(position)]
    if address == 0:
        return position
    for line in range(0, floats, LINE):
        as_written()
        prefetch_to_l2(address, line)
    return position + 1


@inline
def prefetch_all(active: ActiveRow) -> None:
    """Prefetch all of the next example's rows. This suits models whose rows are short."""
    position = 0
    while active.next_rows[position]:
        position = prefetch_next(active.next_rows, position, active.tail + 1)


@inline
def _columns(records: np.ndarray, first: int) -> Any:
    """Load sixteen records of four floats, as one vector for each of the four columns."""
    start = at(records, first)
    return unzip(load(start, 0, 16), load(start, 16, 16), load(start, 32, 16), load(start, 48, 16))


@inline
def linear_term(active: ActiveRow, count: int) -> float:
    products = splat(0, LINE)
    for first in range(0, count, LINE):
        as_written()
        products += _columns(active.tails, first)[LINEAR] * load(at(active.values, first), 0, LINE)
    return total(products)


@inline
def _step_size(rule: UpdateRule, squares: Any, rarity: Any) -> Any:
    step = rule.rate / sqrt(squares)
    return step + step * rule.boost * rarity / (rarity + rule.half_boost) if rule.boost else step


@inline
def _decay(rule: UpdateRule, step: Any, rarity: Any) -> Any:
    """Return the factor by which the penalties shrink a weight in a step of this size."""
    return relu(ONE - step * (rarity * rule.prior + rule.l2))


@inline
def compute_steps(
    active: ActiveRow,
    count: int,
    loss_gradient: float,
    cross_gradient: float,
    linear: UpdateRule,
    factors: UpdateRule,
    repeats: float,
) -> None:
    """Update the linear weights and accumulators in `tails`, and fill `decays` and `steps`.

    The gradients are those of the loss by the score and by the unscaled cross term. The
    penalties count `repeats` times.
    """
    for first in range(0, count, LINE):
        as_written()
        weights, linear_squares, factor_squares, rarity = _columns(active.tails, first)
        values = load(at(active.values, first), 0, LINE)
        squares = _columns(active.squares, first)
        gradient = values * loss_gradient
        scale = values * cross_gradient  # The factors' gradient is this times their direction.
        direction_squares = squares[0] + squares[1] + squares[2] + squares[3]
        linear_squares += gradient * gradient
        factor_squares += scale * scale * direction_squares * active.per_factor

        step = _step_size(linear, linear_squares, rarity)
        weights = weights * _decay(linear, step * repeats, rarity) - step * gradient
        step = _step_size(factors, factor_squares, rarity)
        store(at(active.decays, first), 0, _decay(factors, step * repeats, rarity))
        store(at(active.steps, first), 0, step * scale)

        tails = rezip(weights, linear_squares, factor_squares, rarity)
        start = at(active.tails, first)
        store(start, 0, tails[0])
        store(start, 16, tails[1])
        store(start, 32, tails[2])
        store(start, 48, tails[3])


@inline
def flush_tiny_factors(active: ActiveRow, count: int) -> None:
    """Set vanishing factors to zero, before they decay into subnormal floats, which are slow."""
    for token in range(0 if active.integer_lanes else count):
        for lane in range(0, active.tail, TAIL):
            as_written()
            factors = load(active.addresses[token], lane, TAIL)
            # This is 0 for a tiny factor and exactly 1 for a larger one, without a branch.
            mask = ONE - relu(ONE - relu(factors * factors * _INVERSE_TINY_SQUARED - ONE))
            store(active.addresses[token], lane, factors * mask)


@inline
def write_tails(active: ActiveRow, count: int) -> None:
    """Copy the updated tails back to the table."""
    for token in range(count):
        as_written()
        store(active.addresses[token], active.tail, load(at(active.tails, 0), TAIL * token, TAIL))
