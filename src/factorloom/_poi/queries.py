"""What a model is asked, what it may answer with, and its answer."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from scipy.sparse import csr_array

ANY_DAY = -1


@dataclass(frozen=True, eq=False)
class Queries:
    """Users, each at a local time."""

    user: np.ndarray  # int32 codes.
    minute: np.ndarray  # int16: the minute of the day.
    weekday: np.ndarray  # int8: Monday is 0; ANY_DAY where the query does not say.

    @classmethod
    def of(cls, user: ArrayLike, minute: ArrayLike, weekday: ArrayLike | None = None) -> "Queries":
        """Queries from codes of any integer type. One minute or weekday may stand for all."""
        users = np.array(user, np.int32, ndmin=1)
        days = ANY_DAY if weekday is None else weekday
        return cls(users, np.full(len(users), minute, np.int16), np.full(len(users), days, np.int8))

    def __len__(self) -> int:
        return len(self.user)

    def __getitem__(self, rows: slice | np.ndarray) -> "Queries":
        return Queries(self.user[rows], self.minute[rows], self.weekday[rows])

    @property
    def hour(self) -> np.ndarray:
        return self.minute // 60


@dataclass(frozen=True, eq=False)
class Eligible:
    """The places that may be listed."""

    visited: "csr_array | None" = None  # Users × places, with sorted indices: a user's own row is left out.
    allowed: np.ndarray | None = None  # One bool for each place, the same for every query.


class Ranking(NamedTuple):
    """Queries × k, best first. A short list is filled out with place -1 and score -inf."""

    places: np.ndarray  # int32
    scores: np.ndarray  # float32

    @classmethod
    def empty(cls, n_queries: int, k: int) -> "Ranking":
        return cls(np.full((n_queries, k), -1, np.int32), np.full((n_queries, k), -np.inf, np.float32))

    def put(self, rows: slice | np.ndarray, part: "Ranking") -> None:
        """Fill in the lists of some of the queries."""
        self.places[rows], self.scores[rows] = part
