"""Read libffm text, libsvm text and SciPy matrices as tables whose batches also carry tokens."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from factorloom._fm.data import sparse_parser as parser
from factorloom._fm.data.rows import ALL_ONES, NO_FIELDS, EncodedRows
from factorloom._runtime.files import PathLike
from factorloom._runtime.inputs import InputFile
from factorloom._runtime.threads import Workers
from factorloom._tables import Batch, ReadOptions, Table, detect_format, open_bytes
from factorloom._tables.detection import files_with_rows
from factorloom._tables.joined import JoinedTable
from factorloom._tables.table import Origin
from factorloom.errors import InputError

_CHUNK_BYTES = 2**22
_MATRIX_BATCH_ROWS = 50_000
_MAX_BYTES_QUOTED = 60
_ERROR_MESSAGES = {
    parser.BAD_LABEL: "is not a finite number, so it cannot be the label",
    parser.BAD_TOKEN: "is not of the form {form}",
    parser.BAD_VALUE: "has a value that is not a finite number",
    parser.BIG_INDEX: "has an index beyond 64 bits",
    parser.BIG_FIELD: f"has a field above the limit of {parser.MAX_FIELD:,}",
    parser.BAD_QUERY: "is not of the form qid:N",
}


@dataclass(frozen=True, eq=False)
class SparseBatch(Batch):
    """A batch of sparse rows. `tokens` holds the ids (uint64) and fields as they were written."""

    tokens: EncodedRows

    def filter(self, keep: np.ndarray) -> "SparseBatch":
        kept = super().filter(keep)
        tokens = self.tokens.take(np.flatnonzero(keep))
        return SparseBatch(kept.cells, kept.where, self.table, tokens)


class SparseTable(Table):
    """A table whose batches are `SparseBatch`es."""

    has_fields: bool


class SparseText(SparseTable):
    """A libffm or libsvm file. Its only columns are `label` and `qid`."""

    unit = "line"

    def __init__(
        self, path: PathLike, options: ReadOptions, has_fields: bool, threads: int | None
    ) -> None:
        super().__init__(str(path), ["label", "qid"], options)
        self.has_fields = has_fields
        self._path = path
        self._threads = threads
        self._next_line = 1

    def dtype(self, column: str) -> pl.DataType:
        return _ParsedChunk(b"\n", self.has_fields).cells()[column].dtype

    def _batches(self, columns: list[str]) -> Iterator[Batch]:
        self._next_line = 1
        with Workers(self._threads) as workers:
            for chunk in workers.stream(self._parse, self._read_chunks()):
                first_line = self._next_line
                self._next_line += chunk.result.n_lines
                chunk.raise_any_error(f"{self.name}, line {self._next_line}")
                where = Origin(self.name, self.unit, first_line + chunk.row_lines())
                yield SparseBatch(chunk.cells(), where, self, chunk.tokens())

    def _read_chunks(self) -> Iterator[bytes]:
        with open_bytes(self._path, self.options) as stream:
            while text := stream.read_lines(_CHUNK_BYTES, self._next_line):
                self.fraction_read = stream.fraction_read
                yield text if text.endswith(b"\n") else text + b"\n"

    def _parse(self, text: bytes) -> "_ParsedChunk":
        return _ParsedChunk(text, self.has_fields)


class JoinedSparseText(JoinedTable, SparseTable):
    """Several libffm files, or several libsvm files."""

    def _batches(self, columns: list[str]) -> Iterator[Batch]:
        return self._batches_of_files(columns)  # Joining batches would lose their tokens.


def open_sparse_text(
    path: InputFile, options: ReadOptions, text_format: str, threads: int | None
) -> SparseTable:
    """Open one or more files of the format libffm or libsvm."""
    has_fields = text_format == "libffm"

    def open_file(file: InputFile) -> SparseText:
        own_format = detect_format(file, options)
        if own_format != text_format:
            raise InputError(f"{file} is {own_format}, but {files[0]} is {text_format}")
        return SparseText(file, options, has_fields, threads)

    files = files_with_rows(path)
    if len(files) == 1:
        return SparseText(files[0], options, has_fields, threads)
    table = JoinedSparseText(str(path), files, replace(options, decimal="."), open_file)
    table.has_fields = has_fields
    return table


class SparseMatrix(SparseTable):
    """A SciPy matrix. A column's number is its feature's id, and `fields` gives its field."""

    def __init__(self, matrix: Any, fields: Any = None) -> None:
        super().__init__("the matrix", [], ReadOptions())
        self.has_fields = fields is not None
        self._matrix = matrix.tocsr()
        self._matrix.check_format()
        if not self._matrix.has_canonical_format:
            self._matrix = self._matrix.copy()
            self._matrix.sum_duplicates()
        n_columns = matrix.shape[1]
        self._fields = np.asarray(fields) if self.has_fields else np.zeros(n_columns, int)
        _check_fields(self._fields, n_columns)

    def _batches(self, columns: list[str]) -> Iterator[Batch]:
        for start in range(0, self._matrix.shape[0], _MATRIX_BATCH_ROWS):
            part = self._matrix[start : start + _MATRIX_BATCH_ROWS]
            if not np.all(np.abs(part.data) <= np.finfo(np.float32).max):
                raise InputError("the matrix holds NaN, inf or a value too large for float32")
            tokens = EncodedRows(
                starts=part.indptr.astype(np.int64),
                features=part.indices.astype(np.uint64),
                fields=self._fields[part.indices].astype(np.uint16),
                values=part.data.astype(np.float32),
            )
            where = Origin(self.name, "row", range(start, start + tokens.size))
            yield SparseBatch(pl.DataFrame(height=tokens.size), where, self, tokens)


def parse_features(texts: Sequence[Any], has_fields: bool) -> EncodedRows:
    """Return the tokens of lines that have no label, such as those of a request."""
    if not all(isinstance(text, str) and text.isprintable() for text in texts):
        example = "0:12:1 1:40:0.5" if has_fields else "12:1 40:0.5"
        raise InputError(
            "this model takes sparse rows: give 'features' as one line of text, "
            f"such as {example!r}"
        )
    labelled_lines = "".join(f"0 {text}\n" for text in texts)
    chunk = _ParsedChunk(labelled_lines.encode(), has_fields)
    chunk.raise_any_error("'features'")
    return chunk.tokens()


class _ParsedChunk:
    """Some whole lines of sparse text, and what the parser made of them."""

    def __init__(self, text: bytes, has_fields: bool) -> None:
        self._text = text
        self._has_fields = has_fields
        self.result, self._buffers = parser.parse_bytes(text, has_fields)

    def row_lines(self) -> np.ndarray:
        """Return each row's line, counting from 0 at the start of the chunk."""
        return self._buffers.lines[: self.result.n_rows]

    def cells(self) -> pl.DataFrame:
        n_rows = self.result.n_rows
        labels = pl.Series(self._buffers.labels[:n_rows], nan_to_null=True)
        queries = pl.Series(self._buffers.queries[:n_rows]).replace(0, None) - 1
        return pl.DataFrame({"label": labels, "qid": queries})

    def tokens(self) -> EncodedRows:
        buffers = self._buffers
        starts = buffers.starts[: self.result.n_rows + 1].copy()
        n_tokens = starts[-1]
        needs_fields = self._has_fields and self.result.needs_fields
        fields = buffers.fields[:n_tokens].copy() if needs_fields else NO_FIELDS
        values = buffers.values[:n_tokens].copy() if self.result.needs_values else ALL_ONES
        return EncodedRows(starts, buffers.ids[:n_tokens], fields, values)

    def raise_any_error(self, where: str) -> None:
        error = self.result.error
        if error == parser.NO_ERROR:
            return
        if error == parser.LONG_ROW:
            limit = parser.MAX_ROW_FEATURES
            raise InputError(f"{where}: more than the limit of {limit:,} features in a row")
        form = "field:feature:value" if self._has_fields else "index:value"
        problem = _ERROR_MESSAGES[error].format(form=form)
        raise InputError(f"{where}: the token {self._bad_token()!r} {problem}")

    def _bad_token(self) -> str:
        position = self.result.position
        text_after = self._text[position : position + _MAX_BYTES_QUOTED]
        text_before = self._text[max(position - _MAX_BYTES_QUOTED, 0) : position]
        token = re.split(rb"[\s,]", text_after)[0]
        # The parser splits `3:0,5` at its decimal comma. The message shows both halves.
        first_half = re.search(rb"[^\s,]+,\Z", text_before)
        if first_half and b":" not in token:
            token = first_half[0] + token
        return token.decode(errors="replace")


def _check_fields(fields: np.ndarray, n_columns: int) -> None:
    are_integers = fields.shape == (n_columns,) and fields.dtype.kind in "iu"
    if not (are_integers and np.all((fields >= 0) & (fields <= parser.MAX_FIELD))):
        raise InputError(
            f"fields needs a whole number from 0 to {parser.MAX_FIELD:,} "
            "for each of the matrix's columns"
        )
