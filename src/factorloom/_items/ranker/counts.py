"""Events and their counts, in tables that one more event changes in constant time.

Each event is linked to its user's events before and after it, and to the previous event at its
item. What follows what is read by walking those links a bounded way.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from factorloom._items.baskets import first_likes
from factorloom._items.data.dataset import ItemData
from factorloom._items.data.events import EventLog
from factorloom._recommend.chains import LINKS, NONE, follow_user, link_by_user
from factorloom._recommend.privacy import MIN_USERS, is_shared
from factorloom._runtime.arrays import enlarged, starts_of
from factorloom._runtime.kernel import bare_kernel, inline

# The ages, in time units, at which an event counts 1/e in each trend.
TREND_TIMES = (0.15, 0.7, 2.5, 10.0)
N_TRENDS = len(TREND_TIMES)
HEAT_TREND = 2  # The trend by which candidates are chosen.
N_FORTNIGHTS = 26
_YEAR = 365.2425 * 86_400

EVENT = np.dtype(
    [
        ("time", "f8"),
        ("user", "i4"),
        ("item", "i4"),
        *LINKS,
        ("weight", "f4"),  # 0 if the item was not liked.
        ("signed_weight", "f4"),  # As it was read: negative for a return.
        ("is_purchase", "?"),  # False for a mere view, which does not hide the item.
        ("is_first", "?"),  # Whether it is the user's first like of the item.
    ],
    align=True,
)
ITEM = np.dtype(
    [
        ("updated", "f8"),  # The clock at its latest event, up to which its trends have faded.
        ("latest", "i4"),
        ("events", "i4"),
        ("users", "i4"),
        ("purchases", "i4"),
        ("stays", "i4"),
    ],
    align=True,
)


class ItemTables(NamedTuple):
    events: np.ndarray  # EVENT
    latest: np.ndarray  # Each user's latest event.
    sizes: np.ndarray  # The number of each user's events.
    totals: np.ndarray  # ITEM: one record for all the items together.
    total_trends: np.ndarray
    total_seasons: np.ndarray
    items: np.ndarray  # ITEM
    trends: np.ndarray  # Items × trends: faded counts of events.
    seasons: np.ndarray  # Items × fortnights of the year: events.
    heat: np.ndarray  # It orders the shared items by how popular they are now. Others have -inf.


class ItemCounts:
    """The live counts of a model. Events may be stored first and counted later, for a replay."""

    def __init__(self, events: np.ndarray, shape: tuple[int, int], time_unit: float) -> None:
        """Store EVENT records, and count none yet. `time_unit` is 0 if there is no calendar."""
        self.time_unit = time_unit
        self.n_events = len(events)
        self.tables = ItemTables(
            events=events,
            latest=np.zeros(0, np.int32),
            sizes=np.zeros(0, np.int32),
            totals=np.zeros(1, ITEM),
            total_trends=np.zeros(N_TRENDS, np.float64),
            total_seasons=np.zeros(N_FORTNIGHTS, np.float64),
            items=np.zeros(0, ITEM),
            trends=np.zeros((0, N_TRENDS), np.float32),
            seasons=np.zeros((0, N_FORTNIGHTS if time_unit else 0), np.float32),
            heat=np.zeros(0, np.float32),
        )
        self.make_room(*shape)

    @property
    def clock(self) -> float:
        """The time of the latest events."""
        return float(self.tables.totals["updated"][0])

    def make_room(self, n_users: int, n_items: int) -> None:
        tables = self.tables
        if n_users > len(tables.latest):
            latest = enlarged(tables.latest, n_users)
            latest[len(tables.latest) :] = NONE
            tables = tables._replace(latest=latest, sizes=enlarged(tables.sizes, n_users))
        if n_items > len(tables.items):
            heat = enlarged(tables.heat, n_items)
            heat[len(tables.heat) :] = -np.inf
            tables = tables._replace(
                items=enlarged(tables.items, n_items),
                trends=enlarged(tables.trends, n_items),
                seasons=enlarged(tables.seasons, n_items),
                heat=heat,
            )
        self.tables = tables

    def count(self, rows: np.ndarray) -> None:
        """Count these stored events."""
        _count(self.tables, rows, self.time_unit)

    def add(self, events: np.ndarray) -> None:
        """Store and count more EVENT records, for whose users and items there is room."""
        rows = np.arange(self.n_events, self.n_events + len(events))
        self.n_events += len(events)
        if self.n_events > len(self.tables.events):
            self.tables = self.tables._replace(events=enlarged(self.tables.events, self.n_events))
        self.tables.events[rows] = events
        _count_new(self.tables, rows, self.time_unit)

    def history(self, user: int) -> np.ndarray:
        """Return a user's events, the latest first. A user may be unknown."""
        tables = self.tables
        if not 0 <= user < len(tables.sizes):
            return np.zeros(0, EVENT)
        events = np.empty(tables.sizes[user], EVENT)
        follow_user(tables.events, tables.latest[user], events)
        return events

    def histories(self, users: np.ndarray) -> np.ndarray:
        """Return the events of several known users, one user after another."""
        tables = self.tables
        starts = starts_of(tables.sizes[users]).tolist()
        events = np.empty(starts[-1], EVENT)
        for user, (start, stop) in zip(users.tolist(), pairwise(starts), strict=True):
            follow_user(tables.events, tables.latest[user], events[start:stop])
        return events


def time_unit_of(log: EventLog) -> float:
    """A hundredth of the time that the log would span at its recent rate; 0 with no calendar."""
    if log.time is None or not log.has_calendar:
        return 0.0
    middle, end = np.nanquantile(log.time, [0.5, 0.999])
    return max(float(end - middle) / 50, 1.0)


def recent_popularity(log: EventLog) -> np.ndarray:
    """Return each shared item's likes, faded by time, for a log that has a calendar."""
    assert log.time is not None
    ages = (np.nanquantile(log.time, 0.999) - log.time) / time_unit_of(log)
    weights = np.exp(-np.maximum(ages, 0) / TREND_TIMES[HEAT_TREND]) * (log.weight > 0)
    faded = np.bincount(log.item, np.nan_to_num(weights), minlength=log.shape[1])
    return faded * is_shared(log.popularity)


def counting_order(data: ItemData) -> np.ndarray:
    """Return the rows of the log from the oldest to the latest.

    Positions say nothing across users. The users are then taken in the natural order of their ids,
    since sessions are usually numbered as they come.
    """
    log = data.log
    if log.time is not None and log.has_calendar:
        return np.argsort(np.nan_to_num(log.time, nan=-np.inf), kind="stable")
    ids = pl.DataFrame({"id": data.users.ids})
    by_id = ids.select(pl.arg_sort_by(pl.col("id").str.len_bytes(), "id")).to_series().to_numpy()
    return np.argsort(np.argsort(by_id)[log.user], kind="stable")


def records_of(log: EventLog) -> np.ndarray:
    """Return a log as EVENT records. An event with no time is the oldest."""
    events = np.zeros(len(log), EVENT)
    events["user"] = log.user
    events["item"] = log.item
    events["weight"] = log.weight
    events["signed_weight"] = log.weights_as_read
    events["is_purchase"] = True if log.has_had is None else log.has_had
    if log.time is not None and len(log):
        events["time"] = np.nan_to_num(log.time, nan=np.nanmin(log.time))
    events["is_first"] = first_likes(log)
    return events


@inline
def fortnight_of(time: float) -> int:
    return int(time % _YEAR / _YEAR * N_FORTNIGHTS) % N_FORTNIGHTS


@bare_kernel
def _count(tables: ItemTables, rows: np.ndarray, time_unit: float) -> None:
    for row in rows:
        _count_event(tables, row, time_unit)


@bare_kernel
def _count_new(tables: ItemTables, rows: np.ndarray, time_unit: float) -> None:
    """As `_count`, but it searches the user's history to set `is_first`."""
    events = tables.events
    for row in rows:
        event = events[row]
        other = tables.latest[event["user"]]
        while other != NONE:
            if events[other]["item"] == event["item"] and events[other]["is_first"]:
                break
            other = events[other]["earlier"]
        event["is_first"] = other == NONE and event["weight"] > 0
        _count_event(tables, row, time_unit)


@inline
def _count_event(tables: ItemTables, row: int, time_unit: float) -> None:
    event = tables.events[row]
    link_by_user(tables.events, tables.latest, row)
    tables.sizes[event["user"]] += 1
    if event["weight"] <= 0:
        return
    code = event["item"]
    item = tables.items[code]
    totals = tables.totals[0]
    event["earlier_here"] = item["latest"] if item["events"] else NONE
    item["latest"] = row
    if time_unit:
        _count_in_time(tables, code, event["time"], time_unit)
    for counts in (item, totals):
        counts["events"] += 1
        counts["users"] += event["is_first"]
        counts["purchases"] += event["is_purchase"]
    if event["earlier"] != NONE and tables.events[event["earlier"]]["item"] == code:
        item["stays"] += 1
    if item["users"] >= MIN_USERS and time_unit:
        # Undoing the fading in the log keeps the items comparable without touching the others.
        elapsed = (item["updated"] - tables.events[0]["time"]) / time_unit
        trend = tables.trends[code, HEAT_TREND]
        tables.heat[code] = np.log(trend + 1e-30) + elapsed / TREND_TIMES[HEAT_TREND]
    elif item["users"] >= MIN_USERS:
        tables.heat[code] = item["users"]


@inline
def _count_in_time(tables: ItemTables, code: int, time: float, time_unit: float) -> None:
    item = tables.items[code]
    totals = tables.totals[0]
    before = totals["updated"] if totals["events"] else time
    # One event moves the clock by a unit at most, so a wrong date cannot fade all the others.
    clock = max(before, min(time, before + time_unit))
    item_idle = (clock - item["updated"]) / time_unit if item["events"] else 0.0
    total_idle = (clock - before) / time_unit
    lateness = max(clock - time, 0.0) / time_unit
    for trend in range(N_TRENDS):
        rate = 1 / TREND_TIMES[trend]
        added = np.exp(-lateness * rate)
        tables.trends[code, trend] = tables.trends[code, trend] * np.exp(-item_idle * rate) + added
        tables.total_trends[trend] = tables.total_trends[trend] * np.exp(-total_idle * rate) + added
    item["updated"] = clock
    totals["updated"] = clock
    fortnight = fortnight_of(time)
    tables.seasons[code, fortnight] += 1
    tables.total_seasons[fortnight] += 1
