"""Vector loops that kernels share. They work on float32 rows padded with zeros to 16 lanes.

Legend: an `int` argument named for a vector (`first`, `out`, `matrix`) is its address, as
`simd.at` gives it. A span is a run of columns whose sum is kept in registers. Spans are powers of
two, because LLVM makes poor code for other vector lengths.
"""

import numpy as np

from factorloom._runtime.kernel import inline
from factorloom._runtime.memory import aligned_zeros
from factorloom._runtime.simd import at, load, splat, store, total

LANES = 16
# So many rows are multiplied by a matrix together, so that the matrix is read once for all of them.
QUAD = 4


def padded_width(rank: int) -> int:
    """Round a number of columns up to whole vectors."""
    return -(-rank // LANES) * LANES


def padded(rows: np.ndarray) -> np.ndarray:
    """Return an aligned float32 copy whose rows are padded with zeros to whole vectors."""
    copy = aligned_zeros(len(rows), padded_width(rows.shape[1]))
    copy[:, : rows.shape[1]] = rows
    return copy


@inline
def dot(first: int, second: int, width: int) -> float:
    """Return Σ first × second."""
    partial = splat(0, 16)
    for column in range(0, width, 16):
        partial += load(first, column, 16) * load(second, column, 16)
    return total(partial)


@inline
def triple_dot(first: int, second: int, third: int, width: int) -> float:
    """Return Σ first × second × third."""
    partial = splat(0, 16)
    for column in range(0, width, 16):
        partial += load(first, column, 16) * load(second, column, 16) * load(third, column, 16)
    return total(partial)


@inline
def combine(
    out: int, scale: float, first: int, other_scale: float, second: int, width: int
) -> None:
    """Set out = scale × first + other_scale × second."""
    for column in range(0, width, 16):
        store(out, column, load(first, column, 16) * scale + load(second, column, 16) * other_scale)


@inline
def multiply_span(
    rows: tuple, matrix: int, depth: int, stride: int, out: np.ndarray, column: int, lanes: int
) -> None:
    """Write `lanes` columns of the product of four rows and a matrix.

    The matrix has `depth` rows, which are `stride` floats apart.
    """
    first = second = third = fourth = splat(0, lanes)
    for index in range(depth):
        line = load(matrix, index * stride + column, lanes)
        first += line * load(rows[0], index, 1)
        second += line * load(rows[1], index, 1)
        third += line * load(rows[2], index, 1)
        fourth += line * load(rows[3], index, 1)
    store(at(out, 0), column, first)
    store(at(out, 1), column, second)
    store(at(out, 2), column, third)
    store(at(out, 3), column, fourth)


@inline
def multiply_quad(quad: np.ndarray, matrix: np.ndarray, out: np.ndarray) -> None:
    """Set out = quad @ matrix, for four rows. The matrix has padded columns, but no padded rows."""
    rows = (at(quad, 0), at(quad, 1), at(quad, 2), at(quad, 3))
    depth, width = matrix.shape
    for column in range(0, width - 31, 32):
        multiply_span(rows, at(matrix, 0), depth, width, out, column, 32)
    if width & 16:
        multiply_span(rows, at(matrix, 0), depth, width, out, width - 16, 16)
