"""Reading cells as numbers."""

import itertools
import math
import re
from typing import Any

import numpy as np
import polars as pl

from factorloom._runtime.wording import Message
from factorloom._tables.table import Batch
from factorloom._tables.text import SPACES, convert_rows, text_of, to_text
from factorloom.errors import InputError

MISSING_WORDS = ["", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n", "?", "-"]

_CURRENCIES = "$€£¥₹"
_CURRENCY_SIGN = re.compile(rf"^([(−-]?)[{_CURRENCIES}]|[{_CURRENCIES}]$")
_PLAIN_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?")
_WITH_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([, '])\d{3}(\1\d{3})*(\.\d*)?")
_AMBIGUOUS_MARK = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
# This matches every number that `number_of` can read and Polars cannot.
_MAY_BE_NUMBER = (
    rf"^[{SPACES}{_CURRENCIES}(+−－-]*"
    rf"[\d.,．][\d.,．'’{SPACES}]*([eE][+−－-]?\d+)?"
    rf"[{SPACES}{_CURRENCIES})−－-]*$"
)

_TO_ASCII = {"−": "-", "－": "-", "．": ".", "’": "'", "\u00a0": " ", "\u202f": " ", "\u2009": " "}
# For each decimal mark, a translation to ASCII text that has a decimal point.
_TRANSLATIONS = {
    ".": str.maketrans(_TO_ASCII),
    ",": str.maketrans(_TO_ASCII | {",": ".", ".": ","}),
}


def number_of(value: Any, decimal: str = ".") -> float | None:
    """Return the finite number that a value stands for, or None.

    It also reads the notations of accounts, such as `$1,234.5`, and `(5)` or `5-` for -5.
    """
    if isinstance(value, bool | np.bool_):
        return float(value)
    if not isinstance(value, str):
        value = text_of(value) or ""
        decimal = "."
    text = _CURRENCY_SIGN.sub(r"\1", value.strip(SPACES), count=1)
    text = text.strip(SPACES).translate(_TRANSLATIONS[decimal])
    if text.startswith("(") and text.endswith(")"):
        text = f"-{text[1:-1]}"
    elif text.endswith("-"):
        text = f"-{text[:-1]}"
    with_thousands = _WITH_THOUSANDS.fullmatch(text)
    if with_thousands:
        thousands_separator = with_thousands[1]
        text = text.replace(thousands_separator, "")
    if not _PLAIN_NUMBER.fullmatch(text):
        return None
    number = float(text)
    return number if math.isfinite(number) else None


def try_numbers(series: pl.Series, decimal: str = ".") -> pl.Series:
    """Return `number_of` each cell, as Float64, with null for a cell that is no finite number."""
    if series.dtype.is_numeric() or series.dtype == pl.Boolean:
        return _null_unless_finite(series.cast(pl.Float64))
    text = series if series.dtype == pl.String else to_text(series)
    with_points = text.str.replace_many([",", "."], [".", ","]) if decimal == "," else text
    numbers = with_points.cast(pl.Float64, strict=False)
    if numbers.null_count() > text.null_count():
        # Polars could not read some cells. Try again without spaces, and then in Python.
        numbers = with_points.str.strip_chars(SPACES).cast(pl.Float64, strict=False)
        is_unusual = numbers.is_null() & text.str.contains(_MAY_BE_NUMBER)
        numbers = convert_rows(numbers, text, is_unusual, lambda cell: number_of(cell, decimal))
    return _null_unless_finite(numbers)


def to_numbers(batch: Batch, column: str) -> np.ndarray:
    """Return a column as float64, with NaN for a missing cell. Other text is refused by line."""
    series = batch.cells.get_column(column)
    if series.dtype in (pl.Float64, pl.Int64):
        values = series.to_numpy()
        if not np.isinf(values).any():
            return values.astype(np.float64)
    numbers = try_numbers(series, batch.decimal)
    row = first_invalid_row(series, numbers.is_null())
    if row is None:
        return numbers.to_numpy(writable=True)

    reason = "is not a finite number"
    other_mark = "," if batch.decimal == "." else "."
    if number_of(series[row], other_mark) is not None:
        reason += Message("; if it is one, pass `decimal={mark!r}`", mark=other_mark)
    raise batch.refuse(row, column, reason)


def is_missing(series: pl.Series) -> pl.Series:
    """Return which cells are empty, or hold a word such as `NA` that means a missing value."""
    return to_text(series).fill_null("").str.to_lowercase().is_in(MISSING_WORDS)


def first_invalid_row(series: pl.Series, failed: pl.Series) -> int | None:
    """Return the first row whose conversion `failed` although its cell is not missing."""
    rows = (failed & series.is_not_null()).arg_true()
    if rows.is_empty():
        return None
    rows = rows.filter(~is_missing(series.gather(rows)))
    return None if rows.is_empty() else rows[0]


def infer_decimal_mark(rows: list[list[str]], separator: str, source: str) -> str:
    """Return the decimal mark that most columns of numbers in these rows use.

    A cell such as `1,234` fits either mark. If no other cell decides, the file's separator does:
    semicolons suggest decimal commas. If that too leaves doubt, this raises.
    """
    votes = []
    ambiguous_cells = []
    for column in itertools.zip_longest(*rows, fillvalue=""):
        cells = {cell for cell in column if cell.lower() not in MISSING_WORDS}
        if not any("," in cell or "." in cell for cell in cells):
            continue
        # A stray word, as in a row of units, does not stop a column from being one of numbers.
        cells = {cell for cell in cells if any(map(str.isdigit, cell))}
        marks = [mark for mark in ".," if _are_numbers(cells, mark)]
        if len(marks) == 1:
            votes.append(marks[0])
        elif marks:
            ambiguous_cells += sorted(filter(_AMBIGUOUS_MARK.fullmatch, cells))

    usual_mark, other_mark = (",", ".") if separator == ";" else (".", ",")
    if votes:
        return other_mark if votes.count(other_mark) > votes.count(usual_mark) else usual_mark
    if not ambiguous_cells or separator == ",":
        return "."
    if usual_mark in ambiguous_cells[0]:
        return usual_mark
    raise InputError(
        Message(
            "{source}: {cell!r} could hold a decimal mark or a thousands separator; "
            "pass `decimal='.'` or ','",
            source=source,
            cell=ambiguous_cells[0],
        )
    )


def _are_numbers(cells: set[str], decimal: str) -> bool:
    return all(number_of(cell, decimal) is not None for cell in cells)


def _null_unless_finite(numbers: pl.Series) -> pl.Series:
    is_finite = numbers.is_finite()
    if is_finite.all():
        return numbers
    return numbers.clone().scatter((~is_finite).arg_true(), None)
