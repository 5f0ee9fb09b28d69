"""The factorization machine that orders candidates. Each signal is one real-valued feature."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from factorloom._fm.data.rows import EncodedRows
from factorloom._fm.models.base import Shape
from factorloom._fm.models.weights import Weights
from factorloom._poi.models.ranker.signals import SIGNALS
from factorloom._runtime.threads import Workers
from factorloom._storage import Contents

_CROSS_SCALE = 0.25
_STARTING_DEVIATION = 0.05
_FURTHEST = 6  # Standard deviations: beyond that, the crosses would extrapolate wildly.
_LARGEST = 1e4


@dataclass(frozen=True, eq=False)
class SecondStage:
    names: list[str]
    means: np.ndarray
    deviations: np.ndarray
    weights: Weights

    @classmethod
    def start(
        cls, names: Sequence[str], sample: np.ndarray | None, crosses: int, seed: int
    ) -> Self:
        """The catalogue's blend, on signals standardised as in `sample`."""
        size = len(names)
        means, deviations = np.zeros(size, np.float32), np.ones(size, np.float32)
        if sample is not None:
            means, deviations = (
                sample.mean(axis=0, dtype=np.float64),
                sample.std(axis=0, dtype=np.float64) + 0.01,
            )
        with Workers(1) as workers:
            weights = Weights.random(
                Shape("fm", size, size, crosses), _CROSS_SCALE, _STARTING_DEVIATION, seed, workers
            )
        weights.linear[:] = deviations * [SIGNALS[name].start for name in names]
        return cls(list(names), means.astype(np.float32), deviations.astype(np.float32), weights)

    def standardised(self, signals: np.ndarray) -> np.ndarray:
        return np.clip((signals - self.means) / self.deviations, -_FURTHEST, _FURTHEST)

    def rows(self, signals: np.ndarray) -> EncodedRows:
        features = np.broadcast_to(np.arange(len(self.names), dtype=np.uint32), signals.shape)
        return EncodedRows.regular(features.copy())._replace(
            values=self.standardised(signals).ravel()
        )

    def score(self, signals: np.ndarray) -> np.ndarray:
        return self.weights.score(self.rows(signals))

    def terms(self, signals: np.ndarray) -> np.ndarray:
        """Pairs × signals, adding up to the score. A cross is shared evenly, but one with a fact of the user is not."""
        values, factors = self.standardised(signals), self.weights.factors
        of_user = np.array([SIGNALS[name].group == "user" for name in self.names], int)
        shares = (1 + of_user[:, None] - of_user) / 2 * (1 - np.eye(len(of_user)))
        return values * (
            self.weights.linear + values @ (self.weights.cross_scale * factors @ factors.T * shares)
        )

    def to_contents(self) -> Contents:
        contents = Contents(
            {"signals": self.names}, {"means": self.means, "deviations": self.deviations}
        )
        contents.add("weights", self.weights.to_contents(optimiser=False))
        return contents

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        names, weights = (
            list(contents.meta["signals"]),
            Weights.from_contents(contents.part("weights")),
        )
        means, deviations = (
            contents.array(name, np.float32, len(names)) for name in ("means", "deviations")
        )
        numbers = np.concatenate(
            [means, deviations, weights.table.ravel(), weights.bias, [weights.cross_scale]]
        )
        if (
            weights.shape[:3] != ("fm", len(names), len(names))
            or not (abs(numbers) < _LARGEST).all()
        ):
            raise ValueError("the ranker's weights do not fit its signals")
        if deviations.min() < 1 / _LARGEST:
            raise ValueError("a signal of the ranker has no spread")
        return cls(names, means, deviations, weights)
