"""Which column plays which role, and the cells of each role."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from factorloom._click.data.counting import distinct
from factorloom._tables import (
    Batch,
    ReadOptions,
    Table,
    name_key,
    number_of,
    open_table,
    text_of,
    to_numbers,
    to_text,
    to_times,
    try_numbers,
    try_times,
)
from factorloom._tables.headers import positions
from factorloom._tables.times import is_time_name
from factorloom.errors import InputError

_USERS = "user customer member visitor reader buyer client account person session"
_ITEMS = "item product movie film article book track song video game recipe story news content listing artist sku"


def _with_ids(kinds: str) -> list[str]:
    return [kind + suffix for suffix in ("id", "idx", "index", "") for kind in kinds.split()]


# The likeliest name first, spelled as `name_key` leaves it.
_NAMES = {
    "user": [*_with_ids("user"), *_with_ids(_USERS), "uid", "username", "reviewerid"],
    "item": [*_with_ids("item"), *_with_ids(_ITEMS), "iid", "asin", "isbn", "stockcode"],
    "time": ["time", "timestamp", "datetime", "eventtime", "createdat", "unixtime", "ts", "date"],
    "weight": ["weight", "count", "plays", "playcount", "quantity"],
    "rating": ["rating", "stars", "bookrating"],
    "name": ["name", "title", *(kind + word for kind in _ITEMS.split() for word in ("name", "title"))],
}


def open_roles(
    source: Any, options: ReadOptions, given: Mapping[str, str], needed: Sequence[str], optional: Sequence[str] = ()
) -> tuple[Table, dict[str, str]]:
    """A table and the column of each role. With no header, the needed roles come first, in their order."""
    names = {role: _NAMES[role] + ["id"] * (len(needed) == 1 and role in needed) for role in (*needed, *optional)}
    given = {role: str(name) for role, name in given.items() if role in names}
    hints = {*(name for each in _NAMES.values() for name in each), "id"}
    hints |= {name_key(name) for name in given.values() if not name.isdecimal()}

    def name_columns(rows: list[list[str]]) -> list[str] | None:
        if any(name_key(cell).partition(":")[0] in hints for cell in rows[0]):
            return None
        if len(needed) == 1:
            return list(needed) if all(len(row) == 1 for row in rows) else None
        return positions(len(rows[0])) if any(number_of(cell) is not None for cell in rows[0]) else None

    table = open_table(source, options, needs=sorted(hints), name_columns=name_columns)
    roles = {role: column for role, name in given.items() if (column := _named(table, name, len(needed) > 1))}
    by_key = {name_key(column).partition(":")[0]: column for column in sorted(table.columns)}
    for role, keys in names.items():
        found = [by_key[key] for key in keys if key in by_key]
        if not table.has_header and role in needed:
            found += table.columns[needed.index(role) :]
        if role == "time" and not found:
            found = [column for column in sorted(table.columns) if is_time_name(column)]
        if role not in roles and (free := [column for column in found if column not in roles.values()]):
            roles[role] = free[0]
    for role in needed:
        if role not in roles:
            raise InputError(
                f"{table.name} has no column for the {role}; {table.describe_columns()}. "
                f"Name one with `columns={{{role!r}: 'NAME'}}`"
            )
    if len({column for role, column in roles.items() if role in needed}) < len(needed):
        raise InputError(f"`columns` gives two roles to one column of {table.name}")
    return table, roles


def require_given(table: Table, given: Mapping[str, str], roles: Iterable[str]) -> None:
    """Refuse a name from the user that matches no column."""
    for role in roles:
        if role in given and not _named(table, str(given[role]), by_position=True):
            raise InputError(
                f"{table.name} has no column {given[role]!r}, named for {role}; {table.describe_columns()}"
            )


def _named(table: Table, name: str, by_position: bool) -> str | None:
    position = int(name) if by_position and name.isdecimal() and len(name) < 9 else 0
    if name.isdecimal() and not by_position:
        return None
    return table.find(name) or (table.columns[position - 1] if 0 < position <= len(table.columns) else None)


def coded_ids(batch: Batch, column: str) -> tuple[np.ndarray, pl.Series]:
    """A code for each cell, and each code's id, which may be null or repeated: `7` and `7.0` are one id."""
    cells = batch.cells.get_column(column)
    codes, firsts = distinct(cells)
    return codes, to_text(cells.gather(firsts), batch.decimal)


def required_ids(batch: Batch, column: str) -> pl.Series:
    ids = to_text(batch.cells.get_column(column), batch.decimal)
    if ids.has_nulls():
        raise batch.refuse(ids.is_null().arg_true()[0], column, "needs a value")
    return ids


def times_in(batch: Batch, column: str) -> np.ndarray:
    """Seconds since 1970, or any other numbers that put the events in order; NaN where missing."""
    sample = batch.cells.get_column(column).drop_nulls()[:1000]
    numbered = not sample.dtype.is_temporal() and try_numbers(sample, batch.decimal).is_not_null().mean() == 1
    if numbered and np.isnan(try_times(sample, serials=True).wall).mean() > 0.5:
        return to_numbers(batch, column)
    times = to_times(batch, column)
    return times.wall - np.nan_to_num(times.offset)


def is_table(source: Any) -> bool:
    rows = isinstance(source, list) and bool(source) and all(isinstance(row, dict) for row in source)
    return rows or isinstance(source, os.PathLike | dict) or hasattr(source, "columns")


def listed_ids(source: Any, role: str, options: ReadOptions, given: Mapping[str, str]) -> pl.Series:
    """Ids from one id, a list of them, or a table or path."""
    if is_table(source):
        table, roles = open_roles(source, options, given, [role])
        return required_ids(table.read([roles[role]]), roles[role])
    ids = source if isinstance(source, Iterable) and not isinstance(source, str | bytes) else [source]
    return pl.Series([text_of(each) for each in ids], dtype=pl.String)
