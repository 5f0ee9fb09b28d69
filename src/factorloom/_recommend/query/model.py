"""The base class of models that rank items. A model need only `score`: the rest has defaults."""

from abc import ABC, abstractmethod
from typing import Generic, Protocol, TypeVar

import numpy as np
from scipy.sparse import csr_array

from factorloom._recommend.query.ranking import Eligible, Q, Ranking
from factorloom._recommend.query.topk import top_of_scores
from factorloom._runtime.threads import Workers

BLOCK_SCORES = 1 << 21  # A thread holds at most this many scores (8 MB), or else one query's.

# A newcomer's default list merges those of similar users, by reciprocal rank fusion.
_SIMILAR_USERS = 20
_MERGED_LENGTH = 50
_RANK_OFFSET = 10


class NewcomerHistory(Protocol):
    """The events of a user who was not in training."""

    @property
    def counts(self) -> csr_array:
        """The number of events with each item, as one row."""


H = TypeVar("H", bound=NewcomerHistory)


class RankingModel(ABC, Generic[Q, H]):
    """Several threads may query a model at once. Some users and items may have no event."""

    @property
    @abstractmethod
    def counts(self) -> csr_array:
        """The training events of each user with each item, with sorted indices."""

    @abstractmethod
    def score(self, queries: Q) -> np.ndarray:
        """Return queries × items, where higher is better. An item with -inf is never listed."""

    def top(self, queries: Q, k: int, eligible: Eligible, threads: int | None = None) -> Ranking:
        """Return the best k eligible items for each query.

        Override this to answer without scoring every item.
        """
        ranking = Ranking.empty(len(queries), k)
        block_size = max(1, BLOCK_SCORES // self.counts.shape[1])

        def answer_block(start: int) -> None:
            rows = slice(start, start + block_size)
            block = queries[rows]
            ranking.put(rows, top_of_scores(self.score(block), block.user, k, eligible))

        with Workers(threads) as workers:
            workers.map(answer_block, range(0, len(queries), block_size))
        return ranking

    def top_for_newcomer(self, history: H, query: Q, k: int, allowed: np.ndarray) -> Ranking:
        """Return the list for one query by a user who was not in training."""
        users, cosines = self._similar_users(history)
        their_queries = query[np.zeros(len(users), int)]
        their_queries.user[:] = users
        length = max(k, _MERGED_LENGTH)
        lists = self.top(their_queries, length, Eligible(allowed=allowed), threads=1).items
        votes = cosines[:, None] / (_RANK_OFFSET + np.arange(length))
        is_listed = lists >= 0
        scores = np.bincount(lists[is_listed], votes[is_listed], minlength=self.counts.shape[1])
        return best_items(scores, k, allowed)

    def similarity(self, item: int) -> np.ndarray:
        """Return how like this item each item is: by default, the cosine between their users."""
        counts = self.counts
        cells = np.flatnonzero(counts.indices == item)
        users = np.searchsorted(counts.indptr, cells, "right") - 1
        n_common_users = np.bincount(counts[users].indices, minlength=counts.shape[1])
        n_users = np.bincount(counts.indices, minlength=counts.shape[1])
        return n_common_users / np.sqrt(np.maximum(n_users * len(users), 1))

    def reasons(self, queries: Q, items: np.ndarray) -> list[str] | None:
        """Return why `items[i]` suits `queries[i]`, or None if the model cannot say."""
        return None

    def _similar_users(self, history: H) -> tuple[np.ndarray, np.ndarray]:
        """Return the users whose sets of items are most like a history's, and their cosines."""
        has_item = history.counts.sign().toarray()[0]
        n_common_items = self.counts.sign() @ has_item
        n_items = np.diff(self.counts.indptr)
        cosines = n_common_items / np.sqrt(np.maximum(n_items * has_item.sum(), 1))
        n_similar = min(_SIMILAR_USERS, np.count_nonzero(cosines))
        users = np.argsort(-cosines, kind="stable")[:n_similar]
        return users, cosines[users]


def best_items(scores: np.ndarray, k: int, allowed: np.ndarray | None) -> Ranking:
    """Return one list: the best k of the allowed items, given a score for every item."""
    return top_of_scores(scores[None], np.zeros(1, np.int32), k, Eligible(allowed=allowed))
