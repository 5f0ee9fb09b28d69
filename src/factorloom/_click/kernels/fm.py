"""FM: the sum over pairs of <v_i, v_j> x_i x_j, in O(kn) as ½ (‖Σ v x‖² − Σ ‖v x‖²). With no factors it is linear."""

from typing import NamedTuple

import numpy as np

from factorloom._click.kernels.active import HALF, LINE, Active, Shape, factor_step, round_up
from factorloom._runtime.kernel import inline
from factorloom._runtime.memory import aligned_zeros
from factorloom._runtime.simd import at, load, prefetch, splat, store, total

_LANES = 8


class Work(NamedTuple):
    sums: np.ndarray  # Σ v x
    per_factor: np.float32


def factor_floats(shape: Shape) -> int:
    return round_up(shape.factors, _LANES)


def factor_view(table: np.ndarray, shape: Shape) -> np.ndarray:
    return table[:, : shape.factors]


def shared_weights(shape: Shape) -> np.ndarray:
    return np.zeros(0, np.float32)


def work(shape: Shape, shared: np.ndarray, longest_row: int) -> Work:
    return Work(aligned_zeros(factor_floats(shape) + _LANES), np.float32(1 / max(1, shape.factors)))


@inline
def cross(work: Work, active: Active, count: int, training: bool) -> float:
    for address in active.upcoming:
        if address == 0:
            break
        for line in range(0, active.tail + 1, LINE):
            prefetch(address, line)
    pairs = splat(0, _LANES)
    for lane in range(0, active.tail, _LANES):
        sums, squares = splat(0, _LANES), splat(0, _LANES)
        for token in range(count):
            scaled = load(active.addresses[token], lane, _LANES) * active.values[token]
            sums += scaled
            squares += scaled * scaled
        store(at(work.sums, 0), lane, sums)
        pairs += sums * sums - squares
    return HALF * total(pairs)


@inline
def descend(work: Work, active: Active, count: int, slope: float, rate: float) -> None:
    sums = at(work.sums, 0)
    for token in range(count if active.tail else 0):
        address, value = active.addresses[token], active.values[token]
        squares = splat(0, _LANES)
        for lane in range(0, active.tail, _LANES):
            others = load(sums, lane, _LANES) - load(address, lane, _LANES) * value
            squares += others * others
        pull = slope * value
        keep, step = factor_step(address, active.tail, pull * pull * work.per_factor * total(squares), rate)
        step *= pull
        for lane in range(0, active.tail, _LANES):
            moved = load(address, lane, _LANES) * (keep + step * value) - load(sums, lane, _LANES) * step
            store(address, lane, moved)
