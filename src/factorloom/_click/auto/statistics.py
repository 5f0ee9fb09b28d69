"""Counts and label statistics of id columns, and of the combinations of them that help.

A row that is learned from never meets its own label: its statistics come from the other *folds*.
"""

import dataclasses
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from factorloom._fm.data.rows import Examples
from factorloom._fm.encoding.fields import CategoryField, Field, NumberField, StatisticField
from factorloom._fm.encoding.fields.combinations import CODE_BITS, MAX_PARENTS, keys_of
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.losses.links import Link

_FOLDS = 10
_PRIOR_ROWS = 2  # A key's mean label is shrunk as if it had so many more average rows.
_MIN_VALUES_OF_IDS = 100
_MAX_SEARCHED_FIELDS = 10
_SEARCHED_ROWS = 50_000
_MAX_SIMPLE_EFFECTS = 100
_COARSE_BINS = 24
_MAX_STATISTICS = 20
_MIN_GAIN = 14.0  # in squared standard errors, of which noise gives about 3

Parents = tuple[int, ...]


class _Tally(NamedTuple):
    """The count and the effect of each of some keys or rows."""

    counts: np.ndarray
    effects: np.ndarray


@dataclass(frozen=True)
class LabelledKeys:
    """The rows that statistics are taken from."""

    features: dict[int, np.ndarray]  # by field
    labels: np.ndarray
    weights: np.ndarray  # with a mean of 1
    folds: np.ndarray
    link: Link
    min_count: int = 1  # A key with fewer rows counts as unseen.

    @classmethod
    def of(
        cls, encoder: TableEncoder, examples: Examples, link: Link, min_count: int, seed: int
    ) -> "LabelledKeys":
        numbers = [number for number, field in enumerate(encoder.fields) if _holds_labels(field)]
        weights = examples.row_weights().astype(np.float64)
        return cls(
            features=encoder.features_in(examples.rows, numbers),
            labels=examples.labels.astype(np.float64),
            weights=weights / weights.mean(),
            folds=np.random.default_rng([seed, 4]).integers(_FOLDS, size=examples.size),
            link=link,
            min_count=min_count,
        )

    def tally(self, parents: Parents) -> tuple[np.ndarray, _Tally, _Tally]:
        """Return the distinct keys, the tally of each, and each row's from the other folds."""
        row_keys = keys_of([self.features[parent].astype(np.int64) for parent in parents])
        keys, groups = np.unique(row_keys, return_inverse=True)
        return keys, *self.tally_groups(groups)

    def tally_groups(self, groups: np.ndarray) -> tuple[_Tally, _Tally]:
        """Return the same tallies, given the number of each row's key."""
        own_folds = groups * _FOLDS + self.folds
        totals = []
        others = []
        for amounts in (np.ones(len(groups)), self.weights, self.weights * self.labels):
            totals.append(np.bincount(groups, amounts))
            others.append(totals[-1][groups] - np.bincount(own_folds, amounts)[own_folds])
        return self._summarise(*totals), self._summarise(*others)

    def _summarise(self, counts: np.ndarray, weights: np.ndarray, sums: np.ndarray) -> _Tally:
        mean = float(np.average(self.labels, weights=self.weights))
        means = (sums + _PRIOR_ROWS * mean) / (weights + _PRIOR_ROWS)
        effects = self.link.scores_of(means) - self.link.score_of(mean)
        is_seen = counts >= self.min_count
        return _Tally(counts * is_seen, effects * is_seen)


def choose_statistics(
    encoder: TableEncoder, examples: Examples, rows: LabelledKeys
) -> list[StatisticField]:
    """Choose combinations one by one, each for what it adds to a regression on the earlier ones.

    The candidates are single ids and pairs with an id. A chosen one may then gain another field.
    """
    ids = {number for number in rows.features if _holds_ids(encoder.fields[number])}
    if not ids:
        return []
    regression = _ForwardRegression(rows)
    for column in _simple_effects(encoder, examples, rows):  # Any model learns these by itself.
        regression.add_column(column)
    fields = sorted(rows.features, key=lambda number: -regression.gain((number,)))
    fields = sorted(fields[:_MAX_SEARCHED_FIELDS])
    candidates = [*itertools.combinations(fields, 1), *itertools.combinations(fields, 2)]
    candidates = [parents for parents in candidates if ids.intersection(parents)]

    chosen: list[Parents] = []
    while candidates and len(chosen) < _MAX_STATISTICS:
        best = max(candidates, key=regression.gain)
        if regression.gain(best) < _MIN_GAIN:
            break
        regression.add(best)
        chosen.append(best)
        if len(best) < MAX_PARENTS:
            candidates += [tuple(sorted({*best, field})) for field in fields]
        candidates = [parents for parents in dict.fromkeys(candidates) if parents not in chosen]
    return [_new_field(encoder, parents, rows) for parents in chosen]


def refit(field: StatisticField, rows: LabelledKeys) -> tuple[StatisticField, np.ndarray]:
    """Return the field with these rows' table, and the feature that each row is learned with."""
    keys, by_key, by_row = rows.tally(field.parents)
    is_seen = by_key.counts > 0
    features = field.features_for(*by_key)
    fitted = dataclasses.replace(field, keys=keys[is_seen], features=features[is_seen])
    return fitted, field.features_for(*by_row)


def _simple_effects(
    encoder: TableEncoder, examples: Examples, rows: LabelledKeys
) -> Iterator[np.ndarray]:
    """Yield each row's effect by a small field, or by coarse bins of an ordered one."""
    for number, field in enumerate(encoder.fields[:_MAX_SIMPLE_EFFECTS]):
        ordering = field.ordering()
        if field.is_multi_valued or (_holds_ids(field) and not ordering):
            continue
        codes = encoder.features_in(examples.rows, [number])[number].astype(np.int64)
        if ordering:
            counts = np.bincount(codes, minlength=field.size)
            codes = ordering.coarse_codes(counts, _COARSE_BINS)[codes]
        _, by_row = rows.tally_groups(codes)
        yield by_row.effects


def _holds_labels(field: Field) -> bool:
    """Whether a field's values are names and not amounts."""
    if isinstance(field, NumberField):
        return not field.is_quantity and field.size < 2**CODE_BITS
    is_category = isinstance(field, CategoryField) and not field.is_multi_valued
    return is_category and field.size < 2**CODE_BITS


def _holds_ids(field: Field) -> bool:
    return field.size >= _MIN_VALUES_OF_IDS


def _new_field(encoder: TableEncoder, parents: Parents, rows: LabelledKeys) -> StatisticField:
    """Return a field whose grid spans the rows' effects. `refit` gives it a table."""
    parents = tuple(sorted(parents, key=encoder.column_order.index))
    fields = [encoder.fields[parent] for parent in parents]
    _, _, by_row = rows.tally(parents)
    lowest, highest = np.quantile(by_row.effects, [0.001, 0.999]).tolist()
    return StatisticField(
        column=fields[0].column,
        title=" & ".join(field.name for field in fields),
        parents=parents,
        codes=tuple(np.arange(field.size) for field in fields),
        keys=np.zeros(0, np.int64),
        features=np.zeros(0, np.uint32),
        lowest_effect=lowest,
        effect_step=(highest - lowest) / (StatisticField.EFFECT_LEVELS - 1) or 1.0,
    )


class _ForwardRegression:
    """Least squares of the labels on the statistics that were added so far."""

    def __init__(self, rows: LabelledKeys) -> None:
        self._rows = rows
        labels = rows.labels[:_SEARCHED_ROWS]
        self._residuals = (labels - labels.mean()).astype(np.float32)
        self._directions = np.zeros((0, len(labels)), np.float32)  # orthonormal
        self._columns: dict[Parents, np.ndarray] = {}

    def gain(self, parents: Parents) -> float:
        """Return how far a combination would lower the sum of squares, in units of its variance."""
        columns = self._columns_of(parents)
        overlaps = (columns @ self._directions.T).astype(np.float64)
        gram = columns @ columns.T - overlaps @ overlaps.T + np.eye(len(columns))
        slopes = columns @ self._residuals
        return float(slopes @ np.linalg.solve(gram, slopes) / (self._residuals.var() + 1e-12))

    def add(self, parents: Parents) -> None:
        for column in self._columns_of(parents):
            self.add_column(column)

    def add_column(self, column: np.ndarray) -> None:
        column = column[:_SEARCHED_ROWS].astype(np.float32)
        column -= column.mean()
        new = column - self._directions @ column @ self._directions
        direction = new / np.float32(np.sqrt(new @ new + 1e-3))
        self._residuals -= direction * (direction @ self._residuals)
        self._directions = np.vstack([self._directions, direction])

    def _columns_of(self, parents: Parents) -> np.ndarray:
        if parents not in self._columns:
            _, _, (counts, effects) = self._rows.tally(parents)
            columns = np.array([effects, np.log1p(counts), counts == 0])[:, :_SEARCHED_ROWS]
            self._columns[parents] = np.array(columns - columns.mean(axis=1)[:, None], np.float32)
        return self._columns[parents]
