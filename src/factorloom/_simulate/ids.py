"""The ids of simulated users, items and places."""

import polars as pl


def numbered_ids(prefix: str, count: int) -> pl.Series:
    """Return ids such as `u0`, `u1`, `u2`..."""
    return prefix + pl.int_range(count, eager=True).cast(pl.String)
