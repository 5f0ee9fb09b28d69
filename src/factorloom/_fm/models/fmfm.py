"""FmFM (Sun et al. 2021): FM with a learned k × k matrix M for each pair of fields.

The cross term is the sum over pairs of <v_i M_field(i),field(j), v_j> x_i x_j, with M_gf = M_fgᵀ.
The matrices are the blocks of one symmetric matrix W. Let S be the fields' sums Σ v x, end to end.
The cross term is ½ Sᵀ W S and the gradient of W is S Sᵀ, both less each token with itself.
"""

from typing import NamedTuple

import numpy as np

from factorloom._fm.kernels.active import (
    HALF,
    LINE,
    TAIL,
    ActiveRow,
    UpdateRule,
    prefetch_all,
    round_up,
)
from factorloom._fm.kernels.matrices import (
    MAX_BATCH,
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

_LANES = 8


class FmFMBuffers(NamedTuple):
    shared: np.ndarray  # W, flattened by rows, and its accumulators
    gradient: np.ndarray  # of W, summed since its last update
    counters: np.ndarray  # for `batch_is_full`
    sums: np.ndarray  # S, for each example of the mini-batch
    weighted_sums: np.ndarray  # the same, transposed and times each example's cross gradient
    mixed: np.ndarray  # W S
    directions: np.ndarray  # for each token


class FmFM(Architecture):
    needs_fields = True

    def default_factors(self, many_fields: bool) -> int:
        return 8 if many_fields else 16

    def work(self, shape: Shape) -> int:
        return shape.fields * shape.factors**2

    def shared_weights(self, shape: Shape) -> np.ndarray:
        """Each M starts as the identity, which is FM."""
        side = self._side(shape)
        advice = Message("use `model='fwfm'`, or fewer factors")
        require_memory(24 * side**2, f"fmfm on {shape.fields:,} fields", advice)
        padded_identity = np.diag(np.arange(self.factor_floats(shape)) < shape.factors)
        blocks = np.tile(padded_identity, (shape.fields, shape.fields))
        return np.pad(blocks, (0, side - len(blocks))).astype(np.float32).ravel()

    def buffers(self, shape: Shape, shared: np.ndarray, longest_row: int) -> FmFMBuffers:
        side = self._side(shape)
        return FmFMBuffers(
            shared=shared,
            gradient=aligned_zeros(side, side),
            counters=np.zeros(2, np.int64),
            sums=aligned_zeros(MAX_BATCH + 1, side),
            weighted_sums=aligned_zeros(side, MAX_BATCH + 1),
            mixed=aligned_zeros(side),
            directions=aligned_zeros(longest_row + 1, self.factor_floats(shape)),
        )

    def copy_shared(self, weights: ReadableWeights, earlier: ReadableWeights) -> None:
        for part in range(2):  # the matrices, and then their accumulators
            old = self._matrices(earlier, part)
            self._matrices(weights, part)[: len(old), :, : len(old)] = old

    def pairs(self, weights: ReadableWeights, tokens: Tokens) -> np.ndarray:
        # In the subscripts, r is a row, t a token, f and g are fields, and a and b factors.
        vectors = weights.factors[tokens.rows.features] * tokens.values[:, None]
        matrices = self._matrices_from(weights, np.arange(weights.shape.fields))
        sums = tokens.by_slot(vectors)
        projected = [np.tensordot(sums[:, f], matrices[f], 1) for f in range(len(matrices))]
        products = np.einsum("frgb,rgb->rfg", np.stack(projected), sums)
        own_matrices = np.einsum("fafb->fab", matrices)[tokens.fields]
        self_crosses = np.einsum("ta,tab,tb->t", vectors, own_matrices, vectors)
        return tokens.correct_diagonal(products, self_crosses)

    def projected(
        self, weights: ReadableWeights, vectors: np.ndarray, field: int, other: int
    ) -> np.ndarray:
        return vectors @ self._matrices_from(weights, np.array([field]))[0, :, other]

    def context_vectors(
        self, weights: ReadableWeights, sums: np.ndarray, fields: np.ndarray
    ) -> np.ndarray:
        return np.tensordot(sums, self._matrices_from(weights, fields), 2)

    def ordered_pairs_graph(self, weights: ReadableWeights, sums: Node) -> Node:
        side = weights.shape.fields * weights.shape.factors
        flat = sums.reshape(0, side)
        return (flat @ self._matrices(weights).reshape(side, side) * flat).sum(1)

    def _side(self, shape: Shape) -> int:
        """Return the number of rows of W, with its padding."""
        return round_up(shape.fields * self.factor_floats(shape), LINE)

    def _matrices_from(self, weights: ReadableWeights, fields: np.ndarray) -> np.ndarray:
        """Return these fields' blocks of W.

        Threads can leave the two halves of W a little apart, and the score uses their mean.
        """
        matrices = self._matrices(weights)
        return (matrices[fields] + matrices[:, :, fields].transpose(2, 3, 0, 1)) / 2

    def _matrices(self, weights: ReadableWeights, part: int = 0) -> np.ndarray:
        """Return a view, fields × k × fields × k, of W (part 0) or its accumulators (part 1)."""
        shape = weights.shape
        span = self.factor_floats(shape)
        used = shape.fields * span
        matrix = weights.shared[part].reshape(self._side(shape), -1)[:used, :used]
        blocks = matrix.reshape(shape.fields, span, shape.fields, span)
        return blocks[:, : shape.factors, :, : shape.factors]


MODEL = FmFM()


@inline
def cross(buffers: FmFMBuffers, active: ActiveRow, count: int, training: bool) -> float:
    side = len(buffers.mixed)
    span = active.tail
    matrix = at(buffers.shared, 0)
    sums = at(buffers.sums, buffers.counters[1])
    prefetch_all(active)
    clear(sums, side)
    sum_by_field(active, count, sums, _LANES)
    for lane in range(0, side, LINE):
        even, odd = splat(0, LINE), splat(0, LINE)
        for inner in range(0, side, 2):
            as_written()
            even += load(matrix, inner * side + lane, LINE) * load(sums, inner, 1)
            odd += load(matrix, (inner + 1) * side + lane, LINE) * load(sums, inner + 1, 1)
        store(at(buffers.mixed, 0), lane, even + odd)
    pairs = splat(0, _LANES)
    for token in range(count):
        first = span * active.fields[token]
        address = active.addresses[token]
        value = active.values[token]
        squares = splat(0, _LANES)
        for lane in range(0, span, _LANES):
            with_itself = splat(0, _LANES)
            for inner in range(span):
                as_written()
                entries = load(matrix, (first + inner) * side + first + lane, _LANES)
                with_itself += entries * load(address, inner, 1)
            direction = load(at(buffers.mixed, first), lane, _LANES) - with_itself * value
            store(at(buffers.directions, token), lane, direction)
            pairs += load(address, lane, _LANES) * direction * value
            squares += direction * direction
        store(at(active.squares, 0), TAIL * token, quad_sums(squares))
    return HALF * total(pairs)


@inline
def update_factors(
    buffers: FmFMBuffers, active: ActiveRow, count: int, cross_gradient: float, rule: UpdateRule
) -> None:
    side, span, in_batch = len(buffers.mixed), active.tail, buffers.counters[1]
    for token in range(count):
        first, address = span * active.fields[token], active.addresses[token]
        for inner in range(span):
            amount = cross_gradient * active.values[token] ** 2 * load(address, inner, 1)
            for lane in range(0, span, _LANES):
                as_written()
                row = at(buffers.gradient, first + inner)
                self_cross = load(address, lane, _LANES) * amount
                store(row, first + lane, load(row, first + lane, _LANES) - self_cross)
        for lane in range(0, span, _LANES):
            as_written()
            move = load(at(buffers.directions, token), lane, _LANES) * active.steps[token]
            store(address, lane, load(address, lane, _LANES) * active.decays[token] - move)
    for inner in range(side):
        as_written()
        buffers.weighted_sums[inner, in_batch] = cross_gradient * buffers.sums[in_batch, inner]
    if batch_is_full(buffers.counters):  # Add the mini-batch's S Sᵀ in one matrix product.
        for first in range(0, side, ROWS_AT_ONCE):
            for lane in range(0, side, LINE):
                row, left = first, at(buffers.weighted_sums, first)
                for product in multiply(left, MAX_BATCH + 1, buffers.sums, lane, in_batch + 1):
                    target = at(buffers.gradient, row)
                    store(target, lane, load(target, lane, LINE) + product)
                    row += 1
        update_shared(buffers.shared, buffers.gradient, rule.rate)
