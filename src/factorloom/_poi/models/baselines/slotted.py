"""Models that score from a user × place matrix: that of all check-ins, or that of the query's slot."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cache, cached_property
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import csr_array

from factorloom._poi.data.queries import ANY_DAY, Queries
from factorloom._poi.data.slots import DAYS, Slots
from factorloom._poi.data.visits import Visits
from factorloom._poi.models.base import FitContext, Model
from factorloom._recommend.query.ranking import Eligible, Ranking
from factorloom._runtime.memory import require_memory
from factorloom._runtime.threads import Workers, single_threaded_blas
from factorloom._storage import Contents

Scorer = Callable[[np.ndarray], np.ndarray]  # From users to new float32 scores, users × places.

PER_SLOT = {"slots": 24}
_TIE_BREAK = 1e-9


def slot_matrices(visits: Visits, slots: Slots) -> list[csr_array]:
    """For each slot, a one where the user has been to the place."""
    if slots.count == 1:
        return [visits.counts.sign()]
    slot = slots.of(visits)
    rows = np.split(
        np.argsort(slot, kind="stable"), np.cumsum(np.bincount(slot, minlength=slots.count))[:-1]
    )
    return [visits.take(part).counts.sign() for part in rows]


class SlottedModel(Model):
    """Scores one slot at a time; with no `slots` setting the day is one slot. Ties go to the more popular place."""

    @abstractmethod
    def score_slot(self, users: np.ndarray, slot: int) -> np.ndarray:
        """New float32 scores, users × places, for distinct users."""

    @property
    def slots(self) -> Slots:
        return Slots(self.settings.get("slots", 1))

    @cached_property
    def matrices(self) -> list[csr_array]:
        count, size = self.slots.count, self.visits.n_users + self.visits.n_places
        width = (
            sum(self.settings.get(name, 0) for name in ("n_factors", "neighbours", "regions")) + 4
        )
        require_memory(
            4.0 * count * size * width, f"this model, with {count:,} slot(s),", "lower its settings"
        )
        return slot_matrices(self.visits, self.slots)

    @cached_property
    def _tie_breaks(self) -> np.ndarray:
        visitors = np.array([matrix.sum(axis=0) for matrix in self.matrices], np.float32)
        visitors += visitors.sum(axis=0) / (visitors.sum(axis=0).max() + 1)
        return visitors * np.float32(_TIE_BREAK / max(visitors.max(), 1))

    def score(self, queries: Queries) -> np.ndarray:
        slots = self.slots
        slot = slots.of_day(queries.minute)
        if not slots.weekly:
            return self._score_at(queries.user, slot)
        scores, any_day = (
            np.zeros((len(queries), self.visits.n_places), np.float32),
            queries.weekday == ANY_DAY,
        )
        for day in range(DAYS):
            rows = any_day | (queries.weekday == day)
            scores[rows] += self._score_at(queries.user[rows], slot[rows] + day * slots.a_day)
        return scores

    def _score_at(self, users: np.ndarray, slots: np.ndarray) -> np.ndarray:
        scores = np.empty((len(users), self.visits.n_places), np.float32)
        for slot in np.unique(slots).tolist():
            distinct, row = np.unique(users[rows := slots == slot], return_inverse=True)
            found = self.score_slot(distinct, slot)
            found += self._tie_breaks[slot]
            if rows.all():
                return found[row]
            scores[rows] = found[row]
        return scores

    def top(
        self, queries: Queries, k: int, eligible: Eligible, threads: int | None = None
    ) -> Ranking:
        order = np.lexsort(
            (queries.user, self.slots.of_day(queries.minute), queries.weekday * self.slots.weekly)
        )
        ranking = Ranking.empty(len(queries), k)
        ranking.put(order, super().top(queries[order], k, eligible, threads))
        return ranking


class MatrixModel(SlottedModel):
    """A time-unaware method, run on each slot's matrix by itself."""

    per_slot_defaults: ClassVar[
        dict[str, Any]
    ] = {}  # Those that differ for the thinner matrix of one slot.

    @classmethod
    @cache
    def per_slot(cls) -> type[Model]:
        return type(
            f"{cls.__name__}PerSlot",
            (cls,),
            {"defaults": cls.defaults | PER_SLOT | cls.per_slot_defaults},
        )

    def train(self, visited: csr_array, seed: int) -> Contents:
        """What is slow or random to learn from one matrix, and so is saved."""
        return Contents()

    @abstractmethod
    def scorer(self, visited: csr_array, trained: Contents) -> Scorer:
        """The scores for one matrix."""

    def learn(self, run: FitContext) -> None:
        with single_threaded_blas(), Workers(run.threads) as workers:
            self._trained = workers.map(
                lambda visited: self.train(visited, run.seed), self.matrices
            )
            self._take_up(workers)

    def _take_up(self, workers: Workers) -> None:
        self._scorers = workers.map(
            lambda pair: self.scorer(*pair), zip(self.matrices, self._trained, strict=True)
        )

    def score_slot(self, users: np.ndarray, slot: int) -> np.ndarray:
        return self._scorers[slot](users)

    def state(self) -> Contents:
        state = Contents()
        for slot, trained in enumerate(self._trained):
            state.add(f"slot_{slot}", trained)
        return state

    def restore(self, state: Contents) -> None:
        if not all(np.isfinite(array).all() for array in state.arrays.values()):
            raise ValueError("a learnt value is not finite")
        self._trained = [state.part(f"slot_{slot}") for slot in range(self.slots.count)]
        with Workers() as workers:
            self._take_up(workers)
