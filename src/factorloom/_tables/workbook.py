"""Excel workbooks."""

import functools
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import polars as pl

from factorloom._runtime.files import PathLike
from factorloom._runtime.messages import warn
from factorloom._tables.grid import SAMPLE_ROWS, Grid
from factorloom._tables.headers import HeaderHints, Row, positions
from factorloom._tables.options import MAX_SHEET_CELLS, MAX_WORKBOOK_BYTES, ReadOptions
from factorloom._tables.table import Batch, batch_rows
from factorloom.errors import InputError

_CELL_COLUMN = re.compile(rb"""\sr=["']([A-Za-z]+)\d""")
# A formula with no saved value, as libraries write it. Only one of type "str" can have given the empty text.
_UNCALCULATED = re.compile(rb'<c (?![^>]*t="str")[^>]*><f\b[^<]*</f>(<v ?/>|<v></v>)?</c>')
_CELL_ROW = re.compile(rb"""\sr=["'][A-Za-z]*(\d{1,12})""")


class _Sheet(NamedTuple):
    cells: pl.DataFrame  # As text, from the sheet's first row on.
    errors: list[
        tuple[int, int]
    ]  # The row and column of each cell that holds an error, which `cells` has as null.


class WorkbookTable(Grid):
    """The sheet asked for, or the one that names most of the needed columns, or else the first that holds a table."""

    def __init__(self, path: PathLike, options: ReadOptions, hints: HeaderHints) -> None:
        sheets = _load_sheets(path, options.sheet)
        if not sheets:
            raise InputError(
                f"{path} is empty"
                if options.sheet is None
                else f"{path}: sheet {options.sheet!r} is empty"
            )

        def merit(sheet: str) -> tuple[int, bool]:
            cells = sheets[sheet].cells
            return max(map(hints.matches, _first_rows(cells, 50))), min(cells.shape) > 1

        chosen = max(sheets, key=merit)
        self._cells, self._errors = sheets[chosen]
        super().__init__(str(path), _first_rows(self._cells, SAMPLE_ROWS), hints, options)
        if len(sheets) > 1:
            self._tell(
                f"reading only the sheet {chosen!r}, of {len(sheets)}; `sheet` names another", warn
            )

    def _batches(self, columns: list[str]) -> Iterator[Batch]:
        wanted = {at: name for at, name in self._positions.items() if name in columns}
        if errors := [
            (row, at) for row, at in self._errors if row >= self._rows_above and at in wanted
        ]:
            row, at = min(errors)
            self._tell(
                f"{len(errors):,} cell(s) hold an error such as #DIV/0! and are read as empty, "
                f"the first in row {row + 1}, column {wanted[at]!r}",
                warn,
            )
        return super()._batches(columns)

    def _blocks(self) -> Iterator[Batch]:
        step = batch_rows(self._width)
        for start in range(self._rows_above, self._cells.height, step):
            cells = self._cells.slice(start, step)
            self.fraction_read = (start + cells.height) / self._cells.height
            yield self._batch(cells, range(start + 1, start + 1 + cells.height))


def _first_rows(cells: pl.DataFrame, count: int) -> list[Row]:
    return [list(row) for row in cells.head(count).fill_null("").rows()]


def _load_sheets(path: PathLike, asked: str | int | None) -> dict[str, _Sheet]:
    """The sheet asked for, or else the visible ones, if they hold anything."""
    import fastexcel

    try:
        _inspect(path)
        book = fastexcel.read_excel(Path(path).read_bytes())
        load = functools.partial(book.load_sheet, header_row=None, skip_rows=0)
        sheets = {}
        for name in (
            book.sheet_names
            if asked is None
            else [_sheet_named(str(asked), book.sheet_names, path)]
        ):
            sheet = load(name, dtypes="string")
            if (asked is not None or sheet.visible == "visible") and sheet.height and sheet.width:
                texts, failures = sheet.to_arrow_with_errors()
                cells = _as_text(pl.DataFrame(texts), pl.DataFrame(load(name, dtypes="float")))
                sheets[name] = _Sheet(
                    cells, [each.offset_position for each in failures.errors] if failures else []
                )
        return sheets
    except (
        fastexcel.FastExcelError,
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        RuntimeError,
        OSError,
    ) as error:
        raise InputError(
            f"{path} is not a readable xlsx workbook: {str(error).splitlines()[0]}"
        ) from error


def _sheet_named(asked: str, names: list[str], path: PathLike) -> str:
    """The sheet of this name, in any case, or else of this number, counting from 1."""
    known = dict(zip(positions(len(names)), names, strict=True)) | {
        name.strip().casefold(): name for name in names
    }
    if (name := known.get(asked.strip().casefold())) is None:
        raise InputError(
            f"{path} has no sheet {asked!r}; its sheets are {', '.join(map(repr, names))}"
        )
    return name


def _as_text(texts: pl.DataFrame, floats: pl.DataFrame) -> pl.DataFrame:
    """The texts, with the digits put back that fastexcel drops after the ninth decimal place."""
    columns = []
    for text, numbers in zip(texts, floats, strict=True):
        rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
        columns.append(
            numbers.cast(pl.String).zip_with(rounded, text).replace("", None).alias(text.name)
        )
    return pl.DataFrame(columns)


def _inspect(path: PathLike) -> None:
    """Refuse a workbook that would unpack to too much, or whose far-flung cells span too large a grid."""
    with zipfile.ZipFile(path) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise InputError(
                f"{path} unpacks to more than the limit of {MAX_WORKBOOK_BYTES >> 30} GiB; save it as CSV"
            )
        sheets = [_survey(archive, part) for part in archive.namelist() if "worksheets/" in part]
    if any(uncalculated for _, uncalculated in sheets):
        warn(
            f"{path} has formulas with no saved value, which are read as empty; save it again from a spreadsheet"
        )
    if (cells := sum(span for span, _ in sheets)) > MAX_SHEET_CELLS:
        raise InputError(
            f"{path} spans {cells:,} cells, and the limit is {MAX_SHEET_CELLS:,}; save it as CSV"
        )


def _survey(archive: zipfile.ZipFile, part: str) -> tuple[int, bool]:
    """How many cells a sheet spans, and whether it has a formula with no value."""
    rows, columns, uncalculated, text = 0, 0, False, b""
    with archive.open(part) as sheet:
        while block := sheet.read(2**22):
            text = text[-32:] + block
            rows = max(rows, max(map(int, set(_CELL_ROW.findall(text))), default=0))
            columns = max(
                columns, max(map(_column_number, set(_CELL_COLUMN.findall(text))), default=0)
            )
            uncalculated |= b"</f>" in text and bool(_UNCALCULATED.search(text))
    return rows * columns, uncalculated


def _column_number(letters: bytes) -> int:
    return sum(
        (letter - ord("A") + 1) * 26**power
        for power, letter in enumerate(reversed(letters.upper()[:8]))
    )
