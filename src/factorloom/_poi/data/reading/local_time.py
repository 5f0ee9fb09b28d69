"""The one rule that makes a time local, both at a fit and in a query.

A time with no zone is local already. Any other is an instant, which is shown on the clock of the
first of these that is known: the zone that the user chose, the row's offset column, the zone at
the row's coordinates, and the offset that was written with the time.

A wall time is what a clock and a calendar show, counted in seconds since 1970.
"""

import math
import time
from typing import Any

import numpy as np
import polars as pl

from factorloom._runtime.wording import Message
from factorloom._tables import Times, number_of, text_of, time_of
from factorloom._tables.dates import WEEKDAYS, clock_seconds
from factorloom._tables.zones import offset_at, offsets_at, zone_named, zone_seconds
from factorloom.errors import InputError

DAY = 86_400
HOUR_FORM = "an hour from 0 to 23, nor a time of day such as 19:30"

_HOUR = 3600
_THURSDAY = 3  # The weekday of 1 January 1970.
_MAX_OFFSET_HOURS = 14
_OFFSET_STEP = 900  # Every zone is a whole number of quarter hours from UTC.
_ROUNDING_ERROR = 1e-6


def check_timezone(timezone: str) -> str:
    """Return `auto`, or the proper spelling of a zone's name."""
    name = str(timezone).strip()
    if name.lower() == "auto":
        return "auto"
    zone = zone_named(name)
    if zone is None:
        raise InputError(
            Message(
                "unknown `timezone` {name!r}; give auto, UTC or a name such as America/New_York",
                name=timezone,
            )
        )
    return zone


def zone_at(lat: float, lon: float) -> str | None:
    """Return the time zone at a position, or None if the position is NaN."""
    from tzfpy import get_tz

    if math.isnan(lat + lon):
        return None
    return get_tz(lon, lat) or None


def zones_at(coordinates: np.ndarray) -> pl.Series:
    lats, lons = coordinates.T.tolist()
    return pl.Series(list(map(zone_at, lats, lons)), dtype=pl.String)


def zone_of_offset(text: str) -> str | None:
    """Return the zone for a cell of an offset column: a name, `+05:30`, or a number."""
    number = number_of(text.replace(",", "."))
    is_signed_four_digits = len(text) == 5 and text[0] in "+-" and text[1:].isdigit()
    if number is None or (is_signed_four_digits and abs(number) <= 100 * _MAX_OFFSET_HOURS):
        seconds = zone_seconds(text)
        if math.isnan(seconds):
            return zone_named(text)
    else:
        seconds = _offset_in_seconds(number)
    if abs(seconds) > _MAX_OFFSET_HOURS * _HOUR or seconds % _OFFSET_STEP:
        return None
    return fixed_zone(seconds)


def fixed_zone(seconds: float) -> str:
    """Return the name of a zone that never changes its clocks, such as `-05:00`."""
    sign = "-" if seconds < 0 else "+"
    hours, minutes = divmod(int(abs(seconds)) // 60, 60)
    return f"{sign}{hours:02}:{minutes:02}"


def local_seconds(times: Times, zones: pl.Series) -> np.ndarray:
    """Return each wall time in its zone. One with no offset, or with no zone, stays as written."""
    wall = times.wall.copy()
    instants = times.wall - times.offset
    rows = pl.DataFrame({"zone": zones, "row": np.arange(len(wall), dtype=np.uint32)})
    rows_by_zone = rows.filter(~np.isnan(instants)).drop_nulls().group_by("zone").agg("row")
    for zone, row_numbers in zip(rows_by_zone["zone"], rows_by_zone["row"], strict=True):
        in_zone = row_numbers.to_numpy()
        wall[in_zone] = instants[in_zone] + offsets_at(instants[in_zone], zone)
    return wall


def clock_fields(wall: Any) -> tuple[Any, Any]:
    """Return the minute of the day and the weekday of one wall time, or of an array of them."""
    minute = wall % DAY // 60
    weekday = (wall // DAY + _THURSDAY) % 7
    return minute, weekday


def local_wall(
    wall: float, offset: float, timezone: str, zone: str | None, *, own_zone: bool = False
) -> float:
    """Return one time on its local clock.

    Args:
        wall: The time as it was written.
        offset: The lead over UTC that was written with it, or NaN.
        timezone: The model's rule: auto, or a zone for all.
        zone: The zone in which it happens, if that is known.
        own_zone: Whether that zone came with the time, and not from the training data.
    """
    if timezone != "auto":
        zone = timezone
    elif zone and offset and zone[0] in "+-" and not own_zone:
        zone = None  # The time's own offset is more up to date than a fixed one from training.
    if not zone or math.isnan(offset):
        return wall
    instant = wall - offset
    return instant + offset_at(instant, zone)


def local_time_of(at: Any, timezone: str, zone: str | None, date_order: str | None = None) -> float:
    """Return `local_wall` of a written time, or of `now`, which may use this computer's zone."""
    if isinstance(at, str) and at.strip().lower() == "now":
        now = math.floor(time.time())
        offset = float(time.localtime(now).tm_gmtoff)
        return local_wall(now + offset, offset, timezone, zone, own_zone=True)
    wall, offset = time_of(at, date_order)
    return local_wall(wall, offset, timezone, zone)


def minute_of(hour: Any) -> int | None:
    """Return the minute of the day for 19, 19.5, `19:30` or `7 pm`, and None for anything else."""
    text = text_of(hour) or ""
    number = number_of(text.replace(",", "."))
    seconds = clock_seconds(text) if number is None else number * _HOUR
    if not 0 <= seconds < DAY - _ROUNDING_ERROR:
        return None
    return int(seconds + _ROUNDING_ERROR) // 60


def weekday_of(day: Any, monday: int = 0) -> int | None:
    """Return 0 to 6 for `Mon` to `Sunday`, or for a number that counts from `monday`; or None."""
    text = (text_of(day) or "").lower().rstrip(".")
    for weekday, name in enumerate(WEEKDAYS):
        if text == str(weekday + monday) or (len(text) > 1 and name.startswith(text)):
            return weekday
    return None


def _offset_in_seconds(number: float) -> float:
    """The size of an offset shows whether it is in hours, minutes or seconds."""
    if abs(number) <= _MAX_OFFSET_HOURS:
        return number * _HOUR
    if abs(number) <= 60 * _MAX_OFFSET_HOURS:
        return number * 60
    return number
