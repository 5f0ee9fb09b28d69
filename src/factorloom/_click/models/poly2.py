"""Poly2: the sum over pairs of w_ij x_i x_j, with the weights in one hashed table.

A feature's number changes when the vocabulary grows, so pairs are hashed from keys that move with the features: the
two random numbers that stand where factors would, and are never trained. A pair's slot is the top bits of the product
of its keys, so a table can double by repeating each weight.
"""

from typing import Any, NamedTuple

import numpy as np

from factorloom._click.kernels.active import LINE, ONE, TAIL, Active, Rule, Shape, fetch_next
from factorloom._runtime.kernel import bare_kernel, inline
from factorloom._runtime.memory import aligned_zeros
from factorloom._runtime.simd import as_written, at, load, positive, prefetch, root, splat, store, total

_SLOT_BITS = (12, 24)
_PAIRS_AT_ONCE = 2048
_PACE = np.float32(4)  # A pair's weight learns alone what a factorised model gets from 2k factors.


class Work(NamedTuple):
    weights: np.ndarray
    squares: np.ndarray
    shift: np.uint32  # from a product of keys to a slot
    keys: np.ndarray  # for each token
    slots: np.ndarray  # from here on, for each pair in hand
    products: np.ndarray  # x_i x_j, followed by zeros
    held: np.ndarray  # copies of the weights
    held_squares: np.ndarray


def factor_floats(shape: Shape) -> int:
    return 4


def factor_view(table: np.ndarray, shape: Shape) -> np.ndarray:
    return table[:, :2]


def shared_weights(shape: Shape) -> np.ndarray:
    wanted = 64 * shape.features * max(shape.fields, 8)
    return np.zeros(2 ** int(np.clip(wanted.bit_length(), *_SLOT_BITS)), np.float32)


def work(shape: Shape, shared: np.ndarray, longest_row: int) -> Work:
    size = _PAIRS_AT_ONCE + longest_row + LINE
    products, held, held_squares = (aligned_zeros(size) for _ in range(3))
    held_squares[:] = 1
    keys, slots = np.zeros(longest_row + 1, np.uint32), np.zeros(size, np.uint32)
    return Work(shared[0], shared[1], _shift(shared[0]), keys, slots, products, held, held_squares)


def keys_of(factors: np.ndarray, fields: np.ndarray) -> np.ndarray:
    """The keys of tokens, from their features' two numbers and their fields."""
    keys = np.empty(len(fields), np.uint32)
    _fill_keys(np.ascontiguousarray(factors, np.float32), fields.astype(np.int64), keys)
    return keys


def pair_weights(weights: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The weights of pairs of keys."""
    return weights[(left * right) >> _shift(weights)]


def _shift(weights: np.ndarray) -> np.uint32:
    return np.uint32(33 - len(weights).bit_length())


@inline
def _key(address: int, field: int) -> Any:
    first, second = np.float32(load(address, 0, 1)).view(np.uint32), np.float32(load(address, 1, 1)).view(np.uint32)
    bits = ((np.uint64(first) << np.uint64(32) | np.uint64(second)) + np.uint64(field + 1)) * np.uint64(
        0x9E3779B97F4A7C15
    )
    return np.uint32((bits ^ (bits >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93) >> np.uint64(32) | np.uint64(1))


@bare_kernel
def _fill_keys(factors: np.ndarray, fields: np.ndarray, keys: np.ndarray) -> None:
    for token in range(len(keys)):
        keys[token] = _key(at(factors, token), fields[token])


@inline
def _take_pairs(work: Work, active: Active, token: int, count: int, training: bool) -> tuple[int, int]:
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
def cross(work: Work, active: Active, count: int, training: bool) -> float:
    turn = 0
    while active.upcoming[turn]:
        turn = fetch_next(active.upcoming, turn, active.tail + 1)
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
def descend(work: Work, active: Active, count: int, slope: float, rule: Rule) -> None:
    token, pairs = np.int64(0), count * (count - 1) // 2
    still_in_hand = pairs < _PAIRS_AT_ONCE
    while token < count:
        token, pairs = (count, pairs) if still_in_hand else _take_pairs(work, active, token, count, True)
        for pair in range(np.uint64(pairs)):
            as_written()
            work.held_squares[pair] = work.squares[work.slots[pair]]
        for first in range(0, pairs, LINE):
            as_written()
            gradient = load(at(work.products, first), 0, LINE) * slope
            squares = load(at(work.held_squares, first), 0, LINE) + gradient * gradient
            step = _PACE * rule.rate / root(squares)
            kept = load(at(work.held, first), 0, LINE) * positive(ONE - step * rule.l2)
            store(at(work.held, first), 0, kept - step * gradient)
            store(at(work.held_squares, first), 0, squares)
        for pair in range(np.uint64(pairs)):
            as_written()
            work.weights[work.slots[pair]], work.squares[work.slots[pair]] = work.held[pair], work.held_squares[pair]
