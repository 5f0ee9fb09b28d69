"""Decide which column of a table plays which role, such as the user or the time.

A role goes to the column that the user named for it, or else to the column that had it at the
fit, or else to a guess. An empty name turns a role off. A `TableSchema` holds what is particular
to one kind of table: its roles, their usual names, and how to tell a header from data.
"""

import abc
import functools
import re
import weakref
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import polars as pl

from factorloom._runtime.wording import Message
from factorloom._tables.formats import open_table
from factorloom._tables.grid import Grid
from factorloom._tables.headers import Row, positions
from factorloom._tables.options import ReadOptions
from factorloom._tables.table import Table, name_key, select_columns
from factorloom.errors import InputError

# The column that plays each role.
ColumnRoles = dict[str, str]

NO_HEADER_ADVICE = Message("if its first line is data, pass `header=False`")

_RECBOLE_TYPE = re.compile(r":(token|float)(seq)?$")
_MAX_POSITION_DIGITS = 8

_first_batches = weakref.WeakKeyDictionary[Table, pl.DataFrame]()


class TableSchema(abc.ABC):
    """One kind of table.

    Args:
        names: The usual names of each role, the likeliest first, spelled as `role_key` spells
            them. Roles are guessed in this order.
        header_names: The names that show a row to be the header.
        distinct_roles: The roles of which no two may share a column.
    """

    def __init__(
        self,
        names: Mapping[str, Sequence[str]],
        header_names: Iterable[str],
        distinct_roles: Sequence[str],
    ) -> None:
        self.names = names
        self.header_names = frozenset(header_names)
        self.distinct_roles = distinct_roles

    @abc.abstractmethod
    def lacks_header(self, rows: list[Row], header_names: Collection[str]) -> bool:
        """Return whether the first of a file's rows is data."""

    def can_read_without_header(self, rows: list[Row]) -> bool:
        """Return whether such a file is clear enough to read without `header=False`."""
        return True

    def guess(self, table: Table, role: str, free_columns: Sequence[str]) -> str | None:
        """Return the free column that most likely plays this role, if there is one."""
        named = columns_named(self.names[role], free_columns)
        return named[0] if named else None

    def open(self, source: Any, options: ReadOptions, expected_names: Iterable[str]) -> Table:
        """Open a table. If it has no header, its columns are named 1, 2, 3 and so on."""
        expected_keys = {role_key(name) for name in expected_names if name and not name.isdecimal()}
        header_names = self.header_names | expected_keys

        def name_columns(rows: list[Row]) -> list[str] | None:
            if not self.lacks_header(rows, header_names):
                return None
            if options.header is None and not self.can_read_without_header(rows):
                role = next(iter(self.names))
                problem = f"{source} has no header that names the {role}; "
                advice = NO_HEADER_ADVICE + ", or else name the column with " + how_to_name(role)
                raise InputError(problem + advice)
            return positions(len(rows[0]))

        return open_table(source, options, needs=list(header_names), name_columns=name_columns)

    def resolve(
        self,
        table: Table,
        given: Mapping[str, str],
        expected: Mapping[str, str],
        never_guessed: Collection[str] = (),
    ) -> ColumnRoles:
        """Return the column of every role that the table has.

        `given` holds the user's names, and `expected` those of the fit. A name that matches no
        column is passed over, since it may be meant for another table; see `require_given`.
        """
        roles = self._given_roles(table, given)
        given_columns = set(roles.values())
        open_roles = [role for role in self.names if role not in roles and given.get(role) != ""]

        for role in open_roles:
            column = table.find(expected[role]) if role in expected else None
            if column and column not in given_columns:
                roles[role] = column

        for role in open_roles:
            if role in roles:
                continue
            free_columns = unused_columns(table, [*roles.values(), *never_guessed])
            column = self.guess(table, role, free_columns) if free_columns else None
            if column:
                roles[role] = column
        return {role: roles[role] for role in self.names if role in roles}

    def _given_roles(self, table: Table, given: Mapping[str, str]) -> ColumnRoles:
        roles = {}
        for role, name in given.items():
            column = find_column(table, name) if name and role in self.names else None
            if column:
                roles[role] = column
        columns = [roles[role] for role in self.distinct_roles if role in roles]
        if len(set(columns)) < len(columns):
            raise InputError(Message("`columns` gives two roles to one column of ") + table.name)
        return roles


@functools.lru_cache(maxsize=1024)
def role_key(column: str) -> str:
    """Return a column's name without case or separators, or a RecBole type such as `:float`."""
    return _RECBOLE_TYPE.sub("", name_key(column))


def columns_named(names: Sequence[str], columns: Iterable[str]) -> list[str]:
    """Return the columns that have one of these names, in the order of the names."""
    column_of_key = {role_key(column): column for column in sorted(columns)}
    return [column_of_key[name] for name in names if name in column_of_key]


def unused_columns(table: Table, used: Collection[str]) -> list[str]:
    return [column for column in table.columns if column not in used]


def find_column(table: Table, name: str) -> str | None:
    """Return the column of this name, or else the one at this position, counting from 1."""
    column = table.find(name)
    if column or not name.isdecimal() or len(name) > _MAX_POSITION_DIGITS:
        return column
    position = int(name)
    return table.columns[position - 1] if 1 <= position <= len(table.columns) else None


def first_cells(table: Table, columns: Sequence[str]) -> pl.DataFrame:
    """Return these columns of the table's first batch, for a guess that needs to see values."""
    if not isinstance(table, Grid):
        return _first_batch(table, columns)
    # Text is parsed whole, whichever columns are wanted, so one parse serves every guess.
    if table not in _first_batches:
        _first_batches[table] = _first_batch(table, table.columns)
    return select_columns(_first_batches[table], list(dict.fromkeys(columns)))


def _first_batch(table: Table, columns: Sequence[str]) -> pl.DataFrame:
    first = next(table.batches(columns), None) or table.read(columns)
    return first.cells


def is_renamed(table: Table, column: str, fitted_column: str) -> bool:
    """Return whether a later table has a role under another name than the fit's table had."""
    both_have_headers = table.has_header and not fitted_column.isdecimal()
    return both_have_headers and column != table.find(fitted_column)


def require_given(table: Table, given: Mapping[str, str], roles: Iterable[str]) -> None:
    """Refuse a name that the user gave for one of these roles, if it matches no column."""
    for role in roles:
        name = given.get(role)
        if name and not find_column(table, name):
            raise InputError(
                f"{table.name} has no column {name!r}, named for {role}; {table.describe_columns()}"
            )


def missing_role(
    table: Table, role: str, *, fitted_column: str | None = None, advice: str = ""
) -> InputError:
    """Return the error for a table that lacks a role. `advice` ends its last sentence."""
    problem = f"{table.name} has no column for the {role}"
    if fitted_column:
        problem += f" (no column {fitted_column!r}, which the model was fitted with)"
    problem += f"; {table.describe_columns()}. "
    return InputError(problem + "Name one with " + how_to_name(role) + advice)


def how_to_name(role: str, column: str = "NAME") -> Message:
    """Return the option that gives a role to a column. The empty name turns the role off."""
    return Message("`columns={example}`", example={role: column})


def describe_roles(table: Table, roles: Mapping[str, str]) -> str:
    """Return a line such as `events.csv: user = customer_id, item = sku`."""
    pairs = [f"{role} = {column}" for role, column in roles.items()]
    return f"{table.name}: {', '.join(pairs)}"


def stored_roles(roles: Any) -> ColumnRoles:
    """Check and return the roles that a model file holds."""
    if not isinstance(roles, dict) or not all(isinstance(name, str) for name in roles.values()):
        raise ValueError("a role has no column's name")
    return dict(roles)
