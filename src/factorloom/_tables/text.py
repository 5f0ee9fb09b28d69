"""Reading cells as ids and categories. A value gets one spelling, however it was stored."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import polars as pl

# Up to this many cells, plain Python is quicker than the fixed cost of a call to Polars.
FEW_CELLS = 2000
SPACES = " \t\r\n\u00a0\u2009\u202f\u3000\ufeff"

_INTEGER_AS_FLOAT = r"^(0|-?[1-9][0-9]*)\.0+$"
_WITH_EXPONENT = re.compile(r"-?[0-9](\.[0-9]+)?[eE]\+[0-9]{1,2}")  # R writes 100000 as 1e+05.
_WITH_DECIMAL_COMMA = r"^(-?[0-9]+),([0-9]+)$"
_BOOLEANS = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}
_INTEGER_LIMIT = 2.0**63
# This matches every text that `text_of` changes. Nearly all texts are left alone.
_NEEDS_CLEANING = r"^[ \t\r\n]|[ \t\r\n]$|^$|\.0+$|[eE]\+|[^\x00-\x7f]|^(True|TRUE|False|FALSE)$"


def text_of(value: Any) -> str | None:
    """Return the text of a value, or None if it is missing.

    The numbers 12 and 12.0, and the texts `12.0` and ` 12`, all give `12`. The items of a list are
    joined by `|`.
    """
    if isinstance(value, str):
        text = value.strip(SPACES)
        if not text.isascii():
            text = _normalize_unicode(text)
        if "+" in text and _WITH_EXPONENT.fullmatch(text) and float(text).is_integer():
            return text_of(float(text))
        if text.endswith("0") and "." in text:
            text = re.sub(_INTEGER_AS_FLOAT, r"\1", text)
        return _BOOLEANS.get(text, text) or None
    if value is None or type(value).__name__ in ("NAType", "NaTType"):  # These are pandas' nulls.
        return None
    if isinstance(value, float | np.floating):
        if value != value:  # Only NaN differs from itself.
            return None
        is_integer = abs(float(value)) < _INTEGER_LIMIT and value == int(value)
        # Going through `str` keeps a float32 at its shortest spelling.
        return str(int(value)) if is_integer else repr(float(str(value)))
    if isinstance(value, bytes):
        return text_of(value.decode(errors="backslashreplace"))
    is_array = isinstance(value, np.ndarray) and value.ndim > 0
    if is_array or isinstance(value, list | tuple | pl.Series):
        return _join_items(value)
    return text_of(str(value))


def _normalize_unicode(text: str) -> str:
    text = text.encode(errors="backslashreplace").decode()  # This escapes half a surrogate pair.
    if text.isdecimal():
        return unicodedata.normalize("NFKC", text)  # This turns full-width digits into ASCII.
    return unicodedata.normalize("NFC", text).replace("\u00a0", " ")


def _join_items(items: Iterable[Any]) -> str | None:
    texts = [text_of(str(item) if isinstance(item, list) else item) for item in items]
    return "|".join(filter(None, texts)) or None


def to_text(series: pl.Series, decimal: str = ".") -> pl.Series:
    """Return `text_of` each cell. If the decimal mark is a comma, `1,5` gives `1.5`."""
    dtype = series.dtype
    if dtype.is_integer() or dtype in (pl.Boolean, pl.Null):
        return series.cast(pl.String)
    if dtype.is_float():
        return _floats_to_text(series)
    if dtype not in (pl.String, pl.Categorical, pl.Enum):
        return pl.Series(series.name, [text_of(value) for value in series.to_list()], pl.String)

    text = series.cast(pl.String)
    if decimal == ",":
        text = text.str.strip_chars(SPACES).str.replace(_WITH_DECIMAL_COMMA, "${1}.${2}")
    if not text.str.contains(_NEEDS_CLEANING).any():
        return text
    # Polars cleans the common cases, and Python the rest.
    text = text.str.strip_chars(SPACES).str.replace(_INTEGER_AS_FLOAT, "${1}")
    return convert_rows(text, text, text.str.contains(_NEEDS_CLEANING), text_of)


def convert_rows(
    result: pl.Series, cells: pl.Series, mask: pl.Series, convert: Callable[[Any], Any]
) -> pl.Series:
    """Return `result`, with the rows in `mask` replaced by `convert` of their cells.

    `convert` is called once for each distinct cell.
    """
    rows = mask.arg_true()
    if rows.is_empty():
        return result
    cells = cells.gather(rows)
    distinct = cells.unique()
    converted = pl.Series([convert(cell) for cell in distinct.to_list()], dtype=result.dtype)
    replacements = cells.replace_strict(distinct, converted, return_dtype=result.dtype)
    return result.clone().scatter(rows, replacements)


def _floats_to_text(series: pl.Series) -> pl.Series:
    is_double = series.dtype == pl.Float64
    numbers = series if is_double else series.cast(pl.Float32)
    numbers = numbers.fill_nan(None)
    is_integer = (numbers == numbers.floor()) & (numbers.abs() < _INTEGER_LIMIT)
    integer_text = numbers.cast(pl.Int64, strict=False).cast(pl.String)
    return convert_rows(integer_text, numbers, ~is_integer, text_of if is_double else _float32_text)


def _float32_text(number: float) -> str | None:
    return text_of(np.float32(number))
