"""What is gathered from one column as the training rows go by, to make its fields from.

`CountingScan` counts the distinct cells, `SamplingScan` samples numbers, `DateScan` samples times,
and `FixedScan` serves a field that needs nothing from the data. `plan_scans` chooses among them.
"""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from factorloom._fm.data.counting import CellCounter, StreamSample
from factorloom._fm.encoding.fields import (
    FIELD_TYPES,
    Binning,
    CategoryField,
    DateField,
    Field,
    FieldFeatures,
    NumberField,
    WordField,
    split_items,
)
from factorloom._fm.encoding.fields.base import DeclaredRole
from factorloom._fm.encoding.spellings import Spelling
from factorloom._fm.encoding.value_counts import ValueCounts
from factorloom._runtime.messages import warn
from factorloom._runtime.wording import Message
from factorloom._tables import Batch
from factorloom._tables.lists import possible_separator
from factorloom._tables.words import WORDS

# A column with more distinct cells than this in its first rows is too costly to count blindly.
_MANY_VALUES = 20_000
_TRIAL_ROWS = 3 * _MANY_VALUES
_MAX_DISTINCT_SHARE = 0.9  # If more of a column's phrases differ, only their words are used.


class ColumnScan(ABC):
    """Call `add` for each batch, then `finish`, and then `build_fields` as often as needed."""

    column: str
    spelling: Spelling | None = None
    value_counts: ValueCounts | None = None  # set by `finish`, if the scan counts

    @property
    @abstractmethod
    def role(self) -> str:
        """What the column holds, as users see it."""

    @abstractmethod
    def add(self, batch: Batch, repeats: np.ndarray | None) -> FieldFeatures:
        """Take in a batch, and return provisional codes for its cells."""

    @abstractmethod
    def finish(self) -> None: ...

    @abstractmethod
    def build_fields(self, min_count: float, binning: Binning) -> list[Field]: ...

    @abstractmethod
    def recoder(self, field: Field) -> Callable[[np.ndarray], np.ndarray]:
        """Return the function that maps provisional codes to the features of a built field."""


class CountingScan(ColumnScan):
    """Counts each distinct cell, or each item of lists. A code is the number of a distinct cell."""

    def __init__(
        self, column: str, decimal: str, known_role: str | None, separator: str | None = None
    ) -> None:
        self.column = column
        self.spelling = None if separator == WORDS else Spelling(decimal)
        self.known_role = known_role  # None if the counts must decide
        self._separator = separator
        self._counter = CellCounter(column)

    @property
    def role(self) -> str:
        if self._separator == WORDS:
            return WordField(self.column).role
        if self._separator:
            return CategoryField(self.column, separator=self._separator).role
        assert self.value_counts
        return self.value_counts.role

    def add(self, batch: Batch, repeats: np.ndarray | None) -> FieldFeatures:
        if not self._separator:
            return FieldFeatures(self._counter.add(batch, repeats))
        if self.spelling:
            self.spelling.note_lists(batch, self.column, self._separator)
        items, item_rows = split_items(batch, self.column, self._separator)
        item_repeats = None if repeats is None else repeats[item_rows]
        return FieldFeatures(self._counter.add(items, item_repeats), item_rows)

    def finish(self) -> None:
        self.value_counts = ValueCounts.of(self._counter, self.known_role, self._separator)
        if self.spelling and self.value_counts.role == "category":
            self.spelling.note_categories(self._counter.values(), self._separator)

    def build_fields(self, min_count: float, binning: Binning) -> list[Field]:
        assert self.value_counts
        return [self.value_counts.to_field(min_count, binning)]

    def recoder(self, field: Field) -> Callable[[np.ndarray], np.ndarray]:
        feature_of_code = field.encode(self._counter.values(), self.column)
        return feature_of_code.take


class SamplingScan(ColumnScan):
    """Samples numbers that are too varied to count. The codes are the numbers themselves."""

    def __init__(self, unfitted: NumberField) -> None:
        self.column = unfitted.column
        self._unfitted = unfitted
        self._sample = StreamSample()

    @property
    def role(self) -> str:
        return self._unfitted.role

    def add(self, batch: Batch, repeats: np.ndarray | None) -> FieldFeatures:
        numbers = self._unfitted.read_numbers(batch, self.column)
        self._sample.add(numbers)
        return FieldFeatures(numbers)

    def finish(self) -> None:
        numbers = self._sample.numbers
        values, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
        self.value_counts = ValueCounts(self.column, "number", pl.Series(values), counts)

    def build_fields(self, min_count: float, binning: Binning) -> list[Field]:
        assert self.value_counts
        numbers = self.value_counts.values.to_numpy()
        return [self._unfitted.fit(numbers, self.value_counts.counts, min_count, binning)]

    def recoder(self, field: Field) -> Callable[[np.ndarray], np.ndarray]:
        assert isinstance(field, NumberField)
        return field.encode_numbers


class DateScan(ColumnScan):
    """Samples times, whose span decides which fields they get. The codes are their seconds."""

    spelling: Spelling

    def __init__(self, fields: Sequence[Field], decimal: str, follows_span: bool) -> None:
        assert isinstance(fields[0], DateField)
        self.reader = fields[0]
        self.column = self.reader.column
        self.spelling = Spelling(decimal)
        self._fields = list(fields)
        self._follows_span = follows_span
        self._sample = StreamSample()
        self._n_rows = 0

    @property
    def role(self) -> str:
        return self.reader.role

    def add(self, batch: Batch, repeats: np.ndarray | None) -> FieldFeatures:
        self.spelling.note_dates(batch.cells.get_column(self.column))
        seconds = self.reader.read_seconds(batch, self.column)
        self._sample.add(seconds)
        self._n_rows += len(seconds)
        return FieldFeatures(seconds)

    def finish(self) -> None:
        if self._follows_span:
            self._fields += self.reader.fields_for_span(self._sample.numbers, self._n_rows)

    def build_fields(self, min_count: float, binning: Binning) -> list[Field]:
        return self._fields

    def recoder(self, field: Field) -> Callable[[np.ndarray], np.ndarray]:
        assert isinstance(field, DateField)
        return field.encode_seconds


class FixedScan(ColumnScan):
    """Serves a field that is already complete. The codes are its features."""

    def __init__(self, column: str, field: Field) -> None:
        self.column = column
        self._field = field

    @property
    def role(self) -> str:
        return self._field.role

    def add(self, batch: Batch, repeats: np.ndarray | None) -> FieldFeatures:
        return self._field.encode_column(batch, self.column)

    def finish(self) -> None:
        pass

    def build_fields(self, min_count: float, binning: Binning) -> list[Field]:
        return [self._field]

    def recoder(self, field: Field) -> Callable[[np.ndarray], np.ndarray]:
        return lambda features: features


def plan_scans(
    first_batch: Batch, column: str, declared: DeclaredRole, hash_buckets: int | None, basic: bool
) -> list[ColumnScan]:
    """Return the scans of a column, or none if it plainly has an id for each row.

    With `basic`, text gives no words, and a date gives only its hour and weekday.
    """
    decimal = first_batch.decimal
    fields = _detect_fields(first_batch, column, declared)
    if fields and isinstance(fields[0], DateField):
        return [DateScan(fields, decimal, follows_span=not basic)]

    separator = fields[0].separator if fields else None
    words: Sequence[Field] = []
    if not basic and (separator or not fields):
        words = WordField.detect(first_batch, column, declared._replace(separator=separator))
    scans = [_scan_for(field, decimal, hash_buckets) for field in [*fields, *words]]
    cells = first_batch.cells.get_column(column)
    if fields or (words and cells.drop_nulls().n_unique() >= _MAX_DISTINCT_SHARE * cells.count()):
        return scans
    if declared.role is None:
        _warn_if_like_lists(first_batch, column)
    role = "category" if words else declared.role
    return _plan_single_values(first_batch, column, role, hash_buckets) + scans


def _detect_fields(first_batch: Batch, column: str, declared: DeclaredRole) -> Sequence[Field]:
    for field_type in FIELD_TYPES:
        fields = field_type.detect(first_batch, column, declared)
        if fields:
            return fields
    return []


def _scan_for(field: Field, decimal: str, hash_buckets: int | None) -> ColumnScan:
    if isinstance(field, NumberField):
        return SamplingScan(field)
    if not isinstance(field, CategoryField):
        return FixedScan(field.column, field)
    if hash_buckets:
        return FixedScan(field.column, dataclasses.replace(field, buckets=hash_buckets))
    return CountingScan(field.column, decimal, "category", field.separator)


def _plan_single_values(
    first_batch: Batch, column: str, role: str | None, hash_buckets: int | None
) -> list[ColumnScan]:
    """Plan a column of single values. It is counted, unless its first rows show a cheaper way."""
    counting = CountingScan(column, first_batch.decimal, role)
    cells = first_batch.cells.get_column(column)
    if len(cells) <= _MANY_VALUES and not hash_buckets:
        return [counting]

    trial = CellCounter(column)
    trial.add(Batch(cells[:_TRIAL_ROWS].to_frame(), first_batch.where, first_batch.table), None)
    has_many_values = len(trial.counts.totals) > _MANY_VALUES
    if not (has_many_values or hash_buckets):
        return [counting]

    role = ValueCounts.of(trial, role).role
    if has_many_values and role == "id":
        return []
    if has_many_values and role == "number":
        return [SamplingScan(NumberField(column))]
    if hash_buckets and (role == "category" or (has_many_values and role == "integer")):
        return [FixedScan(column, CategoryField(column, buckets=hash_buckets))]
    return [counting]


def _warn_if_like_lists(batch: Batch, column: str) -> None:
    separator = possible_separator(batch.cells.get_column(column))
    if separator:
        warn(
            Message(
                "{source}: each cell of column {column!r} is taken as one category. If they are "
                "lists, split them with `multi={example}`; if not, name the column in "
                "`categorical`",
                source=batch.table.name,
                column=column,
                example={column: separator},
            )
        )
