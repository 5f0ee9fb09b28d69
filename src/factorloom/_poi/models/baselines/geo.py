"""Scores from the regions that a user goes to."""

from typing import Any, ClassVar

import numpy as np
from scipy.sparse import csr_array

from factorloom._poi.features.regions import Regions
from factorloom._poi.models.base import FitContext
from factorloom._poi.models.baselines.neighbourhood import product_scorer
from factorloom._poi.models.baselines.slotted import MatrixModel, Scorer
from factorloom._recommend.query.sparse import scaled_rows, shares_of_rows
from factorloom._runtime.messages import warn
from factorloom._storage import Contents


class Geo(MatrixModel):
    """A user picks a region by their own weights, then a place in it by its visitors, to the power `popularity`.

    `prior` is the number of imaginary places by which a user's weights are drawn towards everybody's.
    """

    defaults: ClassVar[dict[str, Any]] = {"regions": 300, "popularity": 1.0, "prior": 3.0}
    per_slot_defaults: ClassVar[dict[str, Any]] = {"regions": 100}
    grid: ClassVar[dict[str, tuple[Any, ...]]] = {
        "regions": (10, 30, 100, 300, 1000, 3000),
        "prior": (0.0, 1.0, 3.0, 10.0, 30.0, 100.0),
        "popularity": (0.0, 0.5, 1.0, 1.5, 2.0),
    }

    def learn(self, run: FitContext) -> None:
        if np.isnan(self.visits.place_coordinates).all():
            warn("no place has coordinates, so this model has no regions to work with")
        super().learn(run)

    def train(self, visited: csr_array, seed: int) -> Contents:
        return Regions.fit(
            self.visits.place_coordinates, visited.sum(axis=0), self.settings["regions"], seed
        ).contents()

    def scorer(self, visited: csr_array, trained: Contents) -> Scorer:
        members = Regions.from_contents(trained).memberships(self.visits.place_coordinates)
        appeal = (visited.sum(axis=0) + 0.1) ** min(self.settings["popularity"], 4)
        own, places = visited @ members, shares_of_rows(scaled_rows(members, appeal).T.tocsr())
        everybody = (self.settings["prior"] * own.sum(axis=0) / max(own.sum(), 1) @ places).astype(
            np.float32
        )
        personal = product_scorer(own, places)
        return lambda users: personal(users) + everybody
