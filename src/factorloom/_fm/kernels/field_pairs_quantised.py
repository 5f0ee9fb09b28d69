"""FFM's score for rows with one token in each field, straight from 8-bit or 16-bit codes.

It follows `field_pairs`, but multiplies integers and applies the features' steps afterwards.
"""

from typing import Any

import numpy as np

from factorloom._fm.kernels.active import HALF, LINE
from factorloom._fm.kernels.dequantise import QuantisedTable
from factorloom._fm.kernels.field_pairs import QUAD
from factorloom._runtime.kernel import bare_kernel, inline
from factorloom._runtime.simd import (
    as_written,
    at,
    integer_products,
    integer_tile_products,
    load,
    prefetch,
    splat,
    total,
)

_OTHER_FIELDS = np.repeat(1 - np.eye(QUAD, dtype=np.float32), 2, axis=1)


def score(
    source: QuantisedTable,
    features: np.ndarray,
    span: int,
    bias: Any,
    cross_scale: float,
    scores: np.ndarray,
) -> None:
    """Fill `scores`. `features` is rows × fields, and `span` is the padded length of a vector."""
    padded_fields = features.shape[1] + QUAD
    addresses = np.full(padded_fields, source.codes.ctypes.data)
    steps = np.zeros(2 * padded_fields, np.float32)
    bias, scale = np.float32(bias), np.float32(cross_scale)
    _score_rows(source, features, span, addresses, steps, _OTHER_FIELDS, bias, scale, scores)


@bare_kernel
def _score_rows(
    source: QuantisedTable,
    features: np.ndarray,
    span: int,
    addresses: np.ndarray,
    steps: np.ndarray,
    mask: np.ndarray,
    bias: float,
    scale: float,
    scores: np.ndarray,
) -> None:
    """`steps` gets each field's step twice, to match the lanes of the products, and then zeros."""
    codes, fields = source.codes, features.shape[1]
    for row in range(len(features)):
        linear, next_row = bias, np.uint64(min(row + 1, len(features) - 1))
        for field in range(fields):
            as_written()
            feature, ahead = features[row, field], at(codes, features[next_row, field])
            addresses[field] = at(codes, feature)
            linear += source.linear[feature]
            steps[np.uint64(2 * field)] = steps[np.uint64(2 * field + 1)] = source.steps[feature]
            for line in range(0, codes.strides[0] >> 2, LINE):
                as_written()
                prefetch(ahead, line)
        if span == QUAD:
            pairs = _score_tiles(codes, addresses, steps, mask, fields)
        elif span & 8:
            pairs = _score_pairs(codes, addresses, steps, fields, span, 8, splat(0, 4))
        else:
            pairs = _score_pairs(codes, addresses, steps, fields, span, 16, splat(0, 8))
        scores[row] = linear + scale * pairs


@inline
def _four(array: np.ndarray, first: int, stride: int) -> Any:
    start, step = np.uint64(stride * first), np.uint64(stride)
    return (
        array[start],
        array[start + step],
        array[start + step + step],
        array[start + step + step + step],
    )


@inline
def _weighted_sum(tile: Any, by: Any) -> Any:
    return tile[0] * by[0] + tile[1] * by[1] + tile[2] * by[2] + tile[3] * by[3]


@inline
def _score_tiles(
    codes: np.ndarray, addresses: np.ndarray, steps: np.ndarray, mask: np.ndarray, fields: int
) -> float:
    pairs, masks = splat(0, 8), at(mask, 0)
    for first in range(0, fields, QUAD):
        rows, row_steps = _four(addresses, first, 1), _four(steps, first, 2)
        tile = integer_tile_products(codes, rows, QUAD * first, rows, QUAD * first)
        corner = (
            tile[0] * load(masks, 0, 8),
            tile[1] * load(masks, 8, 8),
            tile[2] * load(masks, 16, 8),
            tile[3] * load(masks, 24, 8),
        )
        pairs += _weighted_sum(corner, row_steps) * load(at(steps, 0), 2 * first, 8) * HALF
        for second in range(first + QUAD, fields, QUAD):
            as_written()
            others = _four(addresses, second, 1)
            tile = integer_tile_products(codes, rows, QUAD * second, others, QUAD * first)
            pairs += _weighted_sum(tile, row_steps) * load(at(steps, 0), 2 * second, 8)
    return total(pairs)


@inline
def _score_pairs(
    codes: np.ndarray,
    addresses: np.ndarray,
    steps: np.ndarray,
    fields: int,
    span: int,
    lanes: int,
    zeros: Any,
) -> float:
    pairs, stride = zeros, span * codes.itemsize
    for first in range(fields):
        products = zeros
        for second in range(first + 1, fields):
            left = addresses[first] + stride * second
            right = addresses[np.uint64(second)] + stride * first
            for lane in range(0, span, lanes):
                as_written()
                step = steps[np.uint64(2 * second)]
                products += integer_products(codes, left, right, lane, lanes) * step
        pairs += products * steps[2 * first]
    return total(pairs)
