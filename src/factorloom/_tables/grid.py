"""Tables that people lay out, in text or on a sheet, with titles, empty rows and totals."""

import abc
import functools
import re
from collections.abc import Callable, Iterator

import polars as pl

from factorloom._runtime.messages import notice, warn
from factorloom._runtime.wording import Message
from factorloom._tables.headers import (
    HeaderHints,
    Row,
    first_table_row,
    looks_like_data,
    looks_like_names,
    positions,
    used_columns,
)
from factorloom._tables.numbers import infer_decimal_mark, number_of
from factorloom._tables.options import ReadOptions
from factorloom._tables.table import Batch, Table, check_width, select_columns
from factorloom.errors import InputError

SAMPLE_ROWS = 1000
_TOTAL = re.compile(
    r"((grand|sub) ?)?(totals?|sum|summe|gesamt|totale|totaal|итого|合计|合計)\s*:?", re.IGNORECASE
)


class Grid(Table):
    """A table of text cells, whose header has to be found among its first rows.

    A subclass passes those rows to the constructor, and implements `_raw_batches`.
    """

    _separator = ""

    def __init__(
        self, name: str, rows: list[Row], hints: HeaderHints, options: ReadOptions
    ) -> None:
        check_width(max(map(len, rows), default=0), name)
        rows = [_strip_cells(row) for row in rows]
        filled = [index for index, row in enumerate(rows) if any(row)]
        if not filled:
            raise InputError(f"{name} is empty")

        may_have_titles = hints.titles and options.header is not False
        top = first_table_row(rows, hints) if may_have_titles else filled[0]
        made_up_names = _names_if_headerless(name, rows, top, hints, options.header)
        header = made_up_names or rows[top]
        self.has_header = not made_up_names
        self._rows_above = top + 1 if self.has_header else top
        self._width = len(header)
        self._sample = [row for row in rows[self._rows_above :] if any(row)]
        self._names_by_position = _name_columns(header, self._sample)
        self._already_said: set[str] = set()
        super().__init__(name, list(self._names_by_position.values()), options)

        n_titles = sum(any(row) for row in rows[:top])
        if n_titles:
            self._say_once(f"skipped {n_titles} {self.unit}(s) above the table")

    @functools.cached_property
    def decimal(self) -> str:
        if self.options.decimal:
            return self.options.decimal
        mark = infer_decimal_mark(self._sample, self._separator, self.name)
        if mark == ",":
            self._say_once(
                Message("reading commas in numbers as decimal marks (`decimal` changes this)")
            )
        return mark

    @abc.abstractmethod
    def _raw_batches(self) -> Iterator[Batch]:
        """Yield every row below the header, in `_width` columns that may have any names."""

    def _batches(self, columns: list[str]) -> Iterator[Batch]:
        last_row = None
        last_location = ""
        n_repeated_headers = 0
        for raw in self._raw_batches():
            filled = _drop_empty_rows(self._with_names(raw))
            batch = _drop_repeated_headers(filled)
            n_repeated_headers += filled.cells.height - batch.cells.height
            if batch.cells.height:
                last_row = batch.cells.row(-1)
                last_location = batch.where(-1)
                yield Batch(select_columns(batch.cells, columns), batch.where, self)
        if last_row:
            _refuse_totals(last_row, last_location, self._sample)
        if n_repeated_headers:
            self._say_once(f"skipped {n_repeated_headers:,} repeat(s) of the header")

    def _with_names(self, raw: Batch) -> Batch:
        columns = raw.cells.get_columns()
        named = [columns[index].alias(name) for index, name in self._names_by_position.items()]
        return Batch(pl.DataFrame(named), raw.where, self)

    def _say_once(self, message: str, say: Callable[[str], None] = notice) -> None:
        """Give a notice or a warning only once, however often the table is read."""
        if message not in self._already_said:
            self._already_said.add(message)
            say(f"{self.name}: " + message)


def _strip_cells(row: Row) -> Row:
    return [cell.strip() for cell in row]


def _name_columns(header: Row, sample: list[Row]) -> dict[int, str]:
    """Return the columns' names, by position.

    A column with neither a name nor values is left out: it comes from a trailing separator.
    """
    used = used_columns(sample)
    return {
        index: name or f"column {index + 1}"
        for index, name in enumerate(header)
        if name or index in used
    }


def _names_if_headerless(
    source: str, rows: list[Row], top: int, hints: HeaderHints, has_header: bool | None
) -> list[str] | None:
    """Return names for the columns if the row at `top` is data, or None if it is the header.

    `has_header` is what the user said, if anything. A row that is in doubt is refused.
    """
    if has_header and hints.titles:
        return None
    table_rows = [row for row in rows[top:] if any(row)]
    first, *below = table_rows
    names = hints.name_columns(table_rows) if hints.name_columns else None

    if has_header is False:
        if looks_like_names(first, below):
            problem = f"{source}: its first row looks like a header, "
            warn(problem + Message("but `header=False` makes it data"))
        return names or positions(len(first))

    has_rows_above = any(any(row) for row in rows[:top])
    if not names and has_rows_above and _is_all_numbers(first):
        raise InputError(
            Message(
                "{source}: no header is as wide as the rows of {width} cells; name every column, "
                "or pass `header=False` if the first line is data",
                source=source,
                width=len(first),
            )
        )
    if not hints.name_columns and looks_like_data(first, below, hints):
        raise InputError(
            Message(
                "{source}: the header is missing, for the first row ({cells}) looks like data; "
                "pass `header=False` to name the columns 1, 2, 3 and so on, "
                "or `header=True` if these are their names",
                source=source,
                cells=_first_cells(first),
            )
        )
    return names


def _is_all_numbers(row: Row) -> bool:
    return all(number_of(cell) is not None for cell in row if cell)


def _first_cells(row: Row) -> str:
    shown = [repr(cell[:20]) for cell in row[:4]]
    if len(row) > 4:
        shown.append("...")
    return ", ".join(shown)


def _drop_empty_rows(batch: Batch) -> Batch:
    if not all(series.has_nulls() for series in batch.cells):
        return batch
    is_filled = batch.cells.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    return batch.filter(is_filled.to_numpy())


def _drop_repeated_headers(batch: Batch) -> Batch:
    """Drop the copies of the header that are left when files are concatenated."""
    cells = batch.cells
    data_could_spell_names = all(name.isdigit() for name in cells.columns[1:])
    if cells.width < 2 or data_could_spell_names:
        return batch
    is_header = pl.Series([True])
    for series in cells[:, 1:]:
        holds_name = series.eq_missing(series.name) | series.eq_missing(f" {series.name}")
        is_header = is_header & holds_name
        if not is_header.any():
            return batch
    # The first name may follow a byte-order mark, or be blank above an index column.
    first = cells.to_series(0)
    holds_name = first.str.strip_chars("\ufeff ") == first.name
    is_header = is_header & holds_name.fill_null(cells.width > 2)
    return batch.filter(~is_header.to_numpy())


def _refuse_totals(row: tuple[str | None, ...], location: str, sample: list[Row]) -> None:
    """Refuse a last row that has only numbers and a word such as Total."""
    words = [cell.strip() for cell in row if cell and any(map(str.isalpha, cell))]
    if len(row) < 2 or len(words) != 1 or not _TOTAL.fullmatch(words[0]):
        return
    is_ordinary_value = sum(words[0] in other_row for other_row in sample) >= 2
    if not is_ordinary_value:
        raise InputError(f"{location}: this is a row of totals ({words[0]!r}), not data; remove it")
