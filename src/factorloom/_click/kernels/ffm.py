"""FFM: the sum over pairs of <v_i,field(j), v_j,field(i)> x_i x_j.

Each field is first reduced to one row of vectors: its feature's own row, in place; the sum of its features' rows, if it
has several; or zeros, if it has none. `field_pairs` then works on a full square of fields, whatever the example holds,
so the cost is fields × (fields + features) × k.
"""

from typing import NamedTuple

import numpy as np

from factorloom._click.kernels import field_pairs
from factorloom._click.kernels.active import ONE, TAIL, ZERO, Active, Shape, factor_step, round_up
from factorloom._click.kernels.field_pairs import QUAD, Square
from factorloom._runtime.kernel import inline
from factorloom._runtime.memory import aligned_zeros, require_memory
from factorloom._runtime.simd import at, load, splat, store, total


class Work(NamedTuple):
    square: Square
    members: np.ndarray  # how many features each field has
    sums: np.ndarray  # a row for each field with several features, and a last row of zeros
    own: np.ndarray  # each such field's summed vector for itself
    tails: np.ndarray
    per_factor: np.float32


def _span(shape: Shape) -> int:
    return QUAD if shape.factors <= QUAD else round_up(shape.factors, 2 * QUAD)


def factor_floats(shape: Shape) -> int:
    return shape.fields * _span(shape)


def factor_view(table: np.ndarray, shape: Shape) -> np.ndarray:
    return table[:, : factor_floats(shape)].reshape(len(table), shape.fields, _span(shape))[:, :, : shape.factors]


def shared_weights(shape: Shape) -> np.ndarray:
    return np.zeros(0, np.float32)


def work(shape: Shape, shared: np.ndarray, longest_row: int) -> Work:
    fields, span = shape.fields, _span(shape)
    width = round_up(fields * span + TAIL, 16)
    require_memory(4 * fields * width, f"FFM on {fields:,} fields", "use --model fm, or fewer factors")
    return Work(
        field_pairs.new_square(fields, span),
        np.zeros(fields, np.int64),
        aligned_zeros(fields + 1, width),
        aligned_zeros(fields, span),
        aligned_zeros(fields, TAIL),
        np.float32(1 / (max(1, fields - 1) * shape.factors)),
    )


@inline
def _blend(target: int, keep: float, source: int, amount: float, floats: int) -> None:
    """target = keep * target + amount * source"""
    wide = floats & -16
    for lane in range(0, wide, 16):
        store(target, lane, load(target, lane, 16) * keep + load(source, lane, 16) * amount)
    for lane in range(wide, floats, QUAD):
        store(target, lane, load(target, lane, QUAD) * keep + load(source, lane, QUAD) * amount)


@inline
def _dot(left: int, right: int, floats: int) -> float:
    products = splat(0, QUAD)
    for lane in range(0, floats, QUAD):
        products += load(left, lane, QUAD) * load(right, lane, QUAD)
    return total(products)


@inline
def cross(work: Work, active: Active, count: int, training: bool) -> float:
    square, fields = work.square, len(work.members)
    blank = at(work.sums, fields)
    for field in range(len(square.rows)):
        square.rows[field], square.values[field] = blank, ONE
    for field in range(fields):
        work.members[field] = 0
    within = ZERO
    for token in range(count):
        field, address, value = np.uint64(active.fields[token]), active.addresses[token], active.values[token]
        work.members[field] += 1
        if work.members[field] == 1:
            square.rows[field], square.values[field] = address, value
            continue
        summed, own = at(work.sums, field), 4 * square.span * active.fields[token]
        if work.members[field] == 2:
            _blend(summed, ZERO, square.rows[field], square.values[field], active.tail)
            square.rows[field], square.values[field] = summed, ONE
        within += value * _dot(summed + own, address + own, square.span)
        _blend(summed, ONE, address, value, active.tail)
    return within + field_pairs.score(square, active.upcoming, training)


@inline
def descend(work: Work, active: Active, count: int, slope: float, rate: float) -> None:
    square, fields, tail = work.square, len(work.members), active.tail
    several = False
    for field in range(fields):
        row = square.rows[field]
        if work.members[field] == 1:
            pull = slope * square.values[field]
            keep, step = factor_step(row, tail, pull * pull * work.per_factor * square.norms[field], rate)
            square.keeps[field], square.steps[field] = keep, step * pull
            store(at(work.tails, field), 0, load(row, tail, TAIL))
        elif work.members[field] == 0:
            square.keeps[field], square.steps[field] = ZERO, ZERO
        else:  # The summed row is replaced by its gradient, which is then handed to each feature.
            several = True
            square.keeps[field], square.steps[field] = ZERO, -ONE
            _blend(at(work.own, field), ZERO, row + 4 * square.span * field, ONE, square.span)
    field_pairs.descend(square, active.upcoming)
    for field in range(fields):
        if work.members[field] == 1:  # The last tile runs over the tail.
            store(square.rows[field], tail, load(at(work.tails, field), 0, TAIL))
    for token in range(count if several else 0):
        field, address, value = active.fields[token], active.addresses[token], active.values[token]
        if work.members[field] > 1:
            gradient, own = square.rows[field], 4 * square.span * field
            _blend(gradient + own, ZERO, at(work.own, field), ONE, square.span)
            _blend(gradient + own, ONE, address + own, -value, square.span)
            pull, squares = slope * value, square.norms[field] + _dot(gradient + own, gradient + own, square.span)
            keep, step = factor_step(address, tail, pull * pull * work.per_factor * squares, rate)
            _blend(address, keep, gradient, -step * pull, tail)
