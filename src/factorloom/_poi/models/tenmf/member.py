"""One fitted decomposition. A model has one for each width of slot."""

from dataclasses import dataclass
from functools import cached_property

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
_LARGEST = 1e8  # Sums of products of four such values stay within float32.


@dataclass(frozen=True, eq=False)
class Member:
    cp: CP
    slots: Slots
    l2: float  # In the engine's units.
    alpha: float | None

    @property
    def users(self) -> np.ndarray:
        return self.cp.factors[USER]

    @property
    def places(self) -> np.ndarray:
        return self.cp.factors[PLACE]

    @cached_property
    def profiles(self) -> np.ndarray:
        """Weekday × slot of the day × component. An eighth day, the last, is the mean of the week."""
        week = self.cp.factors[SLOT].reshape(-1, self.slots.a_day, self.users.shape[1])
        if len(self.cp.factors) > WEEKDAY:
            week = week * self.cp.factors[WEEKDAY][:, None]
        return np.concatenate(
            [np.broadcast_to(week, (DAYS, *week.shape[1:])), week.mean(axis=0, keepdims=True)]
        )

    def at(self, queries: Queries) -> np.ndarray:
        """The strength of each component at each query's time."""
        return self.profiles[queries.weekday, self.slots.of_day(queries.minute)]

    @cached_property
    def _gram(self) -> np.ndarray:
        return np.prod(
            [(factor.T @ factor).astype(np.float64) for factor in self.cp.factors[PLACE:]], axis=0
        )

    def parts_of_user(self, history: Visits) -> tuple[np.ndarray, np.ndarray]:
        """The place of each of one user's cells, and the share of that user's best factors that the cell gives.

        The shares add up to the row that a sweep would find for a user with no friends.
        """
        context = "weekday" if len(self.cp.factors) > WEEKDAY else "none"
        cells = weighted_tensor(count_tensor(history, self.slots, context), self.alpha)
        modes = range(PLACE, len(self.cp.factors))
        design = np.prod(
            [self.cp.factors[mode][cells.indices[:, mode]] for mode in modes],
            axis=0,
            dtype=np.float64,
        )
        confidence = np.ones(len(design)) if cells.confidence is None else cells.confidence
        system = self._gram + design.T * (confidence - 1) @ design
        system += np.eye(len(system)) * (self.l2 + 1e-9 * np.trace(system) + 1e-30)
        return cells.indices[:, PLACE], np.linalg.solve(
            system, design.T * (confidence * cells.values)
        ).T

    def contents(self) -> Contents:
        arrays = dict(zip(_MODE_NAMES, self.cp.factors, strict=False))
        return Contents({"l2": self.l2}, arrays | {"losses": np.array(self.cp.losses)})

    @classmethod
    def from_contents(
        cls, contents: Contents, shape: list[int], rank: int, alpha: float | None
    ) -> "Member":
        factors = [
            contents.array(name, np.float32, size, rank)
            for name, size in zip(_MODE_NAMES, shape, strict=False)
        ]
        losses = contents.array("losses", np.float64, None)
        if not all(-_LARGEST < factor.min() <= factor.max() < _LARGEST for factor in factors):
            raise ValueError("a factor is out of range")
        if not (
            len(losses)
            and np.isfinite(losses).all()
            and 0 <= (l2 := float(contents.meta["l2"])) < np.inf
        ):
            raise ValueError("the loss history or the L2 weight is out of range")
        return cls(CP(factors, losses.tolist()), Slots(shape[SLOT]), l2, alpha)
