"""Tables that are keyed by a user, an item or a place, and lists of such ids."""

import contextlib
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from factorloom._recommend.reading.cells import required_ids
from factorloom._recommend.reading.guesses import guess_time, guess_time_by_values, guess_user
from factorloom._recommend.reading.names import NAMES, PLACE_NAMES, all_names
from factorloom._runtime.inputs import InputFile, names_files
from factorloom._tables import ReadOptions, Table, number_of, text_of
from factorloom._tables.grid import Grid
from factorloom._tables.headers import HeaderHints, Row, looks_like_data
from factorloom._tables.roles import (
    NO_HEADER_ADVICE,
    ColumnRoles,
    TableSchema,
    missing_role,
    role_key,
)
from factorloom.errors import InputError

_ID_NAMES = {"user": NAMES["user"], "item": NAMES["item"], "place": PLACE_NAMES}
_HEADER_NAMES = {"id", "date"} | all_names(NAMES)


class IdTableSchema(TableSchema):
    """A table that needs a column for each of its `id_roles`. With no header, they come first."""

    def __init__(
        self, id_roles: Sequence[str], optional_names: Mapping[str, Sequence[str]] | None = None
    ) -> None:
        names: dict[str, Sequence[str]] = {role: _ID_NAMES[role] for role in id_roles}
        if len(id_roles) == 1:
            names[id_roles[0]] = [*_ID_NAMES[id_roles[0]], "id"]
        names.update(optional_names or {})
        super().__init__(names, _HEADER_NAMES | all_names(names), distinct_roles=id_roles)
        self.id_roles = id_roles

    def open_roles(
        self,
        source: Any,
        options: ReadOptions,
        given: Mapping[str, str],
        fitted: Mapping[str, str] | None = None,
    ) -> tuple[Table, ColumnRoles]:
        """Return the table and its roles. `fitted` has the columns that they had at the fit."""
        given = {role: name for role, name in given.items() if self._applies(role, name)}
        fitted = {role: name for role, name in (fitted or {}).items() if role in self.names}
        table = self.open(source, options, [*given.values(), *fitted.values()])
        roles = self.resolve(table, given, fitted)
        for role in self.id_roles:
            if role not in roles:
                may_lack_header = isinstance(table, Grid) and table.has_header
                advice = "; or, " + NO_HEADER_ADVICE if may_lack_header else ""
                raise missing_role(table, role, fitted_column=fitted.get(role), advice=advice)
        return table, roles

    def open_if_it_has_header(
        self, source: Any, options: ReadOptions, given: Mapping[str, str]
    ) -> Any:
        """Overrule `header=False` for a file whose first row names its ids.

        One such option serves all the files of a command. Any other source is returned unopened.
        """
        if options.header is not False or not names_files(source):
            return source
        source = InputFile.of(source)
        names = {role: name for role, name in given.items() if not name.isdecimal()}
        with contextlib.suppress(InputError):
            ids_alone = IdTableSchema(self.id_roles)
            table, _ = ids_alone.open_roles(source, replace(options, header=None), names)
            if table.has_header and number_of(table.columns[0]) is None:
                return table
        return source

    def lacks_header(self, rows: list[Row], header_names: Collection[str]) -> bool:
        first, *below = rows
        if any(role_key(cell) in header_names for cell in first):
            return False
        return self._is_list_of_ids(rows) or looks_like_data(first, below, HeaderHints())

    def can_read_without_header(self, rows: list[Row]) -> bool:
        if len(self.id_roles) == 1:
            return self._is_list_of_ids(rows)
        return any(number_of(cell) is not None for cell in rows[0])

    def guess(self, table: Table, role: str, free_columns: Sequence[str]) -> str | None:
        if not table.has_header:
            return self.guess_without_header(table, role, free_columns)
        if role == "user":
            return guess_user(table, self.names[role], free_columns)
        if role == "time":
            return guess_time(table, free_columns)
        return super().guess(table, role, free_columns)

    def guess_without_header(
        self, table: Table, role: str, free_columns: Sequence[str]
    ) -> str | None:
        """Guess an id by its position, and the time by its values."""
        if role in self.id_roles:
            candidates = table.columns[self.id_roles.index(role) :]
            return next((column for column in candidates if column in free_columns), None)
        return guess_time_by_values(table, free_columns) if role == "time" else None

    def _is_list_of_ids(self, rows: list[Row]) -> bool:
        return len(self.id_roles) == 1 and all(len(row) == 1 for row in rows)

    def _applies(self, role: str, name: str) -> bool:
        """A position counts the columns of the events, so it cannot find another table's id."""
        if len(self.id_roles) == 1 and role in self.id_roles and name.isdecimal():
            return False
        return role in self.names


def open_id_table(
    source: Any, role: str, options: ReadOptions, given: Mapping[str, str]
) -> tuple[Table, ColumnRoles]:
    """Open a table of users, items or places, and find the column of their ids."""
    return IdTableSchema([role]).open_roles(source, options, given)


def is_table(source: Any) -> bool:
    """Return whether this is a table or a `Path`, and not an id or a list of ids."""
    if isinstance(source, list):
        return bool(source) and all(isinstance(row, dict | os.PathLike) for row in source)
    return isinstance(source, os.PathLike | dict) or hasattr(source, "columns")


def listed_ids(source: Any, role: str, options: ReadOptions, given: Mapping[str, str]) -> pl.Series:
    """Return the ids of one role, from one id, a list of them, a table or a `Path`."""
    if is_table(source):
        table, roles = open_id_table(source, role, options, given)
        return required_ids(table.read([roles[role]]), roles[role])
    is_one_id = isinstance(source, str | bytes) or not isinstance(source, Iterable)
    values = [source] if is_one_id else source
    return pl.Series([text_of(value) for value in values], dtype=pl.String)
