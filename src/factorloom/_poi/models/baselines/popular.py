"""The same list for everybody: the places with the most visitors at about that hour."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from factorloom._poi.data.queries import Queries
from factorloom._poi.data.visits import Visits
from factorloom._poi.features.hours import nearby_slots, visitors_by_hour
from factorloom._poi.models.base import FitContext, Model, ModelParams
from factorloom._recommend.query.ranking import Eligible, Ranking
from factorloom._recommend.query.topk import FilterArrays, filters, offer, sort_heap
from factorloom._runtime.kernel import bare_kernel
from factorloom._search import Grid


@dataclass(frozen=True)
class PopularParams(ModelParams):
    spread: float = 1.5  # Counts are smoothed over so many hours.
    all_day: float = 0.03  # The weight of visitors at any hour.


class Popular(Model):
    """Scores a place by its visitors, weighted by how near their hour was to the query's."""

    params: PopularParams = PopularParams()
    grid: ClassVar[Grid] = {
        "spread": (0.5, 1.0, 1.5, 2.5, 4.0),
        "all_day": (0.0, 0.03, 0.1, 0.3, 1.0),
    }

    by_hour: np.ndarray  # The scores, hours × places.

    def learn(self, run: FitContext) -> None:
        weights = nearby_slots(self.params.spread) + np.float32(self.params.all_day)
        self.by_hour = np.ascontiguousarray((visitors_by_hour(self.visits) @ weights).T)
        self._orders: dict[int, np.ndarray] = {}

    def score(self, queries: Queries) -> np.ndarray:
        return self.by_hour[queries.hour]

    def top(
        self, queries: Queries, k: int, eligible: Eligible, threads: int | None = None
    ) -> Ranking:
        ranking = Ranking.empty(len(queries), k)
        rules = filters(queries.user, eligible, self.visits.n_places)
        for hour in np.unique(queries.hour).tolist():
            rows = np.flatnonzero(queries.hour == hour)
            order = self._order_at(hour)
            _first_eligible(order, self.by_hour[hour], rows, rules, ranking.items, ranking.scores)
        return ranking

    def top_for_newcomer(
        self, history: Visits, queries: Queries, k: int, allowed: np.ndarray
    ) -> Ranking:
        return self.top(queries, k, Eligible(allowed=allowed))

    def _order_at(self, hour: int) -> np.ndarray:
        """Return the places from best to worst. Each hour is sorted when it is first asked for."""
        if hour not in self._orders:
            self._orders[hour] = np.argsort(-self.by_hour[hour], kind="stable").astype(np.int32)
        return self._orders[hour]


@bare_kernel
def _first_eligible(
    order: np.ndarray,
    scores: np.ndarray,
    queries: np.ndarray,
    rules: FilterArrays,
    best_places: np.ndarray,
    best_scores: np.ndarray,
) -> None:
    """Fill each query's list with the first places in `order` that it may be shown."""
    for query in queries:
        for place in order:
            if scores[place] <= best_scores[query, 0]:
                break
            offer(best_places[query], best_scores[query], place, scores[place], query, rules)
        sort_heap(best_places[query], best_scores[query])
