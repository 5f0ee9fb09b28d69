"""HOFM: for each order t from 2 up, the sum over sets of t features of Σ_f Π v_if x_i, with factors of its own.

In each lane that is the elementary symmetric polynomial e_t of the z_i = v_if x_i (the ANOVA kernel). One pass gives
e_1 to e_t, and the derivative by z_i is e_(t-1) - z_i (e_(t-2) - z_i (...)), so nothing is kept for each feature.

Above order 2, the row is first scaled to the length GAIN. Unscaled, a product of small factors has almost no gradient
on a short row, and the number of sets swamps the score on a long one.
"""

from typing import Any, NamedTuple

import numpy as np

from factorloom._fm.kernels.active import LINE, ONE, TAIL, ZERO, Active, Rule, fetch_all, round_up
from factorloom._fm.models.base import Architecture, Learnt, Shape
from factorloom._fm.models.graph import GraphTokens, Node
from factorloom._fm.models.tokens import Tokens
from factorloom._runtime.kernel import inline
from factorloom._runtime.memory import aligned_zeros
from factorloom._runtime.simd import as_written, at, load, quad_sums, splat, store, total

GAIN = np.float32(4)
_ORDERS = 8


class HOFMWork(NamedTuple):
    polynomials: np.ndarray  # for each sixteen lanes, e_1 to e_8
    orders: np.ndarray  # for each sixteen lanes


def _span(shape: Shape) -> int:
    return round_up(shape.factors, LINE)


class HOFM(Architecture):
    has_order, is_pairwise = True, False

    def work(self, shape: Shape) -> int:
        return shape.order * shape.factors

    def factor_floats(self, shape: Shape) -> int:
        return (shape.order - 1) * _span(shape)

    def factor_view(self, table: np.ndarray, shape: Shape) -> np.ndarray:
        vectors = table[:, : self.factor_floats(shape)].reshape(
            len(table), shape.order - 1, _span(shape)
        )
        return vectors[:, :, : shape.factors]

    def buffers(self, shape: Shape, shared: np.ndarray, longest_row: int) -> HOFMWork:
        orders = np.repeat(np.arange(2, shape.order + 1), _span(shape) // LINE)
        return HOFMWork(aligned_zeros(len(orders), _ORDERS * LINE), orders)

    def vectors(self, weights: Learnt, features: np.ndarray, facing: int) -> np.ndarray:
        return weights.factors[features, 0]

    def cross_graph(self, weights: Learnt, tokens: GraphTokens) -> Node:
        """By Newton's identities, from sums of powers. Those cancel, so they are float64."""
        shape, graph = weights.shape, tokens.values.graph
        vectors = tokens.vectors(weights.factors).cast(np.float64)
        norms = graph("Sqrt", graph("Max", tokens.row_sums(tokens.values * tokens.values), 1.0))
        gains = (graph.node(GAIN) / norms).cast(np.float64)
        crosses = graph.node(np.float64(0))
        for order in range(2, shape.order + 1):
            z = vectors.pick(np.arange(shape.factors) + (order - 2) * shape.factors, -1)
            power, signed_sums, polynomials = z, [], [graph.node(np.float64(1))]
            for degree in range(1, order + 1):
                signed_sums.append(tokens.by_field(power).sum(1) * np.float64((-1) ** (degree - 1)))
                terms = [
                    each * lower
                    for each, lower in zip(signed_sums, reversed(polynomials), strict=True)
                ]
                polynomials.append(sum(terms[1:], terms[0]) / np.float64(degree))
                power = power * z if degree < order else power
            cross = polynomials[-1].sum(1)
            crosses = crosses + (
                cross if order == 2 else cross * graph("Pow", gains, np.float64(order))
            )
        return crosses.cast(np.float32)

    def higher_orders(self, weights: Learnt, tokens: Tokens) -> np.ndarray:
        """z_i times the derivative of e_t by z_i is the sum of the crosses that feature i is in."""
        rows, owners, shares = tokens.rows, tokens.owners, np.zeros(len(tokens.owners))
        gains = GAIN / np.sqrt(np.maximum(rows.row_sums(tokens.values**2), 1))
        for order in range(3, weights.shape.order + 1):
            z = weights.factors[rows.features, order - 2] * (tokens.values * gains[owners])[:, None]
            without = np.ones_like(z)  # e of the degree reached, over the row's other features
            for degree in range(1, order):
                whole = tokens.by_slot(z * without).sum(axis=1) / degree
                without = whole[owners] - z * without
            shares += (z * without).sum(axis=1) / order * (rows.lengths[owners] >= order)
        return shares

    def vector_names(self, shape: Shape, fields: dict[int, str]) -> dict[int, str]:
        return {order - 2: f"order{order}." * (order > 2) for order in range(2, shape.order + 1)}


MODEL = HOFM()


@inline
def _gain(active: Active, count: int) -> float:
    squares = splat(0, LINE)
    for first in range(0, count, LINE):
        as_written()
        values = load(at(active.values, first), 0, LINE)
        squares += values * values
    return GAIN / np.sqrt(max(total(squares), ONE))


@inline
def _fill_polynomials(target: int, active: Active, count: int, lane: int, gain: float) -> None:
    """All eight stay in registers, which costs less than a loop over those that are needed."""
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
    derivative = load(polynomials, 0, LINE) - z
    for lower in range(1, order - 1):
        as_written()
        derivative = load(polynomials, lower * LINE, LINE) - z * derivative
    return derivative


@inline
def cross(work: HOFMWork, active: Active, count: int, training: bool) -> float:
    fetch_all(active)
    crosses, higher_gain = ZERO, _gain(active, count)
    for block in range(len(work.orders)):
        order, polynomials = work.orders[block], at(work.polynomials, block)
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
def descend(work: HOFMWork, active: Active, count: int, slope: float, rule: Rule) -> None:
    higher_gain = _gain(active, count)
    for block in range(len(work.orders)):
        order, polynomials = work.orders[block], at(work.polynomials, block)
        gain = ONE if order == 2 else higher_gain
        for token in range(count):
            factors = load(active.addresses[token], block * LINE, LINE)
            move = _derivative(polynomials, order, factors * (active.values[token] * gain)) * (
                gain * active.steps[token]
            )
            store(active.addresses[token], block * LINE, factors * active.keeps[token] - move)
