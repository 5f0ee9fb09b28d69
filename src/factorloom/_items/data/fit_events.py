"""Read the events of a fit, and settle the rules by which later events will be read."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from factorloom._items.data.event_cells import EventCells
from factorloom._items.data.event_rows import EventRows, read_usable_cells, weigh_events
from factorloom._items.data.event_types import EventTypes
from factorloom._items.data.feedback import FeedbackRules
from factorloom._items.data.ratings import RatingRule
from factorloom._items.data.schemas import EVENT_TABLE
from factorloom._items.data.times import are_after
from factorloom._items.params import ItemRoles
from factorloom._recommend.live.changes import Changes
from factorloom._runtime.messages import notice, warn
from factorloom._runtime.wording import Message
from factorloom._tables import ReadOptions, Table
from factorloom._tables.roles import ColumnRoles, how_to_name, require_given
from factorloom.errors import InputError

_MIN_LIKED_SHARE = 0.05  # If fewer ratings are likes, their scale was probably misjudged.
_LONGEST_ORDER_SECONDS = 7 * 86_400
_MAX_SHARE_OF_LATE_EVENTS = 0.2


class FitEvents(NamedTuple):
    rows: EventRows
    rules: FeedbackRules
    turned_off: tuple[str, ...]  # The roles that later tables must not be searched for.


def read_fit_events(
    source: Any, options: ReadOptions, asked: ItemRoles, stored: Changes | None = None
) -> FitEvents:
    """Read the table of events that a model is fitted on, without any user deleted in `stored`."""
    table, found_roles = EVENT_TABLE.open_roles(source, options, asked.columns)
    require_given(table, asked.columns, EVENT_TABLE.names)
    roles = _without_claimed_columns(table, found_roles, asked)
    _require_columns_for_options(table, roles, asked)

    cells, dropped = read_usable_cells(table, roles, asked.context)
    if stored and stored.has_deletions:
        cells = cells.filter(~stored.are_deleted(cells.users.ids)[cells.users.codes])
    if not len(cells):
        raise InputError(f"{table.name} has no event with a user and an item")
    if "order" not in asked.columns:
        cells = _without_doubtful_orders(cells)
    if asked.until is not None:
        cells = _up_to(cells, asked.until)

    rules = FeedbackRules(_rating_rule(cells, asked), _event_weights(cells, asked))
    rows = weigh_events(cells, rules, dropped)
    if rows.time is None:
        rows = replace(rows, time=rows.order_ranks)
    if rows.weights.has_had is not None and not rows.weights.has_had.any():
        rules = replace(rules, views_only=True)
        rows = replace(rows, weights=rows.weights._replace(has_had=None))

    turned_off = [role for role, column in asked.columns.items() if not column]
    turned_off += [role for role in found_roles if role not in cells.roles]
    return FitEvents(rows, rules, tuple(turned_off))


def _without_claimed_columns(table: Table, roles: ColumnRoles, asked: ItemRoles) -> ColumnRoles:
    """A column in `context` or `ignore` is not guessed to be the order or the type of event."""
    claimed = {table.find(name) for name in (*asked.context, *asked.ignore)}
    kept = dict(roles)
    for role in ("order", "event"):
        if role in roles and role not in asked.columns and roles[role] in claimed:
            del kept[role]
    return kept


def _require_columns_for_options(table: Table, roles: ColumnRoles, asked: ItemRoles) -> None:
    if asked.min_rating is not None and "rating" not in roles:
        problem = Message("{table.name} has no ratings for `min_rating`", table=table)
        raise InputError(problem + "; name them with " + how_to_name("rating"))
    if asked.event and "event" not in roles:
        problem = Message("{table.name} has no types of event for `event`", table=table)
        raise InputError(problem + "; name their column with " + how_to_name("event"))


def _without_doubtful_orders(cells: EventCells) -> EventCells:
    """Give up a guessed order column if its events lie weeks apart, as no basket's do."""
    written = cells.written_times
    if cells.orders is None or written is None or not written.has_calendar:
        return cells
    is_late = written.values - cells.times > _LONGEST_ORDER_SECONDS
    if is_late.mean() <= _MAX_SHARE_OF_LATE_EVENTS:
        return cells
    roles = dict(cells.roles)
    column = roles.pop("order")
    problem = (
        f"{cells.batch.table.name}: events with one value of {column!r} lie weeks apart, "
        "so they are not taken to be one order; "
    )
    warn(problem + how_to_name("order", column) + " makes them one")
    return EventCells(cells.batch, roles)


def _up_to(cells: EventCells, until: str) -> EventCells:
    """Keep the events up to the end of a day, or up to a time. Those with no time are kept."""
    table = cells.batch.table
    if cells.written_times is None or cells.times is None:
        problem = Message("{table.name} has no times for `until`", table=table)
        raise InputError(problem + "; name their column with " + how_to_name("time"))
    order_times = cells.written_times._replace(values=cells.times)
    is_too_late = are_after(order_times, until, table.options.date_order)
    if is_too_late.all():
        raise InputError(
            Message(
                "{table.name} has no event up to {until}; change `until`", table=table, until=until
            )
        )
    notice(f"{table.name}: left out {is_too_late.sum():,} event(s) after {until}")
    return cells.filter(~is_too_late)


def _rating_rule(cells: EventCells, asked: ItemRoles) -> RatingRule | None:
    """Return the user's threshold, or else the one that the scale of the ratings suggests."""
    if asked.min_rating is not None:
        return RatingRule(asked.min_rating)
    rule = None if cells.ratings is None else RatingRule.from_scale(cells.ratings)
    if rule is None or cells.ratings is None:
        return None
    facts = {"table": cells.batch.table, "column": cells.roles["rating"], "rule": rule}
    if np.mean(~rule.is_low(cells.ratings)) < _MIN_LIKED_SHARE:
        raise InputError(
            Message(
                "{table.name}: few values of {column!r} reach {rule.min_rating:g}, so its scale is "
                "unclear. Pass the least rating of a liked item as `min_rating`, "
                "or {turn_off} to use none",
                turn_off=how_to_name("rating", ""),
                **facts,
            )
        )
    notice(
        Message(
            "{table.name}: by its scale, a {column!r} under {rule.min_rating:g} counts as seen, "
            "not liked; `min_rating` changes this at a fit",
            **facts,
        )
    )
    return rule


def _event_weights(cells: EventCells, asked: ItemRoles) -> dict[str, float]:
    """Return the weights that the user gave, and those of the usual types in the table."""
    if cells.event_types is None:
        return {}
    known_types = EventTypes(asked.event)
    weights = {}
    for name in sorted(cells.event_types.ids.unique()):
        event_type = known_types.find(name)
        if event_type is not None:
            weights[name] = event_type.weight
    if weights:
        listed = ", ".join(f"{name} = {weight:g}" for name, weight in weights.items())
        notice(
            Message(
                "{table.name}: the types of event weigh {listed}; `event` changes this",
                table=cells.batch.table,
                listed=listed,
            )
        )
    return dict(asked.event) | weights
