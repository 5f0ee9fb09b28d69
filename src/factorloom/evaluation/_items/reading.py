"""Reading item events for a test, with the same readers and rules as a fit.

This is the only part of the item tests that looks inside the item model's data.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from factorloom._items.data.dataset import ItemData, Side
from factorloom._items.data.event_rows import EventRows
from factorloom._items.data.event_tables import read_later_events
from factorloom._items.data.events import EventLog
from factorloom._items.data.features import FeatureCoder
from factorloom._items.data.feedback import net_weights
from factorloom._items.data.fit_events import read_fit_events
from factorloom._items.data.reading import read_data
from factorloom._items.data.side_tables import check_spelling
from factorloom._items.params import ItemRoles
from factorloom._items.recommender import ItemRecommender
from factorloom._recommend.reading.id_tables import listed_ids
from factorloom._recommend.recommender import fitted_of
from factorloom._runtime.messages import showing
from factorloom._tables import ReadOptions, name_key, to_numbers
from factorloom.errors import InputError
from factorloom.evaluation._items.interactions import Interactions
from factorloom.evaluation._options import TestSet


@dataclass(frozen=True, eq=False)
class EventTable:
    """A table of events: in codes, and as cells that a recommender can take."""

    name: str
    events: Interactions  # In the table's order, with its returns not yet settled.
    cells: pl.DataFrame  # A row for each event.
    columns: dict[str, str]  # The column of each role, or an empty name if it is turned off.
    context: tuple[str, ...]
    unread_columns: tuple[str, ...]

    def rows_for(self, rows: np.ndarray, roles: ItemRoles) -> pl.DataFrame:
        """Some rows, with the columns that a recommender with these roles expects."""
        keys = {name_key(name) for name in (*self.columns.values(), *roles.context)}
        used = [column for column in self.cells.columns if name_key(column) in keys]
        ignored = {name_key(name) for name in roles.ignore}
        # A fit checks that each column it is told to ignore exists, so those are there but empty.
        empty = [column for column in self.unread_columns if name_key(column) in ignored]
        table = self.cells.select(used)[rows]
        return table.with_columns(pl.lit(None, pl.String).alias(column) for column in empty)


@dataclass(frozen=True, eq=False)
class ModelData:
    """A fitted model's training events and some test events, in one set of codes."""

    train: Interactions
    test: EventTable
    is_known_user: np.ndarray
    is_in_catalogue: np.ndarray
    allow: list[str] | None  # The only items that may be listed.
    is_allowed: np.ndarray

    @classmethod
    def read(
        cls, recommender: ItemRecommender, test: TestSet, allow: Any, *, for_replay: bool
    ) -> Self:
        data = fitted_of(recommender).current_data()
        table = _read_later_table(data, test, for_replay=for_replay)
        user_ids = table.events.user_ids
        item_ids = table.events.item_ids
        is_in_catalogue = np.arange(len(item_ids)) < len(data.items)
        is_allowed = np.ones(len(item_ids), bool)
        if allow is not None:
            ids = listed_ids(allow, "item", test.reading.for_side_files(), data.roles)
            # The catalogue warns of any of them that the model does not have.
            is_allowed[: len(data.items)] = fitted_of(recommender).catalog.allowed(ids, None)
            is_allowed &= is_in_catalogue
            allow = item_ids.filter(is_allowed).to_list()
        return cls(
            train=_interactions(data.log, user_ids, item_ids),
            test=table,
            is_known_user=np.arange(len(user_ids)) < len(data.users),
            is_in_catalogue=is_in_catalogue,
            allow=allow,
            is_allowed=is_allowed,
        )


def read_events(source: Any, reading: ReadOptions, roles: ItemRoles) -> EventTable:
    """Read the events of a comparison."""
    rows, _, turned_off = read_fit_events(source, reading, roles)
    nobody = Side.empty(FeatureCoder.empty())
    return _event_table(rows, nobody, nobody, tuple(roles.context), list(turned_off))


def read_test_events(
    train: EventTable, roles: ItemRoles, test: TestSet, *, for_replay: bool
) -> EventTable:
    """Read a comparison's test file, as a model fitted on `train` would."""
    roles = replace(roles, columns=train.columns, multi={}, categorical=(), ignore=())
    with showing(False):
        data = read_data(train.cells, None, None, roles, ReadOptions())
    return _read_later_table(data, test, for_replay=for_replay)


def settle_returns(events: Interactions) -> Interactions:
    """Take returns and low ratings off their users' likes, so that no weight is negative."""
    weight = net_weights(events.user, events.item, events.weight, events.time, events.is_seen)
    return replace(events, weight=weight)


def _read_later_table(data: ItemData, test: TestSet, *, for_replay: bool) -> EventTable:
    """Users and items that the model has not seen get codes after its own."""
    columns = ItemRoles(columns=test.columns).columns
    context = tuple(data.context.columns)
    rows = read_later_events(data, test.source, test.reading, columns, context)
    name = rows.batch.table.name
    check_spelling(data.users, "user", rows.users.ids, name)
    check_spelling(data.items, "item", rows.items.ids, name)
    if for_replay and (data.log.time is None or rows.time is None):
        raise InputError(
            f"a test of the next item needs times, both in the training events and in {name}"
        )
    turned_off = [role for role, column in columns.items() if not column]
    return _event_table(rows, data.users, data.items, context, turned_off)


def _event_table(
    rows: EventRows, users: Side, items: Side, context: tuple[str, ...], turned_off: list[str]
) -> EventTable:
    users = users.including(rows.users.ids)
    items = items.including(rows.items.ids)
    events = _interactions(rows.log(users, items), users.ids, items.ids)
    table = rows.batch.table
    return EventTable(
        name=table.name,
        events=events,
        cells=_parsed_cells(rows, events, table.require(context)),
        columns=dict.fromkeys(turned_off, "") | rows.roles,
        context=tuple(table.require(context)),
        unread_columns=tuple(name for name in table.columns if name not in rows.batch.cells),
    )


def _parsed_cells(rows: EventRows, events: Interactions, context: list[str]) -> pl.DataFrame:
    """The cells with ids, numbers and times parsed, so that a part of them needs no new guess."""
    roles = rows.roles
    parsed = {
        roles["user"]: events.user_ids.gather(events.user),
        roles["item"]: events.item_ids.gather(events.item),
    }
    for role in roles.keys() & {"weight", "rating"}:
        parsed[roles[role]] = pl.Series(to_numbers(rows.batch, roles[role]), nan_to_null=True)
    # A time that is part of the context keeps its own clock.
    if "time" in roles and roles["time"] not in context:
        parsed[roles["time"]] = events.time_column()
    return rows.batch.cells.with_columns(**parsed)


def _interactions(log: EventLog, user_ids: pl.Series, item_ids: pl.Series) -> Interactions:
    return Interactions(
        user_ids=user_ids,
        item_ids=item_ids,
        has_calendar=log.has_calendar,
        user=log.user,
        item=log.item,
        weight=log.weight,
        is_seen=np.ones(len(log), bool) if log.has_had is None else log.has_had,
        time=log.time,
        source_row=np.arange(len(log)),
    )
