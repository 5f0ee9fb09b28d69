"""Reading cells as true or false."""

import polars as pl

from factorloom._tables.text import to_text

TRUTHS = dict.fromkeys(["true", "t", "yes", "y", "1"], True)
TRUTHS |= dict.fromkeys(["false", "f", "no", "n", "0"], False)


def try_truths(cells: pl.Series) -> pl.Series:
    """Return a Boolean for each cell such as `yes` or `0`, and null for any other."""
    words = to_text(cells).str.to_lowercase()
    return words.replace_strict(TRUTHS, default=None, return_dtype=pl.Boolean).cast(pl.Boolean)
