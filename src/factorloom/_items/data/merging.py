"""Add later events, items and users to the data of a fitted model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from factorloom._items.data.dataset import ItemData, Side
from factorloom._items.data.event_rows import EventRows
from factorloom._items.data.event_tables import read_later_events
from factorloom._items.data.feedback import SignedWeights
from factorloom._items.data.repeats import find_new_events, is_live_activity
from factorloom._items.data.schemas import EVENT_TABLE
from factorloom._items.data.side_tables import check_spelling, side_options, update_side
from factorloom._tables import ReadOptions


def extend_data(
    data: ItemData,
    events: Any,
    items: Any,
    users: Any,
    given: Mapping[str, str],
    options: ReadOptions,
) -> tuple[ItemData, np.ndarray]:
    """Read and merge the tables of an update. Any of the three may be None.

    Return the new data, and the codes of the items that have new events or features.
    """
    table_options = options if events is None else side_options(options)
    touched_items = np.zeros(0, np.int32)
    if users is not None:
        columns = _side_columns(data, data.users, "user", given)
        user_side, _ = update_side(data.users, "user", users, columns, table_options)
        data = replace(data, users=user_side)
    if items is not None:
        columns = _side_columns(data, data.items, "item", given)
        item_side, ids = update_side(data.items, "item", items, columns, table_options)
        data = replace(data, items=item_side)
        touched_items = item_side.codes(ids)
    data = replace(data, log=replace(data.log, shape=(len(data.users), len(data.items))))
    if events is None:
        return data, np.unique(touched_items)

    table = events
    if items is not None or users is not None:
        options = options.beside_side_files()
        table = EVENT_TABLE.open_if_it_has_header(events, options, {**data.roles, **given})
    rows = read_later_events(data, table, options, given)
    data, event_items = merge_events(data, rows, events)
    return data, np.union1d(touched_items, event_items)


def merge_events(data: ItemData, rows: EventRows, source: Any) -> tuple[ItemData, np.ndarray]:
    """Merge those of the events from `source` that are new. Return their items' codes too."""
    no_items = np.zeros(0, np.int32)
    if not len(rows):
        return data, no_items
    in_known_codes = rows.log(data.users, data.items)
    new_rows = np.flatnonzero(find_new_events(data.log, data.batches, rows, in_known_codes, source))
    if not is_live_activity(rows, source):
        data = replace(data, batches=data.batches.including(rows.digest))
    if not len(new_rows):
        return data, no_items

    check_spelling(data.users, "user", rows.users.ids, rows.batch.table.name)
    check_spelling(data.items, "item", rows.items.ids, rows.batch.table.name)
    users = data.users.including(rows.users.ids.gather(np.unique(rows.users.codes[new_rows])))
    items = data.items.including(rows.items.ids.gather(np.unique(rows.items.codes[new_rows])))
    later = rows.log(users, items)
    if rows.order_ranks is not None and data.log.time is not None:
        later = replace(later, time=data.log.latest_time + rows.order_ranks)
    later = later.take(new_rows)
    if later.time is not None and not np.isnan(later.time).any():
        later = later.ordered()

    merged = replace(
        data,
        users=users,
        items=items,
        log=data.log.followed_by(later).netted(),
        returns=data.returns + SignedWeights(later.weight, later.has_had).count_returns(),
    )
    return merged, later.item


def _side_columns(
    data: ItemData, side: Side, role: str, given: Mapping[str, str]
) -> dict[str, str]:
    """Return the names to read a side table with. If the fit had none, the id is the events'."""
    columns = dict.fromkeys(data.turned_off, "")
    if role not in side.roles:
        columns[role] = data.roles[role]
    return columns | dict(given)
