"""Excel workbooks."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from factorloom._runtime.files import PathLike
from factorloom._runtime.messages import warn
from factorloom._runtime.wording import Message
from factorloom._tables.grid import SAMPLE_ROWS, Grid
from factorloom._tables.headers import HeaderHints, Row
from factorloom._tables.options import MAX_SHEET_CELLS, MAX_WORKBOOK_BYTES, ReadOptions
from factorloom._tables.table import Batch, batch_rows
from factorloom.errors import InputError

_ARCHIVE_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError)

# In a sheet's XML, each cell has an address such as r="B7".
_CELL_COLUMN = re.compile(rb"""\sr=["']([A-Za-z]+)\d""")
_CELL_ROW = re.compile(rb"""\sr=["'][A-Za-z]*(\d{1,12})""")
# A formula with no saved value, as libraries write it. One of type "str" may just be empty text.
_UNCALCULATED = re.compile(rb'<c (?![^>]*t="str")[^>]*><f\b[^<]*</f>(<v ?/>|<v></v>)?</c>')


class _Sheet(NamedTuple):
    # Every cell as text, from the sheet's first row on.
    cells: pl.DataFrame
    # The row and the column of each cell that holds an error. It is null in `cells`.
    errors: list[tuple[int, int]]


class _SheetOutline(NamedTuple):
    n_cells: int  # The size of the rectangle that the sheet spans.
    has_uncalculated_formulas: bool


class WorkbookTable(Grid):
    """One sheet of a workbook.

    Unless the user names one, it is the sheet that has the most of the needed columns, or else the
    first that holds a table.
    """

    def __init__(self, path: PathLike, options: ReadOptions, hints: HeaderHints) -> None:
        sheets = _load_sheets(path, options.sheet)
        if not sheets and options.sheet is None:
            raise InputError(f"{path} is empty")
        if not sheets:
            raise InputError(f"{path}: sheet {options.sheet!r} is empty")
        chosen = max(sheets, key=lambda name: _suitability(sheets[name], hints))
        self._cells, self._errors = sheets[chosen]
        super().__init__(str(path), _first_rows(self._cells, SAMPLE_ROWS), hints, options)
        if len(sheets) > 1:
            choice = f"reading only the sheet {chosen!r}, of {len(sheets)}; "
            self._say_once(choice + Message("`sheet` names another"), warn)

    def _batches(self, columns: list[str]) -> Iterator[Batch]:
        self._warn_of_errors(columns)
        return super()._batches(columns)

    def _warn_of_errors(self, columns: list[str]) -> None:
        wanted = {index: name for index, name in self._names_by_position.items() if name in columns}
        errors = [
            (row, index)
            for row, index in self._errors
            if row >= self._rows_above and index in wanted
        ]
        if errors:
            row, index = min(errors)
            self._say_once(
                f"{len(errors):,} cell(s) hold an error such as #DIV/0! and are read as empty, "
                f"the first in row {row + 1}, column {wanted[index]!r}",
                warn,
            )

    def _raw_batches(self) -> Iterator[Batch]:
        size = batch_rows(self._width)
        for start in range(self._rows_above, self._cells.height, size):
            cells = self._cells.slice(start, size)
            stop = start + cells.height
            self.fraction_read = stop / self._cells.height
            yield self._batch(cells, range(start + 1, stop + 1))


def _suitability(sheet: _Sheet, hints: HeaderHints) -> tuple[int, bool]:
    """Return a key by which the best sheet sorts last."""
    n_names = max(hints.matches(row) for row in _first_rows(sheet.cells, 50))
    is_table = min(sheet.cells.shape) > 1
    return n_names, is_table


def _first_rows(cells: pl.DataFrame, count: int) -> list[Row]:
    return [list(row) for row in cells.head(count).fill_null("").rows()]


def _load_sheets(path: PathLike, requested: str | int | None) -> dict[str, _Sheet]:
    """Load the requested sheet, or else the visible ones. Empty sheets are left out."""
    import fastexcel

    try:
        _check_archive(path)
        book = fastexcel.read_excel(Path(path).read_bytes())
        names = book.sheet_names
        if requested is not None:
            names = [_find_sheet(str(requested), names, path)]
        sheets = {}
        for name in names:
            sheet = _load_sheet(book, name, allow_hidden=requested is not None)
            if sheet is not None:
                sheets[name] = sheet
        return sheets
    except (fastexcel.FastExcelError, *_ARCHIVE_ERRORS) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path} is not a readable xlsx workbook: {cause}") from error


def _load_sheet(book: Any, name: str, allow_hidden: bool) -> _Sheet | None:
    as_text = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
    is_wanted = allow_hidden or as_text.visible == "visible"
    if not (is_wanted and as_text.height and as_text.width):
        return None
    texts, failures = as_text.to_arrow_with_errors()
    as_floats = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float")
    cells = _restore_digits(pl.DataFrame(texts), pl.DataFrame(as_floats))
    errors = [error.offset_position for error in failures.errors] if failures else []
    return _Sheet(cells, errors)


def _find_sheet(requested: str, names: list[str], path: PathLike) -> str:
    """Return the sheet of this name, in any case, or else of this number, counting from 1."""
    by_number = {str(number): name for number, name in enumerate(names, 1)}
    by_name = {name.strip().casefold(): name for name in names}
    found = (by_number | by_name).get(requested.strip().casefold())
    if found is None:
        listed = ", ".join(repr(name) for name in names)
        raise InputError(f"{path} has no sheet {requested!r}; its sheets are {listed}")
    return found


def _restore_digits(texts: pl.DataFrame, floats: pl.DataFrame) -> pl.DataFrame:
    """Put back the digits after the ninth decimal place, which fastexcel drops from text."""
    columns = []
    for text, numbers in zip(texts, floats, strict=True):
        was_rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
        exact = numbers.cast(pl.String).zip_with(was_rounded, text)
        columns.append(exact.replace("", None).alias(text.name))
    return pl.DataFrame(columns)


def _check_archive(path: PathLike) -> None:
    """Refuse a workbook that is too large to load, and warn of formulas that have no value."""
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
            limit = f"{MAX_WORKBOOK_BYTES >> 30} GiB"
            raise InputError(f"{path} unpacks to more than the limit of {limit}; save it as CSV")
        members = [member for member in archive.namelist() if "worksheets/" in member]
        outlines = [_outline_sheet(archive, member) for member in members]
    if any(outline.has_uncalculated_formulas for outline in outlines):
        warn(
            f"{path} has formulas with no saved value, which are read as empty; "
            "save it again from a spreadsheet"
        )
    n_cells = sum(outline.n_cells for outline in outlines)
    if n_cells > MAX_SHEET_CELLS:
        raise InputError(
            f"{path} spans {n_cells:,} cells, and the limit is {MAX_SHEET_CELLS:,}; save it as CSV"
        )


def _outline_sheet(archive: zipfile.ZipFile, member: str) -> _SheetOutline:
    """Scan a sheet's XML, without loading its cells."""
    n_rows = 0
    n_columns = 0
    has_uncalculated = False
    xml = b""
    with archive.open(member) as sheet:
        while block := sheet.read(2**22):
            xml = xml[-32:] + block  # An address may straddle two blocks.
            rows = [int(digits) for digits in set(_CELL_ROW.findall(xml))]
            columns = [_column_number(letters) for letters in set(_CELL_COLUMN.findall(xml))]
            n_rows = max([n_rows, *rows])
            n_columns = max([n_columns, *columns])
            if b"</f>" in xml and _UNCALCULATED.search(xml):
                has_uncalculated = True
    return _SheetOutline(n_rows * n_columns, has_uncalculated)


def _column_number(letters: bytes) -> int:
    """Return 1 for column A, 26 for Z and 27 for AA."""
    number = 0
    for letter in letters.upper()[:8]:
        number = 26 * number + letter - ord("A") + 1
    return number
