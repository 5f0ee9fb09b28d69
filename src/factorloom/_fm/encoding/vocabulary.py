"""A column's known values, in arrays: a kernel can search those, and processes can share them."""

import functools
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from factorloom._runtime.arrays import starts_of
from factorloom._runtime.kernel import bare_kernel, inline
from factorloom._runtime.simd import at, prefetch

# What a search gives for a cell. The position of a known text is counted from FIRST.
MISSING, OTHER, FIRST = 0, 1, 2
UNTIDY = 2**32 - 1  # not found, but `text_of` might spell it otherwise

# The step of CRC-32 for each byte.
_CRC_STEPS = np.array(
    [zlib.crc32(bytes([byte]), 0xFFFFFFFF) ^ 0xFFFFFFFF for byte in range(256)], np.uint32
)
_SPACE, _PLUS, _POINT, _ZERO, _T, _F = b" +.0TF"
_FEW_TEXTS = 2**13  # For one cell a dict is quicker, but each process has its own.


class Packed(NamedTuple):
    """Text i is `data[starts[i]:starts[i + 1]]`, in UTF-8."""

    data: np.ndarray
    starts: np.ndarray


class Vocabulary:
    def __init__(self, texts: Iterable[str] = ()) -> None:
        encoded = [text.encode() for text in texts]
        lengths = np.fromiter(map(len, encoded), np.int64, len(encoded))
        self._packed = Packed(
            np.frombuffer(bytearray().join(encoded), np.uint8), starts_of(lengths)
        )

    def __len__(self) -> int:
        return len(self._packed.starts) - 1

    def __iter__(self) -> Iterator[str]:
        data = self._packed.data.tobytes()
        return (data[start:stop].decode() for start, stop in pairwise(self._packed.starts.tolist()))

    def __getitem__(self, position: int) -> str:
        data, starts = self._packed
        return data[starts[position] : starts[position + 1]].tobytes().decode()

    def __add__(self, other: "Vocabulary") -> "Vocabulary":
        both, (data, starts) = Vocabulary(), self._packed
        both._packed = Packed(
            np.append(data, other._packed.data),
            np.append(starts, len(data) + other._packed.starts[1:]),
        )
        return both

    def lowered(self) -> "Vocabulary":
        """The same texts in lower case, or itself if they are so already."""
        data, starts = self._packed
        whole = data.tobytes().decode()
        if whole == whole.lower():
            return self
        if not whole.isascii():
            return Vocabulary(text.lower() for text in self)
        lowered = Vocabulary()
        lowered._packed = Packed(np.frombuffer(bytearray(whole.lower(), "ascii"), np.uint8), starts)
        return lowered

    def repeated(self) -> np.ndarray:
        """Which texts stand here more than once."""
        if len(self) <= _FEW_TEXTS:
            counts = Counter(self)
            return np.array([counts[text] > 1 for text in self], bool)
        firsts = self._search(Packed(*(part.view() for part in self._packed)), buckets=0, tidy=True)
        return np.bincount(firsts)[firsts] > 1

    def __getstate__(self) -> dict[str, Any]:
        return {"_packed": self._packed, "_slots": self._slots}

    @functools.cached_property
    def _slots(self) -> np.ndarray:
        """A hash table of features, at most half full."""
        slots = np.zeros(2 << len(self).bit_length(), np.uint32)
        _fill(slots, self._packed)
        return slots

    @functools.cached_property
    def find_one(self) -> Any:
        """The function from a text, just as it is spelled, to its feature or None."""
        if len(self) <= _FEW_TEXTS:
            return {text: feature for feature, text in enumerate(self, FIRST)}.get
        slots, data, starts = self._slots.data, self._packed.data.data, self._packed.starts.data
        mask = len(slots) - 1

        def find(text: str) -> int | None:
            wanted = text.encode(errors="surrogatepass")
            slot = zlib.crc32(wanted) & mask
            while (feature := slots[slot]) and data[
                starts[feature - FIRST] : starts[feature - FIRST + 1]
            ] != wanted:
                slot = (slot + 1) & mask
            return feature or None

        return find

    def find(self, cells: pl.Series, buckets: int, tidy: bool) -> np.ndarray:
        """The feature of each cell of text. With `buckets` it comes from the CRC-32 alone.

        Unless the cells are known to be `tidy`, some may be UNTIDY.
        """
        array = (cells.fill_null("") if cells.has_nulls() else cells).to_arrow(
            compat_level=pl.CompatLevel.oldest()
        )
        _, starts, data = array.buffers()
        packed = Packed(
            np.frombuffer(data, np.uint8),
            np.frombuffer(starts, np.int64, len(array) + 1, 8 * array.offset),
        )
        return self._search(packed, buckets, tidy)

    def _search(self, packed: Packed, buckets: int, tidy: bool) -> np.ndarray:
        for part in packed:
            part.flags.writeable = False  # Always, so that one compiled copy serves.
        features = np.empty(len(packed.starts) - 1, np.uint32)
        _find(self._slots, *self._packed, *packed, buckets, tidy, features)
        return features


@inline
def _crc(data: np.ndarray, start: int, stop: int) -> int:
    crc = np.uint32(0xFFFFFFFF)
    for position in range(np.uint64(start), np.uint64(stop)):
        crc = np.uint32(_CRC_STEPS[np.uint8(crc ^ data[position])] ^ (crc >> np.uint32(8)))
    return np.int64(np.uint32(~crc))


@inline
def _is_tidy(data: np.ndarray, start: int, stop: int) -> bool:
    """True only for texts that `text_of` leaves as they are."""
    first, last = data[start], data[stop - 1]
    untidy = (
        (first <= _SPACE)
        | (last <= _SPACE)
        | ((4 <= stop - start <= 5) & ((first == _T) | (first == _F)))
    )
    for position in range(np.uint64(start), np.uint64(stop)):
        byte = data[position]
        untidy |= (byte > 127) | (byte == _PLUS) | ((byte == _POINT) & (last == _ZERO))
    return not untidy


@bare_kernel
def _fill(slots: np.ndarray, known: Packed) -> None:
    for text in range(len(known.starts) - 1):
        slot = _crc(known.data, known.starts[text], known.starts[text + 1]) & (len(slots) - 1)
        while slots[slot]:
            slot = (slot + 1) & (len(slots) - 1)
        slots[slot] = FIRST + text


@bare_kernel
def _find(
    slots: np.ndarray,
    known: np.ndarray,
    known_starts: np.ndarray,
    data: np.ndarray,
    starts: np.ndarray,
    buckets: int,
    tidy: bool,
    features: np.ndarray,
) -> None:
    # Short loops of independent steps let the processor wait for many cache misses at once.
    for cell in range(len(features)):
        features[cell] = _crc(data, starts[cell], starts[cell + 1])
        prefetch(at(slots, features[cell] & (len(slots) - 1)), 0)
    for cell in range(len(features)):
        prefetch(
            known.ctypes.data
            + known_starts[max(slots[features[cell] & (len(slots) - 1)], FIRST) - FIRST],
            0,
        )
    for cell in range(len(features)):
        start, length, crc = starts[cell], starts[cell + 1] - starts[cell], np.int64(features[cell])
        slot = crc & (len(slots) - 1)
        while slots[slot]:
            text = slots[slot] - FIRST
            differs = known_starts[text + 1] - known_starts[text] != length
            for byte in range(0 if differs else length):
                differs |= (
                    known[np.uint64(known_starts[text] + byte)] != data[np.uint64(start + byte)]
                )
            if not differs:
                break
            slot = (slot + 1) & (len(slots) - 1)
        if slots[slot] or not length:
            features[cell] = slots[slot] if length else MISSING
        elif tidy or _is_tidy(data, start, start + length):
            features[cell] = FIRST + crc % buckets if buckets else OTHER
        else:
            features[cell] = UNTIDY
