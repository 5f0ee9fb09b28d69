"""What places add to a request: local times, positions, a radius and categories."""

import datetime
import math
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from factorloom._poi.catalog import PlaceCatalog
from factorloom._poi.data.geography import distance_km
from factorloom._poi.data.queries import ANY_DAY, ANY_MINUTE, Queries
from factorloom._poi.filters import in_categories, search_area
from factorloom._poi.fitted import FittedPlaces
from factorloom._poi.options import PlaceOptions, PlaceQuery
from factorloom._poi.query_reader import PlaceQueryReader
from factorloom._recommend.catalog import NO_USERS
from factorloom._recommend.histories import HistoryBatch
from factorloom._recommend.ids import UNKNOWN
from factorloom._recommend.request import ColumnNames, QueryBatch, Request
from factorloom._runtime.messages import warn
from factorloom._tables import ReadOptions, Table

_EPOCH = datetime.datetime(1970, 1, 1)


class PlaceRequest(Request[Queries]):
    catalog: PlaceCatalog
    options: PlaceOptions

    def __init__(
        self,
        fitted: FittedPlaces,
        k: int,
        options: PlaceOptions,
        reading: ReadOptions,
        threads: int | None,
    ) -> None:
        super().__init__(fitted, k, options, reading, threads)
        self._area = search_area(self.catalog, options.near, options.within_km)
        self._reader = PlaceQueryReader(
            fitted.model,
            self.catalog,
            reading,
            lists_seen=bool(options.include_seen or options.only_seen),
            searched_place=self._area.nearest if self._area else UNKNOWN,
        )

    # Reading the queries.

    def read_query(self, asked: PlaceQuery) -> Queries:
        return self._reader.read(asked)

    def plain_queries(self, users: np.ndarray) -> Queries:
        return Queries.of(users, ANY_MINUTE)

    def read_table(
        self, source: Any, opened: Table | None, columns: ColumnNames, reading: ReadOptions
    ) -> QueryBatch[Queries]:
        # Beside other columns, a missing time is more likely to be one with an unusual name.
        has_users_alone = opened is not None and len(opened.columns) == 1
        needs = ("user",) if has_users_alone else ("user", "time")
        here = self._reader.searched_place
        rows = self.catalog.read(source, needs, reading, columns, here, positions=True)

        queries = Queries.of(
            user=self.catalog.user_codes(rows["user"].to_list()),
            minute=np.nan_to_num(rows["minute"].to_numpy(), nan=ANY_MINUTE),
            weekday=np.nan_to_num(rows["weekday"].to_numpy(), nan=ANY_DAY),
            time=rows["time"].to_numpy(),
        )
        queries.here[:] = self._positions(rows)
        self._reader.warn_of_unused_positions(queries)
        self._reader.admit_new_users(queries)
        return QueryBatch(rows["user"], queries)

    def read_history_batch(
        self, batch: HistoryBatch, columns: ColumnNames, reading: ReadOptions
    ) -> QueryBatch[Queries]:
        last_ids = [history[-1] if history else None for history in batch.histories]
        last_places = self.catalog.visible_codes(last_ids, NO_USERS)
        rows = self.catalog.read(batch.table, (), reading, columns, last_places, positions=True)
        positions = self._positions(rows)

        reader = replace(self._reader, reading=ReadOptions())  # No file is left to read.
        parts = [self.plain_queries(NO_USERS)]
        for number, row in enumerate(rows.iter_rows(named=True)):
            asked = PlaceQuery(
                user=batch.users[number],
                history=batch.histories[number],
                here=None if np.isnan(positions[number, 0]) else positions[number],
                **self._time_arguments(row),
            )
            parts.append(reader.read(asked))
        return QueryBatch(batch.users, Queries.concatenate(parts))

    def _positions(self, rows: pl.DataFrame) -> np.ndarray:
        positions = np.column_stack([rows["lat"].to_numpy(), rows["lon"].to_numpy()])
        if self.catalog.located or np.isnan(positions).all():
            return positions
        warn("the queries' positions were ignored: this model's places have no coordinates")
        return np.full_like(positions, np.nan)

    def _time_arguments(self, row: dict[str, Any]) -> dict[str, Any]:
        """Return the local time of a row as the arguments of `recommend`."""
        if not math.isnan(row["time"]):
            return {"at": _EPOCH + datetime.timedelta(seconds=row["time"])}
        if row["minute"] is None:
            return {}
        hour, minute = divmod(row["minute"], 60)
        arguments: dict[str, Any] = {"hour": f"{hour}:{minute:02}"}
        if row["weekday"] is not None:
            arguments["weekday"] = self.catalog.visits.monday + row["weekday"]
        return arguments

    # The eligible places.

    def allowed(self, users: np.ndarray) -> np.ndarray | None:
        allowed = super().allowed(users)
        if self._area:
            allowed = _both(allowed, self._area.contains)
        if self.options.category is not None:
            allowed = _both(allowed, in_categories(self.catalog, self.options.category, users))
        return allowed

    # The table.

    def query_columns(self, queries: Queries, rows: np.ndarray) -> dict[str, pl.Series]:
        hours = queries.hour[rows].astype(np.int64)
        if (hours >= 0).all():
            return {"hour": pl.Series(hours)}
        hours_or_none = [hour if hour >= 0 else None for hour in hours.tolist()]
        return {"hour": pl.Series(hours_or_none, dtype=pl.Int64)}

    def item_columns(self, items: np.ndarray) -> dict[str, pl.Series]:
        columns = super().item_columns(items)
        if self._area:
            coordinates = self.catalog.live.places.coordinates[items]
            columns["distance_km"] = pl.Series(distance_km(coordinates, self._area.centre).round(3))
        return columns

    def is_fallback(self, queries: Queries) -> np.ndarray:
        """A list from a new user's position alone is a fallback too."""
        has_position_alone = (queries.user == len(self.catalog.users)) & ~queries.has_recent
        return super().is_fallback(queries) | has_position_alone


def _both(mask: np.ndarray | None, other: np.ndarray) -> np.ndarray:
    return other if mask is None else mask & other
