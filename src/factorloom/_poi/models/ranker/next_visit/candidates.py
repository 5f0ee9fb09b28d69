"""One moment's candidates and their signals. Training and queries both use this code."""

import numpy as np
from scipy.sparse import csr_array

from factorloom._poi.data.queries import Queries
from factorloom._poi.live.counts import CATEGORIES, LiveCounts
from factorloom._poi.models.ranker.first_stage import FirstStage
from factorloom._poi.models.ranker.next_visit import kernels
from factorloom._poi.models.ranker.next_visit.kernels import MAX_RECENT, Moment, SignalBuffers
from factorloom._poi.models.ranker.next_visit.signals import COLUMNS, RECORD
from factorloom._recommend.query.ranking import Eligible
from factorloom._recommend.query.topk import top_of_scores

N_CANDIDATES = 250
MAX_HISTORY = 1000  # Only so many of a user's latest check-ins count.
ODDS_POWER = 0.7  # The machine learns a correction to the rough odds raised to this power.
_TENMF = COLUMNS.index("tenmf")
_EASE = COLUMNS.index("ease")
_ONE_QUERY = np.zeros(1, np.int32)


class NextPlaceFinder:
    """Reads the live counts for one thread. No place may be added while it is in use."""

    def __init__(self, counts: LiveCounts) -> None:
        self._counts = counts
        self._odds = np.empty(counts.n_places, np.float32)
        self._buffers = SignalBuffers(
            row_of_place=np.zeros(counts.n_places, np.int32),
            recent=np.empty((5, MAX_RECENT), np.float32),
            categories=np.empty((2, CATEGORIES), np.float32),
        )

    def odds(
        self, moment: Moment, history: np.ndarray, friends: np.ndarray, visible: np.ndarray
    ) -> np.ndarray:
        """Return the rough odds of every place. The next call overwrites them."""
        tables = self._counts.tables
        kernels.rough_odds(tables, moment, history[:MAX_HISTORY], friends, visible, self._odds)
        return self._odds

    def signals(
        self, moment: Moment, history: np.ndarray, friends: np.ndarray, places: np.ndarray
    ) -> np.ndarray:
        """Return places × signals. Those of the first stage are left as NaN."""
        records = np.zeros(len(places) + 1, RECORD)
        tables = self._counts.tables
        kernels.compute_signals(
            tables, moment, history[:MAX_HISTORY], friends, places, self._buffers, records
        )
        signals = records.view(np.float32).reshape(-1, len(COLUMNS))[1:]
        signals[:, _TENMF] = np.nan
        signals[:, _EASE] = np.nan
        return signals


def likeliest(odds: np.ndarray, count: int, allowed: np.ndarray) -> np.ndarray:
    """Return up to `count` allowed places, from the highest odds down."""
    places = top_of_scores(odds[None], _ONE_QUERY, count, Eligible(allowed=allowed)).items[0]
    return places[places >= 0]


def fill_first_stage_signals(
    stage: FirstStage,
    users: np.ndarray,
    starts: np.ndarray,
    places: np.ndarray,
    signals: np.ndarray,
) -> None:
    """Write TenMF's all-day score and EASE's into `signals`, where the stage knows the pair.

    Query i is from `users[i]`, and has the rows `starts[i]:starts[i + 1]`.
    """
    if stage.tenmf is None:
        return
    blend = stage.tenmf.blend
    known_queries = _find_known(users, stage.stats.histories.sizes)
    for block in stage.split_into_blocks(Queries.of(users[known_queries], 0)):
        queries = known_queries[block]
        block_users, user_rows = np.unique(users[queries], return_inverse=True)
        ease_scores = stage.ease_scores(block_users)
        tenmf_vectors = blend.all_day_vectors(block_users)
        for query, user_row in zip(queries.tolist(), user_rows.tolist(), strict=True):
            start, stop = starts[query], starts[query + 1]
            rows = start + _find_known(places[start:stop], stage.stats.visitors)
            if len(rows):
                signals[rows, _TENMF] = blend.places[places[rows]] @ tenmf_vectors[user_row]
                signals[rows, _EASE] = _read_cells(ease_scores, user_row, places[rows])


def _find_known(codes: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the positions of the codes that have a count above zero."""
    positions = np.flatnonzero(codes < len(counts))
    return positions[counts[codes[positions]] > 0]


def _read_cells(scores: np.ndarray | csr_array, row: int, columns: np.ndarray) -> np.ndarray:
    """Return `scores[row, columns]`, without the overhead of SciPy's indexing."""
    if isinstance(scores, np.ndarray):
        return scores[row, columns]
    if not scores.has_sorted_indices:
        scores.sort_indices()
    stored = slice(scores.indptr[row], scores.indptr[row + 1])
    # One more cell, past the last column, gives every search a valid position.
    stored_columns = np.append(scores.indices[stored], scores.shape[1])
    stored_values = np.append(scores.data[stored], 0)
    position = np.searchsorted(stored_columns, columns)
    return stored_values[position] * (stored_columns[position] == columns)
