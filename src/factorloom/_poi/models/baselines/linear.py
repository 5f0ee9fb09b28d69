"""A weighted sum of social, spatial and temporal scores, each scaled so that a query's best new place gets 1."""

from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import csr_array

from factorloom._poi.data.queries import Queries
from factorloom._poi.features.graphs import social_graph, spatial_graph
from factorloom._poi.models.base import FitContext
from factorloom._poi.models.baselines.neighbourhood import product_scorer
from factorloom._poi.models.baselines.popular import Popular
from factorloom._poi.models.baselines.slotted import MatrixModel, Scorer
from factorloom._storage import Contents

_WEIGHTS = (0.0, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0)


class LinearFusion(MatrixModel):
    """Friends' visits, nearness to the user's places, and popularity at that hour, whose weight is 1."""

    defaults: ClassVar[dict[str, Any]] = {"social": 0.3, "spatial": 0.3, "neighbours": 30}
    grid: ClassVar[dict[str, tuple[Any, ...]]] = {
        "spatial": _WEIGHTS,
        "social": _WEIGHTS,
        "neighbours": (10, 30, 100),
    }
    uses_friends = True

    @cached_property
    def _graphs(self) -> tuple[csr_array, csr_array]:
        nearby = spatial_graph(
            self.visits.place_coordinates, self.settings["neighbours"], threads=1
        )
        return social_graph(self.visits), nearby

    @cached_property
    def _temporal(self) -> np.ndarray:
        by_hour = Popular().fit(self.visits, FitContext()).by_hour
        return by_hour / np.maximum(by_hour.max(axis=1, keepdims=True), np.float32(1e-9))

    def scorer(self, visited: csr_array, trained: Contents) -> Scorer:
        friends, nearby = self._graphs
        parts = {
            "social": product_scorer(friends, visited),
            "spatial": product_scorer(visited, nearby),
        }

        def weighted(name: str, users: np.ndarray) -> np.ndarray:
            scores, own = parts[name](users), self.visits.counts[users].nonzero()
            known, scores[own] = scores[own], 0
            best = scores.max(axis=1, keepdims=True)
            scores[own] = known
            scores *= self.settings[name] / np.where(best > 0, best, 1)
            return scores

        return lambda users: weighted("social", users) + weighted("spatial", users)

    def score(self, queries: Queries) -> np.ndarray:
        scores = super().score(queries)
        scores += self._temporal[queries.hour]
        return scores
