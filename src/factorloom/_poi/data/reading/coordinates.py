"""Coordinates: reading them, telling the false ones, and binning them."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from factorloom._poi.data.reading.roles import Roles, missing_role
from factorloom._poi.data.reading.wkt import read_points
from factorloom._runtime.messages import warn
from factorloom._tables import Batch, to_numbers
from factorloom.errors import InputError

# Hardly anyone checks in beyond these latitudes.
_SOUTHMOST, _NORTHMOST = -60, 84


def read_coordinates(batch: Batch, roles: Roles, given: Mapping[str, str]) -> np.ndarray | None:
    """Rows × (lat, lon), NaN where either is missing; None if the table has no coordinates."""
    if "lat" not in roles and "lon" not in roles:
        return None
    for role in ("lat", "lon"):
        if role not in roles:
            raise missing_role(batch.table, role)
    one_column = roles["lat"] == roles["lon"]
    lat, lon = (
        read_points(batch, roles["lat"])
        if one_column
        else (to_numbers(batch, roles[at]) for at in ("lat", "lon"))
    )
    if _look_swapped(lat, lon, polar_allowed="lat" in given):
        if one_column:
            raise InputError(
                f"{batch.table.name}: the points in column {roles['lat']!r} look swapped; write POINT (lon lat) (or "
                f"pass `columns={{'lat': {roles['lat']!r}, 'lon': {roles['lat']!r}}}`, if the places really are polar)"
            )
        raise InputError(
            f"{batch.table.name}: latitude and longitude look swapped; pass "
            f"`columns={{'lat': {roles['lon']!r}, 'lon': {roles['lat']!r}}}` "
            f"(or `columns={{'lat': {roles['lat']!r}}}`, if the places really are polar)"
        )
    if (halves := np.flatnonzero(np.isnan(lat) != np.isnan(lon))).size:
        warn(
            f"Ignored {len(halves):,} position(s) with only one coordinate, the first at {batch.where(halves[0])}"
        )
    coordinates = np.column_stack([lat, lon])
    coordinates[np.isnan(lat + lon)] = np.nan
    return coordinates


def false_positions(coordinates: np.ndarray) -> dict[str, np.ndarray]:
    """The rows whose coordinates cannot be true, by reason."""
    lat, lon = coordinates.T
    return {
        "at 0,0": (lat == 0) & (lon == 0),
        "out of range": (np.abs(lat) > 90) | (np.abs(lon) > 180),
    }


def h3_cells(coordinates: np.ndarray, resolution: int) -> pl.Series:
    """The H3 hexagon that holds each position."""
    from h3 import latlng_to_cell

    lats, lons = coordinates.T.tolist()
    return pl.Series(
        [latlng_to_cell(*spot, resolution) for spot in zip(lats, lons, strict=True)],
        dtype=pl.String,
    )


def _look_swapped(lat: np.ndarray, lon: np.ndarray, polar_allowed: bool) -> bool:
    south, north = (-90, 90) if polar_allowed else (_SOUTHMOST, _NORTHMOST)

    def only_right_as(first: np.ndarray, second: np.ndarray) -> int:
        plausible = (first >= _SOUTHMOST) & (first <= _NORTHMOST) & (np.abs(second) <= 180)
        return int(np.count_nonzero(plausible & ((second < south) | (second > north))))

    swapped, rows = only_right_as(lon, lat), int(np.count_nonzero(~np.isnan(lat + lon)))
    # In Europe and Africa either order is plausible, so worldwide data shows a swap in only some rows.
    return 2 * swapped > rows or (
        swapped > max(20, rows / 10) and only_right_as(lat, lon) < swapped / 10
    )
