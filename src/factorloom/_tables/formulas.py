"""The apostrophe that stops a spreadsheet from running a cell: putting it on, and taking it off again.

Text that already has apostrophes before its formula gets one more, so that taking one off always gives the text back.
"""

from collections.abc import Sequence

import polars as pl

_FORMULA = r"^'*(\s*[=+\-@＝＋－＠]|[\t\r])"
_HARMLESS = r"^'* *[+-]([0-9]*[.,]?[0-9]+\.?([eE][+-]?[0-9]+)?)? *$"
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
    """Which texts a spreadsheet would run, were it not for any apostrophes before them."""
    risky = texts.str.contains(_FORMULA).fill_null(False)
    return risky & ~texts.str.contains(_HARMLESS) if risky.any() else risky


def escape(series: pl.Series) -> tuple[pl.Series, int]:
    """The series with its formulas made text, and their number."""
    if series.dtype != pl.String or not (risky := is_formula(series)).any():
        return series, 0
    return ("'" + series).zip_with(risky, series), int(risky.sum())


def unescape(texts: pl.Series) -> pl.Series:
    return texts.str.strip_prefix("'").zip_with(is_formula(texts), texts)


def is_own_header(names: Sequence[str]) -> bool:
    """Whether these are the columns of our predictions, our recommendations or a part of a prepared split."""
    given = set(names)
    is_split = (
        len(given) > 1 and given <= _SPLIT_COLUMNS and ("hour" in given or "time" not in given)
    )
    return is_split or "prediction" in names[-2:] or {"rank", "score"} <= given
