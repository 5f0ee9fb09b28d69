"""The fitted encoder of a table."""

import dataclasses
import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from factorloom._fm.data.counting import origin_of, rows_of
from factorloom._fm.data.rows import EncodedRows
from factorloom._fm.data.sources import Source
from factorloom._fm.encoding.fields import (
    MISSING,
    OTHER,
    CategoryField,
    DateField,
    Field,
    FieldFeatures,
    NumberField,
    Offset,
    VectorField,
    field_contents,
    field_from,
    split_items,
)
from factorloom._fm.encoding.profile import feature_kinds
from factorloom._fm.encoding.spellings import Spelling
from factorloom._runtime.arrays import starts_of
from factorloom._runtime.factorize import factorize
from factorloom._runtime.messages import warn
from factorloom._storage import Contents
from factorloom._tables import FEW_CELLS, Batch, name_key
from factorloom._tables.lists import split_cell, split_cells
from factorloom.errors import InputError

MAX_ITEMS = 10_000  # in one multi-valued cell
_MANY, _NEARLY_ALL = 0.03, 0.9
_ROWS_TO_JUDGE, _CELLS_TO_TRY, _LEAST_STEP = 10, 50, 25


class TableEncoder:
    def __init__(
        self,
        fields: Sequence[Field],
        shown: Sequence[int] | None = None,
        offset: Offset | None = None,
        *,
        sums_items: bool = False,
        spellings: Mapping[str, Spelling] | None = None,
    ) -> None:
        """`shown` lists the fields' numbers in the order of the user's columns.

        The m items of a multi-valued cell weigh 1/m each, or 1 with `sums_items`.
        `spellings` are by column, for the categories and dates of the first fit.
        """
        self.sums_items = sums_items
        self.spellings = dict(spellings or {})
        self.fields, self.column_order = (
            list(fields),
            list(range(len(fields)) if shown is None else shown),
        )
        self.field_starts = starts_of(np.array([field.size for field in fields], np.int64))
        self.n_features, self.n_fields = int(self.field_starts[-1]), len(fields)
        self.columns = list(dict.fromkeys(fields[number].column for number in self.column_order))
        self.offset = offset
        self.columns += [offset.column] if offset and offset.column not in self.columns else []
        self.field_names = [field.name for field in fields]
        self.multi_valued = np.array(
            [bool(getattr(field, "separator", None)) for field in fields], bool
        )
        self._plan = [
            (field.column, field.encode_one, offset, getattr(field, "separator", None))
            for field, offset in zip(fields, self.field_starts.tolist(), strict=False)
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
        """Fields are numbered by what they hold, so that the order of the columns cannot change a fit."""
        order = sorted(
            range(len(fields)),
            key=lambda at: (fields[at].size, fields[at].labels(), fields[at].name),
        )
        shown = np.argsort(order).tolist()
        return cls(
            [fields[at] for at in order], shown, offset, sums_items=sums_items, spellings=spellings
        )

    @functools.cached_property
    def feature_states(self) -> np.ndarray:
        return feature_kinds(self.fields)

    def feature_fields(self) -> np.ndarray:
        return np.repeat(np.arange(self.n_fields), np.diff(self.field_starts))

    def labels_of(self, features: np.ndarray) -> pl.Series:
        """Each feature's value, in the user's own words."""
        wanted, positions = np.unique(features, return_inverse=True)
        fields = np.searchsorted(self.field_starts, wanted, "right") - 1
        pairs = zip(fields.tolist(), (wanted - self.field_starts[fields]).tolist(), strict=True)
        return pl.Series(
            [self.fields[field].label_of(own) for field, own in pairs], dtype=pl.String
        ).gather(positions)

    def with_fields(self, fields: Sequence[Field]) -> "TableEncoder":
        """Fields beyond its own come last."""
        shown = [*self.column_order, *range(self.n_fields, len(fields))]
        return TableEncoder(
            fields, shown, self.offset, sums_items=self.sums_items, spellings=self.spellings
        )

    def fallback_features(self) -> np.ndarray:
        return np.concatenate(
            [
                field.fallback_features() + at
                for field, at in zip(self.fields, self.field_starts, strict=False)
            ]
        )

    def removable(self) -> np.ndarray:
        return self.fallback_features() != np.arange(self.n_features)

    def keep_features(self, kept: np.ndarray) -> "TableEncoder":
        """Without the removable features that a mask leaves out."""
        pairs = zip(self.fields, np.split(kept, self.field_starts[1:-1]), strict=True)
        return self.with_fields(
            [field if own.all() else field.keep_features(own) for field, own in pairs]
        )

    def columns_in(self, source: Source) -> list[str]:
        """The source's spelling of the columns that the model needs."""
        if source.is_sparse:
            raise InputError(
                f"{source.name} is sparse, but the model was trained on a table with named columns"
            )
        return source.table.require(self.columns)

    def encode(self, batch: Batch, unknown: Counter[str] | None = None) -> EncodedRows:
        """Encode a batch, and count each field's unknown values."""
        cells = [
            field.encode_column(batch, batch.table.require([field.column])[0])
            for field in self.fields
        ]
        if unknown is not None:
            for field, (features, _) in zip(self.fields, cells, strict=True):
                filled, missed = (
                    int(np.count_nonzero(features)),
                    field.count_unknown(features),
                )  # MISSING is 0.
                unknown[f"cells {field.name}"] += filled
                unknown[f"unknown {field.name}"] += missed
                if (
                    isinstance(field, CategoryField)
                    and missed > (_MANY + field.rare_share) * filled
                ):
                    unknown[f"respelled {field.name}"] += round(
                        missed * _respelled_share(field, batch, features)
                    )
        rows = self.assemble(cells, batch.cells.height)
        return rows._replace(offsets=self.offset.encode(batch)) if self.offset else rows

    def warn_of_unknown(self, unknown: Counter[str], name: str) -> None:
        for field in self.fields:
            cells, missed = unknown[f"cells {field.name}"], unknown[f"unknown {field.name}"]
            if (respelled := unknown[f"respelled {field.name}"]) > _MANY * cells:
                warn(
                    f"{name}: {respelled / cells:.0%} of the values in column {field.column!r} are unknown only "
                    "because their letter case, width or a full stop differs from training"
                )
            elif (
                cells >= _ROWS_TO_JUDGE and missed >= _NEARLY_ALL * cells and field.rare_share < 0.5
            ):
                warn(
                    f"{name}: {missed / cells:.0%} of the values in column {field.column!r} were not seen in training"
                )

    def assemble(self, cells: Sequence[FieldFeatures], size: int) -> EncodedRows:
        """Rows from each field's features."""
        if all(owners is None for _, owners in cells):
            by_field = np.empty((self.n_fields, size), np.uint32)
            for field, (features, _) in enumerate(cells):
                np.add(features, np.uint32(self.field_starts[field]), out=by_field[field])
            return EncodedRows.from_matrix(by_field.T)
        parts = []
        for field, (features, owners) in enumerate(cells):
            if owners is None:
                owners, values = np.arange(size), np.ones(size)
            else:
                features, owners = features[features != MISSING], owners[features != MISSING]
                values = (
                    np.ones(len(owners)) if self.sums_items else 1 / np.bincount(owners)[owners]
                )
            parts.append(
                (owners, features + self.field_starts[field], np.full(len(owners), field), values)
            )
        owners, features, fields, values = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(owners, kind="stable")
        return EncodedRows(
            starts_of(np.bincount(owners, minlength=size)),
            features[order].astype(np.uint32),
            fields[order].astype(np.uint16),
            values[order].astype(np.float32),
        )

    def encode_row(self, row: Mapping[str, Any]) -> tuple[list[int], list[int], list[float]]:
        """The features, fields and values of one raw row, without the cost of a table."""
        features: list[int] = []
        fields: list[int] = []
        values: list[float] = []
        for field, (column, encode_one, offset, separator) in enumerate(self._plan):
            cell = row[column] if column in row else _loosely(row, column)
            if separator is None:
                features.append(offset + encode_one(cell))
                fields.append(field)
                values.append(1.0)
                continue
            items = split_cell(cell, separator)
            if len(items) > MAX_ITEMS:
                raise InputError(
                    f"the cell in column {column!r} has more than the limit of {MAX_ITEMS:,} items"
                )
            found = [offset + feature for feature in map(encode_one, items) if feature != MISSING]
            features += found
            fields += [field] * len(found)
            values += [1.0 if self.sums_items else 1 / len(found) for _ in found]
        return features, fields, values

    def encode_rows(self, rows: Sequence[Mapping[str, Any]]) -> EncodedRows:
        tokens = list(map(self.encode_row, rows))
        arrays = (
            np.array([item for row in tokens for item in row[part]], dtype)
            for part, dtype in enumerate((np.uint32, np.uint16, np.float32))
        )
        offsets = np.array(list(map(self.offset_of, rows if self.offset else ())), np.float32)
        return EncodedRows(
            starts_of(np.array([len(row[0]) for row in tokens], np.int64)), *arrays
        )._replace(offsets=offsets)

    def offset_of(self, row: Mapping[str, Any]) -> float:
        return self.offset.encode_one(_loosely(row, self.offset.column)) if self.offset else 0.0

    def describe(self) -> list[dict[str, Any]]:
        fields = (self.fields[number] for number in self.column_order)
        return [
            {"field": field.name, "role": field.role, "features": field.size} for field in fields
        ]

    def to_contents(self) -> Contents:
        contents = Contents({"kind": "table", "fields": self.n_fields, "shown": self.column_order})
        contents.meta |= {"offset": dataclasses.asdict(self.offset)} if self.offset else {}
        contents.meta["sums_items"] = self.sums_items
        contents.meta["spellings"] = {
            column: vars(self.spellings[column]) for column in sorted(self.spellings)
        }
        for position, field in enumerate(self.fields):
            contents.add(str(position), field_contents(field))
        return contents

    @classmethod
    def from_contents(cls, contents: Contents) -> "TableEncoder":
        fields = [
            field_from(contents.part(str(position))) for position in range(contents.meta["fields"])
        ]
        if sorted(shown := contents.meta.get("shown", range(len(fields)))) != list(
            range(len(fields))
        ):
            raise ValueError("the order of the columns does not fit the fields")
        defaults: dict[str, Any] = {
            "offset": None,
            "sums_items": False,
            "spellings": {},
        }  # for older formats
        meta = defaults | contents.meta
        offset = meta["offset"] and Offset(
            str(meta["offset"]["column"]), float(meta["offset"]["unit"])
        )
        spellings = {
            column: Spelling.from_record(record) for column, record in meta["spellings"].items()
        }
        return cls(
            fields,
            list(map(int, shown)),
            offset,
            sums_items=bool(meta["sums_items"]),
            spellings=spellings,
        )


def encode_field(field: Field, batch: Batch, column: str) -> FieldFeatures:
    """Where cells must first be parsed or respelled, each distinct one is looked up once."""
    owners = None
    if isinstance(field, CategoryField) and field.separator:
        batch, owners = split_items(batch, column, field.separator)
    cells = batch.cells.get_column(column)
    is_direct = (
        cells.dtype == pl.String if isinstance(field, CategoryField) else cells.dtype.is_numeric()
    )
    if (
        (is_direct and not isinstance(field, DateField))
        or isinstance(field, VectorField)
        or len(cells) <= FEW_CELLS
    ):
        return FieldFeatures(field.encode(batch, column), owners)
    codes, firsts = factorize(cells)
    return FieldFeatures(field.encode(rows_of(batch, column, firsts), column)[codes], owners)


def _respelled_share(field: CategoryField, batch: Batch, features: np.ndarray) -> float:
    column, unknown = batch.table.require([field.column])[0], np.flatnonzero(features == OTHER)
    items = split_items(batch, column, field.separator)[0] if field.separator else batch
    cells, step = (
        items.cells.get_column(column),
        max(min(_LEAST_STEP, len(unknown) // 4), 1 + len(unknown) // _CELLS_TO_TRY),
    )
    return field.respelled_share([cells.item(row) for row in unknown[::step].tolist()])


def _loosely(row: Mapping[str, Any], column: str) -> Any:
    for name, cell in row.items():
        if name_key(str(name)) == name_key(column):
            return cell
    raise InputError(f"the row has no column {column!r}")


CategoryField.encode_column = NumberField.encode_column = DateField.encode_column = encode_field
