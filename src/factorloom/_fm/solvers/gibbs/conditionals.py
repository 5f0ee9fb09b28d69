"""The compiled half of the sampler.

Given all else, the score is linear in one feature's weight and vector, so each has a normal conditional. The vector is
drawn whole, through the Cholesky factor of its precision. That mixes faster than drawing one factor at a time, visits
each row once rather than k times, and is all vector arithmetic.
"""

from typing import NamedTuple

import numpy as np

from factorloom._fm.data.rows import EncodedRows
from factorloom._fm.kernels.active import HALF, LINE, ONE, ZERO
from factorloom._fm.kernels.matrices import clear
from factorloom._runtime.kernel import bare_kernel, inline
from factorloom._runtime.memory import aligned_zeros
from factorloom._runtime.simd import as_written, at, load, prefetch, splat, store, total

_GATHERED = 64  # rows of slopes, multiplied out together
_AHEAD = 12
_JITTER = np.float32(1 + 1e-5)  # Keeps a precision positive under float32 rounding.


class State(NamedTuple):
    factors: np.ndarray  # features × width, padded with zeros
    linear: np.ndarray
    sums: np.ndarray  # rows × width: Σ v x
    residuals: np.ndarray  # target - score
    roots: np.ndarray  # of the rows' weights; empty if all are 1
    cross_scale: np.float32


class Columns(NamedTuple):
    """Feature j occurs in `rows[starts[j]:starts[j + 1]]`."""

    starts: np.ndarray
    rows: np.ndarray
    values: np.ndarray
    groups: np.ndarray  # for each feature, whose prior it has


class Priors(NamedTuple):
    """For each group, a value for each factor and then one for the linear weight."""

    means: np.ndarray
    precisions: np.ndarray
    noise_precision: np.float32


class Scratch(NamedTuple):
    slopes: np.ndarray  # h = the gradient of a row's score by the vector
    matrix: np.ndarray  # Σ h hᵀ, and then its factor
    pull: np.ndarray  # Σ h × residual
    overlap: np.ndarray  # Σ h x
    move: np.ndarray


def new_scratch(width: int) -> Scratch:
    return Scratch(
        aligned_zeros(_GATHERED, width), aligned_zeros(width, width), *aligned_zeros(3, width)
    )


@bare_kernel
def refresh(state: State, rows: EncodedRows, scores: np.ndarray) -> None:
    """Work out each row's sums, and its score without the bias."""
    for row in range(len(scores)):
        start, stop = np.uint64(rows.starts[row]), np.uint64(rows.starts[row + 1])
        pairs, linear = splat(0, LINE), ZERO
        for lane in range(0, state.sums.shape[1], LINE):
            sums, linear = splat(0, LINE), ZERO
            for token in range(start, stop):
                as_written()
                feature, value = (
                    rows.features[token],
                    rows.values[token] if len(rows.values) else ONE,
                )
                scaled = load(at(state.factors, feature), lane, LINE) * value
                sums, pairs, linear = (
                    sums + scaled,
                    pairs - scaled * scaled,
                    linear + state.linear[feature] * value,
                )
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
    """Draw each feature's linear weight and then its vector. `noise` has k + 1 standard normals for each."""
    size, alpha = noise.shape[1] - 1, priors.noise_precision
    for turn in range(len(features)):
        feature = features[turn]
        group = columns.groups[feature]
        squares, pull = _gather(state, columns, feature, size, scratch)
        prior = priors.precisions[group, size]
        precision = prior + alpha * squares
        shift = (
            alpha * pull + prior * (priors.means[group, size] - state.linear[feature])
        ) / precision
        shift = np.float32(shift + noise[turn, size] / np.sqrt(precision))
        for factor in range(
            size
        ):  # The system is divided by alpha, which spares scaling the matrix.
            as_written()
            prior = priors.precisions[group, factor] / alpha
            gap = priors.means[group, factor] - state.factors[feature, factor]
            scratch.matrix[factor, factor] = scratch.matrix[factor, factor] * _JITTER + prior
            scratch.pull[factor] += prior * gap - shift * scratch.overlap[factor]
        _solve(scratch, at(noise, turn), ONE / np.sqrt(alpha), size)
        _apply(state, columns, feature, shift, scratch.move)


@inline
def _add(address: int, lane: int, vector: np.ndarray) -> None:
    store(address, lane, load(address, lane, LINE) + vector)


@inline
def _gather(
    state: State, columns: Columns, feature: int, size: int, scratch: Scratch
) -> tuple[float, float]:
    """Fill `matrix`, `pull` and `overlap` over the feature's rows, and give Σ x² and Σ x × residual."""
    width, own, last = len(scratch.move), at(state.factors, feature), len(columns.rows) - 1
    clear(at(scratch.matrix, 0), size * width)
    clear(at(scratch.pull, 0), width)
    clear(at(scratch.overlap, 0), width)
    squares, pull, stop = 0.0, 0.0, columns.starts[feature + 1]
    for first in range(columns.starts[feature], stop, _GATHERED):
        count = min(_GATHERED, stop - first)
        for lane in range(0, width, LINE):
            factors, pulls, overlaps = load(own, lane, LINE), splat(0, LINE), splat(0, LINE)
            some_squares, some_pull = ZERO, ZERO
            for token in range(first, first + count):
                as_written()
                prefetch(at(state.sums, columns.rows[np.uint64(min(token + _AHEAD, last))]), lane)
                row, value = columns.rows[np.uint64(token)], columns.values[np.uint64(token)]
                root = state.roots[row] if len(state.roots) else ONE
                weighted, residual = value * root, state.residuals[row] * root
                slope = (load(at(state.sums, row), lane, LINE) - factors * value) * (
                    weighted * state.cross_scale
                )
                store(at(scratch.slopes, token - first), lane, slope)
                pulls, overlaps = pulls + slope * residual, overlaps + slope * weighted
                some_squares, some_pull = (
                    some_squares + weighted * weighted,
                    some_pull + weighted * residual,
                )
            _add(at(scratch.pull, 0), lane, pulls)
            _add(at(scratch.overlap, 0), lane, overlaps)
            if lane == 0:
                squares, pull = squares + some_squares, pull + some_pull
        _add_products(scratch, count, size)
    return squares, pull


@inline
def _add_products(scratch: Scratch, count: int, size: int) -> None:
    """Add Σ h hᵀ over the gathered rows to the matrix's upper part, eight lines at a time."""
    width = len(scratch.move)
    for line in range(0, size, 8):
        for lane in range(line & -LINE, width, LINE):
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = splat(0, LINE)
            for gathered in range(count):
                as_written()
                slope = at(scratch.slopes, gathered)
                h, by = load(slope, lane, LINE), slope + 4 * line
                s0, s1, s2 = (
                    s0 + h * load(by, 0, 1),
                    s1 + h * load(by, 1, 1),
                    s2 + h * load(by, 2, 1),
                )
                s3, s4, s5 = (
                    s3 + h * load(by, 3, 1),
                    s4 + h * load(by, 4, 1),
                    s5 + h * load(by, 5, 1),
                )
                s6, s7 = s6 + h * load(by, 6, 1), s7 + h * load(by, 7, 1)
            place = lane
            for products in (s0, s1, s2, s3, s4, s5, s6, s7):
                _add(at(scratch.matrix, line), place, products)
                place += width


@inline
def _solve(scratch: Scratch, noise: int, spread: float, size: int) -> None:
    """With matrix = Uᵀ U, make `move` U⁻¹ (U⁻ᵀ pull + spread × noise). Lanes left of the diagonal hold rubbish."""
    width, matrix, pull, move = (
        len(scratch.move),
        scratch.matrix,
        at(scratch.pull, 0),
        at(scratch.move, 0),
    )
    for pivot in range(size):
        line, inverse = at(matrix, pivot), ONE / matrix[pivot, pivot]
        for lower in range(pivot + 1, size):
            amount = -load(line, lower, 1) * inverse
            for lane in range(lower & -LINE, width, LINE):
                as_written()
                _add(at(matrix, lower), lane, load(line, lane, LINE) * amount)
        reached = load(pull, pivot, 1)
        for lane in range(pivot & -LINE, width, LINE):
            as_written()
            _add(pull, lane, load(line, lane, LINE) * (-reached * inverse))
        scratch.overlap[pivot] = reached + load(noise, pivot, 1) * spread * np.sqrt(
            matrix[pivot, pivot]
        )
    clear(move, width)
    for pivot in range(size - 1, -1, -1):
        later = ZERO
        for factor in range(np.uint64(pivot + 1), np.uint64(size)):
            as_written()
            later += load(at(matrix, pivot), factor, 1) * scratch.move[factor]
        scratch.move[pivot] = (scratch.overlap[pivot] - later) / matrix[pivot, pivot]


@inline
def _apply(state: State, columns: Columns, feature: int, shift: float, move: np.ndarray) -> None:
    own = at(state.factors, feature)
    for token in range(np.uint64(columns.starts[feature]), np.uint64(columns.starts[feature + 1])):
        row, value, gained = columns.rows[token], columns.values[token], splat(0, LINE)
        for lane in range(0, len(move), LINE):
            as_written()
            sums, moved = load(at(state.sums, row), lane, LINE), load(at(move, 0), lane, LINE)
            gained += (sums - load(own, lane, LINE) * value) * moved
            store(at(state.sums, row), lane, sums + moved * value)
        state.residuals[row] -= value * (shift + state.cross_scale * total(gained))
    for lane in range(0, len(move), LINE):
        as_written()
        _add(own, lane, load(at(move, 0), lane, LINE))
    state.linear[feature] += shift
