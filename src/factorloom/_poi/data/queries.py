"""What a place model is asked."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from factorloom._recommend.query.ranking import UserQueries

ANY_MINUTE = ANY_DAY = -1


@dataclass(frozen=True, eq=False)
class Queries(UserQueries):
    """Users, each with whatever is known of when and where. `top` and `score` are always given a minute."""

    minute: np.ndarray  # int16: the minute of the local day, or ANY_MINUTE.
    weekday: np.ndarray  # int8: Monday is 0; or ANY_DAY.
    time: np.ndarray  # float64: the local clock and calendar, in seconds since 1970; or NaN.
    here: np.ndarray  # float64, queries × (lat, lon): where the user is; or NaN.
    recent: np.ndarray  # Objects: CHECKIN records that count for this query alone; or None.

    @classmethod
    def of(
        cls,
        user: ArrayLike,
        minute: ArrayLike,
        weekday: ArrayLike | None = None,
        time: ArrayLike = np.nan,
    ) -> "Queries":
        """Queries from codes of any integer type. One minute, weekday or time may stand for all."""
        users = np.array(user, np.int32, ndmin=1)
        size, days = len(users), ANY_DAY if weekday is None else weekday
        when = (
            np.full(size, minute, np.int16),
            np.full(size, days, np.int8),
            np.full(size, time, np.float64),
        )
        return cls(users, *when, np.full((size, 2), np.nan), np.empty(size, object))

    def at(self, minute: np.ndarray) -> "Queries":
        return replace(self, minute=minute.astype(np.int16))

    @property
    def hour(self) -> np.ndarray:
        return self.minute // 60

    @property
    def has_recent(self) -> np.ndarray:
        return np.array([rows is not None for rows in self.recent], bool)
