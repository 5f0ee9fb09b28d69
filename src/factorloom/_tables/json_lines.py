"""JSON Lines: one object to a line."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from factorloom._runtime.files import PathLike
from factorloom._tables.options import ReadOptions
from factorloom._tables.streams import decode, open_bytes
from factorloom._tables.table import Batch, Table, check_width
from factorloom._tables.text import text_of
from factorloom.errors import InputError

_CHUNK_BYTES = 8 * 2**20
# Numbers stay as written, like the cells of any other text file.
_parse = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=lambda _: None).decode


class JsonLinesTable(Table):
    """Its columns are all the keys in the file; a key that a line lacks is an empty cell."""

    _unit = "line"

    def __init__(self, path: PathLike, options: ReadOptions) -> None:
        self._path, self.options = path, options
        keys: dict[str, Any] = {}
        for records in self._chunks():
            for record in records.values():
                keys.update(record)
            check_width(len(keys), str(path))
        super().__init__(str(path), list(keys), options)
        self._keys = dict(zip(self.columns, keys, strict=True))

    def _batches(self, columns: list[str]) -> Iterator[Batch]:
        for records in self._chunks():
            series = [_column(name, [record.get(self._keys[name]) for record in records.values()]) for name in columns]
            yield self._batch(pl.DataFrame(series, height=len(records)), np.array(list(records)))

    def _chunks(self) -> Iterator[dict[int, dict[str, Any]]]:
        """The objects by line number, a chunk at a time."""
        with open_bytes(self._path, self.options) as stream:
            first = 1
            while chunk := stream.read_lines(_CHUNK_BYTES, first):
                lines = enumerate(decode(chunk, str(self._path), first).split("\n"), first)
                self.fraction_read = stream.fraction_read
                yield {line: self._record(text, line) for line, text in lines if text.strip()}
                first += chunk.count(b"\n")

    def _record(self, text: str, line: int) -> dict[str, Any]:
        try:
            record = _parse(text)
            if "\\ud" in text or "\\uD" in text:  # Half a surrogate pair is valid JSON, but is not text.
                json.dumps(record, ensure_ascii=False).encode()
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "unreadable text or nesting")
            raise InputError(f"{self._path}, line {line}: not one whole JSON object ({cause})") from None
        if not isinstance(record, dict):
            raise InputError(f"{self._path}, line {line}: not a JSON object; JSON Lines has one {{...}} to a line")
        return record


def _column(name: str, values: list[Any]) -> pl.Series:
    return pl.Series(name, [(value or None) if type(value) is str else text_of(value) for value in values], pl.String)
