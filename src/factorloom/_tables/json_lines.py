"""Tables in JSON: one object on each line, or one array of objects.

Polars parses chunks of lines that have no nesting, and the `json` module parses the rest.
"""

import contextlib
import itertools
import json
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np
import polars as pl

from factorloom._runtime.files import PathLike
from factorloom._tables.options import MAX_JSON_BYTES, ReadOptions
from factorloom._tables.streams import decode, open_bytes
from factorloom._tables.table import Batch, Table, batch_rows, check_width
from factorloom._tables.text import text_of
from factorloom.errors import InputError

_CHUNK_BYTES = 4 * 2**20
_EXPECTED = "a table in JSON has one {...} for each row, either one to a line or all in one array"

_JsonObject = dict[str, Any]


class JsonLinesTable(Table):
    """JSON Lines. Every key in the file is a column, and a key that a line lacks is empty there."""

    unit = "line"
    omits_empty_columns = True

    def __init__(self, path: PathLike, options: ReadOptions) -> None:
        self.name = str(path)
        self.options = options
        self._path = path
        keys: dict[str, None] = {}  # An ordered set.
        for chunk, lines in self._chunks():
            keys |= dict.fromkeys(self._keys_in(chunk, lines))
            check_width(len(keys), self.name)
        super().__init__(self.name, list(keys), options)
        self._keys_by_column = dict(zip(self.columns, keys, strict=True))

    def _keys_in(self, chunk: bytes, lines: range) -> list[str]:
        if _is_flat(chunk, lines):
            with contextlib.suppress(pl.exceptions.PolarsError):
                return pl.scan_ndjson(chunk, infer_schema_length=None).collect_schema().names()
        return _all_keys(record for _, record in self._records(chunk, lines))

    def _batches(self, columns: list[str]) -> Iterator[Batch]:
        for chunk, lines in self._chunks():
            cells = self._parse_with_polars(chunk, lines, columns)
            if cells is not None:
                yield self._batch(cells, lines)
                continue
            numbered_records = self._records(chunk, lines)
            while by_line := dict(itertools.islice(numbered_records, batch_rows(len(columns)))):
                cells = _to_cells(by_line.values(), columns, self._keys_by_column)
                yield self._batch(cells, np.array(list(by_line)))

    def _parse_with_polars(
        self, chunk: bytes, lines: range, columns: list[str]
    ) -> pl.DataFrame | None:
        """Return the chunk's cells, or None if it has to be parsed line by line."""
        has_too_many_cells = len(lines) > 4 * batch_rows(len(columns))
        if has_too_many_cells or not _is_flat(chunk, lines):
            return None
        schema = {self._keys_by_column[column]: pl.String for column in columns}
        try:
            cells = pl.read_ndjson(chunk, schema=schema)
        except pl.exceptions.PolarsError:
            return None
        if cells.height != len(lines):
            return None
        cells.columns = columns
        return cells.select(pl.all().replace("", None))

    def _chunks(self) -> Iterator[tuple[bytes, range]]:
        """Yield chunks of whole lines, each with its line numbers."""
        with open_bytes(self._path, self.options) as stream:
            first_line = 1
            while chunk := stream.read_lines(_CHUNK_BYTES, first_line):
                n_lines = chunk.count(b"\n")
                if not chunk.endswith(b"\n"):
                    n_lines += 1
                self.fraction_read = stream.fraction_read
                yield chunk, range(first_line, first_line + n_lines)
                first_line += n_lines

    def _records(self, chunk: bytes, lines: range) -> Iterator[tuple[int, _JsonObject]]:
        """Yield the number and the object of each line that is not blank."""
        is_only_line = lines == range(1, 2)
        texts = decode(chunk, self.name, lines.start).split("\n")
        for line, text in enumerate(texts, lines.start):
            if not text.strip():
                continue
            record = _parse(text, self.name, line, "one whole JSON object")
            if not isinstance(record, dict):
                raise InputError(f"{self.name}, line {line}: not a JSON object; {_EXPECTED}")
            if is_only_line and _holds_whole_columns(record):
                raise InputError(f"{self.name} holds one object of whole columns, but {_EXPECTED}")
            yield line, record


class JsonArrayTable(Table):
    """A JSON array of objects, which is held in memory. Messages count the objects from 1."""

    unit = "object"
    omits_empty_columns = True

    def __init__(self, path: PathLike, options: ReadOptions) -> None:
        name = str(path)
        with open_bytes(path, options) as stream:
            content = stream.read(MAX_JSON_BYTES + 1)
        if len(content) > MAX_JSON_BYTES:
            limit = f"{MAX_JSON_BYTES >> 20} MiB"
            raise InputError(f"{name} is a JSON array over the limit of {limit}; use JSON Lines")
        self._records = _parse(decode(content, name, 1), name, 1, "one whole JSON array")
        for number, record in enumerate(self._records, 1):
            if not isinstance(record, dict):
                problem = f"item {number} of the array is not an object"
                raise InputError(f"{name}: {problem}; {_EXPECTED}")
        keys = _all_keys(self._records)
        super().__init__(name, keys, options)
        self._keys_by_column = dict(zip(self.columns, keys, strict=True))

    def _batches(self, columns: list[str]) -> Iterator[Batch]:
        size = batch_rows(len(columns))
        for start in range(0, len(self._records), size):
            records = self._records[start : start + size]
            stop = start + len(records)
            self.fraction_read = stop / len(self._records)
            cells = _to_cells(records, columns, self._keys_by_column)
            yield self._batch(cells, range(start + 1, stop + 1))


def _all_keys(records: Iterable[_JsonObject]) -> list[str]:
    """Return the distinct keys, in the order in which they first appear."""
    return list(dict.fromkeys(itertools.chain.from_iterable(records)))


def _to_cells(
    records: Collection[_JsonObject], columns: list[str], keys_by_column: dict[str, str]
) -> pl.DataFrame:
    texts = {}
    for column in columns:
        key = keys_by_column[column]
        texts[column] = [text_of(record.get(key)) for record in records]
    return pl.DataFrame(texts, dict.fromkeys(columns, pl.String))


def _holds_whole_columns(record: _JsonObject) -> bool:
    """Whether an object is a whole table, by columns, which is what pandas writes by default."""
    sizes = {len(value) if isinstance(value, dict | list) else 0 for value in record.values()}
    return len(record) > 1 and len(sizes) == 1 and min(sizes) > 1


def _is_flat(chunk: bytes, lines: range) -> bool:
    """Whether each line has one object, without the nesting and surrogates that Polars garbles."""
    return b"[" not in chunk and chunk.count(b"{") == len(lines) and not _has_surrogates(chunk)


def _has_surrogates(text: bytes) -> bool:
    return b"\\" in text and (b"\\ud" in text or b"\\uD" in text)


def _parse(text: str, source: str, first_line: int, expected: str) -> Any:
    """Parse JSON, or raise an error that names the line and says what was `expected`."""
    try:
        value = json.loads(text)
        if _has_surrogates(text.encode()):
            # Half a surrogate pair is valid JSON, but it is not text. Encoding it fails.
            json.dumps(value, ensure_ascii=False).encode()
    except (ValueError, RecursionError) as error:
        line = first_line + getattr(error, "lineno", 1) - 1
        cause = getattr(error, "msg", "unreadable text or nesting")
        raise InputError(f"{source}, line {line}: not {expected} ({cause}); {_EXPECTED}") from None
    return value
