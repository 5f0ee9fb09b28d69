"""Hold the tables that reach a fitted model to the columns that it was fitted on."""

from typing import Any, NamedTuple

from factorloom._poi.data.reading.roles import PlaceSchema
from factorloom._poi.data.visits import Visits
from factorloom._tables import ReadOptions, Table
from factorloom._tables.roles import (
    ColumnRoles,
    is_renamed,
    missing_role,
    require_given,
    role_key,
)


class LaterTable(NamedTuple):
    table: Table
    roles: ColumnRoles
    fitted_roles: ColumnRoles  # The columns of this table that had a role in the fit.


def open_later_table(
    schema: PlaceSchema,
    source: Any,
    options: ReadOptions,
    given: ColumnRoles,
    fit: Visits,
    *,
    for_update: bool,
) -> LaterTable:
    """Open a table. Its roles are the user's, or else the fit's, or else guesses."""
    table = schema.open(source, options, given.values())
    require_given(table, given, given)
    guessed = schema.roles_by_values(table)
    fitted = _fitted_roles(table, guessed, fit)
    expected = {role: name for role, name in guessed.items() if name not in fitted.values()}
    expected.update(fitted)

    # A column that the fit left unused stays unused, unless a query uses a role's own name.
    unused_keys = {role_key(column) for column in fit.columns if column not in fit.roles.values()}
    if not for_update:
        unused_keys -= set(schema.names)
    never_guessed = [column for column in table.columns if role_key(column) in unused_keys]
    roles = schema.resolve(table, given, expected, never_guessed if table.has_header else ())

    if for_update:
        for role in ("user", "place"):
            if role in roles and role in fit.roles and role not in given:
                _require_same_ids(table, role, roles[role], fit.roles[role])
    return LaterTable(table, roles, fitted)


def _fitted_roles(table: Table, guessed: ColumnRoles, fit: Visits) -> ColumnRoles:
    """Find the fit's columns by name. With no header, the table must have the fit's layout."""
    if table.has_header:
        found = {role: table.find(name) for role, name in fit.roles.items()}
        return {role: column for role, column in found.items() if column}
    if not fit.columns:  # An old model file names only the columns that had a role.
        return dict(fit.roles) if set(fit.roles.values()) <= set(table.columns) else {}
    if len(table.columns) != len(fit.columns):
        return {}
    at_same_position = dict(zip(fit.columns, table.columns, strict=True))
    fitted = {role: at_same_position[name] for role, name in fit.roles.items()}
    has_same_layout = guessed.get("time") in (None, fitted.get("time"))
    return fitted if has_same_layout else {}


def _require_same_ids(table: Table, role: str, column: str, fitted_column: str) -> None:
    """`visitor_id` cannot stand in for `customer_id`: all its ids would be taken for new users."""
    if not is_renamed(table, column, fitted_column):
        return
    old_key = role_key(fitted_column)
    new_key = role_key(column)
    if role not in (old_key, new_key) and old_key.removesuffix("id") != new_key.removesuffix("id"):
        raise missing_role(table, role, fitted_column=fitted_column)
