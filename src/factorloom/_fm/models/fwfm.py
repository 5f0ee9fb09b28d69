"""FwFM (Pan et al. 2018): FM with a learned strength r for each pair of fields.

The cross term is the sum over pairs of r_field(i),field(j) <v_i, v_j> x_i x_j. Let row f of S be
Σ v x over field f. The work is then two small matrix products: r S for the score, and S Sᵀ for the
gradient of r.
"""

from typing import NamedTuple

import numpy as np

from factorloom._fm.kernels.active import (
    HALF,
    LINE,
    TAIL,
    ZERO,
    ActiveRow,
    UpdateRule,
    prefetch_all,
    round_up,
)
from factorloom._fm.kernels.matrices import (
    ROWS_AT_ONCE,
    batch_is_full,
    clear,
    multiply,
    sum_by_field,
    update_shared,
)
from factorloom._fm.models.base import Architecture, ReadableWeights, Shape
from factorloom._fm.models.graph import Node
from factorloom._fm.models.tokens import Tokens
from factorloom._runtime.kernel import inline
from factorloom._runtime.memory import aligned_zeros, require_memory
from factorloom._runtime.simd import as_written, at, load, quad_sums, splat, store, total
from factorloom._runtime.wording import Message


class FwFMBuffers(NamedTuple):
    shared: np.ndarray  # r, flattened by rows, and its accumulators
    gradient: np.ndarray  # of r, summed since its last update
    counters: np.ndarray  # for `batch_is_full`
    sums: np.ndarray  # S
    transposed: np.ndarray  # Sᵀ
    mixed: np.ndarray  # r S
    diagonal: np.ndarray  # for each field, ½ (‖S_f‖² + Σ ‖v x‖²)
    fields: int


class FwFM(Architecture):
    needs_fields = True
    lanes = LINE

    def work(self, shape: Shape) -> int:
        return shape.fields * shape.factors

    def shared_weights(self, shape: Shape) -> np.ndarray:
        """All strengths start at 1, which is FM. Padding follows them."""
        size = round_up(round_up(shape.fields, ROWS_AT_ONCE) * shape.fields, LINE)
        require_memory(24 * size, f"fwfm on {shape.fields:,} fields", Message("use `model='fm'`"))
        return np.ones(size, np.float32)

    def buffers(self, shape: Shape, shared: np.ndarray, longest_row: int) -> FwFMBuffers:
        padded_fields = round_up(shape.fields, LINE)
        sums, mixed = aligned_zeros(2, padded_fields, self.factor_floats(shape))
        return FwFMBuffers(
            shared=shared,
            gradient=aligned_zeros(shared.shape[1] + LINE),
            counters=np.zeros(2, np.int64),
            sums=sums,
            transposed=aligned_zeros(shape.factors, padded_fields),
            mixed=mixed,
            diagonal=aligned_zeros(padded_fields),
            fields=shape.fields,
        )

    def copy_shared(self, weights: ReadableWeights, earlier: ReadableWeights) -> None:
        for part in range(2):  # the strengths, and then their accumulators
            old = _matrix(earlier, part)
            _matrix(weights, part)[: len(old), : len(old)] = old

    def pairs(self, weights: ReadableWeights, tokens: Tokens) -> np.ndarray:
        return super().pairs(weights, tokens) * _strengths(weights)

    def projected(
        self, weights: ReadableWeights, vectors: np.ndarray, field: int, other: int
    ) -> np.ndarray:
        return vectors * _strengths(weights)[field, other]

    def context_vectors(
        self, weights: ReadableWeights, sums: np.ndarray, fields: np.ndarray
    ) -> np.ndarray:
        return _strengths(weights)[:, fields] @ sums

    def ordered_pairs_graph(self, weights: ReadableWeights, sums: Node) -> Node:
        return (sums.graph.node(_strengths(weights)) @ sums * sums).sum(1, 2)


MODEL = FwFM()


def _strengths(weights: ReadableWeights) -> np.ndarray:
    """Return r. Threads can leave its two halves a little apart, and the score uses their mean."""
    matrix = _matrix(weights, 0)
    return (matrix + matrix.T) / 2


def _matrix(weights: ReadableWeights, part: int) -> np.ndarray:
    """Return a view, fields × fields, of r (part 0) or of its accumulators (part 1)."""
    fields = weights.shape.fields
    return weights.shared[part, : fields**2].reshape(fields, fields)


@inline
def cross(buffers: FwFMBuffers, active: ActiveRow, count: int, training: bool) -> float:
    floats, fields = active.tail, buffers.fields
    prefetch_all(active)
    clear(at(buffers.sums, 0), fields * floats)
    sum_by_field(active, count, at(buffers.sums, 0), LINE)
    for field in range(0, fields, ROWS_AT_ONCE):
        for lane in range(0, floats, LINE):
            strengths = at(buffers.shared, 0) + 4 * field * fields
            mixed = multiply(strengths, fields, buffers.sums, lane, fields)
            store(at(buffers.mixed, field), lane, mixed[0])
            store(at(buffers.mixed, field + 1), lane, mixed[1])
            store(at(buffers.mixed, field + 2), lane, mixed[2])
            store(at(buffers.mixed, field + 3), lane, mixed[3])
    pairs = splat(0, LINE)
    for token in range(count):
        field, squares = active.fields[token], splat(0, LINE)
        for lane in range(0, floats, LINE):
            as_written()
            scaled = load(active.addresses[token], lane, LINE) * active.values[token]
            strength = buffers.shared[0, field * (fields + 1)]
            direction = load(at(buffers.mixed, field), lane, LINE) - scaled * strength
            pairs += scaled * direction
            squares += direction * direction
        if training:
            store(at(active.squares, 0), TAIL * token, quad_sums(squares))
    return HALF * total(pairs)


@inline
def update_factors(
    buffers: FwFMBuffers, active: ActiveRow, count: int, cross_gradient: float, rule: UpdateRule
) -> None:
    for token in range(count):
        field = active.fields[token]
        address = active.addresses[token]
        squares = splat(0, LINE)
        strength = buffers.shared[0, field * (buffers.fields + 1)]
        for lane in range(0, active.tail, LINE):
            as_written()
            factors = load(address, lane, LINE)
            scaled = factors * active.values[token]
            direction = load(at(buffers.mixed, field), lane, LINE) - scaled * strength
            squares += scaled * (load(at(buffers.sums, field), lane, LINE) + scaled)
            store(address, lane, factors * active.decays[token] - direction * active.steps[token])
        buffers.diagonal[field] += HALF * total(squares)
    _accumulate_gradient(buffers, active.tail, cross_gradient)
    if batch_is_full(buffers.counters):
        update_shared(buffers.shared, buffers.gradient, rule.rate)


@inline
def _accumulate_gradient(buffers: FwFMBuffers, floats: int, cross_gradient: float) -> None:
    """Add S Sᵀ to the gradient of r.

    On the diagonal, ‖S_f‖² exceeds the sum of the crosses within field f by `buffers.diagonal`.
    """
    fields, factors = buffers.fields, len(buffers.transposed)
    for field in range(fields):
        buffers.gradient[field * (fields + 1)] -= cross_gradient * buffers.diagonal[field]
        buffers.diagonal[field] = ZERO
        for factor in range(factors):
            as_written()
            store(at(buffers.transposed, factor), field, load(at(buffers.sums, field), factor, 1))
    for field in range(0, fields, ROWS_AT_ONCE):
        for lane in range(0, fields, LINE):  # Lanes past the last field add zero.
            products = multiply(at(buffers.sums, field), floats, buffers.transposed, lane, factors)
            row = field
            for product in products:
                start = at(buffers.gradient, row * fields + lane)
                store(start, 0, load(start, 0, LINE) + product * cross_gradient)
                row += 1
