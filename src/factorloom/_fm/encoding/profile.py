"""What some rows are like, in sums that add up, and what differs between two such profiles."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from factorloom._fm.data.rows import EncodedRows
from factorloom._fm.data.target import Target
from factorloom._fm.encoding.fields import MISSING, OTHER, CategoryField, Field, NumberField
from factorloom._fm.training_record import TrainingRecord

LOW, HIGH, UNSEEN, EMPTY = range(
    N_STATES := 4
)  # Only a quantity can be high: above its median in training.
_MEASURES = {
    EMPTY: "empty cells",
    UNSEEN: "unseen values",
    HIGH: "values above the training median",
}
_LEAST_CHANGE = np.array([np.inf, 0.3, 0.35, 0.1])  # of a share, by kind
_SHARE_ODDS, _LABEL_ODDS, _LABEL_DEVIATIONS = 3.0, 1.75, 0.5
_STANDARD_ERRORS = 5.0
_ROWS_TO_JUDGE_BY = 1000


def feature_kinds(fields: Sequence[Field]) -> np.ndarray:
    """For each feature, KINDS × its field + its kind."""
    parts = [np.full(field.size, LOW, np.int32) for field in fields]
    for kinds, field in zip(parts, fields, strict=True):
        if isinstance(field, CategoryField):
            kinds[OTHER] = UNSEEN
        elif isinstance(field, NumberField) and not field.is_quantity:
            kinds[: field.first_frequent] = UNSEEN if field.rare_share < 0.5 else LOW
        if isinstance(field, NumberField) and (field.is_quantity or field.rare_share >= 0.5):
            marks = field.edges if field.edges.size else field.frequent
            tops = np.concatenate([field.edges, [np.inf], field.frequent])
            kinds[OTHER + 1 :][tops > (np.median(marks) if marks.size else np.inf)] = HIGH
        kinds[MISSING] = EMPTY
    return np.concatenate([kinds + N_STATES * number for number, kinds in enumerate(parts)])


def cell_shares(lengths: np.ndarray, fields: np.ndarray) -> np.ndarray:
    """Each token's share of its cell, which is 1/m for m items. `lengths` has each row's number of tokens."""
    cells = np.repeat(np.arange(len(lengths)), lengths) * (fields.max(initial=0) + 1) + fields
    return 1 / np.bincount(cells)[cells]


class Drift(NamedTuple):
    column: str
    measure: str
    before: float
    now: float

    def __str__(self) -> str:
        form = ".4g" if self.measure == "mean" else ".1%"
        what = self.measure if self.measure == "mean" else f"share of {self.measure}"
        return f"in column {self.column!r} the {what} is {self.now:{form}}, against {self.before:{form}} before"


@dataclass(frozen=True)
class Profile:
    rows: float
    weight: float
    label_sum: float  # weighted
    cells: np.ndarray  # fields × kinds, in rows. A field of zeros has not been looked at.

    @classmethod
    def of(
        cls,
        rows: EncodedRows,
        labels: np.ndarray,
        weights: np.ndarray,
        kinds: np.ndarray | None,
        sampled_rate: float = 1,
    ) -> "Profile":
        """`labels` are as given. Negatives that were sampled count for those left out."""
        cells = np.zeros((0, N_STATES))
        if kinds is not None:
            token_kinds = kinds.take(rows.features)
            fields = kinds.item(-1) // N_STATES + 1
            shares = (
                cell_shares(rows.lengths, token_kinds // N_STATES) if rows.values.size else None
            )
            counts = np.bincount(token_kinds, shares, fields * N_STATES)
            cells = counts.reshape(-1, N_STATES).astype(np.float64)
            cells[:, EMPTY] = np.maximum(rows.size - cells[:, :EMPTY].sum(axis=1), 0)
        positives, weight = float(weights @ labels), float(weights.sum())
        return cls(
            rows.size,
            positives + (weight - positives) / sampled_rate if sampled_rate < 1 else weight,
            positives,
            cells,
        )

    @classmethod
    def in_record(cls, training: TrainingRecord, target: Target) -> "Profile":
        """A model from Spark or from the first release knows only its mean label."""
        rows = training.rows or 0
        saved = training.profile or {
            "rows": rows,
            "weight": rows,
            "label_sum": rows * target.mean,
            "cells": [],
        }
        sums = (float(saved[name]) for name in ("rows", "weight", "label_sum"))
        return cls(*sums, np.array(saved["cells"], np.float64).reshape(-1, N_STATES))  # type: ignore[call-arg, arg-type]

    def record(self) -> dict[str, Any]:
        return vars(self) | {"cells": self.cells.round().astype(int).ravel().tolist()}

    @property
    def mean_label(self) -> float:
        return self.label_sum / self.weight if self.weight else 0.0

    def __add__(self, other: "Profile") -> "Profile":
        fewer, more = sorted((self.cells, other.cells), key=len)
        cells = more.copy()
        cells[: len(fewer)] += fewer
        return Profile(
            self.rows + other.rows,
            self.weight + other.weight,
            self.label_sum + other.label_sum,
            cells,
        )

    def within(self, rows: float) -> "Profile":
        """The same shares, counting for this many rows at most."""
        share = min(1.0, rows / max(self.rows, 1))
        return Profile(
            share * self.rows, share * self.weight, share * self.label_sum, share * self.cells
        )

    def drifts(
        self,
        now: "Profile",
        target: Target,
        columns: Sequence[str],
        kinds: Sequence[int] = tuple(_MEASURES),
    ) -> list[Drift]:
        """The changes that are both large and beyond chance."""
        if self.rows < _ROWS_TO_JUDGE_BY or not now.weight:
            return []
        found, (before, after), scarcity = (
            [],
            (self.mean_label, now.mean_label),
            1 / self.rows + 1 / now.rows,
        )
        if not target.is_classification:
            if abs(after - before) > target.deviation * max(
                _LABEL_DEVIATIONS, _STANDARD_ERRORS * scarcity**0.5
            ):
                found.append(Drift(target.label, "mean", before, after))
        elif _is_far(before, after, self.rows, now.rows, _LABEL_ODDS):
            found.append(Drift(target.label, "positives", before, after))
        fields = min(len(self.cells), len(now.cells))
        seen = self.cells[:fields].sum(axis=1, keepdims=True)
        old, new = self.cells[:fields] / np.maximum(seen, 1), now.cells[:fields] / now.rows
        filled = 1 - new[:, EMPTY]  # A column that has emptied has not also fallen.
        new[:, HIGH] = np.where(
            filled > 0.5, new[:, HIGH] / filled.clip(0.5) * (1 - old[:, EMPTY]), old[:, HIGH]
        )
        for field, kind in np.argwhere(
            (np.abs(new - old) > _LEAST_CHANGE) & (seen >= _ROWS_TO_JUDGE_BY)
        ).tolist():
            shares = old.item(field, kind), new.item(field, kind)
            matters = kind in kinds and (kind != UNSEEN or shares[1] > shares[0])
            if matters and _is_far(*shares, seen.item(field), now.rows, _SHARE_ODDS):
                found.append(Drift(columns[field], _MEASURES[kind], *shares))
        return list(dict.fromkeys(found))


def _is_far(before: float, now: float, rows_before: float, rows_now: float, odds: float) -> bool:
    """A likelihood-ratio test, which holds for rare events too."""
    before, now = (before * rows_before + 0.5) / (rows_before + 1), min(max(now, 1e-12), 1 - 1e-12)
    ratio = now * (1 - before) / (before * (1 - now))
    if 1 / odds < ratio < odds:
        return False
    divergence = now * np.log(now / before) + (1 - now) * np.log((1 - now) / (1 - before))
    return bool(2 * divergence / (1 / rows_before + 1 / rows_now) > _STANDARD_ERRORS**2)
