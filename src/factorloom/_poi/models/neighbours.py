"""Answers that need only the training check-ins, and so serve any model."""

from typing import TYPE_CHECKING

import numpy as np

from factorloom._poi.data.checkins import Visits
from factorloom._poi.data.queries import Queries
from factorloom._query.ranking import Eligible, Ranking
from factorloom._query.topk import top_of_scores

if TYPE_CHECKING:
    from factorloom._poi.models.base import Model

_LENDERS = 20
_LIST_LENGTH = 50
_RANK_DAMPING = 10


def shared_visitors(visits: Visits, place: int) -> np.ndarray:
    """The cosine between the set of visitors of one place and that of each place."""
    counts = visits.counts
    visitors = np.unique(visits.user[visits.place == place])
    shared = np.bincount(counts[visitors].indices, minlength=visits.n_places)
    sizes = np.bincount(counts.indices, minlength=visits.n_places)
    return shared / np.sqrt(np.maximum(sizes * len(visitors), 1))


def similar_users(visits: Visits, places: np.ndarray, at_most: int) -> tuple[np.ndarray, np.ndarray]:
    """The users whose sets of places are most like this one, and their cosines with it."""
    wanted = np.zeros(visits.n_places, np.float32)
    wanted[places] = 1
    cosine = visits.counts.sign() @ wanted / np.sqrt(np.maximum(np.diff(visits.counts.indptr) * wanted.sum(), 1))
    users = np.argsort(-cosine, kind="stable")[: min(at_most, np.count_nonzero(cosine))]
    return users, cosine[users]


def borrowed_lists(model: "Model", history: Visits, queries: Queries, k: int, allowed: np.ndarray) -> Ranking:
    """Lists for a new user: those of similar users, merged by reciprocal rank and weighted by similarity."""
    users, cosines = similar_users(model.visits, history.place, _LENDERS)
    ranking, eligible = Ranking.empty(len(queries), k), Eligible(allowed=allowed)
    for row in range(len(queries)):
        theirs = Queries.of(users, queries.minute[row], queries.weekday[row])
        lists = model.top(theirs, max(k, _LIST_LENGTH), eligible, threads=1).items
        votes = cosines[:, None] / (_RANK_DAMPING + np.arange(lists.shape[1]))
        scores = np.bincount(lists[lists >= 0], votes[lists >= 0], minlength=model.visits.n_places)
        ranking.put(slice(row, row + 1), top_of_scores(scores[None], queries.user[:1], k, eligible))
    return ranking
