"""EASE (Steck 2019), multiplied by each place's lift at the query's hour."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import csr_array

from factorloom._poi.data.queries import Queries
from factorloom._poi.features.hours import hour_lift
from factorloom._poi.models.base import FitContext, Model, ModelParams
from factorloom._poi.models.baselines.ease_forms import ByNeighbours, Form, form_for
from factorloom._recommend.query.ranking import Eligible, Ranking
from factorloom._recommend.query.sparse import top_of_rows
from factorloom._runtime.threads import Workers
from factorloom._search import Grid

_MIN_L2 = 0.01
_BLOCK_QUERIES = 1024


@dataclass(frozen=True)
class EaseParams(ModelParams):
    l2: float = 100.0
    hour_power: float = 1.0  # The lift is raised to this power.
    spread: float = 1.5  # The lift is smoothed over so many hours.
    prior: float = 10.0  # So many imaginary visitors draw the lift towards 1.
    dense_limit: int = 8000  # EASE is exact if the users or the places are at most this many.
    neighbours: int = 100  # Otherwise each user is regressed on so many similar users.


class Ease(Model):
    """A linear model of each place from the user's other places."""

    params: EaseParams = EaseParams()
    grid: ClassVar[Grid] = {
        "l2": (10.0, 30.0, 100.0, 300.0, 1000.0, 3000.0),
        "hour_power": (0.25, 0.5, 0.75, 1.0, 1.5),
        "spread": (0.75, 1.5, 2.5),
        "prior": (3.0, 10.0, 30.0),
    }

    form: Form

    def learn(self, run: FitContext) -> None:
        params = self.params
        self.form = form_for(
            self.visits.counts.sign(),
            l2=max(params.l2, _MIN_L2),
            dense_limit=params.dense_limit,
            neighbours=params.neighbours,
            threads=run.threads,
        )
        self.lift = hour_lift(self.visits, params.hour_power, params.spread, params.prior)

    def facts(self) -> dict[str, Any]:
        return {"form": "sparse" if isinstance(self.form, ByNeighbours) else "exact"}

    def score(self, queries: Queries) -> np.ndarray:
        users, row = np.unique(queries.user, return_inverse=True)
        scores = self.form.scores(users)[row]
        scores *= self.lift[queries.hour]
        return scores

    def top(
        self, queries: Queries, k: int, eligible: Eligible, threads: int | None = None
    ) -> Ranking:
        """The sparse form ranks only the places that score above zero, unless they are too few."""
        form = self.form
        if not isinstance(form, ByNeighbours):
            return super().top(queries, k, eligible, threads)
        ranking = Ranking.empty(len(queries), k)
        order = np.argsort(queries.user, kind="stable")

        def rank_block(start: int) -> None:
            rows = order[start : start + _BLOCK_QUERIES]
            block = queries[rows]
            users, user_row = np.unique(block.user, return_inverse=True)
            scores = form.sparse_scores(users)[user_row]
            scale_by_hour(scores, self.lift, block.hour)
            ranking.put(rows, top_of_rows(scores, block.user, k, eligible))

        with Workers(threads) as workers:
            workers.map(rank_block, range(0, len(order), _BLOCK_QUERIES))
        is_short = ranking.items[:, -1] < 0
        if is_short.any():
            ranking.put(is_short, super().top(queries[is_short], k, eligible, threads))
        return ranking


def scale_by_hour(scores: csr_array, lift: np.ndarray, hours: np.ndarray) -> None:
    """Multiply scores, queries × places, by each place's lift at each query's hour, in place."""
    scores.data *= lift[np.repeat(hours, np.diff(scores.indptr)), scores.indices]
