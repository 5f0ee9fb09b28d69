"""Tables laid out by people, in text or on a sheet: titles, a header, empty rows and totals."""

import abc
import functools
import re
from collections.abc import Callable, Iterator

import polars as pl

from factorloom._runtime.messages import notice, warn
from factorloom._tables.headers import (
    HeaderHints,
    Row,
    first_table_row,
    looks_like_data,
    looks_like_names,
    positions,
    used_columns,
)
from factorloom._tables.numbers import number_of, settle_decimal
from factorloom._tables.options import ReadOptions
from factorloom._tables.table import Batch, Table, check_width, pick
from factorloom.errors import InputError

SAMPLE_ROWS = 1000
_TOTAL = re.compile(
    r"((grand|sub) ?)?(totals?|sum|summe|gesamt|totale|totaal|итого|合计|合計)\s*:?", re.IGNORECASE
)


class Grid(Table):
    """A table of text cells whose header has to be found among its first rows."""

    _separator = ""

    def __init__(
        self, name: str, rows: list[Row], hints: HeaderHints, options: ReadOptions
    ) -> None:
        check_width(max(map(len, rows), default=0), name)
        rows = [[cell.strip() for cell in row] for row in rows]
        if not any(map(any, rows)):
            raise InputError(f"{name} is empty")
        titled = hints.titles and options.header is not False
        top = (
            first_table_row(rows, hints)
            if titled
            else next(at for at, row in enumerate(rows) if any(row))
        )
        given = _names_without_header(name, rows, top, hints, options.header)
        self.has_header = not given
        self._rows_above = top if given else top + 1
        self._sample = [row for row in rows[self._rows_above :] if any(row)]
        header = given or rows[top]
        used = used_columns(self._sample)
        # A column with neither a name nor values is what a trailing separator leaves.
        self._positions = {
            at: cell or f"column {at + 1}" for at, cell in enumerate(header) if cell or at in used
        }
        self._width = len(header)
        self._told: set[str] = set()
        super().__init__(name, list(self._positions.values()), options)
        if titles := sum(map(any, rows[:top])):
            self._tell(f"skipped {titles} {self._unit}(s) above the table")

    @functools.cached_property
    def decimal(self) -> str:
        if self.options.decimal:
            return self.options.decimal
        mark = settle_decimal(self._sample, self._separator, self.name)
        if mark == ",":
            self._tell("reading commas in numbers as decimal marks (`decimal` changes this)")
        return mark

    @abc.abstractmethod
    def _blocks(self) -> Iterator[Batch]:
        """The rows below the header, in all `_width` columns."""

    def _batches(self, columns: list[str]) -> Iterator[Batch]:
        last, repeated = None, 0
        for block in self._blocks():
            series = block.cells.get_columns()
            cells = pl.DataFrame(
                [series[at].alias(column) for at, column in self._positions.items()]
            )
            filled = _without_empty_rows(Batch(cells, block.where, self))
            batch = _without_headers(filled)
            repeated += filled.cells.height - batch.cells.height
            if batch.cells.height:
                last = batch.cells.row(-1), batch.where(-1)
                yield Batch(pick(batch.cells, columns), batch.where, self)
        if last:
            _refuse_total(*last, self._sample)
        if repeated:
            self._tell(f"skipped {repeated:,} repeat(s) of the header")

    def _tell(self, message: str, say: Callable[[str], None] = notice) -> None:
        """Give a notice or a warning once, however often the table is read."""
        if message not in self._told:
            self._told.add(message)
            say(f"{self.name}: {message}")


def _names_without_header(
    name: str, rows: list[Row], top: int, hints: HeaderHints, header: bool | None
) -> list[str] | None:
    """Names for the columns if the row at `top` is data, or None if it is the header."""
    if header and hints.titles:
        return None
    first, *below = (row for row in rows[top:] if any(row))
    given = hints.name_columns([first, *below]) if hints.name_columns else None
    if header is False:
        if looks_like_names(first, below):
            warn(f"{name}: its first row looks like a header, but `header=False` makes it data")
        return given or positions(len(first))
    if (
        not given
        and any(map(any, rows[:top]))
        and all(number_of(cell) is not None for cell in first if cell)
    ):
        raise InputError(
            f"{name}: no header is as wide as the rows of {len(first)} cells; name every column, "
            "or pass `header=False` if the first line is data"
        )
    if not hints.name_columns and looks_like_data(first, below, hints):
        raise InputError(
            f"{name}: the header is missing, for the first row ({', '.join(repr(cell[:20]) for cell in first[:4])}"
            f"{', ...' * (len(first) > 4)}) looks like data; pass `header=False` to name the columns 1, 2, 3 "
            "and so on, or `header=True` if these are their names"
        )
    return given


def _without_empty_rows(batch: Batch) -> Batch:
    if not all(series.has_nulls() for series in batch.cells):
        return batch
    return batch.filter(
        batch.cells.select(pl.any_horizontal(pl.all().is_not_null())).to_series().to_numpy()
    )


def _without_headers(batch: Batch) -> Batch:
    """Drop the copies of the header that joining files leaves."""
    if batch.cells.width < 2 or all(
        name.isdigit() for name in batch.cells.columns[1:]
    ):  # Data could spell these.
        return batch
    same = pl.Series([True])
    for series in batch.cells[:, 1:]:  # The first name may be blank, or follow a byte-order mark.
        same = same & (series.eq_missing(series.name) | series.eq_missing(f" {series.name}"))
        if not same.any():
            return batch
    first = batch.cells.to_series(0)
    same = same & (first.str.strip_chars("\ufeff ") == first.name).fill_null(batch.cells.width > 2)
    return batch.filter(~same.to_numpy())


def _refuse_total(row: tuple[str | None, ...], where: str, sample: list[Row]) -> None:
    """Refuse a last row of numbers under a word such as Total, unless that word is a value in other rows too."""
    words = [cell.strip() for cell in row if cell and any(map(str.isalpha, cell))]
    if (
        len(row) > 1
        and len(words) == 1
        and _TOTAL.fullmatch(words[0])
        and sum(words[0] in other for other in sample) < 2
    ):
        raise InputError(f"{where}: this is a row of totals ({words[0]!r}), not data; remove it")
