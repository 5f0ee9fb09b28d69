"""The inner loops of FFM, on a square in which row f holds one vector for each field g.

Vectors of four factors are handled in tiles of 4 × 4 fields, transposed in registers, so that every operation is
sixteen lanes wide and the weights are updated where they lie. Longer vectors are handled pair by pair.
"""

from typing import Any, NamedTuple

import numpy as np

from factorloom._fm.kernels.active import HALF, LINE, ONE, fetch_next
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


class Square(NamedTuple):
    """Its arrays mean what those of `Active` do, for fields. A row's direction is the vectors that face it."""

    rows: np.ndarray  # addresses; padded to whole tiles with a row of zeros
    values: np.ndarray
    squares: np.ndarray
    keeps: np.ndarray
    steps: np.ndarray
    mask: np.ndarray  # takes each field's vector for itself out of a tile on the diagonal
    fields: int
    span: int  # floats in a vector


def new_square(fields: int, span: int) -> Square:
    size = fields + QUAD
    values, keeps, steps = (aligned_zeros(size) for _ in range(3))
    mask = aligned_zeros(QUAD, LINE)
    mask[:] = np.repeat(1 - np.eye(QUAD), QUAD, axis=1)
    return Square(
        np.zeros(size, np.int64),
        values,
        aligned_zeros(size, QUAD),
        keeps,
        steps,
        mask,
        fields,
        span,
    )


@inline
def score(square: Square, upcoming: np.ndarray, training: bool) -> float:
    """The sum over pairs of different fields. When training, it also fills `squares`."""
    for first in range(0, square.fields if training else 0, QUAD):
        as_written()
        store(at(square.squares, first), 0, splat(0, LINE))
    if square.span != QUAD:
        return _score_pairs(square, upcoming, training)
    return _score_tiles(square, upcoming, training, _is_weighted(square))


@inline
def descend(square: Square, upcoming: np.ndarray) -> None:
    """The last tile runs over each row's tail, which the caller writes afterwards."""
    if square.span != QUAD:
        _descend_pairs(square, upcoming)
    else:
        _descend_tiles(square, upcoming, _is_weighted(square))


@inline
def _is_weighted(square: Square) -> bool:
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
def _turned(tile: Any) -> Any:
    return transpose_quads(tile[0], tile[1], tile[2], tile[3])


@inline
def _weighed(square: Square, tile: Any, first: int, weighted: bool) -> Any:
    return _times(tile, _four(square.values, first)) if weighted else tile


@inline
def _masked(square: Square, tile: Any) -> Any:
    mask = at(square.mask, 0)
    return _times(
        tile, (load(mask, 0, 16), load(mask, 16, 16), load(mask, 32, 16), load(mask, 48, 16))
    )


@inline
def _score_tiles(square: Square, upcoming: np.ndarray, training: bool, weighted: bool) -> float:
    size, lanes = square.fields, at(square.squares, 0)
    pairs, turn = splat(0, 16), 0
    for first in range(0, size, QUAD):
        rows = _four(square.rows, first)
        corner = _masked(square, _weighed(square, _load_tile(rows, first), first, weighted))
        pairs += HALF * _products(corner, _turned(corner))
        norms = _products(corner, corner)
        for second in range(first + QUAD, size, QUAD):
            as_written()
            if not training:
                turn = fetch_next(upcoming, turn, QUAD * size + 1)
            upper = _weighed(square, _load_tile(rows, second), first, weighted)
            lower = _weighed(
                square, _load_tile(_four(square.rows, second), first), second, weighted
            )
            pairs += _products(upper, _turned(lower))
            if training:
                norms += _products(lower, lower)
                store(
                    lanes, QUAD * second, load(lanes, QUAD * second, 16) + _products(upper, upper)
                )
        if training:
            store(lanes, QUAD * first, load(lanes, QUAD * first, 16) + norms)
    return total(pairs)


@inline
def _step_tile(rows: Any, first: int, tile: Any, keeps: Any, steps: Any, facing: Any) -> None:
    kept, moves = _times(tile, keeps), _times(_turned(facing), steps)
    store(rows[0], QUAD * first, kept[0] - moves[0])
    store(rows[1], QUAD * first, kept[1] - moves[1])
    store(rows[2], QUAD * first, kept[2] - moves[2])
    store(rows[3], QUAD * first, kept[3] - moves[3])


@inline
def _descend_tiles(square: Square, upcoming: np.ndarray, weighted: bool) -> None:
    size, turn = square.fields, 0
    for first in range(0, size, QUAD):
        turn = fetch_next(upcoming, turn, QUAD * size + 1)
        rows, keeps, steps = (
            _four(square.rows, first),
            _four(square.keeps, first),
            _four(square.steps, first),
        )
        corner = _load_tile(rows, first)
        _step_tile(
            rows,
            first,
            corner,
            keeps,
            steps,
            _masked(square, _weighed(square, corner, first, weighted)),
        )
        for second in range(first + QUAD, size, QUAD):
            as_written()
            turn = fetch_next(upcoming, turn, QUAD * size + 1)
            others = _four(square.rows, second)
            upper, lower = _load_tile(rows, second), _load_tile(others, first)
            _step_tile(rows, second, upper, keeps, steps, _weighed(square, lower, second, weighted))
            facing = _weighed(square, upper, first, weighted)
            _step_tile(
                others,
                first,
                lower,
                _four(square.keeps, second),
                _four(square.steps, second),
                facing,
            )


@inline
def _score_pairs(square: Square, upcoming: np.ndarray, training: bool) -> float:
    size, span, squares = square.fields, square.span, at(square.squares, 0)
    pairs, turn = splat(0, _PAIR_LANES), 0
    for first in range(size):
        if not training:
            turn = fetch_next(upcoming, turn, span * size + 1)
        row, value, norms = square.rows[first], square.values[first], splat(0, _PAIR_LANES)
        for second in range(first + 1, size):
            other, other_value = square.rows[np.uint64(second)], square.values[np.uint64(second)]
            products, uppers, lowers = (
                splat(0, _PAIR_LANES),
                splat(0, _PAIR_LANES),
                splat(0, _PAIR_LANES),
            )
            for lane in range(0, span, _PAIR_LANES):
                as_written()
                upper, lower = (
                    load(row, span * second + lane, _PAIR_LANES),
                    load(other, span * first + lane, _PAIR_LANES),
                )
                products, uppers, lowers = (
                    products + upper * lower,
                    uppers + upper * upper,
                    lowers + lower * lower,
                )
            pairs += products * (value * other_value)
            if training:
                norms += lowers * (other_value * other_value)
                store(
                    squares,
                    QUAD * second,
                    load(squares, QUAD * second, QUAD) + quad_sums(uppers) * (value * value),
                )
        if training:
            store(squares, QUAD * first, load(squares, QUAD * first, QUAD) + quad_sums(norms))
    return total(pairs)


@inline
def _descend_pairs(square: Square, upcoming: np.ndarray) -> None:
    size, span, turn = square.fields, square.span, 0
    for first in range(size):
        turn = fetch_next(upcoming, turn, span * size + 1)
        row, value, keep, step = (
            square.rows[first],
            square.values[first],
            square.keeps[first],
            square.steps[first],
        )
        for lane in range(span * first, span * (first + 1), _PAIR_LANES):
            as_written()
            store(row, lane, load(row, lane, _PAIR_LANES) * keep)
        for second in range(first + 1, size):
            field = np.uint64(second)
            other, other_keep = square.rows[field], square.keeps[field]
            move, other_move = step * square.values[field], square.steps[field] * value
            for lane in range(0, span, _PAIR_LANES):
                as_written()
                upper, lower = (
                    load(row, span * second + lane, _PAIR_LANES),
                    load(other, span * first + lane, _PAIR_LANES),
                )
                store(row, span * second + lane, upper * keep - lower * move)
                store(other, span * first + lane, lower * other_keep - upper * other_move)
