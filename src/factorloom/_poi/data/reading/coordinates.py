"""Read coordinates, find the false ones, and bin them into hexagons."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from factorloom._poi.data.reading.wkt import read_points
from factorloom._runtime.messages import warn
from factorloom._runtime.wording import Message
from factorloom._tables import Batch, Table, to_numbers
from factorloom._tables.roles import ColumnRoles, missing_role
from factorloom.errors import InputError

# Hardly anyone checks in beyond these latitudes.
SOUTHMOST = -60
NORTHMOST = 84


def read_coordinates(
    batch: Batch, roles: ColumnRoles, given: Mapping[str, str]
) -> np.ndarray | None:
    """Return (lat, lon) for each row, or NaN if either is missing. Return None with no columns.

    If the latitude's column is among those `given`, polar positions are believed.
    """
    if "lat" not in roles and "lon" not in roles:
        return None
    for role in ("lat", "lon"):
        if role not in roles:
            raise missing_role(batch.table, role)
    if roles["lat"] == roles["lon"]:
        lat, lon = read_points(batch, roles["lat"])
    else:
        lat = to_numbers(batch, roles["lat"])
        lon = to_numbers(batch, roles["lon"])
    if _look_swapped(lat, lon, polar_allowed="lat" in given):
        raise _swapped_error(batch.table, roles["lat"], roles["lon"])

    half_given = np.flatnonzero(np.isnan(lat) != np.isnan(lon))
    if len(half_given):
        warn(
            f"Ignored {len(half_given):,} position(s) with only one coordinate, "
            f"the first at {batch.where(half_given[0])}"
        )
    coordinates = np.column_stack([lat, lon])
    coordinates[np.isnan(lat + lon)] = np.nan
    return coordinates


def false_positions(coordinates: np.ndarray) -> dict[str, np.ndarray]:
    """Return the rows whose coordinates cannot be true, by reason."""
    lat, lon = coordinates.T
    return {
        "at 0,0": (lat == 0) & (lon == 0),
        "out of range": (np.abs(lat) > 90) | (np.abs(lon) > 180),
    }


def h3_cells(coordinates: np.ndarray, resolution: int) -> pl.Series:
    """Return the id of the H3 hexagon that holds each position."""
    from h3 import latlng_to_cell

    lats, lons = coordinates.T.tolist()
    cells = [latlng_to_cell(lat, lon, resolution) for lat, lon in zip(lats, lons, strict=True)]
    return pl.Series(cells, dtype=pl.String)


def _look_swapped(lat: np.ndarray, lon: np.ndarray, polar_allowed: bool) -> bool:
    south = -90 if polar_allowed else SOUTHMOST
    north = 90 if polar_allowed else NORTHMOST

    def count_plausible_only_as(as_lat: np.ndarray, as_lon: np.ndarray) -> int:
        is_plausible = (as_lat >= SOUTHMOST) & (as_lat <= NORTHMOST) & (np.abs(as_lon) <= 180)
        reverse_is_implausible = (as_lon < south) | (as_lon > north)
        return int(np.count_nonzero(is_plausible & reverse_is_implausible))

    n_swapped = count_plausible_only_as(lon, lat)
    n_rows = int(np.count_nonzero(~np.isnan(lat + lon)))
    if 2 * n_swapped > n_rows:
        return True
    # In Europe and Africa either order is plausible, so worldwide data shows a swap in few rows.
    return n_swapped > max(20, n_rows / 10) and count_plausible_only_as(lat, lon) < n_swapped / 10


def _swapped_error(table: Table, lat: str, lon: str) -> InputError:
    if lat == lon:
        return InputError(
            Message(
                "{table.name}: the points in column {lat!r} look swapped; write POINT (lon lat) "
                "(or pass `columns={as_written}`, if the places really are polar)",
                table=table,
                lat=lat,
                as_written={"lat": lat, "lon": lon},
            )
        )
    return InputError(
        Message(
            "{table.name}: latitude and longitude look swapped; pass `columns={swapped}` "
            "(or `columns={as_written}`, if the places really are polar)",
            table=table,
            swapped={"lat": lon, "lon": lat},
            as_written={"lat": lat},
        )
    )
