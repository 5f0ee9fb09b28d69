"""A column's known values. They are kept in arrays, which kernels search and processes share."""

import functools
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from factorloom._runtime.arrays import starts_of
from factorloom._runtime.kernel import bare_kernel, inline
from factorloom._runtime.simd import at, prefetch

# The features with which every field starts.
MISSING = 0  # an empty cell
OTHER = 1  # a value that is rare or was never seen
FIRST = 2  # the first known value
# A search gives this for a cell that it did not find, but that `text_of` might spell differently.
UNNORMALISED = 2**32 - 1

_CRC_TABLE = np.array(
    [zlib.crc32(bytes([byte]), 0xFFFFFFFF) ^ 0xFFFFFFFF for byte in range(256)], np.uint32
)
_SPACE, _PLUS, _POINT, _ZERO, _T, _F = b" +.0TF"
_LOWER_CASE = np.frombuffer(bytes(range(256)).lower(), np.uint8).copy()
_OLDEST_ARROW = pl.CompatLevel.oldest()  # Its texts lie side by side, in one buffer.
# A dict is the fastest way to find one text, but every process needs its own copy.
_MAX_DICT_SIZE = 2**13


class PackedTexts(NamedTuple):
    """Text i is `data[starts[i]:starts[i + 1]]`, in UTF-8."""

    data: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(cls, cells: pl.Series) -> "PackedTexts":
        """Return a column of text. A null becomes an empty text."""
        if cells.has_nulls():
            cells = cells.fill_null("")
        array = cells.to_arrow(compat_level=_OLDEST_ARROW)
        _, starts, data = array.buffers()
        # Arrow's buffers may be read-only. If they always are, the kernels are compiled only once.
        return cls(
            np.frombuffer(memoryview(data).toreadonly(), np.uint8),
            np.frombuffer(
                memoryview(starts).toreadonly(), np.int64, len(array) + 1, 8 * array.offset
            ),
        )


class Vocabulary:
    """A sequence of texts, in which text i has the feature FIRST + i."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        encoded = [text.encode() for text in texts]
        lengths = np.fromiter(map(len, encoded), np.int64, len(encoded))
        data = np.frombuffer(bytearray().join(encoded), np.uint8)
        self._texts = PackedTexts(data, starts_of(lengths))

    @classmethod
    def _from_arrays(cls, data: np.ndarray, starts: np.ndarray) -> "Vocabulary":
        vocabulary = cls()
        vocabulary._texts = PackedTexts(data, starts)
        return vocabulary

    def __len__(self) -> int:
        return len(self._texts.starts) - 1

    def __iter__(self) -> Iterator[str]:
        data = self._texts.data.tobytes()
        return (data[start:stop].decode() for start, stop in pairwise(self._texts.starts.tolist()))

    def __getitem__(self, position: int) -> str:
        data, starts = self._texts
        return data[starts[position] : starts[position + 1]].tobytes().decode()

    def __add__(self, other: "Vocabulary") -> "Vocabulary":
        data, starts = self._texts
        later_starts = len(data) + other._texts.starts[1:]
        return self._from_arrays(
            np.append(data, other._texts.data), np.append(starts, later_starts)
        )

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the hash table too, so that each receiving process need not build it."""
        return {"_texts": self._texts, "_slots": self._slots}

    def lowered(self) -> "Vocabulary":
        """Return the same texts in lower case, or this very object if they are so already."""
        joined = self._texts.data.tobytes().decode()
        if joined == joined.lower():
            return self
        if not joined.isascii():  # Lowering may change the lengths.
            return Vocabulary(text.lower() for text in self)
        data = np.frombuffer(bytearray(joined.lower(), "ascii"), np.uint8)
        return self._from_arrays(data, self._texts.starts)

    def is_duplicated(self) -> np.ndarray:
        """Return a mask of the texts that occur more than once."""
        if len(self) <= _MAX_DICT_SIZE:
            counts = Counter(self)
            return np.array([counts[text] > 1 for text in self], bool)
        own_texts = PackedTexts(self._texts.data.view(), self._texts.starts.view())
        own_texts.data.flags.writeable = own_texts.starts.flags.writeable = False
        first_features = self.find(own_texts, buckets=0, normalised=True)
        return np.bincount(first_features)[first_features] > 1

    def find(self, texts: PackedTexts, buckets: int, normalised: bool) -> np.ndarray:
        """Return the feature of each text. With `buckets`, it comes from the CRC-32.

        Unless `to_text` has `normalised` the texts, some results may be UNNORMALISED.
        """
        features = np.empty(len(texts.starts) - 1, np.uint32)
        _find(self._slots, *self._texts, *texts, buckets, normalised, features)
        return features

    def find_lowered(self, texts: PackedTexts, is_barred: np.ndarray, features: np.ndarray) -> None:
        """Look again for the ASCII texts whose feature is OTHER, in lower case, and update it.

        `is_barred` marks the known texts that may not be found in this way.
        """
        _find_lowered(self._slots, *self._texts, *texts, is_barred, features)

    @functools.cached_property
    def find_one(self) -> Callable[[str], int | None]:
        """The function from a text, exactly as it is written, to its feature or None."""
        if len(self) <= _MAX_DICT_SIZE:
            return {text: feature for feature, text in enumerate(self, FIRST)}.get
        # Memoryviews are faster to index than arrays.
        slots = self._slots.data
        data = self._texts.data.data
        starts = self._texts.starts.data
        mask = len(slots) - 1

        def find(text: str) -> int | None:
            wanted = text.encode(errors="surrogatepass")
            slot = zlib.crc32(wanted) & mask
            while feature := slots[slot]:
                position = feature - FIRST
                if data[starts[position] : starts[position + 1]] == wanted:
                    return feature
                slot = (slot + 1) & mask
            return None

        return find

    @functools.cached_property
    def _slots(self) -> np.ndarray:
        """A hash table of features by CRC-32, at most half full. An empty slot holds 0."""
        slots = np.zeros(2 << len(self).bit_length(), np.uint32)
        _fill_slots(slots, self._texts)
        return slots


@inline
def _byte(data: np.ndarray, position: int, lowered: bool) -> int:
    byte = data[np.uint64(position)]
    return _LOWER_CASE[byte] if lowered else byte


@inline
def _crc(data: np.ndarray, start: int, stop: int, lowered: bool) -> np.int64:
    crc = np.uint32(0xFFFFFFFF)
    for position in range(start, stop):
        byte = _byte(data, position, lowered)
        crc = np.uint32(_CRC_TABLE[np.uint8(crc ^ byte)] ^ (crc >> np.uint32(8)))
    return np.int64(np.uint32(~crc))


@inline
def _probe(
    slots: np.ndarray, known: PackedTexts, text: np.ndarray, crc: np.int64, lowered: bool
) -> int:
    """Return the feature of the text that has these bytes, or 0."""
    slot = crc & (len(slots) - 1)
    while slots[slot]:
        start = known.starts[slots[slot] - FIRST]
        differs = known.starts[slots[slot] - FIRST + 1] - start != len(text)
        for position in range(0 if differs else len(text)):
            differs |= known.data[np.uint64(start + position)] != _byte(text, position, lowered)
        if not differs:
            break
        slot = (slot + 1) & (len(slots) - 1)
    return slots[slot]


@inline
def _is_normalised(data: np.ndarray, start: int, stop: int) -> bool:
    """Whether `text_of` is sure to leave this text as it is."""
    first, last = data[start], data[stop - 1]
    may_change = (
        (first <= _SPACE)
        | (last <= _SPACE)
        | ((4 <= stop - start <= 5) & ((first == _T) | (first == _F)))
    )
    for position in range(np.uint64(start), np.uint64(stop)):
        byte = data[position]
        may_change |= (byte > 127) | (byte == _PLUS) | ((byte == _POINT) & (last == _ZERO))
    return not may_change


@bare_kernel
def _fill_slots(slots: np.ndarray, known: PackedTexts) -> None:
    for text in range(len(known.starts) - 1):
        crc = _crc(known.data, known.starts[text], known.starts[text + 1], False)
        slot = crc & (len(slots) - 1)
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
    normalised: bool,
    features: np.ndarray,
) -> None:
    """Look up the texts in `data` among those in `known`, and write the results to `features`.

    Three short loops hash the texts, prefetch their likely matches, and compare. That lets the
    processor wait for many cache misses at once.
    """
    for cell in range(len(features)):
        features[cell] = _crc(data, starts[cell], starts[cell + 1], False)
        prefetch(at(slots, features[cell] & (len(slots) - 1)), 0)
    for cell in range(len(features)):
        likely_text = max(slots[features[cell] & (len(slots) - 1)], FIRST) - FIRST
        prefetch(known.ctypes.data + known_starts[likely_text], 0)
    for cell in range(len(features)):
        start = starts[cell]
        length = starts[cell + 1] - start
        crc = np.int64(features[cell])
        text = data[start : start + length]
        feature = _probe(slots, PackedTexts(known, known_starts), text, crc, False)
        if feature or not length:
            features[cell] = feature if length else MISSING
        elif normalised or _is_normalised(data, start, start + length):
            features[cell] = FIRST + crc % buckets if buckets else OTHER
        else:
            features[cell] = UNNORMALISED


@bare_kernel
def _find_lowered(
    slots: np.ndarray,
    known: np.ndarray,
    known_starts: np.ndarray,
    data: np.ndarray,
    starts: np.ndarray,
    is_barred: np.ndarray,
    features: np.ndarray,
) -> None:
    for cell in range(len(features)):
        if features[cell] == OTHER:
            text = data[starts[cell] : starts[cell + 1]]
            crc = _crc(text, 0, len(text), True)
            feature = _probe(slots, PackedTexts(known, known_starts), text, crc, True)
            if feature and not is_barred[feature - FIRST]:
                features[cell] = feature
