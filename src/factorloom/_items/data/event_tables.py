"""Read events for a fitted model: those of an update or a test, and one user's history.

They are held to the fit's columns and weighed by the fit's rules. Nothing here looks at the
stored events, so the cost depends only on the rows that are read.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from factorloom._items.data.dataset import ItemData
from factorloom._items.data.event_cells import EventCells
from factorloom._items.data.event_rows import EventRows, read_usable_cells, weigh_events
from factorloom._items.data.feedback import net_weights
from factorloom._items.data.schemas import EVENT_TABLE, HISTORY_TABLE
from factorloom._recommend.reading.cells import required_ids
from factorloom._recommend.reading.guesses import is_session
from factorloom._runtime.messages import warn
from factorloom._runtime.wording import Message
from factorloom._tables import ReadOptions, Table, to_text
from factorloom._tables.roles import (
    ColumnRoles,
    how_to_name,
    is_renamed,
    missing_role,
    require_given,
)
from factorloom.errors import InputError


class History(NamedTuple):
    """One user's events, in the order in which they were given. The weights are netted."""

    ids: pl.Series
    weight: np.ndarray
    time: np.ndarray | None
    has_had: np.ndarray | None


def read_later_events(
    data: ItemData,
    source: Any,
    options: ReadOptions,
    given: Mapping[str, str],
    context: Sequence[str] = (),
) -> EventRows:
    """Read events that need the fit's weight, rating and type, unless `given` turns those off."""
    unused_roles = [role for role in ("time", "order") if role not in data.roles]
    given = dict.fromkeys([*data.turned_off, *unused_roles], "") | dict(given)
    table, roles = EVENT_TABLE.open_roles(source, options, given, data.roles)
    require_given(table, given, EVENT_TABLE.names)
    _require_fit_columns(data, table, roles, given)
    roles = _without_unscaled_ratings(data, table, roles, given)
    roles = _without_new_feedback(data, table, roles, given)
    cells, dropped = read_usable_cells(table, roles, context, _fit_has_calendar(data))
    return weigh_events(cells, data.feedback, dropped)


def read_history(data: ItemData, source: Any, options: ReadOptions) -> History:
    """Read a table of one user's events. Only the item's column is required."""
    given = dict.fromkeys(data.turned_off, "")
    fitted = {role: column for role, column in data.roles.items() if not column.isdecimal()}
    if "event" not in data.roles:
        given["event"] = ""
    table, roles = HISTORY_TABLE.open_roles(source, options, given, fitted)
    roles = _without_unscaled_ratings(data, table, roles, given)
    cells = EventCells(table.read(list(roles.values())), roles, _fit_has_calendar(data))
    if "user" in roles and len(cells.users.ids) > 1:
        raise InputError(
            Message(
                "{table.name} holds several users' events, and `history` is one user's", table=table
            )
        )
    if "event" in roles:
        required_ids(cells.batch, roles["event"])

    ids = required_ids(cells.batch, roles["item"])
    weight, has_had = data.feedback.weigh(cells)
    items = cells.items.distinct_codes()
    weight = net_weights(np.zeros_like(items), items, weight, cells.times, has_had)
    return History(ids, weight, cells.times, has_had)


def _fit_has_calendar(data: ItemData) -> bool | None:
    """Return None if the fit read no time column, and so says nothing about a later one."""
    had_times = "time" in data.roles and data.log.time is not None
    return data.log.has_calendar if had_times else None


def _require_fit_columns(
    data: ItemData, table: Table, roles: ColumnRoles, given: Mapping[str, str]
) -> None:
    """Refuse a table that lacks a column by which the fit told users apart or weighed events."""
    needed = ["user", "weight", "event"]
    if data.feedback.rating_rule is not None:
        needed.append("rating")
    for role in needed:
        if role not in data.roles or role in given:
            continue
        fitted_column = data.roles[role]
        if role in roles and _can_stand_in(table, role, roles[role], fitted_column):
            continue
        advice = "" if role == "user" else ", or do without by " + how_to_name(role, "")
        raise missing_role(table, role, fitted_column=fitted_column, advice=advice)


def _can_stand_in(table: Table, role: str, column: str, fitted_column: str) -> bool:
    """A session is not a person, and a renamed weight or rating might be in other units."""
    if role == "user":
        return is_session(fitted_column) or not is_session(column)
    return role == "event" or not is_renamed(table, column, fitted_column)


def _without_unscaled_ratings(
    data: ItemData, table: Table, roles: ColumnRoles, given: Mapping[str, str]
) -> ColumnRoles:
    """Refuse ratings if the fit had none, since low ones would count as likes.

    Only a fit can tell the scale of the ratings: a later batch may hold nothing but 1 star.
    """
    if "rating" not in roles or data.feedback.rating_rule is not None:
        return roles
    kept = dict(roles)
    column = kept.pop("rating")
    if to_text(table.read([column]).cells[column]).is_null().all():
        return kept
    subject = f"{table.name}: column {column!r}"
    reason = Message(
        "as the model was fitted with no scale of ratings; "
        "fit again with the ratings, and perhaps `min_rating`"
    )
    if data.may_have_ignored_ratings and "rating" not in given:
        warn(f"{subject} is ignored and every row counts as a like, " + reason)
        return kept
    advice = Message(
        ". To count every row as a like, leave the column out, or fit or update with {turn_off}",
        turn_off=how_to_name("rating", ""),
    )
    raise InputError(f"{subject} cannot be used, " + reason + advice)


def _without_new_feedback(
    data: ItemData, table: Table, roles: ColumnRoles, given: Mapping[str, str]
) -> ColumnRoles:
    """Ignore weights and types of event that the fit did not have, unless the user asks."""
    kept = dict(roles)
    for role, plural in (("weight", "weights"), ("event", "types of event")):
        if role in roles and role not in data.roles and role not in given:
            column = kept.pop(role)
            problem = (
                f"{table.name}: column {column!r} is ignored, "
                f"as the model was fitted with no {plural}; "
            )
            warn(problem + how_to_name(role, column) + " uses it")
    return kept
