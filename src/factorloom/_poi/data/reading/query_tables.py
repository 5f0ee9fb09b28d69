"""Read the tables that are put to a fitted model: queries, test check-ins and a history."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from factorloom._poi.data.reading.coordinates import false_positions, read_coordinates
from factorloom._poi.data.reading.event_times import TIME_ROLES, choose_time_roles, read_event_times
from factorloom._poi.data.reading.fit_columns import open_later_table
from factorloom._poi.data.reading.roles import CHECKIN_TABLE, PLACE_LIST, checked_place_columns
from factorloom._poi.data.visits import Visits
from factorloom._recommend.reading.cells import required_ids
from factorloom._runtime.messages import warn
from factorloom._tables import Batch, ReadOptions
from factorloom._tables.roles import ColumnRoles, missing_role

# Takes the rows' ids and positions, and returns the time zone in which each row happens.
ZoneFinder = Callable[[pl.DataFrame], pl.Series | None]


def read_rows(
    source: Any,
    needs: Sequence[str],
    *,
    fit: Visits,
    zones: ZoneFinder,
    positions: bool = False,
    columns: Mapping[str, str | None] | None = None,
    options: ReadOptions = ReadOptions(),  # noqa: B008
) -> pl.DataFrame:
    """Read every row of a table, in order and in local time.

    `needs` holds any of user, place and time. A row that lacks one of those is refused.

    Returns:
        The columns `user` and `place`, if they are needed. With `positions`, `lat` and `lon`,
        which are NaN where unknown. Then the local `minute` and `weekday`, which are null where
        unknown, and the local wall `time`, which is NaN with no date.
    """
    given = checked_place_columns(columns)
    schema = CHECKIN_TABLE if "user" in needs else PLACE_LIST
    table, roles, _ = open_later_table(schema, source, options, given, fit, for_update=False)
    roles = choose_time_roles(table, roles, given)
    wanted = {*needs, *TIME_ROLES}
    if positions:
        wanted |= {"lat", "lon"}
    roles = {role: column for role, column in roles.items() if role in wanted}
    id_roles = [role for role in needs if role != "time"]
    for role in id_roles:
        if role not in roles:
            raise missing_role(table, role)
    if "time" in needs and "time" not in roles and "hour" not in roles:
        raise missing_role(table, "time", advice=" or hour=NAME")

    batch = table.read(list(roles.values()) or table.columns[:1])
    ids = [required_ids(batch, roles[role]).alias(role) for role in id_roles]
    rows = pl.DataFrame(ids or None, height=batch.cells.height)
    if positions:
        lat, lon = _read_true_positions(batch, roles, given).T
        rows = rows.with_columns(lat=lat, lon=lon)
    return rows.with_columns(_local_times(batch, roles, needs, fit, lambda: zones(rows)))


def _local_times(
    batch: Batch,
    roles: ColumnRoles,
    needs: Sequence[str],
    fit: Visits,
    find_zones: Callable[[], pl.Series | None],
) -> list[pl.Series]:
    """Return the columns `minute`, `weekday` and `time`."""
    minute = weekday = time = np.full(batch.cells.height, np.nan)
    clock_column = roles.get("time") or roles.get("hour")
    if clock_column:
        event_times = read_event_times(batch, roles, fit.monday)
        is_missing = np.isnan(event_times.times.wall)
        if "time" in needs and is_missing.any():
            raise batch.refuse(int(is_missing.argmax()), clock_column, "needs a value")
        needs_zones = fit.timezone == "auto" and event_times.zoned.any()
        wall = event_times.wall(fit.timezone, find_zones() if needs_zones else None)
        minute, known_weekday = event_times.minute_and_weekday(wall)
        if known_weekday is not None:
            weekday = known_weekday
        if event_times.dated:
            time = wall
    return [
        pl.Series("minute", minute, nan_to_null=True).cast(pl.Int16),
        pl.Series("weekday", weekday, nan_to_null=True).cast(pl.Int8),
        pl.Series("time", time),
    ]


def _read_true_positions(batch: Batch, roles: ColumnRoles, given: ColumnRoles) -> np.ndarray:
    coordinates = read_coordinates(batch, roles, given)
    if coordinates is None:
        return np.full((batch.cells.height, 2), np.nan)
    for reason, is_false in false_positions(coordinates).items():
        if is_false.any():
            warn(
                f"{batch.table.name}: ignored {is_false.sum():,} position(s) {reason}, "
                f"the first at {batch.where(int(is_false.argmax()))}"
            )
            coordinates[is_false] = np.nan
    return coordinates
