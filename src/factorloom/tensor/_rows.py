"""Updating the rows of one factor, each independently of the others.

Row i solves (G + shift_i I + Σ extra z zᵀ) x = pull_i + Σ target z. The sums run over its stored
cells. z is a cell's design vector, and G is the element-wise product of the other factors' Gram
matrices. The pull and the shift carry the L2 term and the graph, so any thread or machine can
update any range of rows.

Legend: a quad is four rows that are processed together. A vector passed as an `int` is an address.
In conjugate gradients, x is the solution, r the residual and p the search direction.
"""

from typing import NamedTuple

import numpy as np

from factorloom._runtime.kernel import bare_kernel, inline
from factorloom._runtime.memory import aligned_zeros
from factorloom._runtime.simd import as_written, at, load, prefetch, splat, store
from factorloom._runtime.vectors import QUAD, combine, dot, multiply_quad, padded, triple_dot
from factorloom.tensor._sparse import SortedCells

CG_STEPS = 3
_TILE = 16  # The rows of so many cells stay in the first-level cache between their two uses.
_TINY = 1e-30


class Design(NamedTuple):
    """The cells of a mode, and the padded tables that they index."""

    cells: SortedCells
    left: np.ndarray
    right: np.ndarray


class RowSystems:
    """The linear systems of one mode's rows.

    `shift` has a float32 for each row. `pull` is padded, or has no rows if it is zero.
    """

    def __init__(
        self, design: Design, gram: np.ndarray, shift: np.ndarray, pull: np.ndarray
    ) -> None:
        self._terms = (design, shift, pull)
        self._gram = padded(gram)
        self._has_confidence = len(design.cells.extra) > 0
        if self._has_confidence:
            self._diagonal = _padded_with_ones(np.maximum(np.diag(gram), _TINY))
        else:
            values, vectors = np.linalg.eigh(gram)
            noise_floor = 1e-7 * values[-1] + _TINY  # float32 cannot resolve less.
            values = np.maximum(values, noise_floor)
            self._eigenbasis = (padded(vectors), padded(vectors.T), _padded_with_ones(values))

    def solve(
        self, factor: np.ndarray, start: int, stop: int, steps: int = CG_STEPS
    ) -> float | None:
        """Update these rows in place.

        With confidences it takes `steps` conjugate-gradient steps, and returns None. Without, it
        solves exactly, and returns the rows' `stored_loss`, which then comes at no cost.
        """
        work = aligned_zeros(6, QUAD, factor.shape[1])
        if not self._has_confidence:
            return _solve_exactly(*self._terms, *self._eigenbasis, factor, start, stop, work)
        _solve_by_cg(*self._terms, self._gram, self._diagonal, factor, start, stop, steps, work)
        return None

    def residuals(
        self, factor: np.ndarray, start: int, stop: int, out: np.ndarray, *, targets: bool = True
    ) -> None:
        """Write each system's right side minus its left side, at these rows of `factor`.

        Without `targets`, the cells' targets are taken to be zero.
        """
        work = aligned_zeros(6, QUAD, factor.shape[1])
        _residuals(*self._terms, self._gram, factor, start, stop, np.float32(targets), out, work)


def _padded_with_ones(values: np.ndarray) -> np.ndarray:
    return np.concatenate([values, np.ones(-len(values) % 16)], dtype=np.float32)


@inline
def _add_span(
    design: Design, first: int, last: int, weights: int, out: int, column: int, lanes: int
) -> None:
    """Add Σ weight × z over a range of cells to `lanes` columns of `out`."""
    lefts, rights = design.cells.left[first:last], design.cells.right[first:last]
    partial = load(out, column, lanes)
    for cell in range(len(lefts)):
        as_written()
        left, right = at(design.left, lefts[cell]), at(design.right, rights[cell])
        partial += load(left, column, lanes) * load(right, column, lanes) * load(weights, cell, 1)
    store(out, column, partial)


@inline
def _add_three_vectors(
    design: Design, first: int, last: int, weights: int, out: int, column: int
) -> None:
    """Do the same for 48 columns, in one pass over the cells."""
    lefts, rights = design.cells.left[first:last], design.cells.right[first:last]
    wide, narrow = load(out, column, 32), load(out, column + 32, 16)
    for cell in range(len(lefts)):
        as_written()
        left, right = at(design.left, lefts[cell]), at(design.right, rights[cell])
        weight = load(weights, cell, 1)
        wide += load(left, column, 32) * load(right, column, 32) * weight
        narrow += load(left, column + 32, 16) * load(right, column + 32, 16) * weight
    store(out, column, wide)
    store(out, column + 32, narrow)


@inline
def _add_cells(design: Design, first: int, last: int, weights: int, out: int) -> None:
    """Add Σ weight × z over a range of cells to the whole of `out`."""
    width = design.left.shape[1]
    for column in range(0, width - 63, 64):
        _add_span(design, first, last, weights, out, column, 64)
    if width & 48 == 48:
        _add_three_vectors(design, first, last, weights, out, width - 48)
    elif width & 32:
        _add_span(design, first, last, weights, out, width - 32, 32)
    elif width & 16:
        _add_span(design, first, last, weights, out, width - 16, 16)


@inline
def _predict(design: Design, cell: int, row: int) -> float:
    """Return z · row for one cell."""
    index = np.uint64(cell)
    left = at(design.left, design.cells.left[index])
    right = at(design.right, design.cells.right[index])
    return triple_dot(left, right, row, design.left.shape[1])


@inline
def _fetch_ahead(design: Design, cell: int) -> None:
    lefts = design.cells.left
    ahead = at(design.left, lefts[np.uint64(min(cell + 6, len(lefts) - 1))])
    for column in range(0, design.left.shape[1], 16):
        prefetch(ahead, column)


@bare_kernel
def _apply(
    design: Design,
    shift: np.ndarray,
    gram: np.ndarray,
    first_row: int,
    count: int,
    targets: float,
    quad: np.ndarray,
    out: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Set out = targets × Σ target z - (system matrix) quad, for up to four rows."""
    cells = design.cells
    width = quad.shape[1]
    multiply_quad(quad, gram, out)
    for member in range(count):
        row = first_row + member
        vector, result = at(quad, member), at(out, member)
        combine(result, -1, result, -shift[row], vector, width)
        for first in range(cells.starts[row], cells.starts[row + 1], _TILE):
            last = min(first + _TILE, cells.starts[row + 1])
            for cell in range(first, last):
                _fetch_ahead(design, cell)
                weight = targets * cells.target[cell]
                if len(cells.extra):
                    weight -= cells.extra[cell] * _predict(design, cell, vector)
                store(at(weights, 0), cell - first, weight)
            _add_cells(design, first, last, at(weights, 0), result)


@inline
def _copy_rows(
    source: np.ndarray, source_row: int, out: np.ndarray, out_row: int, count: int
) -> None:
    for column in range(0, count * out.shape[1], 16):
        store(at(out, out_row), column, load(at(source, source_row), column, 16))


@inline
def _add_pull(pull: np.ndarray, first_row: int, count: int, out: np.ndarray) -> None:
    if len(pull):
        combine(at(out, 0), 1, at(out, 0), 1, at(pull, first_row), count * out.shape[1])


@bare_kernel
def _residuals(
    design: Design,
    shift: np.ndarray,
    pull: np.ndarray,
    gram: np.ndarray,
    factor: np.ndarray,
    start: int,
    stop: int,
    targets: float,
    out: np.ndarray,
    work: np.ndarray,
) -> None:
    for row in range(start, stop, QUAD):
        count = min(QUAD, stop - row)
        _copy_rows(factor, row, work[0], 0, count)
        _apply(design, shift, gram, row, count, targets, work[0], work[1], work[2])
        _add_pull(pull, row, count, work[1])
        _copy_rows(work[1], 0, out, row, count)


@inline
def _precondition(residual: int, diagonal: np.ndarray, shift: float, out: int) -> float:
    """Set out = residual / (diagonal + shift), and return residual · out."""
    for column in range(0, len(diagonal), 16):
        store(out, column, load(residual, column, 16) / (load(at(diagonal, 0), column, 16) + shift))
    return dot(residual, out, len(diagonal))


@bare_kernel
def _solve_by_cg(
    design: Design,
    shift: np.ndarray,
    pull: np.ndarray,
    gram: np.ndarray,
    diagonal: np.ndarray,
    factor: np.ndarray,
    start: int,
    stop: int,
    steps: int,
    work: np.ndarray,
) -> None:
    """Run conjugate gradients from the present rows, preconditioned by diag(G) + shift."""
    residual, direction, image = work[0], work[1], work[2]  # image = -(system matrix) direction
    scaled, weights = work[3], work[4]
    sizes = work[5, 0]  # r · (preconditioned r), for each row of the quad.
    width = factor.shape[1]
    for row in range(start, stop, QUAD):
        count = min(QUAD, stop - row)
        _copy_rows(factor, row, direction, 0, count)
        _apply(design, shift, gram, row, count, np.float32(1), direction, residual, weights)
        _add_pull(pull, row, count, residual)
        for member in range(count):
            sizes[member] = _precondition(
                at(residual, member), diagonal, shift[row + member], at(direction, member)
            )
        for _ in range(steps):
            _apply(design, shift, gram, row, count, np.float32(0), direction, image, weights)
            for member in range(count):
                x, r, p = at(factor, row + member), at(residual, member), at(direction, member)
                curvature = -dot(p, at(image, member), width)
                size = sizes[member]
                if curvature > _TINY and size > _TINY:
                    combine(x, 1, x, size / curvature, p, width)
                    combine(r, 1, r, size / curvature, at(image, member), width)
                    sizes[member] = _precondition(r, diagonal, shift[row + member], at(scaled, 0))
                    combine(p, 1, at(scaled, 0), sizes[member] / size, p, width)


@bare_kernel
def _solve_exactly(
    design: Design,
    shift: np.ndarray,
    pull: np.ndarray,
    into_basis: np.ndarray,
    from_basis: np.ndarray,
    eigenvalues: np.ndarray,
    factor: np.ndarray,
    start: int,
    stop: int,
    work: np.ndarray,
) -> float:
    """Solve the rows, and return their stored loss.

    With no confidences, every row's matrix is diagonal in the eigenvectors of G.
    """
    cells = design.cells
    width = factor.shape[1]
    sums, plain, rotated = work[0], work[1], work[2]
    loss = 0.0
    for row in range(start, stop, QUAD):
        count = min(QUAD, stop - row)
        for column in range(0, QUAD * width, 16):
            store(at(sums, 0), column, splat(0, 16))
        for member in range(count):
            first, last = cells.starts[row + member], cells.starts[row + member + 1]
            if first < last:
                _add_cells(design, first, last, at(cells.target, first), at(sums, member))
        _copy_rows(sums, 0, plain, 0, count)
        _add_pull(pull, row, count, plain)
        multiply_quad(plain, into_basis, rotated)
        for member in range(count):
            _precondition(
                at(rotated, member), eigenvalues, shift[row + member], at(rotated, member)
            )
        multiply_quad(rotated, from_basis, plain)
        _copy_rows(plain, 0, factor, row, count)
        loss -= dot(at(plain, 0), at(sums, 0), count * width)
    return loss


@bare_kernel
def stored_loss(design: Design, factor: np.ndarray, start: int, stop: int) -> float:
    """Return the part of the loss that needs these rows' stored cells.

    That is Σ (½ extra × prediction - target) × prediction.
    """
    cells = design.cells
    loss = 0.0
    for row in range(start, stop):
        for cell in range(cells.starts[row], cells.starts[row + 1]):
            predicted = _predict(design, cell, at(factor, row))
            extra = cells.extra[cell] if len(cells.extra) else np.float32(0)
            loss += (np.float32(0.5) * extra * predicted - cells.target[cell]) * predicted
    return loss
