"""Opening a source of rows with the reader for its format."""

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from factorloom._runtime.files import PathLike
from factorloom._runtime.inputs import InputFile, names_files
from factorloom._runtime.messages import notice
from factorloom._runtime.wording import Message
from factorloom._tables.arrow import ArrowTable
from factorloom._tables.delimited import DelimitedTable, DoubleColonTable, QuoteError
from factorloom._tables.detection import detect_format, files_with_rows
from factorloom._tables.headers import HeaderHints, NameColumns, Row
from factorloom._tables.joined import JoinedTable
from factorloom._tables.json_lines import JsonArrayTable, JsonLinesTable
from factorloom._tables.options import ReadOptions, SharedOptions
from factorloom._tables.parquet import ParquetTable
from factorloom._tables.streams import is_utf8
from factorloom._tables.table import Table
from factorloom._tables.typed import MemoryTable
from factorloom._tables.workbook import WorkbookTable
from factorloom.errors import InputError

_DEFAULT_OPTIONS = ReadOptions()
_CRITEO_FEATURES = [f"I{n}" for n in range(1, 14)] + [f"C{n}" for n in range(1, 27)]

# The columns of public data sets that have no header. Criteo's test file has no label.
_KNOWN_LAYOUTS = {
    "criteo": [["label", *_CRITEO_FEATURES], _CRITEO_FEATURES],
    "snap": [["user", "time", "lat", "lon", "place"]],
    "tsmc2014": [["user", "place", "category id", "category", "lat", "lon", "offset", "time"]],
}

# These are published in Latin-1, and often saved again as UTF-8. MovieLens 100K's table of films is
# plain delimited text, so it is known by its name.
_LATIN_1_FORMATS = ("movielens", "tsmc2014")
_LATIN_1_FILE_NAMES = ("u.item",)


def open_table(
    source: Any,
    options: ReadOptions = _DEFAULT_OPTIONS,
    *,
    needs: Sequence[str] = (),
    name_columns: NameColumns | None = None,
) -> Table:
    """Open an in-memory table, or one or more files, folders or patterns.

    `needs` lists column names that help to find the header. `name_columns` is called with the first
    rows of a text file or a sheet, and returns names for the columns if those rows have no header.
    """
    if isinstance(source, Table):
        return source
    if not names_files(source):
        return MemoryTable(source, options)

    path = InputFile.of(source)
    hints = HeaderHints(() if options.header is False else needs, name_columns)
    files = files_with_rows(path)
    open_file = functools.partial(_open_file, options=options, hints=hints)
    if len(files) == 1:
        return open_file(files[0])
    return JoinedTable(str(path), files, options, open_file)


def _open_file(path: InputFile, options: ReadOptions, hints: HeaderHints) -> Table:
    file_format = detect_format(path, options)
    if file_format in _LATIN_1_FORMATS or Path(path).name in _LATIN_1_FILE_NAMES:
        options = _utf8_or_latin1(path, options)
    match file_format:
        case "csv" | "unquoted":
            return _open_delimited(path, options, hints)
        case "movielens":
            return DoubleColonTable(path, options, hints, quoted=False)
        case "parquet":
            return ParquetTable(path, options)
        case "arrow":
            return ArrowTable(path, options)
        case "xlsx":
            return WorkbookTable(path, options, hints)
        case "json":
            return JsonArrayTable(path, options)
        case "jsonl":
            return JsonLinesTable(path, options)
        case "libffm" | "libsvm":
            raise InputError(
                f"{path} is {file_format} text, but a table with named columns is needed here"
            )
    return _open_known_layout(path, options, file_format)


def _utf8_or_latin1(path: PathLike, options: ReadOptions) -> ReadOptions:
    """Choose Latin-1 if the user named no other encoding and the file is not UTF-8."""
    if options.encoding != "utf-8" or is_utf8(path):
        return options
    template = "{path}: reading it as Latin-1, in which it is published; `encoding` changes this"
    notice(Message(template, path=path))
    return replace(options, encoding="latin-1")


def _open_delimited(path: PathLike, options: ReadOptions, hints: HeaderHints) -> Table:
    if options.format != "unquoted":
        return DelimitedTable(path, options, hints)
    if isinstance(options, SharedOptions):
        # The option may be meant for another file, so it applies only if this one's quotes fail.
        with contextlib.suppress(QuoteError):
            table = DelimitedTable(path, options, hints)
            for _ in table.batches():
                pass
            return table
    return DelimitedTable(path, options, hints, quoted=False)


def _open_known_layout(path: PathLike, options: ReadOptions, layout: str) -> Table:
    """Open a file of a public data set, which has no header and no quotes."""
    variants = _KNOWN_LAYOUTS[layout]

    def name_columns(rows: list[Row]) -> list[str]:
        width = len(rows[0])
        for columns in variants:
            if len(columns) == width:
                return columns
        raise InputError(f"{path} has {width} columns, but {layout} has {len(variants[0])}")

    hints = HeaderHints(name_columns=name_columns, titles=False)
    return DelimitedTable(path, options, hints, quoted=False)
