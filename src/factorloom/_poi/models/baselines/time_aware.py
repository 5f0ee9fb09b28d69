"""Neighbourhood models that know the slot. Their similarities come from the whole day."""

from typing import Any, ClassVar

import numpy as np
from scipy.sparse import csr_array

from factorloom._poi.data.queries import Queries
from factorloom._poi.features.hours import hour_lift, nearby_slots
from factorloom._poi.models.base import FitContext
from factorloom._poi.models.baselines.neighbourhood import (
    ItemCf,
    UserCf,
    product_scorer,
    similar_places,
    similar_users,
)
from factorloom._poi.models.baselines.slotted import PER_SLOT, SlottedModel
from factorloom._recommend.query.sparse import rows_of
from factorloom._runtime.kernel import bare_kernel


class UserTime(SlottedModel):
    """Similar users' visits in that slot."""

    defaults: ClassVar[dict[str, Any]] = UserCf.defaults | PER_SLOT | {"neighbours": 300}
    grid = UserCf.grid

    def learn(self, run: FitContext) -> None:
        similar = similar_users(self.visits.counts.sign(), self.settings)
        self._scorers = [product_scorer(similar, visited) for visited in self.matrices]

    def score_slot(self, users: np.ndarray, slot: int) -> np.ndarray:
        return self._scorers[slot](users)


class ItemTime(SlottedModel):
    """Similarity to the user's places in that slot, times each place's lift at that hour, to `hour_power`."""

    defaults: ClassVar[dict[str, Any]] = ItemCf.defaults | PER_SLOT | {"hour_power": 1.0}
    grid: ClassVar[dict[str, tuple[Any, ...]]] = ItemCf.grid | {"hour_power": (0.0, 0.5, 1.0, 1.5)}

    def learn(self, run: FitContext) -> None:
        self._similar = similar_places(self.visits.counts.sign(), self.settings)
        self._lift = hour_lift(self.visits, self.settings["hour_power"])

    def own_places(self, users: np.ndarray, slot: int) -> csr_array:
        """Users × places: how much each of a user's places counts in this slot."""
        return self.matrices[slot][users]

    def score_slot(self, users: np.ndarray, slot: int) -> np.ndarray:
        return product_scorer(self.own_places(users, slot), self._similar)(np.arange(len(users)))

    def score(self, queries: Queries) -> np.ndarray:
        scores = super().score(queries)
        scores *= self._lift[queries.hour]
        return scores


class TimeAware(ItemTime):
    """`ItemTime`, with the user's places in other slots too. A place counts as much as the best of its slots.

    A slot counts by its nearness (a bell of `spread` slots), by the cosine between the user's own places in it and in
    the query's slot (times `habit`), and by `all_day`.
    """

    defaults: ClassVar[dict[str, Any]] = ItemTime.defaults | {
        "spread": 2.0,
        "habit": 1.0,
        "all_day": 1.0,
    }
    grid: ClassVar[dict[str, tuple[Any, ...]]] = {
        "all_day": (0.0, 0.3, 1.0, 3.0, 10.0),
        **ItemTime.grid,
        "habit": (0.3, 1.0, 3.0),
        "spread": (1.0, 2.0, 4.0),
    }

    def learn(self, run: FitContext) -> None:
        super().learn(run)
        visits = self.visits
        _, pair = np.unique(
            visits.user.astype(np.int64) * visits.n_places + visits.place, return_inverse=True
        )
        cells = np.ones(len(visits), np.float32), (pair, self.slots.of(visits))
        self._slots_of_pairs = rows_of(
            csr_array(cells, shape=(visits.counts.nnz, self.slots.count))
        )[:2]
        self._base = nearby_slots(self.settings["spread"], self.slots.count)[0] + np.float32(
            self.settings["all_day"]
        )

    def own_places(self, users: np.ndarray, slot: int) -> csr_array:
        counts, base = self.visits.counts, np.roll(self._base, slot)
        own, scratch = counts[users], np.zeros((2, len(base)), np.float32)
        spans = (counts.indptr[rows].astype(np.int64) for rows in (users, users + 1))
        _weigh_places(
            *spans, *self._slots_of_pairs, slot, base, self.settings["habit"], scratch, own.data
        )  # type: ignore[call-arg]
        return own


@bare_kernel
def _weigh_places(
    firsts: np.ndarray,
    stops: np.ndarray,
    starts: np.ndarray,
    slots: np.ndarray,
    asked: int,
    base: np.ndarray,
    habit: float,
    scratch: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Each user has the pairs from `firsts` to `stops`, and each pair the `slots` from its `starts`."""
    sizes, shared, done = scratch[0], scratch[1], 0
    for user in range(len(firsts)):
        scratch[:] = 0
        for pair in range(firsts[user], stops[user]):
            seen, there = slots[starts[pair] : starts[pair + 1]], False
            for slot in seen:
                there |= slot == asked
            for slot in seen:
                sizes[slot] += 1
                shared[slot] += there
        for pair in range(firsts[user], stops[user]):
            best = 0.0
            for slot in slots[starts[pair] : starts[pair + 1]]:
                best = max(
                    best,
                    base[slot] + habit * shared[slot] / np.sqrt(sizes[slot] * max(sizes[asked], 1)),
                )
            weights[done] = best
            done += 1
