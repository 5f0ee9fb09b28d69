"""One pass over rows, to score or to train. The type of `work` picks the model's cross term at compile time."""

from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from factorloom._click.kernels import ffm, fm
from factorloom._click.kernels.active import HALF, LINE, LINEAR, LINEAR_SQUARES, ONE, PENALTY, ZERO, Active
from factorloom._click.kernels.hot_rows import HotRows, borrow, give_back
from factorloom._click.rows import Examples, Rows
from factorloom._runtime.kernel import INLINED, bare_kernel, inline
from factorloom._runtime.simd import at, load, prefetch, store

CROSSES: dict[str, ModuleType] = {"ffm": ffm, "fm": fm, "linear": fm}


class Step(NamedTuple):
    """What is constant through a training pass."""

    rate: np.float32
    cross_scale: np.float32
    offset: np.float32  # added to each score: corrects for dropped negatives
    logistic: bool


def _cross(work: Any, active: Active, count: int, training: bool) -> Any: ...
def _descend(work: Any, active: Active, count: int, slope: float, rate: float) -> None: ...


def _module_of(work: Any) -> ModuleType:
    return next(module for module in CROSSES.values() if module.Work is work.instance_class)


@overload(_cross, jit_options=INLINED, strict=False, prefer_literal=True)
def _choose_cross(work: Any, active: Any, count: Any, training: Any) -> Any:
    return _module_of(work).cross.py_func


@overload(_descend, jit_options=INLINED, strict=False)
def _choose_descend(work: Any, active: Any, count: Any, slope: Any, rate: Any) -> Any:
    return _module_of(work).descend.py_func


@inline
def _activate(active: Active, table: np.ndarray, rows: Rows, row: int) -> int:
    """Make a row the active one, and give its number of features."""
    start, stop = rows.starts[row], rows.starts[row + 1]
    features, fields, values = rows.features[start:stop], rows.fields[start:stop], rows.values[start:stop]
    for token in range(len(features)):
        active.addresses[token] = at(table, features[token])
    for token in range(len(features)):
        active.fields[token] = fields[token] if len(fields) else token
    for token in range(len(features)):
        active.values[token] = values[token] if len(values) else ONE
    return len(features)


@inline
def _announce(active: Active, table: np.ndarray, rows: Rows, row: int) -> None:
    features = rows.features[rows.starts[row] : rows.starts[row + 1]]
    for token in range(len(features)):
        active.upcoming[token] = at(table, features[token])
    active.upcoming[len(features)] = 0


@inline
def _announce_cold(active: Active, table: np.ndarray, rows: Rows, row: int, hot: HotRows) -> None:
    cold = np.uint64(0)
    for feature in rows.features[rows.starts[row] : rows.starts[row + 1]]:
        active.upcoming[cold] = at(table, feature)
        cold += np.uint64(hot.slots[feature] == 0)
    active.upcoming[cold] = 0


@inline
def _use_copies(active: Active, table: np.ndarray, rows: Rows, row: int, hot: HotRows) -> None:
    features = rows.features[rows.starts[row] : rows.starts[row + 1]]
    for token in range(len(features) if len(hot.features) else 0):
        slot = hot.slots[features[token]]
        if slot:
            active.addresses[token] = borrow(hot, table, slot, active.tail)


@inline
def _cross_scale(rows: Rows, row: int, constant: float) -> float:
    return constant * rows.scales[row] if len(rows.scales) else constant


@inline
def _score(work: Any, active: Active, count: int, cross_scale: float, training: bool) -> float:
    """The score of the active row, without the bias."""
    score = cross_scale * _cross(work, active, count, training)
    for token in range(count):
        score += load(active.addresses[token], active.tail + LINEAR, 1) * active.values[token]
    return score


@inline
def _learn(work: Any, active: Active, count: int, slope: float, cross_scale: float, rate: float) -> None:
    _descend(work, active, count, slope * cross_scale, rate)
    for token in range(count):
        tail, gradient = active.addresses[token] + 4 * active.tail, slope * active.values[token]
        squares = load(tail, LINEAR_SQUARES, 1) + gradient * gradient
        step = rate / np.sqrt(squares)
        keep = max(ZERO, ONE - step * load(tail, PENALTY, 1))
        store(tail, LINEAR, keep * load(tail, LINEAR, 1) - step * gradient)
        store(tail, LINEAR_SQUARES, squares)


@bare_kernel
def score_rows(
    work: Any, active: Active, table: np.ndarray, rows: Rows, bias: float, cross_scale: float, scores: np.ndarray
) -> None:
    for row in range(len(scores)):
        count = _activate(active, table, rows, row)
        _announce(active, table, rows, min(row + 1, len(scores) - 1))
        scores[row] = bias + _score(work, active, count, _cross_scale(rows, row, np.float32(cross_scale)), False)


@bare_kernel
def train_rows(
    work: Any,
    active: Active,
    hot: HotRows,
    table: np.ndarray,
    bias: np.ndarray,
    examples: Examples,
    order: np.ndarray,
    step: Step,
) -> float:
    """AdaGrad on the logistic or squared loss, row by row in `order`. Gives the summed loss before each step."""
    rows, last = examples.rows, len(order) - 1
    own_bias, bias_squares = bias[0], bias[1]  # Every row would fight over it; the last thread to end wins.
    loss = 0.0
    for position in range(len(order)):
        row, later = order[position], order[min(position + 3, last)]
        prefetch(at(rows.starts, 0), 2 * order[min(position + 6, last)])
        prefetch(at(examples.labels, 0), later)
        for token in range(rows.starts[later], rows.starts[later + 1] + LINE - 1, LINE):
            prefetch(rows.features.ctypes.data, token)
        count = _activate(active, table, rows, row)
        _use_copies(active, table, rows, row, hot)
        _announce_cold(active, table, rows, order[min(position + 1, last)], hot)
        cross_scale = _cross_scale(rows, row, step.cross_scale)
        score = own_bias + step.offset + _score(work, active, count, cross_scale, True)
        label, weight = examples.labels[row], examples.weights[row] if len(examples.weights) else ONE
        if step.logistic:
            odds = np.exp(-abs(score))
            slope = (ONE if score > 0 else odds) / (ONE + odds) - label
            loss += weight * (np.log(ONE + odds) + max(score, ZERO) - label * score)
        else:
            slope = score - label
            loss += weight * HALF * slope * slope
        slope *= weight
        bias_squares += slope * slope
        own_bias -= step.rate * slope / np.sqrt(bias_squares)
        _learn(work, active, count, slope, cross_scale, step.rate)
    give_back(hot, table)
    bias[0], bias[1] = own_bias, bias_squares
    return loss


@bare_kernel
def train_queries(
    work: Any,
    active: Active,
    table: np.ndarray,
    examples: Examples,
    query_starts: np.ndarray,
    order: np.ndarray,
    step: Step,
    scores: np.ndarray,
) -> float:
    """AdaGrad on the softmax loss over each query's rows, query by query in `order`. Gives the summed loss."""
    rows, loss = examples.rows, 0.0
    active.upcoming[0] = 0
    for query in order:
        start, stop = query_starts[query], query_starts[query + 1]
        best, wanted = np.float32(-np.inf), ZERO
        for row in range(start, stop):
            count = _activate(active, table, rows, row)
            scores[row] = _score(work, active, count, _cross_scale(rows, row, step.cross_scale), False)
            best = max(best, scores[row])
            wanted += _relevance(examples, row)
        partition = ZERO
        for row in range(start, stop):
            partition += np.exp(scores[row] - best)
        for row in range(start, stop if wanted > 0 else start):
            surprise = best + np.log(partition) - scores[row]
            loss += _relevance(examples, row) * surprise
            count, cross_scale = _activate(active, table, rows, row), _cross_scale(rows, row, step.cross_scale)
            _cross(work, active, count, True)
            _learn(work, active, count, wanted * np.exp(-surprise) - _relevance(examples, row), cross_scale, step.rate)
    return loss


@inline
def _relevance(examples: Examples, row: int) -> float:
    return examples.labels[row] * examples.weights[row] if len(examples.weights) else examples.labels[row]
