"""What places add to a request: a radius, categories, a local time, a position and check-ins of its own."""

import os
from collections.abc import Iterable, Mapping, Sized
from dataclasses import dataclass, field
from difflib import get_close_matches
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from factorloom._poi.answers import LiveAnswers
from factorloom._poi.catalog import PlaceCatalog
from factorloom._poi.data.geography import distance_km
from factorloom._poi.data.queries import ANY_DAY, ANY_MINUTE, Queries
from factorloom._poi.data.reading.arrivals import Arrival
from factorloom._poi.data.reading.local_time import clock_fields, local_time_of, minute_of, weekday_of, zone_at
from factorloom._poi.data.slots import DAYS
from factorloom._poi.data.visits import Visits
from factorloom._poi.updates import recent_checkins
from factorloom._query.catalog import UNKNOWN
from factorloom._query.request import Request
from factorloom._runtime.messages import notice
from factorloom._tables import ReadOptions, text_of
from factorloom.errors import InputError


@dataclass(eq=False)
class PlaceRequest(Request[Queries, Visits]):
    model: LiveAnswers
    catalog: PlaceCatalog
    options: ReadOptions = field(default_factory=ReadOptions)  # For files of places, and for a written date.
    near: np.ndarray | None = None
    nearest: int = UNKNOWN  # The place closest to `near`, whose time zone is the request's.

    def restricted(self, near: Any, within_km: Any, allow: Any, exclude: Any, category: Any) -> "PlaceRequest":
        """Take up the arguments that bound a list."""
        if (near is None) != (within_km is None):
            raise InputError("`near` and `within_km` go together: give a position, and a distance from it")
        lists = (None if places is None else self._place_rows(places)["place"] for places in (allow, exclude))
        self.allowed = self.catalog.allowed(*lists)
        if near is not None:
            self.near = self._located(near, "near")
            if not (_is_number(within_km) and 0 < within_km < np.inf):
                raise InputError(f"`within_km` must be a distance above 0, not {within_km!r}")
            mask, self.nearest = _within(self.catalog.live.places.coordinates, self.near, within_km)
            self._bound(mask)
        if category is not None:
            self._bound(self._of_categories(category))
        return self

    def item_columns(self, items: np.ndarray) -> dict[str, pl.Series]:
        columns = super().item_columns(items)
        if self.near is not None:
            distances = distance_km(self.catalog.live.places.coordinates[items], self.near)
            columns["distance_km"] = pl.Series(distances.round(3))
        return columns

    def for_one(
        self, user: Any, history: Any, hour: Any, at: Any, weekday: Any, here: Any = None, recent: Any = None
    ) -> pl.DataFrame:
        catalog, label = self.catalog, pl.Series([text_of(user)], dtype=pl.String)
        if label[0] is None and history is None and recent is None:
            raise InputError("give a `user`, or the `history` of a new one")
        code = int(catalog.user_codes(label if history is None else [None])[0])
        position = np.full(2, np.nan) if here is None else self._located(here, "here")
        if history is not None and here is None and recent is None:
            return self._for_history(label, history, hour, at, weekday)
        arrivals = [row for rows in (history, recent) if rows is not None for row in self._arrivals(rows)]
        latest = max(reversed(arrivals), key=lambda row: np.nan_to_num(row.wall, nan=np.inf), default=None)
        place = self.nearest if latest is None else int(catalog.item_codes([latest.place])[0])
        if latest is not None and place == UNKNOWN and here is None:
            position = np.array([latest.lat, latest.lon])
        query = self._query(code, place, position, hour, at, weekday)
        if len(rows := recent_checkins(catalog, arrivals, code, query.time[0]) if arrivals else ()):
            query.recent[0] = rows
        placed = not np.isnan(position[0]) and self.model.follows(query)[0]
        if here is not None and not placed:
            notice("This model makes no use of `here`; `near` and `within_km` bound the lists of any.")
        if code != UNKNOWN or not (len(rows) or placed):
            return self.for_users(label, query)
        query.user[0] = len(catalog.live.users)
        return self.for_users(label, query).with_columns(fallback=pl.lit(not len(rows)))

    def for_table(self, source: Any, columns: Mapping[str, str] | None, options: ReadOptions) -> pl.DataFrame:
        rows = self.catalog.read(source, ("user", "time"), options, columns, self.nearest)
        when = rows["minute"], rows["weekday"].fill_null(ANY_DAY), rows["time"]
        users = self.catalog.user_codes(rows["user"].to_list())
        return self.for_users(rows["user"], Queries.of(users, *(column.to_numpy() for column in when)))

    def _query(self, user: int, place: int, position: np.ndarray, hour: Any, at: Any, weekday: Any) -> Queries:
        """One query in local time. Its zone is that of the position, or else of the place, or else the user's."""
        visits = self.catalog.visits
        if hour is not None and at is not None:
            raise InputError("give one of `hour` and `at`, not both")
        if weekday is not None and hour is None:
            raise InputError("`weekday` goes with `hour`" + "; `at` has a day of its own" * (at is not None))
        if at is not None:
            zone = (
                (zone_at(*position.tolist()) or self.catalog.zone(user, place)) if visits.timezone == "auto" else None
            )
            time = local_time_of(at, visits.timezone, zone, self.options.date_order)
            query = Queries.of(user, *clock_fields(time), time=time)
        elif (minute := ANY_MINUTE if hour is None else minute_of(hour)) is None:
            raise InputError(f"`hour` must be from 0 to 23, or a time of day such as 19:30, not {hour!r}")
        elif (day := ANY_DAY if weekday is None else weekday_of(weekday, visits.monday)) is None:
            first = visits.monday
            raise InputError(f"`weekday` must be a day's name, or {first} for Monday to {first + 6}, not {weekday!r}")
        else:
            query = Queries.of(user, minute, day)
        query.here[0] = position
        return query

    def _for_history(self, label: pl.Series, history: Any, hour: Any, at: Any, weekday: Any) -> pl.DataFrame:
        """A new user, from their check-ins at places of the fit. One with no time gets its place's busiest hour."""
        catalog, rows = self.catalog, self._place_rows(history)
        place = catalog.listed_codes(rows["place"], "history")
        fitted = (place != UNKNOWN) & (place < catalog.visits.n_places)
        if len(later := place[place >= catalog.visits.n_places]) and not self.include_seen:
            self._bound(~np.isin(np.arange(catalog.n_items), later))
        rows, place = rows.filter(pl.Series(fitted)), place[fitted]
        nearest = int(place[0]) if self.nearest == UNKNOWN and len(place) else self.nearest
        query = self._query(UNKNOWN, nearest, np.full(2, np.nan), hour, at, weekday)
        if not len(place):
            return self.for_users(label, query)
        minute = np.where(rows["minute"].is_null(), catalog.usual_minutes(place), rows["minute"].fill_null(0))
        days = np.where(rows["weekday"].is_null(), np.arange(len(place)) % DAYS, rows["weekday"].fill_null(0))
        query.user[0] = 0
        return self.for_newcomer(label, catalog.visits.of_newcomer(place, minute, days), query)

    def _arrivals(self, source: Any) -> list[Arrival]:
        """Check-ins from an id, a list of ids or of dicts, a table or a path."""
        if not _is_table(source):
            source = [row if isinstance(row, dict) else {"place": row} for row in _items(source)]
        elif isinstance(source, dict) and not any(
            isinstance(cells, Sized) and not isinstance(cells, str) for cells in source.values()
        ):
            source = [source]
        return self.catalog.recent_reader.read(source, None, self.options)

    def _bound(self, mask: np.ndarray) -> None:
        self.allowed = mask if self.allowed is None else mask & self.allowed

    def _located(self, position: Any, name: str) -> np.ndarray:
        pair = list(position) if isinstance(position, list | tuple | np.ndarray) else []
        if len(pair) != 2 or not all(map(_is_number, pair)) or not (abs(pair[0]) <= 90 and abs(pair[1]) <= 180):
            raise InputError(f"`{name}` must be a latitude (±90) and a longitude (±180), not {position!r}")
        if not self.catalog.located:
            raise InputError(f"`{name}` cannot be used: this model's places have no coordinates")
        return np.array(pair, float)

    def _of_categories(self, category: Any) -> np.ndarray:
        """Names match whatever their case."""
        places = self.catalog.live.places
        if not places.categories.exists:
            raise InputError("`category` cannot be used: this model's places have no categories")
        known = {name: code for name, code in places.category_codes.items() if name is not None}
        wanted = np.zeros(len(known) + 1, bool)
        for name in map(text_of, _items(category)):
            if not (codes := [code for each, code in known.items() if each.casefold() == str(name).casefold()]):
                close = " or ".join(map(repr, get_close_matches(str(name), known)))
                raise InputError(f"no place has the `category` {name!r}" + f"; is it {close}?" * bool(close))
            wanted[codes] = True
        return wanted[places.category]

    def _place_rows(self, source: Any) -> pl.DataFrame:
        """Places, with any times, from an id, a list of ids, a table or a path."""
        if _is_table(source):
            return self.catalog.read(source, ("place",), self.options)
        items = _items(source)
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


def _is_table(source: Any) -> bool:
    return isinstance(source, os.PathLike | dict) or hasattr(source, "columns")


def _items(source: Any) -> list[Any]:
    return list(source) if isinstance(source, Iterable) and not isinstance(source, str | bytes) else [source]


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
