"""Scoring a single row, where the cost of calling a kernel matters more than the kernel."""

import numpy as np

from factorloom._fm.data.rows import EncodedRows
from factorloom._fm.models.weights import Weights
from factorloom._runtime.kernel import specialize


class RowScorer:
    """One thread's buffers, bound to the compiled function so that no call has to work out its arguments' types."""

    def __init__(self, weights: Weights) -> None:
        self._weights = weights
        self._bind(max(64, weights.shape.fields))

    def _bind(self, capacity: int) -> None:
        weights, tokens = (
            self._weights,
            (np.zeros(capacity, dtype) for dtype in (np.uint32, np.uint16, np.float32)),
        )
        self._rows, self._score = (
            EncodedRows(np.zeros(2, np.int64), *tokens),
            np.zeros(1, np.float32),
        )
        kernel, self._arguments = weights.scoring(self._rows, capacity, self._score)
        self._call = specialize(kernel, self._arguments)

    def score(self, features: list[int], fields: list[int], values: list[float]) -> float:
        count = len(features)
        if count > len(self._rows.features):
            self._bind(2 * count)
        rows = self._rows
        rows.starts[1], rows.features[:count], rows.fields[:count], rows.values[:count] = (
            count,
            features,
            fields,
            values,
        )
        self._call(*self._arguments)
        return self._score.item()
