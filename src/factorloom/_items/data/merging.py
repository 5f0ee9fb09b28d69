"""Add later events, items and users to the data of a fitted model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from factorloom._items.data.dataset import ItemData, Side
from factorloom._items.data.event_rows import EventRows
from factorloom._items.data.feedback import SignedWeights
from factorloom._items.data.repeats import find_new_events, is_live_activity
from factorloom._items.data.side_tables import (
    catalog_columns,
    check_spelling,
    read_side,
    update_side,
)
from factorloom._recommend.columns import CatalogColumns
from factorloom._tables import ReadOptions


class SideChanges(NamedTuple):
    """A model's data with the rows of later tables of users and items."""

    data: ItemData
    touched_items: np.ndarray  # The codes of those that are new, or have new features.
    has_new_users: bool  # Or changed ones.
    columns: CatalogColumns

    @property
    def changes_model(self) -> bool:
        """False if only the rules' columns have changed."""
        return self.has_new_users or bool(len(self.touched_items))


def merge_sides(
    data: ItemData,
    columns: CatalogColumns,
    item_tables: Sequence[Any],
    users: Any,
    given: Mapping[str, str],
    options: ReadOptions,
    *,
    checks_spelling: bool = True,
) -> SideChanges:
    """Read and merge any number of tables of items, and one of users or None."""
    changed = {"user": [np.zeros(0, np.int32)], "item": [np.zeros(0, np.int32)]}
    sides = {"user": data.users, "item": data.items}
    tables = [("item", table) for table in item_tables]
    for role, source in tables if users is None else [("user", users), *tables]:
        side = sides[role]
        rows = read_side(role, source, _side_columns(data, side, role, given), side.roles, options)
        if checks_spelling:
            check_spelling(side, role, rows.ids, rows.batch.table.name)
        sides[role], codes = update_side(side, role, rows)
        changed[role].append(codes)
        if role == "item":
            columns = columns.updated(catalog_columns(side, rows))
    log = replace(data.log, shape=(len(sides["user"]), len(sides["item"])))
    data = replace(data, users=sides["user"], items=sides["item"], log=log)
    touched_items = np.unique(np.concatenate(changed["item"]))
    return SideChanges(data, touched_items, any(map(len, changed["user"])), columns)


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
    return add_events(data, rows, new_rows)


def add_events(
    data: ItemData, rows: EventRows, new_rows: np.ndarray, context: csr_array | None = None
) -> tuple[ItemData, np.ndarray]:
    """Merge the events at these positions. `context` has the features of all the `rows`."""
    users = data.users.including(rows.users.ids.gather(np.unique(rows.users.codes[new_rows])))
    items = data.items.including(rows.items.ids.gather(np.unique(rows.items.codes[new_rows])))
    later = replace(rows.log(users, items), context=context)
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
