"""Escaping cells that a spreadsheet would run as formulas, and undoing that.

A cell is escaped by an apostrophe before it. A formula that already follows apostrophes gets one
more, so that removing one always gives the original text.
"""

from collections.abc import Sequence

import polars as pl

_FORMULA = r"^'*(\s*[=+\-@＝＋－＠]|[\t\r])"
_SIGNED_NUMBER = r"^'* *[+-]([0-9]*[.,]?[0-9]+\.?([eE][+-]?[0-9]+)?)? *$"
# The columns of the files that `prepare` writes.
_SPLIT_COLUMNS = {
    "user",
    "friend",
    "place",
    "time",
    "hour",
    "weekday",
    "lat",
    "lon",
    "name",
    "category",
}


def is_formula(texts: pl.Series) -> pl.Series:
    """Return which texts are formulas, ignoring any apostrophes before them."""
    starts_like_formula = texts.str.contains(_FORMULA).fill_null(False)
    if not starts_like_formula.any():
        return starts_like_formula
    return starts_like_formula & ~texts.str.contains(_SIGNED_NUMBER)


def escape(series: pl.Series) -> tuple[pl.Series, int]:
    """Return the series with its formulas escaped, and how many there were."""
    if series.dtype != pl.String:
        return series, 0
    formulas = is_formula(series)
    if not formulas.any():
        return series, 0
    return ("'" + series).zip_with(formulas, series), int(formulas.sum())


def unescape(texts: pl.Series) -> pl.Series:
    return texts.str.strip_prefix("'").zip_with(is_formula(texts), texts)


def is_own_header(names: Sequence[str]) -> bool:
    """Whether Factorloom writes files with these columns."""
    columns = set(names)
    is_predictions = "prediction" in names[-2:]
    is_recommendations = {"rank", "score"} <= columns
    # In a prepared split, a time always comes with its hour.
    has_time_alone = "time" in columns and "hour" not in columns
    is_split = len(columns) > 1 and columns <= _SPLIT_COLUMNS and not has_time_alone
    return is_predictions or is_recommendations or is_split
