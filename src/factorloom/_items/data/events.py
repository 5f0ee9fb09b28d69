"""Events in codes, and the histories that they make."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from factorloom._items.data.feedback import net_weights
from factorloom._runtime.arrays import starts_of
from factorloom._storage import Contents

_STRONGEST = 5.0


class Likes(NamedTuple):
    """Each user's liked items once each, in the order of their latest events."""

    starts: np.ndarray
    items: np.ndarray
    strengths: np.ndarray

    def of(self, users: np.ndarray) -> tuple[csr_array, np.ndarray]:
        """These users' rows of strengths, as wide as need be, and each cell's age: the count of later likes."""
        sizes = self.starts[users + 1] - self.starts[users]
        starts = starts_of(sizes)
        ages = np.repeat(starts[1:] - 1, sizes) - np.arange(starts[-1])
        cells = np.repeat(self.starts[users + 1] - 1, sizes) - ages
        return csr_array(
            (self.strengths[cells], self.items[cells], starts), (len(users), 2**31 - 1)
        ), ages


@dataclass(frozen=True, eq=False)
class EventLog:
    """By user and then by time; or by user and item, without times. An event of weight 0 was seen, but not liked."""

    shape: tuple[int, int]  # users × items
    user: np.ndarray
    item: np.ndarray
    weight: np.ndarray
    time: np.ndarray | None = None
    context: csr_array | None = None  # Each event's features. Only a fit has them.

    def __len__(self) -> int:
        return len(self.user)

    def take(self, rows: np.ndarray) -> Self:
        time, context = (
            None if column is None else column[rows] for column in (self.time, self.context)
        )
        return type(self)(
            self.shape, self.user[rows], self.item[rows], self.weight[rows], time, context
        )

    def ordered(self) -> Self:
        """Events of one time keep their order, and those with none come first."""
        keys = pl.DataFrame(
            {"user": self.user, "then": self.item if self.time is None else self.time}
        )
        order = (
            keys.with_row_index().fill_nan(None).sort("user", "then", maintain_order=True)["index"]
        )
        return self.take(order.to_numpy())

    def followed_by(self, later: Self) -> Self:
        """Both logs, in the later one's codes, which extend these. Events with no time are taken to be the latest."""
        user, item, weight = (
            np.r_[getattr(self, name), getattr(later, name)] for name in ("user", "item", "weight")
        )
        time = self.time
        if time is not None:
            added = np.full(len(later), np.nan) if later.time is None else later.time
            time = np.r_[time, np.where(np.isnan(added), np.nanmax(np.r_[0, time, added]), added)]
        return type(self)(later.shape, user, item, weight, time).ordered()

    def netted(self) -> Self:
        """With the returns and low ratings of newly read events settled, so that no weight is negative."""
        return replace(self, weight=net_weights(self.user, self.item, self.weight, self.time))

    def without_users(self, gone: np.ndarray) -> Self:
        """`gone` has a bool for each user. The others' codes close up."""
        kept, codes = (
            self.take(np.flatnonzero(~gone[self.user])),
            np.cumsum(~gone, dtype=np.int32) - 1,
        )
        return replace(kept, shape=(int((~gone).sum()), self.shape[1]), user=codes[kept.user])

    @cached_property
    def counts(self) -> csr_array:
        return csr_array((np.ones(len(self), np.float32), (self.user, self.item)), self.shape)

    @cached_property
    def usual_weight(self) -> float:
        return float(np.median(self.weight[self.weight > 0])) if self.weight.any() else 1.0

    def strength(self, weights: np.ndarray) -> np.ndarray:
        """1 for the usual event's weight. It grows slowly, and is capped, so that no one event takes over."""
        return np.minimum(np.log2(1 + weights / self.usual_weight), _STRONGEST).astype(np.float32)

    @cached_property
    def likes(self) -> Likes:
        totals = self.weight.astype(np.float64)
        if self.counts.nnz < len(self):
            keys = self.user.astype(np.int64) * self.shape[1] + self.item
            order = np.argsort(keys, kind="stable")
            ends = np.flatnonzero(np.diff(keys[order], append=-1))
            sums = np.add.reduceat(totals[order], np.r_[0, ends[:-1] + 1])
            totals[:] = 0
            totals[order[ends]] = sums
        liked = totals > 0
        starts = starts_of(np.bincount(self.user[liked], minlength=self.shape[0]))
        return Likes(starts, self.item[liked], self.strength(totals[liked]))

    @cached_property
    def popularity(self) -> np.ndarray:
        """The users who like each item."""
        return np.bincount(self.likes.items, minlength=self.shape[1])

    def to_contents(self) -> Contents:
        arrays = {"user": self.user, "item": self.item, "weight": self.weight}
        return Contents({}, arrays | ({} if self.time is None else {"time": self.time}))

    @classmethod
    def from_contents(cls, contents: Contents, shape: tuple[int, int]) -> Self:
        user = contents.indices("user", np.int32, None, below=shape[0])
        item, weight = (
            contents.indices("item", np.int32, len(user), below=shape[1]),
            contents.arrays["weight"],
        )
        if (np.diff(user) < 0).any() or not np.isfinite(
            contents.array("weight", np.float32, len(user))
        ).all():
            raise ValueError("the events are out of order, or a weight is not finite")
        time = contents.array("time", np.float64, len(user)) if "time" in contents.arrays else None
        return cls(shape, user, item, weight, time)
