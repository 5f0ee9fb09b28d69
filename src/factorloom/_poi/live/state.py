"""A model's check-ins as they stand: those of its fit, and those that came later. Codes of the fit keep their meaning.

Times here are those of the local clock and calendar, so rows with and without a zone can be compared.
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
from factorloom._poi.live.places import Ids, LivePlaces, PlaceRow

_SKEW_SECONDS = 60  # A check-in this much later than a query still counts as before it.
_NO_CHECKINS, _NO_FRIENDS = np.zeros(0, CHECKIN), np.zeros(0, np.int32)


class Situation(NamedTuple):
    """One query, with what its user has done. The first five are as in `Queries`."""

    user: int  # It may lie beyond the users of the fit, or beyond all who are known.
    minute: int
    weekday: int
    time: float
    here: np.ndarray
    history: (
        np.ndarray
    )  # CHECKIN records up to `time`, the latest first; the query's recent ones are among them.
    visited: np.ndarray  # The place of every check-in of theirs, whenever it was.
    visible: np.ndarray | None = (
        None  # One bool for each place: the user may know of it. None if all are.
    )


class Live:
    def __init__(self, visits: Visits) -> None:
        self.visits, self.users, self.places = (
            visits,
            Ids(visits.user_ids, visits.n_users),
            LivePlaces(visits),
        )
        self.changed_users: set[int] = set()  # Those with a check-in since the fit.

    @cached_property
    def counts(self) -> LiveCounts:
        """Built when first needed, since a model that is asked only by the hour never is."""
        counts = self.empty_counts(len(self.visits))
        counts.add(records_of(self.visits))
        return counts

    def empty_counts(self, room: int) -> LiveCounts:
        return LiveCounts(
            len(self.users), points_km(self.places.coordinates), self.places.category, room
        )

    @property
    def later(self) -> np.ndarray:
        """The check-ins that came after the fit, in the order in which they were counted."""
        return (
            self.counts.tables.checkins[len(self.visits) : self.counts.size]
            if self.changed_users
            else _NO_CHECKINS
        )

    def add(
        self, checkins: np.ndarray, users: Sequence[str] = (), places: Sequence[PlaceRow] = ()
    ) -> None:
        """Take in CHECKIN records. Any new users and places get the next codes, in order."""
        counts, known = self.counts, len(self.places)
        if users:
            self.users.extend(users)
            counts.add_users(len(users))
        if places:
            self.places.add(places)
            counts.add_places(
                points_km(self.places.coordinates[known:]), self.places.category[known:]
            )
        counts.add(checkins)
        self.changed_users.update(checkins["user"].tolist())

    def changed(self, users: np.ndarray) -> np.ndarray:
        """Which of these users the fit does not know as they now are."""
        changed = users >= self.visits.n_users
        return (
            changed | [user in self.changed_users for user in users.tolist()]
            if self.changed_users
            else changed
        )

    def history(self, user: int) -> np.ndarray:
        return self.counts.history(user) if 0 <= user < len(self.users) else _NO_CHECKINS

    def friends(self, user: int) -> np.ndarray:
        links = self._friendships
        return (
            links.indices[links.indptr[user] : links.indptr[user + 1]]
            if user < links.shape[0]
            else _NO_FRIENDS
        )

    @cached_property
    def _friendships(self) -> csr_array:
        links, size = (
            np.vstack([self.visits.friends, self.visits.friends[:, ::-1]]),
            self.visits.n_users,
        )
        return csr_array(
            (np.ones(len(links), bool), tuple(np.ascontiguousarray(links.T))), shape=(size, size)
        )

    def situation(self, queries: Queries, row: int) -> Situation:
        """A time before all of the user's check-ins says only the hour and the weekday."""
        user, time, recent = int(queries.user[row]), float(queries.time[row]), queries.recent[row]
        history = self.history(user)
        if recent is not None:
            stored = (
                set(history[["time", "place"]].tolist()) if self.visits.time is not None else set()
            )
            history = np.concatenate(
                [recent[[key not in stored for key in recent[["time", "place"]].tolist()]], history]
            )
            history = history[np.argsort(-history["time"], kind="stable")]
        visited, later = history["place"], np.count_nonzero(history["time"] > time + _SKEW_SECONDS)
        if later < len(history):
            history = history[later:]
        elif later:
            time = np.nan
        when = int(queries.minute[row]), int(queries.weekday[row]), time
        return Situation(user, *when, queries.here[row], history, visited)


def records_of(visits: Visits) -> np.ndarray:
    time = None if visits.time is None else local_times(visits).astype(np.int64)
    return records(visits.user, visits.place, time, visits.minute, visits.weekday)
