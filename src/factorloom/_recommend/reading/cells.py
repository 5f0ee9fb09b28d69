"""Read a column of ids. An id is text, however it was stored: 7, 7.0 and ` 7` are one id."""

from typing import NamedTuple

import numpy as np
import polars as pl

from factorloom._recommend.reading.few_rows import FEW_ROWS
from factorloom._storage import text_hashes
from factorloom._tables import Batch, text_of, to_text


class CodedIds(NamedTuple):
    """A column of ids: row `r` has the id `ids[codes[r]]`. An id may be null, or be there twice."""

    codes: np.ndarray
    ids: pl.Series

    def is_missing(self) -> np.ndarray:
        """Return whether each row has no id."""
        if not self.ids.has_nulls():
            return np.zeros(len(self.codes), bool)
        return self.ids.is_null().to_numpy()[self.codes]

    def distinct_codes(self) -> np.ndarray:
        """Return a code for each row, such that rows with equal ids have equal codes."""
        code_of_id: dict[str | None, int] = {}
        merged = [code_of_id.setdefault(text, len(code_of_id)) for text in self.ids.to_list()]
        return np.array(merged, np.int64)[self.codes]

    def hashes(self) -> np.ndarray:
        """Return a stable hash of each row's id."""
        return text_hashes(text or "" for text in self.ids.to_list())[self.codes]


def coded_ids(batch: Batch, column: str) -> CodedIds:
    """Read a column of ids, converting each distinct cell to text only once."""
    cells = batch.cells.get_column(column)
    if _is_quicker_by_cell(cells, batch.decimal):
        code_of_cell: dict[object, int] = {}
        codes = [code_of_cell.setdefault(cell, len(code_of_cell)) for cell in cells.to_list()]
        ids = pl.Series([text_of(cell) for cell in code_of_cell], dtype=pl.String)
        return CodedIds(np.array(codes, np.uint32), ids)

    from factorloom._runtime.factorize import factorize  # It imports Numba, which is slow.

    row_codes, first_rows = factorize(cells)
    return CodedIds(row_codes, to_text(cells.gather(first_rows), batch.decimal))


def read_ids(batch: Batch, column: str) -> pl.Series:
    """Return the id in each row, or null."""
    cells = batch.cells.get_column(column)
    if _is_quicker_by_cell(cells, batch.decimal):
        return pl.Series(column, [text_of(cell) for cell in cells.to_list()], dtype=pl.String)
    return to_text(cells, batch.decimal)


def required_ids(batch: Batch, column: str) -> pl.Series:
    """Return the id in each row, and refuse a row that has none."""
    ids = read_ids(batch, column)
    if ids.has_nulls():
        raise batch.refuse(ids.is_null().arg_true()[0], column, "needs a value")
    return ids


def codes_of(texts: pl.Series, ids: pl.Series) -> np.ndarray:
    """Return the position of each text among the distinct `ids`, or -1."""
    known = pl.DataFrame({"id": ids, "code": np.arange(len(ids), dtype=np.int32)})
    found = pl.DataFrame({"id": texts}).join(known, on="id", how="left", maintain_order="left")
    return found["code"].fill_null(-1).to_numpy(writable=True)


def _is_quicker_by_cell(cells: pl.Series, decimal: str) -> bool:
    is_plain = cells.dtype == pl.String or cells.dtype.is_integer()
    return len(cells) <= FEW_ROWS and is_plain and decimal == "."
