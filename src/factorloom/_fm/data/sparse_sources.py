"""libffm text, libsvm text and SciPy matrices, as tables whose batches carry tokens beside their few columns."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from factorloom._fm.data import sparse_parser as parser
from factorloom._fm.data.rows import ALL_ONES, NO_FIELDS, EncodedRows
from factorloom._runtime.files import PathLike
from factorloom._runtime.threads import Workers
from factorloom._tables import Batch, ReadOptions, Table, open_bytes
from factorloom._tables.table import Origin
from factorloom.errors import InputError

_CHUNK_BYTES = 2**22
_MATRIX_ROWS = 50_000
_FAULTS = {
    parser.BAD_LABEL: "is not a finite number, so it cannot be the label",
    parser.BAD_TOKEN: "is not of the form {form}",
    parser.BAD_VALUE: "has a value that is not a finite number",
    parser.BIG_INDEX: "has an index beyond 64 bits",
    parser.BIG_FIELD: f"has a field above the limit of {parser.MAX_FIELD:,}",
    parser.BAD_QUERY: "is not of the form qid:N",
}


@dataclass(frozen=True, eq=False)
class SparseBatch(Batch):
    """`tokens` holds ids (uint64) and fields as they were written."""

    tokens: EncodedRows

    def filter(self, keep: np.ndarray) -> "SparseBatch":
        kept = super().filter(keep)
        return SparseBatch(
            kept.cells, kept.where, self.table, self.tokens.take(np.flatnonzero(keep))
        )


class SparseTable(Table):
    has_fields: bool


class SparseText(SparseTable):
    """Its columns are `label` and `qid`."""

    def __init__(
        self, path: PathLike, options: ReadOptions, has_fields: bool, threads: int | None
    ) -> None:
        super().__init__(str(path), ["label", "qid"], options)
        self.has_fields, self._path, self._threads = has_fields, path, threads

    def _batches(self, columns: list[str]) -> Iterator[Batch]:
        self._line = 1
        with Workers(self._threads) as workers:
            for chunk, outcome, parsed in workers.stream(self._parse, self._chunks()):
                if outcome.fault:
                    raise _refusal(
                        f"{self.name}, line {self._line + outcome.lines}",
                        chunk,
                        outcome,
                        self.has_fields,
                    )
                where = Origin(self.name, "line", parsed.lines[: outcome.rows] + self._line)
                self._line += outcome.lines
                queries = pl.Series(parsed.queries[: outcome.rows]).replace(0, None) - 1
                cells = pl.DataFrame(
                    {
                        "label": pl.Series(parsed.labels[: outcome.rows], nan_to_null=True),
                        "qid": queries,
                    }
                )
                yield SparseBatch(cells, where, self, _tokens(outcome, parsed, self.has_fields))

    def _chunks(self) -> Iterator[bytes]:
        with open_bytes(self._path, self.options) as stream:
            while chunk := stream.read_lines(_CHUNK_BYTES, self._line):
                self.fraction_read = stream.fraction_read
                yield chunk if chunk.endswith(b"\n") else chunk + b"\n"

    def _parse(self, chunk: bytes) -> tuple[bytes, parser.Parsed, parser.Buffers]:
        return chunk, *parser.parse_bytes(chunk, self.has_fields)


def tokens_of_rows(texts: Sequence[Any], has_fields: bool) -> EncodedRows:
    """The tokens of lines that have no label."""
    if not all(isinstance(text, str) and text.isprintable() for text in texts):
        example = "0:12:1 1:40:0.5" if has_fields else "12:1 40:0.5"
        raise InputError(
            f"this model takes sparse rows: give 'features' as one line of text, such as {example!r}"
        )
    chunk = "".join(f"0 {text}\n" for text in texts).encode()
    outcome, parsed = parser.parse_bytes(chunk, has_fields)
    if outcome.fault:
        raise _refusal("'features'", chunk, outcome, has_fields)
    return _tokens(outcome, parsed, has_fields)


def _tokens(outcome: parser.Parsed, parsed: parser.Buffers, has_fields: bool) -> EncodedRows:
    starts = parsed.starts[: outcome.rows + 1].copy()
    fields = parsed.fields[: starts[-1]].copy() if has_fields and outcome.irregular else NO_FIELDS
    values = parsed.values[: starts[-1]].copy() if outcome.weighted else ALL_ONES
    return EncodedRows(starts, parsed.ids[: starts[-1]], fields, values)


def _refusal(where: str, chunk: bytes, outcome: parser.Parsed, has_fields: bool) -> InputError:
    if outcome.fault == parser.LONG_ROW:
        return InputError(
            f"{where}: more than the limit of {parser.MAX_ROW_FEATURES:,} features in a row"
        )
    token = re.split(rb"[\s,]", chunk[outcome.position : outcome.position + 60])[0].decode(
        errors="replace"
    )
    before = re.search(rb"[^\s,]+,\Z", chunk[max(outcome.position - 60, 0) : outcome.position])
    if before and ":" not in token:  # Perhaps a decimal comma.
        token = before[0].decode(errors="replace") + token
    form = "field:feature:value" if has_fields else "index:value"
    return InputError(f"{where}: the token {token!r} {_FAULTS[outcome.fault].format(form=form)}")


class SparseMatrix(SparseTable):
    """A SciPy matrix: a column's number is its feature's id. `fields` gives each column's field."""

    def __init__(self, matrix: Any, fields: Any = None) -> None:
        super().__init__("the matrix", [], ReadOptions())
        self._matrix, self.has_fields = matrix.tocsr(), fields is not None
        self._matrix.check_format()
        if not self._matrix.has_canonical_format:
            self._matrix = self._matrix.copy()
            self._matrix.sum_duplicates()
        self._fields = np.asarray(fields if self.has_fields else np.zeros(matrix.shape[1], int))
        fits = self._fields.shape == (matrix.shape[1],) and self._fields.dtype.kind in "iu"
        if not (fits and np.all((self._fields >= 0) & (self._fields <= parser.MAX_FIELD))):
            raise InputError(
                f"fields needs a whole number from 0 to {parser.MAX_FIELD:,} for each of the matrix's columns"
            )

    def _batches(self, columns: list[str]) -> Iterator[Batch]:
        for start in range(0, self._matrix.shape[0], _MATRIX_ROWS):
            part = self._matrix[start : start + _MATRIX_ROWS]
            if not np.all(np.abs(part.data) <= np.finfo(np.float32).max):
                raise InputError("the matrix holds NaN, inf or a value too large for float32")
            fields = self._fields[part.indices].astype(np.uint16)
            tokens = EncodedRows(
                part.indptr.astype(np.int64),
                part.indices.astype(np.uint64),
                fields,
                part.data.astype(np.float32),
            )
            where = Origin(self.name, "row", range(start, start + tokens.size))
            yield SparseBatch(pl.DataFrame(height=tokens.size), where, self, tokens)
