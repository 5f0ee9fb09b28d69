"""A weighted sum of social, spatial and temporal scores."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy.sparse import csr_array

from factorloom._poi.data.queries import Queries
from factorloom._poi.features.graphs import social_graph, spatial_graph
from factorloom._poi.models.base import FitContext, ModelParams
from factorloom._poi.models.baselines.neighbourhood import product_scorer
from factorloom._poi.models.baselines.popular import Popular
from factorloom._poi.models.baselines.slotted import MatrixModel, Scorer
from factorloom._search import Grid
from factorloom._storage import Contents

_WEIGHTS = (0.0, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0)


@dataclass(frozen=True)
class LinearFusionParams(ModelParams):
    social: float = 0.3
    spatial: float = 0.3
    neighbours: int = 30


class LinearFusion(MatrixModel):
    """Adds friends' visits and nearness to the user's places to the popularity at that hour.

    Each score is first scaled so that its best place gets 1. Popularity has a weight of 1.
    """

    params: LinearFusionParams = LinearFusionParams()
    grid: ClassVar[Grid] = {"spatial": _WEIGHTS, "social": _WEIGHTS, "neighbours": (10, 30, 100)}
    uses_friends = True

    @cached_property
    def _friends(self) -> csr_array:
        return social_graph(self.visits)

    @cached_property
    def _nearby(self) -> csr_array:
        return spatial_graph(self.visits.place_coordinates, self.params.neighbours, threads=1)

    @cached_property
    def _popularity(self) -> np.ndarray:
        by_hour = Popular().fit(self.visits, FitContext()).by_hour
        return by_hour / np.maximum(by_hour.max(axis=1, keepdims=True), np.float32(1e-9))

    def scorer(self, visited: csr_array, trained: Contents) -> Scorer:
        social_scores = product_scorer(self._friends, visited)
        spatial_scores = product_scorer(visited, self._nearby)

        def score(users: np.ndarray) -> np.ndarray:
            social = self._rescale(social_scores(users), users, self.params.social)
            spatial = self._rescale(spatial_scores(users), users, self.params.spatial)
            return social + spatial

        return score

    def _rescale(self, scores: np.ndarray, users: np.ndarray, weight: float) -> np.ndarray:
        """Scale each row in place, so that the user's best unvisited place gets `weight`."""
        visited = self.visits.counts[users].nonzero()
        visited_scores = scores[visited]
        scores[visited] = 0
        best = scores.max(axis=1, keepdims=True)
        scores[visited] = visited_scores
        scores *= weight / np.where(best > 0, best, 1)
        return scores

    def score(self, queries: Queries) -> np.ndarray:
        scores = super().score(queries)
        scores += self._popularity[queries.hour]
        return scores
