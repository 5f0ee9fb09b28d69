"""Cells as ids and categories: one spelling for a value, however it was stored."""

import re
import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

FEW_CELLS = 2000
SPACES = " \t\r\n\u00a0\u2009\u202f\u3000\ufeff"
_WHOLE = r"^(0|-?[1-9][0-9]*)\.0+$"
_EXPONENT = re.compile(r"-?[0-9](\.[0-9]+)?[eE]\+[0-9]{1,2}")  # R writes the id 100000 as 1e+05.
_COMMA_NUMBER = r"^(-?[0-9]+),([0-9]+)$"
_BOOLEANS = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}
_LARGEST_WHOLE = 2.0**63
# Matches every text that `text_of` changes, so that the rest, which is nearly all, is not touched.
_UNUSUAL = r"^[ \t\r\n]|[ \t\r\n]$|^$|\.0+$|[eE]\+|[^\x00-\x7f]|^(True|TRUE|False|FALSE)$"


def text_of(value: Any) -> str | None:
    """The text of one value, or None for a missing one: 12, 12.0, `12.0` and ` 12` all give `12`."""
    if isinstance(value, str):
        text = value.strip(SPACES)
        if not text.isascii():
            text = text.encode(
                errors="backslashreplace"
            ).decode()  # Half a surrogate pair is not text.
            text = unicodedata.normalize("NFKC" if text.isdecimal() else "NFC", text).replace(
                "\u00a0", " "
            )
        if "+" in text and _EXPONENT.fullmatch(text) and float(text).is_integer():
            return text_of(float(text))
        if text.endswith("0") and "." in text:
            text = re.sub(_WHOLE, r"\1", text)
        return _BOOLEANS.get(text, text) or None
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, float | np.floating):
        if value != value:
            return None
        whole = abs(float(value)) < _LARGEST_WHOLE and value == int(value)
        return str(int(value)) if whole else repr(float(str(value)))
    if isinstance(value, bytes):
        return text_of(value.decode(errors="backslashreplace"))
    if isinstance(value, list | tuple | pl.Series) or (
        isinstance(value, np.ndarray) and value.ndim
    ):
        return (
            "|".join(
                filter(
                    None, (text_of(str(item) if isinstance(item, list) else item) for item in value)
                )
            )
            or None
        )
    return text_of(str(value))


def to_text(series: pl.Series, decimal: str = ".") -> pl.Series:
    """`text_of` for each cell. A list's items are joined by `|`. With decimal commas, `1,5` gives `1.5`."""
    dtype = series.dtype
    if dtype.is_integer() or dtype in (pl.Boolean, pl.Null):
        return series.cast(pl.String)
    if dtype.is_float():
        return _float_text(series)
    if dtype not in (pl.String, pl.Categorical, pl.Enum):
        return pl.Series(series.name, [text_of(value) for value in series.to_list()], pl.String)
    text = series.cast(pl.String)
    if decimal == ",":
        text = text.str.strip_chars(SPACES).str.replace(_COMMA_NUMBER, "${1}.${2}")
    if not text.str.contains(_UNUSUAL).any():
        return text
    text = text.str.strip_chars(SPACES).str.replace(_WHOLE, "${1}")
    return redo(text, text, text.str.contains(_UNUSUAL), text_of)


def redo(
    result: pl.Series, cells: pl.Series, chosen: pl.Series, convert: Callable[[Any], Any]
) -> pl.Series:
    """`result`, with the chosen rows replaced by `convert(cell)`, called once for each distinct cell."""
    rows = chosen.arg_true()
    if rows.is_empty():
        return result
    cells = cells.gather(rows)
    distinct = cells.unique()
    values = pl.Series([convert(cell) for cell in distinct.to_list()], dtype=result.dtype)
    return result.clone().scatter(
        rows, cells.replace_strict(distinct, values, return_dtype=result.dtype)
    )


def _float_text(series: pl.Series) -> pl.Series:
    numbers = (series if series.dtype == pl.Float64 else series.cast(pl.Float32)).fill_nan(None)
    whole = (numbers == numbers.floor()) & (numbers.abs() < _LARGEST_WHOLE)
    text = numbers.cast(pl.Int64, strict=False).cast(pl.String)
    return redo(
        text,
        numbers,
        ~whole,
        text_of if series.dtype == pl.Float64 else lambda x: text_of(np.float32(x)),
    )
