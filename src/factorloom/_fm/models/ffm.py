"""FFM: the sum over pairs of <v_i,field(j), v_j,field(i)> x_i x_j.

Each field is first reduced to one row of vectors: its feature's own row, in place; the sum of its features' rows, if it
has several; or zeros, if it has none. `field_pairs` then works on a full square of fields, whatever the example holds,
so the cost is fields × (fields + features) × k.
"""

from typing import Any, NamedTuple

import numpy as np

from factorloom._fm.data.rows import EncodedRows
from factorloom._fm.kernels import field_pair_codes, field_pairs
from factorloom._fm.kernels.active import LINE, ONE, TAIL, ZERO, Active, Rule, round_up
from factorloom._fm.kernels.field_pairs import QUAD, Square
from factorloom._fm.kernels.widening import Codes
from factorloom._fm.models.base import Architecture, Learnt, Shape
from factorloom._fm.models.graph import Node
from factorloom._fm.models.tokens import Tokens
from factorloom._runtime.kernel import inline
from factorloom._runtime.memory import aligned_zeros, require_memory
from factorloom._runtime.simd import as_written, at, load, splat, store, total


class FFMWork(NamedTuple):
    square: Square
    members: np.ndarray  # how many features each field has
    sums: np.ndarray  # a row for each field with several features, and a last row of zeros
    own: np.ndarray  # each such field's summed vector for itself


def _span(shape: Shape) -> int:
    return QUAD if shape.factors <= QUAD else round_up(shape.factors, 2 * QUAD)


class FFM(Architecture):
    estimator, keras_layer, needs_fields = "FFM", "FFMLayer", True

    def default_factors(self, many_fields: bool) -> int:
        return 4 if many_fields else 32

    def work(self, shape: Shape) -> int:
        return shape.fields * shape.factors

    def factor_floats(self, shape: Shape) -> int:
        return shape.fields * _span(shape)

    def factor_view(self, table: np.ndarray, shape: Shape) -> np.ndarray:
        return table[:, : self.factor_floats(shape)].reshape(
            len(table), shape.fields, _span(shape)
        )[:, :, : shape.factors]

    def buffers(self, shape: Shape, shared: np.ndarray, longest_row: int) -> FFMWork:
        fields, span = shape.fields, _span(shape)
        width = round_up(fields * span + TAIL, LINE)
        require_memory(
            4 * fields * width, f"FFM on {fields:,} fields", "use `model='fm'`, or fewer factors"
        )
        square, members = field_pairs.new_square(fields, span), np.zeros(fields, np.int64)
        return FFMWork(
            square, members, aligned_zeros(fields + 1, width), aligned_zeros(fields, span)
        )

    def score_codes(
        self, weights: Learnt, source: Codes, rows: EncodedRows, scores: np.ndarray
    ) -> bool:
        shape = weights.shape
        if plain := not any(part.size for part in rows[2:]) and bool(
            (rows.lengths == shape.fields).all()
        ):
            field_pair_codes.score_codes(
                source,
                rows,
                shape.fields,
                _span(shape),
                weights.bias[0],
                weights.cross_scale,
                scores,
            )
        return plain

    def pairs(self, weights: Learnt, tokens: Tokens) -> np.ndarray:
        vectors = weights.factors[tokens.rows.features] * tokens.values[:, None, None]
        sums, own = tokens.by_slot(vectors), vectors[np.arange(len(vectors)), tokens.fields]
        return tokens.with_own_pairs(np.einsum("rfgk,rgfk->rfg", sums, sums), (own**2).sum(axis=1))

    def ordered_pairs_graph(self, weights: Learnt, sums: Node) -> Node:
        square = sums.reshape(0, 0, weights.shape.fields, weights.shape.factors)
        return (square * square.graph("Transpose", square, perm=[0, 2, 1, 3])).sum(1, 2, 3)

    def vectors(self, weights: Learnt, features: np.ndarray, facing: int) -> np.ndarray:
        return weights.factors[features, facing]

    def context_vectors(self, weights: Learnt, sums: np.ndarray, fields: np.ndarray) -> np.ndarray:
        return sums.swapaxes(0, 1)

    def candidate_vectors(
        self, weights: Learnt, features: np.ndarray, context_fields: np.ndarray
    ) -> np.ndarray:
        return weights.factors[features[:, None], context_fields]

    def vector_names(self, shape: Shape, fields: dict[int, str]) -> dict[int, str]:
        return {field: f"{name}." for field, name in fields.items()}

    def trained_vectors(self, fields: np.ndarray, multi_valued: np.ndarray) -> np.ndarray:
        """A value never faces its own field, unless a cell holds several."""
        return (fields[:, None] != np.arange(len(multi_valued))) | multi_valued


MODEL = FFM()


@inline
def _blend(target: int, keep: float, source: int, amount: float, floats: int) -> None:
    """target = keep * target + amount * source"""
    wide = floats & -LINE
    for lane in range(0, wide, LINE):
        as_written()
        store(target, lane, load(target, lane, LINE) * keep + load(source, lane, LINE) * amount)
    for lane in range(wide, floats, QUAD):
        as_written()
        store(target, lane, load(target, lane, QUAD) * keep + load(source, lane, QUAD) * amount)


@inline
def _is_regular(work: FFMWork, active: Active, count: int) -> bool:
    """Whether the features are one for each field, in order. The active row then is the square already."""
    strays = count ^ len(work.members)
    for token in range(count):
        strays |= active.fields[token] ^ token
    return strays == 0


@inline
def _square(work: FFMWork, active: Active, regular: bool) -> Any:
    own = work.square
    if not regular:
        return own
    return Square(
        active.addresses,
        active.values,
        active.squares,
        active.keeps,
        active.steps,
        own.mask,
        own.fields,
        own.span,
    )


@inline
def cross(work: FFMWork, active: Active, count: int, training: bool) -> float:
    regular, fields = _is_regular(work, active, count), len(work.members)
    square = _square(work, active, regular)
    for padding in range(fields, fields + QUAD):
        square.rows[padding] = at(work.sums, fields)
    within = ZERO if regular else _sum_fields(work, active, count)
    between = field_pairs.score(square, active.upcoming, training)
    if training and not regular:
        _hand_out_squares(work, active, count)
    return within + between


@inline
def _sum_fields(work: FFMWork, active: Active, count: int) -> float:
    """Fill the square, and give the sum over pairs within a field."""
    square, fields, within = work.square, len(work.members), splat(0, QUAD)
    for field in range(fields):
        as_written()
        square.rows[field], square.values[field], work.members[field] = (
            at(work.sums, fields),
            ONE,
            0,
        )
    for token in range(count):
        field, address, value = (
            np.uint64(active.fields[token]),
            active.addresses[token],
            active.values[token],
        )
        work.members[field] += 1
        if work.members[field] == 1:
            square.rows[field], square.values[field] = address, value
            continue
        summed, own = at(work.sums, field), square.span * active.fields[token]
        if work.members[field] == 2:
            _blend(summed, ZERO, square.rows[field], square.values[field], active.tail)
            square.rows[field], square.values[field] = summed, ONE
        for lane in range(own, own + square.span, QUAD):
            as_written()
            within += load(summed, lane, QUAD) * load(address, lane, QUAD) * value
        _blend(summed, ONE, address, value, active.tail)
    return total(within)


@inline
def _hand_out_squares(work: FFMWork, active: Active, count: int) -> None:
    square = work.square
    for token in range(count):
        as_written()
        field = active.fields[token]
        squares, own = load(at(square.squares, field), 0, QUAD), square.span * field
        for lane in range(own, own + square.span if work.members[field] > 1 else own, QUAD):
            as_written()
            others = (
                load(square.rows[field], lane, QUAD)
                - load(active.addresses[token], lane, QUAD) * active.values[token]
            )
            squares += others * others
        store(at(active.squares, token), 0, squares)


@inline
def descend(work: FFMWork, active: Active, count: int, slope: float, rule: Rule) -> None:
    regular = _is_regular(work, active, count)
    square, several = _square(work, active, regular), False
    for token in range(0 if regular else count):
        as_written()
        field = np.uint64(active.fields[token])
        if work.members[field] == 1:
            square.keeps[field], square.steps[field] = active.keeps[token], active.steps[token]
        else:  # The summed row is replaced by its direction, which is then handed to each feature.
            several, square.keeps[field], square.steps[field] = True, ZERO, -ONE
            _blend(
                at(work.own, field),
                ZERO,
                square.rows[field] + 4 * square.span * active.fields[token],
                ONE,
                square.span,
            )
    field_pairs.descend(square, active.upcoming)
    for token in range(0 if regular else count):
        as_written()
        field, address = active.fields[token], active.addresses[token]
        square.steps[np.uint64(field)] = ZERO  # Empty fields must not move the row of zeros.
        if several and work.members[field] > 1:
            direction, own = square.rows[field], 4 * square.span * field
            _blend(direction + own, ZERO, at(work.own, field), ONE, square.span)
            _blend(direction + own, ONE, address + own, -active.values[token], square.span)
            _blend(address, active.keeps[token], direction, -active.steps[token], active.tail)
