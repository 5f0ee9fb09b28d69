"""A factorization machine in which each signal is one standardized, real-valued feature."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from factorloom._fm.data.rows import EncodedRows
from factorloom._fm.models.base import Shape
from factorloom._fm.models.weights import Weights
from factorloom._recommend.second_stage.weights import MAX_MAGNITUDE, initial_weights, load_weights
from factorloom._storage import Contents

_CROSS_SCALE = 0.25
# Signals are clipped at so many standard deviations. Beyond that the crosses extrapolate wildly.
_CLIP = 6


@dataclass(frozen=True, eq=False)
class StandardizedMachine:
    """Scores rows that have a column for each of `names`, and no missing value."""

    names: list[str]
    means: np.ndarray
    deviations: np.ndarray
    weights: Weights

    @classmethod
    def untrained(
        cls,
        linear_weights: Mapping[str, float],
        sample: np.ndarray | None,
        *,
        n_factors: int,
        seed: int,
    ) -> Self:
        """Make a machine that starts as this weighted sum of the raw signals.

        The means and deviations are those of `sample`. With no sample, signals are not rescaled.
        """
        n_signals = len(linear_weights)
        if sample is None:
            means = np.zeros(n_signals, np.float32)
            deviations = np.ones(n_signals, np.float32)
        else:
            means = sample.mean(axis=0, dtype=np.float64)
            deviations = sample.std(axis=0, dtype=np.float64) + 0.01
        weights = initial_weights(Shape("fm", n_signals, n_signals, n_factors), _CROSS_SCALE, seed)
        weights.linear[:] = deviations * list(linear_weights.values())
        names = list(linear_weights)
        return cls(names, means.astype(np.float32), deviations.astype(np.float32), weights)

    def encode(self, signals: np.ndarray, offsets: np.ndarray | None = None) -> EncodedRows:
        """Turn signals into rows for the FM engine. This machine takes no offsets."""
        if offsets is not None:
            raise ValueError("only a KnotMachine takes offsets")
        features = np.broadcast_to(np.arange(len(self.names), dtype=np.uint32), signals.shape)
        rows = EncodedRows.from_matrix(features.copy())
        return rows._replace(values=self._standardize(signals).ravel())

    def score(self, signals: np.ndarray, offsets: np.ndarray | None = None) -> np.ndarray:
        return self.weights.score(self.encode(signals, offsets))

    def contributions(self, signals: np.ndarray, is_context: np.ndarray) -> np.ndarray:
        """Split each row's score among its signals. The result is rows × signals.

        A cross is shared evenly between its two signals. But a context signal is the same for all
        the candidates of a list, so its cross with another signal is credited to that one.
        """
        values = self._standardize(signals)
        factors = self.weights.factors
        context = is_context.astype(int)
        shares = (1 + context[:, None] - context) / 2
        np.fill_diagonal(shares, 0)
        crosses = self.weights.cross_scale * factors @ factors.T * shares
        return values * (self.weights.linear + values @ crosses)

    def _standardize(self, signals: np.ndarray) -> np.ndarray:
        values = signals - self.means
        values /= self.deviations
        return values.clip(-_CLIP, _CLIP, out=values)

    def to_contents(self) -> Contents:
        arrays = {"means": self.means, "deviations": self.deviations}
        contents = Contents({"signals": self.names}, arrays)
        contents.add("weights", self.weights.to_contents(optimiser=False))
        return contents

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        names = list(contents.meta["signals"])
        weights = load_weights(contents, n_features=len(names), n_fields=len(names))
        means = contents.array("means", np.float32, len(names))
        deviations = contents.array("deviations", np.float32, len(names))
        if not (np.abs([means, deviations]) < MAX_MAGNITUDE).all():
            raise ValueError("the second stage's weights do not fit its signals")
        if deviations.min() < 1 / MAX_MAGNITUDE:
            raise ValueError("a signal of the second stage has no spread")
        return cls(names, means, deviations, weights)
