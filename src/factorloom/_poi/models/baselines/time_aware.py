"""Neighbourhood models that know the time slot. Their similarities come from the whole day."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.sparse import csr_array

from factorloom._poi.data.queries import Queries
from factorloom._poi.features.hours import hour_lift, nearby_slots
from factorloom._poi.models.base import FitContext
from factorloom._poi.models.baselines.neighbourhood import (
    ItemCf,
    ItemCfParams,
    UserCf,
    UserCfParams,
    product_scorer,
    similar_places,
    similar_users,
)
from factorloom._poi.models.baselines.slotted import DEFAULT_SLOTS, SlottedModel
from factorloom._recommend.query.sparse import CsrArrays, csr_arrays
from factorloom._runtime.kernel import bare_kernel
from factorloom._search import Grid


@dataclass(frozen=True)
class UserTimeParams(UserCfParams):
    neighbours: int = 300
    slots: int = DEFAULT_SLOTS


@dataclass(frozen=True)
class ItemTimeParams(ItemCfParams):
    slots: int = DEFAULT_SLOTS
    hour_power: float = 1.0  # The power of a place's lift at the hour.


@dataclass(frozen=True)
class TimeAwareParams(ItemTimeParams):
    """A slot's weight is the sum of three terms, one for each of these settings."""

    spread: float = 2.0  # The deviation, in slots, of a bell curve around the query's slot.
    habit: float = 1.0  # Multiplies the cosine between the user's places in the two slots.
    all_day: float = 1.0  # A constant.


class UserTime(SlottedModel):
    """Scores a place by similar users' visits in the query's slot."""

    params: UserTimeParams = UserTimeParams()
    grid = UserCf.grid

    def learn(self, run: FitContext) -> None:
        similar = similar_users(self.visits.counts.sign(), self.params)
        self._scorers = [product_scorer(similar, visited) for visited in self.matrices]

    def score_slot(self, users: np.ndarray, slot: int) -> np.ndarray:
        return self._scorers[slot](users)


class ItemTime(SlottedModel):
    """Scores a place by its similarity to the user's places in the slot, times its hour's lift."""

    params: ItemTimeParams = ItemTimeParams()
    grid: ClassVar[Grid] = {**ItemCf.grid, "hour_power": (0.0, 0.5, 1.0, 1.5)}

    def learn(self, run: FitContext) -> None:
        self._similar = similar_places(self.visits.counts.sign(), self.params)
        self._lift = hour_lift(self.visits, self.params.hour_power)

    def place_weights(self, users: np.ndarray, slot: int) -> csr_array:
        """Return how much each of the users' places counts in this slot."""
        return self.matrices[slot][users]

    def score_slot(self, users: np.ndarray, slot: int) -> np.ndarray:
        scorer = product_scorer(self.place_weights(users, slot), self._similar)
        return scorer(np.arange(len(users)))

    def score(self, queries: Queries) -> np.ndarray:
        scores = super().score(queries)
        scores *= self._lift[queries.hour]
        return scores


class TimeAware(ItemTime):
    """Like `ItemTime`, but a place visited in other slots counts as much as the best of them."""

    params: TimeAwareParams = TimeAwareParams()
    grid: ClassVar[Grid] = {
        "all_day": (0.0, 0.3, 1.0, 3.0, 10.0),
        **ItemTime.grid,
        "habit": (0.3, 1.0, 3.0),
        "spread": (1.0, 2.0, 4.0),
    }

    def learn(self, run: FitContext) -> None:
        super().learn(run)
        visits = self.visits
        n_slots = self.slots.count
        keys = visits.user.astype(np.int64) * visits.n_places + visits.place
        _, pair = np.unique(keys, return_inverse=True)
        ones = np.ones(len(visits), np.float32)
        shape = (visits.counts.nnz, n_slots)
        self._pair_slots = csr_arrays(csr_array((ones, (pair, self.slots.of(visits))), shape=shape))
        bell = nearby_slots(self.params.spread, n_slots)[0]
        self._weights_at_slot_zero = bell + np.float32(self.params.all_day)

    def place_weights(self, users: np.ndarray, slot: int) -> csr_array:
        counts = self.visits.counts
        weights = counts[users]
        _weigh_places(
            first_pairs=counts.indptr[users].astype(np.int64),
            stop_pairs=counts.indptr[users + 1].astype(np.int64),
            pair_slots=self._pair_slots,
            asked=slot,
            base_weights=np.roll(self._weights_at_slot_zero, slot),
            habit=self.params.habit,
            scratch=np.zeros((2, self.slots.count), np.float32),
            out=weights.data,
        )
        return weights


@bare_kernel
def _weigh_places(
    first_pairs: np.ndarray,
    stop_pairs: np.ndarray,
    pair_slots: CsrArrays,
    asked: int,
    base_weights: np.ndarray,
    habit: float,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the weight of each (user, place) pair in the slot `asked`.

    User i has the pairs `first_pairs[i]:stop_pairs[i]`. A row of `pair_slots` has a pair's slots.
    """
    starts, slots, _ = pair_slots
    sizes, shared = scratch[0], scratch[1]
    n_done = 0
    for user in range(len(first_pairs)):
        # Count the user's places in each slot, and those shared with the asked slot.
        scratch[:] = 0
        for pair in range(first_pairs[user], stop_pairs[user]):
            visited_slots = slots[starts[pair] : starts[pair + 1]]
            in_asked = False
            for slot in visited_slots:
                in_asked |= slot == asked
            for slot in visited_slots:
                sizes[slot] += 1
                shared[slot] += in_asked
        for pair in range(first_pairs[user], stop_pairs[user]):
            best = 0.0
            for slot in slots[starts[pair] : starts[pair + 1]]:
                norms = np.sqrt(sizes[slot] * max(sizes[asked], 1))
                best = max(best, base_weights[slot] + habit * shared[slot] / norms)
            out[n_done] = best
            n_done += 1
