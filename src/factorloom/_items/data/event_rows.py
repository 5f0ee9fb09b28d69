"""The steps that every table of events goes through, at a fit or later, and their result."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from factorloom._items.data.dataset import Side
from factorloom._items.data.event_cells import EventCells
from factorloom._items.data.events import EventLog
from factorloom._items.data.feedback import FeedbackRules, SignedWeights
from factorloom._recommend.reading.batches import events_digest, find_usable_rows
from factorloom._recommend.reading.cells import CodedIds
from factorloom._runtime.messages import notice, warn
from factorloom._tables import Batch, Table
from factorloom._tables.roles import ColumnRoles, describe_roles

_DROPPED_FOR = {"no user or item": "no user or no item", "no event type": "no type of event"}


@dataclass(frozen=True, eq=False)
class EventRows:
    """The usable events of a table, in the table's order and with the user's own ids."""

    batch: Batch
    roles: ColumnRoles
    users: CodedIds
    items: CodedIds
    weights: SignedWeights
    time: np.ndarray | None
    has_calendar: bool
    order_ranks: np.ndarray | None  # Only where there are orders but no times.
    dropped: dict[str, int]
    digest: int

    def __len__(self) -> int:
        return self.batch.cells.height

    def log(self, users: Side, items: Side) -> EventLog:
        """Return the events in codes, neither sorted nor netted. An unknown id has the code -1."""
        return EventLog(
            shape=(len(users), len(items)),
            user=users.codes(self.users.ids)[self.users.codes],
            item=items.codes(self.items.ids)[self.items.codes],
            weight=self.weights.weight,
            time=self.time,
            has_had=self.weights.has_had,
            has_calendar=self.has_calendar,
        )


def read_usable_cells(
    table: Table, roles: ColumnRoles, context: Sequence[str], fit_has_calendar: bool | None = None
) -> tuple[EventCells, dict[str, int]]:
    """Read the events, without those that lack an id or a type. Return the counts of those too."""
    notice(describe_roles(table, roles))
    batch = table.read([*roles.values(), *table.require(context)])
    cells = EventCells(batch, roles, fit_has_calendar)
    faults = {"no user or item": cells.users.is_missing() | cells.items.is_missing()}
    if cells.event_types is not None:
        faults["no event type"] = cells.event_types.is_missing()
    keep, dropped = find_usable_rows(len(cells), faults)
    for reason, count in dropped.items():
        first = batch.where(int(faults[reason].argmax()))
        warn(f"Dropped {count:,} row(s) with {_DROPPED_FOR[reason]}, the first at {first}")
    return (cells.filter(keep) if dropped else cells), dropped


def weigh_events(cells: EventCells, rules: FeedbackRules, dropped: dict[str, int]) -> EventRows:
    """Convert the remaining columns, and give each event its signed weight."""
    written_times = cells.written_times
    weights = rules.weigh(cells)
    n_returns = weights.count_returns()
    if n_returns:
        notice(
            f"{cells.batch.table.name}: {n_returns:,} row(s) count as returns, "
            "and are taken off what their users bought of those items"
        )
    return EventRows(
        batch=cells.batch,
        roles=cells.roles,
        users=cells.users,
        items=cells.items,
        weights=weights,
        time=cells.times,
        has_calendar=written_times is not None and written_times.has_calendar,
        order_ranks=cells.order_ranks if written_times is None else None,
        dropped=dropped,
        digest=_digest(cells),
    )


def _digest(cells: EventCells) -> int:
    id_columns = [cells.users, cells.items, cells.orders, cells.event_types]
    number_columns = [cells.times, cells.ratings, cells.quantities]
    return events_digest(
        [ids.hashes() for ids in id_columns if ids is not None],
        [numbers for numbers in number_columns if numbers is not None],
    )
