"""Positions held in one column: WKT points, which are read, and other forms, which are only pointed out."""

import re
from collections.abc import Collection, Mapping

import numpy as np
import polars as pl

from factorloom._runtime.messages import notice, warn
from factorloom._tables import Batch, Table, first_unread, name_key, to_text

_NUMBER = r"[+-]?[0-9]*\.?[0-9]+(?:e[+-]?[0-9]+)?"
_POINT = rf"(?i)^(?:SRID=4326;)?POINT ?Z?M? ?\( *(?P<lon>{_NUMBER}) +(?P<lat>{_NUMBER})(?: +{_NUMBER}){{0,2}} *\)$"
_OTHER_FORMS = (
    r"(?i)^(?:SRID=[0-9]+;)?(?:MULTI)?(?:POINT|POLYGON|LINESTRING)[ ZM]*\(|\"coordinates\"|^0101000020|^0101000000"
    r"|^[(\[]? *-?[0-9]{1,3}\.[0-9]{3,}[,;| ]+-?[0-9]{1,3}\.[0-9]{3,} *[)\]]?$"
)
_NAME = re.compile(
    r"(the)?geom(etry)?|wk[tb]|geo(hash|point|location)?|gps|(gps|geo|coord|pos)?[xy]|easting|northing|.*coord(inate)?s?"
    r"|(gps|geo|start|end|checkin)?\.?(lat|lon|lng)|latl(on|ng|ong)|l(on|ng)lat|.*(latitude|longitude).*"
)
_SAMPLE = 200


def point_column(table: Table, used: Collection[str]) -> str | None:
    """The one free column that holds WKT points in degrees, if there is just one."""
    found = []
    for cells in _samples(table, used):
        lat, lon = _degrees(cells)
        if 2 * np.count_nonzero((np.abs(lat) <= 90) & (np.abs(lon) <= 180)) > len(cells):
            found.append(cells.name)
    return found[0] if len(found) == 1 else None


def read_points(batch: Batch, column: str) -> tuple[np.ndarray, np.ndarray]:
    """The latitude and longitude of each cell, or NaN for an empty one."""
    text = to_text(batch.cells.get_column(column))
    lat, lon = _degrees(text)
    if (
        row := first_unread(
            text, pl.Series(np.isnan(lat)) & (text.str.to_uppercase() != "POINT EMPTY")
        )
    ) is not None:
        raise batch.refuse(row, column, "is not a position like POINT (-73.99 40.73)")
    return lat, lon


def report_unused_positions(
    table: Table, roles: Mapping[str, str], given: Mapping[str, str]
) -> None:
    """It is a warning if the table is left with no positions, and the user did not ask for that."""
    used = roles.values()
    say = notice if "lat" in roles or "lat" in given else warn
    columns = {
        name for name in table.columns if name not in used and _NAME.fullmatch(name_key(name))
    }
    columns |= {
        text.name
        for text in _samples(table, used)
        if 2 * text.str.contains(_OTHER_FORMS).sum() > len(text)
    }
    for column in sorted(columns):
        say(
            f"{table.name}: column {column!r} looks like a position, but is not used. "
            "`columns={'lat': 'NAME', 'lon': 'NAME'}` takes two columns of degrees, "
            "or twice the same one of POINT (lon lat)"
        )


def _degrees(text: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    lon, lat = text.str.extract_groups(_POINT).struct.unnest().cast(pl.Float64)
    return lat.to_numpy(writable=True), lon.to_numpy(writable=True)


def _samples(table: Table, used: Collection[str]) -> list[pl.Series]:
    """The first cells, as text, of each column that has no role."""
    free = [column for column in table.columns if column not in used]
    first = next(table.batches(free), None) if free else None
    return (
        [to_text(series.drop_nulls().head(_SAMPLE)).drop_nulls() for series in first.cells]
        if first
        else []
    )
