"""One moment's candidates and their signals: the same code for a replay of the past and for a query."""

import numpy as np
from scipy.sparse import csr_array

from factorloom._poi.data.queries import Queries
from factorloom._poi.live.counts import CATEGORIES, LiveCounts
from factorloom._poi.models.ranker.first_stage import FirstStage
from factorloom._poi.models.ranker.next_visit import kernels
from factorloom._poi.models.ranker.next_visit.kernels import HAUNTS, MeasureBuffers, Moment
from factorloom._poi.models.ranker.next_visit.signals import RECORD, SIGNALS
from factorloom._recommend.query.ranking import Eligible
from factorloom._recommend.query.topk import top_of_scores

CANDIDATES = 250
HISTORY = 1000  # The user's latest check-ins that count.
ODDS_POWER = 0.7  # The machine corrects the rough odds to this power.
TENMF, EASE = (list(SIGNALS).index(name) for name in ("tenmf", "ease"))
_ONE_QUERY = np.zeros(1, np.int32)


class CandidateFinder:
    """One thread's view of the counts. The places may not change while it is in use."""

    def __init__(self, counts: LiveCounts) -> None:
        self._counts, self._odds = counts, np.empty(counts.n_places, np.float32)
        shapes = (5, HAUNTS), (2, CATEGORIES)
        self._scratch = MeasureBuffers(
            np.zeros(counts.n_places, np.int32), *(np.empty(shape, np.float32) for shape in shapes)
        )

    def odds(
        self, moment: Moment, history: np.ndarray, friends: np.ndarray, visible: np.ndarray
    ) -> np.ndarray:
        """The rough odds of every place. They last until the next call."""
        kernels.propose(
            self._counts.tables, moment, history[:HISTORY], friends, visible, self._odds
        )
        return self._odds

    def signals(
        self, moment: Moment, history: np.ndarray, friends: np.ndarray, places: np.ndarray
    ) -> np.ndarray:
        """Places × SIGNALS, with NaN for those of the first stage."""
        found = np.zeros(len(places) + 1, RECORD)
        kernels.measure(
            self._counts.tables, moment, history[:HISTORY], friends, places, self._scratch, found
        )
        signals = found.view(np.float32).reshape(-1, len(SIGNALS))[1:]
        signals[:, TENMF] = signals[:, EASE] = np.nan
        return signals


def likeliest(odds: np.ndarray, count: int, allowed: np.ndarray) -> np.ndarray:
    places = top_of_scores(odds[None], _ONE_QUERY, count, Eligible(allowed=allowed)).items[0]
    return places[places >= 0]


def add_first_stage(
    stage: FirstStage,
    users: np.ndarray,
    starts: np.ndarray,
    places: np.ndarray,
    signals: np.ndarray,
) -> None:
    """Fill in TenMF's score over the whole day, and EASE's, where the stage knows both the user and the place.

    Query i has the rows `starts[i]:starts[i + 1]`.
    """
    if stage.tenmf is None:
        return
    blend = stage.tenmf.blend
    sizes, visitors = stage.places.histories.sizes, stage.places.visitors
    known = np.flatnonzero(users < len(sizes))
    known = known[sizes[users[known]] > 0]
    for block in stage.blocks(Queries.of(users[known], 0)):
        distinct, position = np.unique(users[known[block]], return_inverse=True)
        parts = [
            member.users[distinct] * member.profiles[-1].mean(axis=0) * weight
            for member, weight in blend.parts
        ]
        ease, vectors = stage.ease_scores(distinct), np.hstack(parts)
        for query, user in zip(known[block].tolist(), position.tolist(), strict=True):
            rows = starts[query] + np.flatnonzero(
                places[starts[query] : starts[query + 1]] < len(visitors)
            )
            if len(rows := rows[visitors[places[rows]] > 0]):
                signals[rows, TENMF] = blend.places[places[rows]] @ vectors[user]
                signals[rows, EASE] = _cells(ease, user, places[rows])


def _cells(scores: np.ndarray | csr_array, row: int, columns: np.ndarray) -> np.ndarray:
    if isinstance(scores, np.ndarray):
        return scores[row, columns]
    if not scores.has_sorted_indices:
        scores.sort_indices()
    stored = slice(scores.indptr[row], scores.indptr[row + 1])
    position = np.searchsorted(
        indices := np.append(scores.indices[stored], scores.shape[1]), columns
    )
    return np.append(scores.data[stored], 0)[position] * (indices[position] == columns)
