"""What items add to a request: names, a context, and a new user's history or features."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from factorloom._items.data.columns import (
    is_table,
    listed_ids,
    open_roles,
    require_given,
    required_ids,
)
from factorloom._items.data.event_tables import read_history
from factorloom._items.data.events import EventLog
from factorloom._items.data.features import FeatureCoder
from factorloom._items.model import ItemModel, ItemQueries
from factorloom._recommend.query.catalog import UNKNOWN, Catalog, texts_at
from factorloom._recommend.query.request import Request
from factorloom._tables import ReadOptions, name_key, open_table, text_of
from factorloom.errors import InputError

_ROW = "\0row"  # a passing column, which no user's can be named


class ItemCatalog(Catalog[ItemQueries]):
    def __init__(self, model: ItemModel) -> None:
        super().__init__(model.data.users.ids, model.data.items.ids, model.counts)
        self.model = model

    def fallback_scores(self, queries: ItemQueries) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The most liked items; or, where a query brought a context or features, the FM's best for those."""
        plain, vectors = np.count_nonzero(queries.given, axis=1) == 0, self.model.item_vectors
        yield plain, self.model.popularity
        if len(rows := np.flatnonzero(~plain)):
            distinct, which = np.unique(queries.given[rows], axis=0, return_inverse=True)
            for number, given in enumerate(distinct):
                yield rows[which.ravel() == number], vectors @ np.r_[given, np.float32(1)]

    def query_columns(self, queries: ItemQueries) -> dict[str, np.ndarray]:
        return {_ROW: queries.row}

    def item_columns(self, items: np.ndarray) -> dict[str, pl.Series]:
        names = self.model.data.items.names
        return {} if names is None else {"name": texts_at(names, items)}


@dataclass(eq=False)
class ItemRequest(Request[ItemQueries, EventLog]):
    model: ItemModel
    options: ReadOptions = field(default_factory=ReadOptions)  # For files of items.

    def restricted(self, allow: Any, exclude: Any) -> "ItemRequest":
        roles = self.model.data.roles
        lists = (
            None if ids is None else listed_ids(ids, "item", self.options, roles)
            for ids in (allow, exclude)
        )
        self.allowed = self.catalog.allowed(*lists)
        return self

    def for_one(self, user: Any, history: Any, features: Any, context: Any) -> pl.DataFrame:
        """A known user's stored events come before `history`, and `features` replace their stored ones."""
        model = self.model
        label = pl.Series([text_of(user)], dtype=pl.String)
        code = self.catalog.user_codes(label)
        given = _sum_for(context, "context", model.data.context, model.machine.context)
        given = given + _sum_for(
            features, "features", model.data.users.coder, model.machine.user_features
        )
        log = self._history([] if history is None else history)
        if not (len(log) or features):
            return self.for_users(label, model.queries(code, given)).drop(_ROW)
        if code[0] != UNKNOWN:
            log = _after_stored_events(model.data.log, int(code[0]), log)
            given = given + model.machine.users[code]
            if not features:
                given = given + model.user_feature_vectors(code)
        return self.for_newcomer(label, log, model.queries(np.zeros(1), given)).drop(_ROW)

    def for_table(
        self, source: Any, columns: Mapping[str, str], options: ReadOptions
    ) -> pl.DataFrame:
        """The context's columns follow those of the lists."""
        ids, queries, context = read_queries(self.model, self.catalog, source, columns, options)
        table = self.for_users(ids, queries)
        shown = [
            column.gather(table[_ROW]) for column in context if column.name not in table.columns
        ]
        return table.drop(_ROW).with_columns(shown)

    def _history(self, source: Any) -> EventLog:
        """A new user's events at known items. Without times, they are taken to run from the oldest to the latest."""
        data, time = self.model.data, None
        if is_table(source):
            ids, weights, time = read_history(data, source, self.options)
        else:
            ids = listed_ids(source, "item", self.options, {})
            weights = np.full(len(ids), data.log.usual_weight, np.float32)
        codes = self.catalog.listed_codes(ids, "history")
        order = (
            np.arange(len(ids))
            if time is None
            else np.argsort(np.nan_to_num(time, nan=-np.inf), kind="stable")
        )
        order = order[codes[order] != UNKNOWN]
        times = None if data.log.time is None else np.arange(len(order), dtype=float)
        return EventLog(
            (1, len(data.items)),
            np.zeros(len(order), np.int32),
            codes[order],
            weights[order],
            times,
        )


def _after_stored_events(stored: EventLog, user: int, later: EventLog) -> EventLog:
    """One user's stored events and then the `later` ones, as a log of that user alone."""
    own = stored.take(np.arange(*np.searchsorted(stored.user, [user, user + 1])))
    own = replace(own, shape=later.shape, user=np.zeros_like(own.user))
    return own.followed_by(replace(later, time=None))


def read_queries(
    model: ItemModel,
    catalog: Catalog[ItemQueries],
    source: Any,
    columns: Mapping[str, str],
    options: ReadOptions,
) -> tuple[pl.Series, ItemQueries, list[pl.Series]]:
    """The users' ids, the queries and their context's cells, from a table, a path or a list; or for every user."""
    coder, given, context = model.data.context, None, list[pl.Series]()
    if source is None:
        return catalog.user_ids, model.queries(np.arange(len(catalog.user_ids))), context
    if is_table(source) or isinstance(source, str):
        table, roles = open_roles(
            source, options, {"user": model.data.roles["user"], **columns}, ["user"]
        )
        require_given(table, columns, ["user"])
        names = table.require(coder.columns) if any(map(table.find, coder.columns)) else []
        batch = table.read([roles["user"], *names])
        ids, context = (
            required_ids(batch, roles["user"]),
            [batch.cells.get_column(name) for name in names],
        )
        given = (
            coder.values(coder.rows(batch)) @ model.machine.context if names and len(ids) else None
        )
    else:
        ids = listed_ids(source, "user", options, {})
    return ids, model.queries(catalog.user_codes(ids.to_list()), given), context


def _sum_for(values: Any, argument: str, coder: FeatureCoder, vectors: np.ndarray) -> np.ndarray:
    """The FM's vector for some of a coder's columns. One that is left out counts as missing."""
    if values is None or values == {}:
        return np.zeros((1, vectors.shape[1]), np.float32)
    if not isinstance(values, Mapping):
        raise InputError(
            f"`{argument}` takes a value for each column by its name, not {values!r:.60}"
        )
    by_key, columns = {name_key(str(name)): value for name, value in values.items()}, coder.columns
    if strange := [name for name in values if name_key(str(name)) not in map(name_key, columns)]:
        raise InputError(
            f"`{argument}`: the model has no column {strange[0]!r}; it has {', '.join(columns) or 'none'}"
        )
    cells = {column: by_key.get(name_key(column)) for column in columns}
    row = pl.DataFrame({column: _cell(value) for column, value in cells.items()})
    return coder.values(coder.rows(open_table(row).read())) @ vectors


def _cell(value: Any) -> pl.Series:
    if isinstance(value, list | tuple):
        return pl.Series([[text_of(each) for each in value]], dtype=pl.List(pl.String))
    return pl.Series([text_of(value)], dtype=pl.String)
