"""Number distinct values in the order in which they first appear, as `pandas.factorize` does."""

import numpy as np
import polars as pl

from factorloom._runtime.kernel import bare_kernel, inline
from factorloom._runtime.simd import at, prefetch

ABSENT = np.uint32(2**32 - 1)  # The code of a key that is not in the table.
_PREFETCH_DISTANCE = 16
_LARGE_TABLE_KEYS = 2**18  # From here on the table doubles. A smaller one quadruples.


def factorize(cells: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    """Return a code for each cell, and the row at which each code first appears."""
    return Interner().add(hash_cells(cells))


def hash_cells(cells: pl.Series) -> np.ndarray:
    """Return a 64-bit hash of each cell. Never save these: they change with Polars' version."""
    return cells.hash().to_numpy(writable=True)


def recode(new_codes: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return `new_codes[codes]`, both in uint32. NumPy would first widen the codes to 64 bits."""
    result = np.empty(len(codes), np.uint32)
    _recode(new_codes, codes, result)
    return result


class Interner:
    """A compiled hash table that gives 64-bit keys the codes 0, 1, 2 and so on."""

    def __init__(self) -> None:
        self.size = 0
        # A slot holds a key and its code plus one. At most half of the slots are in use.
        self._slots = np.zeros((1024, 2), np.uint64)

    def add(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the code of each key, and the position at which each new key first appears."""
        keys = np.require(keys, np.uint64, ["C", "W"])
        codes = np.empty(len(keys), np.uint32)
        first_positions = np.empty(len(keys), np.int64)
        size_before = self.size
        n_done = 0
        while True:
            unfilled = first_positions[self.size - size_before :]
            n_done, self.size = _add(self._slots, self.size, keys, n_done, codes, unfilled)
            if n_done == len(keys):
                return codes, first_positions[: self.size - size_before].copy()
            self._grow()

    def find(self, keys: np.ndarray) -> np.ndarray:
        """Return the code of each key, or ABSENT. Several threads may call this at once."""
        codes = np.empty(len(keys), np.uint32)
        _find(self._slots, np.require(keys, np.uint64, ["C", "W"]), codes)
        return codes

    def _grow(self) -> None:
        factor = 4 if self.size < _LARGE_TABLE_KEYS else 2
        grown = np.zeros((factor * len(self._slots), 2), np.uint64)
        _rehash(self._slots, grown)
        self._slots = grown


@inline
def _first_probe(slots: np.ndarray, key: np.uint64) -> np.uint64:
    mixed = (key ^ (key >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return (mixed >> np.uint64(32)) & np.uint64(len(slots) - 1)


@inline
def _slot_of(slots: np.ndarray, key: np.uint64) -> np.uint64:
    """Return the slot that holds the key, or else the empty slot where it belongs."""
    slot = _first_probe(slots, key)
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
    first_positions: np.ndarray,
) -> tuple[int, int]:
    """Add keys until the table is half full. Return the position reached, and the new size."""
    size_before = size
    for position in range(start, len(keys)):
        later_key = keys[min(position + _PREFETCH_DISTANCE, len(keys) - 1)]
        prefetch(at(slots, _first_probe(slots, later_key)), 0)
        slot = _slot_of(slots, keys[position])
        if slots[slot, 1] == 0:
            if 2 * size >= len(slots):
                return position, size
            first_positions[size - size_before] = position
            size += 1
            slots[slot, 0] = keys[position]
            slots[slot, 1] = size
        codes[position] = slots[slot, 1] - np.uint64(1)
    return len(keys), size


@bare_kernel
def _find(slots: np.ndarray, keys: np.ndarray, codes: np.ndarray) -> None:
    for position in range(len(keys)):
        later_key = keys[min(position + _PREFETCH_DISTANCE, len(keys) - 1)]
        prefetch(at(slots, _first_probe(slots, later_key)), 0)
        # An empty slot holds 0, which wraps round to ABSENT.
        codes[position] = slots[_slot_of(slots, keys[position]), 1] - np.uint64(1)


@bare_kernel
def _rehash(slots: np.ndarray, grown: np.ndarray) -> None:
    for old in range(len(slots)):
        if slots[old, 1] != 0:
            new = _slot_of(grown, slots[old, 0])
            grown[new, 0] = slots[old, 0]
            grown[new, 1] = slots[old, 1]


@bare_kernel
def _recode(new_codes: np.ndarray, codes: np.ndarray, result: np.ndarray) -> None:
    for position in range(len(codes)):
        result[position] = new_codes[codes[position]]
