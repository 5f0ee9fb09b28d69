"""An adapter that lets the user's own place model, which works in ids and tables, be compared."""

import copy
import datetime
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from factorloom._poi.catalog import PlaceCatalog
from factorloom._poi.data.preparation import local_times
from factorloom._poi.data.queries import Queries
from factorloom._poi.data.reading.arrivals import Arrival
from factorloom._poi.data.reading.local_time import local_time_of
from factorloom._poi.data.visits import Visits
from factorloom._poi.models.base import FitContext, Model
from factorloom._recommend.ids import UNKNOWN
from factorloom._recommend.query.ranking import Eligible, Ranking
from factorloom.evaluation._experiment import read_custom_list
from factorloom.evaluation._places.replay import datetime_of, time_of_row

# The columns of the tables that the user's `fit` and `update` get.
_SCHEMA = pl.Schema(
    {
        "user": pl.String(),
        "place": pl.String(),
        "time": pl.Datetime("us"),
        "hour": pl.Int64(),
        "lat": pl.Float64(),
        "lon": pl.Float64(),
        "category": pl.String(),
    }
)


class CustomPlaceModel(Model):
    """Fits a copy of the user's object. It can be tested by the hour, or in a replay."""

    def __init__(self, original: Any) -> None:
        super().__init__()
        self._model = copy.deepcopy(original)

    def learn(self, run: FitContext) -> None:
        self._catalog = PlaceCatalog(self.visits)
        self._model.fit(_training_table(self.visits))

    def score(self, queries: Queries) -> np.ndarray:
        raise NotImplementedError("a custom model gives only lists")

    def top(
        self, queries: Queries, k: int, eligible: Eligible, threads: int | None = None
    ) -> Ranking:
        """A place that is unknown, or listed twice, takes up its rank and is never a hit."""
        ranking = Ranking.empty(len(queries), k)
        users = self.visits.user_ids.gather(queries.user)
        for places, user, hour in zip(ranking.items, users, queries.hour.tolist(), strict=True):
            listed = self._recommend(user, k, hour=hour, at=None, include_visited=False)
            for rank, place in enumerate(self._catalog.item_codes(listed)):
                is_valid = place < self.visits.n_places and place not in places
                places[rank] = place if is_valid else UNKNOWN
        return ranking

    def add_checkins(self, rows: Sequence[Arrival]) -> None:
        if hasattr(self._model, "update"):
            self._model.update(self._update_table(rows))

    def list_places(
        self, user: str, k: int, at: datetime.datetime | None, *, include_visited: bool
    ) -> list[str]:
        if at is None:
            return self._recommend(user, k, hour=None, at=None, include_visited=include_visited)
        local = self._local_time(at, user)
        return self._recommend(user, k, hour=local.hour, at=local, include_visited=include_visited)

    def _recommend(self, user: str, k: int, **query: Any) -> list[str]:
        return read_custom_list(self._model.recommend(user, k=k, **query), "place", k)

    def _local_time(self, time: datetime.datetime, user: str | None) -> datetime.datetime:
        if time.tzinfo is None:
            return time
        zone = self._catalog.zone(int(self._catalog.user_codes([user])[0]))
        return datetime_of(local_time_of(time, self.visits.timezone, zone))

    def _update_table(self, rows: Sequence[Arrival]) -> pl.DataFrame:
        records = []
        for row in rows:
            time = self._local_time(time_of_row(row, self.visits.timezone), row.user)
            records.append((row.user, row.place, time, time.hour, row.lat, row.lon, row.category))
        return pl.DataFrame(records, _SCHEMA, orient="row").fill_nan(None)


def _training_table(visits: Visits) -> pl.DataFrame:
    """The check-ins in order of time, with nulls for whatever they lack."""
    times = None
    if visits.time is not None:
        visits = visits.take(np.argsort(visits.time, kind="stable"))
        times = local_times(visits).astype("datetime64[us]")
    categories = visits.place_categories
    lat, lon = visits.place_coordinates[visits.place].T
    columns = {
        "user": visits.user_ids.gather(visits.user),
        "place": visits.place_ids.gather(visits.place),
        "time": times,
        "hour": visits.hour,
        "lat": lat,
        "lon": lon,
        "category": None if categories is None else categories.gather(visits.place),
    }
    return pl.DataFrame(columns).cast(_SCHEMA).fill_nan(None)
