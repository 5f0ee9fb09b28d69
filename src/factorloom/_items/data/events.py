"""The log of events in integer codes, and the users' histories that follow from it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from scipy.sparse import csr_array, vstack

from factorloom._items.data.feedback import net_weights
from factorloom._runtime.arrays import starts_of
from factorloom._storage import Contents

_MAX_STRENGTH = 5.0
_MAX_ITEMS = 2**31 - 1
_MIN_ROWS_FOR_POLARS_SORT = 2000
_TIME_STEP = 1e-6  # Between events that came with no time; enough to keep them in sequence.

# The fields that have a value for each event, or else are None.
_EVENT_FIELDS = ("user", "item", "weight", "time", "context", "has_had", "signed_weight")


class Likes(NamedTuple):
    """Each user's liked items, once each, in the order of their latest events.

    User `u` has the positions from `starts[u]` to `starts[u + 1]`.
    """

    starts: np.ndarray
    items: np.ndarray
    strengths: np.ndarray

    def of(self, users: np.ndarray) -> tuple[csr_array, np.ndarray]:
        """Return a row of strengths for each user, and the number of likes after each cell."""
        ends = self.starts[users + 1]
        sizes = ends - self.starts[users]
        row_starts = starts_of(sizes)
        ages = np.repeat(row_starts[1:] - 1, sizes) - np.arange(row_starts[-1])
        positions = np.repeat(ends - 1, sizes) - ages
        cells = (self.strengths[positions], self.items[positions], row_starts)
        return csr_array(cells, (len(users), _MAX_ITEMS)), ages


@dataclass(frozen=True, eq=False)
class EventLog:
    """Events, sorted by user, time and item. A user's events with one time are a basket.

    Attributes:
        shape: The numbers of users and items.
        weight: How much each event says that its user likes its item. 0 means seen but not liked.
        time: Seconds since 1970 if `has_calendar`, or else positions. A missing time is NaN,
            and sorts first.
        context: A row of features for each event. Only the log of a fit has them.
        has_had: Whether the user had the item, as opposed to viewing it. None means always.
        signed_weight: The weights as they were read, if netting changed any and there are times.
            They tell a purchase from its return when an event is sent again.
    """

    shape: tuple[int, int]
    user: np.ndarray
    item: np.ndarray
    weight: np.ndarray
    time: np.ndarray | None = None
    context: csr_array | None = None
    has_had: np.ndarray | None = None
    signed_weight: np.ndarray | None = None
    has_calendar: bool = False

    def __post_init__(self) -> None:
        if self.time is None:
            object.__setattr__(self, "has_calendar", False)

    def __len__(self) -> int:
        return len(self.user)

    def take(self, rows: np.ndarray) -> Self:
        """Return the events at these positions."""
        taken = {}
        for name in _EVENT_FIELDS:
            values = getattr(self, name)
            if values is not None:
                taken[name] = values[rows]
        return replace(self, **taken)

    def of_users(self, users: np.ndarray) -> Self:
        """Return the events of these distinct users, with no pass over the others'."""
        users = users.astype(self.user.dtype)
        firsts = np.searchsorted(self.user, users)
        sizes = np.searchsorted(self.user, users, side="right") - firsts
        starts = starts_of(sizes)
        return self.take(np.repeat(firsts - starts[:-1], sizes) + np.arange(starts[-1]))

    def ordered(self) -> Self:
        """Sort newly read events, so that the order of the rows in their table does not matter.

        With no times, one user's events with one item keep their order, since it is all that
        says which of two ratings is the later.
        """
        keys = self._sort_keys()
        if self.time is not None and np.any(self.weight != self.weight[:1]):
            keys.append(-self.weight)
        return self.take(_stable_order(keys))

    def followed_by(self, later: Self) -> Self:
        """Merge in later events, whose codes extend these. Any with no time are the latest."""
        time = None
        if self.time is not None:
            later = replace(later, time=self._times_for(later))
            time = np.r_[self.time, later.time]

        has_had = None
        if self.has_had is not None or later.has_had is not None:
            has_had = np.r_[self._has_had_flags(), later._has_had_flags()]
        signed_weight = None
        if self.signed_weight is not None:
            signed_weight = np.r_[self.signed_weight, later.weights_as_read]
        context = None
        if self.context is not None and later.context is not None:
            context = vstack([self.context, later.context], "csr")

        merged = type(self)(
            shape=later.shape,
            user=np.r_[self.user, later.user],
            item=np.r_[self.item, later.item],
            weight=np.r_[self.weight, later.weight],
            time=time,
            context=context,
            has_had=has_had,
            signed_weight=signed_weight,
            has_calendar=self.has_calendar,
        )
        return merged.take(_stable_order(merged._sort_keys()))

    def netted(self) -> Self:
        """Settle the returns and low ratings of newly read events. No weight is then negative."""
        if not (self.weight < 0).any():
            return self
        weight = net_weights(self.user, self.item, self.weight, self.time, self.has_had)
        signed_weight = None if self.time is None else self.weights_as_read
        return replace(self, weight=weight, signed_weight=signed_weight)

    def without_users(self, gone: np.ndarray) -> Self:
        """Remove the users for whom `gone` is true. The others' codes close up."""
        kept = self.take(np.flatnonzero(~gone[self.user]))
        new_codes = np.cumsum(~gone, dtype=np.int32) - 1
        n_users = int(np.count_nonzero(~gone))
        return replace(kept, shape=(n_users, self.shape[1]), user=new_codes[kept.user])

    def pairs(self) -> np.ndarray:
        """Return a number for each event that identifies its user and item."""
        return (self.user.astype(np.int64) << 32) + self.item

    @property
    def weights_as_read(self) -> np.ndarray:
        return self.weight if self.signed_weight is None else self.signed_weight

    @cached_property
    def latest_time(self) -> float:
        """The time of the latest event, or 0 if no time is later than that."""
        return 0.0 if self.time is None else float(np.fmax.reduce(self.time, initial=0))

    @cached_property
    def counts(self) -> csr_array:
        """The number of events of each user with each item."""
        return csr_array((np.ones(len(self), np.float32), (self.user, self.item)), self.shape)

    @cached_property
    def hidden(self) -> csr_array:
        """As `counts`, for the events that hide an item from its user's lists. A view does not."""
        if self.has_had is None:
            return self.counts
        return self.take(np.flatnonzero(self.has_had)).counts

    @cached_property
    def kept(self) -> csr_array:
        """As `hidden`, without what was returned or disliked."""
        return self.take(np.flatnonzero(self._has_had_flags() & (self.weight > 0))).counts

    @cached_property
    def usual_weight(self) -> float:
        """The median weight of a like."""
        return float(np.median(self.weight[self.weight > 0])) if self.weight.any() else 1.0

    def strength(self, weights: np.ndarray) -> np.ndarray:
        """Return 1 for the usual weight. It grows slowly, up to a cap, so no event takes over."""
        strengths = np.log2(1 + weights / self.usual_weight)
        return np.minimum(strengths, _MAX_STRENGTH).astype(np.float32)

    @cached_property
    def likes(self) -> Likes:
        totals = self._totals_at_last_events()
        is_liked = totals > 0
        starts = starts_of(np.bincount(self.user[is_liked], minlength=self.shape[0]))
        return Likes(starts, self.item[is_liked], self.strength(totals[is_liked]))

    @cached_property
    def popularity(self) -> np.ndarray:
        """The number of users who like each item."""
        return np.bincount(self.likes.items, minlength=self.shape[1])

    def to_contents(self) -> Contents:
        arrays = {"user": self.user, "item": self.item, "weight": self.weight}
        if self.time is not None:
            arrays["time"] = self.time
        if self.has_had is not None:
            arrays["has_had"] = self.has_had.astype(np.uint8)
        if self.signed_weight is not None:
            arrays["signed_weight"] = self.signed_weight
        return Contents({"has_calendar": self.has_calendar}, arrays)

    @classmethod
    def from_contents(cls, contents: Contents, shape: tuple[int, int]) -> Self:
        user = contents.indices("user", np.int32, None, below=shape[0])
        item = contents.indices("item", np.int32, len(user), below=shape[1])
        weight = contents.array("weight", np.float32, len(user))
        if (np.diff(user) < 0).any() or not np.isfinite(weight).all():
            raise ValueError("the events are out of order, or a weight is not finite")

        def optional(name: str, dtype: type) -> np.ndarray | None:
            return contents.array(name, dtype, len(user)) if name in contents.arrays else None

        has_had = optional("has_had", np.uint8)
        return cls(
            shape=shape,
            user=user,
            item=item,
            weight=weight,
            time=optional("time", np.float64),
            has_had=None if has_had is None else has_had.astype(bool),
            signed_weight=optional("signed_weight", np.float32),
            has_calendar=bool(contents.meta["has_calendar"]),
        )

    def _sort_keys(self) -> list[np.ndarray]:
        if self.time is None:
            return [self.user, self.item]
        return [self.user, np.where(np.isnan(self.time), -np.inf, self.time), self.item]

    def _has_had_flags(self) -> np.ndarray:
        return np.ones(len(self), bool) if self.has_had is None else self.has_had

    def _times_for(self, later: Self) -> np.ndarray:
        """Return the later events' times. Those with none follow all the others, in sequence."""
        times = np.full(len(later), np.nan) if later.time is None else later.time
        return fill_missing_times(times, self.latest_time)

    def _totals_at_last_events(self) -> np.ndarray:
        """Return each pair's total weight at the pair's last event, and 0 at its other events."""
        weights = self.weight.astype(np.float64)
        has_repeats = self.counts.nnz < len(self)
        if not has_repeats:
            return weights
        pairs = self.pairs()
        by_pair = np.argsort(pairs, kind="stable")
        lasts = np.flatnonzero(np.diff(pairs[by_pair], append=-1))
        firsts = np.r_[0, lasts[:-1] + 1]
        totals = np.zeros(len(self))
        totals[by_pair[lasts]] = np.add.reduceat(weights[by_pair], firsts)
        return totals


def fill_missing_times(times: np.ndarray, latest_time: float) -> np.ndarray:
    """Return `times` with each NaN put after all the others and `latest_time`, in sequence."""
    is_missing = np.isnan(times)
    if not is_missing.any():
        return times
    latest = float(np.fmax.reduce(times, initial=latest_time))
    step = max(_TIME_STEP, 2 * float(np.spacing(latest)))
    return np.where(is_missing, latest + step * np.cumsum(is_missing), times)


def _stable_order(keys: list[np.ndarray]) -> np.ndarray:
    """Return the order that sorts by the first key, then the second, and so on."""
    if len(keys[0]) < _MIN_ROWS_FOR_POLARS_SORT:
        return np.lexsort(keys[::-1])
    table = pl.DataFrame({f"key{number}": key for number, key in enumerate(keys)})
    return table.with_row_index().sort(table.columns, maintain_order=True)["index"].to_numpy()
