"""A factorization machine that learns a curve for each signal.

Each signal is cut at a few knots, and each knot is a feature. A value is shared between the two
knots around it, so the score is piecewise linear in each signal. A missing value (NaN) has a
feature of its own. One last feature, whose weight stays 1, adds a given offset to a row's score.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from factorloom._fm.data.rows import EncodedRows
from factorloom._fm.models.base import Shape
from factorloom._fm.models.weights import Weights
from factorloom._recommend.second_stage.weights import initial_weights, load_weights
from factorloom._runtime.kernel import bare_kernel
from factorloom._storage import Contents

_CROSS_SCALE = 0.2
_FROZEN = 1e30  # With AdaGrad accumulators this large, a feature's weights never move.


@dataclass(frozen=True, eq=False)
class KnotMachine:
    """Scores rows that have a column for each of `columns`. It reads only those in `names`."""

    columns: Sequence[str]
    names: list[str]
    knots: np.ndarray  # A rising row for each of `names`, padded with infinity.
    weights: Weights

    @classmethod
    def untrained(
        cls,
        columns: Sequence[str],
        sample: np.ndarray,
        *,
        n_knots: int,
        n_factors: int,
        seed: int,
        use: Collection[str] | None = None,
    ) -> Self:
        """Make a machine whose knots suit the rows in `sample`. It needs at least two knots.

        It reads the signals in `use`, or all by default, except those that are constant.
        """
        names = []
        knots = []
        for name, values in zip(columns, sample.T, strict=True):
            if use is not None and name not in use:
                continue
            signal_knots = _choose_knots(values, n_knots)
            if signal_knots is not None:
                names.append(name)
                knots.append(signal_knots)

        shape = Shape("fm", _count_features(len(names), n_knots), len(names) + 1, n_factors)
        weights = initial_weights(shape, _CROSS_SCALE, seed)
        # The last feature carries the offset.
        weights.factors[-1] = 0
        weights.linear[-1] = 1
        weights.squares[-1] = _FROZEN
        return cls(columns, names, np.array(knots, np.float32).reshape(-1, n_knots), weights)

    @cached_property
    def _positions(self) -> np.ndarray:
        """The column of each of `names`."""
        return np.array([self.columns.index(name) for name in self.names], np.int64)

    @cached_property
    def _knot_numbers(self) -> tuple[int, ...]:
        return tuple(range(self.knots.shape[1]))

    def encode(self, signals: np.ndarray, offsets: np.ndarray | None = None) -> EncodedRows:
        """Turn signals into rows for the FM engine."""
        n_rows = len(signals)
        signals = np.ascontiguousarray(signals, np.float32)
        offsets = np.zeros(n_rows, np.float32) if offsets is None else offsets.astype(np.float32)
        max_tokens = n_rows * (2 * len(self.names) + 1)
        starts = np.zeros(n_rows + 1, np.int64)
        features = np.empty(max_tokens, np.uint32)
        values = np.empty(max_tokens, np.float32)
        n_tokens = _encode(
            signals,
            offsets,
            self._positions,
            self.knots,
            self._knot_numbers,
            starts,
            features,
            values,
        )
        return EncodedRows(starts, features[:n_tokens], values=values[:n_tokens])

    def score(self, signals: np.ndarray, offsets: np.ndarray | None = None) -> np.ndarray:
        return self.weights.score(self.encode(signals, offsets))

    def contributions(
        self, signals: np.ndarray, references: np.ndarray, groups: np.ndarray
    ) -> np.ndarray:
        """Return how much each group of signals adds to one candidate's score.

        That is what the score loses, on average, when the group's signals are replaced by those of
        a row of `references`: typical other candidates. `groups` is a mask, groups × columns.
        """
        replaced = np.where(groups[:, None], references, signals).reshape(-1, len(signals))
        scores = self.score(np.vstack([signals, replaced]))
        return scores[0] - scores[1:].reshape(len(groups), -1).mean(axis=1)

    def to_contents(self) -> Contents:
        contents = Contents({"signals": self.names}, {"knots": self.knots})
        contents.add("weights", self.weights.to_contents(optimiser=False))
        return contents

    @classmethod
    def from_contents(cls, contents: Contents, columns: Sequence[str]) -> Self:
        """Load a machine. `columns` may have gained signals since it was saved."""
        names = list(contents.meta["signals"])
        knots = contents.array("knots", np.float32, len(names), None)
        n_knots = knots.shape[1]
        weights = load_weights(contents, _count_features(len(names), n_knots), len(names) + 1)
        if not set(names) <= set(columns):
            raise ValueError("a signal of the second stage is unknown")
        is_rising = (knots[:, 1:] > knots[:, :-1]) | (knots[:, 1:] == np.inf)
        if n_knots < 2 or not is_rising.all() or not np.isfinite(knots[:, :2]).all():
            raise ValueError("a signal's knots do not rise")
        return cls(columns, names, knots, weights)


def _choose_knots(values: np.ndarray, n_knots: int) -> np.ndarray | None:
    """Put one knot at the least value and the others at quantiles of the rest, if there are any."""
    values = values[np.isfinite(values)]
    least = values.min(initial=np.inf)
    above = values[values > least]
    if not len(above):
        return None
    levels = np.linspace(0.02, 0.99, n_knots - 1)
    quantiles = np.unique(np.quantile(above, levels, method="nearest"))
    knots = np.full(n_knots, np.inf)
    knots[0] = least
    knots[1 : 1 + len(quantiles)] = quantiles
    return knots


def _count_features(n_signals: int, n_knots: int) -> int:
    """Each signal has its knots and a feature for NaN, and the offset has one feature."""
    return n_signals * (n_knots + 1) + 1


@bare_kernel
def _encode(
    signals: np.ndarray,
    offsets: np.ndarray,
    positions: np.ndarray,
    knots: np.ndarray,
    knot_numbers: tuple[int, ...],
    starts: np.ndarray,
    features: np.ndarray,
    values: np.ndarray,
) -> int:
    """Fill `starts`, `features` and `values`, and return the number of tokens.

    The length of the tuple `knot_numbers` is known when compiling, so the knot loop is unrolled.
    """
    n_knots = len(knot_numbers)
    end = 0
    for row in range(len(signals)):
        for signal in range(len(positions)):
            value = signals[row, positions[signal]]
            below = 0
            for knot in range(1, n_knots):
                below += (value >= knots[signal, knot]) & (knots[signal, knot] < np.inf)
            low = knots[signal, below]
            high = knots[signal, min(below + 1, n_knots - 1)]
            share = (value - low) / (high - low) if low < value < high else np.float32(0)
            is_known = value == value
            feature = signal * (n_knots + 1) + (below if is_known else n_knots)
            features[end], values[end] = feature, 1 - share
            features[end + 1], values[end + 1] = feature + 1, share
            end += 2 if share > 0 else 1
        features[end], values[end] = len(positions) * (n_knots + 1), offsets[row]
        end += 1
        starts[row + 1] = end
    return end
