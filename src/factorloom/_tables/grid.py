"""Tables laid out by people, in text or on a sheet: titles, a header, empty rows and totals."""

import abc
import functools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from factorloom._runtime.messages import notice
from factorloom._tables.numbers import number_of, settle_decimal
from factorloom._tables.options import ReadOptions
from factorloom._tables.table import Batch, Table, check_width, name_key, pick
from factorloom.errors import InputError

Row = list[str]
SAMPLE_ROWS = 1000
_TITLE_ROWS = 50
_TOTAL = re.compile(r"((grand|sub) ?)?(totals?|sum|summe|gesamt|totale|totaal|итого|合计|合計)\s*:?", re.IGNORECASE)


@dataclass(frozen=True)
class HeaderHints:
    """Names that the header may hold, and a function that names the columns if the first rows show no header."""

    needs: Sequence[str] = ()
    name_columns: Callable[[list[Row]], list[str] | None] | None = None
    titles: bool = True

    def matches(self, row: Row) -> int:
        return len(self._keys.intersection(map(name_key, row))) if self.needs else 0

    @functools.cached_property
    def _keys(self) -> set[str]:
        return set(map(name_key, self.needs))


class Grid(Table):
    """A table of text cells whose header has to be found among its first rows."""

    _separator = ""

    def __init__(self, name: str, rows: list[Row], hints: HeaderHints, options: ReadOptions) -> None:
        check_width(max(map(len, rows), default=0), name)
        rows = [[cell.strip() for cell in row] for row in rows]
        if not any(map(any, rows)):
            raise InputError(f"{name} is empty")
        top = _first_table_row(rows, hints) if hints.titles else 0
        given = hints.name_columns([row for row in rows[top:] if any(row)]) if hints.name_columns else None
        self._rows_above = top if given else top + 1
        self._sample = [row for row in rows[self._rows_above :] if any(row)]
        header = given or rows[top]
        if not given and any(map(any, rows[:top])) and all(number_of(cell) is not None for cell in header if cell):
            raise InputError(f"{name}: no header is as wide as the rows of {len(header)} cells; name every column")
        used = _used_columns(self._sample)
        # A column with neither a name nor values is what a trailing separator leaves.
        self._positions = {at: cell or f"column {at + 1}" for at, cell in enumerate(header) if cell or at in used}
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
            self._tell("reading commas in numbers as decimal marks (--decimal changes this)")
        return mark

    @abc.abstractmethod
    def _blocks(self) -> Iterator[Batch]:
        """The rows below the header, in all `_width` columns."""

    def _batches(self, columns: list[str]) -> Iterator[Batch]:
        last, repeated = None, 0
        for block in self._blocks():
            series = block.cells.get_columns()
            cells = pl.DataFrame([series[at].alias(column) for at, column in self._positions.items()])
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

    def _tell(self, message: str) -> None:
        """Give a notice once, however often the table is read."""
        if message not in self._told:
            self._told.add(message)
            notice(f"{self.name}: {message}")


def _used_columns(rows: list[Row]) -> set[int]:
    return {at for row in rows for at, cell in enumerate(row) if cell}


def _first_table_row(rows: list[Row], hints: HeaderHints) -> int:
    """The first row that names most of the needed columns, or else the first that is too full to be a title."""
    filled = [at for at, row in enumerate(rows) if any(row)]
    body = [rows[at] for at in filled[len(filled) // 2 :][:_TITLE_ROWS]]
    width = min(len(_used_columns(body)), sorted(map(len, body))[len(body) // 2])
    counts = {at: sum(map(bool, rows[at])) for at in filled[:_TITLE_ROWS]}
    wide = [at for at, count in counts.items() if 2 * count > width and (rows[at][0] != "#" or count == width)]
    # Export details, such as `Date,2024-01-31`, are narrower than the table and end in an empty row.
    full = next((at for at in wide if counts[at] >= width), 0)
    details = full > 0 and not any(rows[full - 1]) and all(counts[at] <= 2 for at in wide if at < full)
    if details and not any(hints.matches(rows[at]) > hints.matches(rows[full]) for at in wide):
        return full
    # One cell of data may happen to spell a needed name, so one match does not outweigh a full row above it.
    first = (wide or filled)[0]
    enough = 2 if counts[first] >= width and (len(hints.needs) > 1 or rows[first][0].isdigit()) else 1
    named = [at for at in wide if hints.matches(rows[at]) >= enough]
    return max([first, *named], key=lambda at: hints.matches(rows[at]))


def _without_empty_rows(batch: Batch) -> Batch:
    if not all(series.has_nulls() for series in batch.cells):
        return batch
    return batch.filter(batch.cells.select(pl.any_horizontal(pl.all().is_not_null())).to_series().to_numpy())


def _without_headers(batch: Batch) -> Batch:
    """Drop the copies of the header that joining files leaves."""
    if batch.cells.width < 2 or all(name.isdigit() for name in batch.cells.columns[1:]):  # Data could spell these.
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
