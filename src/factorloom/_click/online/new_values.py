"""A vocabulary that grows: a value gets its own feature once it has been seen often enough.

New features are numbered after all the existing ones, so a small batch moves no weights. They are
put in their fields' order only when a finished model is made.
"""

import dataclasses
from collections import Counter
from itertools import compress, repeat
from typing import Any, NamedTuple

import numpy as np

from factorloom._fm.encoding.backlog import Backlog, hash_values
from factorloom._fm.encoding.fields import (
    MISSING,
    OTHER,
    CategoryField,
    Field,
    FieldFeatures,
    NumberField,
    split_items,
)
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.encoding.vocabulary import Vocabulary
from factorloom._tables import Batch, to_numbers

Value = Any  # text in a category field, and a float in a number field


class OutOfVocabulary(NamedTuple):
    """The values in one field of a batch that have no feature of their own."""

    field: int
    positions: np.ndarray  # among the field's features for the batch
    values: list[Value]


class NewFeature(NamedTuple):
    field: int
    fallback: int  # the feature that stood for its value until now
    earlier_count: int  # how often the value was seen before this batch


class GrowingVocabulary:
    """An encoder, and the values that have joined since it was made.

    The counts of the values that are still too rare are kept in `backlog`.
    """

    def __init__(self, encoder: TableEncoder, backlog: Backlog, min_count: int) -> None:
        self.encoder = encoder
        self.n_features = encoder.n_features
        self._backlog = backlog
        self._min_counts = [field.min_count_for_new_value(min_count) for field in encoder.fields]
        self._field_starts: list[int] = encoder.field_starts.tolist()
        # For each field, the feature of each added value, counted from the field's first feature.
        self._added: list[dict[Value, int]] = [{} for _ in encoder.fields]

    def look_up(self, batch: Batch) -> tuple[list[FieldFeatures], list[OutOfVocabulary]]:
        """Return each field's features, and the values that have none. Nothing is changed."""
        by_field = {}
        outside = []  # of the encoder's own vocabulary
        for index, field in self.encoder.column_fields.items():
            column = batch.table.require([field.column])[0]
            if self._min_counts[index]:
                by_field[index], positions, values = _encode_with_unknown(field, batch, column)
                outside.append(OutOfVocabulary(index, positions, values))
            else:  # This field never grows.
                by_field[index] = field.encode_column(batch, column)
        # To a combination, an added value is still what it was before it was added.
        encoded_fields = self.encoder.with_combinations(by_field)

        unknown = []
        for index, positions, values in outside:
            if values and self._added[index]:
                features = encoded_fields[index].features
                is_unknown = _fill_in(features, positions, values, self._added[index])
                positions = positions[is_unknown]
                values = list(compress(values, is_unknown.tolist()))
            if values:
                unknown.append(OutOfVocabulary(index, positions, values))
        return encoded_fields, unknown

    def grow(
        self,
        encoded_fields: list[FieldFeatures],
        unknown: list[OutOfVocabulary],
        row_counts: np.ndarray | None,
    ) -> list[NewFeature]:
        """Count what `look_up` found, and give the next features to the values that now qualify.

        `encoded_fields` is updated with them. `row_counts` says how many times each row counts.
        """
        new_features = []
        for unknown_in_field in unknown:
            index, positions, values = unknown_in_field
            encoded = encoded_fields[index]
            counts = _count_values(unknown_in_field, encoded, row_counts)
            qualified = self._add_counts(index, counts)
            if qualified:
                new_features += [self._add_value(index, value, count) for value, count in qualified]
                _fill_in(encoded.features, positions, values, self._added[index])
        return new_features

    def merged(self) -> tuple[TableEncoder, np.ndarray]:
        """Return an encoder that has the added values, and the present number of each feature."""
        if self.n_features == self.encoder.n_features:
            return self.encoder, np.arange(self.n_features)
        fields = []
        features = []
        old_features = {}
        for index, field in enumerate(self.encoder.fields):
            added = self._added[index]
            start = self._field_starts[index]
            fields.append(_with_values(field, list(added)) if added else field)
            features.append(start + np.arange(field.size))
            features.append(start + np.array(list(added.values()), np.int64))
            if added and self.encoder.combinations:
                fallbacks = [_fallback(field, value) for value in added]
                old_features[index] = np.append(np.arange(field.size), fallbacks)
        return self.encoder.with_fields(fields, old_features), np.concatenate(features)

    def _add_counts(self, index: int, counts: Counter[Value]) -> list[tuple[Value, int]]:
        """Add to the backlog, and take out the values that qualify, each with its earlier count."""
        rare = self._backlog.rare
        keys = hash_values(self.encoder.fields[index].name, counts)
        # Popping and inserting again keeps the backlog in the order in which values were last seen.
        earlier = np.fromiter(map(rare.pop, keys, repeat(0)), np.int64, len(keys))
        totals = earlier + np.fromiter(counts.values(), np.int64, len(keys))
        qualifies = totals >= (self._min_counts[index] or 0)
        rare.update(compress(zip(keys, totals.tolist(), strict=True), (~qualifies).tolist()))
        values = compress(counts, qualifies.tolist())
        return list(zip(values, earlier[qualifies].tolist(), strict=True))

    def _add_value(self, index: int, value: Value, earlier_count: int) -> NewFeature:
        start = self._field_starts[index]
        self._added[index][value] = self.n_features - start
        self.n_features += 1
        fallback = _fallback(self.encoder.fields[index], value)
        return NewFeature(index, start + fallback, earlier_count)


def _fallback(field: Field, value: Value) -> int:
    """Return the feature that a value has until it is added."""
    return OTHER if isinstance(value, str) else field.encode_one(value)


def _count_values(
    unknown: OutOfVocabulary, encoded: FieldFeatures, row_counts: np.ndarray | None
) -> Counter[Value]:
    if row_counts is None:
        return Counter(unknown.values)
    rows = unknown.positions if encoded.item_rows is None else encoded.item_rows[unknown.positions]
    counts = Counter[Value]()
    for value, count in zip(unknown.values, row_counts[rows].tolist(), strict=True):
        counts[value] += int(count)
    return counts


def _fill_in(
    features: np.ndarray, positions: np.ndarray, values: list[Value], added: dict[Value, int]
) -> np.ndarray:
    """Write the features of the values that are in `added`, and return a mask of the others."""
    found = np.fromiter(map(added.get, values, repeat(MISSING)), np.uint32, len(values))
    is_found = found != MISSING
    features[positions[is_found]] = found[is_found]
    return ~is_found


def _encode_with_unknown(
    field: Field, batch: Batch, column: str
) -> tuple[FieldFeatures, np.ndarray, list[Value]]:
    """Return a field's features, and the positions and values that have none of their own."""
    if isinstance(field, NumberField):
        return _encode_numbers(field, batch, column)
    assert isinstance(field, CategoryField)
    return _encode_categories(field, batch, column)


def _encode_numbers(
    field: NumberField, batch: Batch, column: str
) -> tuple[FieldFeatures, np.ndarray, list[float]]:
    numbers = to_numbers(batch, column)
    features = field.encode_numbers(numbers)
    if field.binned:
        is_unknown = features < field.first_frequent
    else:
        is_unknown = ~np.isin(numbers, field.frequent)
    positions = (is_unknown & (features != MISSING)).nonzero()[0]
    # Adding 0.0 turns -0.0 into 0.0.
    values = (numbers[positions] + 0.0).tolist() if positions.size else []
    return FieldFeatures(features), positions, values


def _encode_categories(
    field: CategoryField, batch: Batch, column: str
) -> tuple[FieldFeatures, np.ndarray, list[str]]:
    item_rows = None
    if field.separator:
        batch, item_rows = split_items(batch, column, field.separator)
    features = field.encode(batch, column)
    positions = np.flatnonzero(features == OTHER)
    values = []
    if positions.size:
        cells = batch.cells.get_column(column).gather(positions)
        values = field.normalised(cells, batch.decimal).to_list()
    return FieldFeatures(features, item_rows), positions, values


def _with_values(field: Field, values: list[Value]) -> Field:
    if isinstance(field, CategoryField):
        return dataclasses.replace(field, values=field.values + Vocabulary(values))
    assert isinstance(field, NumberField)
    return dataclasses.replace(field, frequent=np.append(field.frequent, values))
