"""One fitted decomposition. A model has one for each number of time slots."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from factorloom._poi.data.queries import Queries
from factorloom._poi.data.slots import DAYS, Slots
from factorloom._poi.data.visits import Visits
from factorloom._poi.models.tenmf.objective import (
    PLACE,
    SLOT,
    USER,
    WEEKDAY,
    count_tensor,
    weighted_tensor,
)
from factorloom._storage import Contents
from factorloom.tensor import CP

_MODE_NAMES = ("users", "places", "slots", "weekdays")
_MAX_FACTOR = 1e8  # Sums of products of four such values stay within float32.


class FoldIn(NamedTuple):
    """A user's factors, split among the tensor's cells that the user has visited."""

    places: np.ndarray  # The place of each cell.
    parts: np.ndarray  # Cells × components. The rows add up to the user's factors.


@dataclass(frozen=True, eq=False)
class Member:
    """A CP decomposition of user × place × slot, and perhaps × weekday."""

    cp: CP
    slots: Slots
    l2: float  # In the tensor engine's units.
    alpha: float | None

    @property
    def users(self) -> np.ndarray:
        return self.cp.factors[USER]

    @property
    def places(self) -> np.ndarray:
        return self.cp.factors[PLACE]

    @property
    def has_weekday_mode(self) -> bool:
        return len(self.cp.factors) > WEEKDAY

    @cached_property
    def profiles(self) -> np.ndarray:
        """Weekday × slot of the day × component. An eighth day holds the mean of the week."""
        week = self.cp.factors[SLOT].reshape(-1, self.slots.per_day, self.users.shape[1])
        if self.has_weekday_mode:
            week = week * self.cp.factors[WEEKDAY][:, None]
        every_day = np.broadcast_to(week, (DAYS, *week.shape[1:]))
        return np.concatenate([every_day, week.mean(axis=0, keepdims=True)])

    @cached_property
    def all_day(self) -> np.ndarray:
        """The mean strength of each component over all times."""
        return self.profiles[-1].mean(axis=0)

    def time_factors(self, queries: Queries) -> np.ndarray:
        """Return the strength of each component at each query's time."""
        return self.profiles[queries.weekday, self.slots.of_day(queries.minute)]

    @cached_property
    def _gram(self) -> np.ndarray:
        """The element-wise product of the Gram matrices of all modes but the users'."""
        grams = [(factor.T @ factor).astype(np.float64) for factor in self.cp.factors[PLACE:]]
        return np.prod(grams, axis=0)

    def fold_in(self, history: Visits) -> FoldIn:
        """Solve for one user's factors, as training would for a user with no friends."""
        context = "weekday" if self.has_weekday_mode else "none"
        cells = weighted_tensor(count_tensor(history, self.slots, context), self.alpha)
        modes = range(PLACE, len(self.cp.factors))
        cell_factors = [self.cp.factors[mode][cells.indices[:, mode]] for mode in modes]
        design = np.prod(cell_factors, axis=0, dtype=np.float64)
        confidence = np.ones(len(design)) if cells.confidence is None else cells.confidence
        system = self._gram + design.T * (confidence - 1) @ design
        system += np.eye(len(system)) * (self.l2 + 1e-9 * np.trace(system) + 1e-30)
        parts = np.linalg.solve(system, design.T * (confidence * cells.values)).T
        return FoldIn(cells.indices[:, PLACE], parts)

    def to_contents(self) -> Contents:
        arrays = dict(zip(_MODE_NAMES, self.cp.factors, strict=False))
        arrays["losses"] = np.array(self.cp.losses)
        return Contents({"l2": self.l2}, arrays)

    @classmethod
    def from_contents(
        cls, contents: Contents, shape: list[int], rank: int, alpha: float | None
    ) -> "Member":
        factors = [
            contents.array(name, np.float32, size, rank)
            for name, size in zip(_MODE_NAMES, shape, strict=False)
        ]
        if not all(-_MAX_FACTOR < factor.min() <= factor.max() < _MAX_FACTOR for factor in factors):
            raise ValueError("a factor is out of range")
        losses = contents.array("losses", np.float64, None)
        l2 = float(contents.meta["l2"])
        if not (len(losses) and np.isfinite(losses).all() and 0 <= l2 < np.inf):
            raise ValueError("the loss history or the L2 weight is out of range")
        return cls(CP(factors, losses.tolist()), Slots(shape[SLOT]), l2, alpha)
