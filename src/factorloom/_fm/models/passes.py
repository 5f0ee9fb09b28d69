"""One pass over rows, to score or to train. The type of `work` picks the model's cross term at compile time."""

import sys
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from factorloom._fm import kernels, models  # noqa: F401 - a change in them renews the cached code
from factorloom._fm.data.rows import EncodedRows, Examples
from factorloom._fm.kernels.active import (
    HALF,
    LINE,
    ONE,
    TAIL,
    ZERO,
    Active,
    Rule,
    drop_dust,
    linear_term,
    plan_steps,
    write_tails,
)
from factorloom._fm.kernels.ftrl import proximal_steps
from factorloom._fm.kernels.hot_rows import HotRows, address_of, borrow, give_back
from factorloom._fm.kernels.widening import Codes, Widened, fetch_codes, widen_row
from factorloom._runtime.kernel import INLINED, bare_kernel, inline
from factorloom._runtime.simd import as_written, at, load, prefetch, splat, store

_ROWS_BETWEEN_DUSTINGS = 128


class Step(NamedTuple):
    """What is constant through a training pass."""

    linear: Rule
    factors: Rule
    cross_scale: np.float32
    offset: np.float32  # added to each score: corrects for dropped negatives
    logistic: bool
    l1: np.float32 = ZERO
    duals: np.ndarray | None = None  # for FTRL, whose steps are compiled only if it is an array


def _cross(work: Any, active: Active, count: int, training: bool) -> Any:
    return _module_of(type(work)).cross(work, active, count, training)


def _descend(work: Any, active: Active, count: int, slope: float, rule: Rule) -> None:
    _module_of(type(work)).descend(work, active, count, slope, rule)


def _module_of(work_class: type) -> ModuleType:
    return sys.modules[work_class.__module__]


@overload(_cross, jit_options=INLINED, strict=False, prefer_literal=True)
def _choose_cross(work: Any, active: Any, count: Any, training: Any) -> Any:
    return _module_of(work.instance_class).cross.py_func


@overload(_descend, jit_options=INLINED, strict=False)
def _choose_descend(work: Any, active: Any, count: Any, slope: Any, rule: Any) -> Any:
    return _module_of(work.instance_class).descend.py_func


@inline
def _activate(active: Active, table: np.ndarray, rows: EncodedRows, row: int, hot: Any) -> int:
    """Make a row the active one, and give its number of features. `hot` is None if no rows are private."""
    start, count = np.uint64(rows.starts[row]), rows.starts[row + 1] - rows.starts[row]
    for token in range(count):
        as_written()
        address = _row_address(hot, table, rows.features[start + np.uint64(token)], active.tail)
        active.addresses[token] = address
        store(at(active.tails, 0), TAIL * token, load(address, active.tail, TAIL))
    if not (len(rows.fields) or len(rows.values) or active.plain[0] != count):
        return count
    for token in range(count):
        as_written()
        position = start + np.uint64(token)
        active.fields[token] = rows.fields[position] if len(rows.fields) else token
        active.values[token] = rows.values[position] if len(rows.values) else ONE
    store(at(active.values, count), 0, splat(0, LINE))
    active.plain[0] = -1 if len(rows.fields) or len(rows.values) else count
    return count


@inline
def _row_address(hot: Any, table: np.ndarray, feature: int, tail: int) -> int:
    if hot is not None:  # noqa: SIM102 - alone, this test is settled at compile time
        if len(hot.features):
            return borrow(hot, table, feature, tail)
    return at(table, feature)


@inline
def _whereabouts(hot: Any, table: np.ndarray, feature: int) -> int:
    if hot is not None:  # noqa: SIM102
        if len(hot.features):
            return address_of(hot, table, feature)
    return at(table, feature)


@inline
def _announce(active: Active, table: np.ndarray, rows: EncodedRows, row: int, hot: Any) -> None:
    """List the rows of weights that an example will need, except the hot ones, which are in cache."""
    listed, start, stop = np.uint64(0), np.uint64(rows.starts[row]), np.uint64(rows.starts[row + 1])
    if active.tail < 2 * LINE:  # Fetching a short row costs less than listing it.
        for position in range(start, stop):
            as_written()
            address = _whereabouts(hot, table, rows.features[position])
            prefetch(address, 0)
            prefetch(address, active.tail)
        stop = start
    for position in range(start, stop):
        as_written()
        active.upcoming[listed] = at(table, rows.features[position])
        listed += np.uint64(True if hot is None else hot.slots[rows.features[position]] == 0)
    active.upcoming[listed] = 0


@inline
def _look_ahead(examples: Examples, soon: int, later: int) -> None:
    """Rows come in random order, so the processor cannot foresee them."""
    rows = examples.rows
    prefetch(at(rows.starts, later), 0)
    prefetch(at(examples.labels, soon), 0)
    for token in range(rows.starts[soon], rows.starts[soon + 1] + LINE - 1, LINE):
        as_written()
        prefetch(rows.features.ctypes.data, token)
        if len(rows.values):
            prefetch(rows.values.ctypes.data, token)
        if len(rows.fields):
            prefetch(rows.fields.ctypes.data, token >> 1)


@inline
def _cross_scale(rows: EncodedRows, row: int, constant: float) -> float:
    return constant * rows.scales[row] if len(rows.scales) else constant


@inline
def _score(
    work: Any,
    active: Active,
    count: int,
    rows: EncodedRows,
    row: int,
    cross_scale: float,
    training: bool,
) -> float:
    """The score of the active row, without the bias."""
    crosses = _cross_scale(rows, row, cross_scale) * _cross(work, active, count, training)
    return crosses + linear_term(active, count) + (rows.offsets[row] if len(rows.offsets) else ZERO)


@inline
def _learn(
    work: Any, active: Active, count: int, rows: EncodedRows, row: int, slope: float, step: Step
) -> None:
    cross_scale = _cross_scale(rows, row, step.cross_scale)
    plan_steps(active, count, slope, slope * cross_scale, step.linear, step.factors)
    proximal_steps(
        active, count, rows.features, rows.starts[row], slope, step.linear, step.l1, step.duals
    )
    _descend(work, active, count, slope * cross_scale, step.factors)
    write_tails(active, count)


@bare_kernel
def score_rows(
    work: Any,
    active: Active,
    table: np.ndarray,
    rows: EncodedRows,
    bias: float,
    cross_scale: float,
    scores: np.ndarray,
) -> None:
    for row in range(len(scores)):
        count = _activate(active, table, rows, row, None)
        _announce(active, table, rows, min(row + 1, len(scores) - 1), None)
        scores[row] = bias + _score(work, active, count, rows, row, np.float32(cross_scale), False)


@bare_kernel
def score_coded_rows(
    work: Any,
    active: Active,
    source: Codes,
    widened: Widened,
    by_slot: EncodedRows,
    rows: EncodedRows,
    bias: float,
    cross_scale: float,
    scores: np.ndarray,
) -> None:
    """`by_slot` is `rows` with an array of its own for features."""
    for row in range(len(scores)):
        widen_row(source, widened, active.tail, rows, row, by_slot.features)
        fetch_codes(source, rows, min(row + 1, len(scores) - 1))
        count = _activate(active, widened.table, by_slot, row, None)
        scores[row] = bias + _score(work, active, count, rows, row, np.float32(cross_scale), False)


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
    own_bias, bias_squares = (
        bias[0],
        bias[1],
    )  # Every row would fight over it; the last thread to end wins.
    loss = 0.0
    for position in range(len(order)):
        row = order[position]
        _look_ahead(examples, order[min(position + 3, last)], order[min(position + 6, last)])
        count = _activate(active, table, rows, row, hot)
        _announce(active, table, rows, order[min(position + 1, last)], hot)
        score = (
            own_bias + step.offset + _score(work, active, count, rows, row, step.cross_scale, True)
        )
        label, weight = (
            examples.labels[row],
            examples.weights[row] if len(examples.weights) else ONE,
        )
        if step.logistic:
            odds = np.exp(-abs(score))
            slope = (ONE if score > 0 else odds) / (ONE + odds) - label
            loss += weight * (np.log(ONE + odds) + max(score, ZERO) - label * score)
        else:
            slope = score - label
            loss += weight * HALF * slope * slope
        slope *= weight
        bias_squares += slope * slope
        own_bias -= step.linear.rate * slope / np.sqrt(bias_squares)
        _learn(work, active, count, rows, row, slope, step)
        if position % _ROWS_BETWEEN_DUSTINGS == 0:
            drop_dust(active, count)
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
            count = _activate(active, table, rows, row, None)
            scores[row] = _score(work, active, count, rows, row, step.cross_scale, False)
            best = max(best, scores[row])
            wanted += _relevance(examples, row)
        partition = ZERO
        for row in range(start, stop):
            partition += np.exp(scores[row] - best)
        for row in range(start, stop if wanted > 0 else start):
            surprise = best + np.log(partition) - scores[row]
            loss += _relevance(examples, row) * surprise
            count = _activate(active, table, rows, row, None)
            _cross(work, active, count, True)
            _learn(
                work,
                active,
                count,
                rows,
                row,
                wanted * np.exp(-surprise) - _relevance(examples, row),
                step,
            )
            if row % _ROWS_BETWEEN_DUSTINGS == 0:
                drop_dust(active, count)
    return loss


@inline
def _relevance(examples: Examples, row: int) -> float:
    return (
        examples.labels[row] * examples.weights[row]
        if len(examples.weights)
        else examples.labels[row]
    )
