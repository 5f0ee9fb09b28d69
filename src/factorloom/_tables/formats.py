"""Which format a file is in, and the table for each."""

import codecs
import contextlib
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from factorloom._runtime.files import PathLike
from factorloom._runtime.messages import notice
from factorloom._runtime.pipes import InputFile
from factorloom._tables.delimited import DelimitedTable, DoubleColonTable, QuoteError
from factorloom._tables.headers import HeaderHints, NameColumns, Row
from factorloom._tables.json_lines import JsonArrayTable, JsonLinesTable
from factorloom._tables.options import ReadOptions, SharedOptions
from factorloom._tables.parquet import ParquetTable, parquet_parts
from factorloom._tables.signatures import first_bytes, refuse_other_zip, refuse_unreadable_kind
from factorloom._tables.streams import ENCODING_ADVICE, open_bytes
from factorloom._tables.table import Table
from factorloom._tables.typed import MemoryTable
from factorloom._tables.workbook import WorkbookTable
from factorloom.errors import InputError

_ALIASES = {"tsv": "csv", "libfm": "libsvm", "json": "jsonl"}  # The text itself shows an array.
_SUFFIXES = {
    ".ffm": "libffm",
    ".libffm": "libffm",
    ".svm": "libsvm",
    ".libsvm": "libsvm",
    ".libfm": "libsvm",
    ".json": "jsonl",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".xlsx": "xlsx",
}
_CRITEO_COLUMNS = ["label", *(f"I{at}" for at in range(1, 14)), *(f"C{at}" for at in range(1, 27))]
_CRITEO_LINE = re.compile(r"([01]\t)?(-?\d*\t){13}([0-9a-f]{8})?(\t([0-9a-f]{8})?){25}")
_SPARSE_LINE = re.compile(r"\s*([^\s:,;]+\s+)?(qid:\S+\s+)?\d+:[^\s,;]+(\s+[^\s,;]+)*\s*")
# xLearn also takes commas between tokens. Such a line might be CSV, so every token must fit, and not be a time of day.
_STRICT_SPARSE_LINE = re.compile(r"([-+.\deE]+ )?((qid|\d+)(:\d+)?:[-+.\deE]+( |$))+")
_CLOCK = re.compile(r"[0-2]?\d(:[0-5]\d){1,2}")
_JSON_ARRAY = re.compile(r"\s*\[\s*(\{|\]\s*$|\[|\n)")
_FIXED_COLUMNS = {
    "criteo": [_CRITEO_COLUMNS, _CRITEO_COLUMNS[1:]],
    "snap": [["user", "time", "lat", "lon", "place"]],
    "tsmc2014": [["user", "place", "category id", "category", "lat", "lon", "offset", "time"]],
}
_DOUBLE_COLON_LINE = re.compile(r"[^\s,;:]+::")
_TSMC_LINE = re.compile(r"\d+(\t[0-9a-f]{24}){2}\t[^\t]*(\t-?[\d.]+){3}\t\w{3} \w{3} .*")


def detect_format(path: PathLike, options: ReadOptions) -> str:
    """One of csv, unquoted, parquet, xlsx, json, jsonl, criteo, libffm, libsvm, movielens, snap and tsmc2014."""
    if Path(path).is_dir():
        if options.format in (None, "parquet") and parquet_parts(Path(path)):
            return "parquet"
        raise InputError(f"{path} is a folder with no Parquet files; name a file")
    signature = first_bytes(path)
    named = (
        None
        if isinstance(options, SharedOptions)
        else _ALIASES.get(options.format or "", options.format)
    )
    by_suffix = _SUFFIXES.get(Path(Path(path).name.lower().removesuffix(".gz")).suffix)
    if named in ("parquet", "xlsx"):
        return named
    if signature.startswith(b"PAR1\x15"):
        return "parquet"
    if signature.startswith(b"PK\x03\x04"):
        refuse_other_zip(path)
        return "xlsx"
    refuse_unreadable_kind(path, signature)
    shown = _text_format(_first_lines(path, options))
    return shown if named == "jsonl" and shown == "json" else named or shown or by_suffix or "csv"


def open_table(
    source: Any,
    options: ReadOptions = ReadOptions(),  # noqa: B008
    *,
    needs: Sequence[str] = (),
    name_columns: NameColumns | None = None,
) -> Table:
    """Open a file or an in-memory table.

    `needs` are names that help to find the header. `name_columns` is given the first rows of a text file or sheet, and
    returns names for the columns if those rows have no header.
    """
    if isinstance(source, Table):
        return source
    if not isinstance(source, str | os.PathLike):
        return MemoryTable(source, options)
    source, hints = (
        InputFile.of(source),
        HeaderHints(() if options.header is False else needs, name_columns),
    )
    match found := detect_format(source, options):
        case "csv" | "unquoted":
            return _open_delimited(source, options, hints)
        case "movielens":
            return DoubleColonTable(source, _utf8_or_latin1(source, options), hints, quoted=False)
        case "parquet":
            return ParquetTable(source, options)
        case "xlsx":
            return WorkbookTable(source, options, hints)
        case "json":
            return JsonArrayTable(source, options)
        case "jsonl":
            return JsonLinesTable(source, options)
        case "libffm" | "libsvm":
            raise InputError(
                f"{source} is {found} text, but a table with named columns is needed here"
            )
    return _open_fixed(source, options, found)


def _open_delimited(path: PathLike, options: ReadOptions, hints: HeaderHints) -> Table:
    """Where one `format='unquoted'` serves several files, it spares those whose quotes are in order."""
    if options.format != "unquoted":
        return DelimitedTable(path, options, hints)
    if isinstance(options, SharedOptions):
        with contextlib.suppress(QuoteError):
            table = DelimitedTable(path, options, hints)
            for _ in table.batches():
                pass
            return table
    return DelimitedTable(path, options, hints, quoted=False)


def _open_fixed(path: PathLike, options: ReadOptions, layout: str) -> Table:
    """A public data set's own layout: no header, no quotes."""

    def names(rows: list[Row]) -> list[str]:
        for columns in _FIXED_COLUMNS[layout]:
            if len(columns) == len(rows[0]):
                return columns
        raise InputError(
            f"{path} has {len(rows[0])} columns, but {layout} has {len(_FIXED_COLUMNS[layout][0])}"
        )

    if layout == "tsmc2014":
        options = _utf8_or_latin1(path, options)
    return DelimitedTable(
        path, options, HeaderHints(name_columns=names, titles=False), quoted=False
    )


def _utf8_or_latin1(path: PathLike, options: ReadOptions) -> ReadOptions:
    """For a data set that is published in Latin-1, and often saved again as UTF-8."""
    if options.encoding != "utf-8":
        return options
    with open_bytes(path, options) as stream:
        try:
            while lines := stream.read_lines(2**20, 1):
                lines.decode()
        except UnicodeDecodeError:
            notice(
                f"{path}: reading it as Latin-1, in which this layout is published (`encoding` changes this)"
            )
            return replace(options, encoding="latin-1")
    return options


def _first_lines(path: PathLike, options: ReadOptions) -> list[str]:
    with open_bytes(path, options) as stream:
        if _JSON_ARRAY.match(
            stream.peek(1).decode(errors="replace")
        ):  # Its one line may be of any length.
            return ["[{"]
        start = stream.read_lines(2**16, 1)
        at_end = not stream.peek(1)
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise InputError(f"{path} is UTF-16 text; pass `encoding='utf-16'`")
    if at_end and not start.strip():
        raise InputError(f"{path} is empty")
    if b"\0" in start.partition(b"\n")[0] or start.count(b"\0") > len(start) / 4:
        raise InputError(
            f"{path} is not {options.encoding} text; if it is text at all, {ENCODING_ADVICE}"
        )
    return [
        line.rstrip("\r") for line in start.decode(errors="replace").split("\n") if line.strip()
    ][:200]


def _text_format(lines: list[str]) -> str | None:
    first = lines[0] if lines else ""
    if _JSON_ARRAY.match(first):
        return "json"
    if re.match(r'\s*\{\s*("|\}|$)', first):
        return "jsonl"
    if _CRITEO_LINE.fullmatch(first):
        return "criteo"
    if _TSMC_LINE.fullmatch(first):
        return "tsmc2014"
    if lines and all(map(_DOUBLE_COLON_LINE.match, lines[:5])):
        return "movielens"
    return _sparse_format(lines, r"\S+", _SPARSE_LINE) or _sparse_format(
        lines, r"[^\s,]+", _STRICT_SPARSE_LINE
    )


def _sparse_format(lines: list[str], token: str, line_form: re.Pattern[str]) -> str | None:
    """Sparse text has no header, and its first rows may hold a label alone."""
    rows = [
        tokens
        for line in lines
        if (tokens := re.findall(token, line.partition("#")[0][:10_000])[:50])
    ]
    featured = [tokens for tokens in rows if len(tokens) > 1 or ":" in tokens[0]]
    if not featured or not line_form.fullmatch(" ".join(featured[0])):
        return None
    if line_form is _STRICT_SPARSE_LINE and all(
        _CLOCK.fullmatch(each) for row in rows for each in row if ":" in each
    ):
        return None
    if rows[0] is not featured[0] and not re.fullmatch(r"[-+.\deE]+", rows[0][0]):
        return None
    colons = [
        token.count(":") for tokens in featured for token in tokens if re.match(r"\d+:", token)
    ]
    return "libffm" if 2 * sum(count > 1 for count in colons) >= len(colons) else "libsvm"
