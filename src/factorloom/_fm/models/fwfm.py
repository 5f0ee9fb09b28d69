"""FwFM: the sum over pairs of r_field(i),field(j) <v_i, v_j> x_i x_j.

With S_f = Σ v x over field f, it is two small matrix products: r S for the score, and S Sᵀ for the gradient of r.
"""

from typing import NamedTuple

import numpy as np

from factorloom._fm.kernels.active import HALF, LINE, TAIL, ZERO, Active, Rule, fetch_all, round_up
from factorloom._fm.kernels.matrices import (
    AT_ONCE,
    clear,
    is_due,
    multiply,
    step_shared,
    sum_by_field,
)
from factorloom._fm.models.base import Architecture, Learnt, Shape
from factorloom._fm.models.graph import Node
from factorloom._fm.models.tokens import Tokens
from factorloom._runtime.kernel import inline
from factorloom._runtime.memory import aligned_zeros, require_memory
from factorloom._runtime.simd import as_written, at, load, quad_sums, splat, store, total


class FwFMWork(NamedTuple):
    shared: np.ndarray  # r by rows, over its accumulators
    gradient: np.ndarray  # of r, since the last step
    clock: np.ndarray
    sums: np.ndarray  # S
    turned: np.ndarray  # Sᵀ
    mixed: np.ndarray  # r S
    own: np.ndarray  # for each field, ½ (‖S_f‖² + Σ ‖v x‖²)
    fields: int


class FwFM(Architecture):
    needs_fields, lanes = True, LINE

    def work(self, shape: Shape) -> int:
        return shape.fields * shape.factors

    def shared_weights(self, shape: Shape) -> np.ndarray:
        """r starts at 1, which is FM. Padding follows it."""
        size = round_up(round_up(shape.fields, AT_ONCE) * shape.fields, LINE)
        require_memory(24 * size, f"fwfm on {shape.fields:,} fields", "use `model='fm'`")
        return np.ones(size, np.float32)

    def buffers(self, shape: Shape, shared: np.ndarray, longest_row: int) -> FwFMWork:
        fields, floats = round_up(shape.fields, LINE), self.factor_floats(shape)
        sums, mixed = aligned_zeros(2, fields, floats)
        turned, own = aligned_zeros(shape.factors, fields), aligned_zeros(fields)
        gradient, clock = aligned_zeros(shared.shape[1] + LINE), np.zeros(2, np.int64)
        return FwFMWork(shared, gradient, clock, sums, turned, mixed, own, shape.fields)

    def pairs(self, weights: Learnt, tokens: Tokens) -> np.ndarray:
        return super().pairs(weights, tokens) * _strengths(weights)

    def inherit(self, weights: Learnt, earlier: Learnt) -> None:
        for part in range(2):
            new, old = (_matrix(each, part) for each in (weights, earlier))
            new[: len(old), : len(old)] = old

    def ordered_pairs_graph(self, weights: Learnt, sums: Node) -> Node:
        return (sums.graph.node(_strengths(weights)) @ sums * sums).sum(1, 2)

    def projected(self, weights: Learnt, vectors: np.ndarray, field: int, other: int) -> np.ndarray:
        return vectors * _strengths(weights)[field, other]

    def context_vectors(self, weights: Learnt, sums: np.ndarray, fields: np.ndarray) -> np.ndarray:
        return _strengths(weights)[:, fields] @ sums


MODEL = FwFM()


def _strengths(weights: Learnt) -> np.ndarray:
    """r as a matrix. Threads can leave its two halves a little apart; the score uses their mean."""
    return (_matrix(weights, 0) + _matrix(weights, 0).T) / 2


def _matrix(weights: Learnt, part: int) -> np.ndarray:
    return weights.shared[part, : weights.shape.fields**2].reshape(weights.shape.fields, -1)


@inline
def cross(work: FwFMWork, active: Active, count: int, training: bool) -> float:
    floats, fields = active.tail, work.fields
    fetch_all(active)
    clear(at(work.sums, 0), fields * floats)
    sum_by_field(active, count, at(work.sums, 0), LINE)
    for field in range(0, fields, AT_ONCE):
        for lane in range(0, floats, LINE):
            mixed = multiply(
                at(work.shared, 0) + 4 * field * fields, fields, work.sums, lane, fields
            )
            store(at(work.mixed, field), lane, mixed[0])
            store(at(work.mixed, field + 1), lane, mixed[1])
            store(at(work.mixed, field + 2), lane, mixed[2])
            store(at(work.mixed, field + 3), lane, mixed[3])
    pairs = splat(0, LINE)
    for token in range(count):
        field, squares = active.fields[token], splat(0, LINE)
        for lane in range(0, floats, LINE):
            as_written()
            scaled = load(active.addresses[token], lane, LINE) * active.values[token]
            direction = (
                load(at(work.mixed, field), lane, LINE)
                - scaled * work.shared[0, field * (fields + 1)]
            )
            pairs += scaled * direction
            squares += direction * direction
        if training:
            store(at(active.squares, 0), TAIL * token, quad_sums(squares))
    return HALF * total(pairs)


@inline
def descend(work: FwFMWork, active: Active, count: int, slope: float, rule: Rule) -> None:
    for token in range(count):
        field, address, squares = active.fields[token], active.addresses[token], splat(0, LINE)
        strength = work.shared[0, field * (work.fields + 1)]
        for lane in range(0, active.tail, LINE):
            as_written()
            factors = load(address, lane, LINE)
            scaled = factors * active.values[token]
            direction = load(at(work.mixed, field), lane, LINE) - scaled * strength
            squares += scaled * (load(at(work.sums, field), lane, LINE) + scaled)
            store(address, lane, factors * active.keeps[token] - direction * active.steps[token])
        work.own[field] += HALF * total(squares)
    _gather_gradient(work, active.tail, slope)
    if is_due(work.clock):
        step_shared(work.shared, work.gradient, rule.rate)


@inline
def _gather_gradient(work: FwFMWork, floats: int, slope: float) -> None:
    """Add S Sᵀ. On its diagonal, `own` is the excess of ‖S_f‖² over the sum of the pairs within the field."""
    fields, factors = work.fields, len(work.turned)
    for field in range(fields):
        work.gradient[field * (fields + 1)] -= slope * work.own[field]
        work.own[field] = ZERO
        for factor in range(factors):
            as_written()
            store(at(work.turned, factor), field, load(at(work.sums, field), factor, 1))
    for field in range(0, fields, AT_ONCE):
        for lane in range(0, fields, LINE):  # Lanes past the last field add zero to the next row.
            products, row = (
                multiply(at(work.sums, field), floats, work.turned, lane, factors),
                field,
            )
            for product in products:
                start = at(work.gradient, row * fields + lane)
                store(start, 0, load(start, 0, LINE) + product * slope)
                row += 1
