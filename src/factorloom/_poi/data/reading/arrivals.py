"""Read the check-ins that reach a fitted model: an update's, or the recent ones of a query.

The table reader runs many Polars queries, however few the rows. So a few rows in memory, under
column names that it has already made sense of, are read cell by cell. Anything unusual in them
sends the whole table back to the table reader.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from factorloom._poi.data.reading.coordinates import (
    NORTHMOST,
    SOUTHMOST,
    false_positions,
    h3_cells,
    read_coordinates,
)
from factorloom._poi.data.reading.event_times import (
    choose_time_roles,
    is_named_utc,
    read_event_times,
)
from factorloom._poi.data.reading.fit_columns import open_later_table
from factorloom._poi.data.reading.local_time import minute_of, weekday_of, zone_of_offset
from factorloom._poi.data.reading.roles import (
    CHECKIN_TABLE,
    PLACE_LIST,
    checked_place_columns,
    without_place_roles,
)
from factorloom._poi.data.reading.usable_rows import usable_checkins, warn_of_dropped
from factorloom._poi.data.visits import Visits
from factorloom._recommend.reading.batches import events_digest
from factorloom._recommend.reading.cells import read_ids
from factorloom._recommend.reading.few_rows import (
    NOT_PLAIN,
    column_cells,
    few_rows_columns,
    plain_time,
)
from factorloom._storage import text_hashes
from factorloom._tables import Batch, ReadOptions, Table, text_of
from factorloom._tables.roles import ColumnRoles, missing_role

_MAX_KNOWN_LAYOUTS = 64
_DEFAULT_OPTIONS = ReadOptions()


class Arrival(NamedTuple):
    """One check-in, as it was written. Whatever it lacks is None or NaN."""

    user: str | None
    place: str
    wall: float  # As in `Times`. With no date, it is the time of day.
    offset: float
    zone: str | None
    weekday: float
    lat: float
    lon: float
    name: str | None
    category: str | None


NUMBER_FIELDS = ("wall", "offset", "weekday", "lat", "lon")


def arrivals_digest(arrivals: Sequence[Arrival]) -> int:
    """Return the fingerprint that a fit would give to the same check-ins."""
    users = text_hashes(str(row.user) for row in arrivals)
    places = text_hashes(row.place for row in arrivals)
    instants = [row.wall if math.isnan(row.offset) else row.wall - row.offset for row in arrivals]
    weekdays = [row.weekday for row in arrivals]
    return events_digest([users, places], [np.array(instants, float), np.array(weekdays, float)])


class ArrivalReader:
    """Reads check-ins for one model. An update's need a user and a time, and a query's do not."""

    def __init__(self, visits: Visits, *, for_update: bool) -> None:
        self._visits = visits
        self._for_update = for_update
        self._uses_hexagons = bool(visits.roles) and "place" not in visits.roles
        self._roles_of_layout: dict[tuple[Any, ...], ColumnRoles] = {}

    def read(
        self, source: Any, columns: Mapping[str, str | None] | None, options: ReadOptions
    ) -> list[Arrival]:
        """Return the usable rows of a table or file."""
        has_options = bool(columns) or options != _DEFAULT_OPTIONS
        layout = None if has_options else few_rows_columns(source)
        if layout == ():
            return []
        if layout in self._roles_of_layout:
            try:
                return self._read_cell_by_cell(source, self._roles_of_layout[layout])
            except NOT_PLAIN:
                pass

        table, roles = self._open(source, checked_place_columns(columns), options)
        arrivals = self._read_table(table, roles)
        has_points = "lat" in roles and roles["lat"] == roles.get("lon")
        is_plain = "date" not in roles and not has_points
        if layout and is_plain and len(self._roles_of_layout) < _MAX_KNOWN_LAYOUTS:
            self._roles_of_layout[layout] = roles
        return arrivals

    def _open(
        self, source: Any, given: ColumnRoles, options: ReadOptions
    ) -> tuple[Table, ColumnRoles]:
        fit = self._visits
        schema = CHECKIN_TABLE if self._for_update else PLACE_LIST
        table, roles, fitted_roles = open_later_table(
            schema, source, options, given, fit, for_update=self._for_update
        )
        roles = choose_time_roles(table, roles, fitted_roles | given)
        if self._uses_hexagons and (self._for_update or "lat" in roles):
            roles = without_place_roles(roles)
        is_dated = "time" in roles or ("date" in roles and "hour" in roles)
        if not is_dated and fit.time is not None and not self._for_update:
            roles.pop("hour", None)  # A bare hour cannot place a recent check-in among dated ones.
        for role in self._needed_roles(roles, is_dated):
            if role not in roles:
                raise missing_role(table, role, fitted_column=fit.roles.get(role))
        return table, roles

    def _needed_roles(self, roles: ColumnRoles, is_dated: bool) -> list[str]:
        needed = ["lat", "lon"] if self._uses_hexagons and "place" not in roles else ["place"]
        if not self._for_update:
            return needed
        needed.append("user")
        if not is_dated and (self._visits.time is not None or "hour" not in roles):
            needed.append("time")
        if not is_dated and self._visits.weekday is not None:
            needed.append("weekday")
        return needed

    def _read_table(self, table: Table, roles: ColumnRoles) -> list[Arrival]:
        """Read any table, dropping rows for the same faults as a fit does."""
        batch = table.read(list(roles.values()))
        if not batch.cells.height:
            return []
        fields = self._read_fields(batch, roles)
        keep, dropped = usable_checkins(batch, self._find_faults(fields, roles))
        warn_of_dropped(dropped)
        return self._to_arrivals(
            {name: pl.Series(values).filter(keep).to_list() for name, values in fields.items()}
        )

    def _read_fields(self, batch: Batch, roles: ColumnRoles) -> dict[str, Any]:
        """Return a column for each field of `Arrival` that the table has."""
        text_roles = [role for role in ("user", "place", "name", "category") if role in roles]
        fields: dict[str, Any] = {role: read_ids(batch, roles[role]) for role in text_roles}
        if "time" in roles or "hour" in roles:
            event_times = read_event_times(batch, roles, self._visits.monday)
            fields["wall"], fields["offset"] = event_times.times
            if event_times.zones is not None:
                fields["zone"] = event_times.zones
            if event_times.weekday is not None:
                fields["weekday"] = event_times.weekday
        # If the fit had coordinates, their order is settled, and polar ones are believed.
        settled_roles = roles if "lat" in self._visits.roles else {}
        coordinates = read_coordinates(batch, roles, settled_roles)
        if coordinates is not None:
            fields["lat"], fields["lon"] = coordinates.T
        return fields

    def _find_faults(self, fields: Mapping[str, Any], roles: ColumnRoles) -> dict[str, np.ndarray]:
        faults = {}
        if self._for_update:
            faults["with no user"] = fields["user"].is_null().to_numpy()
        if "place" in roles:
            faults["with no place"] = fields["place"].is_null().to_numpy()
        if self._for_update:
            faults["with no time"] = np.isnan(fields["wall"])
        if self._for_update and "weekday" in fields:
            faults["with no weekday"] = np.isnan(fields["weekday"])
        if "lat" in fields:
            faults |= false_positions(np.column_stack([fields["lat"], fields["lon"]]))
        if "place" not in roles:
            faults["with no coordinates"] = np.isnan(fields["lat"])
        return faults

    def _read_cell_by_cell(self, source: Any, roles: ColumnRoles) -> list[Arrival]:
        """Read a few rows in memory. Raise one of NOT_PLAIN if any cell is unusual or missing."""
        cells = {role: column_cells(source, column) for role, column in roles.items()}
        fields: dict[str, Sequence[Any]] = {}
        for role in ("user", "place"):
            if role in cells:
                fields[role] = _convert_all(cells[role], text_of)
        for role in ("name", "category"):
            if role in cells:
                fields[role] = [text_of(cell) for cell in cells[role]]
        if "lat" in cells:
            fields["lat"], fields["lon"] = _plain_positions(cells["lat"], cells["lon"])

        if "hour" in cells:
            fields["wall"] = [60.0 * minute for minute in _convert_all(cells["hour"], minute_of)]
        elif "time" in cells:
            fields["wall"], fields["offset"] = zip(*map(plain_time, cells["time"]), strict=True)
            if is_named_utc(roles["time"]):
                fields["offset"] = [0.0 if math.isnan(lead) else lead for lead in fields["offset"]]
        if "offset" in cells:
            fields["zone"] = _convert_all(cells["offset"], _zone_of_cell)
        if "weekday" in cells:
            monday = self._visits.monday
            fields["weekday"] = _convert_all(cells["weekday"], lambda day: weekday_of(day, monday))
        return self._to_arrivals(fields)

    def _to_arrivals(self, fields: dict[str, Sequence[Any]]) -> list[Arrival]:
        """Turn columns into rows, filling in the fields that the table lacks."""
        if "place" not in fields:
            fields["place"] = self._hexagons_at(np.column_stack([fields["lat"], fields["lon"]]))
        n_rows = len(fields["place"])
        columns = []
        for name in Arrival._fields:
            if name in fields:
                columns.append(fields[name])
            else:
                columns.append([math.nan if name in NUMBER_FIELDS else None] * n_rows)
        return list(map(Arrival._make, zip(*columns, strict=True)))

    def _hexagons_at(self, coordinates: np.ndarray) -> list[str]:
        from h3 import get_resolution

        return h3_cells(coordinates, get_resolution(self._visits.place_ids[0])).to_list()


def _convert_all(cells: list[Any], convert: Callable[[Any], Any]) -> list[Any]:
    values = [convert(cell) for cell in cells]
    if None in values:
        raise ValueError("a cell is empty or unusual")
    return values


def _zone_of_cell(cell: Any) -> str | None:
    return zone_of_offset(text_of(cell) or "")


def _plain_positions(lat_cells: list[Any], lon_cells: list[Any]) -> tuple[list[float], list[float]]:
    lats = [float(cell) for cell in lat_cells]
    lons = [float(cell) for cell in lon_cells]
    for lat, lon in zip(lats, lons, strict=True):
        is_plausible = SOUTHMOST <= lat <= NORTHMOST and abs(lon) <= 180
        if not is_plausible or lat == lon == 0:
            raise ValueError("a position is unusual")
    return lats, lons
