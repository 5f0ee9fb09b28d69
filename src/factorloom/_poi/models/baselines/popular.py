"""The same list for everybody: the places with the most visitors at about that hour."""

from typing import Any, ClassVar

import numpy as np

from factorloom._poi.data.queries import Queries
from factorloom._poi.data.visits import Visits
from factorloom._poi.features.hours import nearby_slots, visitors_by_hour
from factorloom._poi.models.base import FitContext, Model
from factorloom._recommend.query.ranking import Eligible, Ranking
from factorloom._recommend.query.topk import FilterArrays, filters, offer, sort_heap
from factorloom._runtime.kernel import bare_kernel


class Popular(Model):
    """`spread` is the deviation of the smoothing, in hours. `all_day` is the weight of visitors at any hour."""

    defaults: ClassVar[dict[str, Any]] = {"spread": 1.5, "all_day": 0.03}
    grid: ClassVar[dict[str, tuple[Any, ...]]] = {
        "spread": (0.5, 1.0, 1.5, 2.5, 4.0),
        "all_day": (0.0, 0.03, 0.1, 0.3, 1.0),
    }

    def learn(self, run: FitContext) -> None:
        weights = nearby_slots(self.settings["spread"]) + np.float32(self.settings["all_day"])
        self.by_hour = np.ascontiguousarray(
            (visitors_by_hour(self.visits) @ weights).T
        )  # Hours × places.
        self._orders: dict[int, np.ndarray] = {}

    def score(self, queries: Queries) -> np.ndarray:
        return self.by_hour[queries.hour]

    def top(
        self, queries: Queries, k: int, eligible: Eligible, threads: int | None = None
    ) -> Ranking:
        ranking = Ranking.empty(len(queries), k)
        rules = filters(queries.user, eligible, self.visits.n_places)
        for hour in np.unique(queries.hour).tolist():
            if hour not in self._orders:
                self._orders[hour] = np.argsort(-self.by_hour[hour], kind="stable").astype(np.int32)
            _first_eligible(
                self._orders[hour],
                self.by_hour[hour],
                np.flatnonzero(queries.hour == hour),
                rules,
                *ranking,
            )
        return ranking

    def top_for_newcomer(
        self, history: Visits, queries: Queries, k: int, allowed: np.ndarray
    ) -> Ranking:
        return self.top(queries, k, Eligible(allowed=allowed))


@bare_kernel
def _first_eligible(
    order: np.ndarray,
    scores: np.ndarray,
    queries: np.ndarray,
    rules: FilterArrays,
    best_places: np.ndarray,
    best_scores: np.ndarray,
) -> None:
    for query in queries:
        for place in order:
            if scores[place] <= best_scores[query, 0]:
                break
            offer(best_places[query], best_scores[query], place, scores[place], query, rules)
        sort_heap(best_places[query], best_scores[query])
