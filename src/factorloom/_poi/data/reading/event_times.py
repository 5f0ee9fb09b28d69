"""When each row happened, from whichever of the time, date, hour, weekday and offset columns a table has."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from factorloom._poi.data.reading.local_time import (
    DAY,
    HOUR_FORM,
    clock_fields,
    local_seconds,
    minute_of,
    weekday_of,
    zone_of_offset,
)
from factorloom._poi.data.reading.roles import Roles
from factorloom._runtime.messages import notice, warn
from factorloom._tables import Batch, Table, Times, first_unread, name_key, to_text, to_times
from factorloom._tables.text import redo
from factorloom.errors import InputError

TIME_ROLES = ("time", "date", "hour", "weekday", "offset")


@dataclass(frozen=True)
class EventTimes:
    """The rows' times as written. Without dates, `times.wall` is the time of day."""

    times: Times
    dated: bool
    weekday: np.ndarray | None = None  # From a column of its own; NaN where missing.
    zones: pl.Series | None = None  # From an offset column.
    monday: int = 0  # The number that the weekday column gives to Monday.

    @property
    def zoned(self) -> np.ndarray:
        """Which rows are instants, whose local time depends on a zone."""
        return ~np.isnan(self.times.wall - self.times.offset)

    def filter(self, keep: np.ndarray) -> "EventTimes":
        return EventTimes(
            Times(self.times.wall[keep], self.times.offset[keep]),
            self.dated,
            None if self.weekday is None else self.weekday[keep],
            None if self.zones is None else self.zones.filter(keep),
            self.monday,
        )

    def local(self, timezone: str, zones: pl.Series | None) -> tuple[np.ndarray, np.ndarray | None]:
        """The local minute of the day and weekday, as floats. `zones` are those at the rows' coordinates."""
        return self.fields(self.wall(timezone, zones))

    def fields(self, wall: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        minute, weekday = clock_fields(wall)
        return minute, weekday if self.dated else self.weekday

    def wall(self, timezone: str, zones: pl.Series | None) -> np.ndarray:
        """The seconds on each row's local clock."""
        if timezone != "auto":
            zones = pl.repeat(timezone, len(self.times.wall), eager=True)
        else:
            if zones is not None and (written := np.abs(self.times.offset) > 0).any():
                # A fixed offset was itself taken from some row, so a time's own offset is the better one.
                zones = zones.clone().scatter(
                    (zones.str.contains("^[+-]") & pl.Series(written)).arg_true(), None
                )
            if self.zones is not None:
                zones = self.zones if zones is None else self.zones.fill_null(zones)
        return self.times.wall if zones is None else local_seconds(self.times, zones)

    def instants(self) -> np.ndarray:
        """Seconds since 1970, taking a time with no zone as UTC."""
        return self.times.wall - np.nan_to_num(self.times.offset)


def choose_time_roles(table: Table, roles: Roles, given: Mapping[str, str]) -> Roles:
    """`roles` with only those columns that the time will be read from."""
    roles = dict(roles)
    if given.get("hour") and not given.get("time"):
        roles.pop("time", None)
    if not {"time", "date"} & roles.keys():
        return {role: column for role, column in roles.items() if role != "offset"}
    sample = _sample(table, [roles[role] for role in TIME_ROLES if role in roles])
    if "time" in roles and _are_clocks(sample[roles["time"]]):
        roles["hour"] = roles.pop("time")
    if "date" in roles and "time" not in roles and "hour" not in roles:
        roles["time"] = roles.pop("date")
    unused = (
        ["date", "hour", "weekday"]
        if "time" in roles
        else ["offset", "weekday"]
        if "date" in roles
        else ["offset"]
    )
    if (
        "offset" in roles
        and "offset" not in given
        and not _are_offsets(sample[roles["offset"]], roles["offset"])
    ):
        warn(
            f"{table.name}: column {roles['offset']!r} does not hold time zones or offsets, so it is not used"
        )
        unused.append("offset")
    return {role: column for role, column in roles.items() if role not in unused}


def read_event_times(batch: Batch, roles: Roles, monday: int | None = None) -> EventTimes:
    """The times in the columns that `choose_time_roles` left. `monday` is its number in the training data."""
    if "time" in roles:
        times = to_times(batch, roles["time"])
        if is_named_utc(roles["time"]):
            times = Times(times.wall, np.nan_to_num(times.offset))
        _require_clock(batch, roles["time"], times)
        if "offset" not in roles:
            return EventTimes(times, True)
        form = "an offset from UTC, such as -300 or -05:00, nor a zone's name"
        return EventTimes(
            times, True, zones=_convert(batch, roles["offset"], zone_of_offset, pl.String, form)
        )
    wall = 60 * _convert(batch, roles["hour"], minute_of, pl.Float64, HOUR_FORM).to_numpy()
    no_zone = np.full(len(wall), np.nan)
    if "date" in roles:
        return EventTimes(
            Times(wall + to_times(batch, roles["date"]).wall // DAY * DAY, no_zone), True
        )
    if "weekday" not in roles:
        return EventTimes(Times(wall, no_zone), False)
    days = set(to_text(batch.cells[roles["weekday"]].unique()))
    # A 0 or a 7 shows the numbering. Without either, it is the training data's, or else that of ISO 8601.
    first = (
        0 if "0" in days else 1 if "7" in days else int("1" in days) if monday is None else monday
    )
    if monday is None and days & set("01234567"):
        notice(f"{batch.table.name}: reading weekday {first} as Monday")
    form = f"a weekday: give its English name, or {first} for Monday to {first + 6} for Sunday"
    weekday = _convert(
        batch, roles["weekday"], lambda day: weekday_of(day, first), pl.Float64, form
    )
    return EventTimes(Times(wall, no_zone), False, weekday.to_numpy(), monday=first)


def is_named_utc(column: str) -> bool:
    return any(mark in name_key(column) for mark in ("utc", "gmt"))


def _convert(
    batch: Batch, column: str, convert: Callable[[str], Any], dtype: Any, form: str
) -> pl.Series:
    text = to_text(batch.cells[column])
    values = redo(
        pl.repeat(None, len(text), dtype=dtype, eager=True), text, text.is_not_null(), convert
    )
    if (row := first_unread(text, values.is_null())) is not None:
        raise batch.refuse(row, column, f"is not {form}")
    return values


def _sample(table: Table, columns: list[str]) -> dict[str, list[str]]:
    """The first distinct values of some columns."""
    first = next(table.batches(columns), None)
    return {
        column: to_text(first.cells[column].head(1000)).drop_nulls().unique().to_list()
        if first
        else []
        for column in columns
    }


def _are_clocks(cells: list[str]) -> bool:
    return 2 * sum(
        minute_of(cell) is not None and not cell.isdigit() and "." not in cell for cell in cells
    ) > len(cells)


def _are_offsets(cells: list[str], column: str) -> bool:
    if name_key(column) == "zone" and any(
        cell.isdecimal() and 0 < len(cell) < 3 and cell not in ("0", "60") for cell in cells
    ):
        return False  # Numbered districts.
    return 2 * sum(zone_of_offset(cell) is not None for cell in cells) > len(cells)


def _require_clock(batch: Batch, column: str, times: Times) -> None:
    """Refuse a column of bare dates, which would put everything at midnight."""
    known = ~np.isnan(times.wall)
    if (
        not known.any()
        or (times.wall[known] % DAY).any()
        or not np.isnan(times.offset[known]).all()
    ):
        return
    if not to_text(batch.cells[column].filter(known)).str.contains(":", literal=True).any():
        raise InputError(
            f"{batch.table.name}: column {column!r} holds dates with no time of day; "
            f"name both, with `columns={{'date': {column!r}, 'hour': 'NAME'}}`"
        )
