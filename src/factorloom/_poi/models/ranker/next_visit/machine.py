"""The factorization machine that orders a next visit's candidates.

A signal is cut at a few knots, each of them a feature. A value is shared between the two around it, so the score is
piecewise linear in each signal. One more feature, whose weight stays 1, adds a given offset to a row's score.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from factorloom._fm.data.rows import EncodedRows
from factorloom._fm.models.base import Shape
from factorloom._fm.models.weights import Weights
from factorloom._poi.models.ranker.next_visit.signals import SIGNALS
from factorloom._runtime.kernel import bare_kernel
from factorloom._runtime.threads import Workers
from factorloom._storage import Contents

_KNOTS = 6
_WIDTH = _KNOTS + 1  # The last feature of a signal stands for NaN.
_CROSS_SCALE, _STARTING_DEVIATION = 0.2, 0.05
_FROZEN, _LARGEST = 1e30, 1e4


@dataclass(frozen=True, eq=False)
class KnotMachine:
    names: list[str]
    knots: np.ndarray  # Signals × _KNOTS, rising, and filled out with infinity.
    weights: Weights

    @classmethod
    def start(cls, names: Sequence[str], sample: np.ndarray, crosses: int, seed: int) -> Self:
        """Knots at the least value of each signal in `sample`, and at quantiles of the rest. Constants are left out."""
        knots = {}
        for name, column in zip(SIGNALS, sample.T, strict=True):
            values = column[np.isfinite(column)]
            if name in names and len(above := values[values > values.min(initial=np.inf)]):
                found = np.unique(
                    np.quantile(above, np.linspace(0.02, 0.99, _KNOTS - 1), method="nearest")
                )
                knots[name] = [values.min(), *found] + [np.inf] * (_KNOTS - 1 - len(found))
        with Workers(1) as workers:
            weights = Weights.random(
                _shape(len(knots), crosses), _CROSS_SCALE, _STARTING_DEVIATION, seed, workers
            )
        weights.factors[-1], weights.linear[-1], weights.squares[-1] = 0, 1, _FROZEN
        return cls(
            list(knots), np.array(list(knots.values()), np.float32).reshape(-1, _KNOTS), weights
        )

    @cached_property
    def _columns(self) -> np.ndarray:
        return np.array([list(SIGNALS).index(name) for name in self.names], np.int64)

    def rows(self, signals: np.ndarray, offsets: np.ndarray) -> EncodedRows:
        """`signals` has a column for each of SIGNALS."""
        starts, most = (
            np.zeros(len(signals) + 1, np.int64),
            len(signals) * (2 * len(self.names) + 1),
        )
        features, values = np.empty(most, np.uint32), np.empty(most, np.float32)
        _encode(
            signals, offsets.astype(np.float32), self._columns, self.knots, starts, features, values
        )
        return EncodedRows(starts, features[: starts[-1]], values=values[: starts[-1]])

    def score(self, signals: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        return self.weights.score(self.rows(signals, offsets))

    def to_contents(self) -> Contents:
        contents = Contents({"signals": self.names}, {"knots": self.knots})
        contents.add("weights", self.weights.to_contents(optimiser=False))
        return contents

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        names, weights = (
            list(contents.meta["signals"]),
            Weights.from_contents(contents.part("weights")),
        )
        knots = contents.array("knots", np.float32, len(names), _KNOTS)
        numbers = np.concatenate([weights.table.ravel(), weights.bias, [weights.cross_scale]])
        if (
            weights.shape != _shape(len(names), weights.shape.factors)
            or not (abs(numbers) < _LARGEST).all()
        ):
            raise ValueError("the next-visit weights do not fit their signals")
        rising = (knots[:, 1:] > knots[:, :-1]) | (knots[:, 1:] == np.inf)
        if not (set(names) <= set(SIGNALS) and rising.all() and np.isfinite(knots[:, :2]).all()):
            raise ValueError("a next-visit signal is unknown, or its knots do not rise")
        return cls(names, knots, weights)


def _shape(n_signals: int, crosses: int) -> Shape:
    return Shape("fm", n_signals * _WIDTH + 1, n_signals + 1, crosses)


@bare_kernel
def _encode(
    signals: np.ndarray,
    offsets: np.ndarray,
    columns: np.ndarray,
    knots: np.ndarray,
    starts: np.ndarray,
    features: np.ndarray,
    values: np.ndarray,
) -> None:
    end = 0
    for row in range(len(signals)):
        for signal in range(len(columns)):
            value, below = signals[row, columns[signal]], 0
            for knot in range(1, _KNOTS):
                below += (value >= knots[signal, knot]) & (knots[signal, knot] < np.inf)
            low, high = knots[signal, below], knots[signal, min(below + 1, _KNOTS - 1)]
            share = (value - low) / (high - low) if low < value < high else np.float32(0)
            feature = signal * _WIDTH + (below if value == value else _KNOTS)
            features[end], values[end] = feature, 1 - share
            features[end + 1], values[end + 1] = feature + 1, share
            end += 2 if share > 0 else 1
        features[end], values[end] = len(columns) * _WIDTH, offsets[row]
        end += 1
        starts[row + 1] = end
