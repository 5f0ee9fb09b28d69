"""The compiled passes over rows: one scores, and one trains for each kind of loss.

A pass is compiled once for each model, which the type of its `buffers` selects. All pointwise
losses share that one compiled copy.
"""

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

# Importing these modules ties the cache of compiled code to their source.
from factorloom._fm import kernels, losses, models, registry  # noqa: F401
from factorloom._fm.data.rows import EncodedRows, Examples
from factorloom._fm.kernels.active import (
    LINE,
    ONE,
    TAIL,
    ZERO,
    ActiveRow,
    UpdateRule,
    compute_steps,
    flush_tiny_factors,
    linear_term,
    next_random,
    prefetch_all,
    write_tails,
)
from factorloom._fm.kernels.dequantise import (
    QuantisedTable,
    RowCache,
    dequantise_row,
    prefetch_codes,
)
from factorloom._fm.kernels.ftrl import proximal_steps
from factorloom._fm.kernels.hot_rows import HotRows, address_of, merge_all, use_row
from factorloom._fm.losses import softmax
from factorloom._runtime.kernel import INLINED, bare_kernel, inline
from factorloom._runtime.simd import as_written, at, load, prefetch, splat, store

_ROWS_BETWEEN_FLUSHES = 128
_MAX_REPEATS = np.float32(8)  # An easy row's step stands for at most so many rows.


class PassConstants(NamedTuple):
    """What stays the same throughout a training pass."""

    linear: UpdateRule
    factors: UpdateRule
    cross_scale: np.float32
    offset: np.float32 = ZERO  # It is added to each score, to make up for dropped negatives.
    loss: int = 0  # for `train_rows`: a position in `registry.LOSSES`
    l1: np.float32 = ZERO
    duals: np.ndarray | None = None  # FTRL's steps are compiled in only if this is an array.
    # A row is easy if its gradient is below this share of a typical one. With 0, none is.
    easy_share: np.float32 = ZERO


@bare_kernel
def score_rows(
    buffers: Any,
    active: ActiveRow,
    table: np.ndarray,
    rows: EncodedRows,
    bias: float,
    cross_scale: float,
    scores: np.ndarray,
) -> None:
    """Fill `scores` with the score of each row."""
    scale = np.float32(cross_scale)
    for row in range(len(scores)):
        count = _activate(active, table, rows, row, None)
        _list_next_rows(active, table, rows, min(row + 1, len(scores) - 1), None)
        scores[row] = bias + _score(buffers, active, count, rows, row, scale, False)


@bare_kernel
def score_quantised_rows(
    buffers: Any,
    active: ActiveRow,
    source: QuantisedTable,
    cache: RowCache,
    by_slot: EncodedRows,
    rows: EncodedRows,
    bias: float,
    cross_scale: float,
    scores: np.ndarray,
) -> None:
    """Fill `scores` from quantised weights.

    `by_slot` is `rows` with a spare array for its features, which receives their cache slots.
    """
    scale = np.float32(cross_scale)
    for row in range(len(scores)):
        dequantise_row(source, cache, active.tail, rows, row, by_slot.features)
        prefetch_codes(source, rows, min(row + 1, len(scores) - 1))
        count = _activate(active, cache.table, by_slot, row, None)
        scores[row] = bias + _score(buffers, active, count, rows, row, scale, False)


@bare_kernel
def train_rows(
    buffers: Any,
    active: ActiveRow,
    hot: HotRows,
    table: np.ndarray,
    bias: np.ndarray,
    examples: Examples,
    order: np.ndarray,
    constants: PassConstants,
) -> float:
    """Take an AdaGrad step on a pointwise loss for each row in `order`.

    Returns the sum of the rows' losses, each measured just before its own step. An easy row takes
    its step only by chance, and then a longer one, so that the expected step stays the same.
    """
    rows = examples.rows
    last = len(order) - 1
    # Every row changes the bias, so each thread has its own, and the last to finish wins.
    own_bias, bias_squares = bias[0], bias[1]
    total_loss = 0.0
    gradient_sizes, gradient_squares = ONE, ZERO
    random = np.uint64(order[0] if len(order) else 0)
    for position in range(len(order)):
        row = order[position]
        _prefetch_examples(examples, order[min(position + 4, last)], order[min(position + 7, last)])
        _prefetch_slots(hot, rows, order[min(position + 2, last)])
        count = _activate(active, table, rows, row, hot)
        _list_next_rows(active, table, rows, order[min(position + 1, last)], hot)

        score = _score(buffers, active, count, rows, row, constants.cross_scale, True)
        score = own_bias + constants.offset + score
        loss, gradient = _pointwise_loss(constants.loss, score, examples.labels[row])
        weight = examples.weights[row] if len(examples.weights) else ONE
        total_loss += weight * loss
        gradient *= weight

        repeats = ONE
        if constants.easy_share:
            gradient_sizes += abs(gradient)
            gradient_squares += gradient * gradient
            threshold = constants.easy_share * gradient_squares / gradient_sizes
            if abs(gradient) < threshold:
                repeats = min(threshold / abs(gradient), _MAX_REPEATS)
                random = next_random(random)
                if np.float32(random >> np.uint64(40)) * repeats >= np.float32(2**24):
                    if not active.integer_lanes:  # In floats, FFM prefetches during its step.
                        prefetch_all(active)
                    continue
                gradient *= repeats

        bias_squares += gradient * gradient
        own_bias -= constants.linear.rate * gradient / np.sqrt(bias_squares)
        _update(buffers, active, count, rows, row, gradient, constants, repeats)
        if position % _ROWS_BETWEEN_FLUSHES == 0:
            flush_tiny_factors(active, count)
    merge_all(hot, table, active)
    bias[0], bias[1] = own_bias, bias_squares
    return total_loss


@bare_kernel
def train_queries(
    buffers: Any,
    active: ActiveRow,
    table: np.ndarray,
    examples: Examples,
    query_starts: np.ndarray,
    order: np.ndarray,
    constants: PassConstants,
    scores: np.ndarray,
) -> float:
    """Take AdaGrad steps on the softmax loss for each query in `order`, and return the total loss.

    `scores` is scratch space, with an entry for each row.
    """
    rows = examples.rows
    total_loss = 0.0
    active.next_rows[0] = 0
    for query in order:
        start, stop = query_starts[query], query_starts[query + 1]
        highest = np.float32(-np.inf)
        total_relevance = ZERO
        for row in range(start, stop):
            count = _activate(active, table, rows, row, None)
            scores[row] = _score(buffers, active, count, rows, row, constants.cross_scale, False)
            highest = max(highest, scores[row])
            total_relevance += _relevance(examples, row)
        if not total_relevance > 0:
            continue
        log_partition = softmax.log_partition(scores, start, stop, highest)
        for row in range(start, stop):
            loss, gradient = softmax.row_value_and_gradient(
                scores[row], log_partition, _relevance(examples, row), total_relevance
            )
            total_loss += loss
            count = _activate(active, table, rows, row, None)
            _cross(buffers, active, count, True)  # It fills the buffers that the update reads.
            _update(buffers, active, count, rows, row, gradient, constants, ONE)
            if row % _ROWS_BETWEEN_FLUSHES == 0:
                flush_tiny_factors(active, count)
    return total_loss


@inline
def _relevance(examples: Examples, row: int) -> float:
    if len(examples.weights):
        return examples.labels[row] * examples.weights[row]
    return examples.labels[row]


@inline
def _activate(active: ActiveRow, table: np.ndarray, rows: EncodedRows, row: int, hot: Any) -> int:
    """Load a row into `active`, and return its number of tokens. `hot` may be None."""
    start = np.uint64(rows.starts[row])
    count = rows.starts[row + 1] - rows.starts[row]
    for token in range(count):
        as_written()
        address = _use_row(hot, table, active, rows.features[start + np.uint64(token)])
        active.addresses[token] = address
        store(at(active.tails, 0), TAIL * token, load(address, active.tail, TAIL))
    if not (len(rows.fields) or len(rows.values) or active.regular_length[0] != count):
        return count
    for token in range(count):
        as_written()
        position = start + np.uint64(token)
        active.fields[token] = rows.fields[position] if len(rows.fields) else token
        active.values[token] = rows.values[position] if len(rows.values) else ONE
    store(at(active.values, count), 0, splat(0, LINE))
    active.regular_length[0] = -1 if len(rows.fields) or len(rows.values) else count
    return count


@inline
def _use_row(hot: Any, table: np.ndarray, active: ActiveRow, feature: int) -> int:
    if hot is not None:  # noqa: SIM102 - on its own, this test is decided at compile time
        if len(hot.features):
            return use_row(hot, table, active, feature)
    return at(table, feature)


@inline
def _address_of(hot: Any, table: np.ndarray, feature: int) -> int:
    if hot is not None:  # noqa: SIM102
        if len(hot.features):
            return address_of(hot, table, feature)
    return at(table, feature)


@inline
def _is_hot(hot: Any, feature: int) -> bool:
    if hot is not None:  # noqa: SIM102
        if len(hot.features):
            return hot.slots[feature] != 0
    return False


@inline
def _prefetch_slots(hot: HotRows, rows: EncodedRows, row: int) -> None:
    if len(hot.features):
        for position in range(np.uint64(rows.starts[row]), np.uint64(rows.starts[row + 1])):
            as_written()
            prefetch(at(hot.slots, rows.features[position]), 0)


@inline
def _list_next_rows(
    active: ActiveRow, table: np.ndarray, rows: EncodedRows, row: int, hot: Any
) -> None:
    """List the weights to prefetch for an example. Hot rows are in the cache already."""
    listed = np.uint64(0)
    start, stop = np.uint64(rows.starts[row]), np.uint64(rows.starts[row + 1])
    if active.tail < 2 * LINE:  # Fetching a short row now costs less than listing it.
        for position in range(start, stop):
            as_written()
            address = _address_of(hot, table, rows.features[position])
            prefetch(address, 0)
            prefetch(address, active.tail)
        stop = start
    for position in range(start, stop):
        as_written()
        active.next_rows[listed] = at(table, rows.features[position])
        listed += np.uint64(not _is_hot(hot, rows.features[position]))
    active.next_rows[listed] = 0


@inline
def _prefetch_examples(examples: Examples, soon: int, later: int) -> None:
    """Examples come in random order, so the processor cannot foresee them."""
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
def _row_cross_scale(rows: EncodedRows, row: int, cross_scale: float) -> float:
    return cross_scale * rows.scales[row] if len(rows.scales) else cross_scale


@inline
def _score(
    buffers: Any,
    active: ActiveRow,
    count: int,
    rows: EncodedRows,
    row: int,
    cross_scale: float,
    training: bool,
) -> float:
    """Return the score of the active row, without the bias."""
    crosses = _row_cross_scale(rows, row, cross_scale) * _cross(buffers, active, count, training)
    return crosses + linear_term(active, count) + (rows.offsets[row] if len(rows.offsets) else ZERO)


@inline
def _update(
    buffers: Any,
    active: ActiveRow,
    count: int,
    rows: EncodedRows,
    row: int,
    gradient: float,
    constants: PassConstants,
    repeats: float,
) -> None:
    """Update the active row's weights, given the derivative of the loss by its score."""
    linear, l1, duals = constants.linear, constants.l1, constants.duals
    cross_gradient = gradient * _row_cross_scale(rows, row, constants.cross_scale)
    compute_steps(active, count, gradient, cross_gradient, linear, constants.factors, repeats)
    proximal_steps(active, count, rows.features, rows.starts[row], gradient, linear, l1, duals)
    _update_factors(buffers, active, count, cross_gradient, constants.factors)
    write_tails(active, count)


# The rest connects the passes to a model's kernels and to the losses. Each Python function runs
# when compilation is switched off, and its overload tells Numba what to compile in its place.


def _model_module(buffers_class: type) -> ModuleType:
    return sys.modules[buffers_class.__module__]


def _cross(buffers: Any, active: ActiveRow, count: int, training: bool) -> Any:
    return _model_module(type(buffers)).cross(buffers, active, count, training)


@overload(_cross, jit_options=INLINED, strict=False, prefer_literal=True)
def _compiled_cross(buffers: Any, active: Any, count: Any, training: Any) -> Any:
    return _model_module(buffers.instance_class).cross.py_func


def _update_factors(
    buffers: Any, active: ActiveRow, count: int, cross_gradient: float, rule: UpdateRule
) -> None:
    _model_module(type(buffers)).update_factors(buffers, active, count, cross_gradient, rule)


@overload(_update_factors, jit_options=INLINED, strict=False)
def _compiled_update_factors(
    buffers: Any, active: Any, count: Any, cross_gradient: Any, rule: Any
) -> Any:
    return _model_module(buffers.instance_class).update_factors.py_func


def _pointwise_loss(number: int, score: Any, label: Any) -> tuple[Any, Any]:
    """Return the value and the gradient of the loss at this position in the registry."""
    return losses.get_loss(registry.LOSSES[number]).value_and_gradient(score, label)


@overload(_pointwise_loss, jit_options=INLINED, strict=False)
def _compiled_pointwise_loss(number: Any, score: Any, label: Any) -> Any:
    """Chain all the pointwise losses by `if`. The branch is always predicted, and so is free."""
    chain = _unknown_loss
    for position, name in reversed(list(enumerate(registry.LOSSES))):
        loss = losses.get_loss(name)
        if not loss.is_grouped:
            chain = _branch(position, loss.value_and_gradient, chain)
    return chain.py_func  # type: ignore[attr-defined]


def _branch(position: int, this_loss: Callable[..., Any], other_losses: Callable[..., Any]) -> Any:
    @inline
    def choose(number: Any, score: Any, label: Any) -> Any:
        if number == position:
            return this_loss(score, label)
        return other_losses(number, score, label)

    return choose


@inline
def _unknown_loss(number: Any, score: Any, label: Any) -> Any:
    return np.float32(np.nan), np.float32(np.nan)
