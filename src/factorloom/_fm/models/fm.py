"""FM (Rendle 2010): the cross term is the sum over pairs of <v_i, v_j> x_i x_j.

It is computed in O(kn) as ½ (‖Σ v x‖² − Σ ‖v x‖²). With no factors, the model is linear.
"""

from typing import ClassVar, NamedTuple

import numpy as np

from factorloom._fm.kernels.active import HALF, TAIL, ZERO, ActiveRow, UpdateRule, prefetch_all
from factorloom._fm.models.base import Architecture, Shape
from factorloom._runtime.kernel import inline
from factorloom._runtime.memory import aligned_zeros
from factorloom._runtime.simd import as_written, at, load, quad_sums, splat, store, total

_LANES = 8


class FMBuffers(NamedTuple):
    sums: np.ndarray  # Σ v x


class FM(Architecture):
    keras_layer: ClassVar[str | None] = "FMLayer"
    is_plain_fm = True

    def buffers(self, shape: Shape, shared: np.ndarray, longest_row: int) -> FMBuffers:
        return FMBuffers(aligned_zeros(self.factor_floats(shape) + _LANES))


MODEL = FM()


@inline
def cross(buffers: FMBuffers, active: ActiveRow, count: int, training: bool) -> float:
    """Take the factors sixteen at a time, and then any last eight."""
    prefetch_all(active)
    pairs, wide = ZERO, active.tail & -16
    for lane in range(0, wide, 16):
        pairs += _cross_lanes(buffers, active, count, training, lane, 16)
    if wide < active.tail:
        pairs += _cross_lanes(buffers, active, count, training, wide, _LANES)
    return HALF * pairs


@inline
def _cross_lanes(
    buffers: FMBuffers, active: ActiveRow, count: int, training: bool, lane: int, lanes: int
) -> float:
    """Return ‖Σ v x‖² − Σ ‖v x‖² over some factors. A token's direction is the others' sum."""
    sums, squares = splat(0, lanes), splat(0, lanes)
    for token in range(count):
        as_written()
        scaled = load(active.addresses[token], lane, lanes) * active.values[token]
        sums += scaled
        squares += scaled * scaled
    store(at(buffers.sums, 0), lane, sums)
    for token in range(count if training else 0):
        as_written()
        others = sums - load(active.addresses[token], lane, lanes) * active.values[token]
        earlier = load(at(active.squares, 0), TAIL * token, TAIL) if lane else splat(0, TAIL)
        store(at(active.squares, 0), TAIL * token, earlier + quad_sums(others * others))
    return total(sums * sums - squares)


@inline
def update_factors(
    buffers: FMBuffers, active: ActiveRow, count: int, cross_gradient: float, rule: UpdateRule
) -> None:
    wide = active.tail & -16
    for lane in range(0, wide, 16):
        _update_lanes(buffers, active, count, lane, 16)
    if wide < active.tail:
        _update_lanes(buffers, active, count, wide, _LANES)


@inline
def _update_lanes(buffers: FMBuffers, active: ActiveRow, count: int, lane: int, lanes: int) -> None:
    sums = load(at(buffers.sums, 0), lane, lanes)
    for token in range(count):
        as_written()
        address, step = active.addresses[token], active.steps[token]
        # The direction is the sum less the token's own v x, which is folded into the multiplier.
        multiplier = active.decays[token] + step * active.values[token]
        store(address, lane, load(address, lane, lanes) * multiplier - sums * step)
