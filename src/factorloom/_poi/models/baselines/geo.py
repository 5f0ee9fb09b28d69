"""Scores from the regions that a user goes to."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import csr_array

from factorloom._poi.features.regions import Regions
from factorloom._poi.models.base import FitContext, ModelParams
from factorloom._poi.models.baselines.neighbourhood import product_scorer
from factorloom._poi.models.baselines.slotted import MatrixModel, Scorer
from factorloom._recommend.query.sparse import scaled_rows, shares_of_rows
from factorloom._runtime.messages import warn
from factorloom._search import Grid
from factorloom._storage import Contents

MAX_POPULARITY_POWER = 4


class RegionModel(MatrixModel):
    """The base of the models that divide the map into regions."""

    def learn(self, run: FitContext) -> None:
        if np.isnan(self.visits.place_coordinates).all():
            warn("no place has coordinates, so this model has no regions to work with")
        super().learn(run)

    def fit_regions(self, visited: csr_array, max_regions: int, seed: int) -> Regions:
        return Regions.fit(self.visits.place_coordinates, visited.sum(axis=0), max_regions, seed)


@dataclass(frozen=True)
class GeoParams(ModelParams):
    regions: int = 300
    popularity: float = 1.0  # The power of a place's visitors.
    prior: float = 3.0  # So many imaginary places draw a user's regions towards everybody's.


class Geo(RegionModel):
    """A user picks a region by their own past visits, and then a place in it by its visitors."""

    params: GeoParams = GeoParams()
    per_slot_defaults: ClassVar[dict[str, Any]] = {"regions": 100}
    grid: ClassVar[Grid] = {
        "regions": (10, 30, 100, 300, 1000, 3000),
        "prior": (0.0, 1.0, 3.0, 10.0, 30.0, 100.0),
        "popularity": (0.0, 0.5, 1.0, 1.5, 2.0),
    }

    def train(self, visited: csr_array, seed: int) -> Contents:
        return self.fit_regions(visited, self.params.regions, seed).to_contents()

    def scorer(self, visited: csr_array, trained: Contents) -> Scorer:
        memberships = Regions.from_contents(trained).memberships(self.visits.place_coordinates)
        appeal = (visited.sum(axis=0) + 0.1) ** min(self.params.popularity, MAX_POPULARITY_POWER)
        user_regions = visited @ memberships
        region_places = shares_of_rows(scaled_rows(memberships, appeal).T.tocsr())
        prior_regions = self.params.prior * user_regions.sum(axis=0) / max(user_regions.sum(), 1)
        prior_scores = (prior_regions @ region_places).astype(np.float32)
        personal_scores = product_scorer(user_regions, region_places)
        return lambda users: personal_scores(users) + prior_scores
