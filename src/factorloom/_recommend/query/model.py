"""What a fitted model does for a query. It need only `score`: the other answers have defaults that serve any model."""

from abc import ABC, abstractmethod
from typing import Generic, Protocol, TypeVar

import numpy as np
from scipy.sparse import csr_array

from factorloom._recommend.query.ranking import Eligible, Q, Ranking
from factorloom._recommend.query.topk import top_of_scores
from factorloom._runtime.threads import Workers

BLOCK_SCORES = (
    1 << 21
)  # The most scores that one thread holds, 8 MB; or one query's, if there are more items.
_SIMILAR_USERS, _LIST_LENGTH, _RANK_DAMPING = 20, 50, 10


class History(Protocol):
    """The events of a user who was not in training, in the model's item codes."""

    @property
    def counts(self) -> csr_array:
        """1 × items."""


H = TypeVar("H", bound=History)


class RankingModel(ABC, Generic[Q, H]):
    """It is queried from several threads at once. Some users and items may have no event."""

    @property
    @abstractmethod
    def counts(self) -> csr_array:
        """Training events for each user and item, with sorted indices."""

    @abstractmethod
    def score(self, queries: Q) -> np.ndarray:
        """Queries × items, higher being better. An item that scores -inf is never listed."""

    def top(self, queries: Q, k: int, eligible: Eligible, threads: int | None = None) -> Ranking:
        """The best k eligible items for each query. Override it to answer without scoring every item."""
        ranking, step = Ranking.empty(len(queries), k), max(1, BLOCK_SCORES // self.counts.shape[1])

        def answer(start: int) -> None:
            block = queries[rows := slice(start, start + step)]
            ranking.put(rows, top_of_scores(self.score(block), block.user, k, eligible))

        with Workers(threads) as workers:
            workers.map(answer, range(0, len(queries), step))
        return ranking

    def top_for_newcomer(self, history: H, query: Q, k: int, allowed: np.ndarray) -> Ranking:
        """As `top`, for one query. By default, similar users' lists, merged by reciprocal rank and similarity."""
        counts, own, eligible = (
            self.counts,
            history.counts.sign().toarray()[0],
            Eligible(allowed=allowed),
        )
        cosines = counts.sign() @ own / np.sqrt(np.maximum(np.diff(counts.indptr) * own.sum(), 1))
        users = np.argsort(-cosines, kind="stable")[
            : min(_SIMILAR_USERS, np.count_nonzero(cosines))
        ]
        theirs = query[np.zeros(len(users), int)]
        theirs.user[:] = users
        lists = self.top(theirs, max(k, _LIST_LENGTH), eligible, threads=1).items
        votes = cosines[users, None] / (_RANK_DAMPING + np.arange(lists.shape[1]))
        scores = np.bincount(lists[lists >= 0], votes[lists >= 0], minlength=counts.shape[1])
        return top_of_scores(scores[None], query.user, k, eligible)

    def similarity(self, item: int) -> np.ndarray:
        """How like this item each item is. By default, the cosine between their sets of users."""
        counts = self.counts
        users = np.searchsorted(counts.indptr, np.flatnonzero(counts.indices == item), "right") - 1
        shared, sizes = (
            np.bincount(rows.indices, minlength=counts.shape[1]) for rows in (counts[users], counts)
        )
        return shared / np.sqrt(np.maximum(sizes * len(users), 1))

    def reasons(self, queries: Q, items: np.ndarray) -> list[str] | None:
        """Why `items[i]` suits `queries[i]`, from the model's own terms; None if the model cannot say."""
        return None

    def reasons_for_newcomer(self, history: H, query: Q, items: np.ndarray) -> list[str] | None:
        """Why each item suits a new user's one query."""
        return None
