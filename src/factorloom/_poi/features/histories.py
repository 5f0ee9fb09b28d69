"""What each user has done, with one entry for each of their places."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from factorloom._poi.data.visits import Visits
from factorloom._recommend.query.sparse import with_values

LATELY = 0.3  # In the time scale's unit: the age at which a visit counts 1/e.
_DAY = 86_400


@dataclass(frozen=True)
class TimeScale:
    """Ages in units of the median check-in's age, so that a month of data and a decade of it look alike."""

    now: int
    unit: float

    @classmethod
    def of(cls, visits: Visits) -> "TimeScale | None":
        if visits.time is None:
            return None
        return cls(
            int(visits.time.max()), max(float(visits.time.max() - np.median(visits.time)), _DAY)
        )

    def age(self, time: np.ndarray) -> np.ndarray:
        return (np.maximum(self.now - time, 0) / self.unit).astype(np.float32)


class Histories:
    """Arrays with an item for each stored cell of `visited`."""

    def __init__(self, visits: Visits, time_scale: TimeScale | None) -> None:
        counts = visits.counts
        self.visited, self.checkins = counts.sign(), counts.data
        self.sizes = np.diff(counts.indptr)
        self.user, self.place = (
            np.repeat(np.arange(visits.n_users, dtype=np.int32), self.sizes),
            counts.indices,
        )
        keys = visits.user.astype(np.int64) * visits.n_places + visits.place
        order = (
            np.argsort(keys, kind="stable")
            if visits.time is None
            else np.lexsort((visits.time, keys))
        )
        starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        self.hours = np.bitwise_or.reduceat(
            np.int32(1) << visits.hour[order].astype(np.int32), starts
        )  # One bit each.
        self.firsts = order[starts]  # The row of each first visit.
        self.freshness = np.ones(len(starts), np.float32)  # Beside the user's own latest check-in.
        if time_scale and visits.time is not None:
            self.first_age = time_scale.age(visits.time[self.firsts])
            self.last_age = time_scale.age(
                visits.time[order[np.append(starts[1:], len(order)) - 1]]
            )
            self.absence = np.full(visits.n_users, self.first_age.max())
            began = np.zeros(visits.n_users, np.float32)
            np.minimum.at(self.absence, self.user, self.last_age)
            np.maximum.at(began, self.user, self.first_age)
            self.stay = np.maximum(began - self.absence, 0)
            self.freshness = np.exp((self.absence[self.user] - self.last_age) / np.float32(LATELY))

    def matrix(self, values: np.ndarray) -> csr_array:
        """Users × places, holding these values."""
        return with_values(self.visited, values)
