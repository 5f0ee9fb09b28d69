"""Tell new events from those that a retried job or an overlapping export sends again."""

from collections import Counter
from typing import Any

import numpy as np

from factorloom._items.data.event_rows import EventRows
from factorloom._items.data.events import EventLog
from factorloom._runtime.inputs import names_files
from factorloom._runtime.messages import warn
from factorloom._storage import TakenBatches


def is_live_activity(rows: EventRows, source: Any) -> bool:
    """Return whether these are one user's events in memory, with no time and no order.

    They are what that user has just done, perhaps once more, so they are never a repeat.
    """
    return _is_undated_in_memory(rows, source) and len(rows.users.ids) == 1


def find_new_events(
    stored: EventLog, batches: TakenBatches, rows: EventRows, later: EventLog, source: Any
) -> np.ndarray:
    """Return whether each of the `later` events is new, and warn of those that are not.

    `later` holds the `rows` in the model's codes, with -1 for an unknown id.
    """
    if is_live_activity(rows, source):
        return np.ones(len(later), bool)
    is_rerating = "rating" in rows.roles and _is_undated_in_memory(rows, source)
    if is_rerating and rows.digest in batches.digests:
        changes_like = _changes_like(stored, later)
        if changes_like.any():
            return changes_like
    if batches.is_repeat(rows.digest, rows.batch.table.name):
        return np.zeros(len(later), bool)
    is_held = already_held(stored, later)
    if is_held.any():
        warn(f"skipped {np.count_nonzero(is_held):,} event(s) that the model has already taken")
    return ~is_held


def _is_undated_in_memory(rows: EventRows, source: Any) -> bool:
    is_file = names_files(source)
    return not is_file and rows.time is None and rows.order_ranks is None


def _changes_like(stored: EventLog, later: EventLog) -> np.ndarray:
    """Return which events are of a known user who now likes the item but did not, or the reverse.

    Users may change their minds and change them back, in a batch just like an earlier one.
    """
    pairs = later.pairs()
    before = stored.of_users(np.unique(later.user))
    was_liked = np.isin(pairs, before.pairs()[before.weight > 0])
    is_liked = np.isin(pairs, pairs[later.netted().weight > 0])
    return (later.user >= 0) & (was_liked != is_liked)


def already_held(stored: EventLog, later: EventLog) -> np.ndarray:
    """Return which events match a stored one in user, item, time and signed weight.

    A stored event matches only once, so identical rows in one batch all count. With no times,
    nothing can be told.
    """
    is_held = np.zeros(len(later), bool)
    if stored.time is None or later.time is None:
        return is_held
    candidates = stored.of_users(np.unique(later.user))
    assert candidates.time is not None
    shared_times = np.intersect1d(candidates.time, later.time)
    stored_rows = np.flatnonzero(np.isin(candidates.time, shared_times))
    unmatched = Counter(_identities(candidates.take(stored_rows)))
    rows = np.flatnonzero(np.isin(later.time, shared_times))
    for row, identity in zip(rows, _identities(later.take(rows)), strict=True):
        if unmatched[identity]:
            unmatched[identity] -= 1
            is_held[row] = True
    return is_held


def _identities(log: EventLog) -> list[tuple[int, float, float]]:
    assert log.time is not None
    columns = (log.pairs().tolist(), log.time.tolist(), log.weights_as_read.tolist())
    return list(zip(*columns, strict=True))
