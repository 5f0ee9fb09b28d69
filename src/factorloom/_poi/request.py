"""What places add to a request: a radius, a local time, and check-ins as a new user's history."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from factorloom._poi.catalog import PlaceCatalog
from factorloom._poi.data.geography import distance_km
from factorloom._poi.data.queries import ANY_DAY, Queries
from factorloom._poi.data.reading.local_time import local_time_of, minute_of, weekday_of
from factorloom._poi.data.slots import DAYS
from factorloom._poi.data.visits import Visits
from factorloom._query.catalog import UNKNOWN
from factorloom._query.request import Request
from factorloom._tables import ReadOptions, text_of
from factorloom.errors import InputError


@dataclass(eq=False)
class PlaceRequest(Request[Queries, Visits]):
    catalog: PlaceCatalog
    options: ReadOptions = field(default_factory=ReadOptions)  # For files of places, and for a written date.
    near: np.ndarray | None = None
    here: int = UNKNOWN  # The place closest to `near`, whose time zone is the request's.

    def restricted(self, near: Any, within_km: Any, allow: Any, exclude: Any) -> "PlaceRequest":
        """Take up the arguments that bound a list."""
        if (near is None) != (within_km is None):
            raise InputError("`near` and `within_km` go together: give a position, and a distance from it")
        lists = (None if places is None else self._place_rows(places)["place"] for places in (allow, exclude))
        self.allowed = self.catalog.allowed(*lists)
        if near is not None:
            self.near = _position(near)
            if not (_is_number(within_km) and 0 < within_km < np.inf):
                raise InputError(f"`within_km` must be a distance above 0, not {within_km!r}")
            if not self.catalog.located:
                raise InputError("`near` cannot be used: this model's places have no coordinates")
            mask, self.here = _within(self.catalog.visits.place_coordinates, self.near, within_km)
            self.allowed = mask if self.allowed is None else mask & self.allowed
        return self

    def item_columns(self, items: np.ndarray) -> dict[str, pl.Series]:
        columns = super().item_columns(items)
        if self.near is not None:
            distances = distance_km(self.catalog.visits.place_coordinates[items], self.near)
            columns["distance_km"] = pl.Series(distances.round(3))
        return columns

    def for_one(self, user: Any, history: Any, hour: Any, at: Any, weekday: Any) -> pl.DataFrame:
        label = pl.Series([text_of(user)], dtype=pl.String)
        if label[0] is None and history is None:
            raise InputError("give a `user`, or the `history` of a new one")
        code = self.catalog.user_codes(label if history is None else [None])
        if history is None or not len(visits := self._newcomer(history)):
            return self.for_users(label, Queries.of(code, *self._local_time(code, self.here, hour, at, weekday)))
        here = int(visits.place[0]) if self.here == UNKNOWN else self.here
        return self.for_newcomer(label, visits, Queries.of(0, *self._local_time(code, here, hour, at, weekday)))

    def for_table(self, source: Any, columns: Mapping[str, str] | None, options: ReadOptions) -> pl.DataFrame:
        rows = self.catalog.read(source, ("user", "time"), options, columns, self.here)
        when = rows["minute"].to_numpy(), rows["weekday"].fill_null(ANY_DAY).to_numpy()
        return self.for_users(rows["user"], Queries.of(self.catalog.user_codes(rows["user"].to_list()), *when))

    def _local_time(self, user: np.ndarray, here: int, hour: Any, at: Any, weekday: Any) -> tuple[int, int]:
        """The local minute and weekday of one query."""
        visits = self.catalog.visits
        if (hour is None) == (at is None):
            raise InputError("give one of `hour` and `at`")
        if at is not None:
            if weekday is not None:
                raise InputError("`weekday` goes with `hour`; `at` has a day of its own")
            zones = self.catalog.zones(user, here)
            return local_time_of(at, visits.timezone, None if zones is None else zones[0], self.options.date_order)
        if (minute := minute_of(hour)) is None:
            raise InputError(f"`hour` must be from 0 to 23, or a time of day such as 19:30, not {hour!r}")
        if (day := ANY_DAY if weekday is None else weekday_of(weekday, visits.monday)) is None:
            first = visits.monday
            raise InputError(f"`weekday` must be a day's name, or {first} for Monday to {first + 6}, not {weekday!r}")
        return minute, day

    def _newcomer(self, history: Any) -> Visits:
        """A new user's check-ins at known places, as user 0. One with no time gets its place's busiest hour."""
        visits, rows = self.catalog.visits, self._place_rows(history)
        place = self.catalog.listed_codes(rows["place"], "history")
        rows, place = rows.filter(pl.Series(place != UNKNOWN)), place[place != UNKNOWN]
        minute = np.where(rows["minute"].is_null(), self.catalog.usual_minutes(place), rows["minute"].fill_null(0))
        weekday = np.where(rows["weekday"].is_null(), np.arange(len(place)) % DAYS, rows["weekday"].fill_null(0))
        return replace(
            visits,
            user_ids=pl.Series(["new"]),
            user=np.zeros(len(place), np.int32),
            place=place,
            minute=minute.astype(np.int16),
            weekday=None if visits.weekday is None else weekday.astype(np.int8),
            time=None if visits.time is None else np.full(len(place), visits.time.max()),
            coordinates=None,
            listed_coordinates=visits.place_coordinates,
            friends=visits.friends[:0],
        )

    def _place_rows(self, source: Any) -> pl.DataFrame:
        """Places, with any times, from an id, a list of ids, a table or a path."""
        if isinstance(source, os.PathLike | dict) or hasattr(source, "columns"):
            return self.catalog.read(source, ("place",), self.options)
        items = list(source) if isinstance(source, Iterable) and not isinstance(source, str | bytes) else [source]
        if items and all(isinstance(item, dict) for item in items):
            return self.catalog.read(items, ("place",), self.options)
        ids = pl.DataFrame({"place": [text_of(item) for item in items]}, {"place": pl.String})
        return ids.with_columns(minute=pl.lit(None, pl.Int16), weekday=pl.lit(None, pl.Int8))


def _within(coordinates: np.ndarray, point: np.ndarray, radius_km: float) -> tuple[np.ndarray, int]:
    """The places within a radius, and the closest of them. Most are ruled out by latitude alone."""
    band = np.flatnonzero(abs(coordinates[:, 0] - point[0]) <= radius_km / 111)
    distances, mask = distance_km(coordinates[band], point), np.zeros(len(coordinates), bool)
    mask[band] = distances <= radius_km
    return mask, int(band[np.nanargmin(distances)]) if mask.any() else UNKNOWN


def _position(near: Any) -> np.ndarray:
    pair = list(near) if isinstance(near, list | tuple | np.ndarray) else []
    if len(pair) != 2 or not all(map(_is_number, pair)) or not (abs(pair[0]) <= 90 and abs(pair[1]) <= 180):
        raise InputError(f"`near` must be a latitude (±90) and a longitude (±180), not {near!r}")
    return np.array(pair, float)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
