"""Each user's history, summarized by (user, place) pair."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from factorloom._poi.data.visits import Visits
from factorloom._recommend.query.sparse import with_values

RECENCY_SCALE = 0.3  # The age, in the time scale's unit, at which a visit counts 1/e.
_DAY = 86_400


@dataclass(frozen=True)
class TimeScale:
    """Measures ages in units of the median check-in's age, so a month and a decade look alike."""

    now: int
    unit: float

    @classmethod
    def of(cls, visits: Visits) -> "TimeScale | None":
        """Return the scale of these check-ins, or None if they have no dates."""
        if visits.time is None:
            return None
        latest = visits.time.max()
        median_age = float(latest - np.median(visits.time))
        return cls(int(latest), max(median_age, _DAY))

    def age(self, time: np.ndarray) -> np.ndarray:
        return (np.maximum(self.now - time, 0) / self.unit).astype(np.float32)


class Histories:
    """Facts about the places that each user has visited.

    An entry is one (user, place) pair: a stored cell of `visited`, in the order of that matrix.
    """

    visited: csr_array  # Users × places, with a 1 for each entry.
    sizes: np.ndarray  # The number of entries of each user.

    # One value for each entry:
    user: np.ndarray
    place: np.ndarray
    checkins: np.ndarray
    hour_bits: np.ndarray  # Bit h is set if the user has been there in hour h.
    first_rows: np.ndarray  # The row of the first check-in.
    recency: np.ndarray  # 1 for the user's latest place, and less for older ones.

    # These exist only if the check-ins have dates.
    first_age: np.ndarray  # For each entry, the age of its first check-in.
    last_age: np.ndarray  # For each entry, the age of its latest check-in.
    absence: np.ndarray  # For each user, the age of their latest check-in.
    active_span: np.ndarray  # For each user, the time from their first check-in to their latest.

    def __init__(self, visits: Visits, time_scale: TimeScale | None) -> None:
        counts = visits.counts
        self.visited = counts.sign()
        self.sizes = np.diff(counts.indptr)
        self.user = np.repeat(np.arange(visits.n_users, dtype=np.int32), self.sizes)
        self.place = counts.indices
        self.checkins = counts.data

        order, starts = _group_by_entry(visits)
        bits = np.int32(1) << visits.hour[order].astype(np.int32)
        self.hour_bits = np.bitwise_or.reduceat(bits, starts)
        self.first_rows = order[starts]
        self.recency = np.ones(len(starts), np.float32)
        if time_scale and visits.time is not None:
            last_rows = order[np.append(starts[1:], len(order)) - 1]
            self.first_age = time_scale.age(visits.time[self.first_rows])
            self.last_age = time_scale.age(visits.time[last_rows])
            self._measure_activity(visits.n_users)

    def _measure_activity(self, n_users: int) -> None:
        self.absence = np.full(n_users, self.first_age.max())
        np.minimum.at(self.absence, self.user, self.last_age)
        oldest = np.zeros(n_users, np.float32)
        np.maximum.at(oldest, self.user, self.first_age)
        self.active_span = np.maximum(oldest - self.absence, 0)
        self.recency = np.exp((self.absence[self.user] - self.last_age) / np.float32(RECENCY_SCALE))

    def as_matrix(self, values: np.ndarray) -> csr_array:
        """Arrange one value for each entry as a matrix of users × places."""
        return with_values(self.visited, values)


def _group_by_entry(visits: Visits) -> tuple[np.ndarray, np.ndarray]:
    """Sort the rows by user, place and time. Return that order, and where each entry starts."""
    keys = visits.user.astype(np.int64) * visits.n_places + visits.place
    if visits.time is None:
        order = np.argsort(keys, kind="stable")
    else:
        order = np.lexsort((visits.time, keys))
    return order, np.flatnonzero(np.diff(keys[order], prepend=-1))
