"""Lists of candidates with known right answers: the training data of a second stage."""

from dataclasses import dataclass

import numpy as np

from factorloom._runtime.arrays import starts_of
from factorloom._runtime.kernel import bare_kernel

_BATCH_ROWS = 8192
# The value of each float16, by its bits. Looking it up is several times faster than NumPy's cast.
_HALF_FLOATS = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)


@dataclass(frozen=True, eq=False)
class CandidateLists:
    """One row for each candidate. List i has the rows `starts[i]:starts[i + 1]`, and is not empty.

    A label is 0 for a wrong candidate, and the weight of a right one. A list may have several
    right answers. Signals may be stored as float16, to save memory. An offset is added to a row's
    score and is not learned.
    """

    starts: np.ndarray
    signals: np.ndarray
    labels: np.ndarray
    offsets: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def sizes(self) -> np.ndarray:
        """The number of candidates in each list."""
        return np.diff(self.starts)

    def take(self, numbers: np.ndarray) -> "CandidateLists":
        """Return a copy of the lists with these numbers, in this order, with float32 signals."""
        sizes = self._sizes_of(numbers)
        starts = starts_of(sizes)
        rows = np.arange(starts[-1]) + np.repeat(self.starts[numbers] - starts[:-1], sizes)
        offsets = None if self.offsets is None else self.offsets[rows]
        return CandidateLists(starts, self._signals_of(rows), self.labels[rows], offsets)

    def split_into_batches(self, numbers: np.ndarray) -> list[np.ndarray]:
        """Split list numbers into runs that are small enough to `take` and encode at once."""
        batch_of_list = np.cumsum(self._sizes_of(numbers)) // _BATCH_ROWS
        cuts = np.flatnonzero(np.diff(batch_of_list)) + 1
        return [batch for batch in np.split(numbers, cuts) if len(batch)]

    def _signals_of(self, rows: np.ndarray) -> np.ndarray:
        if self.signals.dtype != np.float16:
            return self.signals[rows]
        widened = np.empty((len(rows), self.signals.shape[1]), np.float32)
        _widen_rows(self.signals.view(np.uint16), rows, _HALF_FLOATS, widened)
        return widened

    def _sizes_of(self, numbers: np.ndarray) -> np.ndarray:
        return self.starts[numbers + 1] - self.starts[numbers]


@bare_kernel
def _widen_rows(bits: np.ndarray, rows: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    for position in range(len(rows)):
        for column in range(out.shape[1]):
            out[position, column] = values[bits[rows[position], column]]
