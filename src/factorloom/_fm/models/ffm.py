"""FFM (Juan et al. 2016): a feature has a separate vector for each field that it is crossed with.

The cross term is the sum over pairs of <v_i,field(j), v_j,field(i)> x_i x_j.

Each field of an example is first reduced to one row of vectors. That is its feature's own row, the
sum of its features' rows if it has several, or zeros if it has none. `field_pairs` then works on a
full square of fields, so an example costs fields × (fields + tokens) × k.
"""

from typing import Any, NamedTuple

import numpy as np

from factorloom._fm.data.rows import EncodedRows
from factorloom._fm.kernels import field_pairs, field_pairs_quantised
from factorloom._fm.kernels.active import LINE, ONE, TAIL, ZERO, ActiveRow, UpdateRule, round_up
from factorloom._fm.kernels.dequantise import QuantisedTable
from factorloom._fm.kernels.field_pairs import QUAD, FieldSquare
from factorloom._fm.models.base import Architecture, ReadableWeights, Shape
from factorloom._fm.models.ffm_fixed_point import FixedPointTable
from factorloom._fm.models.graph import Node
from factorloom._fm.models.tokens import Tokens
from factorloom._runtime.kernel import inline
from factorloom._runtime.memory import aligned_zeros, require_memory
from factorloom._runtime.simd import as_written, at, load, splat, store, total
from factorloom._runtime.wording import Message

_MIN_FIXED_POINT_FIELDS = 12  # With fewer, a row is only a few cache lines long anyway.


class FFMBuffers(NamedTuple):
    square: FieldSquare
    field_sizes: np.ndarray  # the number of tokens in each field
    sums: np.ndarray  # a row for each field with several tokens, and a last row of zeros
    diagonal: np.ndarray  # each such field's summed vector for crosses with itself


def _span(shape: Shape) -> int:
    """Return the number of floats in one vector, with its padding."""
    return QUAD if shape.factors <= QUAD else round_up(shape.factors, 2 * QUAD)


class FFM(Architecture):
    estimator = "FFM"
    keras_layer = "FFMLayer"
    needs_fields = True

    def default_factors(self, many_fields: bool) -> int:
        return 4 if many_fields else 32

    def work(self, shape: Shape) -> int:
        return shape.fields * shape.factors

    def factor_floats(self, shape: Shape) -> int:
        return shape.fields * _span(shape)

    def factor_view(self, table: np.ndarray, shape: Shape) -> np.ndarray:
        floats = table[:, : self.factor_floats(shape)]
        vectors = floats.reshape(len(table), shape.fields, _span(shape))
        return vectors[:, :, : shape.factors]

    def buffers(self, shape: Shape, shared: np.ndarray, longest_row: int) -> FFMBuffers:
        fields = shape.fields
        span = _span(shape)
        width = round_up(fields * span + TAIL, LINE)
        advice = Message("use `model='fm'`, or fewer factors")
        require_memory(4 * fields * width, f"FFM on {fields:,} fields", advice)
        return FFMBuffers(
            square=field_pairs.new_square(fields, span),
            field_sizes=np.zeros(fields, np.int64),
            sums=aligned_zeros(fields + 1, width),
            diagonal=aligned_zeros(fields, span),
        )

    def in_fixed_point(
        self, table: np.ndarray, shape: Shape, cross_scale: float
    ) -> FixedPointTable | None:
        if _span(shape) != QUAD or shape.fields < _MIN_FIXED_POINT_FIELDS:
            return None
        return FixedPointTable(table, shape.fields, cross_scale)

    def score_quantised(
        self,
        weights: ReadableWeights,
        source: QuantisedTable,
        rows: EncodedRows,
        scores: np.ndarray,
    ) -> bool:
        """The integer kernel takes rows that have one token of value 1 in each field."""
        shape = weights.shape
        has_extras = rows.fields.size or rows.values.size or rows.scales.size or rows.offsets.size
        if has_extras or not (rows.lengths == shape.fields).all():
            return False
        features = rows.features.reshape(rows.size, shape.fields)
        field_pairs_quantised.score(
            source, features, _span(shape), weights.bias[0], weights.cross_scale, scores
        )
        return True

    def pairs(self, weights: ReadableWeights, tokens: Tokens) -> np.ndarray:
        vectors = weights.factors[tokens.rows.features] * tokens.values[:, None, None]
        sums = tokens.by_slot(vectors)
        products = np.einsum("rfgk,rgfk->rfg", sums, sums)
        for_own_field = vectors[np.arange(len(vectors)), tokens.fields]
        return tokens.correct_diagonal(products, (for_own_field**2).sum(axis=1))

    def vectors(
        self, weights: ReadableWeights, features: np.ndarray, other_field: int
    ) -> np.ndarray:
        return weights.factors[features, other_field]

    def vector_names(self, shape: Shape, fields: dict[int, str]) -> dict[int, str]:
        return {field: f"{name}." for field, name in fields.items()}

    def trained_vectors(self, fields: np.ndarray, multi_valued: np.ndarray) -> np.ndarray:
        """A feature is crossed with its own field only if a cell can hold several values."""
        return (fields[:, None] != np.arange(len(multi_valued))) | multi_valued

    def context_vectors(
        self, weights: ReadableWeights, sums: np.ndarray, fields: np.ndarray
    ) -> np.ndarray:
        return sums.swapaxes(0, 1)

    def candidate_vectors(
        self, weights: ReadableWeights, features: np.ndarray, context_fields: np.ndarray
    ) -> np.ndarray:
        return weights.factors[features[:, None], context_fields]

    def ordered_pairs_graph(self, weights: ReadableWeights, sums: Node) -> Node:
        square = sums.reshape(0, 0, weights.shape.fields, weights.shape.factors)
        transposed = square.graph("Transpose", square, perm=[0, 2, 1, 3])
        return (square * transposed).sum(1, 2, 3)


MODEL = FFM()


@inline
def _blend(target: int, decay: float, source: int, amount: float, floats: int) -> None:
    """Set target to decay * target + amount * source."""
    wide = floats & -LINE
    for lane in range(0, wide, LINE):
        as_written()
        store(target, lane, load(target, lane, LINE) * decay + load(source, lane, LINE) * amount)
    for lane in range(wide, floats, QUAD):
        as_written()
        store(target, lane, load(target, lane, QUAD) * decay + load(source, lane, QUAD) * amount)


@inline
def _is_regular(buffers: FFMBuffers, active: ActiveRow, count: int) -> bool:
    """Return whether there is one token for each field, in order."""
    mismatches = count ^ len(buffers.field_sizes)
    for token in range(count):
        mismatches |= active.fields[token] ^ token
    return mismatches == 0


@inline
def _square(buffers: FFMBuffers, active: ActiveRow, regular: bool) -> Any:
    """Return the square of fields. A regular example's own arrays already are that square."""
    if not regular:
        return buffers.square
    return FieldSquare(
        active.addresses,
        active.values,
        active.squares,
        active.decays,
        active.steps,
        buffers.square.mask,
        buffers.square.fields,
        buffers.square.span,
    )


@inline
def cross(buffers: FFMBuffers, active: ActiveRow, count: int, training: bool) -> float:
    regular, fields = _is_regular(buffers, active, count), len(buffers.field_sizes)
    square = _square(buffers, active, regular)
    for padding in range(fields, fields + QUAD):
        square.rows[padding] = at(buffers.sums, fields)
    within = ZERO if regular else _sum_fields(buffers, active, count)
    between = field_pairs.score(square, active.next_rows, training)
    if training and not regular:
        _copy_squares_to_tokens(buffers, active, count)
    return within + between


@inline
def _sum_fields(buffers: FFMBuffers, active: ActiveRow, count: int) -> float:
    """Fill the square, and return the sum of the crosses within each field."""
    square, fields, within = buffers.square, len(buffers.field_sizes), splat(0, QUAD)
    for field in range(fields):
        as_written()
        square.rows[field] = at(buffers.sums, fields)
        square.values[field] = ONE
        buffers.field_sizes[field] = 0
    for token in range(count):
        field = np.uint64(active.fields[token])
        address = active.addresses[token]
        value = active.values[token]
        buffers.field_sizes[field] += 1
        if buffers.field_sizes[field] == 1:
            square.rows[field], square.values[field] = address, value
            continue
        summed, diagonal = at(buffers.sums, field), square.span * active.fields[token]
        if buffers.field_sizes[field] == 2:
            _blend(summed, ZERO, square.rows[field], square.values[field], active.tail)
            square.rows[field], square.values[field] = summed, ONE
        for lane in range(diagonal, diagonal + square.span, QUAD):
            as_written()
            within += load(summed, lane, QUAD) * load(address, lane, QUAD) * value
        _blend(summed, ONE, address, value, active.tail)
    return total(within)


@inline
def _copy_squares_to_tokens(buffers: FFMBuffers, active: ActiveRow, count: int) -> None:
    """Give each token its field's squared direction, plus that of its crosses within the field."""
    square = buffers.square
    for token in range(count):
        as_written()
        field = active.fields[token]
        squares, diagonal = load(at(square.squares, field), 0, QUAD), square.span * field
        stop = diagonal + square.span if buffers.field_sizes[field] > 1 else diagonal
        for lane in range(diagonal, stop, QUAD):
            as_written()
            scaled = load(active.addresses[token], lane, QUAD) * active.values[token]
            others = load(square.rows[field], lane, QUAD) - scaled
            squares += others * others
        store(at(active.squares, token), 0, squares)


@inline
def update_factors(
    buffers: FFMBuffers, active: ActiveRow, count: int, cross_gradient: float, rule: UpdateRule
) -> None:
    regular = _is_regular(buffers, active, count)
    square, has_lists = _square(buffers, active, regular), False
    for token in range(0 if regular else count):
        as_written()
        field = np.uint64(active.fields[token])
        if buffers.field_sizes[field] == 1:
            square.decays[field] = active.decays[token]
            square.steps[field] = active.steps[token]
        else:  # This step replaces the summed row by its direction, for its tokens to use.
            has_lists = True
            square.decays[field], square.steps[field] = ZERO, -ONE
            summed_diagonal = square.rows[field] + 4 * square.span * active.fields[token]
            _blend(at(buffers.diagonal, field), ZERO, summed_diagonal, ONE, square.span)
    field_pairs.update_factors(square, active.next_rows)
    for token in range(0 if regular else count):
        as_written()
        field, address = active.fields[token], active.addresses[token]
        square.steps[np.uint64(field)] = ZERO  # Empty fields must not move the row of zeros.
        if has_lists and buffers.field_sizes[field] > 1:
            direction, offset = square.rows[field], 4 * square.span * field
            # Within its own field, a token is crossed with the sum of the other tokens.
            _blend(direction + offset, ZERO, at(buffers.diagonal, field), ONE, square.span)
            _blend(direction + offset, ONE, address + offset, -active.values[token], square.span)
            _blend(address, active.decays[token], direction, -active.steps[token], active.tail)
