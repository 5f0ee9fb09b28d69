"""The items that a query may be given, and the lists that it gets."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False)
class Eligible:
    """The items that may be listed."""

    seen: "csr_array | None" = None  # Users × items, with sorted indices: a user's own row is left out.
    allowed: np.ndarray | None = None  # One bool for each item, the same for every query.


class Ranking(NamedTuple):
    """Queries × k, best first. A short list is filled out with item -1 and score -inf."""

    items: np.ndarray  # int32
    scores: np.ndarray  # float32

    @classmethod
    def empty(cls, n_queries: int, k: int) -> "Ranking":
        return cls(np.full((n_queries, k), -1, np.int32), np.full((n_queries, k), -np.inf, np.float32))

    def put(self, rows: slice | np.ndarray, part: "Ranking") -> None:
        """Fill in the lists of some of the queries."""
        self.items[rows], self.scores[rows] = part
