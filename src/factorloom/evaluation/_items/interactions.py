"""Item events as a test needs them: in codes, and in order for each user."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl
from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False)
class Interactions:
    """Events in integer codes, which index `user_ids` and `item_ids`.

    Events of one user with equal times are a basket. With no times, all their events are one.
    """

    user_ids: pl.Series
    item_ids: pl.Series
    has_calendar: bool  # Whether times are seconds since 1970, and not just positions.

    # One value for each event.
    user: np.ndarray
    item: np.ndarray
    weight: np.ndarray  # Above 0 if the user liked the item.
    is_seen: np.ndarray  # Whether the event takes the item off the user's lists of new items.
    time: np.ndarray | None
    source_row: np.ndarray  # Its row in the table that it was read from.

    def __len__(self) -> int:
        return len(self.user)

    @property
    def n_items(self) -> int:
        return len(self.item_ids)

    @property
    def is_liked(self) -> np.ndarray:
        return self.weight > 0

    def take(self, rows: np.ndarray) -> Self:
        """Some of the events, chosen by a mask or by their positions."""
        return replace(
            self,
            user=self.user[rows],
            item=self.item[rows],
            weight=self.weight[rows],
            is_seen=self.is_seen[rows],
            time=None if self.time is None else self.time[rows],
            source_row=self.source_row[rows],
        )

    def in_codes_of(self, other: "Interactions") -> Self:
        """These events with another's ids, which start with their own."""
        return replace(self, user_ids=other.user_ids, item_ids=other.item_ids)

    def followed_by(self, later: Self) -> Self:
        """These events and then some others, which have the same ids."""
        time = None
        if self.time is not None:
            later_time = np.full(len(later), np.nan) if later.time is None else later.time
            time = np.concatenate([self.time, later_time])
        return replace(
            self,
            user=np.concatenate([self.user, later.user]),
            item=np.concatenate([self.item, later.item]),
            weight=np.concatenate([self.weight, later.weight]),
            is_seen=np.concatenate([self.is_seen, later.is_seen]),
            time=time,
            source_row=np.concatenate([self.source_row, later.source_row]),
        )

    def sortable_times(self) -> np.ndarray:
        """The times, with the events that have none put first."""
        if self.time is None:
            return np.zeros(len(self))
        return np.where(np.isnan(self.time), -np.inf, self.time)

    def time_column(self) -> pl.Series:
        """The times for a table: dates where there is a calendar, and null where unknown."""
        if self.time is None:
            return pl.repeat(None, len(self), dtype=pl.Float64, eager=True)
        times = pl.Series(self.time, nan_to_null=True)
        if not self.has_calendar:
            return times
        return (times * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us"))

    @cached_property
    def pair(self) -> np.ndarray:
        """A number for each event that only events with the same user and item share."""
        return self.user.astype(np.int64) * self.n_items + self.item

    @cached_property
    def latest_likes(self) -> Self:
        """The last liked event of each user with each item, if the events are in order."""
        liked_rows = np.flatnonzero(self.is_liked)
        return self.take(liked_rows[last_occurrences(self.pair[liked_rows])])

    @cached_property
    def popularity(self) -> np.ndarray:
        """The number of users who like each item."""
        return np.bincount(self.latest_likes.item, minlength=self.n_items)


@dataclass(frozen=True, eq=False)
class Timeline:
    """Training and held-out events together: by user, training first, then by time and item.

    The history of a query is therefore a run of rows, from its user's first to some `stop`.
    """

    events: Interactions
    is_held_out: np.ndarray
    basket: np.ndarray  # Baskets are numbered from 0 in this order.

    @classmethod
    def of(cls, train: Interactions, test: Interactions) -> Self:
        events = train.followed_by(test)
        is_held_out = np.arange(len(events)) >= len(train)
        keys = pl.DataFrame(
            {"user": events.user, "is_held_out": is_held_out, "time": events.sortable_times()}
        )
        # Sorting a basket by item makes the order of the table's rows irrelevant.
        ordered = keys.with_columns(item=events.item).with_row_index("row")
        ordered = ordered.sort([*keys.columns, "item"], maintain_order=True)
        order = ordered["row"].to_numpy()
        basket = ordered.select(pl.struct(keys.columns).rle_id()).to_series().to_numpy()
        return cls(events.take(order), is_held_out[order], basket.astype(np.int64))

    @cached_property
    def user_starts(self) -> np.ndarray:
        """The first row of each user."""
        return np.searchsorted(self.events.user, np.arange(len(self.events.user_ids)))

    @cached_property
    def training_stops(self) -> np.ndarray:
        """For each user, the row after their last training event."""
        training_users = self.events.user[~self.is_held_out]
        return self.user_starts + np.bincount(training_users, minlength=len(self.user_starts))

    def basket_starts(self, rows: np.ndarray) -> np.ndarray:
        """The first row of the basket that each of these rows is in."""
        return np.searchsorted(self.basket, self.basket[rows])

    def was_seen_before(self, rows: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """Whether each row's user had seen its item in a row before the matching stop."""
        seen_rows = np.flatnonzero(self.events.is_seen)
        pairs, firsts = np.unique(self.events.pair[seen_rows], return_index=True)
        if not len(pairs):
            return np.zeros(len(rows), bool)
        wanted = self.events.pair[rows]
        found = np.minimum(np.searchsorted(pairs, wanted), len(pairs) - 1)
        return (pairs[found] == wanted) & (seen_rows[firsts[found]] < stops)

    def histories(self, users: np.ndarray, stops: np.ndarray) -> "QueryHistories":
        """For each of these users, their events before the matching stop."""
        lengths = stops - self.user_starts[users]
        query = np.repeat(np.arange(len(users)), lengths)
        rows = np.arange(len(query)) + (stops - np.cumsum(lengths))[query]
        age = self.basket[stops[query] - 1] - self.basket[rows]
        return QueryHistories(len(users), query, self.events.take(rows), age)


@dataclass(frozen=True, eq=False)
class QueryHistories:
    """The earlier events of some queries' users: by query, and then by time."""

    n_queries: int
    query: np.ndarray
    events: Interactions
    age: np.ndarray  # How many of the history's baskets are later than the event.

    def seen(self) -> csr_array:
        """Queries × items: nonzero where the user has seen the item."""
        is_seen = self.events.is_seen
        return self._matrix(is_seen, np.ones(np.count_nonzero(is_seen)))

    def faded_counts(self, half_life: float) -> csr_array:
        """Queries × items: the baskets with the item, each halved every `half_life` baskets."""
        liked = np.flatnonzero(self.events.is_liked)
        keys = np.column_stack([self.query, self.age, self.events.item])[liked]
        is_repeat = np.zeros(len(liked), bool)
        is_repeat[1:] = (keys[1:] == keys[:-1]).all(axis=1)
        counted = liked[~is_repeat]
        return self._matrix(counted, self._fading(counted, half_life))

    def faded_likes(self, half_life: float) -> csr_array:
        """The same, with only the latest like of each item counted."""
        liked = np.flatnonzero(self.events.is_liked)
        pairs = self.query[liked] * self.events.n_items + self.events.item[liked]
        latest = liked[last_occurrences(pairs)]
        return self._matrix(latest, self._fading(latest, half_life))

    def _fading(self, chosen: np.ndarray, half_life: float) -> np.ndarray:
        # The floor keeps the oldest events above zero in single precision.
        return np.maximum(0.5 ** (self.age[chosen] / half_life), 1e-20)

    def _matrix(self, chosen: np.ndarray, values: np.ndarray) -> csr_array:
        cells = (self.query[chosen].astype(np.int32), self.events.item[chosen].astype(np.int32))
        shape = (self.n_queries, self.events.n_items)
        return csr_array((values.astype(np.float32), cells), shape)


def last_occurrences(keys: np.ndarray) -> np.ndarray:
    """The position at which each distinct key occurs last."""
    return np.flatnonzero(pl.Series(keys).is_last_distinct().to_numpy())
