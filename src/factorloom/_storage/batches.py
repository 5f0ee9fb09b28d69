"""Remembering which batches of rows a model has learned from, so that a retried job is harmless."""

from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from typing import Self

import numpy as np
import xxhash

from factorloom._runtime.messages import warn
from factorloom._storage.contents import Contents, pack_texts

_ARRAY_NAME = "taken_batches"
_ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def batch_digest(columns: Iterable[np.ndarray | Iterable[str | None]]) -> int:
    """Return a 64-bit digest of a batch. Each column is an array of numbers, or holds texts.

    Pass the values as they were parsed, so that the same rows have the same digest in any file
    format.
    """
    digest = xxhash.xxh3_64()
    for column in columns:
        is_numeric = isinstance(column, np.ndarray) and column.dtype.kind in "biuf"
        values = np.ascontiguousarray(column) if is_numeric else pack_texts(column)
        digest.update(values.nbytes.to_bytes(8, "little"))
        digest.update(values.reshape(-1).view(np.uint8).data)
    return digest.intdigest()


def text_hashes(texts: Iterable[str]) -> np.ndarray:
    """Return a stable 64-bit hash of each text, for `row_set_digest`."""
    return np.fromiter((xxhash.xxh3_64_intdigest(text.encode()) for text in texts), np.uint64)


def row_set_digest(columns: Sequence[np.ndarray]) -> int:
    """Return a digest of rows that does not depend on their order.

    Each column holds float64 values or 64-bit hashes.
    """
    row_hashes = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        row_hashes += np.ascontiguousarray(column).view(np.uint64)
        for _ in range(2):  # Mix the bits.
            row_hashes ^= row_hashes >> np.uint64(32)
            row_hashes *= _ODD_MULTIPLIER
    return batch_digest([row_hashes.sum(keepdims=True)])


@dataclass(frozen=True)
class TakenBatches:
    """The digests of the batches that a model has learned from. Each takes 8 bytes in its file."""

    digests: Set[int] = frozenset()

    def is_repeat(self, digest: int, name: str) -> bool:
        """Return whether a batch is already known, and warn if so. The caller then skips it."""
        if digest not in self.digests:
            return False
        warn(f"the model has already taken the rows of {name}, so they were skipped")
        return True

    def including(self, *digests: int) -> Self:
        return type(self)(self.digests | set(digests))

    def add_to(self, contents: Contents) -> None:
        contents.arrays[_ARRAY_NAME] = np.array(sorted(self.digests), np.uint64)

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        """Read the digests. They are optional: a click model that cannot resume has none."""
        if _ARRAY_NAME not in contents.arrays:
            return cls()
        return cls(frozenset(contents.array(_ARRAY_NAME, np.uint64, None).tolist()))
