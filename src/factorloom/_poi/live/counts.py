"""Check-ins and their counts, in tables that one more check-in changes in constant time.

Each check-in is linked to the one before it by its user, and to the one before it at its place. Habits and transitions
are read by following those links a bounded way, so a row that arrives late is simply linked in further back.
"""

from typing import Any, NamedTuple

import numpy as np

from factorloom._runtime.kernel import bare_kernel, inline

NONE = -1
DAY = 86_400
SATURDAY = 5
CATEGORIES = 512  # Counted apart. Code 0 is for no category, and for any beyond these.
TREND_DAYS, BUZZ_DAYS, NEWCOMER_DAYS = 10.0, 1.0, 30.0  # The ages at which a check-in counts 1/e.
X, Y, Z, VISITORS, SEEN_DAY = range(5)  # The rows of `Tables.map`.

_LATEST = 16  # The clock shows the earliest of this many latest times, so a few wrong dates cannot move it.
_LINKS = [(name, "i4") for name in ("earlier", "later", "earlier_here")]
CHECKIN = np.dtype(
    [("time", "i8"), ("user", "i4"), ("place", "i4"), *_LINKS, ("minute", "i2"), ("weekday", "i2")]
)
PLACE = np.dtype(
    [
        (name, "f8") for name in ("seen", "trend", "buzz", "newcomers")
    ]  # The last three have faded until `seen`.
    + [
        (name, "i4")
        for name in ("latest", "category", "visits", "visitors", "at_weekends", "stays")
    ]
)


class Tables(NamedTuple):
    checkins: np.ndarray  # CHECKIN, in the order of arrival.
    latest: np.ndarray  # Each user's latest check-in.
    sizes: np.ndarray  # The number of their check-ins.
    firsts: np.ndarray  # A hash table of each user's first check-in at each of their places.
    places: np.ndarray  # PLACE
    hours: np.ndarray  # Places × 24: check-ins.
    map: np.ndarray  # For a scan of all places: each one's position in km, visitors, and day of its latest check-in.
    category_hours: np.ndarray  # Categories × 24, and a last row for all.
    category_moves: (
        np.ndarray
    )  # Categories × categories: one check-in, and the user's next. Totals come last.
    latest_times: np.ndarray


class LiveCounts:
    """Tables keep spare room, and are enlarged by half when it runs out."""

    def __init__(self, n_users: int, points: np.ndarray, categories: np.ndarray, room: int) -> None:
        """Counts of nothing yet, with room for this many check-ins. `points` are the places' positions in space."""
        self.size = self.n_users = self.n_places = 0
        self.tables = Tables(
            np.zeros(0, CHECKIN),
            np.zeros(0, np.int32),
            np.zeros(0, np.int32),
            np.zeros(0, np.int32),
            np.zeros(0, PLACE),
            np.zeros((0, 24), np.float32),
            np.zeros((5, 0), np.float32),
            np.zeros((CATEGORIES + 1, 24), np.float32),
            np.zeros((CATEGORIES + 1, CATEGORIES + 1), np.int32),
            np.full(_LATEST, -np.inf),
        )
        self.add_users(n_users)
        self.add_places(points, categories)
        self._make_room(room)

    @property
    def clock(self) -> float:
        """About the time of the latest check-ins."""
        times = self.tables.latest_times
        return float(times.min() if self.size >= _LATEST else times.max())

    @property
    def visitors(self) -> np.ndarray:
        return self.tables.places["visitors"][: self.n_places]

    def point(self, place: int) -> tuple[float, float, float]:
        return tuple(self.tables.map[:VISITORS, place].tolist())

    def add_users(self, count: int) -> None:
        new = slice(self.n_users, self.n_users + count)
        if new.stop > len(self.tables.latest):
            latest, sizes = (
                enlarged(self.tables.latest, new.stop),
                enlarged(self.tables.sizes, new.stop),
            )
            self.tables = self.tables._replace(latest=latest, sizes=sizes)
        self.tables.latest[new], self.n_users = NONE, new.stop

    def add_places(self, points: np.ndarray, categories: np.ndarray) -> None:
        new, tables = slice(self.n_places, self.n_places + len(points)), self.tables
        if new.stop > len(tables.places):
            places, hours = enlarged(tables.places, new.stop), enlarged(tables.hours, new.stop)
            scanned = np.pad(tables.map, ((0, 0), (0, len(places) - len(tables.places))))
            self.tables = tables = tables._replace(places=places, hours=hours, map=scanned)
        tables.places["latest"][new] = NONE
        tables.places["category"][new] = np.where(categories < CATEGORIES, categories, 0)
        tables.map[:VISITORS, new], self.n_places = points.T, new.stop

    def add(self, checkins: np.ndarray) -> None:
        """Count CHECKIN records, whose users and places have been added."""
        start, stop = self.size, self.size + len(checkins)
        if stop > len(self.tables.checkins):
            self._make_room(stop)
        self.tables.checkins[start:stop] = checkins[np.argsort(checkins["time"], kind="stable")]
        _count(self.tables, start, stop)
        self.size = stop

    def history(self, user: int, at_most: int = 2**31) -> np.ndarray:
        """A user's check-ins, the latest first."""
        found = np.empty(min(at_most, int(self.tables.sizes[user])), CHECKIN)
        _follow(self.tables.checkins, self.tables.latest[user], found)
        return found

    def _make_room(self, size: int) -> None:
        checkins, old = enlarged(self.tables.checkins, size), self.tables.firsts
        firsts = np.full(1 << (len(checkins) * 5 // 4).bit_length(), NONE, np.int32)
        self.tables = self.tables._replace(checkins=checkins, firsts=firsts)
        if self.size:
            _rehash(self.tables, old[old != NONE])


def enlarged(array: np.ndarray, size: int) -> np.ndarray:
    """A copy with room for half as many rows again as `size`."""
    larger = np.zeros((size + size // 2 + 1024, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


def records(
    user: Any, place: Any, time: np.ndarray | None, minute: np.ndarray, weekday: Any
) -> np.ndarray:
    """Columns as CHECKIN records. Undated check-ins all have the time 0."""
    checkins = np.zeros(len(place), CHECKIN)
    checkins["user"], checkins["place"], checkins["minute"] = user, place, minute
    checkins["time"], checkins["weekday"] = (
        0 if time is None else time,
        0 if weekday is None else weekday,
    )
    return checkins


@bare_kernel
def _follow(checkins: np.ndarray, row: int, found: np.ndarray) -> None:
    for step in range(len(found)):
        found[step] = checkins[row]
        row = checkins[row]["earlier"]


@inline
def _slot_of(tables: Tables, user: int, place: int) -> int:
    """Where this pair lies in the hash table, or the gap where it belongs."""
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
def _rehash(tables: Tables, rows: np.ndarray) -> None:
    for row in rows:
        tables.firsts[
            _slot_of(tables, tables.checkins[row]["user"], tables.checkins[row]["place"])
        ] = row


@bare_kernel
def _count(tables: Tables, start: int, stop: int) -> None:
    for row in range(start, stop):
        _link_by_user(tables, row)
        _link_at_place(tables, row)
        _tally(tables, row)
        earliest = 0
        for position in range(_LATEST):
            if tables.latest_times[position] < tables.latest_times[earliest]:
                earliest = position
        tables.latest_times[earliest] = max(
            tables.latest_times[earliest], tables.checkins[row]["time"]
        )


@inline
def _link_by_user(tables: Tables, row: int) -> None:
    checkins = tables.checkins
    checkin = checkins[row]
    earlier, later = tables.latest[checkin["user"]], NONE
    while earlier != NONE and checkins[earlier]["time"] > checkin["time"]:
        earlier, later = checkins[earlier]["earlier"], earlier
    checkin["earlier"], checkin["later"] = earlier, later
    tables.sizes[checkin["user"]] += 1
    if later == NONE:
        tables.latest[checkin["user"]] = row
    else:
        checkins[later]["earlier"] = row
    if earlier != NONE:
        checkins[earlier]["later"] = row
    for first, second, change in (
        (earlier + 0, later + 0, -1),
        (earlier + 0, row, 1),
        (row, later + 0, 1),
    ):
        if first != NONE and second != NONE:
            origin, target = (
                tables.places[checkins[first]["place"]],
                tables.places[checkins[second]["place"]],
            )
            if checkins[first]["place"] == checkins[second]["place"]:
                origin["stays"] += change
            else:
                tables.category_moves[origin["category"], target["category"]] += change
                tables.category_moves[origin["category"], CATEGORIES] += change
                tables.category_moves[CATEGORIES, target["category"]] += change
                tables.category_moves[CATEGORIES, CATEGORIES] += change


@inline
def _link_at_place(tables: Tables, row: int) -> None:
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
def _tally(tables: Tables, row: int) -> None:
    checkin = tables.checkins[row]
    code, day, hour = checkin["place"], checkin["time"] / DAY, checkin["minute"] // 60
    place = tables.places[code]
    if place["visits"] == 0:
        place["seen"] = day
    passed = max(day - place["seen"], 0.0)
    place["seen"] = max(day, place["seen"])
    age = place["seen"] - day
    place["trend"] = place["trend"] * np.exp(-passed / TREND_DAYS) + np.exp(-age / TREND_DAYS)
    place["buzz"] = place["buzz"] * np.exp(-passed / BUZZ_DAYS) + np.exp(-age / BUZZ_DAYS)
    place["newcomers"] *= np.exp(-passed / NEWCOMER_DAYS)
    slot = _slot_of(tables, checkin["user"], code)
    first = tables.firsts[slot]
    if first == NONE or checkin["time"] < tables.checkins[first]["time"]:
        tables.firsts[slot] = row
        place["newcomers"] += np.exp(-age / NEWCOMER_DAYS)
        if first == NONE:
            place["visitors"] += 1
        else:
            place["newcomers"] -= np.exp(
                (tables.checkins[first]["time"] / DAY - place["seen"]) / NEWCOMER_DAYS
            )
    place["visits"] += 1
    place["at_weekends"] += checkin["weekday"] >= SATURDAY
    tables.hours[code, hour] += 1
    tables.category_hours[place["category"], hour] += 1
    tables.category_hours[CATEGORIES, hour] += 1
    tables.map[VISITORS, code], tables.map[SEEN_DAY, code] = place["visitors"], place["seen"]
