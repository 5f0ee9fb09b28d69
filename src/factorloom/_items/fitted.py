"""A fitted item model: how it answers, how it changes, and its form in a model file."""

import threading
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from factorloom._items import updates
from factorloom._items.baskets import Complements
from factorloom._items.catalog import ItemCatalog
from factorloom._items.data.dataset import ItemData
from factorloom._items.data.event_rows import EventRows
from factorloom._items.data.event_tables import read_later_events
from factorloom._items.data.merging import SideChanges, merge_events, merge_sides
from factorloom._items.data.schemas import EVENT_TABLE
from factorloom._items.data.side_tables import side_options
from factorloom._items.data.stored import add_stored_events
from factorloom._items.model import ItemModel
from factorloom._items.params import PARTS, SETTINGS_OF, ItemSettings
from factorloom._items.pending import PendingEvents
from factorloom._items.queries import ItemQueries
from factorloom._items.ranker.counts import ItemCounts, time_unit_of
from factorloom._items.ranker.model import ItemRanker, RankerWeights
from factorloom._items.ranker.reasons import explain
from factorloom._items.tuning import Validation
from factorloom._recommend.catalog import NO_USERS
from factorloom._recommend.columns import CatalogColumns
from factorloom._recommend.fitted import FittedRecommender
from factorloom._recommend.ids import UNKNOWN
from factorloom._recommend.privacy import MIN_USERS
from factorloom._recommend.query.model import best_items
from factorloom._recommend.query.ranking import Eligible, Ranking
from factorloom._runtime.run import Run
from factorloom._storage import HAS_PRIVATE_ITEMS, Contents
from factorloom._tables import ReadOptions

# All that follows from the first stage, and is replaced with it.
_STATE = ("model", "catalog", "_built", "_merged", "_complements", "_recent_popularity")


class _SecondStage(NamedTuple):
    ranker: ItemRanker
    pending: PendingEvents


class FittedItems(FittedRecommender[ItemQueries]):
    """A first stage and, if the events had times, a second one that may have later events."""

    model: ItemModel  # The first stage.
    catalog: ItemCatalog

    def __init__(
        self,
        model: ItemModel,
        ranker_weights: RankerWeights | None,
        params: dict[str, Any],
        validation: Validation,
    ) -> None:
        """`params` are the arguments of the fit that were not at their defaults."""
        super().__init__()
        self.params = params
        self.validation = validation
        self.name = params.get("model", ItemSettings.model)
        self._parts = PARTS[self.name]
        self._ranker_weights = ranker_weights
        self._building = threading.Lock()
        self.model = model
        self.catalog = ItemCatalog(model)
        self._built: _SecondStage | None = None
        self._merged: ItemModel | None = None
        self._complements: Complements | None = None
        self._recent_popularity: np.ndarray | None = None

    @property
    def _second_stage(self) -> _SecondStage | None:
        """Counting all the events takes a while, so it waits until they are needed."""
        if self._built is None and self._ranker_weights is not None:
            with self._building:
                if self._built is None:
                    ranker = ItemRanker(self.model, self._ranker_weights)
                    self.catalog.live_counts = ranker.counts
                    self._built = _SecondStage(ranker, PendingEvents(ranker, self.catalog))
        return self._built

    @property
    def popular_reason(self) -> str:  # type: ignore[override]
        return "popular now" if self._follows_trend else "popular"

    @property
    def _follows_trend(self) -> bool:
        return "ranker" in self._parts and self.model.data.log.has_calendar

    @property
    def fit_columns(self) -> Mapping[str, str]:
        return self.model.data.roles

    def current_data(self) -> ItemData:
        """Return the data with every event. If any are pending, this passes over the log."""
        if self._built and len(self._built.pending):
            return self._built.pending.merged_data()
        return self.model.data

    def current_model(self, threads: int | None = None) -> ItemModel:
        """Return the first stage as it will be once it has taken in the pending events."""
        if not (self._built and len(self._built.pending)):
            return self.model
        if self._merged is None:
            self._merged = self._first_stage_for(self.current_data(), np.zeros(0, int), threads)
        return self._merged

    # Queries.

    def top(
        self, queries: ItemQueries, k: int, eligible: Eligible, threads: int | None = None
    ) -> Ranking:
        stage = self._second_stage
        return (stage.ranker if stage else self.model).top(queries, k, eligible, threads)

    def top_popular(self, queries: ItemQueries, k: int, eligible: Eligible) -> Ranking:
        """List what is popular now. Queries with the same context and time share one list."""
        ranking = Ranking.empty(len(queries), k)
        keys = np.column_stack([queries.given, np.nan_to_num(queries.time, nan=-np.inf)])
        _, first_rows, group_of_row = np.unique(
            keys, axis=0, return_index=True, return_inverse=True
        )
        for group, row in enumerate(first_rows.tolist()):
            best = self._top_for_stranger(queries[row : row + 1], k, eligible.allowed)
            ranking.put(group_of_row.ravel() == group, best)
        return ranking

    def _top_for_stranger(self, query: ItemQueries, k: int, allowed: np.ndarray | None) -> Ranking:
        if not query.given.any():
            return best_items(self._stranger_scores(), k, allowed)
        stage = self._second_stage
        if stage:
            return stage.ranker.top(query, k, Eligible(allowed=allowed))
        return best_items(
            self.model.item_vectors @ self.model.profile_vectors(query)[0], k, allowed
        )

    def _stranger_scores(self) -> np.ndarray:
        stage = self._second_stage
        if stage:
            return stage.ranker.counts.stranger_scores(self.catalog.n_items)
        if not self._follows_trend:
            return self.model.popularity
        if self._recent_popularity is None:
            counts = ItemCounts.of(self.model.data, time_unit_of(self.model.data.log))
            self._recent_popularity = counts.stranger_scores(self.catalog.n_items)
        return self._recent_popularity

    def has_log_scores(self, queries: ItemQueries) -> np.ndarray:
        """Only a stranger with no context gets scores of popularity."""
        return (queries.user != UNKNOWN) | queries.given.any(axis=1)

    def reasons(self, queries: ItemQueries, ranking: Ranking, eligible: Eligible) -> list[str]:
        stage = self._second_stage
        if stage is None:
            return self.model.reasons_for_lists(queries, ranking)
        return explain(stage.ranker, queries, ranking, eligible, self.catalog.label)

    def similarity(self, item: int) -> np.ndarray:
        model = self.model if item < len(self.model.data.items) else self.current_model()
        return self._padded(model.similarity(item), -np.inf)

    def complementarity(self, items: np.ndarray) -> np.ndarray:
        """Return how well each item goes into a basket with these. Some get -inf."""
        if self._complements is None:
            self._complements = Complements(self.current_data().log)
        return self._complements.scores(items)

    def _padded(self, scores: np.ndarray, value: float) -> np.ndarray:
        """Extend a first stage's scores to the items that are newer than it."""
        return np.pad(scores, (0, self.catalog.n_items - len(scores)), constant_values=value)

    # Changes.

    def update(
        self,
        events: Any,
        items: Any,
        users: Any,
        *,
        columns: Mapping[str, str],
        reading: ReadOptions,
        threads: int | None,
    ) -> None:
        """Add events, and new or changed items and users. It takes the locks itself."""
        with self.changing:
            if items is None and users is None:
                self._take(
                    read_later_events(self.model.data, events, reading, columns), events, threads
                )
                return
            rows = None
            table_options = reading
            if events is not None:
                table_options = side_options(reading)
                reading = reading.beside_side_files()
                names = {**self.fit_columns, **columns}
                table = EVENT_TABLE.open_if_it_has_header(events, reading, names)
                rows = read_later_events(self.model.data, table, reading, columns)
            tables = [] if items is None else [items]
            data = self.model.data
            sides = merge_sides(data, self.catalog.columns, tables, users, columns, table_options)
            if rows is None:
                self.change_sides(sides, threads)
                return
            draft = self._draft(self._first_stage_with(sides, threads), sides.columns)
            draft._take(rows, events, threads)
            self.become(draft)

    def change_sides(self, sides: SideChanges, threads: int | None) -> None:
        """The rules follow the new columns at once, while the first stage is still being made."""
        with self.lock.write_lock():
            self.catalog.set_columns(sides.columns)
        if sides.changes_model:
            self.become(self._draft(self._first_stage_with(sides, threads), sides.columns))

    def forget(self, users: np.ndarray, threads: int | None) -> None:
        model = self.model
        is_removed = np.isin(np.arange(len(model.data.users)), users)
        if is_removed.any():
            model = updates.without_users(model, is_removed, self._parts, threads)
        self.become(self._draft(model, self.catalog.columns, without_users=users))

    @property
    def lets_events_wait(self) -> bool:
        """Whether a second stage can count any later event. Orders with no times need the log."""
        has_orders_alone = "order" in self.fit_columns and "time" not in self.fit_columns
        return self._ranker_weights is not None and not has_orders_alone

    def take_stored(self, rows: EventRows) -> None:
        """Count events from a server's store. They wait, however many they are."""
        stage = self._second_stage
        assert stage is not None
        with self.lock.write_lock():
            stage.pending.take_stored(rows)
            self._merged = None
            self._complements = None

    def with_stored(self, rows: EventRows | None) -> Self:
        """Return a copy whose first stage has taken in events from a server's store."""
        model = self.model
        if rows is not None or self._built:
            data, touched = add_stored_events(self.current_data(), rows)
            model = self._first_stage_for(data, touched, threads=1)
        return self._draft(model, self.catalog.columns, keeps_pending=False)

    def become(self, draft: Self) -> None:
        """Put a draft's model in place. If this one has been queried, that one is made ready."""
        if self._built or "index" in vars(self.model):
            draft.top(draft.model.queries(np.zeros(1, np.int32)), 1, Eligible(), threads=1)
        with self.lock.write_lock():
            for name in _STATE:
                setattr(self, name, getattr(draft, name))

    def _take(self, rows: EventRows, source: Any, threads: int | None) -> None:
        stage = self._second_stage
        if stage and stage.pending.has_room_for(rows):
            with self.lock.write_lock():
                stage.pending.take(rows, source)
                self._merged = None
                self._complements = None
            return
        data, touched = merge_events(self.current_data(), rows, source)
        model = self._first_stage_for(data, touched, threads)
        self.become(self._draft(model, self.catalog.columns, keeps_pending=False))

    def _draft(
        self,
        model: ItemModel,
        columns: CatalogColumns,
        *,
        keeps_pending: bool = True,
        without_users: np.ndarray = NO_USERS,
    ) -> Self:
        """Return a fitted model with another first stage, which nobody else can see yet."""
        draft = type(self)(model, self._ranker_weights, self.params, self.validation)
        draft.catalog.set_columns(columns)
        stage = draft._second_stage if keeps_pending and self._built else None
        if stage and self._built:
            stage.pending.take_over(self._built.pending, without_users)
        return draft

    def _first_stage_with(self, sides: SideChanges, threads: int | None) -> ItemModel:
        if not sides.changes_model:
            return self.model
        return updates.with_data(self.model, sides.data, sides.touched_items, self._parts, threads)

    def _first_stage_for(
        self, data: ItemData, touched: np.ndarray, threads: int | None
    ) -> ItemModel:
        """`data` extends the current data, and has other changes to the `touched` items."""
        if self._built:
            touched = np.union1d(touched, self._built.pending.events["item"])
        return updates.with_data(self.model, data, touched, self._parts, threads)

    # The model file.

    def describe(self) -> dict[str, Any]:
        model = self.model
        settings: dict[str, Any] = {}
        for needed_parts, names in SETTINGS_OF.items():
            if self._parts.issuperset(needed_parts):
                settings |= {name: getattr(model.settings, name) for name in names}
        description = {
            "model": self.name,
            **self.current_data().describe(),
            "links": model.links.nnz,
            "split": "random" if model.data.log.time is None else "future",
            "seed": self.params.get("random_state", Run.random_state),
            "settings": settings,
        }
        if self._ranker_weights:
            n_signals = len(self._ranker_weights.machine.names)
            n_lists = self._ranker_weights.n_lists
            description["second_stage"] = {"signals": n_signals, "training_lists": n_lists}
        if self.validation:
            groups = self.validation.items()
            description["validation"] = [{"items": group, **figures} for group, figures in groups]
        return description

    def constructor_arguments(self) -> dict[str, Any]:
        return self.params

    def to_contents(self) -> Contents:
        contents = self.model.to_contents()
        contents.meta["params"] = self.params
        contents.meta["validation"] = self.validation
        contents.meta["min_users"] = MIN_USERS
        if self._ranker_weights:
            contents.add("ranker", self._ranker_weights.to_contents())
        if self._built and len(self._built.pending):
            contents.add("later", self._built.pending.to_contents())
        self._add_shared_parts(contents)
        return contents

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        meta = contents.meta
        model = ItemModel.from_contents(contents)
        weights = RankerWeights.from_contents(contents.part("ranker")) if "ranker" in meta else None
        params = dict(meta["params"])
        if meta.get(HAS_PRIVATE_ITEMS):
            parts = PARTS[params.get("model", ItemSettings.model)]
            model = updates.without_private_items(model, parts)
        fitted = cls(model, weights, params, dict(meta["validation"]))
        fitted._restore_shared_parts(contents)
        if "later" in meta:
            stage = fitted._second_stage
            if stage is None:
                raise ValueError("there are later events, but no second stage to count them")
            stage.pending.restore(contents.part("later"))
        return fitted
