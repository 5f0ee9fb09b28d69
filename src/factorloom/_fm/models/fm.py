"""FM: the sum over pairs of <v_i, v_j> x_i x_j, in O(kn) as ½ (‖Σ v x‖² − Σ ‖v x‖²). With no factors it is linear."""

from typing import ClassVar, NamedTuple

import numpy as np

from factorloom._fm.kernels.active import HALF, TAIL, ZERO, Active, Rule, fetch_all
from factorloom._fm.models.base import Architecture, Shape
from factorloom._runtime.kernel import inline
from factorloom._runtime.memory import aligned_zeros
from factorloom._runtime.simd import as_written, at, load, quad_sums, splat, store, total

_LANES = 8


class FMWork(NamedTuple):
    sums: np.ndarray  # Σ v x


class FM(Architecture):
    keras_layer: ClassVar[str | None] = "FMLayer"
    is_plain_fm = True

    def buffers(self, shape: Shape, shared: np.ndarray, longest_row: int) -> FMWork:
        return FMWork(aligned_zeros(self.factor_floats(shape) + _LANES))


MODEL = FM()


@inline
def cross(work: FMWork, active: Active, count: int, training: bool) -> float:
    fetch_all(active)
    pairs, wide = ZERO, active.tail & -16
    for lane in range(0, wide, 16):
        pairs += _cross_lanes(work, active, count, training, lane, 16)
    if wide < active.tail:
        pairs += _cross_lanes(work, active, count, training, wide, _LANES)
    return HALF * pairs


@inline
def _cross_lanes(
    work: FMWork, active: Active, count: int, training: bool, lane: int, lanes: int
) -> float:
    sums, squares = splat(0, lanes), splat(0, lanes)
    for token in range(count):
        as_written()
        scaled = load(active.addresses[token], lane, lanes) * active.values[token]
        sums += scaled
        squares += scaled * scaled
    store(at(work.sums, 0), lane, sums)
    for token in range(count if training else 0):
        as_written()
        others = sums - load(active.addresses[token], lane, lanes) * active.values[token]
        earlier = load(at(active.squares, 0), TAIL * token, TAIL) if lane else splat(0, TAIL)
        store(at(active.squares, 0), TAIL * token, earlier + quad_sums(others * others))
    return total(sums * sums - squares)


@inline
def descend(work: FMWork, active: Active, count: int, slope: float, rule: Rule) -> None:
    wide = active.tail & -16
    for lane in range(0, wide, 16):
        _descend_lanes(work, active, count, lane, 16)
    if wide < active.tail:
        _descend_lanes(work, active, count, wide, _LANES)


@inline
def _descend_lanes(work: FMWork, active: Active, count: int, lane: int, lanes: int) -> None:
    sums = load(at(work.sums, 0), lane, lanes)
    for token in range(count):
        as_written()
        address, step = active.addresses[token], active.steps[token]
        store(
            address,
            lane,
            load(address, lane, lanes) * (active.keeps[token] + step * active.values[token])
            - sums * step,
        )
