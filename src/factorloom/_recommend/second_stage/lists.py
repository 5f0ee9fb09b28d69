"""Lists of candidates with known right answers: the training data of a second stage."""

from dataclasses import dataclass

import numpy as np

from factorloom._runtime.arrays import starts_of

_BATCH_ROWS = 8192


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
        """Return a copy of the lists with these numbers, in this order."""
        sizes = self._sizes_of(numbers)
        starts = starts_of(sizes)
        rows = np.arange(starts[-1]) + np.repeat(self.starts[numbers] - starts[:-1], sizes)
        offsets = None if self.offsets is None else self.offsets[rows]
        return CandidateLists(starts, self.signals[rows], self.labels[rows], offsets)

    def split_into_batches(self, numbers: np.ndarray) -> list[np.ndarray]:
        """Split list numbers into runs that are small enough to `take` and encode at once."""
        batch_of_list = np.cumsum(self._sizes_of(numbers)) // _BATCH_ROWS
        cuts = np.flatnonzero(np.diff(batch_of_list)) + 1
        return [batch for batch in np.split(numbers, cuts) if len(batch)]

    def _sizes_of(self, numbers: np.ndarray) -> np.ndarray:
        return self.starts[numbers + 1] - self.starts[numbers]
