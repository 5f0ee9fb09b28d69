"""What items add to a request: a context, a user's features, and weighted events."""

import math
import time
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from factorloom._items.data.event_tables import read_history
from factorloom._items.data.features import FeatureCoder
from factorloom._items.data.times import read_times
from factorloom._items.fitted import FittedItems
from factorloom._items.options import ItemQuery
from factorloom._items.params import ItemRoles
from factorloom._items.queries import NO_EVENTS, QUERY_EVENT, ItemQueries
from factorloom._recommend.histories import HistoryBatch
from factorloom._recommend.ids import UNKNOWN
from factorloom._recommend.reading.cells import required_ids
from factorloom._recommend.reading.id_tables import is_table, open_id_table
from factorloom._recommend.request import ColumnNames, QueryBatch, Request
from factorloom._runtime.messages import warn
from factorloom._runtime.wording import Message
from factorloom._tables import (
    Batch,
    ReadOptions,
    Table,
    name_key,
    number_of,
    open_table,
    text_of,
    time_of,
)
from factorloom._tables.roles import require_given
from factorloom.errors import InputError


class ItemRequest(Request[ItemQueries]):
    fitted: FittedItems

    # One query.

    def read_query(self, asked: ItemQuery) -> ItemQueries:
        """A known user's stored events come first, then `history`, and then `recent`."""
        data = self.fitted.model.data
        machine = self.fitted.model.machine
        context = _feature_vector(asked.context, "context", data.context, machine.context)
        features = _feature_vector(
            asked.features, "features", data.users.coder, machine.user_features
        )
        query = ItemQueries.of(self.catalog.user_codes([text_of(asked.user)]), context + features)
        query.has_features[0] = bool(asked.features)
        query.time[0] = self._read_time(asked.at)

        events = self._read_events(asked.history, "history")
        if asked.recent is not None:
            events = np.concatenate([events, self._read_events(asked.recent, "recent")])
        if len(events) or asked.features:
            self._attach_events(query, 0, events)
        return query

    def _read_events(self, source: Any, argument: str) -> np.ndarray:
        """Return the events at known items, in order of any times, or else as written."""
        if source is None:
            return NO_EVENTS
        if is_table(source):
            events = self._read_event_table(source, argument)
        else:
            ids = self.fitted.read_ids(source, "item", self.reading)
            events = self._plain_events(ids.to_list(), argument)
        return events[events["item"] != UNKNOWN]

    def _read_event_table(self, source: Any, argument: str) -> np.ndarray:
        history = read_history(self.fitted.model.data, source, self.reading)
        events = self._plain_events(history.ids.to_list(), argument)
        events["weight"] = history.weight
        if history.has_had is not None:
            events["has_had"] = history.has_had
        if history.time is None:
            return events
        events["time"] = history.time
        return events[_in_time_order(events)]

    def _plain_events(self, ids: list[Any], argument: str) -> np.ndarray:
        """Return an event of the usual weight, with no time, for each id."""
        events = np.empty(len(ids), QUERY_EVENT)
        events["item"] = self.catalog.argument_codes(ids, argument)
        events["weight"] = self.fitted.model.data.log.usual_weight
        events["time"] = np.nan
        events["has_had"] = True
        return events

    def _attach_events(self, queries: ItemQueries, row: int, events: np.ndarray) -> None:
        queries.recent[row] = events
        if queries.user[row] == UNKNOWN:
            queries.user[row] = len(self.catalog.users)

    def _read_time(self, at: Any) -> float:
        """Return `at` in the units of the log: seconds since 1970, or the fit's own numbers."""
        if at is None:
            return math.nan
        log = self.fitted.model.data.log
        if log.time is None:
            warn(Message("`at` was ignored: this model's events have no times"))
            return math.nan
        if not log.has_calendar:
            position = number_of(at)
            if position is None:
                raise InputError(
                    Message(
                        "this model's times are not dates, so `at` takes a number, not {at!r}",
                        at=at,
                    )
                )
            return position
        if isinstance(at, str) and at.strip().lower() == "now":
            return time.time()
        wall, offset = time_of(at, self.reading.date_order)
        return wall if math.isnan(offset) else wall - offset

    def together_with(self, items: Any) -> pl.DataFrame:
        """Return the items that go best into a basket with these."""
        ids = self.fitted.read_ids(items, "item", self.reading).to_list()
        if all(code == UNKNOWN for code in self.catalog.item_codes(ids)):
            example = f", such as {ids[0]!r}" if ids else ""
            raise InputError(f"the model has not seen any of the items{example}")
        codes = self.catalog.argument_codes(ids, "items")
        return self.list_by(self.fitted.complementarity(np.unique(codes[codes != UNKNOWN])))

    # Many queries.

    def plain_queries(self, users: np.ndarray) -> ItemQueries:
        return self.fitted.model.queries(users)

    def read_table(
        self, source: Any, opened: Table | None, columns: ColumnNames, reading: ReadOptions
    ) -> QueryBatch[ItemQueries]:
        given = checked_columns(columns)
        roles = {"user": self.fitted.fit_columns["user"], **given}
        table, roles = open_id_table(source, "user", reading, roles)
        require_given(table, given, ["user"])
        rows = table.read([roles["user"], *self._other_columns(table, given)])
        return self._batch_for(required_ids(rows, roles["user"]), rows, given)

    def read_history_batch(
        self, batch: HistoryBatch, columns: ColumnNames, reading: ReadOptions
    ) -> QueryBatch[ItemQueries]:
        given = checked_columns(columns)
        names = self._other_columns(batch.table, given)
        result = self._batch_for(batch.users, batch.table.read(names) if names else None, given)

        all_ids = [item for history in batch.histories for item in history]
        all_events = self._plain_events(all_ids, "history")
        stop = 0
        for row, history in enumerate(batch.histories):
            start = stop
            stop += len(history)
            events = all_events[start:stop]
            events = events[events["item"] != UNKNOWN]
            if len(events):
                self._attach_events(result.queries, row, events)
        return result

    def _batch_for(
        self, user_ids: pl.Series, rows: Batch | None, given: Mapping[str, str]
    ) -> QueryBatch[ItemQueries]:
        """Return the queries of these users, with the context and time in their `rows`."""
        model = self.fitted.model
        queries = model.queries(self.catalog.user_codes(user_ids.to_list()))
        if rows is None:
            return QueryBatch(user_ids, queries)
        context_columns = self._context_columns(rows.table)
        time_column = self._time_column(rows.table, given)
        if context_columns and len(queries):
            coder = model.data.context
            queries.given[:] = coder.values(coder.rows(rows)) @ model.machine.context
        if time_column and len(queries):
            queries.time[:] = read_times(rows, time_column, model.data.log.has_calendar).values
        return QueryBatch(user_ids, queries, [rows.cells[name] for name in context_columns])

    def _other_columns(self, table: Table, given: Mapping[str, str]) -> list[str]:
        """Return the columns of a table of queries that hold the context and the time."""
        columns = self._context_columns(table)
        time_column = self._time_column(table, given)
        return [*columns, time_column] if time_column and time_column not in columns else columns

    def _context_columns(self, table: Table) -> list[str]:
        """A table has all of the context's columns, or none of them."""
        names = self.fitted.model.data.context.columns
        return table.require(names) if any(map(table.find, names)) else []

    def _time_column(self, table: Table, given: Mapping[str, str]) -> str | None:
        data = self.fitted.model.data
        if data.log.time is None or given.get("time") == "":
            return None
        if "time" in given:
            return table.require([given["time"]])[0]
        return table.find(data.roles.get("time", "time")) or table.find("time")


def checked_columns(columns: ColumnNames | None) -> Mapping[str, str]:
    """Check the `columns` argument, and return it with an empty name for each None."""
    return ItemRoles.of({"columns": columns}).columns


def _feature_vector(
    values: Any, argument: str, coder: FeatureCoder, vectors: np.ndarray
) -> np.ndarray:
    """Return the sum of the FM's vectors for some columns' values. Those left out are missing."""
    if values is not None and not isinstance(values, Mapping):
        raise InputError(
            Message(
                "`{argument}` takes a value for each column by its name, not {values!r:.60}",
                argument=argument,
                values=values,
            )
        )
    if not values:
        return np.zeros((1, vectors.shape[1]), np.float32)

    column_of_key = {name_key(column): column for column in coder.columns}
    cells = dict.fromkeys(coder.columns, _as_cell(None))
    for name, value in values.items():
        column = column_of_key.get(name_key(str(name)))
        if column is None:
            known = ", ".join(coder.columns) or "none"
            raise InputError(
                Message(
                    "`{argument}`: the model has no column {name!r}; it has {known}",
                    argument=argument,
                    name=name,
                    known=known,
                )
            )
        cells[column] = _as_cell(value)
    row = open_table(pl.DataFrame(cells)).read()
    return coder.values(coder.rows(row)) @ vectors


def _as_cell(value: Any) -> pl.Series:
    if isinstance(value, list | tuple):
        return pl.Series([list(map(text_of, value))], dtype=pl.List(pl.String))
    return pl.Series([text_of(value)], dtype=pl.String)


def _in_time_order(events: np.ndarray) -> np.ndarray:
    """Return the order of events by time. A basket is sorted by item, as it is in the log."""
    is_timed = ~np.isnan(events["time"])
    return np.lexsort((events["item"] * is_timed, np.where(is_timed, events["time"], -np.inf)))
