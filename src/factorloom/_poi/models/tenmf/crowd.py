"""What everybody does at each hour: the score that TenMF falls back on where a user's own check-ins say little.

The decomposition has no term for a place's popularity. A user with a few check-ins gets factors that fit those alone,
and so a list of little-known places that happen to lie in the same directions.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from factorloom._poi.data.queries import Queries
from factorloom._poi.data.visits import Visits
from factorloom._poi.features.hours import HOURS
from factorloom._poi.models.base import FitContext
from factorloom._poi.models.baselines.popular import Popular

PRIORS = (0.0, 0.1, 0.3, 1.0, 3.0, 10.0)


@dataclass(frozen=True, eq=False)
class Crowd:
    """One more component for each hour, which all users share."""

    places: np.ndarray  # Places × hours: the score of `popular`, over the best at that hour.
    weight: float

    @classmethod
    def of(cls, visits: Visits, weight: float) -> Self:
        by_hour = Popular().fit(visits, FitContext()).by_hour
        return cls((by_hour / by_hour.max(axis=1, keepdims=True)).T, weight)

    def weighing(self, weight: float) -> Self:
        return replace(self, weight=weight)

    def vectors(self, queries: Queries) -> np.ndarray:
        return np.eye(HOURS, dtype=np.float32)[queries.hour] * np.float32(self.weight)
