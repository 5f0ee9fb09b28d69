"""Which column plays which role, and the cells of each role."""

import contextlib
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from factorloom._items.data.guesses import NAMES, guess_column, role_key
from factorloom._runtime.factorize import factorize
from factorloom._runtime.pipes import InputFile
from factorloom._tables import (
    Batch,
    ReadOptions,
    Table,
    number_of,
    open_table,
    text_of,
    to_numbers,
    to_text,
    to_times,
    try_numbers,
    try_times,
)
from factorloom._tables.grid import Grid
from factorloom._tables.headers import HeaderHints, Row, looks_like_data, positions
from factorloom.errors import InputError

_KNOWN_NAMES = {"id", *(name for names in NAMES.values() for name in names)}
_NO_HEADER_ADVICE = "if its first line is data, pass `header=False`"


def open_roles(
    source: Any,
    options: ReadOptions,
    given: Mapping[str, str],
    needed: Sequence[str],
    optional: Sequence[str] = (),
    usual: Mapping[str, str] | None = None,
) -> tuple[Table, dict[str, str]]:
    """A table and the column of each role: the one `given`, or else the `usual` one of a fit, or else a guess.

    A role that is given an empty name is turned off. With no header, the needed roles come first, in their order.
    """
    wanted = (*needed, *optional)
    given = {role: name for role, name in given.items() if role in wanted}
    usual = {
        role: name for role, name in (usual or {}).items() if role in wanted and role not in given
    }
    table = _open(source, options, [*given.values(), *usual.values()], needed)

    roles = {}
    for role, name in given.items():
        # A position counts the columns of the events, so it says nothing of the id in any other table.
        if name and (len(needed) > 1 or role == "name" or not name.isdecimal()):
            roles[role] = _named(table, name)
    for role, name in usual.items():
        if table.find(name) not in roles.values():
            roles[role] = table.find(name)
    found = {role: column for role, column in roles.items() if column}

    for role in wanted:
        if role in found or given.get(role) == "":
            continue
        free = [column for column in table.columns if column not in found.values()]
        column = (
            _guess_id(table, role, needed, free)
            if role in needed
            else guess_column(table, role, free)
        )
        if column:
            found[role] = column
    for role in needed:
        if role not in found:
            raise _missing_role(table, role)
    if len({found[role] for role in needed}) < len(needed):
        raise InputError(f"`columns` gives two roles to one column of {table.name}")
    return table, {role: found[role] for role in wanted if role in found}


def keeping_header(
    source: Any, options: ReadOptions, given: Mapping[str, str], needed: Sequence[str]
) -> Any:
    """One `header=False` serves several files, so a file whose first row names its ids is opened with that header.

    Any other source is returned unopened.
    """
    if options.header is not False or not isinstance(source, str | os.PathLike):
        return source
    source = InputFile.of(source)
    by_name = {role: name for role, name in given.items() if not name.isdecimal()}
    with contextlib.suppress(InputError):
        table, _ = open_roles(source, replace(options, header=None), by_name, needed)
        if table.has_header and number_of(table.columns[0]) is None:
            return table
    return source


def require_given(table: Table, given: Mapping[str, str], roles: Iterable[str]) -> None:
    """Refuse a name from the user that matches no column."""
    for role in roles:
        if given.get(role) and not _named(table, given[role]):
            raise InputError(
                f"{table.name} has no column {given[role]!r}, named for {role}; {table.describe_columns()}"
            )


def _open(source: Any, options: ReadOptions, names: Sequence[str], needed: Sequence[str]) -> Table:
    header_names = _KNOWN_NAMES | {
        role_key(name) for name in names if name and not name.isdecimal()
    }

    def name_columns(rows: list[Row]) -> list[str] | None:
        first, *below = rows
        if any(role_key(cell) in header_names for cell in first):
            return None
        if len(needed) == 1 and all(len(row) == 1 for row in rows):
            return list(needed)
        if not looks_like_data(first, below, HeaderHints()):
            return None
        if len(needed) > 1 and any(number_of(cell) is not None for cell in first):
            return positions(len(first))
        if options.header is None:
            raise InputError(
                f"{source} has no header that names the {needed[0]}; {_NO_HEADER_ADVICE}, "
                f"or else name the column with `columns={{{needed[0]!r}: 'NAME'}}`"
            )
        return None

    return open_table(source, options, needs=list(header_names), name_columns=name_columns)


def _guess_id(table: Table, role: str, needed: Sequence[str], free: Sequence[str]) -> str | None:
    if not table.has_header:
        candidates = table.columns[needed.index(role) :]
    else:
        plain_ids = [column for column in free if role_key(column) == "id" and len(needed) == 1]
        candidates = [guess_column(table, role, free) or "", *plain_ids]
    return next((column for column in candidates if column in free), None)


def _missing_role(table: Table, role: str) -> InputError:
    message = (
        f"{table.name} has no column for the {role}; {table.describe_columns()}. "
        f"Name one with `columns={{{role!r}: 'NAME'}}`"
    )
    may_lack_header = isinstance(table, Grid) and table.has_header
    return InputError(f"{message}; or, {_NO_HEADER_ADVICE}" if may_lack_header else message)


def _named(table: Table, name: str) -> str | None:
    """The column of this name, or at this position, counting from 1."""
    position = int(name) if name.isdecimal() and len(name) < 9 else 0
    return table.find(name) or (
        table.columns[position - 1] if 0 < position <= len(table.columns) else None
    )


def coded_ids(batch: Batch, column: str) -> tuple[np.ndarray, pl.Series]:
    """A code for each cell, and each code's id, which may be null or repeated: `7` and `7.0` are one id."""
    cells = batch.cells.get_column(column)
    codes, firsts = factorize(cells)
    return codes, to_text(cells.gather(firsts), batch.decimal)


def required_ids(batch: Batch, column: str) -> pl.Series:
    ids = to_text(batch.cells.get_column(column), batch.decimal)
    if ids.has_nulls():
        raise batch.refuse(ids.is_null().arg_true()[0], column, "needs a value")
    return ids


def times_in(batch: Batch, column: str) -> np.ndarray:
    """Seconds since 1970, or any other numbers that put the events in order; NaN where missing."""
    sample = batch.cells.get_column(column).drop_nulls()[:1000]
    numbered = (
        not sample.dtype.is_temporal()
        and try_numbers(sample, batch.decimal).is_not_null().mean() == 1
    )
    if numbered and np.isnan(try_times(sample, serials=True).wall).mean() > 0.5:
        return to_numbers(batch, column)
    times = to_times(batch, column)
    return times.wall - np.nan_to_num(times.offset)


def is_table(source: Any) -> bool:
    rows = (
        isinstance(source, list) and bool(source) and all(isinstance(row, dict) for row in source)
    )
    return rows or isinstance(source, os.PathLike | dict) or hasattr(source, "columns")


def listed_ids(source: Any, role: str, options: ReadOptions, given: Mapping[str, str]) -> pl.Series:
    """Ids from one id, a list of them, or a table or path."""
    if is_table(source):
        table, roles = open_roles(source, options, given, [role])
        return required_ids(table.read([roles[role]]), roles[role])
    ids = (
        source if isinstance(source, Iterable) and not isinstance(source, str | bytes) else [source]
    )
    return pl.Series([text_of(each) for each in ids], dtype=pl.String)
