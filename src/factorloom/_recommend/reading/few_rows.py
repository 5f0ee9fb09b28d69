"""Read a few rows cell by cell, in plain Python.

A Polars query has a fixed cost that dwarfs the work on ten events. These functions take only
the plainest cells. They raise one of `NOT_PLAIN` for any other, and the caller then falls back
on the table reader, which either understands the cell or says what is wrong with it.
"""

import datetime
import math
from typing import Any

import polars as pl

from factorloom._tables import time_of
from factorloom.errors import InputError

FEW_ROWS = 200
NOT_PLAIN = (InputError, TypeError, ValueError, KeyError, OverflowError)


def few_rows_columns(source: Any) -> tuple[Any, ...] | None:
    """Return the column names of a small table in memory, or None for any other source.

    A table with no rows gives no names.
    """
    if isinstance(source, list):
        if len(source) > FEW_ROWS or not all(isinstance(row, dict) for row in source):
            return None
        merged: dict[Any, Any] = {}
        for row in source:
            merged.update(row)
        return tuple(merged)
    if isinstance(source, dict):
        if not all(isinstance(cells, list) and len(cells) <= FEW_ROWS for cells in source.values()):
            return None
        return tuple(source) if any(source.values()) else ()
    is_frame = isinstance(source, pl.DataFrame) or hasattr(source, "iloc")
    if not is_frame or len(source) > FEW_ROWS:
        return None
    return tuple(getattr(source, "columns", [None])) if len(source) else ()


def column_cells(source: Any, column: str) -> list[Any]:
    """Return one column of a table that `few_rows_columns` accepted."""
    if isinstance(source, list):
        return [row[column] for row in source]
    if column not in source:
        raise KeyError(column)
    return source[column] if isinstance(source, dict) else source[column].to_list()


def plain_time(cell: Any) -> tuple[float, float]:
    """Return `time_of` a date with a clock, or of recent epoch seconds or milliseconds."""
    has_clock = isinstance(cell, str) and ":" in cell[5:]
    if has_clock or isinstance(cell, datetime.datetime):
        return time_of(cell)
    number = float(cell)
    seconds = number / 1000 if number >= 1e12 else number
    if not 1e9 <= seconds < 2e9:
        raise ValueError(cell)
    return float(math.floor(seconds)), 0.0
