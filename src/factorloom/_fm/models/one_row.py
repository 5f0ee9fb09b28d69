"""Scoring a single row, where calling a kernel costs more than running it."""

import numpy as np

from factorloom._fm.data.rows import EncodedRows
from factorloom._fm.models.weights import Weights
from factorloom._runtime.kernel import specialize

_INITIAL_CAPACITY = 64  # tokens


class RowScorer:
    """Scores rows one at a time, for one thread.

    It reuses its buffers, and calls the compiled code directly to skip Numba's type dispatch.
    """

    def __init__(self, weights: Weights) -> None:
        self._weights = weights
        self._allocate(max(_INITIAL_CAPACITY, weights.shape.fields))

    def _allocate(self, capacity: int) -> None:
        self._rows = EncodedRows(
            starts=np.zeros(2, np.int64),
            features=np.zeros(capacity, np.uint32),
            fields=np.zeros(capacity, np.uint16),
            values=np.zeros(capacity, np.float32),
        )
        self._score = np.zeros(1, np.float32)
        kernel, self._arguments = self._weights.scoring_call(self._rows, capacity, self._score)
        self._kernel = specialize(kernel, self._arguments)

    def score(self, features: list[int], fields: list[int], values: list[float]) -> float:
        count = len(features)
        if count > len(self._rows.features):
            self._allocate(2 * count)
        rows = self._rows
        rows.starts[1] = count
        rows.features[:count] = features
        rows.fields[:count] = fields
        rows.values[:count] = values
        self._kernel(*self._arguments)
        return self._score.item()
