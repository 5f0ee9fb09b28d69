"""Queries, the items that they may be given, and the lists that they get."""

from dataclasses import dataclass
from typing import NamedTuple, Self, TypeVar

import numpy as np
from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False)
class UserQueries:
    """A user for each query. A job adds a field for each array of context."""

    user: np.ndarray  # int32 codes.

    def __len__(self) -> int:
        return len(self.user)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        return type(self)(*[values[rows] for values in vars(self).values()])


Q = TypeVar("Q", bound=UserQueries)


@dataclass(frozen=True, eq=False)
class Eligible:
    """The items that may be listed."""

    seen: csr_array | None = (
        None  # Users × items, with sorted indices: a user's own row is left out.
    )
    allowed: np.ndarray | None = None  # One bool for each item, the same for every query.
    again: np.ndarray | None = (
        None  # The same for a user's own row, if it is not left out; `allowed` is for the rest.
    )


class Ranking(NamedTuple):
    """Queries × k, best first. A short list is filled out with item -1 and score -inf."""

    items: np.ndarray  # int32
    scores: np.ndarray  # float32

    @classmethod
    def empty(cls, n_queries: int, k: int) -> "Ranking":
        return cls(
            np.full((n_queries, k), -1, np.int32), np.full((n_queries, k), -np.inf, np.float32)
        )

    def put(self, rows: slice | np.ndarray, part: "Ranking") -> None:
        """Fill in the lists of some of the queries."""
        self.items[rows], self.scores[rows] = part
