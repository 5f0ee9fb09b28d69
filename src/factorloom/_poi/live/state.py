"""A model's check-ins as they now stand: those of its fit, and those that came later.

The codes of the fit keep their meaning. Times are on the local clock and calendar, so that rows
with and without a time zone can be compared.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from factorloom._poi.data.geography import points_km
from factorloom._poi.data.preparation import local_times
from factorloom._poi.data.queries import Queries
from factorloom._poi.data.visits import Visits
from factorloom._poi.live.counts import CHECKIN, LiveCounts, records
from factorloom._poi.live.places import LivePlaces, PlaceRow
from factorloom._recommend.ids import IdMap

_CLOCK_SKEW_SECONDS = 60  # A check-in this much later than a query still counts as before it.
_NO_CHECKINS = np.zeros(0, CHECKIN)
_NO_FRIENDS = np.zeros(0, np.int32)


class Situation(NamedTuple):
    """One query, with what its user has done. The first five fields are as in `Queries`."""

    user: int  # A new user has the next free code.
    minute: int
    weekday: int
    time: float
    here: np.ndarray
    history: np.ndarray  # CHECKIN records up to `time`, the latest first, the query's own included.
    visited: np.ndarray  # The place of each of the user's check-ins, whenever it was.
    visible: np.ndarray | None = None  # Whether the user may know of each place. None means all.


class LiveState:
    """The users, places and check-ins of a model. Updates change it in place."""

    def __init__(self, visits: Visits) -> None:
        self.visits = visits  # The check-ins of the fit.
        self.users = IdMap(visits.user_ids)
        self.places = LivePlaces(visits)
        self.changed_users: set[int] = set()  # Those with a check-in since the fit.

    @cached_property
    def counts(self) -> LiveCounts:
        """The counts of all check-ins. They are built on first use, as many models need none."""
        counts = self.empty_counts(len(self.visits))
        counts.add(records_of(self.visits))
        return counts

    def empty_counts(self, room: int) -> LiveCounts:
        """Return counts for these users and places, with no check-in yet."""
        points = points_km(self.places.coordinates)
        return LiveCounts(len(self.users), points, self.places.category, room)

    @property
    def later(self) -> np.ndarray:
        """The check-ins that came after the fit, in the order in which they were counted."""
        if not self.changed_users:
            return _NO_CHECKINS
        return self.counts.tables.checkins[len(self.visits) : self.counts.size]

    def add(
        self, checkins: np.ndarray, users: Sequence[str] = (), places: Sequence[PlaceRow] = ()
    ) -> None:
        """Add CHECKIN records. The new `users` and `places` get the next codes, in order."""
        counts = self.counts  # Built now, if need be, before there are more users and places.
        if users:
            self.users.extend(users)
            counts.add_users(len(users))
        if places:
            new = slice(len(self.places), None)
            self.places.add(places)
            counts.add_places(points_km(self.places.coordinates[new]), self.places.category[new])
        counts.add(checkins)
        self.changed_users.update(checkins["user"].tolist())

    def changed(self, users: np.ndarray) -> np.ndarray:
        """Return whether each of these users is new, or has checked in since the fit."""
        is_new = users >= self.visits.n_users
        if not self.changed_users:
            return is_new
        return is_new | [user in self.changed_users for user in users.tolist()]

    def history(self, user: int) -> np.ndarray:
        """Return a user's stored CHECKIN records, the latest first."""
        return self.counts.history(user) if 0 <= user < len(self.users) else _NO_CHECKINS

    def friends(self, user: int) -> np.ndarray:
        links = self._friendships
        if user >= links.shape[0]:
            return _NO_FRIENDS
        return links.indices[links.indptr[user] : links.indptr[user + 1]]

    @cached_property
    def _friendships(self) -> csr_array:
        first, second = self.visits.friends.T
        both_ways = np.concatenate([first, second]), np.concatenate([second, first])
        size = self.visits.n_users
        return csr_array((np.ones(2 * len(first), bool), both_ways), shape=(size, size))

    def situation(self, queries: Queries, row: int) -> Situation:
        """Return one of the queries, with its user's check-ins before its time."""
        user = int(queries.user[row])
        time = float(queries.time[row])
        history = self.history(user)
        if queries.recent[row] is not None:
            history = self._merge(queries.recent[row], history)
        visited = history["place"]

        n_later = np.count_nonzero(history["time"] > time + _CLOCK_SKEW_SECONDS)
        if n_later < len(history):
            history = history[n_later:]
        elif n_later:
            time = np.nan  # A time before all of the check-ins gives only the hour and weekday.
        minute = int(queries.minute[row])
        weekday = int(queries.weekday[row])
        return Situation(user, minute, weekday, time, queries.here[row], history, visited)

    def _merge(self, recent: np.ndarray, stored: np.ndarray) -> np.ndarray:
        """Return both sets of check-ins, the latest first. A dated one in both counts once."""
        if self.visits.time is not None:
            stored_keys = set(stored[["time", "place"]].tolist())
            is_new = [key not in stored_keys for key in recent[["time", "place"]].tolist()]
            recent = recent[is_new]
        merged = np.concatenate([recent, stored])
        return merged[np.argsort(-merged["time"], kind="stable")]


def records_of(visits: Visits) -> np.ndarray:
    """Return check-ins as CHECKIN records, in local time."""
    time = None if visits.time is None else local_times(visits).astype(np.int64)
    return records(visits.user, visits.place, time, visits.minute, visits.weekday)
