"""What a kind of recommender provides, so that a server can feed it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from factorloom._recommend.fitted import FittedRecommender
from factorloom._recommend.live.changes import Changes
from factorloom._recommend.live.store import Row
from factorloom._runtime.messages import warn
from factorloom._tables import Table, name_key, open_table, text_of
from factorloom.errors import InputError


class LiveModel(ABC):
    """Checks rows before they are stored, and applies them once they have been.

    Any thread may check. One thread applies, and the result must not depend on how the changes
    were cut into stretches, or workers would disagree.
    """

    fitted: FittedRecommender[Any]

    @abstractmethod
    def check_events(self, rows: Sequence[Row], now: float) -> list[Row]:
        """Refuse the events, or return them as they are stored, with `user` and plain values."""

    @abstractmethod
    def add_events(self, events: Sequence[Row]) -> None:
        """Count stored events. Skip only those that the model's own file holds."""

    def check_catalog(self, rows: Sequence[Row]) -> list[Row]:
        """Refuse the catalogue's rows, or return them as they are stored."""
        noun = self.fitted.catalog.kind.noun
        rows = with_role_names(rows, self._catalog_roles())
        require_ids(rows, [noun], f"{noun}s")
        self._check_catalog_table(table_of(rows, f"{noun}s"))
        return rows

    @abstractmethod
    def _catalog_roles(self) -> Mapping[str, str]:
        """Return the column that the fit had for each role of a catalogue's row."""

    @abstractmethod
    def _check_catalog_table(self, table: Table) -> None:
        """Refuse a table that `change_catalog` would."""

    @abstractmethod
    def change_catalog(self, rows: Sequence[Row]) -> None:
        """Apply stored rows of the catalogue."""

    def rows_outlasting(self, user: str) -> list[Row]:
        """Return catalogue rows that must be stored with a user's deletion."""
        return []

    def delete_users(self, changes: Changes) -> None:
        users = np.flatnonzero(changes.are_deleted(self.fitted.catalog.users.to_list()))
        if len(users):
            with self.fitted.changing:
                self.fitted.forget(users, threads=1)


def with_role_names(rows: Sequence[Row], fit_columns: Mapping[str, str]) -> list[Row]:
    """Return copies of the rows, in which a column of the fit goes by the name of its role."""
    roles = {name_key(column): role for role, column in fit_columns.items()}
    roles |= {role: role for role in fit_columns}
    names = {key: roles.get(name_key(key), key) for key in set().union(*rows)}
    return [{names[key]: value for key, value in row.items()} for row in rows]


def require_ids(rows: Sequence[Row], roles: Sequence[str], name: str) -> None:
    """Turn these cells into text, in place, and refuse a row that lacks one."""
    for number, row in enumerate(rows):
        for role in roles:
            value = row.get(role)
            row[role] = None if isinstance(value, bool | list) else text_of(value)
            if row[role] is None:
                raise InputError(f"{name}[{number}]: give its {role!r}, as text or a number")


def warn_of_unused_keys(rows: Sequence[Row], used: Sequence[str]) -> None:
    unused = sorted(set().union(*rows).difference(used))
    if unused:
        warn(f"ignored {', '.join(map(repr, unused[:10]))}, which the model was fitted without")


def table_of(rows: Any, name: str) -> Table:
    """Open rows in memory, under a name for messages."""
    table = open_table(rows)
    table.name = name
    return table
