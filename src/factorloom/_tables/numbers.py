"""Cells as numbers."""

import itertools
import math
import re
from typing import Any

import numpy as np
import polars as pl

from factorloom._tables.table import Batch
from factorloom._tables.text import SPACES, redo, text_of, to_text
from factorloom.errors import InputError

MISSING_WORDS = ["", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n", "?", "-"]
_PLAIN = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([, '])\d{3}(\1\d{3})*(\.\d*)?")
_EITHER_MARK = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_CURRENCIES = "$€£¥₹"
_TYPOGRAPHY = {
    "−": "-",
    "－": "-",
    "．": ".",
    "’": "'",
    "\u00a0": " ",
    "\u202f": " ",
    "\u2009": " ",
}
_TRANSLATIONS = {
    ".": str.maketrans(_TYPOGRAPHY),
    ",": str.maketrans(_TYPOGRAPHY | {",": ".", ".": ","}),
}
# Matches every number that is not spelled plainly.
_MAY_BE_NUMBER = rf"^[{SPACES}{_CURRENCIES}(+−－-]*[\d.,．][\d.,．'’{SPACES}]*([eE][+−－-]?\d+)?[{SPACES}{_CURRENCIES})−－-]*$"


def number_of(value: Any, decimal: str = ".") -> float | None:
    """The finite number that one value stands for, or None. It reads `$1,234.5`, `(5)` and `5-` too."""
    if isinstance(value, bool | np.bool_):
        return float(value)
    if not isinstance(value, str):
        value, decimal = text_of(value) or "", "."
    text = re.sub(
        rf"^([(−-]?)[{_CURRENCIES}]|[{_CURRENCIES}]$", r"\1", value.strip(SPACES), count=1
    )
    text = text.strip(SPACES).translate(_TRANSLATIONS[decimal])
    if text.startswith("(") and text.endswith(")"):
        text = f"-{text[1:-1]}"
    elif text.endswith("-"):
        text = f"-{text[:-1]}"
    if grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped[1], "")
    return number if _PLAIN.fullmatch(text) and math.isfinite(number := float(text)) else None


def try_numbers(series: pl.Series, decimal: str = ".") -> pl.Series:
    """`number_of` for each cell, as Float64: null where the cell is empty or not a finite number."""
    if series.dtype.is_numeric() or series.dtype == pl.Boolean:
        return _finite(series.cast(pl.Float64))
    text = series if series.dtype == pl.String else to_text(series)
    plain = text.str.replace_many([",", "."], [".", ","]) if decimal == "," else text
    numbers = plain.cast(pl.Float64, strict=False)
    if numbers.null_count() > text.null_count():
        numbers = plain.str.strip_chars(SPACES).cast(pl.Float64, strict=False)
        odd = numbers.is_null() & text.str.contains(_MAY_BE_NUMBER)
        numbers = redo(numbers, text, odd, lambda cell: number_of(cell, decimal))
    return _finite(numbers)


def to_numbers(batch: Batch, column: str) -> np.ndarray:
    """A column as float64, with NaN for missing cells. Anything else that is not a number is refused by line."""
    series = batch.cells.get_column(column)
    if series.dtype in (pl.Float64, pl.Int64) and not np.isinf(plain := series.to_numpy()).any():
        return plain.astype(np.float64)
    numbers = try_numbers(series, batch.decimal)
    if (row := first_unread(series, numbers.is_null())) is not None:
        other = "," if batch.decimal == "." else "."
        advice = (
            ""
            if number_of(series[row], other) is None
            else f"; if it is one, pass `decimal='{other}'`"
        )
        raise batch.refuse(row, column, f"is not a finite number{advice}")
    return numbers.to_numpy(writable=True)


def is_missing(series: pl.Series) -> pl.Series:
    """Which cells are empty, or hold a word such as `NA` that stands for a missing number or time."""
    return to_text(series).fill_null("").str.to_lowercase().is_in(MISSING_WORDS)


def first_unread(series: pl.Series, failed: pl.Series) -> int | None:
    """The first row that failed to convert although its cell is not missing."""
    rows = (failed & series.is_not_null()).arg_true()
    return (
        None if rows.is_empty() else next(iter(rows.filter(~is_missing(series.gather(rows)))), None)
    )


def settle_decimal(rows: list[list[str]], separator: str, name: str) -> str:
    """The decimal mark that most columns of numbers in these rows show. `1,234` alone shows neither."""
    shown, doubtful = [], []
    for column in itertools.zip_longest(*rows, fillvalue=""):
        cells = {cell for cell in column if cell.lower() not in MISSING_WORDS}
        if not any("," in cell or "." in cell for cell in cells):
            continue
        # One stray word, as in a row of units, does not stop a column from being numbers.
        cells = {cell for cell in cells if any(map(str.isdigit, cell))}
        marks = [mark for mark in ".," if all(number_of(cell, mark) is not None for cell in cells)]
        if len(marks) == 1:
            shown.append(marks[0])
        elif marks:
            doubtful += sorted(filter(_EITHER_MARK.fullmatch, cells))[:1]
    if shown:
        return max(",." if separator == ";" else ".,", key=shown.count)
    if not doubtful or separator == "," or (separator != ";" and "." in doubtful[0]):
        return "."
    if separator == ";" and "," in doubtful[0]:
        return ","
    raise InputError(
        f"{name}: {doubtful[0]!r} could hold a decimal mark or a thousands separator; pass `decimal='.'` or ','"
    )


def _finite(numbers: pl.Series) -> pl.Series:
    finite = numbers.is_finite()
    return numbers if finite.all() else numbers.clone().scatter((~finite).arg_true(), None)
