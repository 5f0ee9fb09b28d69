"""The fitted encoder of a table: its fields, side by side."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from factorloom._fm.data.rows import EncodedRows, with_tokens
from factorloom._fm.data.sources import Source
from factorloom._fm.encoding.fields import (
    CategoryField,
    CombinationField,
    Field,
    FieldFeatures,
    load_field,
)
from factorloom._fm.encoding.fields.base import N_STATES
from factorloom._fm.encoding.offset import Offset
from factorloom._fm.encoding.spellings import Spelling, without_rare_values
from factorloom._fm.encoding.unknown import UnknownCounts
from factorloom._runtime.arrays import starts_of
from factorloom._runtime.messages import warn
from factorloom._storage import Contents
from factorloom._tables import Batch, name_key
from factorloom.errors import InputError

# The shares of a column's values that deserve a warning.
_RESPELLED_SHARE_TO_WARN = 0.03
_UNKNOWN_SHARE_TO_WARN = 0.9
_MIN_CELLS_TO_WARN = 10


class TableEncoder:
    """Encodes batches and single rows. The features of field f start at `field_starts[f]`.

    `column_order` lists the fields' numbers in the order of the user's columns. The m items of a
    list have the value 1/m each, or 1 with `sums_items`. `spellings` are keyed by column.
    """

    def __init__(
        self,
        fields: Sequence[Field],
        column_order: Sequence[int] | None = None,
        offset: Offset | None = None,
        *,
        sums_items: bool = False,
        spellings: Mapping[str, Spelling] | None = None,
    ) -> None:
        self.fields = list(fields)
        self.column_order = list(range(len(fields)) if column_order is None else column_order)
        self.offset = offset
        self.sums_items = sums_items
        self.spellings = dict(spellings or {})

        self.field_starts = starts_of(np.array([field.size for field in fields], np.int64))
        self.n_features = int(self.field_starts[-1])
        self.n_fields = len(fields)
        self.field_names = [field.name for field in fields]
        self.multi_valued = np.array([field.is_multi_valued for field in fields], bool)
        # The two kinds of field, by their numbers: those that read a column, and the others.
        self.column_fields: dict[int, Field] = {}
        self.combinations: dict[int, CombinationField] = {}
        for number, field in enumerate(fields):
            if isinstance(field, CombinationField):
                self.combinations[number] = field
            else:
                self.column_fields[number] = field
        self.columns = list(dict.fromkeys(fields[number].column for number in self.column_order))
        if offset and offset.column not in self.columns:
            self.columns.append(offset.column)
        # What `encode_row` needs of each field, looked up once.
        self._starts: list[int] = self.field_starts.tolist()
        self._row_steps = [
            (number, field.column, self._starts[number], field.is_multi_valued, field)
            for number, field in self.column_fields.items()
        ]

    @classmethod
    def canonical(
        cls,
        fields: Sequence[Field],
        offset: Offset | None = None,
        *,
        sums_items: bool = False,
        spellings: Mapping[str, Spelling] | None = None,
    ) -> "TableEncoder":
        """Make the encoder of a new fit, from fields in the order of the user's columns.

        The fields are sorted by what they hold, so that the order of columns cannot change a fit.
        """
        sort_keys = [(field.size, field.labels(), field.name) for field in fields]
        order = sorted(range(len(fields)), key=lambda position: sort_keys[position])
        return cls(
            fields=[fields[position] for position in order],
            column_order=np.argsort(order).tolist(),
            offset=offset,
            sums_items=sums_items,
            spellings=without_rare_values(spellings or {}, fields),
        )

    # Encoding batches

    def columns_in(self, source: Source) -> list[str]:
        """Return the source's own spelling of each column that the model needs."""
        if source.is_sparse:
            raise InputError(
                f"{source.name} is sparse, but the model was trained on a table with named columns"
            )
        return source.table.require(self.columns)

    def encode(self, batch: Batch, unknown: UnknownCounts | None = None) -> EncodedRows:
        """Encode a batch, and add its unknown values to `unknown` if that is given."""
        by_field = {}
        for number, field in self.column_fields.items():
            column = batch.table.require([field.column])[0]
            by_field[number] = field.encode_column(batch, column)
            if unknown is not None:
                _count_unknown(unknown, field, batch, column, by_field[number].features)
        rows = self.assemble(self.with_combinations(by_field), batch.cells.height)
        return rows._replace(offsets=self.offset.encode(batch)) if self.offset else rows

    def with_combinations(self, by_field: Mapping[int, FieldFeatures]) -> list[FieldFeatures]:
        """Return the features of all the fields, given those of the `column_fields`."""
        complete = dict(by_field)
        for number, field in self.combinations.items():
            parents = [by_field[parent].features for parent in field.parents]
            complete[number] = FieldFeatures(field.combine(parents))
        return [complete[number] for number in range(self.n_fields)]

    def features_in(self, rows: EncodedRows, numbers: Iterable[int]) -> dict[int, np.ndarray]:
        """Return each row's feature, counted within its field, for these single-valued fields."""
        fields = rows.token_fields()
        return {
            number: rows.features[fields == number] - np.uint32(self._starts[number])
            for number in numbers
        }

    def add_combinations(self, rows: EncodedRows) -> EncodedRows:
        """Complete rows that have only the tokens of the `column_fields`."""
        parents = {parent for field in self.combinations.values() for parent in field.parents}
        features = self.features_in(rows, parents)
        combined = {
            number: self._starts[number] + field.combine([features[p] for p in field.parents])
            for number, field in self.combinations.items()
        }
        return with_tokens(rows, combined)

    def assemble(self, by_field: Sequence[FieldFeatures], n_rows: int) -> EncodedRows:
        """Combine each field's features into rows."""
        if any(encoded.item_rows is not None for encoded in by_field):
            return self._assemble_with_lists(by_field, n_rows)
        matrix = np.empty((self.n_fields, n_rows), np.uint32)
        for number, encoded in enumerate(by_field):
            np.add(encoded.features, np.uint32(self.field_starts[number]), out=matrix[number])
        return EncodedRows.from_matrix(matrix.T)

    def _assemble_with_lists(self, by_field: Sequence[FieldFeatures], n_rows: int) -> EncodedRows:
        """Lay out all the tokens field by field, and then sort them by row."""
        parts = []
        for number, (features, rows, values) in enumerate(by_field):
            field = self.fields[number]
            if rows is None:
                rows = np.arange(n_rows)
                values = np.ones(n_rows)
            elif values is None:
                is_present = features >= field.first_item
                features = features[is_present]
                rows = rows[is_present]
                values = field.item_value(np.bincount(rows)[rows], self.sums_items)
            fields = np.full(len(rows), number)
            parts.append((rows, features + self.field_starts[number], fields, values))
        token_rows, features, fields, values = map(np.concatenate, zip(*parts, strict=True))
        by_row = np.argsort(token_rows, kind="stable")
        return EncodedRows(
            starts=starts_of(np.bincount(token_rows, minlength=n_rows)),
            features=features[by_row].astype(np.uint32),
            fields=fields[by_row].astype(np.uint16),
            values=values[by_row].astype(np.float32),
        )

    def warn_of_unknown(self, counts: UnknownCounts, source_name: str) -> None:
        """Warn of each column whose values are misspelled, or are nearly all new."""
        for field in self.fields:
            total = counts.total[field.name]
            unknown = counts.unknown[field.name]
            respelled = counts.respelled[field.name]
            is_nearly_all_new = (
                total >= _MIN_CELLS_TO_WARN and unknown >= _UNKNOWN_SHARE_TO_WARN * total
            )
            if respelled > _RESPELLED_SHARE_TO_WARN * total:
                warn(
                    f"{source_name}: {respelled / total:.0%} of the values in column "
                    f"{field.column!r} are unknown only because their letter case, width or a full "
                    "stop differs from training"
                )
            elif is_nearly_all_new and field.rare_share < 0.5:
                warn(
                    f"{source_name}: {unknown / total:.0%} of the values in column "
                    f"{field.column!r} were not seen in training"
                )

    # Encoding single rows

    def encode_row(self, row: Mapping[str, Any]) -> tuple[list[int], list[int], list[float]]:
        """Return the features, fields and values of one raw row, without the cost of a table."""
        features: list[int] = []
        fields: list[int] = []
        values: list[float] = []
        own_features = [0] * self.n_fields
        for number, column, start, is_multi_valued, field in self._row_steps:
            cell = row[column] if column in row else _find_cell(row, column)
            if is_multi_valued:
                items, item_values = field.encode_items(cell, self.sums_items)
                features += [start + item for item in items]
                fields += [number] * len(items)
                values += item_values
                continue
            own_features[number] = feature = field.encode_one(cell)
            features.append(start + feature)
            fields.append(number)
            values.append(1.0)
        for number, combination in self.combinations.items():
            features.append(self._starts[number] + combination.combine_one(own_features))
            fields.append(number)
            values.append(1.0)
        return features, fields, values

    def encode_rows(self, rows: Sequence[Mapping[str, Any]]) -> EncodedRows:
        starts = [0]
        features: list[int] = []
        fields: list[int] = []
        values: list[float] = []
        for row in rows:
            row_features, row_fields, row_values = self.encode_row(row)
            features += row_features
            fields += row_fields
            values += row_values
            starts.append(len(features))
        offsets = [self.offset_of(row) for row in rows] if self.offset else []
        return EncodedRows(
            starts=np.array(starts, np.int64),
            features=np.array(features, np.uint32),
            fields=np.array(fields, np.uint16),
            values=np.array(values, np.float32),
            offsets=np.array(offsets, np.float32),
        )

    def offset_of(self, row: Mapping[str, Any]) -> float:
        """Return what a raw row's offset adds to its score."""
        return self.offset.encode_one(_find_cell(row, self.offset.column)) if self.offset else 0.0

    # Describing features

    def feature_fields(self) -> np.ndarray:
        """Return the field of each feature."""
        return np.repeat(np.arange(self.n_fields), np.diff(self.field_starts))

    @functools.cached_property
    def feature_states(self) -> np.ndarray:
        """For each feature, its field × N_STATES + its state. Drift is measured by these."""
        return np.concatenate(
            [N_STATES * number + field.feature_states() for number, field in enumerate(self.fields)]
        )

    def labels_of(self, features: np.ndarray) -> pl.Series:
        """Return the value that each feature stands for, as the user wrote it."""
        distinct, positions = np.unique(features, return_inverse=True)
        field_numbers = np.searchsorted(self.field_starts, distinct, "right") - 1
        within_field = distinct - self.field_starts[field_numbers]
        labels = [
            self.fields[number].label_of(feature)
            for number, feature in zip(field_numbers.tolist(), within_field.tolist(), strict=True)
        ]
        return pl.Series(labels, dtype=pl.String).gather(positions)

    def describe(self) -> list[dict[str, Any]]:
        """Return each field's name, role and size, as `describe` shows them to users."""
        fields = [self.fields[number] for number in self.column_order]
        return [
            {"field": field.name, "role": field.role, "features": field.size} for field in fields
        ]

    # Growing and shrinking

    def with_fields(
        self, fields: Sequence[Field], old_features: Mapping[int, np.ndarray] | None = None
    ) -> "TableEncoder":
        """Return an encoder with these fields in place of its own. Any extra ones come last.

        For each field that has changed, `old_features` gives the one that each feature replaces.
        """
        fields = list(fields)
        for number, combination in self.combinations.items():
            for changed, sources in (old_features or {}).items():
                combination = combination.after_change(changed, sources)
            fields[number] = combination
        column_order = [*self.column_order, *range(self.n_fields, len(fields))]
        return TableEncoder(
            fields, column_order, self.offset, sums_items=self.sums_items, spellings=self.spellings
        )

    def fallback_features(self) -> np.ndarray:
        """For each feature, return the one that would replace it if it were removed."""
        pairs = zip(self.fields, self.field_starts[:-1], strict=True)
        return np.concatenate([start + field.fallback_features() for field, start in pairs])

    def removable(self) -> np.ndarray:
        """Return a mask of the features that have a fallback."""
        return self.fallback_features() != np.arange(self.n_features)

    def acts_as_fallback(self) -> np.ndarray:
        """Return a mask of the features that no combination or list tells from their fallbacks."""
        is_alike = np.ones(self.n_features, bool)
        masks = np.split(is_alike, self.field_starts[1:-1])  # These are views.
        for combination in self.combinations.values():
            for parent, codes in zip(combination.parents, combination.codes, strict=True):
                masks[parent] &= codes == codes[self.fields[parent].fallback_features()]
        for field, mask in zip(self.fields, masks, strict=True):
            mask &= field.fallback_features() >= field.first_item
        return is_alike

    def keep_features(self, is_kept: np.ndarray) -> "TableEncoder":
        """Return an encoder without the removable features that the mask leaves out."""
        masks = np.split(is_kept, self.field_starts[1:-1])
        fields = [
            field if mask.all() else field.keep_features(mask)
            for field, mask in zip(self.fields, masks, strict=True)
        ]
        smaller = self.with_fields(fields, dict(enumerate(map(np.flatnonzero, masks))))
        smaller.spellings = without_rare_values(self.spellings, fields)
        return smaller

    # Saving

    def to_contents(self) -> Contents:
        contents = Contents({"kind": "table", "fields": self.n_fields, "shown": self.column_order})
        if self.offset:
            contents.meta["offset"] = dataclasses.asdict(self.offset)
        contents.meta["sums_items"] = self.sums_items
        contents.meta["spellings"] = {
            column: self.spellings[column].to_record() for column in sorted(self.spellings)
        }
        for number, field in enumerate(self.fields):
            contents.add(str(number), field.to_contents())
        return contents

    @classmethod
    def from_contents(cls, contents: Contents) -> "TableEncoder":
        meta = contents.meta
        fields = [load_field(contents.part(str(number))) for number in range(meta["fields"])]
        column_order = meta["shown"]
        if sorted(column_order) != list(range(len(fields))):
            raise ValueError("the order of the columns does not fit the fields")
        _check_parents(fields)
        offset = None
        saved = meta.get("offset")
        if saved:
            is_exposure = bool(saved.get("is_exposure"))
            offset = Offset(str(saved["column"]), float(saved["unit"]), is_exposure)
        records = meta["spellings"]
        return cls(
            fields=fields,
            column_order=[int(number) for number in column_order],
            offset=offset,
            sums_items=bool(meta["sums_items"]),
            spellings={column: Spelling.from_record(record) for column, record in records.items()},
        )


def _check_parents(fields: Sequence[Field]) -> None:
    for number, field in enumerate(fields):
        if not isinstance(field, CombinationField):
            continue
        for position, codes in zip(field.parents, field.codes, strict=True):
            parent = fields[position] if 0 <= position < number else field
            is_plain = not (parent.is_multi_valued or isinstance(parent, CombinationField))
            if not is_plain or len(codes) != parent.size:
                raise ValueError(f"the field {field.name!r} does not fit its parents")


def _count_unknown(
    counts: UnknownCounts, field: Field, batch: Batch, column: str, features: np.ndarray
) -> None:
    n_present = int(np.count_nonzero(features))  # MISSING is 0.
    n_unknown = field.count_unknown(features)
    counts.total[field.name] += n_present
    counts.unknown[field.name] += n_unknown
    is_surprising = n_unknown > (_RESPELLED_SHARE_TO_WARN + field.rare_share) * n_present
    if is_surprising and isinstance(field, CategoryField):
        counts.respelled[field.name] += field.count_respelled(batch, column, features)


def _find_cell(row: Mapping[str, Any], column: str) -> Any:
    """Return a row's cell, ignoring letter case, spaces and underscores in the column's name."""
    for name, cell in row.items():
        if name_key(str(name)) == name_key(column):
            return cell
    raise InputError(f"the row has no column {column!r}")
