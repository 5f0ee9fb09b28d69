"""Baskets: the events of one user at one time. And the items that go into the same basket."""

import numpy as np
from scipy.sparse import csr_array

from factorloom._items.data.events import EventLog
from factorloom._items.privacy import shared_popularity
from factorloom._recommend.privacy import is_shared

# With smaller baskets on average, a log is one of single events, such as clicks.
_LEAST_MEAN_SIZE = 1.2
_SHRINKAGE = 5.0  # It lowers the scores of pairs that few users have had together.


def basket_starts(log: EventLog) -> np.ndarray:
    """Return the first row of each basket, followed by the number of rows."""
    is_start = np.diff(log.user, prepend=-1) != 0
    if log.time is not None:
        is_start |= np.diff(np.nan_to_num(log.time, nan=-1e300), prepend=np.nan) != 0
    return np.append(np.flatnonzero(is_start), len(log))


def without_views(log: EventLog) -> EventLog:
    return log if log.has_had is None else log.take(np.flatnonzero(log.has_had))


def has_baskets(log: EventLog) -> bool:
    """Return whether users often take several items at one time. Views do not count."""
    log = without_views(log)
    n_baskets = len(basket_starts(log)) - 1
    return log.time is not None and len(log) >= _LEAST_MEAN_SIZE * n_baskets


def first_likes(log: EventLog) -> np.ndarray:
    """Return whether each event is its user's first like of its item."""
    liked = np.flatnonzero(log.weight > 0)
    _, first_of_pair = np.unique(log.pairs()[liked], return_index=True)
    is_first = np.zeros(len(log), bool)
    is_first[liked[first_of_pair]] = True
    return is_first


class Complements:
    """Finds what goes into the same basket. In a log of single events, a user is one basket."""

    def __init__(self, log: EventLog) -> None:
        log = without_views(log)
        if has_baskets(log):
            starts = basket_starts(log)
        else:
            starts = np.flatnonzero(np.diff(log.user, prepend=-1, append=-1))
        cells = ((log.weight > 0).astype(np.float32), log.item.copy(), starts.copy())
        self._baskets = csr_array(cells, (len(starts) - 1, log.shape[1]))
        self._baskets.sum_duplicates()
        self._baskets.eliminate_zeros()
        self._baskets_of_items = self._baskets.T.tocsr()
        self._owners = log.user[starts[:-1]]
        self._popularity = shared_popularity(log)

    def scores(self, items: np.ndarray) -> np.ndarray:
        """Return how well each item goes with these. It is -inf where it goes with none.

        A pair's score is the cosine between the two items' users, where only those who had both
        in one basket count as common. A pair that one user alone has had is not told.
        """
        scores = np.zeros(len(self._popularity))
        for item in items.tolist():
            n_users = self._users_with_both(item)
            norms = np.sqrt(self._popularity[item] * self._popularity) + _SHRINKAGE
            scores += n_users * is_shared(n_users) / norms
        scores[items] = 0
        return np.where(scores > 0, scores, -np.inf)

    def _users_with_both(self, item: int) -> np.ndarray:
        baskets = self._baskets_of_items[[item]].indices
        cells = self._baskets[baskets].tocoo()
        n_items = len(self._popularity)
        users = self._owners[baskets][cells.row].astype(np.int64)
        pairs = np.unique(users * n_items + cells.col)
        return np.bincount(pairs % n_items, minlength=n_items)
