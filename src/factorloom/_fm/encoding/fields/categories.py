"""Categories, and lists of categories such as tags."""

import dataclasses
import functools
import math
import unicodedata
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, Self

import numpy as np
import polars as pl

from factorloom._fm.encoding.aliases import Aliases
from factorloom._fm.encoding.fields.base import (
    CELLS_TO_INSPECT,
    RESERVED_LABELS,
    UNSEEN,
    DeclaredRole,
    Field,
    FieldFeatures,
)
from factorloom._fm.encoding.vocabulary import (
    FIRST,
    MISSING,
    OTHER,
    UNNORMALISED,
    PackedTexts,
    Vocabulary,
)
from factorloom._runtime.wording import Message
from factorloom._storage import Contents, pack_texts, unpack_texts
from factorloom._tables import Batch, text_of, to_text, try_numbers
from factorloom._tables.lists import list_separator, split_cell, split_cells
from factorloom.errors import InputError

MAX_ITEMS = 10_000  # in one list
_MAX_DECIMAL_TAGS = 100  # So few distinct decimals in lists may be tags, such as shoe sizes.
# The share of misspelled cells is estimated from a sample of the unknown ones.
_MAX_SAMPLED_CELLS = 50
_SAMPLING_STEP = 25


@dataclass(frozen=True, eq=False)
class CategoryField(Field):
    """Each known value has a feature, and all other values share OTHER.

    With `buckets`, no values are kept: each is hashed by CRC-32 to one of that many features.
    """

    saved_kind = "categories"

    column: str
    values: Vocabulary = dataclasses.field(default_factory=Vocabulary)
    separator: str | None = None
    buckets: int = 0
    rare_share: float = 0.0

    @classmethod
    def detect(cls, batch: Batch, column: str, declared: DeclaredRole) -> Sequence[Field]:
        """Detect lists. Whether single values are categories shows only in the whole column."""
        separator = declared.separator
        if declared.role is None:
            cells = batch.cells.get_column(column)
            separator = list_separator(cells)
            if separator:
                _refuse_ragged_vectors(cells, separator, batch.table.name)
        return [cls(column, separator=separator)] if separator else []

    @property
    def role(self) -> str:
        return f"multi-valued ({self.separator})" if self.separator else "category"

    @property
    def size(self) -> int:
        return FIRST + (self.buckets or len(self.values))

    @functools.cached_property
    def aliases(self) -> Aliases:
        return Aliases(self.values)

    def label_of(self, feature: int) -> str:
        if feature < FIRST:
            return RESERVED_LABELS[feature]
        if self.buckets:
            return f"(bucket {feature - FIRST})"
        return self.values[feature - FIRST]

    def labels(self) -> list[str]:
        if self.buckets:
            return RESERVED_LABELS + [f"(bucket {bucket})" for bucket in range(self.buckets)]
        return RESERVED_LABELS + list(self.values)

    def encode_column(self, batch: Batch, column: str) -> FieldFeatures:
        if not self.separator:
            return super().encode_column(batch, column)
        items, item_rows = split_items(batch, column, self.separator)
        return FieldFeatures(super().encode_column(items, column).features, item_rows)

    def encode(self, batch: Batch, column: str) -> np.ndarray:
        """Return each cell's feature. Lists must already be split into items."""
        cells = batch.cells.get_column(column)
        if cells.dtype != pl.String or batch.decimal == ",":
            return self.encode_texts(to_text(cells, batch.decimal))
        # Nearly all cells are found as they are written. Only the others are normalised.
        features = self._look_up(cells, normalised=False)
        if features.max(initial=0) == UNNORMALISED:
            rows = np.flatnonzero(features == UNNORMALISED)
            features[rows] = self.encode_texts(to_text(cells.gather(rows)))
        return features

    def normalised(self, cells: pl.Series, decimal: str) -> pl.Series:
        """Return cells, or the items of lists, as the vocabulary would hold them."""
        return to_text(cells, decimal)

    def encode_texts(self, texts: pl.Series) -> np.ndarray:
        """Return the features of texts that `to_text` has normalised."""
        return self._look_up(texts, normalised=True)

    def encode_one(self, value: Any) -> int:
        if type(value) is str:
            feature = self.values.find_one(value)
            if feature:
                return feature
        text = text_of(value)
        if text is None:
            return MISSING
        if self.buckets:
            return self.bucket_of(text)
        feature = None if text is value else self.values.find_one(text)
        return feature or self.aliases.find_one(text)

    def bucket_of(self, text: str) -> int:
        return FIRST + zlib.crc32(text.encode(errors="replace")) % self.buckets

    def encode_items(self, value: Any, sums_items: bool) -> tuple[list[int], list[float]]:
        items = split_cell(value, str(self.separator))
        if len(items) > MAX_ITEMS:
            raise InputError(
                f"the cell in column {self.column!r} has more than the limit of {MAX_ITEMS:,} items"
            )
        features = [
            feature for feature in map(self.encode_one, items) if feature >= self.first_item
        ]
        return features, [self.item_value(len(features) or 1, sums_items)] * len(features)

    def _look_up(self, texts: pl.Series, normalised: bool) -> np.ndarray:
        packed = PackedTexts.of(texts)
        features = self.values.find(packed, self.buckets, normalised)
        if not (normalised or self.aliases.synonyms):  # Any other text than ASCII is UNNORMALISED.
            self.aliases.find_ascii(packed, features)
            return features
        unknown_rows = np.flatnonzero(features == OTHER)
        if unknown_rows.size:
            features[unknown_rows] = self.aliases.find(texts.gather(unknown_rows))
        return features

    def _encodes_directly(self, cells: pl.Series) -> bool:
        return cells.dtype == pl.String

    def count_unknown(self, features: np.ndarray) -> int:
        return int(np.count_nonzero(features == OTHER))

    def count_respelled(self, batch: Batch, column: str, features: np.ndarray) -> int:
        """Estimate how many unknown cells are known values, but for case, width or a full stop."""
        if self.separator:
            batch, _ = split_items(batch, column, self.separator)
        cells = batch.cells.get_column(column)
        unknown_rows = np.flatnonzero(features == OTHER)
        n_unknown = len(unknown_rows)
        step = max(min(_SAMPLING_STEP, n_unknown // 4), 1 + n_unknown // _MAX_SAMPLED_CELLS)
        sample = [text_of(cells.item(row)) or "" for row in unknown_rows[::step].tolist()]
        n_matches = sum(_fold(text) in self._folded_values for text in sample)
        return round(n_unknown * (n_matches / len(sample)))

    @functools.cached_property
    def _folded_values(self) -> set[str]:
        return set(map(_fold, self.values))

    def feature_states(self) -> np.ndarray:
        states = super().feature_states()
        states[OTHER] = UNSEEN
        return states

    def min_count_for_new_value(self, min_count: int) -> float | None:
        return None if self.buckets else min_count

    def fallback_features(self) -> np.ndarray:
        fallbacks = np.arange(self.size)
        if not self.buckets:
            # A value with a twin in another letter case stays. It would be read as that twin.
            fallbacks[FIRST:][~self.aliases.has_twin] = OTHER
        return fallbacks

    def keep_features(self, is_kept: np.ndarray) -> Self:
        values = Vocabulary(compress(self.values, is_kept[FIRST:].tolist()))
        return dataclasses.replace(self, values=values)

    def to_contents(self) -> Contents:
        return self._contents(
            {"values": pack_texts(self.values)},
            separator=self.separator,
            buckets=self.buckets,
            rare_share=self.rare_share,
        )

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        meta = contents.meta
        buckets = math.floor(meta["buckets"])
        if buckets < 0:
            raise ValueError(f"the field {meta['column']!r} has a negative number of buckets")
        return cls(
            column=str(meta["column"]),
            values=Vocabulary(unpack_texts(contents.array("values", np.uint8, None))),
            separator=str(meta["separator"]) if meta["separator"] else None,
            buckets=buckets,
            rare_share=float(meta["rare_share"]),
        )


def split_items(batch: Batch, column: str, separator: str) -> tuple[Batch, np.ndarray]:
    """Split lists into a batch with one row for each item. Also return each item's original row."""
    lists = split_cells(batch.cells.get_column(column), separator)
    lengths = lists.list.len().fill_null(0)
    is_too_long = lengths > MAX_ITEMS
    if is_too_long.any():
        row = is_too_long.arg_true()[0]
        raise batch.refuse(row, column, f"has more than the limit of {MAX_ITEMS:,} items")
    item_rows = np.repeat(np.arange(len(lists)), lengths.to_numpy())
    items = lists.filter(lengths > 0).explode().alias(column)
    return Batch(items.to_frame(), batch.where.take(item_rows), batch.table), item_rows


def _refuse_ragged_vectors(cells: pl.Series, separator: str, source_name: str) -> None:
    """Refuse lists of measurements, which would be read as tags that never recur."""
    lists = split_cells(cells.drop_nulls()[:CELLS_TO_INSPECT], separator)
    items = lists.explode().drop_nulls().unique()
    numbers = try_numbers(items)
    n_decimals = (numbers != numbers.floor()).sum()
    if n_decimals > max(_MAX_DECIMAL_TAGS, len(items) / 2):
        raise InputError(
            Message(
                "{source}: column {column!r} holds lists of decimals that differ in length, so "
                "they are no vectors. Give each the same length, or name the column in `multi` if "
                "they are tags, or in `ignore`",
                source=source_name,
                column=cells.name,
            )
        )


def _fold(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().rstrip(".")
