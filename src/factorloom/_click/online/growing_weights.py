"""Weights with spare rows at the end, so that a feature can be added without copying them all."""

from typing import Any

import numpy as np

from factorloom._click.online.new_values import NewFeature
from factorloom._fm.data.rows import EncodedRows
from factorloom._fm.encoding.profile import N_STATES
from factorloom._fm.kernels.hot_rows import HotRows, new_hot_rows
from factorloom._fm.models.weights import Weights
from factorloom._fm.solvers.defaults import INIT_STD
from factorloom._fm.solvers.resuming import warm_start
from factorloom._runtime.threads import Workers

_MIN_SPARE_ROWS = 512


class GrowingWeights:
    """A copy of a model's weights, and the other arrays that need an entry for each feature."""

    _longest_row: int  # that the buffers have room for
    _no_hot_rows: HotRows

    def __init__(self, weights: Weights, feature_states: np.ndarray | None) -> None:
        self.weights = weights
        self.feature_states = feature_states  # as `Profile` needs them
        self._reallocate(weights.shape.features)

    def add_features(self, new_features: list[NewFeature], n_features: int) -> None:
        """Set up the last of `n_features`.

        A new feature starts from the weights of its fallback, but with fresh accumulators, so that
        it learns quickly.
        """
        if n_features >= self.weights.shape.features:
            self._reallocate(n_features)
        weights = self.weights
        new = np.arange(n_features - len(new_features), n_features)
        fields, fallbacks, earlier_counts = np.array(new_features).T
        weights.linear[new] = weights.linear[fallbacks]
        if weights.shape.factors:
            is_trained = weights.rarity[fallbacks] > 0
            weights.factors[new[is_trained]] = weights.factors[fallbacks[is_trained]]
        weights.rarity[new] = np.where(earlier_counts > 0, 1 / np.maximum(earlier_counts, 1), 0)
        assert self.feature_states is not None
        self.feature_states[new] = N_STATES * fields

    def buffers(self, rows: EncodedRows) -> tuple[Any, Any, HotRows]:
        """Return the scratch space that the training kernel needs for these rows."""
        longest_row = int(rows.lengths.max(initial=1))
        if longest_row > self._longest_row:
            self._longest_row = longest_row
            self._buffers = (*self.weights.buffers(longest_row), self._no_hot_rows)
        return self._buffers

    def _reallocate(self, n_features: int) -> None:
        spare_rows = n_features // 4 if n_features < 2**16 else n_features // 16
        capacity = n_features + max(_MIN_SPARE_ROWS, spare_rows)
        old = self.weights
        shape = old.shape._replace(features=capacity)
        seed = n_features
        self.weights = Weights.random(shape, 1.0, INIT_STD, seed, Workers(1))
        warm_start(self.weights, old, np.arange(old.shape.features))
        self._longest_row = 0
        # Only several threads need private copies of frequent rows, and a batch has one thread.
        self._no_hot_rows = new_hot_rows(np.zeros(capacity, np.uint16), np.zeros(0, np.int64), 1, 0)
        if self.feature_states is not None:
            # The last entry is repeated, since `Profile` reads the number of fields from it.
            padding = (0, capacity - len(self.feature_states))
            self.feature_states = np.pad(self.feature_states, padding, "edge")
