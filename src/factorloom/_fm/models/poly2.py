"""Poly2: the sum over pairs of w_ij x_i x_j, with the weights in one hashed table.

A feature's number changes when the vocabulary grows, so pairs are hashed from keys that move with the features: the
two random numbers that stand where factors would, and are never trained. A pair's slot is the top bits of the product
of its keys, so a table can double by repeating each weight.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from factorloom._fm.kernels.active import LINE, ONE, TAIL, Active, Rule, fetch_all
from factorloom._fm.models.base import Architecture, Crosses, Learnt, Shape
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

_SLOT_BITS = (12, 24)
_PAIRS_AT_ONCE = 2048
_CANDIDATES = (
    48  # Few, as pairs that never met would show the weights of those that share their slots.
)
_PACE = np.float32(4)  # A pair's weight learns alone what a factorised model gets from 2k factors.


class Poly2Work(NamedTuple):
    weights: np.ndarray
    squares: np.ndarray
    shift: np.uint32  # from a product of keys to a slot
    keys: np.ndarray  # for each token
    slots: np.ndarray  # from here on, for each pair in hand
    products: np.ndarray  # x_i x_j, followed by zeros
    held: np.ndarray  # copies of the weights
    held_squares: np.ndarray


class Poly2(Architecture):
    has_factors = is_pairwise = on_spark = can_be_rounded = False
    other_shared_sizes = tuple(2**bits for bits in range(_SLOT_BITS[0], _SLOT_BITS[1] + 1))

    def has_crosses(self, factors: int | None) -> bool:
        return True

    def work(self, shape: Shape) -> int:
        return 4 * shape.fields

    def factor_floats(self, shape: Shape) -> int:
        return 4

    def factor_view(self, table: np.ndarray, shape: Shape) -> np.ndarray:
        return table[:, :2]

    def shared_weights(self, shape: Shape) -> np.ndarray:
        wanted = 64 * shape.features * max(shape.fields, 8)
        return np.zeros(2 ** int(np.clip(wanted.bit_length(), *_SLOT_BITS)), np.float32)

    def buffers(self, shape: Shape, shared: np.ndarray, longest_row: int) -> Poly2Work:
        size = _PAIRS_AT_ONCE + longest_row + LINE
        products, held, held_squares = (aligned_zeros(size) for _ in range(3))
        held_squares[:] = 1
        keys, slots = np.zeros(longest_row + 1, np.uint32), np.zeros(size, np.uint32)
        return Poly2Work(
            shared[0], shared[1], _shift(shared[0]), keys, slots, products, held, held_squares
        )

    def inherit(self, weights: Learnt, earlier: Learnt) -> None:
        weights.shared = np.repeat(
            earlier.shared, max(1, weights.shared.shape[1] // earlier.shared.shape[1]), axis=1
        )

    def cross_graph(self, weights: Learnt, tokens: GraphTokens) -> Node:
        def pair_weights(left: Node, right: Node) -> Node:
            # The product of two keys is taken in halves, so that int64 holds it.
            products = (left % 2**16 * right + left / 2**16 * right % 2**16 * 2**16) % 2**32
            return (products / 2 ** int(_shift(weights.shared[0]))).look_up(weights.shared[0])

        keys = tokens.features.look_up(
            keys_of(weights.factors, tokens.feature_fields).astype(np.int64)
        )
        return tokens.pair_sums(keys, pair_weights)

    def shrink(self, weights: Learnt, share: float) -> None:
        weights.shared[0] *= share

    def pairs(self, weights: Learnt, tokens: Tokens) -> np.ndarray:
        rows, slots, values = tokens.rows, tokens.slots, tokens.values
        keys = keys_of(weights.factors[rows.features], tokens.fields)
        pairs, following = (
            np.zeros((rows.size, tokens.width, tokens.width)),
            rows.starts[tokens.owners + 1],
        )
        left = np.arange(len(keys))
        for gap in range(1, int(rows.lengths.max())):
            left = left[left + gap < following[left]]
            right = left + gap
            amounts = _pair_weights(weights, keys[left], keys[right]) * values[left] * values[right]
            np.add.at(pairs, (tokens.owners[left], slots[left], slots[right]), amounts)
        return pairs + pairs.transpose(0, 2, 1) * (1 - np.eye(tokens.width))

    def crosses(
        self,
        members: Sequence[Learnt],
        first: np.ndarray,
        second: np.ndarray,
        field: int,
        other: int,
    ) -> Crosses:
        """The candidates are the most used features, as their accumulators show, or else those of largest weight."""
        weights = members[0]

        def most_used(features: np.ndarray) -> np.ndarray:
            features = features[
                (weights.linear[features] != 0) | (weights.squares[features, 0] > 1)
            ]
            return features[
                np.lexsort((-np.abs(weights.linear[features]), -weights.squares[features, 0]))
            ][:_CANDIDATES]

        first, second = most_used(first), most_used(second)
        left = keys_of(weights.factors[first], np.full(len(first), field))
        right = keys_of(weights.factors[second], np.full(len(second), other))
        return first, second, weights.cross_scale * _pair_weights(weights, left[:, None], right)


MODEL = Poly2()


def keys_of(factors: np.ndarray, fields: np.ndarray) -> np.ndarray:
    """The keys of tokens, from their features' two numbers and their fields."""
    keys = np.empty(len(fields), np.uint32)
    _fill_keys(np.ascontiguousarray(factors, np.float32), fields.astype(np.int64), keys)
    return keys


def _pair_weights(weights: Learnt, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return weights.shared[0, (left * right) >> _shift(weights.shared[0])]


def _shift(weights: np.ndarray) -> np.uint32:
    return np.uint32(33 - len(weights).bit_length())


@inline
def _key(address: int, field: int) -> Any:
    first, second = (
        np.float32(load(address, 0, 1)).view(np.uint32),
        np.float32(load(address, 1, 1)).view(np.uint32),
    )
    bits = (
        (np.uint64(first) << np.uint64(32) | np.uint64(second)) + np.uint64(field + 1)
    ) * np.uint64(0x9E3779B97F4A7C15)
    return np.uint32(
        (bits ^ (bits >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93) >> np.uint64(32)
        | np.uint64(1)
    )


@bare_kernel
def _fill_keys(factors: np.ndarray, fields: np.ndarray, keys: np.ndarray) -> None:
    for token in range(len(keys)):
        keys[token] = _key(at(factors, token), fields[token])


@inline
def _take_pairs(
    work: Poly2Work, active: Active, token: int, count: int, training: bool
) -> tuple[int, int]:
    """Take in hand the pairs of each token from `token` on with those before it, until the buffers are full.

    Gives the next token and the number of pairs. Every weight is asked for before any is read, so the misses overlap.
    """
    pairs = 0
    while token < count and pairs < _PAIRS_AT_ONCE:
        key, value = work.keys[token], active.values[token]
        for other in range(0, token, LINE):
            as_written()
            store(at(work.products, pairs), other, load(at(active.values, other), 0, LINE) * value)
        for earlier in range(np.uint64(token)):
            as_written()
            slot = np.uint32(key * work.keys[earlier]) >> work.shift
            work.slots[np.uint64(pairs) + earlier] = slot
            prefetch(at(work.weights, slot), 0)
            if training:
                prefetch(at(work.squares, slot), 0)
        pairs, token = pairs + token, token + 1
    store(at(work.products, pairs), 0, splat(0, LINE))
    for pair in range(np.uint64(pairs)):
        as_written()
        work.held[pair] = work.weights[work.slots[pair]]
    return token, pairs


@inline
def cross(work: Poly2Work, active: Active, count: int, training: bool) -> float:
    fetch_all(active)
    for each in range(count):
        as_written()
        work.keys[each] = _key(active.addresses[each], active.fields[each])
        store(at(active.squares, each), 0, splat(0, TAIL))
    sums, token = splat(0, LINE), np.int64(0)
    while token < count:
        token, pairs = _take_pairs(work, active, token, count, training)
        for pair in range(0, pairs, LINE):
            as_written()
            sums += load(at(work.held, pair), 0, LINE) * load(at(work.products, pair), 0, LINE)
    return total(sums)


@inline
def descend(work: Poly2Work, active: Active, count: int, slope: float, rule: Rule) -> None:
    token, pairs = np.int64(0), count * (count - 1) // 2
    still_in_hand = pairs < _PAIRS_AT_ONCE
    while token < count:
        token, pairs = (
            (count, pairs) if still_in_hand else _take_pairs(work, active, token, count, True)
        )
        for pair in range(np.uint64(pairs)):
            as_written()
            work.held_squares[pair] = work.squares[work.slots[pair]]
        for first in range(0, pairs, LINE):
            as_written()
            gradient = load(at(work.products, first), 0, LINE) * slope
            squares = load(at(work.held_squares, first), 0, LINE) + gradient * gradient
            step = _PACE * rule.rate / sqrt(squares)
            kept = load(at(work.held, first), 0, LINE) * relu(ONE - step * rule.l2)
            store(at(work.held, first), 0, kept - step * gradient)
            store(at(work.held_squares, first), 0, squares)
        for pair in range(np.uint64(pairs)):
            as_written()
            work.weights[work.slots[pair]], work.squares[work.slots[pair]] = (
                work.held[pair],
                work.held_squares[pair],
            )
