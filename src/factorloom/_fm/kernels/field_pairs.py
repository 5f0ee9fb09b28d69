"""The inner loops of FFM, on a square in which row f holds one vector for each field g.

Vectors of four factors, or *quads*, are handled in tiles of 4 × 4 fields. Tiles are transposed in
registers, so every operation is sixteen lanes wide and the weights are updated where they lie.
Longer vectors are handled pair by pair.
"""

from typing import Any, NamedTuple

import numpy as np

from factorloom._fm.kernels.active import HALF, LINE, ONE, prefetch_next
from factorloom._runtime.kernel import inline
from factorloom._runtime.memory import aligned_zeros
from factorloom._runtime.simd import (
    as_written,
    at,
    load,
    quad_sums,
    splat,
    store,
    total,
    transpose_quads,
)

QUAD = 4
_PAIR_LANES = 8


class FieldSquare(NamedTuple):
    """Like `ActiveRow`, but with an entry for each field. Row f's direction is column f."""

    rows: np.ndarray  # addresses; padded to whole tiles with a row of zeros
    values: np.ndarray
    squares: np.ndarray
    decays: np.ndarray
    steps: np.ndarray
    mask: np.ndarray  # It zeroes the vectors [f, f] in a tile on the diagonal.
    fields: int
    span: int  # floats in a vector


def new_square(fields: int, span: int) -> FieldSquare:
    size = fields + QUAD
    mask = aligned_zeros(QUAD, LINE)
    mask[:] = np.repeat(1 - np.eye(QUAD), QUAD, axis=1)
    return FieldSquare(
        rows=np.zeros(size, np.int64),
        values=aligned_zeros(size),
        squares=aligned_zeros(size, QUAD),
        decays=aligned_zeros(size),
        steps=aligned_zeros(size),
        mask=mask,
        fields=fields,
        span=span,
    )


@inline
def score(square: FieldSquare, next_rows: np.ndarray, training: bool) -> float:
    """Return the sum of the crosses between different fields. In training, fill `squares`."""
    for first in range(0, square.fields if training else 0, QUAD):
        as_written()
        store(at(square.squares, first), 0, splat(0, LINE))
    if square.span != QUAD:
        return _score_pairs(square, next_rows, training)
    return _score_tiles(square, next_rows, training, _is_weighted(square))


@inline
def update_factors(square: FieldSquare, next_rows: np.ndarray) -> None:
    """Update every row. The last tile overwrites a row's tail, which the caller then restores."""
    if square.span != QUAD:
        _update_pairs(square, next_rows)
    else:
        _update_tiles(square, next_rows, _is_weighted(square))


@inline
def _is_weighted(square: FieldSquare) -> bool:
    """Return whether any field has a value other than 1."""
    weighted = False
    for field in range(square.fields):
        weighted |= square.values[field] != ONE
    return weighted


@inline
def _four(array: np.ndarray, first: int) -> Any:
    start = np.uint64(first)
    return (
        array[start],
        array[start + np.uint64(1)],
        array[start + np.uint64(2)],
        array[start + np.uint64(3)],
    )


@inline
def _load_tile(rows: Any, first: int) -> Any:
    lane = QUAD * first
    return (
        load(rows[0], lane, 16),
        load(rows[1], lane, 16),
        load(rows[2], lane, 16),
        load(rows[3], lane, 16),
    )


@inline
def _times(tile: Any, by: Any) -> Any:
    return tile[0] * by[0], tile[1] * by[1], tile[2] * by[2], tile[3] * by[3]


@inline
def _products(left: Any, right: Any) -> Any:
    return left[0] * right[0] + left[1] * right[1] + left[2] * right[2] + left[3] * right[3]


@inline
def _transposed(tile: Any) -> Any:
    return transpose_quads(tile[0], tile[1], tile[2], tile[3])


@inline
def _weighted(square: FieldSquare, tile: Any, first: int, weighted: bool) -> Any:
    return _times(tile, _four(square.values, first)) if weighted else tile


@inline
def _masked(square: FieldSquare, tile: Any) -> Any:
    mask = at(square.mask, 0)
    return _times(
        tile, (load(mask, 0, 16), load(mask, 16, 16), load(mask, 32, 16), load(mask, 48, 16))
    )


@inline
def _score_tiles(
    square: FieldSquare, next_rows: np.ndarray, training: bool, weighted: bool
) -> float:
    size, lanes = square.fields, at(square.squares, 0)
    pairs, fetched = splat(0, 16), 0
    for first in range(0, size, QUAD):
        rows = _four(square.rows, first)
        corner = _masked(square, _weighted(square, _load_tile(rows, first), first, weighted))
        pairs += HALF * _products(corner, _transposed(corner))
        norms = _products(corner, corner)
        for second in range(first + QUAD, size, QUAD):
            as_written()
            if not training:
                fetched = prefetch_next(next_rows, fetched, QUAD * size + 1)
            upper = _weighted(square, _load_tile(rows, second), first, weighted)
            others = _four(square.rows, second)
            lower = _weighted(square, _load_tile(others, first), second, weighted)
            pairs += _products(upper, _transposed(lower))
            if training:
                norms += _products(lower, lower)
                squares = load(lanes, QUAD * second, 16) + _products(upper, upper)
                store(lanes, QUAD * second, squares)
        if training:
            store(lanes, QUAD * first, load(lanes, QUAD * first, 16) + norms)
    return total(pairs)


@inline
def _step_tile(rows: Any, first: int, tile: Any, decays: Any, steps: Any, opposite: Any) -> None:
    """Update a tile, given the tile opposite it across the diagonal."""
    kept, moves = _times(tile, decays), _times(_transposed(opposite), steps)
    store(rows[0], QUAD * first, kept[0] - moves[0])
    store(rows[1], QUAD * first, kept[1] - moves[1])
    store(rows[2], QUAD * first, kept[2] - moves[2])
    store(rows[3], QUAD * first, kept[3] - moves[3])


@inline
def _update_tiles(square: FieldSquare, next_rows: np.ndarray, weighted: bool) -> None:
    size, fetched = square.fields, 0
    for first in range(0, size, QUAD):
        fetched = prefetch_next(next_rows, fetched, QUAD * size + 1)
        rows = _four(square.rows, first)
        decays = _four(square.decays, first)
        steps = _four(square.steps, first)
        corner = _load_tile(rows, first)
        opposite = _masked(square, _weighted(square, corner, first, weighted))
        _step_tile(rows, first, corner, decays, steps, opposite)
        for second in range(first + QUAD, size, QUAD):
            as_written()
            fetched = prefetch_next(next_rows, fetched, QUAD * size + 1)
            others = _four(square.rows, second)
            upper, lower = _load_tile(rows, second), _load_tile(others, first)
            opposite = _weighted(square, lower, second, weighted)
            _step_tile(rows, second, upper, decays, steps, opposite)
            opposite = _weighted(square, upper, first, weighted)
            other_decays, other_steps = _four(square.decays, second), _four(square.steps, second)
            _step_tile(others, first, lower, other_decays, other_steps, opposite)


@inline
def _score_pairs(square: FieldSquare, next_rows: np.ndarray, training: bool) -> float:
    size, span, squares = square.fields, square.span, at(square.squares, 0)
    pairs, fetched = splat(0, _PAIR_LANES), 0
    for first in range(size):
        if not training:
            fetched = prefetch_next(next_rows, fetched, span * size + 1)
        row = square.rows[first]
        value = square.values[first]
        norms = splat(0, _PAIR_LANES)
        for second in range(first + 1, size):
            other = square.rows[np.uint64(second)]
            other_value = square.values[np.uint64(second)]
            products = splat(0, _PAIR_LANES)
            uppers = splat(0, _PAIR_LANES)
            lowers = splat(0, _PAIR_LANES)
            for lane in range(0, span, _PAIR_LANES):
                as_written()
                upper = load(row, span * second + lane, _PAIR_LANES)
                lower = load(other, span * first + lane, _PAIR_LANES)
                products += upper * lower
                uppers += upper * upper
                lowers += lower * lower
            pairs += products * (value * other_value)
            if training:
                norms += lowers * (other_value * other_value)
                added = quad_sums(uppers) * (value * value)
                store(squares, QUAD * second, load(squares, QUAD * second, QUAD) + added)
        if training:
            store(squares, QUAD * first, load(squares, QUAD * first, QUAD) + quad_sums(norms))
    return total(pairs)


@inline
def _update_pairs(square: FieldSquare, next_rows: np.ndarray) -> None:
    size, span, fetched = square.fields, square.span, 0
    for first in range(size):
        fetched = prefetch_next(next_rows, fetched, span * size + 1)
        row = square.rows[first]
        value = square.values[first]
        decay = square.decays[first]
        step = square.steps[first]
        for lane in range(span * first, span * (first + 1), _PAIR_LANES):
            as_written()
            store(row, lane, load(row, lane, _PAIR_LANES) * decay)
        for second in range(first + 1, size):
            field = np.uint64(second)
            other, other_decay = square.rows[field], square.decays[field]
            move, other_move = step * square.values[field], square.steps[field] * value
            for lane in range(0, span, _PAIR_LANES):
                as_written()
                upper = load(row, span * second + lane, _PAIR_LANES)
                lower = load(other, span * first + lane, _PAIR_LANES)
                store(row, span * second + lane, upper * decay - lower * move)
                store(other, span * first + lane, lower * other_decay - upper * other_move)
