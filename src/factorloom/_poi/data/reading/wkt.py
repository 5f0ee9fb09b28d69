"""Positions held in one column. WKT points are read, and other forms are only pointed out."""

import re
from collections.abc import Collection, Mapping

import numpy as np
import polars as pl

from factorloom._runtime.messages import notice, warn
from factorloom._runtime.wording import Message
from factorloom._tables import Batch, Table, first_invalid_row, name_key, to_text
from factorloom._tables.roles import first_cells, unused_columns

_NUMBER = r"[+-]?[0-9]*\.?[0-9]+(?:e[+-]?[0-9]+)?"
_POINT = (
    r"(?i)^(?:SRID=4326;)?POINT ?Z?M? ?"
    rf"\( *(?P<lon>{_NUMBER}) +(?P<lat>{_NUMBER})(?: +{_NUMBER}){{0,2}} *\)$"
)
_OTHER_POSITION = (
    r"(?i)^(?:SRID=[0-9]+;)?(?:MULTI)?(?:POINT|POLYGON|LINESTRING)[ ZM]*\("  # Any WKT.
    r"|\"coordinates\""  # GeoJSON.
    r"|^0101000020|^0101000000"  # WKB.
    r"|^[(\[]? *-?[0-9]{1,3}\.[0-9]{3,}[,;| ]+-?[0-9]{1,3}\.[0-9]{3,} *[)\]]?$"  # Two numbers.
)
_POSITION_NAME = re.compile(
    r"(the)?geom(etry)?|wk[tb]|geo(hash|point|location)?|gps|(gps|geo|coord|pos)?[xy]"
    r"|easting|northing|.*coord(inate)?s?|(gps|geo|start|end|checkin)?\.?(lat|lon|lng)"
    r"|latl(on|ng|ong)|l(on|ng)lat|.*(latitude|longitude).*"
)
_SAMPLE_CELLS = 200


def point_column(table: Table, used: Collection[str]) -> str | None:
    """Return the unused column that holds WKT points in degrees, if exactly one does."""
    found = []
    for texts in _sample_unused(table, used):
        lat, lon = _degrees(texts)
        n_points = np.count_nonzero((np.abs(lat) <= 90) & (np.abs(lon) <= 180))
        if 2 * n_points > len(texts):
            found.append(texts.name)
    return found[0] if len(found) == 1 else None


def read_points(batch: Batch, column: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the latitude and the longitude of each cell, or NaN for an empty one."""
    texts = to_text(batch.cells.get_column(column))
    lat, lon = _degrees(texts)
    has_failed = pl.Series(np.isnan(lat)) & (texts.str.to_uppercase() != "POINT EMPTY")
    row = first_invalid_row(texts, has_failed)
    if row is not None:
        raise batch.refuse(row, column, "is not a position like POINT (-73.99 40.73)")
    return lat, lon


def report_unused_positions(
    table: Table, roles: Mapping[str, str], given: Mapping[str, str]
) -> None:
    """Point out unused columns of positions. It is a warning if the table is left with none."""
    unused = unused_columns(table, roles.values())
    columns = {column for column in unused if _POSITION_NAME.fullmatch(name_key(column))}
    for texts in _sample_unused(table, roles.values()):
        if 2 * texts.str.contains(_OTHER_POSITION).sum() > len(texts):
            columns.add(texts.name)

    report = notice if "lat" in roles or "lat" in given else warn
    advice = Message(
        "`columns={'lat': 'NAME', 'lon': 'NAME'}` takes two columns of degrees, "
        "or twice the same one of POINT (lon lat)"
    )
    for column in sorted(columns):
        report(f"{table.name}: column {column!r} looks like a position, but is not used. " + advice)


def _degrees(texts: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    lon, lat = texts.str.extract_groups(_POINT).struct.unnest().cast(pl.Float64)
    return lat.to_numpy(writable=True), lon.to_numpy(writable=True)


def _sample_unused(table: Table, used: Collection[str]) -> list[pl.Series]:
    """Return the first cells, as text, of each column that has no role."""
    columns = unused_columns(table, used)
    if not columns:
        return []
    sample = first_cells(table, columns)
    return [to_text(cells.drop_nulls().head(_SAMPLE_CELLS)).drop_nulls() for cells in sample]
