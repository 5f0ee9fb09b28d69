"""JSON Lines: one object to a line. Polars parses chunks of flat objects; the rest are parsed line by line."""

import contextlib
import itertools
import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from factorloom._runtime.files import PathLike
from factorloom._tables.options import ReadOptions
from factorloom._tables.streams import decode, open_bytes
from factorloom._tables.table import Batch, Table, batch_rows, check_width
from factorloom._tables.text import text_of
from factorloom.errors import InputError

_CHUNK_BYTES = 4 * 2**20
_FORM = "JSON Lines has one {...} to a line, with no array around them"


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
                texts = {name: [text_of(row.get(self._keys[name])) for row in records.values()] for name in columns}
                yield self._batch(pl.DataFrame(texts, dict.fromkeys(columns, pl.String)), np.array(list(records)))

    def _parse_flat(self, chunk: bytes, lines: range, columns: list[str]) -> pl.DataFrame | None:
        if _is_flat(chunk, lines) and len(lines) <= 4 * batch_rows(len(columns)):
            with contextlib.suppress(pl.exceptions.PolarsError):
                cells = pl.read_ndjson(chunk, schema={self._keys[name]: pl.String for name in columns})
                cells.columns = columns
                return cells.select(pl.all().replace("", None)) if cells.height == len(lines) else None
        return None

    def _chunks(self) -> Iterator[tuple[bytes, range]]:
        """Whole lines, and their numbers."""
        with open_bytes(self._path, self.options) as stream:
            lines = range(1, 1)
            while chunk := stream.read_lines(_CHUNK_BYTES, lines.stop):
                lines = range(lines.stop, lines.stop + chunk.count(b"\n") + (not chunk.endswith(b"\n")))
                self.fraction_read = stream.fraction_read
                yield chunk, lines

    def _records(self, chunk: bytes, lines: range) -> Iterator[tuple[int, dict[str, Any]]]:
        for line, text in enumerate(decode(chunk, str(self._path), lines.start).split("\n"), lines.start):
            if text.strip():
                yield line, _record(text, f"{self._path}, line {line}")


def _is_flat(chunk: bytes, lines: range) -> bool:
    """Whether there is one object to a line, with no nesting and no escaped surrogates, which Polars can garble."""
    return b"[" not in chunk and chunk.count(b"{") == len(lines) and not _has_surrogates(chunk)


def _has_surrogates(text: bytes) -> bool:
    return b"\\" in text and (b"\\ud" in text or b"\\uD" in text)


def _record(text: str, where: str) -> dict[str, Any]:
    try:
        record = json.loads(text)
        if _has_surrogates(text.encode()):  # Half a pair is valid JSON, but is not text.
            json.dumps(record, ensure_ascii=False).encode()
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", "unreadable text or nesting")
        raise InputError(f"{where}: not one whole JSON object ({cause}); {_FORM}") from None
    if not isinstance(record, dict):
        raise InputError(f"{where}: not a JSON object; {_FORM}")
    return record
