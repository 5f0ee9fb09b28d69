"""Events and their counts, in tables that one more event changes in constant time.

Each event is linked to its user's events before and after it, and to the previous event at its
item. What follows what is read by walking those links a bounded way.
"""

from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from factorloom._items.baskets import first_likes
from factorloom._items.data.dataset import ItemData
from factorloom._items.data.events import EventLog
from factorloom._recommend.chains import LINKS, NONE, follow_user, link_by_user
from factorloom._recommend.privacy import MIN_USERS, is_shared
from factorloom._runtime.arrays import enlarged, starts_of
from factorloom._runtime.kernel import bare_kernel, inline

# The ages, in time units, at which an event counts 1/e in each trend. The last trend counts only
# the first basket of each user.
TREND_TIMES = (0.15, 0.7, 2.5, 10.0, 10.0)
N_TRENDS = len(TREND_TIMES)
HEAT_TREND = 2  # The trend by which candidates are chosen.
LONG_TREND = 3
NEWCOMER_TREND = 4
VIEW_WEIGHT = 0.3  # A purchase has 1.
_NEWCOMER_WEIGHT = 2.0  # In a stranger's list, beside the heat's trend.
_USUAL_NEWCOMER_SHARE = 0.1
_ALL_TIME_WEIGHT = 0.01  # It orders the items that nobody has had lately.
_CLOCK_USERS = 3  # It takes this many users to move the clock by more than a time unit.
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
        ("is_newcomer", "?"),  # Whether it is in the user's first basket.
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
    latest_times: np.ndarray  # The latest times of a few different users.
    latest_users: np.ndarray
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
            latest_times=np.full(_CLOCK_USERS, -np.inf),
            latest_users=np.full(_CLOCK_USERS, NONE, np.int32),
            total_trends=np.zeros(N_TRENDS, np.float64),
            total_seasons=np.zeros(N_FORTNIGHTS, np.float64),
            items=np.zeros(0, ITEM),
            trends=np.zeros((0, N_TRENDS), np.float32),
            seasons=np.zeros((0, N_FORTNIGHTS if time_unit else 0), np.float32),
            heat=np.zeros(0, np.float64),
        )
        self.make_room(*shape)

    @classmethod
    def of(cls, data: ItemData, time_unit: float) -> Self:
        """Count all the events of a model's data."""
        counts = cls(records_of(data.log), data.log.shape, time_unit)
        counts.count(counting_order(data))
        return counts

    @property
    def clock(self) -> float:
        """The time of the latest events."""
        return float(self.tables.totals["updated"][0])

    def stranger_scores(self, n_items: int) -> np.ndarray:
        """Return how popular each shared item is: with a calendar, now and among newcomers."""
        tables = self.tables
        items = tables.items[:n_items]
        scores = items["users"] * is_shared(items["users"])
        if not self.time_unit:
            return scores
        scores = _ALL_TIME_WEIGHT * scores / (scores.sum() + 1)
        idle_times = (self.clock - items["updated"]) / self.time_unit
        # Where few users are new, each must not count for more than they would in a usual shop.
        least_total = _USUAL_NEWCOMER_SHARE * tables.total_trends[LONG_TREND]
        for trend, weight in ((HEAT_TREND, 1.0), (NEWCOMER_TREND, _NEWCOMER_WEIGHT)):
            faded = tables.trends[:n_items, trend] * np.exp(-abs(idle_times) / TREND_TIMES[trend])
            scores += weight * faded / (max(tables.total_trends[trend], least_total) + 1)
        return scores * is_shared(items["users"])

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
    middle, end = np.nanquantile(log.time, [0.5, 0.95])
    return max(float(end - middle) / 45, 1.0)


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
def heat_of_time(time: float, time_unit: float) -> float:
    """Return the heat of one event at this time. With no calendar, heat does not fade."""
    return time / time_unit / TREND_TIMES[HEAT_TREND] if time_unit else 0.0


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
    event["is_newcomer"] = True
    if event["earlier"] != NONE:
        earlier = tables.events[event["earlier"]]
        event["is_newcomer"] = earlier["is_newcomer"] and earlier["time"] == event["time"]
    if event["weight"] <= 0:
        return
    code = event["item"]
    item = tables.items[code]
    totals = tables.totals[0]
    event["earlier_here"] = item["latest"] if item["events"] else NONE
    item["latest"] = row
    if time_unit:
        _count_in_time(tables, event, time_unit)
    for counts in (item, totals):
        counts["events"] += 1
        counts["users"] += event["is_first"]
        counts["purchases"] += event["is_purchase"]
    if event["earlier"] != NONE and tables.events[event["earlier"]]["item"] == code:
        item["stays"] += 1
    if item["users"] >= MIN_USERS and time_unit:
        # Undoing the fading in the log keeps the items comparable without touching the others.
        trend = tables.trends[code, HEAT_TREND]
        tables.heat[code] = np.log(trend + 1e-30) + heat_of_time(item["updated"], time_unit)
    elif item["users"] >= MIN_USERS:
        tables.heat[code] = item["users"]


@inline
def _count_in_time(tables: ItemTables, event: np.void, time_unit: float) -> None:
    code = event["item"]
    item = tables.items[code]
    totals = tables.totals[0]
    before = totals["updated"] if totals["events"] else event["time"]
    clock = max(before, min(event["time"], _trusted_time(tables, event) + time_unit))
    item_idle = (clock - item["updated"]) / time_unit if item["events"] else 0.0
    total_idle = (clock - before) / time_unit
    lateness = max(clock - event["time"], 0.0) / time_unit

    weight = 1.0 if event["is_purchase"] else VIEW_WEIGHT
    previous = event["earlier_here"]
    if previous != NONE and tables.events[previous]["user"] == event["user"]:
        weight = 0.0  # One user cannot make a trend.
    for trend in range(N_TRENDS):
        rate = 1 / TREND_TIMES[trend]
        counts_here = trend != NEWCOMER_TREND or event["is_newcomer"]
        added = weight * np.exp(-lateness * rate) if counts_here else 0.0
        tables.trends[code, trend] = tables.trends[code, trend] * np.exp(-item_idle * rate) + added
        tables.total_trends[trend] = tables.total_trends[trend] * np.exp(-total_idle * rate) + added
    item["updated"] = clock
    totals["updated"] = clock
    fortnight = fortnight_of(event["time"])
    tables.seasons[code, fortnight] += weight
    tables.total_seasons[fortnight] += weight


@inline
def _trusted_time(tables: ItemTables, event: np.void) -> float:
    """Note an event's time, and return the latest time that several users have reached.

    So one user's wrong date cannot fade everyone else's events.
    """
    times = tables.latest_times
    slot = 0
    for other in range(_CLOCK_USERS):
        if tables.latest_users[other] == event["user"]:
            slot = other
            break
        if times[other] < times[slot]:
            slot = other
    if event["time"] > times[slot]:
        times[slot] = event["time"]
        tables.latest_users[slot] = event["user"]
    trusted = np.inf
    for time in times:
        if time > -np.inf:
            trusted = min(trusted, time)
    return trusted
