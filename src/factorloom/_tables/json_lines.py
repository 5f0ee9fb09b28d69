"""JSON: one object to a line, or one array of objects. Polars parses chunks of flat lines, and Python the rest."""

import contextlib
import itertools
import json
from collections.abc import Collection, Iterator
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
_FORM = "a table in JSON has one {...} for each row, either one to a line or all in one array"


class JsonLinesTable(Table):
    """Its columns are all the keys in the file; a key that a line lacks is an empty cell."""

    _unit = "line"

    def __init__(self, path: PathLike, options: ReadOptions) -> None:
        self._path, self.options = path, options
        keys: dict[str, None] = {}
        for chunk, lines in self._chunks():
            keys |= dict.fromkeys(self._keys_in(chunk, lines))
            check_width(len(keys), str(path))
        super().__init__(str(path), list(keys), options)
        self._keys = dict(zip(self.columns, keys, strict=True))

    def _keys_in(self, chunk: bytes, lines: range) -> list[str]:
        if _is_flat(chunk, lines):
            with contextlib.suppress(pl.exceptions.PolarsError):
                return pl.scan_ndjson(chunk, infer_schema_length=None).collect_schema().names()
        return [key for _, record in self._records(chunk, lines) for key in record]

    def _batches(self, columns: list[str]) -> Iterator[Batch]:
        for chunk, lines in self._chunks():
            if (cells := self._parse_flat(chunk, lines, columns)) is not None:
                yield self._batch(cells, lines)
                continue
            numbered = self._records(chunk, lines)
            while records := dict(itertools.islice(numbered, batch_rows(len(columns)))):
                yield self._batch(
                    _cells(records.values(), columns, self._keys), np.array(list(records))
                )

    def _parse_flat(self, chunk: bytes, lines: range, columns: list[str]) -> pl.DataFrame | None:
        if _is_flat(chunk, lines) and len(lines) <= 4 * batch_rows(len(columns)):
            with contextlib.suppress(pl.exceptions.PolarsError):
                cells = pl.read_ndjson(
                    chunk, schema={self._keys[name]: pl.String for name in columns}
                )
                cells.columns = columns
                return (
                    cells.select(pl.all().replace("", None)) if cells.height == len(lines) else None
                )
        return None

    def _chunks(self) -> Iterator[tuple[bytes, range]]:
        """Whole lines, and their numbers."""
        with open_bytes(self._path, self.options) as stream:
            lines = range(1, 1)
            while chunk := stream.read_lines(_CHUNK_BYTES, lines.stop):
                lines = range(
                    lines.stop, lines.stop + chunk.count(b"\n") + (not chunk.endswith(b"\n"))
                )
                self.fraction_read = stream.fraction_read
                yield chunk, lines

    def _records(self, chunk: bytes, lines: range) -> Iterator[tuple[int, dict[str, Any]]]:
        for line, text in enumerate(
            decode(chunk, str(self._path), lines.start).split("\n"), lines.start
        ):
            if text.strip():
                record = _parsed(text, str(self._path), line, "one whole JSON object")
                if not isinstance(record, dict):
                    raise InputError(f"{self._path}, line {line}: not a JSON object; {_FORM}")
                if lines == range(1, 2) and _holds_columns(record):
                    raise InputError(f"{self._path} holds one object of whole columns, but {_FORM}")
                yield line, record


class JsonArrayTable(Table):
    """As JSON Lines, but held in memory. Messages count its objects from 1."""

    _unit = "object"

    def __init__(self, path: PathLike, options: ReadOptions) -> None:
        with open_bytes(path, options) as stream:
            text = stream.read(MAX_JSON_BYTES + 1)
        if len(text) > MAX_JSON_BYTES:
            raise InputError(
                f"{path} is a JSON array over the limit of {MAX_JSON_BYTES >> 20} MiB; use JSON Lines"
            )
        self._records = _parsed(decode(text, str(path), 1), str(path), 1, "one whole JSON array")
        for number, record in enumerate(self._records, 1):
            if not isinstance(record, dict):
                raise InputError(f"{path}: item {number} of the array is not an object; {_FORM}")
        keys = list(dict.fromkeys(key for record in self._records for key in record))
        super().__init__(str(path), keys, options)
        self._keys = dict(zip(self.columns, keys, strict=True))

    def _batches(self, columns: list[str]) -> Iterator[Batch]:
        for start in range(0, len(self._records), step := batch_rows(len(columns))):
            records = self._records[start : start + step]
            self.fraction_read = (start + len(records)) / len(self._records)
            yield self._batch(
                _cells(records, columns, self._keys), range(start + 1, start + 1 + len(records))
            )


def _cells(
    records: Collection[dict[str, Any]], columns: list[str], keys: dict[str, str]
) -> pl.DataFrame:
    texts = {name: [text_of(record.get(keys[name])) for record in records] for name in columns}
    return pl.DataFrame(texts, dict.fromkeys(columns, pl.String))


def _holds_columns(record: dict[str, Any]) -> bool:
    """Whether this is a table by columns, as pandas writes by default, which would pass for a single row."""
    sizes = {len(value) if isinstance(value, dict | list) else 0 for value in record.values()}
    return len(record) > 1 and len(sizes) == 1 and min(sizes) > 1


def _is_flat(chunk: bytes, lines: range) -> bool:
    """Whether there is one object to a line, with no nesting and no escaped surrogates, which Polars can garble."""
    return b"[" not in chunk and chunk.count(b"{") == len(lines) and not _has_surrogates(chunk)


def _has_surrogates(text: bytes) -> bool:
    return b"\\" in text and (b"\\ud" in text or b"\\uD" in text)


def _parsed(text: str, name: str, first_line: int, what: str) -> Any:
    try:
        value = json.loads(text)
        if _has_surrogates(text.encode()):  # Half a pair is valid JSON, but is not text.
            json.dumps(value, ensure_ascii=False).encode()
    except (ValueError, RecursionError) as error:
        line, cause = (
            first_line + getattr(error, "lineno", 1) - 1,
            getattr(error, "msg", "unreadable text or nesting"),
        )
        raise InputError(f"{name}, line {line}: not {what} ({cause}); {_FORM}") from None
    return value
