"""Holding later tables to the columns that a model was fitted on."""

from factorloom._poi.data.reading.roles import Roles, numbered
from factorloom._poi.data.visits import Visits
from factorloom._tables import Table, name_key
from factorloom.errors import InputError


def later_roles(table: Table, found: Roles, given: Roles, fit: Visits, *, is_update: bool) -> Roles:
    """The roles that the user gave, or else those of the fit, or else those `found` by their names.

    A column that the fit left unused gets no role by its name. A query may still use a role's own name, like `hour`.
    """
    roles = {role: found[role] for role, name in given.items() if name}
    for role, column in fitted_columns(table, found, fit).items():
        if role not in given and column not in (found[named] for named in given if given[named]):
            roles[role] = column
    taken = set(roles.values())
    unused = {name_key(column) for column in fit.columns if column not in fit.roles.values()}
    for role, column in found.items():
        if role in roles or column in taken:
            continue
        is_query_column = not is_update and name_key(column) == role
        if table.has_header and name_key(column) in unused and not is_query_column:
            continue
        if is_update and role in ("user", "place"):
            _require_same_ids(table, role, column, fit)
        roles[role] = column
    return roles


def fitted_columns(table: Table, found: Roles, fit: Visits) -> Roles:
    """The table's columns that had a role in the fit. Without a header, the table must have the fit's layout."""
    if table.has_header:
        columns = {role: table.find(name) for role, name in fit.roles.items()}
        return {role: column for role, column in columns.items() if column}
    if not fit.columns:  # Formats 1 and 2 kept only the columns that had a role.
        return dict(fit.roles) if set(fit.roles.values()) <= set(table.columns) else {}
    if len(table.columns) != len(fit.columns):
        return {}
    at_same_position = dict(zip(fit.columns, table.columns, strict=True))
    columns_of_fit = {role: at_same_position[name] for role, name in fit.roles.items()}
    has_same_layout = found.get("time") in (None, columns_of_fit.get("time"))
    return columns_of_fit if has_same_layout else {}


def missing_fit_column(table: Table, role: str, fit: Visits) -> InputError:
    of_fit = (
        f", which the model was fitted with as {fit.roles[role]!r}" if role in fit.roles else ""
    )
    return InputError(
        f"{table.name} has no column for the {role}{of_fit}; {table.describe_columns()}. "
        f"Name one with `columns={{{role!r}: 'NAME'}}`"
    )


def _require_same_ids(table: Table, role: str, column: str, fit: Visits) -> None:
    """`visitor_id` cannot stand in for `customer_id`: its ids would all be taken for new users."""
    if role not in fit.roles or not table.has_header or fit.roles[role] in numbered(100):
        return
    old, new = name_key(fit.roles[role]), name_key(column)
    if role not in (old, new) and old.removesuffix("id") != new.removesuffix("id"):
        raise missing_fit_column(table, role, fit)
