"""Reading a batch of queries that each come with a history of items."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import polars as pl

from factorloom._recommend.reading.guesses import guess_user
from factorloom._recommend.reading.names import NAMES
from factorloom._runtime.inputs import names_files
from factorloom._tables import ReadOptions, Table, open_table, text_of, to_text
from factorloom._tables.lists import split_cells
from factorloom.errors import InputError

HISTORY = "history"


class HistoryBatch(NamedTuple):
    """A table of queries with a `history` column, whose cells are lists or `a|b` text."""

    table: Table  # For its other columns, such as the time.
    users: pl.Series  # Null for a query with no user.
    histories: list[list[str]]


def open_queries(source: Any, reading: ReadOptions) -> Table | None:
    """Open a table of queries to look at its columns.

    Return None for a file that cannot be opened plainly, such as one with no header. The reader of
    each kind knows more about those.
    """
    if not names_files(source):
        return open_table(source, reading)
    try:
        return open_table(source, reading, needs=[HISTORY])
    except InputError:
        return None


def has_histories(table: Table, columns: Mapping[str, str | None]) -> bool:
    """Return whether a table has a history column. `columns` may name it, or turn it off."""
    if HISTORY in columns:
        return bool(columns[HISTORY])
    return table.find(HISTORY) is not None


def read_histories(
    table: Table, columns: Mapping[str, str | None], fit_columns: Mapping[str, str]
) -> HistoryBatch:
    """Read the histories, and the users if the table has any."""
    (history_column,) = table.require([columns.get(HISTORY) or HISTORY])
    user_column = _find_user_column(table, columns, fit_columns)
    batch = table.read([history_column, user_column] if user_column else [history_column])

    histories = []
    for cell in split_cells(batch.cells[history_column], "|").to_list():
        ids = map(text_of, cell or [])
        histories.append([item for item in ids if item is not None])

    if user_column:
        users = to_text(batch.cells[user_column], batch.decimal)
    else:
        users = pl.Series([None] * len(histories), dtype=pl.String)
    return HistoryBatch(table, users, histories)


def _find_user_column(
    table: Table, columns: Mapping[str, str | None], fit_columns: Mapping[str, str]
) -> str | None:
    if "user" in columns:
        name = columns["user"]
        return table.require([name])[0] if name else None
    as_in_fit = table.find(fit_columns.get("user", "user"))
    return as_in_fit or guess_user(table, NAMES["user"], table.columns)
