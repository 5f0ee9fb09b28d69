"""Excel workbooks."""

import functools
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from factorloom._runtime.files import PathLike
from factorloom._tables.grid import SAMPLE_ROWS, Grid, HeaderHints, Row
from factorloom._tables.options import MAX_SHEET_CELLS, MAX_WORKBOOK_BYTES, ReadOptions
from factorloom._tables.table import Batch, batch_rows
from factorloom.errors import InputError

_CELL_COLUMN = re.compile(rb"""\sr=["']([A-Za-z]+)\d""")
_CELL_ROW = re.compile(rb"""\sr=["'][A-Za-z]*(\d{1,12})""")


class WorkbookTable(Grid):
    """The sheet that names most of the needed columns, or else the first that holds a table."""

    def __init__(self, path: PathLike, options: ReadOptions, hints: HeaderHints) -> None:
        sheets = _load_sheets(path)
        if not sheets:
            raise InputError(f"{path} is empty")

        def merit(sheet: str) -> tuple[int, bool]:
            return max(map(hints.matches, _first_rows(sheets[sheet], 50))), min(sheets[sheet].shape) > 1

        chosen = max(sheets, key=merit)
        self._cells = sheets[chosen]
        super().__init__(str(path), _first_rows(self._cells, SAMPLE_ROWS), hints, options)
        if len(sheets) > 1:
            self._tell(f"reading only the sheet {chosen!r}, of {len(sheets)}")

    def _blocks(self) -> Iterator[Batch]:
        step = batch_rows(self._width)
        for start in range(self._rows_above, self._cells.height, step):
            cells = self._cells.slice(start, step)
            self.fraction_read = (start + cells.height) / self._cells.height
            yield self._batch(cells, range(start + 1, start + 1 + cells.height))


def _first_rows(cells: pl.DataFrame, count: int) -> list[Row]:
    return [list(row) for row in cells.head(count).fill_null("").rows()]


def _load_sheets(path: PathLike) -> dict[str, pl.DataFrame]:
    """The visible sheets that hold anything, as text, from their first row on."""
    import fastexcel

    try:
        _check_size(path)
        book = fastexcel.read_excel(Path(path).read_bytes())
        load = functools.partial(book.load_sheet, header_row=None, skip_rows=0)
        sheets = [load(name, dtypes="string") for name in book.sheet_names]
        return {
            sheet.name: _as_text(pl.DataFrame(sheet), pl.DataFrame(load(sheet.name, dtypes="float")))
            for sheet in sheets
            if sheet.visible == "visible" and sheet.height and sheet.width
        }
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError) as error:
        raise InputError(f"{path} is not a readable xlsx workbook: {str(error).splitlines()[0]}") from error


def _as_text(texts: pl.DataFrame, floats: pl.DataFrame) -> pl.DataFrame:
    """The texts, with the digits put back that fastexcel drops after the ninth decimal place."""
    columns = []
    for text, numbers in zip(texts, floats, strict=True):
        rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
        columns.append(numbers.cast(pl.String).zip_with(rounded, text).replace("", None).alias(text.name))
    return pl.DataFrame(columns)


def _check_size(path: PathLike) -> None:
    """Refuse a workbook that would unpack to too much, or whose far-flung cells span too large a grid."""
    with zipfile.ZipFile(path) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise InputError(f"{path} unpacks to more than the limit of {MAX_WORKBOOK_BYTES >> 30} GiB; save it as CSV")
        cells = sum(_span(archive, part) for part in archive.namelist() if "worksheets/" in part)
    if cells > MAX_SHEET_CELLS:
        raise InputError(f"{path} spans {cells:,} cells, and the limit is {MAX_SHEET_CELLS:,}; save it as CSV")


def _span(archive: zipfile.ZipFile, part: str) -> int:
    rows, columns, text = 0, 0, b""
    with archive.open(part) as sheet:
        while block := sheet.read(2**22):
            text = text[-32:] + block
            rows = max(rows, max(map(int, set(_CELL_ROW.findall(text))), default=0))
            columns = max(columns, max(map(_column_number, set(_CELL_COLUMN.findall(text))), default=0))
    return rows * columns


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters.upper()[:8])))
