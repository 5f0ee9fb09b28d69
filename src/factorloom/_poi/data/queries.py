"""The queries that a place model answers."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from factorloom._recommend.query.ranking import UserQueries

ANY_MINUTE = -1
ANY_DAY = -1


@dataclass(frozen=True, eq=False)
class Queries(UserQueries):
    """Users, each with what is known of when and where. `top` and `score` always get a minute."""

    minute: np.ndarray  # int16: the minute of the local day, or ANY_MINUTE.
    weekday: np.ndarray  # int8: from 0 for Monday, or ANY_DAY.
    time: np.ndarray  # float64: seconds since 1970 on the local clock, or NaN.
    here: np.ndarray  # float64, queries × (lat, lon): where the user is, or NaN.
    recent: np.ndarray  # Objects: CHECKIN records that count for this query alone, or None.

    # Models ignore these two, which `routes.py` acts on.
    also_seen: np.ndarray  # Objects: places that count as visited but shape no score, or None.
    fold_in: np.ndarray  # bool: score the user afresh from their check-ins, as a newcomer.

    @classmethod
    def of(
        cls,
        user: ArrayLike,
        minute: ArrayLike,
        weekday: ArrayLike | None = None,
        time: ArrayLike = np.nan,
    ) -> "Queries":
        """Make queries for user codes. One minute, weekday or time may stand for all."""
        users = np.array(user, np.int32, ndmin=1)
        size = len(users)
        return cls(
            user=users,
            minute=np.full(size, minute, np.int16),
            weekday=np.full(size, ANY_DAY if weekday is None else weekday, np.int8),
            time=np.full(size, time, np.float64),
            here=np.full((size, 2), np.nan),
            recent=np.empty(size, object),
            also_seen=np.empty(size, object),
            fold_in=np.zeros(size, bool),
        )

    def at(self, minute: np.ndarray) -> "Queries":
        """Return the same queries at other minutes of the day."""
        return replace(self, minute=minute.astype(np.int16))

    @property
    def hour(self) -> np.ndarray:
        return self.minute // 60

    @property
    def has_recent(self) -> np.ndarray:
        return _is_given(self.recent)

    @property
    def has_also_seen(self) -> np.ndarray:
        return _is_given(self.also_seen)


def _is_given(objects: np.ndarray) -> np.ndarray:
    return np.array([value is not None for value in objects.tolist()], bool)
