"""The models that propose candidates, and what they say of one block of queries."""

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
from factorloom._poi.models.baselines.ease_forms import ByNeighbours, form_for
from factorloom._poi.models.baselines.popular import Popular
from factorloom._poi.models.tenmf import TenMFModel
from factorloom._recommend.query.model import BLOCK_SCORES
from factorloom._recommend.query.ranking import Eligible
from factorloom._recommend.query.sparse import top_of_rows
from factorloom._recommend.query.topk import top_of_scores
from factorloom._runtime.arrays import starts_of

EASE = {"l2": 200.0, "dense_limit": 8000, "neighbours": 50}
_BLOCK_QUERIES = 256
_NEARBY_HOURS = nearby_slots(1.5)


class FirstStage:
    """`tenmf` is fitted on the same check-ins, or is None where they are too few for it."""

    def __init__(self, visits: Visits, tenmf: TenMFModel | None, threads: int | None) -> None:
        visits = visits.without_floods()
        self.visits, self.tenmf = visits, tenmf
        self.places = PlaceStats(visits, threads)
        self.popular = Popular().fit(visits, FitContext())
        self.ease = form_for(self.places.histories.visited, threads=threads, **EASE)  # type: ignore[arg-type]

    def blocks(self, queries: Queries) -> Iterator[np.ndarray]:
        """The queries' positions, in blocks that keep each user's together."""
        sparse, order = isinstance(self.ease, ByNeighbours), np.argsort(queries.user, kind="stable")
        step = (
            _BLOCK_QUERIES
            if sparse
            else min(max(1, BLOCK_SCORES // self.visits.n_places), _BLOCK_QUERIES)
        )
        return (order[start : start + step] for start in range(0, len(order), step))

    def ask(self, queries: Queries) -> "Block":
        users, row = np.unique(queries.user, return_inverse=True)
        vectors = self.tenmf.blend.vectors(queries) if self.tenmf else None
        return Block(self, queries, self.places.histories, self.ease_scores(users)[row], vectors)

    def ease_scores(self, users: np.ndarray) -> np.ndarray | csr_array:
        return (
            self.ease.sparse_scores(users)
            if isinstance(self.ease, ByNeighbours)
            else self.ease.scores(users)
        )

    def ask_as_newcomer(self, history: Visits, queries: Queries) -> "Block":
        histories = Histories(history, self.places.time_scale)
        ease = self.ease.newcomer_scores(histories.visited)[queries.user]
        vectors = self.tenmf.blend.newcomer_vectors(history, queries) if self.tenmf else None
        return Block(self, queries, histories, ease, vectors)


@dataclass(frozen=True, eq=False)
class Block:
    stage: FirstStage
    queries: Queries
    histories: Histories  # Those that the queries' users index.
    ease: np.ndarray | csr_array  # Queries × places.
    vectors: np.ndarray | None  # TenMF's, for each query.

    @cached_property
    def own(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each query's own places start, and those places as entries of the histories."""
        sizes = self.histories.sizes[self.queries.user]
        starts = starts_of(sizes)
        firsts = self.histories.visited.indptr[self.queries.user]
        return starts, np.arange(starts[-1]) + np.repeat(firsts - starts[:-1], sizes)

    @cached_property
    def timely(self) -> np.ndarray:
        """For each own place, the hours at which the user was there, weighted by closeness to the query's."""
        starts, entries = self.own
        bits = self.histories.hours[entries, None] >> np.arange(HOURS, dtype=np.int32) & 1
        closeness = _NEARBY_HOURS[np.repeat(self.queries.hour, np.diff(starts))]
        return np.einsum("ih,ih->i", bits.astype(np.float32), closeness)

    def proposals(self, count: int, eligible: Eligible) -> dict[str, np.ndarray]:
        """Each model's best eligible places for each query. That of `popular` is short only if no more are eligible."""
        stage, users, hours = self.stage, self.queries.user, self.queries.hour
        lists = {"popular": stage.popular.top(self.queries, count, eligible)}
        if isinstance(self.ease, np.ndarray):
            lists["ease"] = top_of_scores(
                self.ease * stage.places.hour_lift[hours], users, count, eligible
            )
        else:
            lists["ease"] = top_of_rows(self._at_the_hour(self.ease.copy()), users, count, eligible)
        if stage.tenmf and self.vectors is not None:
            lists["tenmf"] = stage.tenmf.blend.index.top(
                self.vectors, users, count, eligible, threads=1
            )
        if stage.places.located.any():
            starts, entries = self.own
            weights = (self.timely + np.float32(0.2)) * np.log1p(self.histories.checkins[entries])
            haunts = csr_array(
                (weights, self.histories.place[entries], starts.astype(np.int32)), self.ease.shape
            )
            lists["nearness"] = top_of_rows(
                self._at_the_hour(haunts @ stage.places.nearby), users, count, eligible
            )
        return {name: ranking.items for name, ranking in lists.items()}

    def _at_the_hour(self, scores: csr_array) -> csr_array:
        scores.data *= self.stage.places.hour_lift[
            np.repeat(self.queries.hour, np.diff(scores.indptr)), scores.indices
        ]
        return scores


def merged(proposals: dict[str, np.ndarray]) -> np.ndarray:
    """Queries × candidates: each proposed place once, in rising order, with -1 in the gaps."""
    places = np.sort(np.hstack(list(proposals.values())), axis=1)
    places[:, 1:][places[:, 1:] == places[:, :-1]] = -1
    return places
