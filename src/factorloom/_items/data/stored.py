"""The events and catalogue rows of a server's store, as an item model reads them.

A stored event has its cells under the names of their roles. Its `time` is in the units of the log,
and is that of its order. It also has the time at which it was `received`, and any `context`.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from factorloom._items.data.dataset import ItemData
from factorloom._items.data.event_rows import EventRows
from factorloom._items.data.event_tables import read_later_events
from factorloom._items.data.merging import SideChanges, add_events, merge_sides
from factorloom._items.data.repeats import already_held
from factorloom._recommend.columns import CatalogColumns
from factorloom._recommend.live.changes import Changes, as_tables
from factorloom._recommend.live.model import table_of
from factorloom._recommend.live.store import Row
from factorloom._runtime.messages import notice, showing
from factorloom._tables import ReadOptions, Table, text_of

EVENT_ROLES = ("user", "item", "time", "weight", "rating", "order", "event")
_MICROSECONDS = 1e6


def read_role_table(data: ItemData, table: Table) -> EventRows:
    """Read events whose columns are named after their roles. Any other role is turned off."""
    given = {role: role if role in table.columns else "" for role in EVENT_ROLES}
    return read_later_events(data, table, ReadOptions(), given)


def read_stored_events(
    data: ItemData, events: Sequence[Row], *, stamped: bool = False
) -> EventRows:
    """An event with no time follows all the others. With `stamped`, it happened when received."""
    roles = [role for role in EVENT_ROLES if role in data.roles]
    if "time" in roles and "order" in roles:
        roles.remove("order")
    cells = {role: pl.Series([event.get(role) for event in events]) for role in roles}
    if "time" in roles and data.log.has_calendar:
        seconds = cells["time"].cast(pl.Float64)
        if stamped:
            seconds = seconds.fill_null(pl.Series([event["received"] for event in events]))
        cells["time"] = (seconds * _MICROSECONDS).round().cast(pl.Datetime("us", "UTC"))
    with showing(False):  # The roles of these columns are no news.
        return read_role_table(data, table_of(pl.DataFrame(cells), "the stored events"))


def add_stored_events(
    data: ItemData, rows: EventRows | None, context: Table | None = None
) -> tuple[ItemData, np.ndarray]:
    """Merge the events that the data does not hold yet. Return their items' codes too."""
    if rows is None:
        return data, np.zeros(0, np.int32)
    is_held = already_held(data.log, rows.log(data.users, data.items))
    if is_held.any():
        notice(f"{is_held.sum():,} stored event(s) are in the file too, and count once")
    features = data.context.rows(context.read()) if context else None
    return add_events(data, rows, np.flatnonzero(~is_held), features)


def merge_stored_items(data: ItemData, columns: CatalogColumns, rows: Sequence[Row]) -> SideChanges:
    tables = [table_of(table, "items") for table in as_tables(rows, "item")]
    return merge_item_tables(data, columns, tables)


def merge_item_tables(
    data: ItemData, columns: CatalogColumns, tables: Sequence[Table]
) -> SideChanges:
    """The ids of a live catalogue are taken as they are written."""
    given = {"item": "item"}
    return merge_sides(data, columns, tables, None, given, ReadOptions(), checks_spelling=False)


def with_stored_changes(
    data: ItemData, columns: CatalogColumns, stored: Changes
) -> tuple[ItemData, CatalogColumns]:
    """Add a store's rows to those of a fit's files. For items, the store has the last word."""
    data, _, _, columns = merge_stored_items(data, columns, stored.catalog_rows)
    if stored.events:
        rows = read_stored_events(data, stored.events, stamped=True)
        data, _ = add_stored_events(data, rows, _context_table(data, stored.events))
    return data, columns


def _context_table(data: ItemData, events: Sequence[Row]) -> Table | None:
    if data.log.context is None:
        return None
    cells = {}
    for column in data.context.columns:
        texts = [text_of(event.get("context", {}).get(column)) for event in events]
        cells[column] = pl.Series(texts, dtype=pl.String)
    return table_of(pl.DataFrame(cells), "the stored events")
