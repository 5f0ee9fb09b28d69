"""FFM's training step in 16-bit fixed point, which halves the bytes that an example moves.

For the length of an epoch, each row of the table holds its factors as integers, in the first half
of their usual space. Its tail stays where it is, in floats. Scores are summed in floats, and steps
are rounded at random, so that those below one unit still add up.

An example may have at most one token in each field, of value 1. Fields are handled in tiles of
8 × 8: a *block* is a row's vectors for eight fields, which fill one cache line.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from factorloom._fm.kernels.active import HALF, LINE, TAIL, ActiveRow, UpdateRule, next_random
from factorloom._runtime.kernel import bare_kernel, inline
from factorloom._runtime.memory import aligned_zeros
from factorloom._runtime.simd import (
    as_written,
    at,
    load,
    prefetch,
    prefetch_to_l2,
    splat,
    store,
    total,
)
from factorloom._runtime.simd16 import (
    short_add,
    short_fraction,
    short_products,
    short_shift,
    short_subtract,
    short_times,
    transpose_short_quads,
)

FACTORS = 4  # in a vector, with its padding
_BLOCK_FIELDS = 8
_LARGEST = 32767
_LARGEST_CROSS = 4.0  # The range lets one product of two factors add about this much to a score.
_LARGEST_SHARE = np.float32(0.499)  # of a vector, that one step can add or take away
_SMALLEST_SHARE = np.float32(2.0**-16)
# The rows of `FixedPointBuffers.terms`.
_STEP, _SHRINK, _NOISE, _SHIFT, _SIGN = range(5)


class FixedPointBuffers(NamedTuple):
    rows: np.ndarray  # the address for each field; that of `zeros` if the field has no token
    zeros: np.ndarray
    directions: np.ndarray  # for each field, the other fields' vectors for it
    norms: np.ndarray  # for each field, two numbers that add up to its direction's squared length
    mask: np.ndarray  # It zeroes the vectors [f, f] in a tile on the diagonal.
    terms: np.ndarray  # of each token's step, as integers that are repeated to fill 32 bits
    random: np.ndarray
    blocks: int
    squared_unit: np.float32


class FixedPointTable:
    """Converts a table of weights to fixed point and back, in place."""

    def __init__(self, table: np.ndarray, fields: int, cross_scale: float) -> None:
        self._table = table
        self._n_floats = FACTORS * fields
        self._blocks = math.ceil(fields / _BLOCK_FIELDS)
        # With a power of two, converting back and forth loses nothing.
        limit = 2.0 ** round(math.log2(math.sqrt(_LARGEST_CROSS / cross_scale)))
        self.unit = np.float32(limit / (_LARGEST + 1))
        self.lanes = LINE * self._blocks  # of a row, that hold integers

    def pack(self, start: int, stop: int) -> None:
        rows = self._table[start:stop]
        scratch = np.zeros(2 * self.lanes, np.int16)
        _pack(rows, rows.view(np.int16), self._n_floats, 1 / self.unit, scratch)

    def unpack(self, start: int, stop: int) -> None:
        rows = self._table[start:stop]
        _unpack(rows, rows.view(np.int16), self.unit, np.zeros(self._n_floats, np.int16))

    def buffers(self) -> FixedPointBuffers:
        """Return one thread's buffers."""
        fields = _BLOCK_FIELDS * self._blocks
        mask = aligned_zeros(_BLOCK_FIELDS, LINE)
        mask.view(np.int16)[:] = np.repeat(1 - np.eye(_BLOCK_FIELDS), FACTORS, axis=1)
        return FixedPointBuffers(
            rows=np.zeros(fields, np.int64),
            zeros=aligned_zeros(self.lanes),
            directions=aligned_zeros(fields, self.lanes),
            norms=aligned_zeros(2 * fields),
            mask=mask,
            terms=aligned_zeros(_SIGN + 1, fields + LINE).view(np.int32),
            random=np.ones(1, np.uint64),
            blocks=self._blocks,
            squared_unit=self.unit * self.unit,
        )


@bare_kernel
def _pack(
    floats: np.ndarray, integers: np.ndarray, count: int, per_unit: float, scratch: np.ndarray
) -> None:
    largest = np.float32(_LARGEST)
    for row in range(len(floats)):
        for position in range(count):
            units = np.rint(floats[row, position] * per_unit)
            scratch[position] = np.int32(min(max(units, -largest), largest))
        for position in range(len(scratch)):
            integers[row, position] = scratch[position]


@bare_kernel
def _unpack(floats: np.ndarray, integers: np.ndarray, unit: float, scratch: np.ndarray) -> None:
    for row in range(len(floats)):
        for position in range(len(scratch)):
            scratch[position] = integers[row, position]
        for position in range(len(scratch)):
            floats[row, position] = np.float32(scratch[position]) * unit


@inline
def _load_tile(rows: np.ndarray, row_block: int, block: int) -> Any:
    eight = rows[np.uint64(_BLOCK_FIELDS * row_block) :]
    lane = LINE * block
    return (
        load(eight[0], lane, 16),
        load(eight[1], lane, 16),
        load(eight[2], lane, 16),
        load(eight[3], lane, 16),
        load(eight[4], lane, 16),
        load(eight[5], lane, 16),
        load(eight[6], lane, 16),
        load(eight[7], lane, 16),
    )


@inline
def _without_diagonal(tile: Any, mask: np.ndarray) -> Any:
    return (
        short_times(tile[0], load(at(mask, 0), 0, 16)),
        short_times(tile[1], load(at(mask, 1), 0, 16)),
        short_times(tile[2], load(at(mask, 2), 0, 16)),
        short_times(tile[3], load(at(mask, 3), 0, 16)),
        short_times(tile[4], load(at(mask, 4), 0, 16)),
        short_times(tile[5], load(at(mask, 5), 0, 16)),
        short_times(tile[6], load(at(mask, 6), 0, 16)),
        short_times(tile[7], load(at(mask, 7), 0, 16)),
    )


@inline
def _products(left: Any, right: Any) -> Any:
    return (
        (short_products(left[0], right[0]) + short_products(left[1], right[1]))
        + (short_products(left[2], right[2]) + short_products(left[3], right[3]))
        + (short_products(left[4], right[4]) + short_products(left[5], right[5]))
        + (short_products(left[6], right[6]) + short_products(left[7], right[7]))
    )


@inline
def _store_tile(directions: np.ndarray, row_block: int, block: int, tile: Any) -> None:
    first = _BLOCK_FIELDS * row_block
    lane = LINE * block
    store(at(directions, first), lane, tile[0])
    store(at(directions, first + 1), lane, tile[1])
    store(at(directions, first + 2), lane, tile[2])
    store(at(directions, first + 3), lane, tile[3])
    store(at(directions, first + 4), lane, tile[4])
    store(at(directions, first + 5), lane, tile[5])
    store(at(directions, first + 6), lane, tile[6])
    store(at(directions, first + 7), lane, tile[7])


@inline
def _prefetch_rows(active: ActiveRow, position: int, count: int) -> int:
    """Prefetch some of the next example's rows, and return the position after them."""
    for _ in range(count):
        address = active.next_rows[np.uint64(position)]
        if address == 0:
            break
        for lane in range(0, active.integer_lanes, LINE):
            as_written()
            prefetch_to_l2(address, lane)
        prefetch(address, active.tail)
        position += 1
    return position


@inline
def cross(buffers: FixedPointBuffers, active: ActiveRow, count: int, training: bool) -> float:
    """The transposed tiles are the fields' directions, and are kept for the step."""
    rows = buffers.rows
    blocks = buffers.blocks
    for field in range(len(rows)):
        as_written()
        rows[field] = at(buffers.zeros, 0)
    for token in range(count):
        as_written()
        rows[np.uint64(active.fields[token])] = active.addresses[token]

    pairs = splat(0, 16)
    fetched = 0
    rows_per_tile = (_BLOCK_FIELDS + blocks - 1) // blocks
    for block in range(blocks):
        norms = splat(0, 16)
        for other in range(blocks):
            as_written()
            fetched = _prefetch_rows(active, fetched, rows_per_tile)
            tile = _load_tile(rows, other, block)
            if other == block:
                tile = _without_diagonal(tile, buffers.mask)
            norms += _products(tile, tile)
            transposed = transpose_short_quads(tile)
            _store_tile(buffers.directions, block, other, transposed)
            if other <= block:
                products = _products(transposed, _load_tile(rows, block, other))
                pairs += HALF * products if other == block else products
        store(at(buffers.norms, 0), LINE * block, norms * buffers.squared_unit)

    for token in range(count):
        as_written()
        norm = at(buffers.norms, 2 * active.fields[token])
        # The sum of two squares overflows if both factors are at the lowest integer.
        store(at(active.squares, 0), TAIL * token, abs(load(norm, 0, 1)) + abs(load(norm, 1, 1)))
    return total(pairs) * buffers.squared_unit


@inline
def _twice(integer: int) -> int:
    """Return 32 bits that hold a 16-bit integer in both halves."""
    return np.int32(np.int32(integer & np.int32(0xFFFF)) * np.int32(0x10001))


@inline
def _fill_terms(buffers: FixedPointBuffers, active: ActiveRow, count: int) -> None:
    """Write each token's step and shrinkage as fractions of 2 ** (16 + shift).

    The shift is the largest that lets both fit in 16 bits, and the noise rounds it off at random.
    `short_fraction` rounds down, so a random sign before and after it cancels that bias.
    """
    terms = buffers.terms
    buffers.random[0] = next_random(buffers.random[0])
    noise = np.int32(buffers.random[0] >> np.uint64(40))
    sign = np.int32(1 - 2 * (noise >> 23))
    terms[_SIGN, 0] = _twice(sign)
    for token in range(count):
        step = min(max(active.steps[token], -_LARGEST_SHARE), _LARGEST_SHARE)
        shrink = min(np.float32(1) - active.decays[token], _LARGEST_SHARE)
        larger = np.float32(max(abs(step), shrink, _SMALLEST_SHARE))
        exponent = np.int32(larger.view(np.int32) >> np.int32(23))  # It is 125 for a quarter.
        shift = np.int32(np.int32(125) - exponent) & np.int32(15)
        power = np.int32(np.int32(1) << shift)
        scale = np.float32(power) * np.float32(sign) * np.float32(65536)
        terms[_STEP, token] = _twice(np.int32(step * scale))
        terms[_SHRINK, token] = _twice(np.int32(shrink * scale))
        terms[_NOISE, token] = _twice(np.int32(noise & np.int32(power - np.int32(1))))
        terms[_SHIFT, token] = shift


@inline
def _term(terms: np.ndarray, kind: int, token: int) -> Any:
    return splat(load(at(terms, kind), token, 1), 16)


@inline
def update_factors(
    buffers: FixedPointBuffers,
    active: ActiveRow,
    count: int,
    cross_gradient: float,
    rule: UpdateRule,
) -> None:
    _fill_terms(buffers, active, count)
    terms = buffers.terms
    sign = _term(terms, _SIGN, 0)
    for token in range(count):
        address = active.addresses[token]
        direction = at(buffers.directions, active.fields[token])
        step = _term(terms, _STEP, token)
        shrink = _term(terms, _SHRINK, token)
        noise = _term(terms, _NOISE, token)
        shift = terms[_SHIFT, token]
        for lane in range(0, active.integer_lanes, LINE):
            as_written()
            factors = load(address, lane, 16)
            moved = short_add(short_fraction(load(direction, lane, 16), step), noise)
            change = short_shift(short_add(moved, short_fraction(factors, shrink)), shift)
            store(address, lane, short_subtract(factors, short_times(change, sign)))
