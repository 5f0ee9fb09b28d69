"""Check-ins and their counts, in tables that take one more check-in in constant time.

The check-ins of each user form a linked list in order of time, and so do those at each place.
Models read habits and transitions by following the links. A row that arrives late is simply
linked in further back.
"""

from typing import Any, NamedTuple

import numpy as np

from factorloom._recommend.chains import LINKS, NONE, follow_user, link_by_user
from factorloom._runtime.arrays import enlarged
from factorloom._runtime.kernel import bare_kernel, inline

DAY = 86_400
SATURDAY = 5
CATEGORIES = 512  # This many are counted separately. Code 0 stands for none, and for the rest.

# The ages, in days, at which a check-in counts for 1/e in each of a place's decayed counts.
TREND_DAYS = 10.0
BUZZ_DAYS = 1.0
NEWCOMER_DAYS = 30.0

# The rows of `CountTables.map`: a position in km, the visitors, and the latest check-in's day.
X, Y, Z, VISITORS, SEEN_DAY = range(5)

# The clock shows the earliest of this many latest times, so a few wrong dates cannot move it.
_N_LATEST_TIMES = 16

CHECKIN = np.dtype(
    [
        ("time", "i8"),  # Seconds since 1970 on the local clock, or 0 if there are no dates.
        ("user", "i4"),
        ("place", "i4"),
        *LINKS,
        ("minute", "i2"),
        ("weekday", "i2"),
    ]
)
PLACE = np.dtype(
    [
        ("seen", "f8"),  # The day of its latest check-in. The next three have decayed until then.
        ("trend", "f8"),  # Check-ins, decaying over TREND_DAYS.
        ("buzz", "f8"),  # Check-ins, decaying over BUZZ_DAYS.
        ("newcomers", "f8"),  # First visits, decaying over NEWCOMER_DAYS.
        ("latest", "i4"),  # The row of its latest check-in.
        ("category", "i4"),
        ("visits", "i4"),
        ("visitors", "i4"),
        ("at_weekends", "i4"),
        ("stays", "i4"),  # Check-ins whose user's next one was here too.
    ]
)


class CountTables(NamedTuple):
    """The arrays that kernels read and write. Most have spare rows at the end."""

    checkins: np.ndarray  # CHECKIN records, in the order of arrival.
    latest: np.ndarray  # The row of each user's latest check-in.
    sizes: np.ndarray  # The number of each user's check-ins.
    firsts: np.ndarray  # A hash table from a user and a place to the row of their first check-in.
    places: np.ndarray  # PLACE records.
    hours: np.ndarray  # Check-ins, places × 24.
    map: np.ndarray  # 5 × places, laid out for a fast scan of all places.
    category_hours: np.ndarray  # Check-ins, categories × 24. The last row has the totals.
    category_moves: np.ndarray  # Transitions, categories × categories. The totals come last.
    latest_times: np.ndarray


class LiveCounts:
    """Owns the tables, and enlarges each by half when its spare rows run out."""

    def __init__(self, n_users: int, points: np.ndarray, categories: np.ndarray, room: int) -> None:
        """Start with no check-ins, and `room` for that many. `points` are the places' X, Y, Z."""
        self.size = 0
        self.n_users = 0
        self.n_places = 0
        self.tables = CountTables(
            checkins=np.zeros(0, CHECKIN),
            latest=np.zeros(0, np.int32),
            sizes=np.zeros(0, np.int32),
            firsts=np.zeros(0, np.int32),
            places=np.zeros(0, PLACE),
            hours=np.zeros((0, 24), np.float32),
            map=np.zeros((5, 0), np.float32),
            category_hours=np.zeros((CATEGORIES + 1, 24), np.float32),
            category_moves=np.zeros((CATEGORIES + 1, CATEGORIES + 1), np.int32),
            latest_times=np.full(_N_LATEST_TIMES, -np.inf),
        )
        self.add_users(n_users)
        self.add_places(points, categories)
        self._make_room(room)

    @property
    def clock(self) -> float:
        """About the time of the latest check-ins."""
        times = self.tables.latest_times
        return float(times.min() if self.size >= _N_LATEST_TIMES else times.max())

    @property
    def visitors(self) -> np.ndarray:
        """The number of different users who have been to each place."""
        return self.tables.places["visitors"][: self.n_places]

    def point(self, place: int) -> tuple[float, float, float]:
        """Return a place's X, Y and Z."""
        return tuple(self.tables.map[X : Z + 1, place].tolist())

    def add_users(self, count: int) -> None:
        total = self.n_users + count
        if total > len(self.tables.latest):
            self.tables = self.tables._replace(
                latest=enlarged(self.tables.latest, total),
                sizes=enlarged(self.tables.sizes, total),
            )
        self.tables.latest[self.n_users : total] = NONE
        self.n_users = total

    def add_places(self, points: np.ndarray, categories: np.ndarray) -> None:
        total = self.n_places + len(points)
        if total > len(self.tables.places):
            places = enlarged(self.tables.places, total)
            n_added = len(places) - len(self.tables.places)
            self.tables = self.tables._replace(
                places=places,
                hours=enlarged(self.tables.hours, total),
                map=np.pad(self.tables.map, ((0, 0), (0, n_added))),
            )
        new = slice(self.n_places, total)
        self.tables.places["latest"][new] = NONE
        self.tables.places["category"][new] = np.where(categories < CATEGORIES, categories, 0)
        self.tables.map[X : Z + 1, new] = points.T
        self.n_places = total

    def add(self, checkins: np.ndarray) -> None:
        """Count CHECKIN records. Their users and places must have been added."""
        total = self.size + len(checkins)
        if total > len(self.tables.checkins):
            self._make_room(total)
        by_time = np.argsort(checkins["time"], kind="stable")
        self.tables.checkins[self.size : total] = checkins[by_time]
        _count(self.tables, self.size, total)
        self.size = total

    def history(self, user: int, at_most: int = 2**31) -> np.ndarray:
        """Return a user's CHECKIN records, the latest first."""
        found = np.empty(min(at_most, int(self.tables.sizes[user])), CHECKIN)
        follow_user(self.tables.checkins, self.tables.latest[user], found)
        return found

    def _make_room(self, size: int) -> None:
        checkins = enlarged(self.tables.checkins, size)
        old_firsts = self.tables.firsts
        n_slots = 1 << (len(checkins) * 5 // 4).bit_length()  # A power of two, never 80% full.
        firsts = np.full(n_slots, NONE, np.int32)
        self.tables = self.tables._replace(checkins=checkins, firsts=firsts)
        if self.size:
            _rehash(self.tables, old_firsts[old_firsts != NONE])


def records(
    user: Any, place: Any, time: np.ndarray | None, minute: np.ndarray, weekday: Any
) -> np.ndarray:
    """Pack columns into CHECKIN records. A time or weekday of None becomes 0."""
    checkins = np.zeros(len(place), CHECKIN)
    checkins["user"] = user
    checkins["place"] = place
    checkins["minute"] = minute
    if time is not None:
        checkins["time"] = time
    if weekday is not None:
        checkins["weekday"] = weekday
    return checkins


@inline
def _find_slot(tables: CountTables, user: int, place: int) -> int:
    """Return this pair's slot in the hash table, or the empty slot where it belongs."""
    key = (np.uint64(user) << np.uint64(32) | np.uint64(place)) * np.uint64(0x9E3779B97F4A7C15)
    mask = len(tables.firsts) - 1
    slot = int(np.int64(key >> np.uint64(32))) & mask
    while tables.firsts[slot] != NONE:
        first = tables.checkins[tables.firsts[slot]]
        if first["user"] == user and first["place"] == place:
            break
        slot = (slot + 1) & mask
    return slot


@bare_kernel
def _rehash(tables: CountTables, rows: np.ndarray) -> None:
    for row in rows:
        checkin = tables.checkins[row]
        tables.firsts[_find_slot(tables, checkin["user"], checkin["place"])] = row


@bare_kernel
def _count(tables: CountTables, start: int, stop: int) -> None:
    for row in range(start, stop):
        _link_by_user(tables, row)
        _link_by_place(tables, row)
        _count_at_place(tables, row)
        _advance_clock(tables.latest_times, tables.checkins[row]["time"])


@inline
def _link_by_user(tables: CountTables, row: int) -> None:
    """Insert a check-in into its user's list, and count the transitions that this changes."""
    link_by_user(tables.checkins, tables.latest, row)
    checkin = tables.checkins[row]
    tables.sizes[checkin["user"]] += 1
    earlier, later = checkin["earlier"], checkin["later"]
    _count_transition(tables, earlier, later, -1)
    _count_transition(tables, earlier, row, 1)
    _count_transition(tables, row, later, 1)


@inline
def _count_transition(tables: CountTables, first: int, second: int, change: int) -> None:
    """Add `change` to the counts of a step from one row's place to another's."""
    if first == NONE or second == NONE:
        return
    first_place, second_place = tables.checkins[first]["place"], tables.checkins[second]["place"]
    if first_place == second_place:
        tables.places[first_place]["stays"] += change
        return
    origin = tables.places[first_place]["category"]
    target = tables.places[second_place]["category"]
    tables.category_moves[origin, target] += change
    tables.category_moves[origin, CATEGORIES] += change
    tables.category_moves[CATEGORIES, target] += change
    tables.category_moves[CATEGORIES, CATEGORIES] += change


@inline
def _link_by_place(tables: CountTables, row: int) -> None:
    """Insert a check-in into its place's list."""
    checkins = tables.checkins
    place = tables.places[checkins[row]["place"]]
    earlier, later = place["latest"], NONE
    while earlier != NONE and checkins[earlier]["time"] > checkins[row]["time"]:
        earlier, later = checkins[earlier]["earlier_here"], earlier
    checkins[row]["earlier_here"] = earlier
    if later == NONE:
        place["latest"] = row
    else:
        checkins[later]["earlier_here"] = row


@inline
def _count_at_place(tables: CountTables, row: int) -> None:
    """Add a check-in to the counts of its place and its category."""
    checkin = tables.checkins[row]
    code = checkin["place"]
    place = tables.places[code]
    day = checkin["time"] / DAY
    hour = checkin["minute"] // 60

    if place["visits"] == 0:
        place["seen"] = day
    elapsed = max(day - place["seen"], 0.0)
    place["seen"] = max(day, place["seen"])
    age = place["seen"] - day
    place["trend"] = place["trend"] * np.exp(-elapsed / TREND_DAYS) + np.exp(-age / TREND_DAYS)
    place["buzz"] = place["buzz"] * np.exp(-elapsed / BUZZ_DAYS) + np.exp(-age / BUZZ_DAYS)
    place["newcomers"] *= np.exp(-elapsed / NEWCOMER_DAYS)

    slot = _find_slot(tables, checkin["user"], code)
    first = tables.firsts[slot]
    if first == NONE or checkin["time"] < tables.checkins[first]["time"]:
        tables.firsts[slot] = row
        place["newcomers"] += np.exp(-age / NEWCOMER_DAYS)
        if first == NONE:
            place["visitors"] += 1
        else:  # This late row is the user's real first visit, so the other is taken back.
            other_day = tables.checkins[first]["time"] / DAY
            place["newcomers"] -= np.exp((other_day - place["seen"]) / NEWCOMER_DAYS)

    place["visits"] += 1
    place["at_weekends"] += checkin["weekday"] >= SATURDAY
    tables.hours[code, hour] += 1
    tables.category_hours[place["category"], hour] += 1
    tables.category_hours[CATEGORIES, hour] += 1
    tables.map[VISITORS, code] = place["visitors"]
    tables.map[SEEN_DAY, code] = place["seen"]


@inline
def _advance_clock(latest_times: np.ndarray, time: int) -> None:
    earliest = 0
    for position in range(_N_LATEST_TIMES):
        if latest_times[position] < latest_times[earliest]:
            earliest = position
    latest_times[earliest] = max(latest_times[earliest], time)
