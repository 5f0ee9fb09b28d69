"""Each thread's private copies of the most frequent features' rows.

Threads update the weights without locks, as in Hogwild. A row that most examples use would travel
between the cores' caches at every step. So each thread works on its own copy of such a *hot* row,
and adds its changes to the shared row every so often. The interval grows as AdaGrad's step shrinks,
which keeps the sum of the unmerged changes small.
"""

from typing import NamedTuple

import numpy as np

from factorloom._fm.kernels.active import LINE, LINEAR_SQUARES, TAIL, ActiveRow
from factorloom._runtime.kernel import inline
from factorloom._runtime.memory import aligned_zeros
from factorloom._runtime.simd import as_written, at, load, select, store
from factorloom._runtime.simd16 import short_add, short_subtract

_LONGEST_INTERVAL = 256


class HotRows(NamedTuple):
    slots: np.ndarray  # for each feature, its slot, or 0 if it is not hot
    features: np.ndarray  # for each slot, its feature
    uses_left: np.ndarray  # before the copy is merged; 0 when there is no copy
    copies: np.ndarray
    originals: np.ndarray  # the copies as they were when they were taken
    interval_scale: np.float32  # The interval is this times the root of the row's accumulator.


def new_hot_rows(
    slots: np.ndarray, features: np.ndarray, width: int, interval_scale: float
) -> HotRows:
    copies = aligned_zeros(len(features), width)
    originals = aligned_zeros(len(features), width)
    uses_left = np.zeros(len(features), np.int32)
    uses_left[:1] = 2  # Slot 0 stands for all other features, and is never merged.
    return HotRows(slots, features, uses_left, copies, originals, np.float32(interval_scale))


@inline
def _merge(hot: HotRows, table: np.ndarray, active: ActiveRow, slot: int, changed: bool) -> None:
    """Add this thread's changes to the shared row, and take a fresh copy."""
    shared = at(table, hot.features[slot])
    copy = at(hot.copies, slot)
    original = at(hot.originals, slot)
    for lane in range(0, active.integer_lanes, LINE):
        as_written()
        integers = load(shared, lane, LINE)
        if changed:
            change = short_subtract(load(copy, lane, LINE), load(original, lane, LINE))
            integers = short_add(integers, change)
            store(shared, lane, integers)
        store(copy, lane, integers)
        store(original, lane, integers)
    for lane in range(active.tail if active.integer_lanes else 0, active.tail + TAIL, TAIL):
        as_written()
        merged = load(shared, lane, TAIL)
        if changed:
            merged += load(copy, lane, TAIL) - load(original, lane, TAIL)
            store(shared, lane, merged)
        store(copy, lane, merged)
        store(original, lane, merged)


@inline
def address_of(hot: HotRows, table: np.ndarray, feature: int) -> int:
    """Return the address of this thread's copy of a row, or else of the shared row.

    A branch here would be mispredicted several times in each example.
    """
    slot = hot.slots[feature]
    return select(slot != 0, at(hot.copies, slot), at(table, feature))


@inline
def use_row(hot: HotRows, table: np.ndarray, active: ActiveRow, feature: int) -> int:
    """Count a use of a row, merge its copy if that is due, and return its address."""
    slot = hot.slots[feature]
    left = hot.uses_left[slot]
    if left <= 1:
        _merge(hot, table, active, slot, left == 1)
        squares = load(at(hot.copies, slot), active.tail + LINEAR_SQUARES, 1)
        interval = hot.interval_scale * np.sqrt(squares)
        left = np.int32(3 + interval if interval < _LONGEST_INTERVAL else _LONGEST_INTERVAL)
    hot.uses_left[slot] = left - np.int32(slot != 0)
    return address_of(hot, table, feature)


@inline
def merge_all(hot: HotRows, table: np.ndarray, active: ActiveRow) -> None:
    """Add all of this thread's remaining changes to the shared rows."""
    for slot in range(1, len(hot.features)):
        if hot.uses_left[slot]:
            _merge(hot, table, active, slot, True)
            hot.uses_left[slot] = 0
