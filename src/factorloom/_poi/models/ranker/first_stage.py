"""The first stage: the models that propose candidates for a block of queries."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from factorloom._poi.data.queries import Queries
from factorloom._poi.data.visits import Visits
from factorloom._poi.features.histories import Histories
from factorloom._poi.features.hours import HOURS, nearby_slots
from factorloom._poi.features.place_stats import PlaceStats
from factorloom._poi.models.base import FitContext
from factorloom._poi.models.baselines.ease import EaseParams, scale_by_hour
from factorloom._poi.models.baselines.ease_forms import ByNeighbours, form_for
from factorloom._poi.models.baselines.popular import Popular
from factorloom._poi.models.tenmf import TenMFModel
from factorloom._recommend.query.model import BLOCK_SCORES
from factorloom._recommend.query.ranking import Eligible, Ranking
from factorloom._recommend.query.sparse import top_of_rows
from factorloom._recommend.query.topk import top_of_scores
from factorloom._runtime.arrays import starts_of

EASE = EaseParams(l2=200.0, dense_limit=8000, neighbours=50)
_BLOCK_QUERIES = 256
_HOUR_CLOSENESS = nearby_slots(1.5)


class FirstStage:
    """Popularity, EASE, TenMF and nearness, all on the same check-ins.

    `tenmf` is already fitted. It is None where the check-ins are too few for it.
    """

    def __init__(self, visits: Visits, tenmf: TenMFModel | None, threads: int | None) -> None:
        self.visits = visits.thin_extreme_counts()
        self.tenmf = tenmf
        self.stats = PlaceStats(self.visits, threads)
        self.popular = Popular().fit(self.visits, FitContext())
        self.ease = form_for(
            self.stats.histories.visited,
            l2=EASE.l2,
            dense_limit=EASE.dense_limit,
            neighbours=EASE.neighbours,
            threads=threads,
        )

    def split_into_blocks(self, queries: Queries) -> Iterator[np.ndarray]:
        """Yield the positions of the queries in blocks, sorted by user."""
        block_size = _BLOCK_QUERIES
        if not isinstance(self.ease, ByNeighbours):  # Its scores are dense, so bound their number.
            block_size = min(max(1, BLOCK_SCORES // self.visits.n_places), _BLOCK_QUERIES)
        order = np.argsort(queries.user, kind="stable")
        for start in range(0, len(order), block_size):
            yield order[start : start + block_size]

    def score_block(self, queries: Queries) -> "QueryBlock":
        """Run the models on queries from users that the fit knew."""
        users, row = np.unique(queries.user, return_inverse=True)
        vectors = self.tenmf.blend.vectors(queries) if self.tenmf else None
        return QueryBlock(
            self, queries, self.stats.histories, self.ease_scores(users)[row], vectors
        )

    def score_newcomer(self, history: Visits, queries: Queries) -> "QueryBlock":
        """Run the models on queries from a new user with this history."""
        histories = Histories(history, self.stats.time_scale)
        ease_scores = self.ease.newcomer_scores(histories.visited)[queries.user]
        vectors = self.tenmf.blend.newcomer_vectors(history, queries) if self.tenmf else None
        return QueryBlock(self, queries, histories, ease_scores, vectors)

    def ease_scores(self, users: np.ndarray) -> np.ndarray | csr_array:
        if isinstance(self.ease, ByNeighbours):
            return self.ease.sparse_scores(users)
        return self.ease.scores(users)


@dataclass(frozen=True, eq=False)
class QueryBlock:
    """Some queries, with the first stage's output for them."""

    stage: FirstStage
    queries: Queries
    histories: Histories  # The queries' user codes refer to these.
    ease_scores: np.ndarray | csr_array  # Queries × places.
    tenmf_vectors: np.ndarray | None  # One for each query.

    @cached_property
    def visited_starts(self) -> np.ndarray:
        """Where each query's part of `visited_entries` starts."""
        return starts_of(self.histories.sizes[self.queries.user])

    @cached_property
    def visited_entries(self) -> np.ndarray:
        """The entries of the histories that belong to each query's user, end to end."""
        users = self.queries.user
        shifts = self.histories.visited.indptr[users] - self.visited_starts[:-1]
        return np.arange(self.visited_starts[-1]) + np.repeat(shifts, self.histories.sizes[users])

    @cached_property
    def hour_match(self) -> np.ndarray:
        """For each visited entry, how close its hours are to the hour of its query."""
        hour_bits = self.histories.hour_bits[self.visited_entries, None]
        was_there = (hour_bits >> np.arange(HOURS, dtype=np.int32)) & 1
        query_hours = np.repeat(self.queries.hour, np.diff(self.visited_starts))
        return np.einsum("ih,ih->i", was_there.astype(np.float32), _HOUR_CLOSENESS[query_hours])

    def propose(self, count: int, eligible: Eligible) -> dict[str, np.ndarray]:
        """Return each model's best eligible places, as queries × `count`, padded with -1.

        The list of `popular` is short only if no more places are eligible.
        """
        stage = self.stage
        rankings = {
            "popular": stage.popular.top(self.queries, count, eligible),
            "ease": self._top_by_ease(count, eligible),
        }
        if stage.tenmf and self.tenmf_vectors is not None:
            rankings["tenmf"] = stage.tenmf.blend.index.top(
                self.tenmf_vectors, self.queries.user, count, eligible, threads=1
            )
        if stage.stats.located.any():
            rankings["nearness"] = self._top_by_nearness(count, eligible)
        return {name: ranking.items for name, ranking in rankings.items()}

    def _top_by_ease(self, count: int, eligible: Eligible) -> Ranking:
        lift = self.stage.stats.hour_lift
        if isinstance(self.ease_scores, np.ndarray):
            scores = self.ease_scores * lift[self.queries.hour]
            return top_of_scores(scores, self.queries.user, count, eligible)
        scores = self.ease_scores.copy()
        scale_by_hour(scores, lift, self.queries.hour)
        return top_of_rows(scores, self.queries.user, count, eligible)

    def _top_by_nearness(self, count: int, eligible: Eligible) -> Ranking:
        """Rank the neighbours of the places where the user goes often, or at about this hour."""
        entries = self.visited_entries
        weights = (self.hour_match + np.float32(0.2)) * np.log1p(self.histories.checkins[entries])
        visited = csr_array(
            (weights, self.histories.place[entries], self.visited_starts.astype(np.int32)),
            shape=self.ease_scores.shape,
        )
        scores = visited @ self.stage.stats.nearby
        scale_by_hour(scores, self.stage.stats.hour_lift, self.queries.hour)
        return top_of_rows(scores, self.queries.user, count, eligible)


def merge_proposals(proposals: dict[str, np.ndarray]) -> np.ndarray:
    """Return queries × candidates: each proposed place once, sorted, with -1 in the gaps."""
    places = np.sort(np.hstack(list(proposals.values())), axis=1)
    is_repeat = places[:, 1:] == places[:, :-1]
    places[:, 1:][is_repeat] = -1
    return places
