"""Higher-order FM (Blondel et al. 2016): crosses of up to `order` features.

Each order t from 2 up has its own factors. It adds a sum over sets of t tokens of Σ_f Π v_if x_i.
For one factor f, that is the ANOVA kernel: the elementary symmetric polynomial e_t of the numbers
z_i = v_if x_i. One pass gives e_1 to e_t. The derivative by z_i is
e_(t-1) - z_i (e_(t-2) - z_i (...)), so nothing has to be stored for each token.

Above order 2, the row is first scaled to the length GAIN. Unscaled, a product of small factors has
almost no gradient on a short row, and the number of sets swamps the score on a long one.
"""

from typing import Any, NamedTuple

import numpy as np

from factorloom._fm.kernels.active import (
    LINE,
    ONE,
    TAIL,
    ZERO,
    ActiveRow,
    UpdateRule,
    prefetch_all,
    round_up,
)
from factorloom._fm.models.base import Architecture, ReadableWeights, Shape
from factorloom._fm.models.graph import GraphTokens, Node
from factorloom._fm.models.tokens import Tokens
from factorloom._runtime.kernel import inline
from factorloom._runtime.memory import aligned_zeros
from factorloom._runtime.simd import as_written, at, load, quad_sums, splat, store, total

GAIN = np.float32(4)
_ORDERS = 8


class HOFMBuffers(NamedTuple):
    polynomials: np.ndarray  # for each block of sixteen factors, e_1 to e_8
    orders: np.ndarray  # for each block, the order that it belongs to


def _span(shape: Shape) -> int:
    """Return the number of floats in one order's vector, with its padding."""
    return round_up(shape.factors, LINE)


class HOFM(Architecture):
    has_order = True
    is_pairwise = False

    def work(self, shape: Shape) -> int:
        return shape.order * shape.factors

    def factor_floats(self, shape: Shape) -> int:
        return (shape.order - 1) * _span(shape)

    def factor_view(self, table: np.ndarray, shape: Shape) -> np.ndarray:
        floats = table[:, : self.factor_floats(shape)]
        vectors = floats.reshape(len(table), shape.order - 1, _span(shape))
        return vectors[:, :, : shape.factors]

    def buffers(self, shape: Shape, shared: np.ndarray, longest_row: int) -> HOFMBuffers:
        orders = np.repeat(np.arange(2, shape.order + 1), _span(shape) // LINE)
        return HOFMBuffers(aligned_zeros(len(orders), _ORDERS * LINE), orders)

    def higher_orders(self, weights: ReadableWeights, tokens: Tokens) -> np.ndarray:
        """The crosses that token i takes part in add up to z_i times the derivative by z_i."""
        rows = tokens.rows
        row_numbers = tokens.row_numbers
        gains = GAIN / np.sqrt(np.maximum(rows.row_sums(tokens.values**2), 1))
        scaled_values = tokens.values * gains[row_numbers]
        shares = np.zeros(len(row_numbers))
        for order in range(3, weights.shape.order + 1):
            z = weights.factors[rows.features, order - 2] * scaled_values[:, None]
            without_token = np.ones_like(z)  # the polynomial of the row's other tokens
            for degree in range(1, order):
                of_whole_row = tokens.by_slot(z * without_token).sum(axis=1) / degree
                without_token = of_whole_row[row_numbers] - z * without_token
            is_long_enough = rows.lengths[row_numbers] >= order
            shares += np.where(is_long_enough, (z * without_token).sum(axis=1) / order, 0)
        return shares

    def vectors(
        self, weights: ReadableWeights, features: np.ndarray, other_field: int
    ) -> np.ndarray:
        return weights.factors[features, 0]

    def vector_names(self, shape: Shape, fields: dict[int, str]) -> dict[int, str]:
        return {0: ""} | {order - 2: f"order{order}." for order in range(3, shape.order + 1)}

    def cross_graph(self, weights: ReadableWeights, tokens: GraphTokens) -> Node:
        """The terms of Newton's identities nearly cancel, so they are computed in float64."""
        shape = weights.shape
        graph = tokens.values.graph
        vectors = tokens.vectors(weights.factors).cast(np.float64)
        norms = graph("Sqrt", graph("Max", tokens.row_sums(tokens.values * tokens.values), 1.0))
        gains = (graph.node(GAIN) / norms).cast(np.float64)
        crosses = graph.node(np.float64(0))
        for order in range(2, shape.order + 1):
            z = vectors.pick(np.arange(shape.factors) + (order - 2) * shape.factors, -1)
            cross = _polynomial_graph(tokens, z, order).sum(1)
            if order > 2:
                cross = cross * graph("Pow", gains, np.float64(order))
            crosses = crosses + cross
        return crosses.cast(np.float32)


MODEL = HOFM()


def _polynomial_graph(tokens: GraphTokens, z: Node, order: int) -> Node:
    """Build e_order for each row and factor from the sums of powers of z (Newton's identities)."""
    power = z
    signed_sums = []
    polynomials = [z.graph.node(np.float64(1))]
    for degree in range(1, order + 1):
        if degree > 1:
            power = power * z
        signed_sums.append(tokens.by_field(power).sum(1) * np.float64((-1) ** (degree - 1)))
        pairs = zip(signed_sums, reversed(polynomials), strict=True)
        terms = [signed_sum * lower for signed_sum, lower in pairs]
        polynomials.append(sum(terms[1:], terms[0]) / np.float64(degree))
    return polynomials[-1]


@inline
def _gain(active: ActiveRow, count: int) -> float:
    """Return the factor that scales the active row to the length GAIN."""
    squares = splat(0, LINE)
    for first in range(0, count, LINE):
        as_written()
        values = load(at(active.values, first), 0, LINE)
        squares += values * values
    return GAIN / np.sqrt(max(total(squares), ONE))


@inline
def _fill_polynomials(target: int, active: ActiveRow, count: int, lane: int, gain: float) -> None:
    """Store e_1 to e_8. Keeping all eight in registers is faster than looping over fewer."""
    e1 = e2 = e3 = e4 = e5 = e6 = e7 = e8 = splat(0, LINE)
    for token in range(count):
        as_written()
        z = load(active.addresses[token], lane, LINE) * (active.values[token] * gain)
        e8, e7, e6, e5 = e8 + z * e7, e7 + z * e6, e6 + z * e5, e5 + z * e4
        e4, e3, e2, e1 = e4 + z * e3, e3 + z * e2, e2 + z * e1, e1 + z
    place = 0
    for polynomial in (e1, e2, e3, e4, e5, e6, e7, e8):
        store(target, place, polynomial)
        place += LINE


@inline
def _derivative(polynomials: int, order: int, z: Any) -> Any:
    """Return the derivative of e_order by one token's z."""
    derivative = load(polynomials, 0, LINE) - z
    for lower in range(1, order - 1):
        as_written()
        derivative = load(polynomials, lower * LINE, LINE) - z * derivative
    return derivative


@inline
def cross(buffers: HOFMBuffers, active: ActiveRow, count: int, training: bool) -> float:
    prefetch_all(active)
    crosses, higher_gain = ZERO, _gain(active, count)
    for block in range(len(buffers.orders)):
        order, polynomials = buffers.orders[block], at(buffers.polynomials, block)
        gain = ONE if order == 2 else higher_gain
        _fill_polynomials(polynomials, active, count, block * LINE, gain)
        crosses += total(load(polynomials, (order - 1) * LINE, LINE))
        for token in range(count if training else 0):
            z = load(active.addresses[token], block * LINE, LINE) * (active.values[token] * gain)
            direction = _derivative(polynomials, order, z) * gain
            earlier = load(at(active.squares, 0), TAIL * token, TAIL) if block else splat(0, TAIL)
            store(at(active.squares, 0), TAIL * token, earlier + quad_sums(direction * direction))
    return crosses


@inline
def update_factors(
    buffers: HOFMBuffers, active: ActiveRow, count: int, cross_gradient: float, rule: UpdateRule
) -> None:
    higher_gain = _gain(active, count)
    for block in range(len(buffers.orders)):
        order, polynomials = buffers.orders[block], at(buffers.polynomials, block)
        gain = ONE if order == 2 else higher_gain
        for token in range(count):
            factors = load(active.addresses[token], block * LINE, LINE)
            z = factors * (active.values[token] * gain)
            move = _derivative(polynomials, order, z) * (gain * active.steps[token])
            store(active.addresses[token], block * LINE, factors * active.decays[token] - move)
