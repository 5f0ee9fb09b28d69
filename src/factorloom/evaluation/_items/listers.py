"""Adapters that put a test's queries to each sort of item model, and return lists of codes."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from factorloom._items.params import ItemRoles
from factorloom._items.recommender import ItemRecommender
from factorloom._recommend.ids import UNKNOWN
from factorloom._recommend.query.ranking import Eligible
from factorloom._recommend.query.topk import top_of_scores
from factorloom._search import GridPoint
from factorloom.evaluation._experiment import Stopwatch, read_custom_list
from factorloom.evaluation._items.baselines import ItemBaseline
from factorloom.evaluation._items.holdouts import Stage, TestQueries
from factorloom.evaluation._items.interactions import Interactions
from factorloom.evaluation._items.reading import EventTable

# A baseline scores so many queries at a time that their scores have about this many cells.
_BLOCK_CELLS = 2**22
_MAX_BLOCK_QUERIES = 1024


class ListingRules(NamedTuple):
    """Masks over the items, which hold a baseline to what a saved model may list."""

    is_in_catalogue: np.ndarray  # These may be listed even with no event.
    is_allowed: np.ndarray


@dataclass
class BaselineLister:
    """Fits a baseline again at each stage. By default it lists the items with an event so far."""

    baseline: ItemBaseline
    settings: GridPoint
    rules: ListingRules | None = None
    stopwatch: Stopwatch = field(default_factory=Stopwatch)

    def advance(self, stage: Stage) -> None:
        self._stage = stage
        with self.stopwatch.timing("update" if stage.is_new.any() else "fit"):
            self.baseline.fit(stage.known, self.settings)

    def lists(self, queries: TestQueries, k: int) -> np.ndarray:
        timeline = self._stage.timeline
        n_items = timeline.events.n_items
        allowed = np.bincount(self._stage.known.item, minlength=n_items) > 0
        if self.rules is not None:
            allowed = (allowed | self.rules.is_in_catalogue) & self.rules.is_allowed

        users = timeline.events.user[queries.rows]
        block_size = int(np.clip(_BLOCK_CELLS // n_items, 1, _MAX_BLOCK_QUERIES))
        blocks = []
        with self.stopwatch.timing("list"):
            for start in range(0, len(queries), block_size):
                block = slice(start, start + block_size)
                histories = timeline.histories(users[block], queries.history_stops[block])
                eligible = Eligible(None if queries.include_seen else histories.seen(), allowed)
                scores = self.baseline.scores(histories)
                blocks.append(top_of_scores(scores, np.arange(len(scores)), k, eligible).items)
        return np.concatenate(blocks)


@dataclass
class RecommenderLister:
    """Asks a fitted `ItemRecommender` through its public methods. A replay updates it in place."""

    recommender: ItemRecommender
    test: EventTable
    roles: ItemRoles  # Those of its fit.
    allow: list[str] | None = None

    def advance(self, stage: Stage) -> None:
        self._stage = stage
        if stage.is_new.any():
            rows = np.sort(stage.timeline.events.source_row[stage.is_new])
            self.recommender.update(self.test.rows_for(rows, self.roles), columns=self.test.columns)

    def lists(self, queries: TestQueries, k: int) -> np.ndarray:
        events = self._stage.timeline.events
        users = events.user_ids.gather(events.user[queries.rows])
        table = pl.DataFrame({"user": users})
        histories = _unknown_histories(self._stage, queries)
        if any(histories):
            table = table.with_columns(history=pl.Series(histories, dtype=pl.List(pl.String)))
        if self.roles.context:
            rows = self.test.rows_for(events.source_row[queries.rows], self.roles)
            table = table.with_columns(rows[name] for name in self.test.context if name in rows)

        answer = self.recommender.recommend_batch(
            table, k, allow=self.allow, include_seen=queries.include_seen, columns={"user": "user"}
        )
        lists = np.full((len(queries), k), UNKNOWN)
        positions = (_query_of_each_row(answer, users), answer["rank"].to_numpy() - 1)
        lists[positions] = _item_codes(answer["item"], events)
        return lists


@dataclass
class CustomLister:
    """Asks a fitted object of the user's own, one query at a time."""

    model: Any

    def advance(self, stage: Stage) -> None:
        if not stage.is_new.any():
            self._stage = stage
        elif hasattr(self.model, "update"):
            self._stage = stage
            self.model.update(liked_events_table(stage.timeline.events.take(stage.is_new)))

    def lists(self, queries: TestQueries, k: int) -> np.ndarray:
        """An item that is unknown, or listed twice, takes up its rank and is never a hit."""
        events = self._stage.timeline.events
        users = events.user_ids.gather(events.user[queries.rows])
        ids: list[str | None] = []
        for user, history in zip(users, _unknown_histories(self._stage, queries), strict=True):
            answer = self.model.recommend(
                user, k=k, history=history, include_seen=queries.include_seen
            )
            row: list[str | None] = [None] * k
            for rank, item in enumerate(read_custom_list(answer, "item", k)):
                row[rank] = None if item in row else item
            ids += row
        return _item_codes(pl.Series(ids, dtype=pl.String), events).reshape(len(queries), k)


def liked_events_table(events: Interactions) -> pl.DataFrame:
    """The `user`, `item`, `time` and `weight` of the liked events, in order of time."""
    events = events.take(events.is_liked)
    table = pl.DataFrame(
        {
            "user": events.user_ids.gather(events.user),
            "item": events.item_ids.gather(events.item),
            "time": events.time_column(),
            "weight": events.weight,
        }
    )
    return table.sort("time", maintain_order=True)


def _unknown_histories(stage: Stage, queries: TestQueries) -> list[list[str]]:
    """For each query, the items that its user liked earlier and the model has not been told of."""
    timeline = stage.timeline
    events = timeline.events
    users = events.user[queries.rows]
    n_known = np.bincount(stage.known.user, minlength=len(events.user_ids))
    starts = timeline.user_starts[users] + n_known[users]
    is_liked = events.is_liked
    histories: list[list[str]] = [[] for _ in users]
    for query in np.flatnonzero(starts < queries.history_stops):
        rows = np.arange(starts[query], queries.history_stops[query])
        histories[query] = events.item_ids.gather(events.item[rows[is_liked[rows]]]).to_list()
    return histories


def _query_of_each_row(answer: pl.DataFrame, users: pl.Series) -> np.ndarray:
    """Match the rows of `recommend_batch` to its queries. A query with an empty list has no row."""
    starts_list = (answer["rank"] == 1).to_numpy()
    remaining = enumerate(users)
    list_queries = [
        next(query for query, user in remaining if user == answered_user)
        for answered_user in answer["user"].filter(starts_list)
    ]
    return np.array(list_queries, int)[np.cumsum(starts_list) - 1]


def _item_codes(ids: pl.Series, events: Interactions) -> np.ndarray:
    codes = np.arange(events.n_items)
    found = ids.replace_strict(events.item_ids, codes, default=UNKNOWN, return_dtype=pl.Int64)
    return found.cast(pl.Int64).fill_null(UNKNOWN).to_numpy()
