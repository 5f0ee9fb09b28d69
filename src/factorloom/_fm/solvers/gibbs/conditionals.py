"""The kernels of the Gibbs sampler.

Given everything else, the score is linear in one feature's weight and in its vector, so each has a
normal conditional. The vector is drawn whole, through the Cholesky factor of its precision. That
mixes faster than drawing one factor at a time, and visits each row once rather than k times.

Besides the letters in `kernels`, h is the gradient of a row's score by the feature's vector, and
alpha is the precision of the noise.
"""

from typing import NamedTuple

import numpy as np

from factorloom._fm.data.rows import EncodedRows
from factorloom._fm.kernels.active import HALF, LINE, ONE, ZERO
from factorloom._fm.kernels.matrices import clear
from factorloom._runtime.kernel import bare_kernel, inline
from factorloom._runtime.memory import aligned_zeros
from factorloom._runtime.simd import as_written, at, load, prefetch, splat, store, total

_BATCH_ROWS = 64  # The gradients of this many rows are multiplied out together.
_PREFETCH_DISTANCE = 12
_JITTER = np.float32(1 + 1e-5)  # It keeps a precision positive despite float32 rounding.


class State(NamedTuple):
    factors: np.ndarray  # features × width, padded with zeros
    linear: np.ndarray
    sums: np.ndarray  # rows × width: Σ v x
    residuals: np.ndarray  # target - score
    root_weights: np.ndarray  # the square roots of the rows' weights; empty if all are 1
    cross_scale: np.float32


class Columns(NamedTuple):
    """Feature j occurs in `rows[starts[j]:starts[j + 1]]`."""

    starts: np.ndarray
    rows: np.ndarray
    values: np.ndarray
    groups: np.ndarray  # for each feature, the group whose prior it has


class Priors(NamedTuple):
    """For each group, a value for each factor and then one for the linear weight."""

    means: np.ndarray
    precisions: np.ndarray
    noise_precision: np.float32


class Scratch(NamedTuple):
    gradients: np.ndarray  # h, for a batch of rows
    matrix: np.ndarray  # Σ h hᵀ, and then its Cholesky factor
    rhs: np.ndarray  # Σ h × residual
    overlap: np.ndarray  # Σ h x
    move: np.ndarray  # the change to the vector


def new_scratch(width: int) -> Scratch:
    rhs, overlap, move = aligned_zeros(3, width)
    gradients = aligned_zeros(_BATCH_ROWS, width)
    return Scratch(gradients, aligned_zeros(width, width), rhs, overlap, move)


@bare_kernel
def compute_scores(state: State, rows: EncodedRows, scores: np.ndarray) -> None:
    """Compute each row's sums, and its score without the bias."""
    for row in range(len(scores)):
        start, stop = np.uint64(rows.starts[row]), np.uint64(rows.starts[row + 1])
        pairs, linear = splat(0, LINE), ZERO
        for lane in range(0, state.sums.shape[1], LINE):
            sums, linear = splat(0, LINE), ZERO
            for token in range(start, stop):
                as_written()
                feature = rows.features[token]
                value = rows.values[token] if len(rows.values) else ONE
                scaled = load(at(state.factors, feature), lane, LINE) * value
                sums += scaled
                pairs = pairs - scaled * scaled
                linear += state.linear[feature] * value
            pairs += sums * sums
            store(at(state.sums, row), lane, sums)
        scores[row] = linear + HALF * state.cross_scale * total(pairs)


@bare_kernel
def draw_features(
    state: State,
    columns: Columns,
    priors: Priors,
    features: np.ndarray,
    noise: np.ndarray,
    scratch: Scratch,
) -> None:
    """Draw each feature's linear weight and then its vector, from k + 1 normals in `noise`."""
    size, alpha = noise.shape[1] - 1, priors.noise_precision
    for position in range(len(features)):
        feature = features[position]
        group = columns.groups[feature]
        squares, rhs = _accumulate(state, columns, feature, size, scratch)
        prior = priors.precisions[group, size]
        precision = prior + alpha * squares
        from_prior = prior * (priors.means[group, size] - state.linear[feature])
        shift = (alpha * rhs + from_prior) / precision
        shift = np.float32(shift + noise[position, size] / np.sqrt(precision))
        # The whole system is divided by alpha, which saves scaling the matrix.
        for factor in range(size):
            as_written()
            prior = priors.precisions[group, factor] / alpha
            gap = priors.means[group, factor] - state.factors[feature, factor]
            scratch.matrix[factor, factor] = scratch.matrix[factor, factor] * _JITTER + prior
            scratch.rhs[factor] += prior * gap - shift * scratch.overlap[factor]
        _solve(scratch, at(noise, position), ONE / np.sqrt(alpha), size)
        _apply(state, columns, feature, shift, scratch.move)


@inline
def _add(address: int, lane: int, vector: np.ndarray) -> None:
    store(address, lane, load(address, lane, LINE) + vector)


@inline
def _accumulate(
    state: State, columns: Columns, feature: int, size: int, scratch: Scratch
) -> tuple[float, float]:
    """Sum `matrix`, `rhs` and `overlap` over a feature's rows. Return Σ x² and Σ x × residual."""
    width = len(scratch.move)
    vector = at(state.factors, feature)
    last = len(columns.rows) - 1
    clear(at(scratch.matrix, 0), size * width)
    clear(at(scratch.rhs, 0), width)
    clear(at(scratch.overlap, 0), width)
    squares, rhs, stop = 0.0, 0.0, columns.starts[feature + 1]
    for first in range(columns.starts[feature], stop, _BATCH_ROWS):
        count = min(_BATCH_ROWS, stop - first)
        for lane in range(0, width, LINE):
            factors = load(vector, lane, LINE)
            rhs_lanes = splat(0, LINE)
            overlap_lanes = splat(0, LINE)
            part_squares, part_rhs = ZERO, ZERO
            for token in range(first, first + count):
                as_written()
                later_row = columns.rows[np.uint64(min(token + _PREFETCH_DISTANCE, last))]
                prefetch(at(state.sums, later_row), lane)
                row = columns.rows[np.uint64(token)]
                value = columns.values[np.uint64(token)]
                root_weight = state.root_weights[row] if len(state.root_weights) else ONE
                weighted, residual = value * root_weight, state.residuals[row] * root_weight
                others = load(at(state.sums, row), lane, LINE) - factors * value
                gradient = others * (weighted * state.cross_scale)
                store(at(scratch.gradients, token - first), lane, gradient)
                rhs_lanes += gradient * residual
                overlap_lanes += gradient * weighted
                part_squares += weighted * weighted
                part_rhs += weighted * residual
            _add(at(scratch.rhs, 0), lane, rhs_lanes)
            _add(at(scratch.overlap, 0), lane, overlap_lanes)
            if lane == 0:
                squares, rhs = squares + part_squares, rhs + part_rhs
        _add_products(scratch, count, size)
    return squares, rhs


@inline
def _add_products(scratch: Scratch, count: int, size: int) -> None:
    """Add Σ h hᵀ over a batch of rows to the matrix's upper triangle, eight lines at a time."""
    width = len(scratch.move)
    for line in range(0, size, 8):
        for lane in range(line & -LINE, width, LINE):
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = splat(0, LINE)
            for row in range(count):
                as_written()
                gradient = at(scratch.gradients, row)
                h, by = load(gradient, lane, LINE), gradient + 4 * line
                s0 = s0 + h * load(by, 0, 1)
                s1 = s1 + h * load(by, 1, 1)
                s2 = s2 + h * load(by, 2, 1)
                s3 = s3 + h * load(by, 3, 1)
                s4 = s4 + h * load(by, 4, 1)
                s5 = s5 + h * load(by, 5, 1)
                s6 = s6 + h * load(by, 6, 1)
                s7 = s7 + h * load(by, 7, 1)
            place = lane
            for products in (s0, s1, s2, s3, s4, s5, s6, s7):
                _add(at(scratch.matrix, line), place, products)
                place += width


@inline
def _solve(scratch: Scratch, noise: int, noise_std: float, size: int) -> None:
    """Factorise the matrix as Uᵀ U, and set `move` to U⁻¹ (U⁻ᵀ rhs + noise_std × noise).

    The lanes to the left of the diagonal hold meaningless numbers.
    """
    width = len(scratch.move)
    matrix = scratch.matrix
    rhs = at(scratch.rhs, 0)
    move = at(scratch.move, 0)
    for pivot in range(size):
        line, inverse = at(matrix, pivot), ONE / matrix[pivot, pivot]
        for lower in range(pivot + 1, size):
            amount = -load(line, lower, 1) * inverse
            for lane in range(lower & -LINE, width, LINE):
                as_written()
                _add(at(matrix, lower), lane, load(line, lane, LINE) * amount)
        solved = load(rhs, pivot, 1)
        for lane in range(pivot & -LINE, width, LINE):
            as_written()
            _add(rhs, lane, load(line, lane, LINE) * (-solved * inverse))
        draw = load(noise, pivot, 1) * noise_std * np.sqrt(matrix[pivot, pivot])
        scratch.overlap[pivot] = solved + draw
    clear(move, width)
    for pivot in range(size - 1, -1, -1):
        later = ZERO
        for factor in range(np.uint64(pivot + 1), np.uint64(size)):
            as_written()
            later += load(at(matrix, pivot), factor, 1) * scratch.move[factor]
        scratch.move[pivot] = (scratch.overlap[pivot] - later) / matrix[pivot, pivot]


@inline
def _apply(state: State, columns: Columns, feature: int, shift: float, move: np.ndarray) -> None:
    """Move a feature's weight and vector, and update the sums and residuals of its rows."""
    vector = at(state.factors, feature)
    for token in range(np.uint64(columns.starts[feature]), np.uint64(columns.starts[feature + 1])):
        row, value, change = columns.rows[token], columns.values[token], splat(0, LINE)
        for lane in range(0, len(move), LINE):
            as_written()
            sums = load(at(state.sums, row), lane, LINE)
            moved = load(at(move, 0), lane, LINE)
            change += (sums - load(vector, lane, LINE) * value) * moved
            store(at(state.sums, row), lane, sums + moved * value)
        state.residuals[row] -= value * (shift + state.cross_scale * total(change))
    for lane in range(0, len(move), LINE):
        as_written()
        _add(vector, lane, load(at(move, 0), lane, LINE))
    state.linear[feature] += shift
