"""Arrays kept in memory up to a budget, and beyond it in an unnamed temporary file.

The file has no name, so it cannot go stale or outlive the process. TMPDIR says where it lies.
"""

import tempfile
import threading
import weakref
from collections.abc import Sequence
from typing import IO, Any, NamedTuple

import numpy as np

from factorloom.errors import InputError

MEMORY_BUDGET = 176 * 2**20


class _OnDisk(NamedTuple):
    start: int
    shapes: tuple[tuple[np.dtype, int] | None, ...]


class ArrayCache:
    def __init__(self) -> None:
        self._room, self._end, self._lock = MEMORY_BUDGET, 0, threading.Lock()
        self._file: IO[bytes] | None = None

    def put(self, arrays: Sequence[np.ndarray | None]) -> Any:
        """Keep flat arrays, and give the ticket that `get` takes."""
        self._room -= sum(array.nbytes for array in arrays if array is not None)
        if self._room >= 0:
            return list(arrays)
        ticket = _OnDisk(
            self._end,
            tuple(None if array is None else (array.dtype, len(array)) for array in arrays),
        )
        self._end += self.write(self._end, [array for array in arrays if array is not None])
        return ticket

    def get(self, ticket: Any) -> list[Any]:
        if not isinstance(ticket, _OnDisk):
            return ticket
        arrays = [shape and np.empty(shape[1], shape[0]) for shape in ticket.shapes]
        self.read(ticket.start, [array for array in arrays if array is not None])
        return arrays

    def write(self, start: int, arrays: Sequence[np.ndarray]) -> int:
        """Write at a place in the file, and give the number of bytes."""
        try:
            with self._lock:
                if self._file is None:
                    self._file = tempfile.TemporaryFile()  # noqa: SIM115
                    weakref.finalize(self, self._file.raw.close)
                self._file.seek(start)
                size = sum(
                    self._file.write(np.ascontiguousarray(array).data)
                    for array in arrays
                    if array.size
                )
                self._file.flush()
                return size
        except OSError as error:
            raise InputError(
                f"cannot write a temporary file: {error.strerror}; point TMPDIR at a larger disk"
            ) from error

    def read(self, start: int, arrays: Sequence[np.ndarray]) -> None:
        with self._lock:
            assert self._file
            self._file.seek(start)
            for array in arrays:
                if array.size:
                    self._file.readinto(array.data)  # type: ignore[attr-defined]


class Snapshot:
    """A copy of some arrays. Large ones go to disk, so that keeping the best epoch does not double the memory."""

    def __init__(self, arrays: Sequence[np.ndarray]) -> None:
        self._arrays, self._cache = arrays, ArrayCache()
        self._copies = (
            [np.empty_like(array) for array in arrays]
            if sum(a.nbytes for a in arrays) < MEMORY_BUDGET
            else None
        )

    def take(self) -> None:
        if self._copies is None:
            self._cache.write(0, self._arrays)
        for copy, array in zip(self._copies or [], self._arrays, strict=False):
            copy[...] = array

    def restore(self) -> None:
        if self._copies is None:
            self._cache.read(0, self._arrays)
        for copy, array in zip(self._copies or [], self._arrays, strict=False):
            array[...] = copy
