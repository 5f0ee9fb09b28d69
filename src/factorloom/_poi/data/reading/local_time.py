"""The one rule that makes a time local, at fit and at query.

A time with no zone is local already. Any other is an instant, shown on the clock of the first of these that is known:
the zone that the user chose, the row's own offset column, the zone at its coordinates, the offset written with it.
"""

import math
import time
from typing import Any

import numpy as np
import polars as pl

from factorloom._tables import Times, number_of, text_of, time_of
from factorloom._tables.times import WEEKDAYS, clock_seconds
from factorloom._tables.zones import offset_at, offsets_at, zone_named, zone_seconds
from factorloom.errors import InputError

DAY = 86_400
HOUR_FORM = "an hour from 0 to 23, nor a time of day such as 19:30"
_THURSDAY = 3  # 1 January 1970.
_LARGEST_OFFSET_HOURS = 14


def check_timezone(timezone: str) -> str:
    """`auto`, or the proper spelling of a zone's name."""
    if (name := str(timezone).strip()).lower() == "auto":
        return "auto"
    if (zone := zone_named(name)) is None:
        raise InputError(
            f"unknown `timezone` {timezone!r}; give auto, UTC or a name such as America/New_York"
        )
    return zone


def zone_at(lat: float, lon: float) -> str | None:
    """The time zone at a position; None if it is NaN."""
    from tzfpy import get_tz

    return None if math.isnan(lat + lon) else get_tz(lon, lat) or None


def zones_at(coordinates: np.ndarray) -> pl.Series:
    return pl.Series(list(map(zone_at, *coordinates.T.tolist())), dtype=pl.String)


def zone_of_offset(text: str) -> str | None:
    """The zone for a cell of an offset column: a name, `+05:30`, or hours, minutes or seconds, told apart by size."""
    number = number_of(text.replace(",", "."))
    if number is None or (
        len(text) == 5 and text[0] in "+-" and text[1:].isdigit() and abs(number) <= 1400
    ):
        seconds = zone_seconds(text)
        if math.isnan(seconds):
            return zone_named(text)
    else:
        unit = (
            3600
            if abs(number) <= _LARGEST_OFFSET_HOURS
            else 60
            if abs(number) <= 60 * _LARGEST_OFFSET_HOURS
            else 1
        )
        seconds = number * unit
    return (
        fixed_zone(seconds)
        if abs(seconds) <= 3600 * _LARGEST_OFFSET_HOURS and seconds % 900 == 0
        else None
    )


def fixed_zone(seconds: float) -> str:
    """A zone such as `-05:00`, which never changes its clocks."""
    return "{}{:02}:{:02}".format("-" if seconds < 0 else "+", *divmod(int(abs(seconds)) // 60, 60))


def local_seconds(times: Times, zones: pl.Series) -> np.ndarray:
    """Each time on the wall clock of its zone. It stays as written if it has no offset, or its zone is null."""
    wall = times.wall.copy()
    instants = times.wall - times.offset
    rows = pl.DataFrame({"zone": zones, "row": np.arange(len(wall), dtype=np.uint32)}).filter(
        ~np.isnan(instants)
    )
    groups = rows.drop_nulls().group_by("zone").agg("row")
    for zone, members in zip(groups["zone"], groups["row"], strict=True):
        chosen = members.to_numpy()
        wall[chosen] = instants[chosen] + offsets_at(instants[chosen], zone)
    return wall


def clock_fields(wall: Any) -> tuple[Any, Any]:
    """The minute of the day and the weekday of wall-clock seconds."""
    return wall % DAY // 60, (wall // DAY + _THURSDAY) % 7


def local_wall(
    wall: float, offset: float, timezone: str, zone: str | None, *, own_zone: bool = False
) -> float:
    """One time on its local clock. `zone` is where it happens, if that is known; `own_zone` if its row gave that."""
    if timezone != "auto":
        zone = timezone
    elif zone and offset and zone[0] in "+-" and not own_zone:
        zone = None  # The time's own offset is fresher than a fixed one from training.
    return (
        wall + offset_at(wall - offset, zone) - offset if zone and not math.isnan(offset) else wall
    )


def local_time_of(at: Any, timezone: str, zone: str | None, date_order: str | None = None) -> float:
    """`local_wall` for a time as it is written, or for `now`, which is on this computer's clock if no zone is known."""
    if isinstance(at, str) and at.strip().lower() == "now":
        offset = float(time.localtime(now := math.floor(time.time())).tm_gmtoff)
        return local_wall(now + offset, offset, timezone, zone, own_zone=True)
    return local_wall(*time_of(at, date_order), timezone, zone)


def minute_of(hour: Any) -> int | None:
    """The minute of the day for 19, 19.5, `19:30` or `7 pm`; None for anything else."""
    text = text_of(hour) or ""
    number = number_of(text.replace(",", "."))
    seconds = clock_seconds(text) if number is None else number * 3600
    return int(seconds + 1e-6) // 60 if 0 <= seconds < DAY - 1e-6 else None


def weekday_of(day: Any, monday: int = 0) -> int | None:
    """0 to 6 for `Mon` to `Sunday`, or for a number that counts from `monday`; None for anything else."""
    text = (text_of(day) or "").lower().rstrip(".")
    for at, name in enumerate(WEEKDAYS):
        if text == str(at + monday) or (len(text) > 1 and name.startswith(text)):
            return at
    return None
