"""Opening whatever holds click data as a table."""

import dataclasses
import os
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
import xxhash

from factorloom._fm.data.sparse_sources import SparseBatch, SparseMatrix, SparseTable, SparseText
from factorloom._runtime.messages import progress
from factorloom._runtime.pipes import InputFile
from factorloom._storage import batch_digest
from factorloom._tables import (
    Batch,
    ReadOptions,
    Table,
    detect_format,
    name_key,
    open_table,
    to_text,
)
from factorloom._tables.headers import NameColumns
from factorloom.errors import InputError

_CELL_END = "\0"


class Source:
    """A table or sparse rows, with any columns that a Python caller passed beside them, such as the labels."""

    def __init__(self, table: Table, beside: Mapping[str, pl.Series] | None = None) -> None:
        self.table, self._beside = table, dict(beside or {})
        self.name, self.is_sparse = table.name, isinstance(table, SparseTable)
        self.has_fields = getattr(table, "has_fields", True)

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
        """Open a file, a data frame, an array or a SciPy matrix. `open_table` explains the hints."""
        options = options or ReadOptions()
        if is_sparse_matrix(data):
            return cls(SparseMatrix(data))
        if isinstance(data, str | os.PathLike):
            data = InputFile.of(data)
            if (found := detect_format(data, options)) in ("libffm", "libsvm"):
                return cls(SparseText(data, options, found == "libffm", threads))
        return cls(open_table(data, options, needs=needs, name_columns=name_columns))

    def find(self, name: str) -> str | None:
        return name if name in self._beside else self.table.find(name)

    def require(self, name: str) -> str:
        return name if name in self._beside else self.table.require([name])[0]

    def batches(self, columns: Sequence[str], task: str) -> Iterator[Batch]:
        """Batches of at least these columns, under a progress bar."""
        rows, shown = 0, 0.0
        with progress(f"{task} {self.name}", 1.0) as advance:
            for batch in self.table.batches([name for name in columns if name not in self._beside]):
                start, rows = rows, rows + len(batch.where.numbers)
                if self._beside:
                    self._check_lengths(rows, final=False)
                    added = [
                        series[start:rows].alias(name) for name, series in self._beside.items()
                    ]
                    batch = dataclasses.replace(batch, cells=pl.DataFrame([*batch.cells, *added]))
                yield batch
                fraction = self.table.fraction_read or 0.0
                advance(fraction - shown, f"{rows:,} rows")
                shown = fraction
        self._check_lengths(rows, final=True)

    def digest(self) -> int:
        """A fingerprint of all the cells. The order of the columns and the size of the batches do not change it."""
        columns = sorted({*self.table.columns, *self._beside}, key=name_key)
        running: defaultdict[int, xxhash.xxh3_64] = defaultdict(xxhash.xxh3_64)
        for batch in self.batches(columns, "Checking"):
            for position, part in enumerate(_bytes_of(batch, columns)):
                running[position].update(part)
        return batch_digest([np.array([part.intdigest() for part in running.values()], np.uint64)])

    def _check_lengths(self, rows: int, final: bool) -> None:
        for name, series in self._beside.items():
            if len(series) < rows or (final and len(series) > rows):
                raise InputError(
                    f"inconsistent numbers of rows: {name} has {len(series):,}, unlike {self.name}"
                )


def _bytes_of(batch: Batch, columns: Sequence[str]) -> Iterator[bytes]:
    """The values of each column, and then each array of the tokens."""
    for column in columns:
        texts = to_text(batch.cells.get_column(column), batch.decimal).fill_null("")
        yield f"{texts.str.join(_CELL_END).item()}{_CELL_END}".encode()
    if isinstance(batch, SparseBatch):
        tokens = batch.tokens
        for array in (
            tokens.lengths,
            tokens.features,
            tokens.token_fields(),
            tokens.token_values(),
        ):
            yield array.tobytes()


def is_sparse_matrix(data: Any) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(data)
