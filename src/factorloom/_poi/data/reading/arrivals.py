"""Check-ins that reach a fitted model: an update's, or the recent ones of a query.

The table reader has a fixed cost of many queries. So a few rows in memory, under columns that it has already made
sense of, are read cell by cell. Anything unusual in them sends the whole table back to it.
"""

import datetime
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from factorloom._poi.data.reading.checkins import usable_rows, warn_of_dropped
from factorloom._poi.data.reading.coordinates import false_positions, h3_cells, read_coordinates
from factorloom._poi.data.reading.event_times import (
    choose_time_roles,
    is_named_utc,
    read_event_times,
)
from factorloom._poi.data.reading.fit_columns import fitted_columns, later_roles, missing_fit_column
from factorloom._poi.data.reading.local_time import minute_of, weekday_of, zone_of_offset
from factorloom._poi.data.reading.roles import (
    Roles,
    checked_columns,
    open_events,
    open_place_list,
    require_given,
)
from factorloom._poi.data.visits import Visits
from factorloom._tables import ReadOptions, Table, text_of, time_of, to_text
from factorloom.errors import InputError

_FEW_ROWS, _MOST_LAYOUTS = 200, 64
_USUAL = ReadOptions()


class Arrival(NamedTuple):
    """One row, as it was written. What it lacks is None or NaN."""

    user: str | None
    place: str
    wall: float  # As in `Times`. Without a date, it is the time of day.
    offset: float
    zone: str | None
    weekday: float
    lat: float
    lon: float
    name: str | None
    category: str | None


class ArrivalReader:
    """`whole` rows need a user and a time. Others, a query's, need only a place."""

    def __init__(self, visits: Visits, *, whole: bool) -> None:
        self._visits, self._whole = visits, whole
        self._binned = bool(visits.roles) and "place" not in visits.roles
        self._layouts: dict[tuple[Any, ...], Roles] = {}

    def read(
        self, source: Any, columns: Mapping[str, str | None] | None, options: ReadOptions
    ) -> list[Arrival]:
        names = _few_rows_columns(source) if not columns and options == _USUAL else None
        if names == ():
            return []
        if names in self._layouts:
            try:
                return self._from_cells(source, self._layouts[names])
            except (InputError, TypeError, ValueError, KeyError):
                pass
        table, roles = self._open(source, checked_columns(columns), options)
        arrivals = self._from_table(table, roles)
        plain = "date" not in roles and roles.get("lat", 0) != roles.get("lon", 1)
        if names and plain and len(self._layouts) < _MOST_LAYOUTS:
            self._layouts[names] = roles
        return arrivals

    def _open(self, source: Any, given: Roles, options: ReadOptions) -> tuple[Table, Roles]:
        """Roles are those given, or else those of the fit, or else those that the names suggest."""
        table, roles = (open_events if self._whole else open_place_list)(source, options, given)
        require_given(table, roles, given)
        chosen = fitted_columns(table, roles, self._visits) | given
        roles = later_roles(table, roles, given, self._visits, is_update=self._whole)
        roles = choose_time_roles(table, roles, chosen)
        if self._binned and (self._whole or "lat" in roles):
            roles = {
                role: column
                for role, column in roles.items()
                if role not in ("place", "name", "category")
            }
        needs = ["lat", "lon"] if self._binned and "place" not in roles else ["place"]
        dated = "time" in roles or {"date", "hour"} <= roles.keys()
        if not dated and self._visits.time is not None and not self._whole:
            roles.pop("hour", None)
        if self._whole:
            needs += ["user"] + ["time"] * (
                not dated and (self._visits.time is not None or "hour" not in roles)
            )
            if not dated and self._visits.weekday is not None:
                needs.append("weekday")
        if missing := [role for role in needs if role not in roles]:
            raise missing_fit_column(table, missing[0], self._visits)
        return table, roles

    def _from_table(self, table: Table, roles: Roles) -> list[Arrival]:
        """Rows are dropped for the faults that a fit drops them for."""
        batch = table.read(list(dict.fromkeys(roles.values())))
        if not (size := batch.cells.height):
            return []
        unknown, nothing = np.full(size, np.nan), pl.repeat(None, size, dtype=pl.String, eager=True)
        user, place, name, category = (
            to_text(batch.cells[roles[role]], batch.decimal) if role in roles else nothing
            for role in ("user", "place", "name", "category")
        )
        faults = {"with no user": user.is_null().to_numpy() & self._whole}
        faults["with no place"] = place.is_null().to_numpy() & ("place" in roles)
        wall, offset, zones, weekday = unknown, unknown, nothing, unknown
        if {"time", "hour"} & roles.keys():
            times = read_event_times(batch, roles, self._visits.monday)
            (wall, offset), zones = times.times, nothing if times.zones is None else times.zones
            weekday = unknown if times.weekday is None else times.weekday
        faults["with no time"] = np.isnan(wall) & self._whole
        faults["with no weekday"] = np.isnan(weekday) & (self._whole and "weekday" in roles)
        coordinates = read_coordinates(batch, roles, roles if "lat" in self._visits.roles else {})
        coordinates = np.column_stack([unknown, unknown]) if coordinates is None else coordinates
        faults |= false_positions(coordinates)
        faults["with no coordinates"] = np.isnan(coordinates[:, 0]) & ("place" not in roles)
        keep, dropped = usable_rows(faults, batch)
        warn_of_dropped(dropped)
        read: list[Any] = [
            user,
            place,
            wall,
            offset,
            zones,
            weekday,
            *coordinates.T,
            name,
            category,
        ]
        columns = [pl.Series(column).filter(keep).to_list() for column in read]
        if "place" not in roles:
            columns[1] = self._cells_at(coordinates[keep])
        return list(map(Arrival, *columns))

    def _from_cells(self, source: Any, roles: Roles) -> list[Arrival]:
        cells = {role: _cells(source, column) for role, column in roles.items()}
        size = len(next(iter(cells.values())))

        def column(
            role: str, convert: Any, absent: Any = None, *, needed: bool = True
        ) -> list[Any]:
            values = [convert(cell) for cell in cells[role]] if role in cells else [absent] * size
            if len(values) != size or (needed and role in cells and None in values):
                raise ValueError(role)
            return values

        times = column("time", _plain_time, (math.nan, math.nan))
        if "hour" in roles:
            times = [(60.0 * minute, math.nan) for minute in column("hour", minute_of)]
        elif is_named_utc(roles.get("time", "")):
            times = [(wall, 0.0 if math.isnan(offset) else offset) for wall, offset in times]
        lat, lon = column("lat", _plain_degrees, math.nan), column("lon", _plain_degrees, math.nan)
        if any(
            north < -60 or north > 84 or north == east == 0
            for north, east in zip(lat, lon, strict=True)
        ):
            raise ValueError("lat")
        place = (
            column("place", text_of)
            if "place" in roles
            else self._cells_at(np.column_stack([lat, lon]))
        )
        zones = column("offset", lambda cell: zone_of_offset(text_of(cell) or ""))
        weekday = column("weekday", lambda cell: weekday_of(cell, self._visits.monday), math.nan)
        labels = (column(role, text_of, needed=False) for role in ("name", "category"))
        wall, offset = zip(*times, strict=True)
        return list(
            map(
                Arrival,
                column("user", text_of),
                place,
                wall,
                offset,
                zones,
                weekday,
                lat,
                lon,
                *labels,
            )
        )

    def _cells_at(self, coordinates: np.ndarray) -> list[str]:
        from h3 import get_resolution

        return h3_cells(coordinates, get_resolution(self._visits.place_ids[0])).to_list()


def _few_rows_columns(source: Any) -> tuple[Any, ...] | None:
    """The names of the columns of a small table in memory, or none if it is empty. None for any other source."""
    if (
        isinstance(source, list)
        and len(source) <= _FEW_ROWS
        and all(isinstance(row, dict) for row in source)
    ):
        return tuple(dict.fromkeys(name for row in source for name in row))
    if isinstance(source, dict) and all(
        isinstance(cells, list) and len(cells) <= _FEW_ROWS for cells in source.values()
    ):
        return tuple(source) if any(source.values()) else ()
    if (isinstance(source, pl.DataFrame) or hasattr(source, "iloc")) and len(source) <= _FEW_ROWS:
        return tuple(getattr(source, "columns", [None])) if len(source) else ()
    return None


def _cells(source: Any, column: str) -> list[Any]:
    if isinstance(source, list):
        return [row[column] for row in source]
    if column not in source:
        raise KeyError(column)
    return source[column] if isinstance(source, dict) else source[column].to_list()


def _plain_time(cell: Any) -> tuple[float, float] | None:
    """A time with a clock, or epoch seconds or milliseconds of this century."""
    if isinstance(cell, datetime.datetime) or (isinstance(cell, str) and ":" in cell[5:]):
        return time_of(cell)
    seconds = float(cell) / (1000 if float(cell) >= 1e12 else 1)
    return (float(math.floor(seconds)), 0.0) if 1e9 <= seconds < 2e9 else None


def _plain_degrees(cell: Any) -> float | None:
    return degrees if abs(degrees := float(cell)) <= 180 else None
