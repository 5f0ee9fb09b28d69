"""The features of the row in hand, and the AdaGrad arithmetic that all models share."""

from typing import NamedTuple

import numpy as np

from factorloom._runtime.kernel import inline
from factorloom._runtime.simd import load, store

# The tail of a feature's row. One accumulator serves all of a feature's factors.
LINEAR, LINEAR_SQUARES, FACTOR_SQUARES, PENALTY = range(4)
TAIL = 4
LINE = 16  # floats in a cache line

ZERO, HALF, ONE = np.float32(0), np.float32(0.5), np.float32(1)


class Shape(NamedTuple):
    """What decides the size of a model."""

    model: str
    features: int
    fields: int
    factors: int
    order: int = 2


class Active(NamedTuple):
    """One thread's view of the current row: its first `count` items are in use."""

    addresses: np.ndarray  # where each feature's row of weights lies
    fields: np.ndarray
    values: np.ndarray
    upcoming: np.ndarray  # rows that the next example needs from main memory, ended by 0, for prefetching
    tail: int  # where the tail starts in a row


def new_active(longest_row: int, tail: int) -> Active:
    addresses, fields, upcoming = (np.zeros(longest_row + LINE, np.int64) for _ in range(3))
    return Active(addresses, fields, np.zeros(longest_row + LINE, np.float32), upcoming, tail)


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


@inline
def factor_step(address: int, tail: int, squares: float, rate: float) -> tuple[float, float]:
    """Add a squared gradient to a feature's accumulator. Its factors should become `keep * v - step * gradient`."""
    accumulated = load(address, tail + FACTOR_SQUARES, 1) + squares
    store(address, tail + FACTOR_SQUARES, accumulated)
    step = rate / np.sqrt(accumulated)
    return max(ZERO, ONE - step * load(address, tail + PENALTY, 1)), step
