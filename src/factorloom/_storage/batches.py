"""The batches of rows that a model has taken, so that a retried job does not count one twice."""

from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from typing import Self

import numpy as np
import xxhash

from factorloom._runtime.messages import warn
from factorloom._storage.contents import Contents, pack_texts

_ARRAY = "taken_batches"
_ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def batch_digest(columns: Iterable[np.ndarray | Iterable[str | None]]) -> int:
    """A 64-bit fingerprint of a batch's values. A column is an array of numbers, or any run of texts.

    Give the values as they were parsed, so that the same rows in another file format have the same digest.
    """
    digest = xxhash.xxh3_64()
    for column in columns:
        is_numbers = isinstance(column, np.ndarray) and column.dtype.kind in "biuf"
        values = np.ascontiguousarray(column) if is_numbers else pack_texts(column)
        digest.update(values.nbytes.to_bytes(8, "little"))
        digest.update(values.reshape(-1).view(np.uint8).data)
    return digest.intdigest()


def text_hashes(texts: Iterable[str]) -> np.ndarray:
    """A stable 64-bit hash of each text, for `row_set_digest`."""
    return np.fromiter((xxhash.xxh3_64_intdigest(text.encode()) for text in texts), np.uint64)


def row_set_digest(columns: Sequence[np.ndarray]) -> int:
    """A fingerprint of rows that is the same in any order. Each column holds float64 values or 64-bit hashes."""
    row_hashes = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        row_hashes += np.ascontiguousarray(column).view(np.uint64)
        for _ in range(2):
            row_hashes ^= row_hashes >> np.uint64(32)
            row_hashes *= _ODD_MULTIPLIER
    return batch_digest([row_hashes.sum(keepdims=True)])


@dataclass(frozen=True)
class TakenBatches:
    """The digests of the batches that a model has taken. It costs the model file 8 bytes a batch."""

    digests: Set[int] = frozenset()

    def is_repeat(self, digest: int, name: str) -> bool:
        """Whether the batch has been taken, with a warning if so. The caller then skips it."""
        if digest in self.digests:
            warn(f"the model has already taken the rows of {name}, so they were skipped")
        return digest in self.digests

    def including(self, digest: int) -> Self:
        return type(self)(self.digests | {digest})

    def add_to(self, contents: Contents) -> None:
        contents.arrays[_ARRAY] = np.array(sorted(self.digests), np.uint64)

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        """Formats 1 and 2 recorded no batches."""
        if _ARRAY not in contents.arrays:
            return cls()
        return cls(frozenset(contents.array(_ARRAY, np.uint64, None).tolist()))
