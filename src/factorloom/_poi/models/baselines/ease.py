"""EASE (Steck 2019), times each place's liking for the hour."""

from typing import Any, ClassVar

import numpy as np
from scipy.sparse import csr_array

from factorloom._poi.data.queries import Queries
from factorloom._poi.features.hours import hour_lift
from factorloom._poi.models.base import FitContext, Model
from factorloom._poi.models.baselines.ease_forms import ByNeighbours, Form, form_for
from factorloom._recommend.query.ranking import Eligible, Ranking
from factorloom._recommend.query.sparse import top_of_rows
from factorloom._runtime.threads import Workers

_LEAST_L2 = 0.01
_SPARSE_BLOCK = 1024


class Ease(Model):
    """Exact while the users or the places number at most `dense_limit`; beyond that, a sparse form on `neighbours`.

    The hour's lift is smoothed by `spread` hours, drawn towards 1 by `prior` visitors, and raised to `hour_power`.
    """

    defaults: ClassVar[dict[str, Any]] = {
        **{"l2": 100.0, "hour_power": 1.0, "spread": 1.5, "prior": 10.0},
        **{"dense_limit": 8000, "neighbours": 100},
    }
    grid: ClassVar[dict[str, tuple[Any, ...]]] = {
        "l2": (10.0, 30.0, 100.0, 300.0, 1000.0, 3000.0),
        "hour_power": (0.25, 0.5, 0.75, 1.0, 1.5),
        "spread": (0.75, 1.5, 2.5),
        "prior": (3.0, 10.0, 30.0),
    }

    form: Form

    def learn(self, run: FitContext) -> None:
        settings, visited = self.settings, self.visits.counts.sign()
        l2 = max(settings["l2"], _LEAST_L2)
        self.form = form_for(
            visited, l2, settings["dense_limit"], settings["neighbours"], run.threads
        )
        self.lift = hour_lift(
            self.visits, settings["hour_power"], settings["spread"], settings["prior"]
        )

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
        """The sparse form looks only at places that score above zero, unless they are too few."""
        if not isinstance(form := self.form, ByNeighbours):
            return super().top(queries, k, eligible, threads)
        ranking, order = Ranking.empty(len(queries), k), np.argsort(queries.user, kind="stable")

        def answer(start: int) -> None:
            block = queries[rows := order[start : start + _SPARSE_BLOCK]]
            users, row = np.unique(block.user, return_inverse=True)
            scores: csr_array = form.sparse_scores(users)[row]
            scores.data *= self.lift[np.repeat(block.hour, np.diff(scores.indptr)), scores.indices]
            ranking.put(rows, top_of_rows(scores, block.user, k, eligible))

        with Workers(threads) as workers:
            workers.map(answer, range(0, len(order), _SPARSE_BLOCK))
        if (short := ranking.items[:, -1] < 0).any():
            ranking.put(short, super().top(queries[short], k, eligible, threads))
        return ranking
