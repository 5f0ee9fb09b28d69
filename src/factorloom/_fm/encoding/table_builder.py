"""The one pass over a training table, from which encoders are built."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from factorloom._fm.data.counting import CellCounter, Sample, count_threshold
from factorloom._fm.data.outliers import max_outliers
from factorloom._fm.data.rows import EncodedRows
from factorloom._fm.data.sources import Source
from factorloom._fm.encoding.backlog import MOST_RARE_VALUES, WARM_UP_ROWS, Backlog, hash_values
from factorloom._fm.encoding.fields import (
    AVAZU_HOUR,
    OTHER,
    CategoryField,
    DateField,
    Field,
    FieldFeatures,
    NumberField,
    Offset,
    VectorField,
    is_scalar_number,
    split_items,
)
from factorloom._fm.encoding.spellings import Spelling
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.encoding.value_counts import ValueCounts
from factorloom._fm.params import ClickColumns
from factorloom._runtime.messages import warn
from factorloom._runtime.threads import Workers
from factorloom._tables import (
    Batch,
    date_order_of,
    is_missing,
    name_key,
    to_text,
    try_numbers,
    try_times,
)
from factorloom._tables.lists import list_separator, possible_separator, split_cells, vector_length
from factorloom._tables.times import is_time_name
from factorloom.errors import InputError

_UNIQUE = "unique for each row"
UNIQUE_ROLE = f"left out, {_UNIQUE}"

_MANY_VALUES = 20_000  # With more distinct cells than this in the first batch, ids are dropped and decimals sampled.
_GLIMPSE = 1000
_LONGEST_VECTOR = 1024
_FEW_DECIMALS = 100  # So few different ones in a column of lists may be tags, such as shoe sizes.
_ROWS_TO_DROP_FOR_GOOD = 1000  # a column that is unique for each row
_HAS_CLOCK = r":|^[0-9]{5}[.,][0-9]+$|^[0-9]{10}"
_DATE_LIKE = r"[0-9]{1,4}[-/. ]+([0-9]{1,2}|[A-Za-z]{3,9})[-/., ]+[0-9]{2,4}|[0-9]:[0-9]{2}"


@dataclass
class _Column:
    """How one field is gathered: by a tally, by a sample of raw numbers, or at once by a field that needs no counts."""

    name: str
    role: str | None = None
    separator: str | None = None
    fixed: Field | None = None
    tally: CellCounter | None = None
    sample: Sample | None = None
    unbinned: NumberField | None = None  # the field of a sample, before it has its bins
    spelling: Spelling | None = None  # to fill in
    census: ValueCounts | None = field(default=None, init=False)

    def add(self, batch: Batch, repeats: np.ndarray | None) -> FieldFeatures:
        if self.fixed:
            if self.spelling:
                self.spelling.note_dates(batch.cells.get_column(self.name))
            return self.fixed.encode_column(batch, self.name)
        if self.sample:
            assert self.unbinned
            numbers = self.unbinned.numbers_in(batch, self.name)
            self.sample.add(numbers)
            return FieldFeatures(numbers)
        assert self.tally
        if not self.separator:
            return FieldFeatures(self.tally.add(batch, repeats))
        assert self.spelling
        self.spelling.note_lists(batch, self.name, self.separator)
        items, owners = split_items(batch, self.name, self.separator)
        return FieldFeatures(
            self.tally.add(items, None if repeats is None else repeats[owners]), owners
        )

    def close(self) -> None:
        if self.tally:
            self.census = ValueCounts.of(
                self.tally.values(),
                self.tally.counts.totals,
                self.tally.cells,
                self.role,
                self.separator,
            )
            if self.census.role == "category":
                assert self.spelling
                self.spelling.note_categories(self.tally.values(), self.separator)
        elif self.sample:
            values, counts = np.unique(
                self.sample.numbers[~np.isnan(self.sample.numbers)], return_counts=True
            )
            self.census = ValueCounts(self.name, "number", pl.Series(values), counts)

    def build(self, min_count: float) -> tuple[Field, Callable[[np.ndarray], np.ndarray]]:
        """The field, and the function from provisional codes to its features."""
        if self.fixed:
            return self.fixed, lambda features: features
        assert self.census
        built = self.census.to_field(min_count)
        if self.tally:
            return built, built.encode(self.tally.values(), self.name).take
        assert isinstance(built, NumberField) and self.unbinned
        built = dataclasses.replace(self.unbinned, **dataclasses.asdict(built))
        return built, built.encode_numbers

    @classmethod
    def sampled(cls, unbinned: NumberField) -> "_Column":
        return cls(unbinned.column, unbinned.role, sample=Sample(), unbinned=unbinned)


class TableEncoderBuilder:
    def __init__(
        self,
        source: Source,
        roles: ClickColumns,
        reserved: Sequence[str],
        earlier: TableEncoder | None,
    ) -> None:
        """`reserved` columns, such as the label, are no features unless they are given a role."""
        self._source, self._roles, self._earlier = source, roles, earlier
        self._declared: dict[str, tuple[str, str | None]] = {}
        named = [
            (roles.categorical, "category"),
            (roles.numeric, "number"),
            (roles.dates, "date"),
            (roles.ignore, "ignored"),
        ]
        for name, role in [
            (name, role) for names, role in [*named, (roles.multi, "multi")] for name in names
        ]:
            column, wish = (
                source.require(name),
                (role, roles.multi[name] if role == "multi" else None),
            )
            if self._declared.setdefault(column, wish) != wish:
                raise InputError(
                    f"column {column!r} was given two roles, {self._declared[column][0]} and {role}"
                )
            if column == reserved[0] and role != "ignored":
                raise InputError(
                    f"column {column!r} is the label, so it cannot be a feature too; see `label`"
                )
        self.left_out = {
            column: "ignored" for column, (role, _) in self._declared.items() if role == "ignored"
        }
        free = [
            column
            for column in source.table.columns
            if column not in reserved or column in self._declared
        ]
        known = earlier and source.table.require(
            list(dict.fromkeys(field.column for field in earlier.fields))
        )
        self.columns = known or [name for name in free if name not in self.left_out]
        self._gathered: list[_Column] | None = None

    def add(
        self, batch: Batch, repeats: np.ndarray | None, workers: Workers
    ) -> list[np.ndarray | None]:
        """Count a batch, and give its provisional codes."""
        if self._gathered is None:
            self._gathered = self._plan(batch, workers)
        return [
            array
            for cells in workers.map(lambda column: column.add(batch, repeats), self._gathered)
            for array in cells
        ]

    def finish(self, workers: Workers) -> None:
        workers.map(_Column.close, self._gathered or [])
        for column in self._gathered or []:
            if column.census and column.census.role == "id":
                self.left_out[column.name] = _UNIQUE

    def roles(self) -> dict[str, list[str]]:
        """The columns of each role."""
        roles: dict[str, dict[str, None]] = {}
        for column in self._gathered or []:
            if column.name not in self.left_out:
                role = (
                    column.fixed.role
                    if column.fixed
                    else column.role or (column.census and column.census.role)
                )
                roles.setdefault(
                    f"multi-valued ({column.separator})" if column.separator else str(role), {}
                )[column.name] = None
        for name, reason in self.left_out.items():
            roles.setdefault(f"left out, {reason}", {})[name] = None
        return {role: list(names) for role, names in roles.items()}

    def empty_fields(self) -> list[Field]:
        """The fields in use. Those whose values are counted have their roles, but no values yet."""
        used = [column for column in self._gathered or [] if column.name not in self.left_out]
        return [column.build(math.inf)[0] for column in used]

    def build_encoder(self, *a):
        return self.build(*a)[0]

    def count_fields(self) -> int:
        return sum(column.name not in self.left_out for column in self._gathered or [])

    def build(
        self,
        min_count: int,
        workers: Workers,
        offset: Offset | None = None,
        sums_items: bool = False,
    ) -> tuple[TableEncoder, Callable[[list, int], EncodedRows]]:
        """An encoder, and the function from what `add` gave, with its number of rows, to that encoder's rows."""
        used = [
            (at, column)
            for at, column in enumerate(self._gathered or [])
            if column.name not in self.left_out
        ]
        if not used:
            reasons = "".join(
                f"; {column!r} is {reason}" for column, reason in self.left_out.items()
            )
            raise InputError(
                f"{self._source.name} has no column to learn from beside the label{reasons}"
            )
        counts = [column.census.counts for _, column in used if column.census]
        threshold = count_threshold(counts, min_count, self._roles.max_features)
        fields, recoders = zip(
            *workers.map(lambda item: item[1].build(threshold), used), strict=True
        )
        spellings = {column.name: column.spelling for _, column in used if column.spelling}
        encoder = self._earlier or TableEncoder.canonical(
            fields, offset, sums_items=sums_items, spellings=spellings
        )
        order = range(len(used)) if self._earlier else np.argsort(encoder.column_order)

        def recode(codes: list, size: int) -> EncodedRows:
            pairs = zip(used, recoders, strict=True)
            cells = [
                FieldFeatures(recoder(codes[2 * at]), codes[2 * at + 1])
                for (at, _), recoder in pairs
            ]
            return encoder.assemble([cells[at] for at in order], size)

        return encoder, recode

    def backlog(self, encoder: TableEncoder, rows: int) -> Backlog:
        """The counts that the encoder has left unused."""
        backlog, fields, parts = (
            Backlog(settled_at=rows),
            {field.column: field for field in encoder.fields},
            [],
        )
        for column in sorted(self._gathered or [], key=lambda column: column.name):
            census, known = column.census, fields.get(column.name)
            if census is None:
                continue
            rare = np.zeros(len(census.counts), bool)
            if known is None and rows < _ROWS_TO_DROP_FOR_GOOD:
                backlog.repeats[column.name], rare = 0, ~rare
            elif isinstance(known, CategoryField):
                rare = known.encode_texts(census.values) == OTHER
            elif isinstance(known, NumberField) and known.min_count_for_new_value(1):
                rare = ~np.isin(census.values.to_numpy(), known.frequent)
            parts.append((column.name, census, np.flatnonzero(rare)))
            if rows < WARM_UP_ROWS and (
                is_scalar_number(known) or not (column.role or len(census.counts))
            ):
                counts = census.counts.clip(max=rows).astype(int).tolist()
                backlog.open_columns[column.name] = dict(
                    zip(to_text(census.values), counts, strict=True)
                )
        room = MOST_RARE_VALUES / max(1, sum(len(rare) for *_, rare in parts))
        keys, counts = list[int](), list[float]()
        for name, census, rare in parts:
            rare = rare[np.argsort(-census.counts[rare], kind="stable")[: int(room * len(rare))]]
            keys += hash_values(name, census.values.gather(rare).to_list())
            counts += census.counts[rare].clip(max=255).tolist()
        order = np.argsort(counts, kind="stable")
        backlog.keys, backlog.counts = (
            np.array(keys, np.uint64)[order],
            np.array(counts, np.uint8)[order],
        )
        return backlog

    def _plan(self, first: Batch, workers: Workers) -> list[_Column]:
        if self._earlier:
            return [
                _Column(self._source.require(known.column), fixed=known)
                for known in self._earlier.fields
            ]
        return [
            column
            for plan in workers.map(lambda name: self._plan_column(first, name), self.columns)
            for column in plan
        ]

    def _plan_column(self, first: Batch, name: str) -> list[_Column]:
        series = first.cells.get_column(name)
        role, separator = self._declared.get(name, (None, None))
        length = vector_length(series) if role in (None, "number") else None
        if length:
            return self._plan_vector(name, length)
        if role is None:
            role, separator = _glimpse_role(series, self._source.name)
        if role == "date":
            columns = [
                _Column(name, fixed=clock)
                for clock in _clocks(series, first, declared=name in self._declared)
            ]
            columns[0].spelling = Spelling(first.decimal)
            return columns
        role = "category" if separator else role
        if not separator and (self._roles.hash_buckets or len(series) > _MANY_VALUES):
            trial = CellCounter(name)
            trial.add(Batch(series[: 3 * _MANY_VALUES].to_frame(), first.where, first.table), None)
            values, many = trial.values(), len(trial.counts.totals) > _MANY_VALUES
            seen = (
                ValueCounts.of(values, trial.counts.totals, trial.cells, role).role
                if many or self._roles.hash_buckets
                else None
            )
            if seen == "id" and many:
                self.left_out[name] = _UNIQUE
                return []
            if seen == "number" and many:
                return [_Column.sampled(NumberField(name, np.zeros(0), np.zeros(0)))]
            if self._roles.hash_buckets and (seen == "category" or (seen == "integer" and many)):
                role = "category"
        if self._roles.hash_buckets and role == "category":
            return [
                _Column(
                    name,
                    fixed=CategoryField(
                        name, separator=separator, buckets=self._roles.hash_buckets
                    ),
                )
            ]
        return [
            _Column(
                name, role, separator, tally=CellCounter(name), spelling=Spelling(first.decimal)
            )
        ]

    def _plan_vector(self, name: str, length: int) -> list[_Column]:
        if length > _LONGEST_VECTOR:
            raise InputError(
                f"{self._source.name}: column {name!r} holds vectors of {length:,} numbers, and the limit is "
                f"{_LONGEST_VECTOR:,}; shorten them, or leave the column out with `ignore`"
            )
        empty = np.zeros(0)
        return [
            _Column.sampled(VectorField(name, empty, empty, position=at, length=length))
            for at in range(length)
        ]


def _glimpse_role(series: pl.Series, source: str) -> tuple[str | None, str | None]:
    """Dates and multi-valued cells show in the first rows. Other roles wait for the whole column."""
    if series.dtype in (pl.Date, pl.Datetime):
        return "date", None
    separator = list_separator(series)
    if separator:
        _refuse_ragged_vectors(series, separator, source)
        return "multi", separator
    named_time = is_time_name(series.name)
    text = (
        to_text(series.drop_nulls()[:_GLIMPSE])
        if named_time or not series.dtype.is_float()
        else pl.Series(dtype=pl.String)
    )
    text = text.filter(~is_missing(text))
    if text.is_empty():
        return None, None
    if _is_compact_hour(text) or (named_time and _is_numbered_date(text)):
        return "date", None
    dated = text.str.contains(_DATE_LIKE) & text.str.contains(r"[0-9]{4}|[0-9]/[0-9]|[0-9]:[0-9]")
    if _nearly_all(dated) and any(
        np.isfinite(try_times(text, order).wall).mean() >= 0.95 for order in ("dmy", "mdy")
    ):
        return "date", None
    separator = possible_separator(series)
    if separator:
        warn(
            f"{source}: each cell of column {series.name!r} is taken as one category. If they are lists, split them "
            f"with `multi={{{series.name!r}: {separator!r}}}`; if not, name the column in `categorical`"
        )
    return None, None


def _refuse_ragged_vectors(series: pl.Series, separator: str, source: str) -> None:
    """Lists of measurements would be read as tags that never recur."""
    items = split_cells(series.drop_nulls()[:_GLIMPSE], separator).explode().drop_nulls().unique()
    numbers = try_numbers(items)
    decimals = (numbers != numbers.floor()).sum()
    if decimals > max(_FEW_DECIMALS, len(items) / 2):
        raise InputError(
            f"{source}: column {series.name!r} holds lists of decimals that differ in length, so they are no vectors. "
            "Give each the same length, or name the column in `multi` if they are tags, or in `ignore`"
        )


def _is_compact_hour(text: pl.Series) -> bool:
    return "hour" in name_key(text.name) and _nearly_all(text.str.contains(AVAZU_HOUR))


def _is_numbered_date(text: pl.Series) -> bool:
    """Dates such as 2024033119, or a spreadsheet's 45382.79. Epoch times have a zone, and stay quantities."""
    if not _nearly_all(try_numbers(text).is_not_null()):
        return False
    wall, offset = try_times(text)
    return _nearly_all(pl.Series(np.isfinite(wall) & np.isnan(offset)))


def _nearly_all(fits: pl.Series) -> bool:
    """A stray cell is refused by line later. It must not change the column's role."""
    return (~fits).sum() <= max_outliers(len(fits))


def _clocks(series: pl.Series, first: Batch, declared: bool) -> list[DateField]:
    text = to_text(series.drop_nulls()[:_GLIMPSE])
    compact = _is_compact_hour(text) and not text.is_empty()
    timed = declared or compact or (series.dtype != pl.Date and text.str.contains(_HAS_CLOCK).any())
    order = None if compact else date_order_of(first, series.name)
    return [
        DateField(series.name, part, compact, order)
        for part in (["hour", "weekday"] if timed else ["weekday"])
    ]
