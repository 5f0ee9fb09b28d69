"""Keep arrays in memory up to a budget, and beyond it in a temporary file.

The file has no name, so it cannot outlive the process. TMPDIR says which disk it is on.
"""

import tempfile
import threading
import weakref
from collections.abc import Sequence
from typing import IO, Any, NamedTuple

import numpy as np

from factorloom.errors import InputError

MEMORY_BUDGET = 176 * 2**20  # bytes, for each cache


class _ArrayLayout(NamedTuple):
    length: int
    dtype: np.dtype


class _OnDisk(NamedTuple):
    start: int
    layouts: list[_ArrayLayout | None]


CacheKey = list[np.ndarray | None] | _OnDisk


class ArrayCache:
    """Stores lists of flat arrays. An entry of a list may be None."""

    def __init__(self) -> None:
        self._free_bytes = MEMORY_BUDGET
        self._file: IO[bytes] | None = None
        self._file_size = 0
        self._lock = threading.Lock()

    def put(self, arrays: Sequence[np.ndarray | None]) -> CacheKey:
        """Store the arrays, and return the key that `get` takes."""
        present = [array for array in arrays if array is not None]
        self._free_bytes -= sum(array.nbytes for array in present)
        if self._free_bytes >= 0:
            return list(arrays)
        layouts = [
            None if array is None else _ArrayLayout(len(array), array.dtype) for array in arrays
        ]
        key = _OnDisk(self._file_size, layouts)
        self._file_size += self.write(key.start, present)
        return key

    def get(self, key: CacheKey) -> list[Any]:
        if not isinstance(key, _OnDisk):
            return key
        arrays = [np.empty(*layout) if layout else None for layout in key.layouts]
        self.read(key.start, [array for array in arrays if array is not None])
        return arrays

    def write(self, start: int, arrays: Sequence[np.ndarray]) -> int:
        """Write the arrays at a position in the file, and return the number of bytes written."""
        try:
            with self._lock:
                if self._file is None:
                    self._file = tempfile.TemporaryFile()  # noqa: SIM115
                    weakref.finalize(self, self._file.raw.close)
                self._file.seek(start)
                n_bytes = 0
                for array in arrays:
                    if array.size:
                        n_bytes += self._file.write(np.ascontiguousarray(array).data)
                self._file.flush()
                return n_bytes
        except OSError as error:
            raise InputError(
                f"cannot write a temporary file: {error.strerror}; point TMPDIR at a larger disk"
            ) from error

    def read(self, start: int, arrays: Sequence[np.ndarray]) -> None:
        """Fill the arrays from a position in the file."""
        with self._lock:
            assert self._file
            self._file.seek(start)
            for array in arrays:
                if array.size:
                    self._file.readinto(array.data)  # type: ignore[attr-defined]


class Snapshot:
    """A restorable copy of some arrays.

    Large arrays are copied to disk, so that keeping the best epoch does not double the memory.
    """

    def __init__(self, arrays: Sequence[np.ndarray]) -> None:
        self._arrays = arrays
        self._disk = ArrayCache()
        self._copies: list[np.ndarray] | None = None
        if sum(array.nbytes for array in arrays) < MEMORY_BUDGET:
            self._copies = [np.empty_like(array) for array in arrays]

    def take(self) -> None:
        if self._copies is None:
            self._disk.write(0, self._arrays)
            return
        for copy, array in zip(self._copies, self._arrays, strict=True):
            copy[...] = array

    def restore(self) -> None:
        if self._copies is None:
            self._disk.read(0, self._arrays)
            return
        for copy, array in zip(self._copies, self._arrays, strict=True):
            array[...] = copy
