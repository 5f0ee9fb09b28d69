"""Reading and writing tables. `open_table` opens any source, and `to_*` convert its cells."""

from factorloom._tables.detection import detect_format
from factorloom._tables.formats import open_table
from factorloom._tables.numbers import (
    first_invalid_row,
    is_missing,
    number_of,
    to_numbers,
    try_numbers,
)
from factorloom._tables.options import MAX_LINE_BYTES, ReadOptions
from factorloom._tables.streams import open_bytes
from factorloom._tables.table import Batch, Origin, Table, name_key
from factorloom._tables.text import FEW_CELLS, text_of, to_text
from factorloom._tables.times import Times, date_order_of, time_of, to_times, try_times
from factorloom._tables.writing import write_csv, write_rows

__all__ = [
    "FEW_CELLS",
    "MAX_LINE_BYTES",
    "Batch",
    "Origin",
    "ReadOptions",
    "Table",
    "Times",
    "date_order_of",
    "detect_format",
    "first_invalid_row",
    "is_missing",
    "name_key",
    "number_of",
    "open_bytes",
    "open_table",
    "text_of",
    "time_of",
    "to_numbers",
    "to_text",
    "to_times",
    "try_numbers",
    "try_times",
    "write_csv",
    "write_rows",
]
