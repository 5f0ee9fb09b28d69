"""Poly2: each pair of features has a weight of its own, in one hashed table.

The cross term is the sum over pairs of w_ij x_i x_j.

A feature's number changes when the vocabulary grows, so it cannot be hashed. Each feature has a
*key* instead, made from two random numbers that stand where its factors would and are not trained.
A pair's slot is the top bits of the product of its keys, so the table can double in size by
repeating each weight.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from factorloom._fm.kernels.active import LINE, ONE, TAIL, ActiveRow, UpdateRule, prefetch_all
from factorloom._fm.models.base import Architecture, Crosses, ReadableWeights, Shape
from factorloom._fm.models.graph import GraphTokens, Node
from factorloom._fm.models.tokens import Tokens
from factorloom._runtime.kernel import bare_kernel, inline
from factorloom._runtime.memory import aligned_zeros
from factorloom._runtime.simd import (
    as_written,
    at,
    load,
    prefetch,
    relu,
    splat,
    sqrt,
    store,
    total,
)

_MIN_SLOT_BITS = 12
_MAX_SLOT_BITS = 24
_PAIRS_AT_ONCE = 2048
# Only common features are searched for strong crosses. A pair that never occurred would show the
# weight of another pair in its slot.
_MAX_CANDIDATES = 48
# A pair's weight must learn alone what 2k factors learn together, so it takes longer steps.
_RATE_FACTOR = np.float32(4)


class Poly2Buffers(NamedTuple):
    weights: np.ndarray  # the hashed table
    squares: np.ndarray  # its accumulators
    shift: np.uint32  # It turns a product of keys into a slot.
    keys: np.ndarray  # for each token
    # The rest have an entry for each pair that `_load_pairs` has loaded.
    slots: np.ndarray
    products: np.ndarray  # x_i x_j, followed by zeros
    pair_weights: np.ndarray
    pair_squares: np.ndarray


class Poly2(Architecture):
    has_factors = False
    is_pairwise = False
    on_spark = False
    can_be_quantised = False
    other_shared_sizes = tuple(2**bits for bits in range(_MIN_SLOT_BITS, _MAX_SLOT_BITS + 1))

    def has_crosses(self, factors: int | None) -> bool:
        return True

    def work(self, shape: Shape) -> int:
        return 4 * shape.fields

    def factor_floats(self, shape: Shape) -> int:
        return 4

    def factor_view(self, table: np.ndarray, shape: Shape) -> np.ndarray:
        return table[:, :2]

    def shared_weights(self, shape: Shape) -> np.ndarray:
        wanted_slots = 64 * shape.features * max(shape.fields, 8)
        bits = min(max(wanted_slots.bit_length(), _MIN_SLOT_BITS), _MAX_SLOT_BITS)
        return np.zeros(2**bits, np.float32)

    def buffers(self, shape: Shape, shared: np.ndarray, longest_row: int) -> Poly2Buffers:
        size = _PAIRS_AT_ONCE + longest_row + LINE
        pair_squares = aligned_zeros(size)
        pair_squares[:] = 1  # Unused lanes are computed too, and must not divide by zero.
        return Poly2Buffers(
            weights=shared[0],
            squares=shared[1],
            shift=_shift(shared[0]),
            keys=np.zeros(longest_row + 1, np.uint32),
            slots=np.zeros(size, np.uint32),
            products=aligned_zeros(size),
            pair_weights=aligned_zeros(size),
            pair_squares=pair_squares,
        )

    def copy_shared(self, weights: ReadableWeights, earlier: ReadableWeights) -> None:
        growth = max(1, weights.shared.shape[1] // earlier.shared.shape[1])
        weights.shared = np.repeat(earlier.shared, growth, axis=1)

    def shrink(self, weights: ReadableWeights, factor: float) -> None:
        weights.shared[0] *= factor

    def pairs(self, weights: ReadableWeights, tokens: Tokens) -> np.ndarray:
        """Each round takes the pairs a given gap apart, so memory grows only with the tokens."""
        rows = tokens.rows
        keys = keys_of(weights.factors[rows.features], tokens.fields)
        row_ends = rows.starts[tokens.row_numbers + 1]
        pairs = np.zeros((rows.size, tokens.width, tokens.width))
        left = np.arange(len(keys))
        for gap in range(1, int(rows.lengths.max())):
            left = left[left + gap < row_ends[left]]
            right = left + gap
            pair_weights = _pair_weights(weights, keys[left], keys[right])
            cells = (tokens.row_numbers[left], tokens.slots[left], tokens.slots[right])
            np.add.at(pairs, cells, pair_weights * tokens.values[left] * tokens.values[right])
        off_diagonal = 1 - np.eye(tokens.width)
        return pairs + pairs.transpose(0, 2, 1) * off_diagonal

    def crosses(
        self,
        members: Sequence[ReadableWeights],
        first: np.ndarray,
        second: np.ndarray,
        field: int,
        other: int,
    ) -> Crosses:
        weights = members[0]
        first = _most_used(weights, first)
        second = _most_used(weights, second)
        left = keys_of(weights.factors[first], np.full(len(first), field))
        right = keys_of(weights.factors[second], np.full(len(second), other))
        return first, second, weights.cross_scale * _pair_weights(weights, left[:, None], right)

    def cross_graph(self, weights: ReadableWeights, tokens: GraphTokens) -> Node:
        table = weights.shared[0]

        def pair_weights(left: Node, right: Node) -> Node:
            # The product of two keys is taken in 16-bit halves, so that int64 holds it.
            low = left % 2**16 * right
            high = left / 2**16 * right % 2**16 * 2**16
            slots = (low + high) % 2**32 / 2 ** int(_shift(table))
            return slots.look_up(table)

        feature_keys = keys_of(weights.factors, tokens.feature_fields).astype(np.int64)
        return tokens.pair_sums(tokens.features.look_up(feature_keys), pair_weights)


MODEL = Poly2()


def keys_of(factors: np.ndarray, fields: np.ndarray) -> np.ndarray:
    """Return the keys of tokens, from their features' two random numbers and their fields."""
    keys = np.empty(len(fields), np.uint32)
    _fill_keys(np.ascontiguousarray(factors, np.float32), fields.astype(np.int64), keys)
    return keys


def _most_used(weights: ReadableWeights, features: np.ndarray) -> np.ndarray:
    """Return the trained features with the largest accumulators, and then the largest weights."""
    is_trained = (weights.linear[features] != 0) | (weights.squares[features, 0] > 1)
    features = features[is_trained]
    order = np.lexsort((-np.abs(weights.linear[features]), -weights.squares[features, 0]))
    return features[order[:_MAX_CANDIDATES]]


def _pair_weights(weights: ReadableWeights, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return weights.shared[0, (left * right) >> _shift(weights.shared[0])]


def _shift(table: np.ndarray) -> np.uint32:
    """Return how far to shift a 32-bit hash right, to leave a slot of this table."""
    return np.uint32(33 - len(table).bit_length())


@inline
def _key(address: int, field: int) -> Any:
    """Hash a feature's two random numbers and its field to an odd 32-bit key."""
    first = np.float32(load(address, 0, 1)).view(np.uint32)
    second = np.float32(load(address, 1, 1)).view(np.uint32)
    bits = np.uint64(first) << np.uint64(32) | np.uint64(second)
    bits = (bits + np.uint64(field + 1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    return np.uint32(bits >> np.uint64(32) | np.uint64(1))


@bare_kernel
def _fill_keys(factors: np.ndarray, fields: np.ndarray, keys: np.ndarray) -> None:
    for token in range(len(keys)):
        keys[token] = _key(at(factors, token), fields[token])


@inline
def _load_pairs(
    buffers: Poly2Buffers, active: ActiveRow, token: int, count: int, training: bool
) -> tuple[int, int]:
    """Load the pairs of each token, from `token` on, with the tokens before it.

    It stops when the buffers are full, and returns the next token and the number of pairs. All the
    weights are prefetched before any is read, so that their cache misses overlap.
    """
    pairs = 0
    while token < count and pairs < _PAIRS_AT_ONCE:
        key, value = buffers.keys[token], active.values[token]
        for other in range(0, token, LINE):
            as_written()
            products = load(at(active.values, other), 0, LINE) * value
            store(at(buffers.products, pairs), other, products)
        for earlier in range(np.uint64(token)):
            as_written()
            slot = np.uint32(key * buffers.keys[earlier]) >> buffers.shift
            buffers.slots[np.uint64(pairs) + earlier] = slot
            prefetch(at(buffers.weights, slot), 0)
            if training:
                prefetch(at(buffers.squares, slot), 0)
        pairs, token = pairs + token, token + 1
    store(at(buffers.products, pairs), 0, splat(0, LINE))
    for pair in range(np.uint64(pairs)):
        as_written()
        buffers.pair_weights[pair] = buffers.weights[buffers.slots[pair]]
    return token, pairs


@inline
def cross(buffers: Poly2Buffers, active: ActiveRow, count: int, training: bool) -> float:
    prefetch_all(active)
    for position in range(count):
        as_written()
        buffers.keys[position] = _key(active.addresses[position], active.fields[position])
        store(at(active.squares, position), 0, splat(0, TAIL))
    sums, token = splat(0, LINE), np.int64(0)
    while token < count:
        token, pairs = _load_pairs(buffers, active, token, count, training)
        for pair in range(0, pairs, LINE):
            as_written()
            weights = load(at(buffers.pair_weights, pair), 0, LINE)
            sums += weights * load(at(buffers.products, pair), 0, LINE)
    return total(sums)


@inline
def update_factors(
    buffers: Poly2Buffers, active: ActiveRow, count: int, cross_gradient: float, rule: UpdateRule
) -> None:
    token, pairs = np.int64(0), count * (count - 1) // 2
    still_loaded = pairs < _PAIRS_AT_ONCE
    while token < count:
        if still_loaded:  # `cross` has just loaded them all.
            token = count
        else:
            token, pairs = _load_pairs(buffers, active, token, count, True)
        for pair in range(np.uint64(pairs)):
            as_written()
            buffers.pair_squares[pair] = buffers.squares[buffers.slots[pair]]
        for first in range(0, pairs, LINE):
            as_written()
            gradient = load(at(buffers.products, first), 0, LINE) * cross_gradient
            squares = load(at(buffers.pair_squares, first), 0, LINE) + gradient * gradient
            step = _RATE_FACTOR * rule.rate / sqrt(squares)
            kept = load(at(buffers.pair_weights, first), 0, LINE) * relu(ONE - step * rule.l2)
            store(at(buffers.pair_weights, first), 0, kept - step * gradient)
            store(at(buffers.pair_squares, first), 0, squares)
        for pair in range(np.uint64(pairs)):
            as_written()
            buffers.weights[buffers.slots[pair]] = buffers.pair_weights[pair]
            buffers.squares[buffers.slots[pair]] = buffers.pair_squares[pair]
