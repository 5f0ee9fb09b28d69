"""Read the tables of a fit: the events, and perhaps the items and the users."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import polars as pl

from factorloom._items.data.dataset import ItemData, Side
from factorloom._items.data.event_rows import EventRows
from factorloom._items.data.features import FeatureCoder
from factorloom._items.data.fit_events import read_fit_events
from factorloom._items.data.schemas import EVENT_TABLE, ID_ROLES
from factorloom._items.data.side_tables import (
    SideRows,
    catalog_columns,
    check_overlap,
    learn_side,
    read_side,
    side_options,
)
from factorloom._items.data.stored import with_stored_changes
from factorloom._items.params import ItemRoles
from factorloom._recommend.columns import CatalogColumns
from factorloom._recommend.live.changes import Changes
from factorloom._runtime.messages import warn
from factorloom._runtime.wording import Message
from factorloom._storage import TakenBatches
from factorloom._tables import ReadOptions, Table
from factorloom.errors import InputError

_NAMES_SHOWN = 10


class FitTables(NamedTuple):
    data: ItemData
    columns: CatalogColumns


def read_data(
    events: Any, items: Any, users: Any, asked: ItemRoles, options: ReadOptions
) -> ItemData:
    """Return the data of `read_tables`, for a caller that applies no rules."""
    return read_tables(events, items, users, asked, options).data


def read_tables(
    events: Any,
    items: Any,
    users: Any,
    asked: ItemRoles,
    options: ReadOptions,
    stored: Changes | None = None,
) -> FitTables:
    """Read a fit's tables, and add what a server has stored.

    `options` apply to the events, and where they can to the other two tables.
    """
    if items is not None or users is not None:
        options = options.beside_side_files()
        events = EVENT_TABLE.open_if_it_has_header(events, options, asked.columns)
    rows, rules, turned_off = read_fit_events(events, options, asked, stored)
    user_rows = _read_side("user", users, rows, asked, options)
    if user_rows and stored:
        is_kept = ~stored.are_deleted(user_rows.ids)
        user_rows = SideRows(
            user_rows.batch.filter(is_kept), user_rows.roles, user_rows.ids.filter(is_kept)
        )
    item_rows = _read_side("item", items, rows, asked, options)
    user_side = _learn_side("user", user_rows, rows.users.ids, asked)
    item_side = _learn_side("item", item_rows, rows.items.ids, asked)
    tables = [read.batch.table for read in (rows, user_rows, item_rows) if read is not None]
    _require_named_columns(tables, asked, has_names="name" in item_side.roles)

    context = _learn_context(rows, asked)
    log = rows.log(user_side, item_side)
    if context.size:
        log = replace(log, context=context.rows(rows.batch))
    log = log.ordered().netted()
    if not log.weight.any():
        advice = "" if asked.min_rating is None else Message("; lower `min_rating`")
        raise InputError(f"{rows.batch.table.name} has no event that counts as liked" + advice)
    _warn_of_unused_columns(rows, asked)
    data = ItemData(
        users=user_side,
        items=item_side,
        log=log,
        context=context,
        roles=rows.roles,
        turned_off=turned_off,
        feedback=replace(rules, default_weight=log.usual_weight),
        dropped=rows.dropped,
        returns=rows.weights.count_returns(),
        batches=TakenBatches().including(rows.digest),
    )
    columns = catalog_columns(item_side, item_rows) if item_rows else CatalogColumns()
    if stored:
        data, columns = with_stored_changes(data, columns, stored)
    return FitTables(data, columns)


def _read_side(
    role: str, source: Any, events: EventRows, asked: ItemRoles, options: ReadOptions
) -> SideRows | None:
    if source is None:
        return None
    given = {**asked.columns, role: events.roles[role]}
    return read_side(role, source, given, {}, side_options(options))


def _learn_side(role: str, rows: SideRows | None, event_ids: pl.Series, asked: ItemRoles) -> Side:
    """Return the users or the items, both of their table and of the events."""
    if rows is None:
        return Side.empty(FeatureCoder.empty()).including(event_ids)
    side = learn_side(role, rows, asked)
    check_overlap(side, role, event_ids, rows.batch.table.name)
    return side.including(event_ids)


def _require_named_columns(tables: Sequence[Table], asked: ItemRoles, has_names: bool) -> None:
    """Refuse a column that no table has. In `ignore`, `name` stands for the items' names."""
    ignored = [name for name in asked.ignore if not (name == "name" and has_names)]
    for name in (*asked.multi, *asked.categorical, *ignored):
        if not any(table.find(name) for table in tables):
            last = tables[-1]
            raise InputError(
                f"no table has a column {name!r}; in {last.name}, {last.describe_columns()}"
            )


def _learn_context(rows: EventRows, asked: ItemRoles) -> FeatureCoder:
    columns = rows.batch.table.require(asked.context)
    for role in ID_ROLES:
        if rows.roles[role] in columns:
            raise InputError(
                Message(
                    "column {column!r} holds ids, so it cannot be in `context` too",
                    column=rows.roles[role],
                )
            )
    dates = [column for column in columns if column == rows.roles.get("time")]
    return FeatureCoder.learn(rows.batch, columns, asked, dates=dates)


def _warn_of_unused_columns(rows: EventRows, asked: ItemRoles) -> None:
    table = rows.batch.table
    accounted_for = {*rows.batch.cells.columns, *map(table.find, asked.ignore)}
    unused = [repr(column) for column in table.columns if column not in accounted_for]
    if unused:
        warn(
            Message(
                "{table.name}: no use is made of {names}. `columns` and `context` give a column a "
                "role, and `ignore` leaves it out with no warning",
                table=table,
                names=", ".join(unused[:_NAMES_SHOWN]),
            )
        )
