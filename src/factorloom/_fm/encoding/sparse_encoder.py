"""The fitted encoder of sparse rows. Its size depends on how many ids occur, not on the largest."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from factorloom._fm.data.rows import EncodedRows
from factorloom._fm.data.sources import Source
from factorloom._fm.data.sparse_parser import MAX_FIELD
from factorloom._fm.data.sparse_sources import SparseBatch, SparseTable, SparseText, parse_features
from factorloom._fm.encoding.unknown import UnknownCounts
from factorloom._runtime.factorize import ABSENT, Interner
from factorloom._runtime.messages import notice, warn
from factorloom._storage import Contents
from factorloom._tables import Batch
from factorloom.errors import InputError

_UNKNOWN_FIELD = np.uint32(MAX_FIELD + 1)
_UNKNOWN_SHARE_TO_WARN = 0.25  # Any new rows have some unknown ids, which only get a notice.
_ALL_FIELDS = "all"
_FLOAT32_MAX = np.finfo(np.float32).max


@dataclass(frozen=True, eq=False)
class SparseEncoder:
    """Maps ids to features, and scales their values.

    Each value is multiplied by its feature's scale. The row is then scaled as `norm` says:

    - "none": not at all.
    - "cap": down to a squared norm of `cap`, if it is above that.
    - "unit": to a norm of 1, counting unknown features too.
    - "unit-squared": as "unit", and the cross term is divided by the squared norm once more.
    """

    ids: np.ndarray  # uint64: each feature's id as it is written
    id_fields: np.ndarray  # uint16: the field in which each feature was first seen
    field_ids: np.ndarray  # uint16: each field as it is written; empty for rows without fields
    scales: np.ndarray  # float32; empty if all are 1
    norm: str = "none"
    cap: float = 0.0
    buckets: int = 0  # If set, ids are first taken modulo this.

    # Only a table has these.
    offset = None
    feature_states = None

    @property
    def n_features(self) -> int:
        return len(self.ids)

    @property
    def n_fields(self) -> int:
        return max(1, len(self.field_ids))

    @property
    def field_names(self) -> list[str]:
        return [str(field) for field in self.field_ids] or [_ALL_FIELDS]

    @property
    def multi_valued(self) -> np.ndarray:
        """Any field may have several features in a row."""
        return np.ones(self.n_fields, bool)

    @property
    def column_order(self) -> list[int]:
        return list(range(self.n_fields))

    # Encoding

    def columns_in(self, source: Source) -> list[str]:
        """Check that a source suits the model. Sparse rows need no named columns."""
        if not source.is_sparse:
            raise InputError(
                f"{source.name} is a table, but the model was trained on libffm, libsvm or "
                "SciPy rows"
            )
        if self.field_ids.size and not source.has_fields and isinstance(source.table, SparseText):
            raise InputError(
                f"{source.name} has no fields, but the model was trained with them, as in "
                "libffm text"
            )
        self._interner.find(self.ids[:0])  # This builds the table before threads share it.
        return []

    def encode(self, batch: Batch, unknown: UnknownCounts | None = None) -> EncodedRows:
        return self.filter_and_scale(self.look_up(batch), unknown)

    def encode_rows(self, rows: Sequence[Mapping[str, Any]]) -> EncodedRows:
        """Encode raw rows, each of which has its tokens as text under `features`."""
        return self.filter_and_scale(self.look_up_rows(rows))

    def look_up(self, batch: Batch) -> EncodedRows:
        """Replace a batch's ids by features, or by ABSENT. `filter_and_scale` comes next."""
        assert isinstance(batch, SparseBatch) and isinstance(batch.table, SparseTable)
        rows = self._look_up_ids(batch.tokens)
        if self.field_ids.size and not batch.table.has_fields:
            # The columns of a matrix keep the fields that they had in training.
            fields = self.id_fields.take(rows.features, mode="clip")
            rows = rows._replace(fields=self.field_ids[fields])
        return rows

    def look_up_rows(self, rows: Sequence[Mapping[str, Any]]) -> EncodedRows:
        """Do as `look_up` does, for raw rows."""
        texts = [row.get("features") for row in rows]
        return self._look_up_ids(parse_features(texts, has_fields=bool(self.field_ids.size)))

    def filter_and_scale(
        self, rows: EncodedRows, unknown: UnknownCounts | None = None
    ) -> EncodedRows:
        """Number the fields, drop the tokens that are unknown or zero, and scale the others."""
        if self.norm.startswith("unit"):
            rows = self._scale_to_unit_norm(rows)
        longest_row = int(rows.lengths.max(initial=0))
        rows, is_known = self._number_fields(rows, longest_row)
        if unknown is not None:
            unknown.total[_ALL_FIELDS] += len(is_known)
            unknown.unknown[_ALL_FIELDS] += len(is_known) - int(np.count_nonzero(is_known))
        rows = rows.keep_tokens(is_known & (rows.values != 0) if rows.values.size else is_known)
        if self.scales.size:
            with np.errstate(over="ignore"):
                values = rows.token_values() * self.scales[rows.features]
            rows = rows._replace(values=values.clip(-_FLOAT32_MAX, _FLOAT32_MAX))
        if self.norm == "cap" and (rows.values.size or longest_row > self.cap):
            squared_norms = _squared_norms(rows)
            if squared_norms.max(initial=0) > self.cap:
                rows = _scale_rows(rows, np.sqrt(self.cap / np.maximum(squared_norms, self.cap)))
        return rows

    def warn_of_unknown(self, counts: UnknownCounts, source_name: str) -> None:
        total = counts.total[_ALL_FIELDS]
        unknown = counts.unknown[_ALL_FIELDS]
        if unknown:
            report = warn if unknown >= _UNKNOWN_SHARE_TO_WARN * total else notice
            report(f"{source_name}: skipped {unknown:,} unknown of {total:,} features")

    def _look_up_ids(self, tokens: EncodedRows) -> EncodedRows:
        ids = hash_ids(tokens.features, self.buckets)
        return tokens._replace(features=self._interner.find(ids))

    def _scale_to_unit_norm(self, rows: EncodedRows) -> EncodedRows:
        inverse_squares = 1 / np.maximum(_squared_norms(rows), 1e-30)
        rows = _scale_rows(rows, np.sqrt(inverse_squares))
        if self.norm == "unit-squared":
            return rows._replace(scales=inverse_squares.astype(np.float32))
        return rows

    def _number_fields(self, rows: EncodedRows, longest_row: int) -> tuple[EncodedRows, np.ndarray]:
        """Replace written fields by the model's numbers. Also return a mask of the known tokens."""
        is_known = rows.features != ABSENT
        if not self.field_ids.size:
            return rows._replace(fields=np.zeros(len(is_known), np.uint16)), is_known
        positions = np.arange(longest_row)
        if not rows.fields.size and np.array_equal(self.field_ids[:longest_row], positions):
            return rows, is_known  # Each token's position is its field already.
        fields = self._field_numbers[rows.token_fields()]
        is_known &= fields != _UNKNOWN_FIELD
        return rows._replace(fields=fields.astype(np.uint16)), is_known

    @functools.cached_property
    def _interner(self) -> Interner:
        interner = Interner()
        interner.add(self.ids)
        return interner

    @functools.cached_property
    def _field_numbers(self) -> np.ndarray:
        """The model's number for each field that can be written."""
        numbers = np.full(MAX_FIELD + 1, _UNKNOWN_FIELD)
        numbers[self.field_ids] = np.arange(len(self.field_ids))
        return numbers

    # Describing and removing features

    def feature_fields(self) -> np.ndarray:
        return self.id_fields.astype(np.int64)

    def labels_of(self, features: np.ndarray) -> pl.Series:
        return pl.Series(self.ids[features]).cast(pl.String)

    def describe(self) -> list[dict[str, Any]]:
        sizes = np.bincount(self.id_fields, minlength=self.n_fields).tolist()
        return [
            {"field": name, "role": "sparse", "features": size}
            for name, size in zip(self.field_names, sizes, strict=True)
        ]

    def removable(self) -> np.ndarray:
        return np.ones(self.n_features, bool)

    def keep_features(self, is_kept: np.ndarray) -> "SparseEncoder":
        scales = self.scales[is_kept] if self.scales.size else self.scales
        return dataclasses.replace(
            self, ids=self.ids[is_kept], id_fields=self.id_fields[is_kept], scales=scales
        )

    # Saving

    def to_contents(self) -> Contents:
        meta = {"kind": "sparse", "norm": self.norm, "cap": self.cap, "buckets": self.buckets}
        arrays = {
            "ids": self.ids,
            "id_fields": self.id_fields,
            "field_ids": self.field_ids,
            "scales": self.scales,
        }
        return Contents(meta, arrays)

    @classmethod
    def from_contents(cls, contents: Contents) -> "SparseEncoder":
        ids = contents.array("ids", np.uint64, None)
        field_ids = contents.array("field_ids", np.uint16, None)
        n_fields = max(1, len(field_ids))
        n_scales = len(ids) if contents.arrays["scales"].size else 0
        return cls(
            ids=ids.copy(),
            id_fields=contents.indices("id_fields", np.uint16, len(ids), below=n_fields).copy(),
            field_ids=field_ids.copy(),
            scales=contents.array("scales", np.float32, n_scales).copy(),
            norm=str(contents.meta["norm"]),
            cap=float(contents.meta["cap"]),
            buckets=int(np.uint32(contents.meta["buckets"])),
        )


def hash_ids(ids: np.ndarray, buckets: int) -> np.ndarray:
    """Fold ids into this many buckets. With 0 buckets they stay as they are."""
    return ids % np.uint64(buckets) if buckets else ids


def _squared_norms(rows: EncodedRows) -> np.ndarray:
    return rows.row_sums(rows.token_values().astype(np.float64) ** 2)


def _scale_rows(rows: EncodedRows, row_factors: np.ndarray) -> EncodedRows:
    values = rows.token_values() * np.repeat(row_factors, rows.lengths)
    return rows._replace(values=values.astype(np.float32))
