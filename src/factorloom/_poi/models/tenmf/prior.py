"""The popularity prior: what TenMF falls back on where a user's own check-ins say little.

The decomposition has no term for popularity. A user with few check-ins gets factors that fit those
alone. Without a prior, their list is of little-known places that happen to lie in those directions.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from factorloom._poi.data.queries import Queries
from factorloom._poi.data.visits import Visits
from factorloom._poi.features.hours import HOURS
from factorloom._poi.models.base import FitContext
from factorloom._poi.models.baselines.popular import Popular


@dataclass(frozen=True, eq=False)
class PopularityPrior:
    """One more component for each hour, which all users share."""

    places: np.ndarray  # Places × hours: the score of `popular`, as a share of that hour's best.
    weight: float

    @classmethod
    def of(cls, visits: Visits, weight: float) -> Self:
        by_hour = Popular().fit(visits, FitContext()).by_hour
        return cls((by_hour / by_hour.max(axis=1, keepdims=True)).T, weight)

    def vectors(self, queries: Queries) -> np.ndarray:
        return np.eye(HOURS, dtype=np.float32)[queries.hour] * np.float32(self.weight)
