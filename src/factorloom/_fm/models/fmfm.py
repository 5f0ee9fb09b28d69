"""FmFM (Sun et al. 2021): the sum over pairs of <v_i M_field(i),field(j), v_j> x_i x_j, with M_gf = M_fgᵀ.

The matrices are the blocks of one symmetric matrix W. With S the fields' sums Σ v x end to end, the cross term is
½ (Sᵀ W S less each feature with itself), and the gradient of W is S Sᵀ less the same.
"""

from typing import NamedTuple

import numpy as np

from factorloom._fm.kernels.active import HALF, LINE, TAIL, Active, Rule, fetch_all, round_up
from factorloom._fm.kernels.matrices import (
    AT_ONCE,
    MOST_GATHERED,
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

_LANES = 8


class FmFMWork(NamedTuple):
    shared: np.ndarray  # W by rows, over its accumulators
    gradient: np.ndarray  # of W, since the last step
    clock: np.ndarray
    sums: np.ndarray  # S, for each row gathered
    sloped: np.ndarray  # the same turned, and times each row's slope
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
        span, side = self.factor_floats(shape), self._side(shape)
        require_memory(
            24 * side**2, f"fmfm on {shape.fields:,} fields", "use `model='fwfm'`, or fewer factors"
        )
        identities = np.tile(np.diag(np.arange(span) < shape.factors), (shape.fields, shape.fields))
        return np.pad(identities, (0, side - len(identities))).astype(np.float32).ravel()

    def buffers(self, shape: Shape, shared: np.ndarray, longest_row: int) -> FmFMWork:
        side, rows = self._side(shape), MOST_GATHERED + 1
        gathered = (
            aligned_zeros(side, side),
            np.zeros(2, np.int64),
            aligned_zeros(rows, side),
            aligned_zeros(side, rows),
        )
        return FmFMWork(
            shared,
            *gathered,
            aligned_zeros(side),
            aligned_zeros(longest_row + 1, self.factor_floats(shape)),
        )

    def pairs(self, weights: Learnt, tokens: Tokens) -> np.ndarray:
        vectors, matrices = (
            weights.factors[tokens.rows.features] * tokens.values[:, None],
            self._matrices(weights),
        )
        sums, own = tokens.by_slot(vectors), np.einsum("fafb->fab", matrices)[tokens.fields]
        products = np.einsum(
            "frgb,rgb->rfg",
            np.stack(
                [np.tensordot(*pair, 1) for pair in zip(sums.swapaxes(0, 1), matrices, strict=True)]
            ),
            sums,
        )
        return tokens.with_own_pairs(products, np.einsum("ta,tab,tb->t", vectors, own, vectors))

    def inherit(self, weights: Learnt, earlier: Learnt) -> None:
        for part in range(2):
            new, old = (self._matrices(each, part) for each in (weights, earlier))
            new[: len(old), :, : len(old)] = old

    def ordered_pairs_graph(self, weights: Learnt, sums: Node) -> Node:
        side = weights.shape.fields * weights.shape.factors
        flat = sums.reshape(0, side)
        return (flat @ self._matrices(weights).reshape(side, side) * flat).sum(1)

    def projected(self, weights: Learnt, vectors: np.ndarray, field: int, other: int) -> np.ndarray:
        return vectors @ self._matrices(weights)[field, :, other]

    def context_vectors(self, weights: Learnt, sums: np.ndarray, fields: np.ndarray) -> np.ndarray:
        return np.tensordot(sums, self._matrices(weights)[fields], 2)

    def _side(self, shape: Shape) -> int:
        return round_up(shape.fields * self.factor_floats(shape), LINE)

    def _matrices(self, weights: Learnt, part: int = 0) -> np.ndarray:
        """A view of W, or of its accumulators: fields × k × fields × k."""
        shape, span = weights.shape, self.factor_floats(weights.shape)
        used = weights.shared[part].reshape(self._side(shape), -1)[
            : shape.fields * span, : shape.fields * span
        ]
        return used.reshape(shape.fields, span, shape.fields, span)[
            :, : shape.factors, :, : shape.factors
        ]


MODEL = FmFM()


@inline
def cross(work: FmFMWork, active: Active, count: int, training: bool) -> float:
    side, span, matrix, sums = (
        len(work.mixed),
        active.tail,
        at(work.shared, 0),
        at(work.sums, work.clock[1]),
    )
    fetch_all(active)
    clear(sums, side)
    sum_by_field(active, count, sums, _LANES)
    for lane in range(0, side, LINE):
        even, odd = splat(0, LINE), splat(0, LINE)
        for inner in range(0, side, 2):
            as_written()
            even += load(matrix, inner * side + lane, LINE) * load(sums, inner, 1)
            odd += load(matrix, (inner + 1) * side + lane, LINE) * load(sums, inner + 1, 1)
        store(at(work.mixed, 0), lane, even + odd)
    pairs = splat(0, _LANES)
    for token in range(count):
        first, address, value = (
            span * active.fields[token],
            active.addresses[token],
            active.values[token],
        )
        squares = splat(0, _LANES)
        for lane in range(0, span, _LANES):
            itself = splat(0, _LANES)
            for inner in range(span):
                as_written()
                itself += load(matrix, (first + inner) * side + first + lane, _LANES) * load(
                    address, inner, 1
                )
            direction = load(at(work.mixed, first), lane, _LANES) - itself * value
            store(at(work.directions, token), lane, direction)
            pairs += load(address, lane, _LANES) * direction * value
            squares += direction * direction
        store(at(active.squares, 0), TAIL * token, quad_sums(squares))
    return HALF * total(pairs)


@inline
def descend(work: FmFMWork, active: Active, count: int, slope: float, rule: Rule) -> None:
    side, span, gathered = len(work.mixed), active.tail, work.clock[1]
    for token in range(count):
        first, address = span * active.fields[token], active.addresses[token]
        for inner in range(span):
            amount = slope * active.values[token] ** 2 * load(address, inner, 1)
            for lane in range(0, span, _LANES):
                as_written()
                row = at(work.gradient, first + inner)
                store(
                    row,
                    first + lane,
                    load(row, first + lane, _LANES) - load(address, lane, _LANES) * amount,
                )
        for lane in range(0, span, _LANES):
            as_written()
            move = load(at(work.directions, token), lane, _LANES) * active.steps[token]
            store(address, lane, load(address, lane, _LANES) * active.keeps[token] - move)
    for inner in range(side):
        as_written()
        work.sloped[inner, gathered] = slope * work.sums[gathered, inner]
    if is_due(work.clock):
        for first in range(0, side, AT_ONCE):
            for lane in range(0, side, LINE):
                row = first
                for product in multiply(
                    at(work.sloped, first), MOST_GATHERED + 1, work.sums, lane, gathered + 1
                ):
                    store(
                        at(work.gradient, row),
                        lane,
                        load(at(work.gradient, row), lane, LINE) + product,
                    )
                    row += 1
        step_shared(work.shared, work.gradient, rule.rate)
