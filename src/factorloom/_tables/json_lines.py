"""JSON Lines: one object to a line."""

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

_CHUNK_BYTES = 2**20
_CELL_COST = 8  # A Python object takes this many times the memory of a cell in a batch.
_FORM = "JSON Lines has one {...} to a line, with no array around them"
# Numbers stay as written, like the cells of any other text file.
_parse = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=lambda _: None).decode


class JsonLinesTable(Table):
    """Its columns are all the keys in the file; a key that a line lacks is an empty cell."""

    _unit = "line"

    def __init__(self, path: PathLike, options: ReadOptions) -> None:
        self._path, self.options = path, options
        keys: dict[str, Any] = {}
        for _, record in self._records():
            keys.update(record)
            check_width(len(keys), str(path))
        super().__init__(str(path), list(keys), options)
        self._keys = dict(zip(self.columns, keys, strict=True))

    def _batches(self, columns: list[str]) -> Iterator[Batch]:
        numbered = self._records()
        while records := dict(itertools.islice(numbered, batch_rows(_CELL_COST * len(self.columns)))):
            series = [_column(name, [record.get(self._keys[name]) for record in records.values()]) for name in columns]
            yield self._batch(pl.DataFrame(series, height=len(records)), np.array(list(records)))

    def _records(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """Each object, after its line number."""
        with open_bytes(self._path, self.options) as stream:
            first = 1
            while chunk := stream.read_lines(_CHUNK_BYTES, first):
                lines = enumerate(decode(chunk, str(self._path), first).split("\n"), first)
                self.fraction_read = stream.fraction_read
                yield from ((line, self._record(text, line)) for line, text in lines if text.strip())
                first += chunk.count(b"\n")

    def _record(self, text: str, line: int) -> dict[str, Any]:
        try:
            record = _parse(text)
            if "\\ud" in text or "\\uD" in text:  # Half a surrogate pair is valid JSON, but is not text.
                json.dumps(record, ensure_ascii=False).encode()
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "unreadable text or nesting")
            raise InputError(f"{self._path}, line {line}: not one whole JSON object ({cause}); {_FORM}") from None
        if not isinstance(record, dict):
            raise InputError(f"{self._path}, line {line}: not a JSON object; {_FORM}")
        return record


def _column(name: str, values: list[Any]) -> pl.Series:
    return pl.Series(name, [(value or None) if type(value) is str else text_of(value) for value in values], pl.String)
