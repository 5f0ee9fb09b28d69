"""Tables that are put to a fitted model: queries, test check-ins and a newcomer's history."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from factorloom._poi.data.reading.coordinates import false_positions, read_coordinates
from factorloom._poi.data.reading.event_times import TIME_ROLES, choose_time_roles, read_event_times
from factorloom._poi.data.reading.fit_columns import later_roles
from factorloom._poi.data.reading.roles import (
    Roles,
    checked_columns,
    missing_role,
    open_events,
    open_place_list,
    require_given,
)
from factorloom._poi.data.visits import Visits
from factorloom._runtime.messages import warn
from factorloom._tables import Batch, ReadOptions, to_text


def read_rows(
    source: Any,
    needs: Sequence[str],
    *,
    fit: Visits,
    zones: Callable[[pl.DataFrame], pl.Series | None],
    positions: bool = False,
    columns: Mapping[str, str | None] | None = None,
    options: ReadOptions = ReadOptions(),  # noqa: B008
) -> pl.DataFrame:
    """Every row, in order, with those of `user` and `place` that are needed, and the local `minute` and `weekday`.

    `time` is the local clock and calendar in seconds since 1970, or NaN without a date.

    `needs` holds any of user, place and time; a row that lacks one is refused. Where the table has no time or no
    weekday, they are null. `zones` is given the ids and positions, and returns the zone that each row happens in.
    With `positions`, there are `lat` and `lon` too, which are NaN where the table has none.
    """
    given = checked_columns(columns)
    table, roles = (open_events if "user" in needs else open_place_list)(source, options, given)
    require_given(table, roles, given)
    roles = later_roles(table, roles, given, fit, is_update=False)
    roles = choose_time_roles(table, roles, given)
    wanted = {*needs, *TIME_ROLES, *(("lat", "lon") if positions else ())}
    roles = {role: column for role, column in roles.items() if role in wanted}
    clock = roles.get("time") or roles.get("hour")
    for role in needs:
        if not (clock if role == "time" else role in roles):
            raise missing_role(table, role, " or hour=NAME" * (role == "time"))
    batch = table.read(list(dict.fromkeys(roles.values())))
    rows = pl.DataFrame([_ids(batch, roles[role]).alias(role) for role in needs if role != "time"])
    if positions:
        lat, lon = _positions(batch, roles, given).T
        rows = rows.with_columns(lat=lat, lon=lon)
    minute = weekday = time = np.full(batch.cells.height, np.nan)
    if clock:
        event_times = read_event_times(batch, roles, fit.monday)
        if "time" in needs:
            _refuse_gaps(batch, clock, np.isnan(event_times.times.wall))
        needs_zones = fit.timezone == "auto" and event_times.zoned.any()
        wall = event_times.wall(fit.timezone, zones(rows) if needs_zones else None)
        minute, days = event_times.fields(wall)
        weekday, time = weekday if days is None else days, wall if event_times.dated else time
    return rows.with_columns(
        pl.Series("minute", minute, nan_to_null=True).cast(pl.Int16),
        pl.Series("weekday", weekday, nan_to_null=True).cast(pl.Int8),
        pl.Series("time", time),
    )


def _positions(batch: Batch, roles: Roles, given: Roles) -> np.ndarray:
    coordinates = read_coordinates(batch, roles, given)
    if coordinates is None:
        return np.full((batch.cells.height, 2), np.nan)
    for reason, rows in false_positions(coordinates).items():
        if rows.any():
            first = batch.where(int(rows.argmax()))
            warn(
                f"{batch.table.name}: ignored {np.count_nonzero(rows):,} position(s) {reason}, the first at {first}"
            )
            coordinates[rows] = np.nan
    return coordinates


def _ids(batch: Batch, column: str) -> pl.Series:
    ids = to_text(batch.cells[column], batch.decimal)
    _refuse_gaps(batch, column, ids.is_null().to_numpy())
    return ids


def _refuse_gaps(batch: Batch, column: str, missing: np.ndarray) -> None:
    if missing.any():
        raise batch.refuse(int(missing.argmax()), column, "needs a value")
