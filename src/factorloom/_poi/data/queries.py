"""What a place model is asked."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from factorloom._query.ranking import UserQueries

ANY_DAY = -1


@dataclass(frozen=True, eq=False)
class Queries(UserQueries):
    """Users, each at a local time."""

    minute: np.ndarray  # int16: the minute of the day.
    weekday: np.ndarray  # int8: Monday is 0; ANY_DAY where the query does not say.

    @classmethod
    def of(cls, user: ArrayLike, minute: ArrayLike, weekday: ArrayLike | None = None) -> "Queries":
        """Queries from codes of any integer type. One minute or weekday may stand for all."""
        users = np.array(user, np.int32, ndmin=1)
        days = ANY_DAY if weekday is None else weekday
        return cls(users, np.full(len(users), minute, np.int16), np.full(len(users), days, np.int8))

    @property
    def hour(self) -> np.ndarray:
        return self.minute // 60
