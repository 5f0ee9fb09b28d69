"""Candidates and their signals: the same code for a replay of the past and for a query."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from factorloom._items.model import ItemModel
from factorloom._items.queries import ItemQueries
from factorloom._items.ranker import kernels
from factorloom._items.ranker.counts import ItemCounts
from factorloom._items.ranker.signals import SIGNAL_NAMES, SIGNAL_RECORD
from factorloom._recommend.query.topk import FilterArrays

MOST_EVENTS = 1000  # The number of a user's latest events that count for the signals.
N_LEADERS = 60  # The number of the FM's best items that are candidates, unless k is larger.

_TREND_SHARE = np.float32(0.3)
_LEAST_TREND = np.float32(0.1)
_TREND = SIGNAL_NAMES.index("trend_2")
_N_BASKETS = SIGNAL_NAMES.index("n_baskets")


class PreparedQueries(NamedTuple):
    """A block of queries, with all that the first stage can do for them at once."""

    queries: ItemQueries  # Each has a time.
    histories: Sequence[np.ndarray]  # EVENT records, the latest first.
    vectors: np.ndarray
    leaders: np.ndarray
    rules: FilterArrays


class ItemCandidates(NamedTuple):
    """One query's candidates."""

    records: np.ndarray  # CANDIDATE
    signals: np.ndarray  # Candidates × signals.
    vector: np.ndarray  # The query's, in the FM.

    @property
    def items(self) -> np.ndarray:
        return self.records["item"]

    @property
    def n_baskets(self) -> float:
        """The number of baskets in the query's history."""
        return float(self.signals[0, _N_BASKETS]) if len(self.signals) else 0.0

    def offsets(self, first_stage_share: float) -> np.ndarray:
        """Return the scores that the ranker corrects: shares of the first stage's and the trend's.

        With few lists to learn from, the ranker stays near them. They also go on rising where its
        curves end, so a best seller beyond any that it was taught on still comes first.
        """
        first_scores = np.where(self.records["is_cold"], 0, self.records["first_score"])
        return first_stage_share * first_scores + self.trend_scores()

    def trend_scores(self) -> np.ndarray:
        """Return a term that grows with each item's recent share. With no calendar it is flat."""
        return _TREND_SHARE * np.log(np.fmax(self.signals[:, _TREND], 0) + _LEAST_TREND)


class CandidateFinder:
    """One thread's view of a first stage and the counts, for a catalogue of a fixed size."""

    def __init__(self, first: ItemModel, counts: ItemCounts, n_items: int) -> None:
        self.n_items = n_items
        self._first = first
        self._counts = counts
        self._stage = kernels.FirstStageArrays(
            item_vectors=first.item_vectors,
            history_vectors=np.require(first.machine.histories, np.float32, ["C", "W"]),
            mean_vector=first.mean_item_vector,
            is_learned=first.is_learned,
            links=first.link_arrays,
            has_baskets=first.has_baskets,
            half_life=float(first.settings.half_life),
            cold_gain=float(first.settings.cold_gain),
            usual_weight=first.data.log.usual_weight,
        )
        # The system gives memory only to the parts of these buffers that queries reach.
        n_most = max(n_items, kernels.MOST_FROM_A_SOURCE)
        self._work = kernels.Workspace(
            slots=np.zeros(n_items, np.int32),
            sums=np.zeros(n_items + 2, kernels.SUMS),
            summary=np.zeros(1, kernels.SUMMARY),
            heap_items=np.zeros(n_most, np.int32),
            heap_scores=np.zeros(n_most, np.float32),
        )

    def prepare(
        self,
        queries: ItemQueries,
        histories: Sequence[np.ndarray],
        rules: FilterArrays,
        k: int,
    ) -> PreparedQueries:
        """Find the FM's best eligible items. `histories` have each query's events."""
        histories = [history[:MOST_EVENTS] for history in histories]
        vectors = self._first.profile_vectors(queries)
        for history, vector in zip(histories, vectors, strict=True):
            history_vectors = self._stage.history_vectors
            kernels.add_history_vector(history_vectors, history, self._work.slots, vector)
        n_leaders = min(max(k, N_LEADERS), self.n_items)
        leaders = self._first.index.top_by_rules(vectors, n_leaders, rules).items
        return PreparedQueries(queries, histories, vectors, leaders, rules)

    def find(self, block: PreparedQueries, row: int) -> ItemCandidates:
        """Return the candidates of one query, as the counts now stand."""
        leaders = block.leaders[row]
        room = kernels.MOST_BY_HISTORY + 2 * len(leaders)
        records = np.empty(room, kernels.CANDIDATE)
        signals = np.empty(room, SIGNAL_RECORD)
        user = int(block.queries.user[row])
        query = kernels.Query(user, float(block.queries.time[row]), self._counts.time_unit, row)
        count = kernels.measure(
            self._counts.tables,
            self._stage,
            query,
            block.histories[row],
            block.vectors[row],
            leaders,
            block.rules,
            self._work,
            records,
            signals,
        )
        matrix = signals.view(np.float32).reshape(room, len(SIGNAL_NAMES))
        return ItemCandidates(records[:count], matrix[:count], block.vectors[row])
