"""The bases of the models that score from a users × places matrix for each time slot."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import make_dataclass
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

# Takes user codes, and returns a new float32 array of scores, users × places.
Scorer = Callable[[np.ndarray], np.ndarray]

DEFAULT_SLOTS = 24
_TIE_BREAK = 1e-9


def slot_matrices(visits: Visits, slots: Slots) -> list[csr_array]:
    """Return a matrix for each slot, with a 1 where the user has been to the place in it."""
    if slots.count == 1:
        return [visits.counts.sign()]
    slot = slots.of(visits)
    ends = np.cumsum(np.bincount(slot, minlength=slots.count))
    rows_by_slot = np.split(np.argsort(slot, kind="stable"), ends[:-1])
    return [visits.take(rows).counts.sign() for rows in rows_by_slot]


def active_users_and_places(visited: csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and the columns that have a visit."""
    return np.flatnonzero(np.diff(visited.indptr)), np.unique(visited.indices)


class SlottedModel(Model):
    """Scores one slot at a time, and breaks ties by popularity.

    A model with no `slots` setting treats the whole day as one slot.
    """

    @abstractmethod
    def score_slot(self, users: np.ndarray, slot: int) -> np.ndarray:
        """Return a new float32 array of scores, users × places, for distinct users."""

    @property
    def slots(self) -> Slots:
        return Slots(getattr(self.params, "slots", 1))

    @cached_property
    def matrices(self) -> list[csr_array]:
        self._require_memory()
        return slot_matrices(self.visits, self.slots)

    def _require_memory(self) -> None:
        """Refuse settings whose tables for all the slots would not fit."""
        n_slots = self.slots.count
        n_rows = self.visits.n_users + self.visits.n_places
        widths = [getattr(self.params, name, 0) for name in ("n_factors", "neighbours", "regions")]
        n_bytes = 4.0 * n_slots * n_rows * (sum(widths) + 4)
        require_memory(n_bytes, f"this model, with {n_slots:,} slot(s),", "lower its settings")

    @cached_property
    def _tie_breaks(self) -> np.ndarray:
        """Tiny scores, slots × places: by visitors in the slot, and then in the whole day."""
        visitors = np.array([matrix.sum(axis=0) for matrix in self.matrices], np.float32)
        all_day = visitors.sum(axis=0)
        visitors += all_day / (all_day.max() + 1)
        return visitors * np.float32(_TIE_BREAK / max(visitors.max(), 1))

    def score(self, queries: Queries) -> np.ndarray:
        slots = self.slots
        slot_of_day = slots.of_day(queries.minute)
        if not slots.weekly:
            return self._score_at(queries.user, slot_of_day)

        # A query with no weekday gets the sum over the week.
        scores = np.zeros((len(queries), self.visits.n_places), np.float32)
        any_day = queries.weekday == ANY_DAY
        for day in range(DAYS):
            rows = any_day | (queries.weekday == day)
            slot_of_week = slot_of_day[rows] + day * slots.per_day
            scores[rows] += self._score_at(queries.user[rows], slot_of_week)
        return scores

    def _score_at(self, users: np.ndarray, slots: np.ndarray) -> np.ndarray:
        scores = np.empty((len(users), self.visits.n_places), np.float32)
        for slot in np.unique(slots).tolist():
            in_slot = slots == slot
            slot_users, user_row = np.unique(users[in_slot], return_inverse=True)
            slot_scores = self.score_slot(slot_users, slot)
            slot_scores += self._tie_breaks[slot]
            if in_slot.all():
                return slot_scores[user_row]
            scores[in_slot] = slot_scores[user_row]
        return scores

    def top(
        self, queries: Queries, k: int, eligible: Eligible, threads: int | None = None
    ) -> Ranking:
        """Sort the queries by slot first, so that each block of them touches few slots."""
        day = queries.weekday if self.slots.weekly else np.zeros_like(queries.weekday)
        order = np.lexsort((queries.user, self.slots.of_day(queries.minute), day))
        ranking = Ranking.empty(len(queries), k)
        ranking.put(order, super().top(queries[order], k, eligible, threads))
        return ranking


class MatrixModel(SlottedModel):
    """A method that ignores time. Its `per_slot` variant runs it on each slot's matrix apart."""

    # The defaults that differ for the sparser matrix of a single slot.
    per_slot_defaults: ClassVar[dict[str, Any]] = {}

    @classmethod
    @cache
    def per_slot(cls) -> type[Model]:
        """Return a subclass that has a `slots` setting."""
        name = f"{cls.__name__}PerSlot"
        slots_field = ("slots", int, DEFAULT_SLOTS)
        params_type = make_dataclass(
            f"{name}Params", [slots_field], bases=(type(cls.params),), frozen=True
        )
        return type(name, (cls,), {"params": params_type(**cls.per_slot_defaults)})

    def train(self, visited: csr_array, seed: int) -> Contents:
        """Learn whatever is slow or random from one matrix. The result is saved with the model."""
        return Contents()

    @abstractmethod
    def scorer(self, visited: csr_array, trained: Contents) -> Scorer:
        """Make the scorer for one matrix, given what `train` learned from it."""

    def learn(self, run: FitContext) -> None:
        with single_threaded_blas(), Workers(run.threads) as workers:
            self._trained = workers.map(lambda matrix: self.train(matrix, run.seed), self.matrices)
            self._make_scorers(workers)

    def _make_scorers(self, workers: Workers) -> None:
        matrices = self.matrices
        self._scorers = workers.map(
            lambda slot: self.scorer(matrices[slot], self._trained[slot]), range(len(matrices))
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
            raise ValueError("a learned value is not finite")
        self._trained = [state.part(f"slot_{slot}") for slot in range(self.slots.count)]
        with Workers() as workers:
            self._make_scorers(workers)
