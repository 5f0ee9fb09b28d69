"""The queries that an item model answers, and the events that come with them."""

import statistics
from dataclasses import dataclass

import numpy as np

from factorloom._items.data.events import EventLog
from factorloom._recommend.query.ranking import UserQueries

# An event that comes with a query. Its time is NaN if it was not given.
QUERY_EVENT = np.dtype([("item", "i4"), ("weight", "f4"), ("time", "f8"), ("has_had", "?")])
NO_EVENTS = np.zeros(0, QUERY_EVENT)


@dataclass(frozen=True, eq=False)
class ItemQueries(UserQueries):
    """Users, each with what came with their query. A new user has the next free code."""

    given: np.ndarray  # The sum of the FM's vectors for the query's context and user features.
    has_features: np.ndarray  # bool: those features replace the user's stored ones.
    time: np.ndarray  # float64, in the units of the log. NaN means at the model's latest event.
    recent: (
        np.ndarray
    )  # Objects: QUERY_EVENT records after the stored ones, the latest last; or None.

    @classmethod
    def of(cls, users: np.ndarray, given: np.ndarray) -> "ItemQueries":
        """Make queries with no time, and no events of their own."""
        return cls(
            user=users.astype(np.int32),
            given=given,
            has_features=np.zeros(len(users), bool),
            time=np.full(len(users), np.nan),
            recent=np.empty(len(users), object),
        )

    @property
    def has_recent(self) -> np.ndarray:
        return np.array([events is not None for events in self.recent.tolist()], bool)


class QueryLog(EventLog):
    """A log with a "user" for each query. Its weights are already divided by the usual weight."""

    usual_weight = 1.0


def events_of_queries(log: EventLog, queries: ItemQueries) -> tuple[EventLog, np.ndarray]:
    """Return a log that holds the events of each query, and each query's user in that log.

    If no query has events of its own, this is the stored log. Otherwise it is a new one, in which
    each query's stored events are followed by its own.
    """
    if not queries.has_recent.any():
        return log, queries.user

    starts = np.searchsorted(log.user, queries.user)
    stops = np.searchsorted(log.user, queries.user, "right")
    sessions = []
    usual_weights = []
    for start, stop, recent in zip(starts, stops, queries.recent, strict=True):
        events = NO_EVENTS if recent is None else recent
        if stop > start:
            events = np.concatenate([events_in_rows(log, np.arange(start, stop)), events])
        sessions.append(events)
        usual_weights.append(log.usual_weight if recent is None else _median_weight(events))

    query_numbers = np.arange(len(queries), dtype=np.int32)
    query_of_event = np.repeat(query_numbers, [len(events) for events in sessions])
    events = np.concatenate(sessions)
    query_log = QueryLog(
        shape=(len(queries), log.shape[1]),
        user=query_of_event,
        item=events["item"],
        weight=events["weight"] / np.array(usual_weights)[query_of_event],
        time=None if log.time is None else events["time"],
        has_had=None if events["has_had"].all() else events["has_had"],
        has_calendar=log.has_calendar,
    )
    return query_log, query_numbers


def events_in_rows(log: EventLog, rows: np.ndarray) -> np.ndarray:
    """Return some of a log's events as QUERY_EVENT records."""
    events = np.empty(len(rows), QUERY_EVENT)
    events["item"] = log.item[rows]
    events["weight"] = log.weight[rows]
    events["time"] = np.nan if log.time is None else log.time[rows]
    events["has_had"] = True if log.has_had is None else log.has_had[rows]
    return events


def _median_weight(events: np.ndarray) -> float:
    liked = [weight for weight in events["weight"].tolist() if weight > 0]
    return statistics.median(liked) if liked else 1.0
