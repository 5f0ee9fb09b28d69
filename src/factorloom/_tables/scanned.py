"""What Parquet and Arrow files share: their columns have types, and Polars scans them."""

import abc
from collections.abc import Iterator
from contextlib import AbstractContextManager

import polars as pl

from factorloom._tables.options import ReadOptions
from factorloom._tables.table import Batch, Table, batch_rows

READ_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)


class ScannedTable(Table):
    def __init__(self, name: str, options: ReadOptions) -> None:
        self.name = name
        with self._explaining_errors():
            self._frame = self._scan_all()
            self._schema = self._frame.collect_schema()
            self._height = self._frame.select(pl.len()).collect().item()
        super().__init__(name, self._schema.names(), options)
        self._stored_names = dict(zip(self.columns, self._schema.names(), strict=True))

    def dtype(self, column: str) -> pl.DataType:
        return self._schema[self._stored_names[column]]

    @abc.abstractmethod
    def _scan_all(self) -> pl.LazyFrame:
        """Return all the rows, unread."""

    @abc.abstractmethod
    def _explaining_errors(self) -> AbstractContextManager[None]:
        """Turn any of `READ_ERRORS` into an `InputError` that names the file."""

    def _batches(self, columns: list[str]) -> Iterator[Batch]:
        frame = self._frame.select(pl.nth(self.columns.index(name)).alias(name) for name in columns)
        n_read = 0
        with self._explaining_errors():
            for cells in frame.collect_batches(chunk_size=batch_rows(len(columns))):
                first_row = n_read + 1
                n_read += cells.height
                self.fraction_read = n_read / max(self._height, 1)
                yield self._batch(cells, range(first_row, n_read + 1))


def first_line_of(error: BaseException) -> str:
    return str(error).partition("\n")[0] or "it is damaged"
