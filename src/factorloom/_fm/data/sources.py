"""Open a file, a data frame or a matrix as a source of batches."""

import dataclasses
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from factorloom._fm.data.digest import rows_digest
from factorloom._fm.data.sparse_sources import SparseMatrix, SparseTable, open_sparse_text
from factorloom._runtime.inputs import InputFile, names_files
from factorloom._runtime.messages import progress
from factorloom._tables import Batch, ReadOptions, Table, detect_format, name_key, open_table
from factorloom._tables.headers import NameColumns
from factorloom._tables.typed import MemoryTable
from factorloom.errors import InputError


class Source:
    """A table or sparse rows, plus any columns that a Python caller passed apart, such as `y`."""

    def __init__(self, table: Table, extra_columns: Mapping[str, pl.Series] | None = None) -> None:
        self.table = table
        self.name = table.name
        self.is_sparse = isinstance(table, SparseTable)
        self.is_file = not isinstance(table, MemoryTable | SparseMatrix)
        self.has_fields = table.has_fields if isinstance(table, SparseTable) else True
        self._extra_columns = dict(extra_columns or {})

    @classmethod
    def open(
        cls,
        data: Any,
        options: ReadOptions | None = None,
        *,
        needs: Sequence[str] = (),
        threads: int | None = None,
        name_columns: NameColumns | None = None,
    ) -> "Source":
        """Open a file, a data frame, an array or a SciPy matrix.

        `needs` and `name_columns` help to find or supply a header, as `open_table` explains.
        """
        options = options or ReadOptions()
        if is_sparse_matrix(data):
            return cls(SparseMatrix(data))
        if names_files(data):
            data = InputFile.of(data)
            file_format = detect_format(data, options)
            if file_format in ("libffm", "libsvm"):
                return cls(open_sparse_text(data, options, file_format, threads))
        return cls(open_table(data, options, needs=needs, name_columns=name_columns))

    def find(self, name: str) -> str | None:
        """Return the source's own spelling of a column's name, or None if it lacks the column."""
        return name if name in self._extra_columns else self.table.find(name)

    def require(self, name: str) -> str:
        """Like `find`, but a missing column is an error."""
        return name if name in self._extra_columns else self.table.require([name])[0]

    def batches(self, columns: Sequence[str], task: str) -> Iterator[Batch]:
        """Yield batches with at least these columns, under a progress bar named by `task`."""
        table_columns = [name for name in columns if name not in self._extra_columns]
        n_rows = 0
        fraction_shown = 0.0
        with progress(f"{task} {self.name}", 1.0) as advance:
            for batch in self.table.batches(table_columns):
                start = n_rows
                n_rows += len(batch.where.numbers)
                yield self._with_extra_columns(batch, start, n_rows)
                fraction_read = self.table.fraction_read or 0.0
                advance(fraction_read - fraction_shown, f"{n_rows:,} rows")
                fraction_shown = fraction_read
        for name, series in self._extra_columns.items():
            if len(series) != n_rows:
                raise self._length_error(name)

    @property
    def n_files(self) -> int:
        """Files that came with extra columns count as one."""
        return 1 if self._extra_columns else self.table.n_files

    def each_file(self) -> Iterator["Source"]:
        return iter([self]) if self.n_files == 1 else map(Source, self.table.file_tables())

    def digests(self) -> list[int]:
        """Return each file's fingerprint, which the order of rows and columns does not change."""
        if self.n_files > 1:
            return [digest for file in self.each_file() for digest in file.digests()]
        columns = sorted({*self.table.complete_columns(), *self._extra_columns}, key=name_key)
        return [rows_digest(self.batches(columns, "Checking"), columns)]

    def only(self, is_kept: Sequence[bool]) -> "Source":
        """Return the source with only some of its files."""
        return self if all(is_kept) else Source(self.table.only(is_kept))

    def _with_extra_columns(self, batch: Batch, start: int, stop: int) -> Batch:
        if not self._extra_columns:
            return batch
        columns = batch.cells.get_columns()
        for name, series in self._extra_columns.items():
            if len(series) < stop:
                raise self._length_error(name)
            columns.append(series[start:stop].alias(name))
        return dataclasses.replace(batch, cells=pl.DataFrame(columns))

    def _length_error(self, column: str) -> InputError:
        n_rows = len(self._extra_columns[column])
        return InputError(
            f"inconsistent numbers of rows: {column} has {n_rows:,}, unlike {self.name}"
        )


def is_sparse_matrix(data: Any) -> bool:
    """Whether this is a SciPy sparse matrix. SciPy is slow to import, so this never imports it."""
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(data)
