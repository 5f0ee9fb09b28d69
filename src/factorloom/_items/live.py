"""An item model that a server feeds."""

import math
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import cached_property

import numpy as np

from factorloom._items.data import stored
from factorloom._items.data.event_cells import EventCells
from factorloom._items.fitted import FittedItems
from factorloom._recommend.live.changes import Changes
from factorloom._recommend.live.model import (
    LiveModel,
    require_ids,
    table_of,
    warn_of_unused_keys,
    with_role_names,
)
from factorloom._recommend.live.store import Row
from factorloom._recommend.stray_dates import plausible_span
from factorloom._tables import Table, name_key, text_of
from factorloom.errors import InputError

_TEXT_ROLES = ("user", "item", "event", "order")
_LAST_POSITION = 2.0**63  # Of a time that is no date.


def live_items(fitted: FittedItems) -> "LiveItems":
    return LiveItems(fitted) if fitted.lets_events_wait else RebuiltLiveItems(fitted)


class LiveItems(LiveModel):
    """Its second stage counts each event as it comes."""

    fitted: FittedItems

    def __init__(self, fitted: FittedItems) -> None:
        self.fitted = fitted

    def check_events(self, rows: Sequence[Row], now: float) -> list[Row]:
        data = self.fitted.model.data
        roles = [role for role in stored.EVENT_ROLES if role in data.roles]
        context = data.context.columns
        rows = with_role_names(rows, {column: column for column in context} | data.roles)
        require_ids(rows, [role for role in ("user", "item", "event") if role in roles], "events")
        has_ratings = any(row.get("rating") is not None for row in rows)
        if has_ratings and data.feedback.rating_rule is None and "rating" not in data.turned_off:
            raise InputError("events: the model was fitted with no ratings, so it takes none")
        warn_of_unused_keys(rows, [*roles, *context, "time"])
        if "weight" in roles and "event" not in roles:  # An empty weight would mean a view.
            rows = [{"weight": data.feedback.default_weight} | row for row in rows]

        used = [role for role in roles if any(role in row for row in rows)]
        table = table_of({role: [row.get(role) for row in rows] for role in used}, "events")
        read = stored.read_role_table(data, table)
        self._refuse_stray_times(rows, read.time)
        cells = EventCells(read.batch, read.roles)
        numbers = {"time": read.time, "weight": cells.quantities, "rating": cells.ratings}
        events = []
        for position, row in enumerate(rows):
            event: Row = {role: text_of(row.get(role)) for role in _TEXT_ROLES if role in used}
            for role, values in numbers.items():
                if values is not None and not math.isnan(values[position]):
                    event[role] = float(values[position])
            events.append(event | {"received": now})
        if context:
            self._add_context(events, rows, now)
        return events

    def _refuse_stray_times(self, rows: Sequence[Row], times: np.ndarray | None) -> None:
        if times is None:
            return
        earliest, latest = -_LAST_POSITION, _LAST_POSITION
        if self.fitted.model.data.log.has_calendar:
            earliest, latest = plausible_span(self._latest_time)
        for number in np.flatnonzero((times < earliest) | (times > latest)).tolist():
            time = rows[number].get("time")
            raise InputError(
                f"events[{number}]: its time, {time!r:.40}, is far from all the others"
            )

    @cached_property
    def _latest_time(self) -> float:
        """A few wrong dates in the fit must not move it."""
        times = self.fitted.model.data.log.time
        assert times is not None
        return float(np.nanquantile(times, 0.99))

    def _add_context(self, events: list[Row], rows: Sequence[Row], now: float) -> None:
        """Keep each event's context for the next fit. Cells that it could not read are refused."""
        data = self.fitted.model.data
        stamp = datetime.fromtimestamp(now, UTC).isoformat()
        for event, row in zip(events, rows, strict=True):
            cells = row | {data.roles.get("time", ""): row.get("time") or stamp}
            event["context"] = {column: cells.get(column) for column in data.context.columns}
        data.context.rows(table_of([event["context"] for event in events], "events").read())

    def add_events(self, events: Sequence[Row]) -> None:
        with self.fitted.changing:
            self.fitted.take_stored(stored.read_stored_events(self.fitted.model.data, events))

    def check_catalog(self, rows: Sequence[Row]) -> list[Row]:
        """A `name` goes under the fit's own column, whose words are features."""
        column = self.fitted.model.data.items.roles.get("name", "name")
        names = {key: column for key in set().union(*rows) if name_key(key) == "name"}
        return super().check_catalog(
            [{names.get(key, key): value for key, value in row.items()} for row in rows]
        )

    def _catalog_roles(self) -> Mapping[str, str]:
        data = self.fitted.model.data
        return {"item": data.items.roles.get("item", data.roles["item"])}

    def _check_catalog_table(self, table: Table) -> None:
        stored.merge_item_tables(self.fitted.model.data, self.fitted.catalog.columns, [table])

    def change_catalog(self, rows: Sequence[Row]) -> None:
        _change_catalog(self.fitted, rows)


class RebuiltLiveItems(LiveItems):
    """With no second stage, each change makes the first stage anew from that of the fit."""

    def __init__(self, fitted: FittedItems) -> None:
        super().__init__(fitted)
        self._base = LiveItems(fitted.with_stored(None))
        self._events: list[Row] = []

    def add_events(self, events: Sequence[Row]) -> None:
        self._rebuild([*self._events, *events])

    def change_catalog(self, rows: Sequence[Row]) -> None:
        base = self._base.fitted
        first_stage = base.model
        _change_catalog(base, rows)
        with self.fitted.lock.write_lock():
            self.fitted.catalog.set_columns(base.catalog.columns)
        if base.model is not first_stage:
            self._rebuild(self._events)

    def delete_users(self, changes: Changes) -> None:
        self._base.delete_users(changes)
        is_deleted = changes.are_deleted(event["user"] for event in self._events)
        self._rebuild(
            [event for event, gone in zip(self._events, is_deleted, strict=True) if not gone]
        )

    def _rebuild(self, events: list[Row]) -> None:
        base = self._base.fitted
        rows = stored.read_stored_events(base.model.data, events) if events else None
        with self.fitted.changing:
            self.fitted.become(base.with_stored(rows))
        self._events = events


def _change_catalog(fitted: FittedItems, rows: Sequence[Row]) -> None:
    with fitted.changing:
        sides = stored.merge_stored_items(fitted.model.data, fitted.catalog.columns, rows)
        fitted.change_sides(sides, threads=1)
