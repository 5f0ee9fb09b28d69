"""A compiled hash table that numbers 64-bit keys in order of first sight."""

import numpy as np

from factorloom._runtime.kernel import bare_kernel, inline
from factorloom._runtime.simd import at, prefetch

ABSENT = np.uint32(2**32 - 1)
_LOOK_AHEAD = 16


class Interner:
    def __init__(self) -> None:
        self.size = 0
        self._slots = np.zeros(
            (1024, 2), np.uint64
        )  # A key, and its code plus one. At most half are in use.

    def add(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The code of each key, and the positions at which new keys first stand."""
        codes, firsts = np.empty(len(keys), np.uint32), np.empty(len(keys), np.int64)
        keys, known, done = np.require(keys, np.uint64, "CW"), self.size, 0
        while True:
            done, self.size = _add(
                self._slots, self.size, keys, done, codes, firsts[self.size - known :]
            )
            if done == len(keys):
                return codes, firsts[: self.size - known].copy()
            grown = np.zeros(
                (4 * len(self._slots) if self.size < 2**18 else 2 * len(self._slots), 2), np.uint64
            )
            _move(self._slots, grown)
            self._slots = grown

    def find(self, keys: np.ndarray) -> np.ndarray:
        """The code of each key, or ABSENT. Several threads may call this at once."""
        codes = np.empty(len(keys), np.uint32)
        _find(self._slots, np.require(keys, np.uint64, "CW"), codes)
        return codes


@inline
def _home(slots: np.ndarray, key: int) -> int:
    mixed = (key ^ (key >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return (mixed >> np.uint64(32)) & np.uint64(len(slots) - 1)


@inline
def _slot_of(slots: np.ndarray, key: int) -> int:
    slot = _home(slots, key)
    while slots[slot, 0] != key and slots[slot, 1] != 0:
        slot = (slot + np.uint64(1)) & np.uint64(len(slots) - 1)
    return slot


@bare_kernel
def _add(
    slots: np.ndarray,
    size: int,
    keys: np.ndarray,
    start: int,
    codes: np.ndarray,
    firsts: np.ndarray,
) -> tuple[int, int]:
    """Stops early when the table is half full."""
    known = size
    for position in range(start, len(keys)):
        prefetch(at(slots, _home(slots, keys[min(position + _LOOK_AHEAD, len(keys) - 1)])), 0)
        slot = _slot_of(slots, keys[position])
        if slots[slot, 1] == 0:
            if 2 * size >= len(slots):
                return position, size
            firsts[size - known] = position
            size += 1
            slots[slot, 0], slots[slot, 1] = keys[position], size
        codes[position] = slots[slot, 1] - np.uint64(1)
    return len(keys), size


@bare_kernel
def _find(slots: np.ndarray, keys: np.ndarray, codes: np.ndarray) -> None:
    for position in range(len(keys)):
        prefetch(at(slots, _home(slots, keys[min(position + _LOOK_AHEAD, len(keys) - 1)])), 0)
        codes[position] = slots[_slot_of(slots, keys[position]), 1] - np.uint64(
            1
        )  # An empty slot wraps to ABSENT.


@bare_kernel
def _move(slots: np.ndarray, grown: np.ndarray) -> None:
    for old in range(len(slots)):
        if slots[old, 1] != 0:
            new = _slot_of(grown, slots[old, 0])
            grown[new, 0], grown[new, 1] = slots[old, 0], slots[old, 1]
