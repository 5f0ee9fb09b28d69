"""Read when each row happened, from a table's time, date, hour, weekday and offset columns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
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
from factorloom._runtime.messages import notice, warn
from factorloom._runtime.wording import Message
from factorloom._tables import Batch, Table, Times, first_invalid_row, name_key, to_text, to_times
from factorloom._tables.roles import ColumnRoles, first_cells
from factorloom._tables.text import convert_rows
from factorloom.errors import InputError

TIME_ROLES = ("time", "date", "hour", "weekday", "offset")

_SAMPLE_ROWS = 1000
_OFFSET_FORM = "an offset from UTC, such as -300 or -05:00, nor a zone's name"


@dataclass(frozen=True)
class EventTimes:
    """The rows' times, as they were written.

    Attributes:
        times: If the rows are not `dated`, the wall time is only the time of day.
        weekday: The values of a weekday column, with NaN where one is missing.
        zones: The values of an offset column.
        monday: The number that the weekday column gives to Monday.
    """

    times: Times
    dated: bool
    weekday: np.ndarray | None = None
    zones: pl.Series | None = None
    monday: int = 0

    @property
    def zoned(self) -> np.ndarray:
        """Whether each row is an instant, whose local time depends on a zone."""
        return ~np.isnan(self.times.wall - self.times.offset)

    def filter(self, keep: np.ndarray) -> "EventTimes":
        return replace(
            self,
            times=Times(self.times.wall[keep], self.times.offset[keep]),
            weekday=None if self.weekday is None else self.weekday[keep],
            zones=None if self.zones is None else self.zones.filter(keep),
        )

    def instants(self) -> np.ndarray:
        """Return seconds since 1970. A time with no zone is taken to be in UTC."""
        return self.times.wall - np.nan_to_num(self.times.offset)

    def wall(self, timezone: str, place_zones: pl.Series | None) -> np.ndarray:
        """Return each row's local wall time. `place_zones` has the zone of each row's place."""
        if timezone == "auto":
            zones = self._own_zones_or(place_zones)
        else:
            zones = pl.repeat(timezone, len(self.times.wall), eager=True)
        return self.times.wall if zones is None else local_seconds(self.times, zones)

    def minute_and_weekday(self, wall: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the minute of the day and the weekday of these local wall times, as floats."""
        minute, weekday = clock_fields(wall)
        return minute, weekday if self.dated else self.weekday

    def _own_zones_or(self, place_zones: pl.Series | None) -> pl.Series | None:
        if place_zones is None:
            return self.zones
        has_own_offset = np.abs(self.times.offset) > 0
        if has_own_offset.any():
            # A place's fixed offset came from some other row, so the time's own offset is better.
            is_overruled = place_zones.str.contains("^[+-]") & pl.Series(has_own_offset)
            place_zones = place_zones.clone().scatter(is_overruled.arg_true(), None)
        return place_zones if self.zones is None else self.zones.fill_null(place_zones)


def choose_time_roles(table: Table, roles: ColumnRoles, given: Mapping[str, str]) -> ColumnRoles:
    """Keep one way to tell the time: a time and an offset, a date and an hour, or an hour alone.

    An hour with no date may have a weekday.
    """
    roles = dict(roles)
    if given.get("hour") and not given.get("time"):
        roles.pop("time", None)
    if "time" not in roles and "date" not in roles:
        roles.pop("offset", None)
        return roles

    sample = _sample(table, [roles[role] for role in TIME_ROLES if role in roles])
    if "time" in roles and _are_clocks(sample[roles["time"]]):
        roles["hour"] = roles.pop("time")
    if "date" in roles and "time" not in roles and "hour" not in roles:
        roles["time"] = roles.pop("date")
    if "offset" in roles and "offset" not in given:
        column = roles["offset"]
        if not _are_offsets(sample[column], column):
            warn(
                f"{table.name}: column {column!r} does not hold time zones or offsets, "
                "so it is not used"
            )
            del roles["offset"]

    if "time" in roles:
        unused = ["date", "hour", "weekday"]
    elif "date" in roles:
        unused = ["offset", "weekday"]
    else:
        unused = ["offset"]
    return {role: column for role, column in roles.items() if role not in unused}


def read_event_times(batch: Batch, roles: ColumnRoles, fit_monday: int | None = None) -> EventTimes:
    """Read the columns that `choose_time_roles` kept. `fit_monday` is the fit's `monday`."""
    if "time" in roles:
        return _read_timestamps(batch, roles)
    minutes = _convert(batch, roles["hour"], minute_of, pl.Float64, HOUR_FORM)
    time_of_day = 60 * minutes.to_numpy()
    no_offsets = np.full(len(time_of_day), np.nan)
    if "date" in roles:
        midnight = to_times(batch, roles["date"]).wall // DAY * DAY
        return EventTimes(Times(midnight + time_of_day, no_offsets), dated=True)
    times = Times(time_of_day, no_offsets)
    if "weekday" not in roles:
        return EventTimes(times, dated=False)

    monday = _number_of_monday(batch, roles["weekday"], fit_monday)
    form = f"a weekday: give its English name, or {monday} for Monday to {monday + 6} for Sunday"
    days = _convert(batch, roles["weekday"], lambda day: weekday_of(day, monday), pl.Float64, form)
    return EventTimes(times, dated=False, weekday=days.to_numpy(), monday=monday)


def is_named_utc(column: str) -> bool:
    key = name_key(column)
    return "utc" in key or "gmt" in key


def _read_timestamps(batch: Batch, roles: ColumnRoles) -> EventTimes:
    times = to_times(batch, roles["time"])
    if is_named_utc(roles["time"]):
        times = Times(times.wall, np.nan_to_num(times.offset))
    _require_clock(batch, roles["time"], times)
    zones = None
    if "offset" in roles:
        zones = _convert(batch, roles["offset"], zone_of_offset, pl.String, _OFFSET_FORM)
    return EventTimes(times, dated=True, zones=zones)


def _number_of_monday(batch: Batch, column: str, fit_monday: int | None) -> int:
    """A 0 or a 7 shows the numbering. Otherwise it is the fit's, or else that of ISO 8601."""
    days = set(to_text(batch.cells[column].unique()))
    if "0" in days:
        monday = 0
    elif "7" in days:
        monday = 1
    elif fit_monday is not None:
        monday = fit_monday
    else:
        monday = 1 if "1" in days else 0
    if fit_monday is None and not days.isdisjoint("01234567"):
        notice(f"{batch.table.name}: reading weekday {monday} as Monday")
    return monday


def _convert(
    batch: Batch, column: str, convert: Callable[[str], Any], dtype: Any, form: str
) -> pl.Series:
    """Convert each distinct cell, and refuse one that is not in the `form` that is described."""
    texts = to_text(batch.cells[column])
    nulls = pl.repeat(None, len(texts), dtype=dtype, eager=True)
    values = convert_rows(nulls, texts, texts.is_not_null(), convert)
    row = first_invalid_row(texts, values.is_null())
    if row is not None:
        raise batch.refuse(row, column, f"is not {form}")
    return values


def _sample(table: Table, columns: list[str]) -> dict[str, list[str]]:
    """Return the distinct values in the first rows of each column."""
    sample = first_cells(table, columns).head(_SAMPLE_ROWS)
    return {cells.name: to_text(cells).drop_nulls().unique().to_list() for cells in sample}


def _are_clocks(cells: list[str]) -> bool:
    """Return whether most cells are times of day such as `19:30`, and not bare numbers."""
    not_numbers = [cell for cell in cells if not cell.isdigit() and "." not in cell]
    n_clocks = sum(minute_of(cell) is not None for cell in not_numbers)
    return 2 * n_clocks > len(cells)


def _are_offsets(cells: list[str], column: str) -> bool:
    small_numbers = {cell for cell in cells if cell.isdecimal() and len(cell) < 3}
    are_numbered_districts = name_key(column) == "zone" and bool(small_numbers - {"0", "60"})
    if are_numbered_districts:
        return False
    n_offsets = sum(zone_of_offset(cell) is not None for cell in cells)
    return 2 * n_offsets > len(cells)


def _require_clock(batch: Batch, column: str, times: Times) -> None:
    """Refuse a column of bare dates, which would put every check-in at midnight."""
    is_known = ~np.isnan(times.wall)
    if not is_known.any() or (times.wall[is_known] % DAY).any():
        return
    if not np.isnan(times.offset[is_known]).all():
        return
    if to_text(batch.cells[column].filter(is_known)).str.contains(":", literal=True).any():
        return
    example = {"date": column, "hour": "NAME"}
    raise InputError(
        Message(
            "{table.name}: column {column!r} holds dates with no time of day; "
            "name both, with `columns={example}`",
            table=batch.table,
            column=column,
            example=example,
        )
    )
