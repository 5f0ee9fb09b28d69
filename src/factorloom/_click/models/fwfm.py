"""FwFM: the sum over pairs of r_field(i),field(j) <v_i, v_j> x_i x_j.

With S_f = Σ v x over field f, it is two small matrix products: r S for the score, and S Sᵀ for the gradient of r.
Every row moves all of r, so each thread gathers that gradient over a few rows before it steps.
"""

from typing import NamedTuple

import numpy as np

from factorloom._click.kernels.active import HALF, LINE, TAIL, ZERO, Active, Rule, Shape, fetch_next, round_up
from factorloom._runtime.kernel import inline
from factorloom._runtime.memory import aligned_zeros, require_memory
from factorloom._runtime.simd import as_written, at, load, quad_sums, root, splat, store, total

_AT_ONCE = 4  # rows of a matrix product, so that the multiplications do not wait for each other
_MOST_GATHERED = 32


class Work(NamedTuple):
    strengths: np.ndarray  # r, by rows
    squares: np.ndarray
    gradient: np.ndarray  # of r, since the last step
    clock: np.ndarray  # steps taken, and rows gathered since
    sums: np.ndarray  # S
    turned: np.ndarray  # Sᵀ
    mixed: np.ndarray  # r S
    own: np.ndarray  # for each field, ½ (‖S_f‖² + Σ ‖v x‖²)
    fields: int


def factor_floats(shape: Shape) -> int:
    return round_up(shape.factors, LINE)


def factor_view(table: np.ndarray, shape: Shape) -> np.ndarray:
    return table[:, : shape.factors]


def shared_weights(shape: Shape) -> np.ndarray:
    """r starts at 1, which is FM. Padding follows it."""
    size = round_up(round_up(shape.fields, _AT_ONCE) * shape.fields, LINE)
    require_memory(24 * size, f"fwfm on {shape.fields:,} fields", "use `model='fm'`")
    return np.ones(size, np.float32)


def strengths_of(shared: np.ndarray, fields: int) -> np.ndarray:
    """r as a matrix. Threads can leave its two halves a little apart; the score uses their mean."""
    strengths = shared[0, : fields * fields].reshape(fields, fields)
    return (strengths + strengths.T) / 2


def work(shape: Shape, shared: np.ndarray, longest_row: int) -> Work:
    fields, floats = round_up(shape.fields, LINE), factor_floats(shape)
    sums, turned, mixed = (
        aligned_zeros(fields, floats),
        aligned_zeros(shape.factors, fields),
        aligned_zeros(fields, floats),
    )
    gradient, clock = aligned_zeros(shared.shape[1] + LINE), np.zeros(2, np.int64)
    return Work(shared[0], shared[1], gradient, clock, sums, turned, mixed, aligned_zeros(fields), shape.fields)


@inline
def _multiply(left: int, stride: int, right: np.ndarray, lane: int, depth: int) -> tuple:
    """Sixteen columns of the product of `right` and the four rows at `left`."""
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
def cross(work: Work, active: Active, count: int, training: bool) -> float:
    turn, floats, fields = 0, active.tail, work.fields
    while active.upcoming[turn]:
        turn = fetch_next(active.upcoming, turn, floats + 1)
    for lane in range(0, fields * floats, LINE):
        as_written()
        store(at(work.sums, 0), lane, splat(0, LINE))
    for token in range(count):
        summed = at(work.sums, active.fields[token])
        for lane in range(0, floats, LINE):
            as_written()
            scaled = load(active.addresses[token], lane, LINE) * active.values[token]
            store(summed, lane, load(summed, lane, LINE) + scaled)
    for field in range(0, fields, _AT_ONCE):
        for lane in range(0, floats, LINE):
            mixed = _multiply(at(work.strengths, field * fields), fields, work.sums, lane, fields)
            store(at(work.mixed, field), lane, mixed[0])
            store(at(work.mixed, field + 1), lane, mixed[1])
            store(at(work.mixed, field + 2), lane, mixed[2])
            store(at(work.mixed, field + 3), lane, mixed[3])
    pairs = splat(0, LINE)
    for token in range(count):
        field, squares = active.fields[token], splat(0, LINE)
        for lane in range(0, floats, LINE):
            as_written()
            scaled = load(active.addresses[token], lane, LINE) * active.values[token]
            direction = load(at(work.mixed, field), lane, LINE) - scaled * work.strengths[field * (fields + 1)]
            pairs += scaled * direction
            squares += direction * direction
        if training:
            store(at(active.squares, 0), TAIL * token, quad_sums(squares))
    return HALF * total(pairs)


@inline
def descend(work: Work, active: Active, count: int, slope: float, rule: Rule) -> None:
    for token in range(count):
        field, address, squares = active.fields[token], active.addresses[token], splat(0, LINE)
        strength = work.strengths[field * (work.fields + 1)]
        for lane in range(0, active.tail, LINE):
            as_written()
            factors = load(address, lane, LINE)
            scaled = factors * active.values[token]
            direction = load(at(work.mixed, field), lane, LINE) - scaled * strength
            squares += scaled * (load(at(work.sums, field), lane, LINE) + scaled)
            store(address, lane, factors * active.keeps[token] - direction * active.steps[token])
        work.own[field] += HALF * total(squares)
    _gather_gradient(work, active.tail, slope)
    work.clock[1] += 1
    if work.clock[1] > min(work.clock[0] >> 3, _MOST_GATHERED):
        work.clock[0], work.clock[1] = work.clock[0] + 1, 0
        _step_strengths(work, rule.rate)


@inline
def _gather_gradient(work: Work, floats: int, slope: float) -> None:
    """Add S Sᵀ. On its diagonal, `own` is the excess of ‖S_f‖² over the sum of the pairs within the field."""
    fields, factors = work.fields, len(work.turned)
    for field in range(fields):
        work.gradient[field * (fields + 1)] -= slope * work.own[field]
        work.own[field] = ZERO
        for factor in range(factors):
            as_written()
            store(at(work.turned, factor), field, load(at(work.sums, field), factor, 1))
    for field in range(0, fields, _AT_ONCE):
        for lane in range(0, fields, LINE):  # Lanes past the last field add zero to the next row.
            products, row = _multiply(at(work.sums, field), floats, work.turned, lane, factors), field
            for product in products:
                start = at(work.gradient, row * fields + lane)
                store(start, 0, load(start, 0, LINE) + product * slope)
                row += 1


@inline
def _step_strengths(work: Work, rate: float) -> None:
    for first in range(0, len(work.strengths), LINE):
        as_written()
        gradient = load(at(work.gradient, first), 0, LINE)
        squares = load(at(work.squares, first), 0, LINE) + gradient * gradient
        store(at(work.strengths, first), 0, load(at(work.strengths, first), 0, LINE) - gradient * rate / root(squares))
        store(at(work.squares, first), 0, squares)
        store(at(work.gradient, first), 0, splat(0, LINE))
