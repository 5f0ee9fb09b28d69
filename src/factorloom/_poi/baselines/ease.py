"""EASE (Steck 2019), times each place's liking for the hour."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import csr_array
from threadpoolctl import threadpool_limits

from factorloom._poi.baselines.ease_forms import ByNeighbours, ByPlaces, ByUsers
from factorloom._poi.baselines.hours import hour_lift
from factorloom._poi.baselines.sparse import top_of_rows
from factorloom._poi.model import BLOCK_SCORES, Model, Run
from factorloom._poi.queries import Eligible, Queries, Ranking
from factorloom._runtime.threads import Workers, thread_count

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

    form: ByPlaces | ByUsers | ByNeighbours

    def learn(self, run: Run) -> None:
        settings, visited = self.settings, self.visits.counts.sign()
        l2 = max(settings["l2"], _LEAST_L2)
        if min(visited.shape) > settings["dense_limit"]:
            self.form = ByNeighbours(visited, l2, settings["neighbours"])
        else:
            with threadpool_limits(thread_count(run.threads)):
                self.form = (ByUsers if visited.shape[0] < visited.shape[1] else ByPlaces)(visited, l2)
        self.lift = hour_lift(self.visits, settings["hour_power"], settings["spread"], settings["prior"])

    def facts(self) -> dict[str, Any]:
        return {"form": "sparse" if isinstance(self.form, ByNeighbours) else "exact"}

    def score(self, queries: Queries) -> np.ndarray:
        users, row = np.unique(queries.user, return_inverse=True)
        scores = self.form.scores(users)[row]
        scores *= self.lift[queries.hour]
        return scores

    def score_pairs(self, queries: Queries, places: np.ndarray, threads: int | None = 1) -> np.ndarray:
        """The score of each place in row i of `places`, for query i."""
        scores = np.zeros(places.shape, np.float32)

        def fill(rows: np.ndarray) -> None:
            users, row = np.unique(queries.user[rows], return_inverse=True)
            if isinstance(self.form, ByNeighbours):
                (plain := self.form.sparse_scores(users)).sort_indices()
            else:
                plain = self.form.scores(users)
            scores[rows] = plain[np.repeat(row, places.shape[1]), places[rows].ravel()].reshape(len(rows), -1)

        if places.size:
            self._by_user(queries, fill, threads)
        return scores * self.lift[queries.hour[:, None], places]

    def candidates(self, queries: Queries, k: int, eligible: Eligible, threads: int | None = None) -> Ranking:
        """As `top`, but the sparse form lists only places that score above zero, and so never looks at the rest."""
        if not isinstance(form := self.form, ByNeighbours):
            return super().top(queries, k, eligible, threads)
        ranking = Ranking.empty(len(queries), k)

        def answer(rows: np.ndarray) -> None:
            users, row = np.unique(queries.user[rows], return_inverse=True)
            scores: csr_array = form.sparse_scores(users)[row]
            scores.data *= self.lift[np.repeat(queries.hour[rows], np.diff(scores.indptr)), scores.indices]
            ranking.put(rows, top_of_rows(scores, queries.user[rows], k, eligible))

        self._by_user(queries, answer, threads)
        return ranking

    def top(self, queries: Queries, k: int, eligible: Eligible, threads: int | None = None) -> Ranking:
        ranking = self.candidates(queries, k, eligible, threads)
        if isinstance(self.form, ByNeighbours) and (short := ranking.places[:, -1] < 0).any():
            ranking.put(short, super().top(queries[short], k, eligible, threads))
        return ranking

    def _by_user(self, queries: Queries, work: Callable[[np.ndarray], None], threads: int | None) -> None:
        """Call `work` on blocks of the queries' positions, with each user's queries together."""
        sparse, order = isinstance(self.form, ByNeighbours), np.argsort(queries.user, kind="stable")
        step = _SPARSE_BLOCK if sparse else max(1, BLOCK_SCORES // self.visits.n_places)
        with Workers(threads) as workers:
            workers.map(work, (order[start : start + step] for start in range(0, len(order), step)))
