"""What goes into a model and what comes out: queries, eligible items and ranked lists."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self, TypeVar

import numpy as np
from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False)
class UserQueries:
    """Queries stored by column. A subclass adds an array for each kind of context."""

    user: np.ndarray  # int32 codes.

    def __len__(self) -> int:
        return len(self.user)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        return type(self)(*[column[rows] for column in vars(self).values()])

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Join one or more batches of queries, in order."""
        columns = zip(*[vars(part).values() for part in parts], strict=True)
        return cls(*map(np.concatenate, columns))


Q = TypeVar("Q", bound=UserQueries)


@dataclass(frozen=True, eq=False)
class Eligible:
    """Which items may be listed. By default, all of them.

    Attributes:
        seen: Users × items, with sorted indices. The items in a user's own row are left out.
        allowed: One bool for each item, the same for every query. The rest are left out.
        allowed_if_seen: If given, this mask alone decides for the items in a user's own row.
    """

    seen: csr_array | None = None
    allowed: np.ndarray | None = None
    allowed_if_seen: np.ndarray | None = None

    @property
    def lists_seen(self) -> bool:
        """Whether a list may hold items that its user has seen."""
        return self.seen is None or self.allowed_if_seen is not None

    def narrowed(self, mask: np.ndarray | None) -> "Eligible":
        """Leave out the items that are not in a mask, too."""
        if mask is None:
            return self
        allowed = mask if self.allowed is None else self.allowed & mask
        if_seen = None if self.allowed_if_seen is None else self.allowed_if_seen & mask
        return Eligible(self.seen, allowed, if_seen)

    def allows_seen(self, items: np.ndarray | slice) -> np.ndarray | bool:
        """Return whether these items may be listed to a user who has seen them."""
        if self.seen is None:
            return True if self.allowed is None else self.allowed[items]
        return False if self.allowed_if_seen is None else self.allowed_if_seen[items]


class Ranking(NamedTuple):
    """One list for each query, best first. A short list is padded with item -1 and score -inf."""

    items: np.ndarray  # int32, queries × k.
    scores: np.ndarray  # float32, queries × k.

    @classmethod
    def empty(cls, n_queries: int, k: int) -> "Ranking":
        items = np.full((n_queries, k), -1, np.int32)
        scores = np.full((n_queries, k), -np.inf, np.float32)
        return cls(items, scores)

    def take(self, rows: slice | np.ndarray) -> "Ranking":
        """Return the lists of some of the queries. A slice gives a view."""
        return Ranking(self.items[rows], self.scores[rows])

    def put(self, rows: slice | np.ndarray, part: "Ranking") -> None:
        """Fill in the lists of some of the queries."""
        self.items[rows] = part.items
        self.scores[rows] = part.scores
