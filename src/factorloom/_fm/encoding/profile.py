"""Summarise rows in a few sums, and detect drift between two such profiles."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from factorloom._fm.data.rows import EncodedRows
from factorloom._fm.data.target import Target
from factorloom._fm.encoding.fields.base import EMPTY, HIGH, N_STATES, UNSEEN
from factorloom._fm.training_record import TrainingRecord

_MEASURES = {
    EMPTY: "empty cells",
    UNSEEN: "unseen values",
    HIGH: "values above the training median",
}
# A change is drift only if it is large, and also beyond chance.
_MIN_SHARE_CHANGES = np.array([np.inf, 0.3, 0.35, 0.1])  # for LOW, HIGH, UNSEEN and EMPTY
_MIN_SHARE_ODDS_RATIO = 3.0
_MIN_LABEL_ODDS_RATIO = 1.75
_MIN_LABEL_DEVIATIONS = 0.5
_MIN_STANDARD_ERRORS = 5.0
_MIN_REFERENCE_ROWS = 1000


class Drift(NamedTuple):
    """A measure of one column that has changed."""

    column: str
    measure: str
    before: float
    now: float

    def __str__(self) -> str:
        if self.measure == "mean":
            change = f"mean is {self.now:.4g}, against {self.before:.4g}"
        else:
            change = f"share of {self.measure} is {self.now:.1%}, against {self.before:.1%}"
        return f"in column {self.column!r} the {change} before"


@dataclass(frozen=True)
class Profile:
    """Sums over some rows. Profiles can be added together."""

    rows: float
    weight: float
    label_sum: float  # weighted
    # Fields × states: how many rows were in each state. A field of zeros was never counted.
    cells: np.ndarray

    @classmethod
    def of(
        cls,
        rows: EncodedRows,
        labels: np.ndarray,
        weights: np.ndarray,
        feature_states: np.ndarray | None,
        sampled_rate: float = 1,
    ) -> "Profile":
        """Profile rows with their raw labels. Sampled negatives also count for those left out."""
        label_sum = float(weights @ labels)
        weight = float(weights.sum())
        if sampled_rate < 1:
            weight = label_sum + (weight - label_sum) / sampled_rate
        if feature_states is None:
            return cls(rows.size, weight, label_sum, np.zeros((0, N_STATES)))
        return cls(rows.size, weight, label_sum, _count_states(rows, feature_states))

    @classmethod
    def in_record(cls, training: TrainingRecord, target: Target) -> "Profile":
        """Read a saved profile. A model that has none knows only its size and its mean label."""
        saved = training.profile
        if not saved:
            rows = float(training.rows or 0)
            return cls(rows, rows, rows * target.mean, np.zeros((0, N_STATES)))
        return cls(
            rows=float(saved["rows"]),
            weight=float(saved["weight"]),
            label_sum=float(saved["label_sum"]),
            cells=np.array(saved["cells"], np.float64).reshape(-1, N_STATES),
        )

    def record(self) -> dict[str, Any]:
        """Return the profile as JSON values."""
        return vars(self) | {"cells": self.cells.round().astype(int).ravel().tolist()}

    @property
    def mean_label(self) -> float:
        return self.label_sum / self.weight if self.weight else 0.0

    def __add__(self, other: "Profile") -> "Profile":
        fewer_fields, more_fields = sorted((self.cells, other.cells), key=len)
        cells = more_fields.copy()
        cells[: len(fewer_fields)] += fewer_fields
        return Profile(
            rows=self.rows + other.rows,
            weight=self.weight + other.weight,
            label_sum=self.label_sum + other.label_sum,
            cells=cells,
        )

    def within(self, max_rows: float) -> "Profile":
        """Return a profile with the same shares, scaled down to at most this many rows."""
        scale = min(1.0, max_rows / max(self.rows, 1))
        return Profile(
            scale * self.rows, scale * self.weight, scale * self.label_sum, scale * self.cells
        )

    def drifts(
        self,
        now: "Profile",
        target: Target,
        columns: Sequence[str],
        states: Sequence[int] = tuple(_MEASURES),
    ) -> list[Drift]:
        """Return how newer rows differ: in their labels, and in the shares of these states.

        `columns` names the column of each field.
        """
        if self.rows < _MIN_REFERENCE_ROWS or not now.weight:
            return []
        drifts = self._label_drifts(now, target) + self._field_drifts(now, columns, states)
        return list(dict.fromkeys(drifts))  # The fields of one column may repeat each other.

    def _label_drifts(self, now: "Profile", target: Target) -> list[Drift]:
        before = self.mean_label
        after = now.mean_label
        if target.is_multiclass:  # Their numbers have no mean.
            return []
        if target.is_classification:
            measure = "positives"
            has_drifted = _shares_differ(before, after, self.rows, now.rows, _MIN_LABEL_ODDS_RATIO)
        else:
            measure = "mean"
            standard_error = (1 / self.rows + 1 / now.rows) ** 0.5  # in standard deviations
            min_deviations = max(_MIN_LABEL_DEVIATIONS, _MIN_STANDARD_ERRORS * standard_error)
            has_drifted = abs(after - before) > target.deviation * min_deviations
        return [Drift(target.label, measure, before, after)] if has_drifted else []

    def _field_drifts(
        self, now: "Profile", columns: Sequence[str], states: Sequence[int]
    ) -> list[Drift]:
        n_fields = min(len(self.cells), len(now.cells))
        rows_before = self.cells[:n_fields].sum(axis=1, keepdims=True)
        old_shares = self.cells[:n_fields] / np.maximum(rows_before, 1)
        new_shares = now.cells[:n_fields] / now.rows

        # A column that has emptied must not also seem to have fallen. So high values are counted
        # as if it were as full as before, and are not judged at all if it is mostly empty.
        filled = 1 - new_shares[:, EMPTY]
        adjusted = new_shares[:, HIGH] / filled.clip(0.5) * (1 - old_shares[:, EMPTY])
        new_shares[:, HIGH] = np.where(filled > 0.5, adjusted, old_shares[:, HIGH])

        is_large = np.abs(new_shares - old_shares) > _MIN_SHARE_CHANGES
        drifts = []
        for field, state in np.argwhere(is_large & (rows_before >= _MIN_REFERENCE_ROWS)).tolist():
            old = old_shares.item(field, state)
            new = new_shares.item(field, state)
            if state not in states or (state == UNSEEN and new < old):
                continue
            if _shares_differ(old, new, rows_before.item(field), now.rows, _MIN_SHARE_ODDS_RATIO):
                drifts.append(Drift(columns[field], _MEASURES[state], old, new))
        return drifts


def cell_shares(row_lengths: np.ndarray, token_fields: np.ndarray) -> np.ndarray:
    """Return each token's share of its cell, which is 1/m in a list of m items."""
    token_rows = np.repeat(np.arange(len(row_lengths)), row_lengths)
    token_cells = token_rows * (token_fields.max(initial=0) + 1) + token_fields
    return 1 / np.bincount(token_cells)[token_cells]


def _count_states(rows: EncodedRows, feature_states: np.ndarray) -> np.ndarray:
    """Return fields × states: how many of the rows are in each state."""
    token_states = feature_states.take(rows.features)
    n_fields = feature_states.item(-1) // N_STATES + 1
    shares = cell_shares(rows.lengths, token_states // N_STATES) if rows.values.size else None
    counts = np.bincount(token_states, shares, n_fields * N_STATES)
    cells = counts.reshape(-1, N_STATES).astype(np.float64)
    # An empty list has no token, so the empty cells are counted as whatever remains.
    cells[:, EMPTY] = np.maximum(rows.size - cells[:, :EMPTY].sum(axis=1), 0)
    return cells


def _shares_differ(
    before: float, now: float, rows_before: float, rows_now: float, min_odds_ratio: float
) -> bool:
    """Compare two shares by a likelihood-ratio test, which is sound for rare events too."""
    before = (before * rows_before + 0.5) / (rows_before + 1)
    now = min(max(now, 1e-12), 1 - 1e-12)
    odds_ratio = now * (1 - before) / (before * (1 - now))
    if 1 / min_odds_ratio < odds_ratio < min_odds_ratio:
        return False
    divergence = now * np.log(now / before) + (1 - now) * np.log((1 - now) / (1 - before))
    return bool(2 * divergence / (1 / rows_before + 1 / rows_now) > _MIN_STANDARD_ERRORS**2)
