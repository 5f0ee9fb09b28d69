"""The encoder of sparse rows, and the survey that builds it. Memory follows the ids present, not the largest."""

import dataclasses
import functools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from factorloom._fm.data.counting import Counts, count_threshold
from factorloom._fm.data.rows import ALL_ONES, NO_FIELDS, EncodedRows
from factorloom._fm.data.sources import Source
from factorloom._fm.data.sparse_parser import MAX_FIELD
from factorloom._fm.data.sparse_sources import SparseBatch, SparseText, tokens_of_rows
from factorloom._fm.encoding.backlog import MOST_RARE_VALUES, Backlog
from factorloom._fm.encoding.magnitudes import Magnitudes
from factorloom._fm.params import ClickColumns
from factorloom._runtime.factorize import ABSENT, Interner
from factorloom._runtime.messages import notice, warn
from factorloom._runtime.threads import Workers
from factorloom._storage import Contents
from factorloom._tables import Batch
from factorloom.errors import InputError

_NO_FIELD = np.uint32(MAX_FIELD + 1)
_NORM_HEADROOM = 8  # A row's squared norm is cut to this many times the mean.
_MANY_UNKNOWN = 0.25  # of the tokens. Some are usual in any new rows, and have no weight to lose.
_LARGEST_VALUE = np.finfo(np.float32).max


@dataclass(frozen=True, eq=False)
class SparseEncoder:
    """A token's value is multiplied by its feature's scale; then the row is scaled, as `norm` says."""

    ids: np.ndarray  # uint64: each feature's id as it is written
    id_fields: np.ndarray  # uint16: the field in which each was first seen
    field_ids: np.ndarray  # uint16: each field as it is written; empty for rows without fields
    scales: np.ndarray  # float32; empty if all are 1
    norm: str = "none"  # "cap": down to a squared norm of `cap`; "unit": to 1, counting unknown features too;
    cap: float = 0.0  # "unit-squared": the same, and the cross term by 1 / squared norm once more
    buckets: int = 0  # if set, an id is first taken modulo this
    offset = feature_states = None  # Only a table has these.

    @property
    def n_features(self) -> int:
        return len(self.ids)

    @property
    def n_fields(self) -> int:
        return max(1, len(self.field_ids))

    @property
    def field_names(self) -> list[str]:
        return [str(field) for field in self.field_ids] or ["all"]

    @property
    def multi_valued(self) -> np.ndarray:
        """Any field may have several features in a row."""
        return np.ones(self.n_fields, bool)

    @property
    def column_order(self) -> list[int]:
        return list(range(self.n_fields))

    @functools.cached_property
    def _interner(self) -> Interner:
        interner = Interner()
        interner.add(self.ids)
        return interner

    @functools.cached_property
    def _field_numbers(self) -> np.ndarray:
        numbers = np.full(MAX_FIELD + 1, _NO_FIELD)
        numbers[self.field_ids] = np.arange(len(self.field_ids))
        return numbers

    def feature_fields(self) -> np.ndarray:
        return self.id_fields.astype(np.int64)

    def labels_of(self, features: np.ndarray) -> pl.Series:
        return pl.Series(self.ids[features]).cast(pl.String)

    def removable(self) -> np.ndarray:
        return np.ones(self.n_features, bool)

    def keep_features(self, kept: np.ndarray) -> "SparseEncoder":
        scales = self.scales[kept] if self.scales.size else self.scales
        return dataclasses.replace(
            self, ids=self.ids[kept], id_fields=self.id_fields[kept], scales=scales
        )

    def columns_in(self, source: Source) -> list[str]:
        if not source.is_sparse:
            raise InputError(
                f"{source.name} is a table, but the model was trained on libffm, libsvm or SciPy rows"
            )
        if self.field_ids.size and not source.has_fields and isinstance(source.table, SparseText):
            raise InputError(
                f"{source.name} has no fields, but the model was trained with them, as in libffm text"
            )
        self._interner.find(self.ids[:0])  # Built now, before threads share it.
        return []

    def encode(self, batch: Batch, unknown: Counter[str] | None = None) -> EncodedRows:
        return self.filter_and_scale(self.look_up(batch), unknown)

    def look_up(self, batch: Batch) -> EncodedRows:
        assert isinstance(batch, SparseBatch)
        rows = self._found(batch.tokens)
        if self.field_ids.size and not getattr(
            batch.table, "has_fields", True
        ):  # A matrix: columns keep their fields.
            rows = rows._replace(
                fields=self.field_ids[self.id_fields.take(rows.features, mode="clip")]
            )
        return rows

    def filter_and_scale(
        self, rows: EncodedRows, unknown: Counter[str] | None = None
    ) -> EncodedRows:
        """From features (or ABSENT), with fields and values as they are written, to a model's rows."""
        if self.norm.startswith("unit"):
            inverse = 1 / np.maximum(
                rows.row_sums(rows.token_values().astype(np.float64) ** 2), 1e-30
            )
            rows = _scaled(rows, np.sqrt(inverse))
            rows = (
                rows._replace(scales=inverse.astype(np.float32))
                if self.norm == "unit-squared"
                else rows
            )
        known = rows.features != ABSENT
        longest = int(rows.lengths.max(initial=0))
        if not self.field_ids.size:
            rows = rows._replace(fields=np.zeros(len(known), np.uint16))
        elif rows.fields.size or not np.array_equal(self.field_ids[:longest], np.arange(longest)):
            fields = self._field_numbers[rows.token_fields()]
            known &= fields != _NO_FIELD
            rows = rows._replace(fields=fields.astype(np.uint16))
        if unknown is not None:
            unknown.update(tokens=len(known), unknown=len(known) - int(np.count_nonzero(known)))
        rows = rows.keep_tokens(known & (rows.values != 0) if rows.values.size else known)
        if self.scales.size:
            with np.errstate(over="ignore"):
                values = rows.token_values() * self.scales[rows.features]
            rows = rows._replace(values=values.clip(-_LARGEST_VALUE, _LARGEST_VALUE))
        if self.norm == "cap" and (rows.values.size or longest > self.cap):
            norms = rows.row_sums(rows.token_values().astype(np.float64) ** 2)
            if norms.max(initial=0) > self.cap:
                rows = _scaled(rows, np.sqrt(self.cap / np.maximum(norms, self.cap)))
        return rows

    def warn_of_unknown(self, unknown: Counter[str], name: str) -> None:
        if unknown["unknown"]:
            say = warn if unknown["unknown"] >= _MANY_UNKNOWN * unknown["tokens"] else notice
            say(f"{name}: skipped {unknown['unknown']:,} unknown of {unknown['tokens']:,} features")

    def encode_rows(self, rows: Sequence[Mapping[str, Any]]) -> EncodedRows:
        """Raw rows, each with its tokens as text under `features`."""
        return self.filter_and_scale(self.look_up_rows(rows))

    def look_up_rows(self, rows: Sequence[Mapping[str, Any]]) -> EncodedRows:
        """The same, ready for `finish`."""
        return self._found(
            tokens_of_rows([row.get("features") for row in rows], bool(self.field_ids.size))
        )

    def _found(self, tokens: EncodedRows) -> EncodedRows:
        return tokens._replace(
            features=self._interner.find(_bounded(tokens.features, self.buckets))
        )

    def describe(self) -> list[dict[str, Any]]:
        sizes = np.bincount(self.id_fields, minlength=self.n_fields).tolist()
        return [
            {"field": name, "role": "sparse", "features": size}
            for name, size in zip(self.field_names, sizes, strict=True)
        ]

    def to_contents(self) -> Contents:
        arrays = {
            "ids": self.ids,
            "id_fields": self.id_fields,
            "field_ids": self.field_ids,
            "scales": self.scales,
        }
        return Contents(
            {"kind": "sparse", "norm": self.norm, "cap": self.cap, "buckets": self.buckets}, arrays
        )

    @classmethod
    def from_contents(cls, contents: Contents) -> "SparseEncoder":
        ids, field_ids = (
            contents.array("ids", np.uint64, None),
            contents.array("field_ids", np.uint16, None),
        )
        id_fields = contents.indices("id_fields", np.uint16, len(ids), below=max(1, len(field_ids)))
        scales = contents.array(
            "scales", np.float32, len(ids) if contents.arrays["scales"].size else 0
        )
        meta = contents.meta
        arrays = (array.copy() for array in (ids, id_fields, field_ids, scales))
        return cls(*arrays, str(meta["norm"]), float(meta["cap"]), int(np.uint32(meta["buckets"])))  # type: ignore[call-arg, arg-type]


class SparseEncoderBuilder:
    """The one pass over sparse training rows. It has the methods of `TableSurvey`."""

    def __init__(
        self, source: Source, roles: ClickColumns, earlier: SparseEncoder | None, backlog: Backlog
    ) -> None:
        self._backlog = backlog
        if (
            roles.categorical
            or roles.numeric
            or roles.dates
            or roles.multi
            or roles.ignore
            or roles.offset
        ):
            raise InputError(f"{source.name} is sparse, and has no named columns to give roles to")
        self.columns: list[str] = earlier.columns_in(source) if earlier else []
        self.left_out: dict[str, str] = {}
        self._name, self._max_features, self._earlier = source.name, roles.max_features, earlier
        self._has_fields = bool(earlier.field_ids.size) if earlier else source.has_fields
        self._buckets = earlier.buckets if earlier else roles.hash_buckets or 0
        self._interner, self._counts, self._magnitudes, self._rows = (
            Interner(),
            Counts(),
            Magnitudes(),
            0.0,
        )
        self._ids, self._id_fields = [np.zeros(0, np.uint64)], [np.zeros(0, np.uint16)]
        self._field_seen = np.zeros(MAX_FIELD + 1, bool)

    def add(
        self, batch: Batch, repeats: np.ndarray | None, workers: Workers
    ) -> list[np.ndarray | None]:
        assert isinstance(batch, SparseBatch)
        tokens, ids = batch.tokens, _bounded(batch.tokens.features, self._buckets)
        codes, firsts = self._interner.add(ids)
        self._ids.append(ids[firsts])
        if tokens.fields.size:
            self._id_fields.append(tokens.fields[firsts])
            self._field_seen[tokens.fields] = True
        else:
            self._id_fields.append(
                (
                    firsts - tokens.starts[np.searchsorted(tokens.starts, firsts, "right") - 1]
                ).astype(np.uint16)
            )
            self._field_seen[: tokens.lengths.max()] = True
        amounts = None if repeats is None else np.repeat(repeats, tokens.lengths)
        self._rows += tokens.size if repeats is None else repeats.sum()
        self._counts.add(codes, self._interner.size, amounts)
        self._magnitudes.add(codes, self._interner.size, tokens.values, amounts)
        return [tokens.starts, codes, tokens.fields, tokens.values]

    def finish(self, workers: Workers) -> None:
        if not self._interner.size:
            raise InputError(f"{self._name} has no features to learn from")

    def roles(self) -> dict[str, list[str]]:
        return {}

    def backlog(self, encoder: SparseEncoder, rows: int) -> Backlog:
        ids, earlier = np.concatenate(self._ids), self._backlog
        if self._earlier is None and encoder.n_features == len(ids):
            return earlier
        rare, unmet = (
            encoder._interner.find(ids) == ABSENT,
            self._interner.find(earlier.keys) == ABSENT,
        )
        counts = np.append(
            earlier.counts[unmet], self._with_backlog()[rare].clip(max=255).astype(np.uint8)
        )
        return Backlog(
            np.append(earlier.keys[unmet], ids[rare])[-MOST_RARE_VALUES:],
            counts[-MOST_RARE_VALUES:],
        )

    def _with_backlog(self) -> np.ndarray:
        counts, codes = self._counts.totals.copy(), self._interner.find(self._backlog.keys)
        counts[codes[codes != ABSENT]] += self._backlog.counts[codes != ABSENT]
        return counts

    def build_encoder(self, *a):
        return self.build(*a)[0]

    def count_fields(self) -> int:
        return int(self._field_seen.sum()) if self._has_fields else 1

    def build(
        self, min_count: int, workers: Workers, offset: object = None, sums_items: bool = False
    ) -> tuple[SparseEncoder, Callable[[list, int], EncodedRows]]:
        ids, counts, earlier = np.concatenate(self._ids), self._counts.totals, self._earlier
        features = earlier._interner.find(ids) if earlier else np.full(len(ids), ABSENT)
        threshold = count_threshold([counts], min_count, self._max_features)
        new = np.flatnonzero((self._with_backlog() >= threshold) & (features == ABSENT))
        if not (new.size or earlier):
            raise InputError(
                f"{self._name}: no feature occurs often enough; lower `min_count` or raise `max_features`"
            )
        new = new[np.argsort(ids[new])]
        features[new] = np.arange(len(new)) + (earlier.n_features if earlier else 0)
        # Each feature's values are brought to a root mean square of 1.
        scales = (self._magnitudes.mean_squares(new, counts[new]) ** -0.5).astype(np.float32)
        nonzero_tokens = counts[new].sum() - self._magnitudes.count_zeros(new)
        cap = _NORM_HEADROOM * max(1.0, float(nonzero_tokens / self._rows))
        base = earlier or SparseEncoder(
            ids[:0], NO_FIELDS, NO_FIELDS, ALL_ONES, "cap", round(cap), self._buckets
        )
        new_fields = np.setdiff1d(np.flatnonzero(self._field_seen), base.field_ids).astype(
            np.uint16
        )
        field_ids = (
            np.concatenate([base.field_ids, new_fields]) if self._has_fields else base.field_ids
        )
        numbers = np.zeros(MAX_FIELD + 1, np.uint16)
        numbers[field_ids] = np.arange(len(field_ids))
        scales = np.concatenate(
            [base.scales if base.scales.size else np.ones(base.n_features, np.float32), scales]
        )
        encoder = SparseEncoder(
            np.concatenate([base.ids, ids[new]]),
            np.concatenate([base.id_fields, numbers[np.concatenate(self._id_fields)[new]]]),
            field_ids,
            scales if base.norm == "cap" and np.any(scales != 1) else ALL_ONES,
            base.norm,
            base.cap,
            base.buckets,
        )
        return encoder, lambda codes, size: encoder.filter_and_scale(
            EncodedRows(codes[0], features.take(codes[1]), codes[2], codes[3])
        )


def _bounded(ids: np.ndarray, buckets: int) -> np.ndarray:
    return ids % np.uint64(buckets) if buckets else ids


def _scaled(rows: EncodedRows, factors: np.ndarray) -> EncodedRows:
    return rows._replace(
        values=(rows.token_values() * np.repeat(factors, rows.lengths)).astype(np.float32)
    )
