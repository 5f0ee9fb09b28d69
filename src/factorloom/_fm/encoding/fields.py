"""The fields of a table: each turns one column's cells into features, numbered from 0 within the field.

`encode` takes a batch and `encode_one` a single value; the two always agree.
"""

import calendar
import contextlib
import dataclasses
import functools
import math
import re
import unicodedata
import weakref
import zlib
from bisect import bisect_left
from dataclasses import dataclass
from datetime import datetime
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from factorloom._fm.data.counting import origin_of
from factorloom._fm.encoding.aliases import Aliases
from factorloom._fm.encoding.vocabulary import FIRST, MISSING, OTHER, UNTIDY, Vocabulary
from factorloom._runtime.kernel import bare_kernel, inline
from factorloom._storage import Contents, pack_texts, unpack_texts
from factorloom._tables import (
    FEW_CELLS,
    Batch,
    number_of,
    text_of,
    time_of,
    to_numbers,
    to_text,
    to_times,
)
from factorloom._tables.lists import split_cells, to_vectors, vector_of
from factorloom._tables.numbers import MISSING_WORDS
from factorloom.errors import InputError

_RESERVED = ["(missing)", "(other)"]
_FLOAT32_ROUNDING = 2.0**-23  # relative
_FEW_NUMBERS = 2**13
_LARGEST_OFFSET, _NO_OFFSET = (
    1e4,
    "cannot be an offset; every row needs a number on the scale of the scores",
)
AVAZU_HOUR = r"^[0-9]{2}(0[1-9]|1[0-2])(0[1-9]|[12][0-9]|3[01])([01][0-9]|2[0-3])$"


@dataclass(frozen=True, eq=False)
class CategoryField:
    """Known values have a feature each, or with `buckets` all values share that many by CRC-32."""

    column: str
    values: Vocabulary = dataclasses.field(default_factory=Vocabulary)
    separator: str | None = None  # between the items of a multi-valued cell
    buckets: int = 0
    rare_share: float = 0.0  # of the training cells

    @property
    def name(self) -> str:
        return self.column

    @property
    def role(self) -> str:
        return f"multi-valued ({self.separator})" if self.separator else "category"

    @property
    def size(self) -> int:
        return FIRST + (self.buckets or len(self.values))

    @functools.cached_property
    def aliases(self) -> Aliases:
        return Aliases(self.values)

    def labels(self) -> list[str]:
        return _RESERVED + (
            list(self.values) or [f"(bucket {bucket})" for bucket in range(self.buckets)]
        )

    def fallback_features(self) -> np.ndarray:
        """For each feature, the one that its cells would get without it; or itself, if it cannot be removed."""
        stand_ins = np.arange(self.size)
        if (
            not self.buckets
        ):  # A value that was removed from beside its twin would be taken for that twin.
            stand_ins[FIRST:][~self.aliases.has_twin] = OTHER
        return stand_ins

    def keep_features(self, kept: np.ndarray) -> "CategoryField":
        return dataclasses.replace(
            self, values=Vocabulary(compress(self.values, kept[FIRST:].tolist()))
        )

    def label_of(self, feature: int) -> str:
        if feature < FIRST:
            return _RESERVED[feature]
        return f"(bucket {feature - FIRST})" if self.buckets else self.values[feature - FIRST]

    def encode(self, batch: Batch, column: str) -> np.ndarray:
        """Multi-valued cells must be split already."""
        cells = batch.cells.get_column(column)
        if cells.dtype != pl.String or batch.decimal == ",":
            return self.encode_texts(to_text(cells, batch.decimal))
        features = self._with_aliases(cells, self.values.find(cells, self.buckets, tidy=False))
        if features.max(initial=0) == UNTIDY:
            untidy = np.flatnonzero(features == UNTIDY)
            features[untidy] = self.encode_texts(to_text(cells.gather(untidy)))
        return features

    def encode_texts(self, texts: pl.Series) -> np.ndarray:
        """For what `to_text` gave."""
        return self._with_aliases(texts, self.values.find(texts, self.buckets, tidy=True))

    def _with_aliases(self, texts: pl.Series, features: np.ndarray) -> np.ndarray:
        unknown = np.flatnonzero(features == OTHER)
        if unknown.size:
            features[unknown] = self.aliases.find(texts.gather(unknown))
        return features

    def encode_one(self, value: Any) -> int:
        if type(value) is str and (feature := self.values.find_one(value)):
            return feature
        if (text := text_of(value)) is None:
            return MISSING
        if self.buckets:
            return FIRST + zlib.crc32(text.encode(errors="replace")) % self.buckets
        return (text is not value and self.values.find_one(text)) or self.aliases.find_one(text)

    def count_unknown(self, features: np.ndarray) -> int:
        return int(np.count_nonzero(features == OTHER))

    def respelled_share(self, cells: list[Any]) -> float:
        """The share of these cells that differ from a known value only in letter case, width or a full stop."""
        return sum(_folded(text_of(cell) or "") in self._folded_values for cell in cells) / len(
            cells
        )

    @functools.cached_property
    def _folded_values(self) -> set[str]:
        return set(map(_folded, self.values))


@dataclass(frozen=True, eq=False)
class NumberField:
    """Frequent values have a feature each, and the others fall into bins. So an integer may be an id or a quantity."""

    column: str
    edges: np.ndarray  # float64, rising; a bin includes its upper edge
    frequent: np.ndarray  # float64, in order of feature
    strict: bool = (
        True  # decimals, which match as float32; integers may be ids, and must match exactly
    )
    rare_share: float = 1.0
    ordered: bool = False  # It was counted like a quantity, and not like ids.
    binned: bool = True  # If no bin was trained, the nearest frequent value stands in for one.

    @property
    def name(self) -> str:
        return self.column

    @property
    def is_decimal(self):
        return self.strict

    @property
    def is_quantity(self):
        return self.ordered

    @property
    def role(self) -> str:
        return "number" if self.strict else "integer"

    @property
    def first_frequent(self) -> int:
        return FIRST + len(self.edges) + 1

    @property
    def size(self) -> int:
        return self.first_frequent + len(self.frequent)

    @functools.cached_property
    def sorted_frequent(self) -> tuple[np.ndarray, np.ndarray]:
        """The frequent values' order, and the points halfway between neighbours."""
        order = np.argsort(self.frequent)
        return order, self.frequent[order[:-1]] / 2 + self.frequent[order[1:]] / 2

    @functools.cached_property
    def _plain(self) -> tuple[list[float], dict[float, int], Any]:
        """For single values: the edges, the features of the first few frequent values, and the halfway points."""
        few = dict(
            zip(
                self.frequent[:_FEW_NUMBERS].tolist(),
                range(self.first_frequent, self.size),
                strict=False,
            )
        )
        return self.edges.tolist(), few, self.sorted_frequent[1].data

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_plain"}

    @property
    def tolerance(self) -> float:
        """How near a number must be to a frequent value, relative to that value, to stand for it."""
        return self.strict * _FLOAT32_ROUNDING if self.binned else math.inf

    def labels(self) -> list[str]:
        return list(map(self.label_of, range(self.size)))

    def label_of(self, feature: int) -> str:
        if feature >= self.first_frequent:
            return str(text_of(self.frequent.item(feature - self.first_frequent)))
        ends = [-math.inf, *self.edges, math.inf]
        return (
            _RESERVED[feature]
            if feature < FIRST
            else "({:.8g}, {:.8g}]".format(*ends[feature - FIRST :])
        )

    def fallback_features(self) -> np.ndarray:
        own = np.arange(self.size)
        if self.binned:
            own[self.first_frequent :] = FIRST + np.searchsorted(self.edges, self.frequent)
        return own

    def keep_features(self, kept: np.ndarray) -> "NumberField":
        return dataclasses.replace(self, frequent=self.frequent[kept[self.first_frequent :]])

    def encode(self, batch: Batch, column: str) -> np.ndarray:
        return self.encode_numbers(self.numbers_in(batch, column))

    def numbers_in(self, batch: Batch, column: str) -> np.ndarray:
        return to_numbers(batch, column)

    def encode_numbers(self, numbers: np.ndarray) -> np.ndarray:
        features, numbers = (
            np.empty(len(numbers), np.uint32),
            np.require(numbers, np.float64, ["C", "W"]),
        )
        _place(numbers, self.edges, self.frequent, *self.sorted_frequent, self.tolerance, features)
        return features

    def encode_one(self, value: Any) -> int:
        edges, frequent, halfway = self._plain
        kind = type(value)
        if value is None or (kind is str and not value):
            return MISSING
        plain = (kind in (int, float) and abs(value) < 1e300) or (
            kind is str and value.isdecimal() and len(value) < 99
        )
        number = float(value) if plain else number_of(value)
        if number is None:
            if _is_missing(value):
                return MISSING
            raise InputError(
                f"{str(value)[:60]!r} in column {self.column!r} is not a finite number"
            )
        if feature := frequent.get(number):
            return feature
        if frequent and (self.strict or not self.binned or len(frequent) == _FEW_NUMBERS):
            nearest = self.sorted_frequent[0].item(bisect_left(halfway, number))
            if not abs((known := self.frequent.item(nearest)) - number) > self.tolerance * abs(
                known
            ):
                return self.first_frequent + nearest
        return FIRST + bisect_left(edges, number)

    def count_unknown(self, features: np.ndarray) -> int:
        return (
            0
            if self.strict
            else int(np.count_nonzero((features != MISSING) & (features < self.first_frequent)))
        )


@dataclass(frozen=True, eq=False)
class VectorField(NumberField):
    """One position in a column of vectors. It is binned as a column of numbers is."""

    position: int = 0
    length: int = 1

    @property
    def name(self) -> str:
        return f"{self.column}[{self.position}]"

    @property
    def role(self) -> str:
        return "vector"

    def numbers_in(self, batch: Batch, column: str) -> np.ndarray:
        parsed = _vectors_by_batch.setdefault(batch, {})
        if (column, self.length) not in parsed:
            parsed[column, self.length] = to_vectors(batch, column, self.length)
        return parsed[column, self.length][:, self.position].copy()

    def encode_one(self, value: Any) -> int:
        is_typed = isinstance(value, list | tuple | np.ndarray)
        vector = value if is_typed else _vector_in_text(text_of(value) or "")
        if not len(vector):
            return MISSING
        feature = (
            super().encode_one(vector[self.position]) if len(vector) == self.length else MISSING
        )
        if feature == MISSING:
            raise InputError(
                f"{str(value)[:60]!r} in column {self.column!r} is not a vector of {self.length} numbers"
            )
        return feature


# The components of a column share one parse of its cells.
_vectors_by_batch: weakref.WeakKeyDictionary[Batch, dict[tuple[str, int], np.ndarray]] = (
    weakref.WeakKeyDictionary()
)
_vector_in_text = functools.lru_cache(16)(vector_of)


def is_scalar_number(field: "Field | None") -> bool:
    """Whether a field is the only one of a column that has one number in each cell."""
    return isinstance(field, NumberField) and not isinstance(field, VectorField)


@dataclass(frozen=True, eq=False)
class DateField:
    """The hour or the weekday of a date column, by the clock as it is written."""

    column: str
    part: str
    compact: bool = False  # written as YYMMDDHH
    date_order: str | None = None
    rare_share: float = 0.0

    @property
    def name(self) -> str:
        return f"{self.column}.{self.part}"

    @property
    def role(self) -> str:
        return "date"

    @property
    def size(self) -> int:
        return FIRST + (24 if self.part == "hour" else 7)

    def labels(self) -> list[str]:
        return _RESERVED + (
            [str(hour) for hour in range(24)] if self.part == "hour" else list(calendar.day_abbr)
        )

    def label_of(self, feature: int) -> str:
        return self.labels()[feature]

    def fallback_features(self) -> np.ndarray:
        return np.arange(self.size)

    def keep_features(self, kept: np.ndarray) -> "DateField":
        return self

    def encode(self, batch: Batch, column: str) -> np.ndarray:
        """A few cells that were met lately are not parsed again, as a batch of a log holds only a few hours."""
        series = batch.cells.get_column(column)
        if not self.compact or len(series) > FEW_CELLS or series.dtype not in (pl.String, pl.Int64):
            return self._parsed(batch, column)
        cells = series.to_list()
        with contextlib.suppress(KeyError):
            known = {cell: _compact_hour(self.part, cell) for cell in set(cells)}
            return np.fromiter(map(known.get, cells), np.uint32, len(cells))
        return self._parsed(batch, column)

    def _parsed(self, batch: Batch, column: str) -> np.ndarray:
        if self.compact:
            text = to_text(batch.cells.get_column(column))
            spelled = ("20" + text + "00").zip_with(
                text.str.contains(AVAZU_HOUR).fill_null(False), text
            )
            batch = Batch(spelled.alias(column).to_frame(), batch.where, batch.table)
        wall = to_times(batch, column, self.date_order).wall
        return np.where(np.isnan(wall), MISSING, self._feature(wall)).astype(np.uint32)

    def encode_one(self, value: Any) -> int:
        if _is_missing(value):
            return MISSING
        text = str(text_of(value))
        if self.compact and len(text) == 8 and text.isdecimal():
            text = f"20{text[:2]}-{text[2:4]}-{text[4:6]} {text[6:]}:00"
        try:
            return int(
                self._feature(
                    time_of(value if isinstance(value, datetime) else text, self.date_order)[0]
                )
            )
        except InputError as error:
            raise InputError(f"column {self.column!r}: {error}") from None

    def count_unknown(self, features: np.ndarray) -> int:
        return 0

    def _feature(self, wall: Any) -> Any:
        return FIRST + (
            wall // 3600 % 24 if self.part == "hour" else (wall // 86_400 + 3) % 7
        )  # 1970 began on a Thursday.


Field = CategoryField | NumberField | DateField


@dataclass(frozen=True)
class Offset:
    """A column that is added to the score, and is no feature."""

    column: str
    unit: float = 1.0  # what a score of 1 is worth in it

    def encode(self, batch: Batch) -> np.ndarray:
        return (self.read(batch) / self.unit).astype(np.float32)

    def read(self, batch: Batch) -> np.ndarray:
        numbers = to_numbers(batch, column := batch.table.require([self.column])[0])
        if (rows := np.flatnonzero(~(np.abs(numbers) < _LARGEST_OFFSET * self.unit))).size:
            raise batch.refuse(rows[0], column, _NO_OFFSET)
        return numbers

    def encode_one(self, value: Any) -> float:
        if (number := number_of(value)) is None or not abs(number) < _LARGEST_OFFSET * self.unit:
            raise InputError(f"{str(value)[:60]!r} in column {self.column!r} {_NO_OFFSET}")
        return number / self.unit


@bare_kernel
def _place(
    numbers: np.ndarray,
    edges: np.ndarray,
    frequent: np.ndarray,
    order: np.ndarray,
    halfway: np.ndarray,
    tolerance: float,
    features: np.ndarray,
) -> None:
    for cell in range(len(numbers)):
        number = numbers[cell]
        features[cell] = MISSING if np.isnan(number) else FIRST + _count_below(edges, number)
        if len(frequent) and not np.isnan(number):
            nearest = order[_count_below(halfway, number)]
            if not abs(frequent[nearest] - number) > tolerance * abs(
                frequent[nearest]
            ):  # Infinity × 0 matches too.
                features[cell] = FIRST + len(edges) + 1 + nearest


@inline
def _count_below(rising: np.ndarray, number: float) -> int:
    """A binary search with no branch to mispredict."""
    below, left = 0, len(rising)
    while left > 1:
        below, left = (
            below + (left >> 1) * (rising[np.uint64(below + (left >> 1) - 1)] < number),
            left - (left >> 1),
        )
    return below + (left == 1 and rising[below] < number)


@functools.lru_cache(4096)
def _compact_hour(part: str, cell: str | int | None) -> int:
    if re.fullmatch(AVAZU_HOUR, str(cell)):
        with contextlib.suppress(InputError):
            return DateField("", part, compact=True).encode_one(cell)
    raise KeyError(cell)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().rstrip(".")


def _is_missing(value: Any) -> bool:
    return (text_of(value) or "").lower() in MISSING_WORDS


def field_contents(field: Field) -> Contents:
    parts = {part.name: getattr(field, part.name) for part in dataclasses.fields(field)}
    arrays: dict[str, np.ndarray] = {
        name: parts.pop(name) for name in ("edges", "frequent") if name in parts
    }
    if "values" in parts:
        arrays["values"] = pack_texts(parts.pop("values"))
    return Contents({"kind": type(field).__name__.lower(), **parts}, arrays)


def field_from(contents: Contents) -> Field:
    meta = contents.meta
    column, rare_share = str(meta["column"]), float(meta["rare_share"])
    if meta["kind"] == "clock":
        return DateField(
            column, str(meta["part"]), bool(meta["compact"]), meta["date_order"], rare_share
        )
    if meta["kind"] in ("numbers", "component"):
        edges, frequent = (contents.array(name, np.float64, None) for name in ("edges", "frequent"))
        ordered, binned = bool(meta["ordered"]), bool(meta.get("binned", True))
        parts = (
            column,
            edges.copy(),
            frequent.copy(),
            bool(meta["strict"]),
            rare_share,
            ordered,
            binned,
        )
        if meta["kind"] == "numbers":
            return NumberField(*parts)
        if meta["position"] not in range(meta["length"]):
            raise ValueError(f"a field of {column!r} lies outside its vector")
        return VectorField(*parts, int(meta["position"]), meta["length"])
    values, buckets = (
        unpack_texts(contents.array("values", np.uint8, None)),
        math.floor(meta["buckets"]),
    )
    if meta["kind"] != "categories" or buckets < 0:
        raise ValueError(f"the field {column!r} is of no known kind")
    return CategoryField(
        column, Vocabulary(values), str(meta["separator"] or "") or None, buckets, rare_share
    )


MAX_ITEMS = 10_000
MIN_COUNT_FOR_ID = 10


class FieldFeatures(NamedTuple):
    """One field's features for a batch: one for each row, or for a multi-valued field one for each item."""

    features: np.ndarray
    owners: np.ndarray | None = None  # each item's row


def split_items(batch: Batch, column: str, separator: str) -> tuple[Batch, np.ndarray]:
    """The items of multi-valued cells, a row each, and the row that each came from."""
    lists = split_cells(batch.cells.get_column(column), separator)
    lengths = lists.list.len().fill_null(0)
    if (long := lengths > MAX_ITEMS).any():
        raise batch.refuse(
            long.arg_true()[0], column, f"has more than the limit of {MAX_ITEMS:,} items"
        )
    owners = np.repeat(np.arange(len(lists)), lengths.to_numpy())
    items = lists.filter(lengths > 0).explode().alias(column)
    return Batch(items.to_frame(), origin_of(batch, owners), batch.table), owners
