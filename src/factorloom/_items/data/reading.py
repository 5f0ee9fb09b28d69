"""From the tables of events, items and users to `ItemData`."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from factorloom._items.data.columns import keeping_header
from factorloom._items.data.dataset import ItemData, Side
from factorloom._items.data.event_tables import (
    ID_ROLES,
    EventRows,
    read_first_events,
    read_later_events,
)
from factorloom._items.data.features import FeatureCoder
from factorloom._items.data.feedback import is_return
from factorloom._items.data.side_tables import (
    check_overlap,
    check_spelling,
    learn_side,
    update_side,
)
from factorloom._items.params import ItemRoles
from factorloom._runtime.messages import warn
from factorloom._storage import TakenBatches
from factorloom._tables import ReadOptions
from factorloom.errors import InputError

_NAMES_SHOWN = 10


def read_data(
    events: Any, items: Any, users: Any, asked: ItemRoles, options: ReadOptions
) -> ItemData:
    """`options` are for the events, and as far as they can be for the other two."""
    if items is not None or users is not None:
        options = options.beside_side_files()
        events = keeping_header(events, options, asked.columns, ID_ROLES)
    rows = read_first_events(events, options, asked)
    sides, tables = {}, [rows.batch.table]
    for role, source, (_, ids) in (("user", users, rows.users), ("item", items, rows.items)):
        side = Side.empty(FeatureCoder.empty())
        if source is not None:
            side, table = learn_side(role, source, asked, rows.roles[role], _side_options(options))
            tables.append(table)
            check_overlap(side, role, ids, table.name)
        sides[role] = side.including(ids)
    for name in (*asked.multi, *asked.categorical, *asked.ignore):
        if not any(each.find(name) for each in tables):
            raise InputError(
                f"no table has a column {name!r}; in {tables[-1].name}, {tables[-1].describe_columns()}"
            )

    context = _learn_context(rows, asked)
    log = rows.log(sides["user"], sides["item"]).netted()
    if not log.weight.any():
        advice = "" if asked.min_rating is None else "; lower `min_rating`"
        raise InputError(f"{rows.batch.table.name} has no event that counts as liked{advice}")
    if context.size:
        log = replace(log, context=context.rows(rows.batch))
    _warn_of_unused_columns(rows, asked)
    return ItemData(
        users=sides["user"],
        items=sides["item"],
        log=log.ordered(),
        context=context,
        roles=rows.roles,
        turned_off=tuple(role for role, column in asked.columns.items() if not column),
        rating_rule=rows.rating_rule,
        dropped=rows.dropped,
        returns=int(is_return(rows.weight).sum()),
        batches=TakenBatches().including(rows.digest),
    )


def extended(
    data: ItemData,
    events: Any,
    items: Any,
    users: Any,
    given: Mapping[str, str],
    options: ReadOptions,
) -> tuple[ItemData, np.ndarray]:
    """The data with more events and new or replaced features; and the codes of the items that these touch."""
    sides = {"user": data.users, "item": data.items}
    touched = [pl.Series(dtype=pl.String)]
    side_options = options if events is None else _side_options(options)
    for role, source in (("user", users), ("item", items)):
        if source is None:
            continue
        id_column = {role: data.roles[role]} if role not in sides[role].roles else {}
        columns = dict.fromkeys(data.turned_off, "") | id_column | dict(given)
        sides[role], ids = update_side(sides[role], role, source, columns, side_options)
        if role == "item":
            touched.append(ids)

    log = replace(data.log, shape=(len(sides["user"]), len(sides["item"])))
    grown = replace(data, users=sides["user"], items=sides["item"], log=log)
    if events is not None:
        is_file = isinstance(events, str | os.PathLike)
        if items is not None or users is not None:
            options = options.beside_side_files()
            events = keeping_header(events, options, {**data.roles, **given}, ID_ROLES)
        rows = read_later_events(data, events, options, given)
        # In a running program, one user's events with no times are what they have just done, perhaps once more.
        has_just_happened = not is_file and rows.time is None and len(rows.users[1]) == 1
        if has_just_happened or not len(rows.weight):
            grown = _with_events(grown, rows)
        elif not data.batches.is_repeat(rows.digest, rows.batch.table.name):
            grown = replace(_with_events(grown, rows), batches=data.batches.including(rows.digest))
        if len(grown.log) > len(data.log):
            touched.append(rows.items[1])
    return grown, np.unique(grown.items.codes(pl.concat(touched)))


def _with_events(data: ItemData, rows: EventRows) -> ItemData:
    check_spelling(data.users, "user", rows.users[1], rows.batch.table.name)
    check_spelling(data.items, "item", rows.items[1], rows.batch.table.name)
    users = data.users.including(rows.users[1])
    items = data.items.including(rows.items[1])
    log = data.log.followed_by(rows.log(users, items)).netted()
    return replace(
        data,
        users=users,
        items=items,
        log=log,
        returns=data.returns + int(is_return(rows.weight).sum()),
    )


def _side_options(options: ReadOptions) -> ReadOptions:
    """`header=False` reaches the tables of items and users too."""
    return replace(options.for_side_files(), header=False if options.header is False else None)


def _learn_context(rows: EventRows, asked: ItemRoles) -> FeatureCoder:
    columns = rows.batch.table.require(asked.context)
    for role in ID_ROLES:
        if rows.roles[role] in columns:
            raise InputError(
                f"column {rows.roles[role]!r} holds ids, so it cannot be in `context` too"
            )
    dates = [column for column in columns if column == rows.roles.get("time")]
    return FeatureCoder.learn(rows.batch, columns, asked, dates)


def _warn_of_unused_columns(rows: EventRows, asked: ItemRoles) -> None:
    table = rows.batch.table
    accounted_for = {*rows.batch.cells.columns, *map(table.find, asked.ignore)}
    unused = [repr(column) for column in table.columns if column not in accounted_for]
    if unused:
        warn(
            f"{table.name}: no use is made of {', '.join(unused[:_NAMES_SHOWN])}. "
            "`columns` and `context` give a column a role, and `ignore` leaves it out with no warning"
        )
