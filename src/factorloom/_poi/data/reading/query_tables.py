"""Tables that are put to a fitted model: queries, test check-ins and a newcomer's history."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from factorloom._poi.data.reading.event_times import TIME_ROLES, choose_time_roles, read_event_times
from factorloom._poi.data.reading.roles import (
    checked_columns,
    missing_role,
    open_events,
    open_place_list,
    require_given,
)
from factorloom._tables import Batch, ReadOptions, to_text


def read_rows(
    source: Any,
    needs: Sequence[str],
    *,
    timezone: str,
    zones: Callable[[pl.DataFrame], pl.Series | None],
    monday: int = 0,
    columns: Mapping[str, str] | None = None,
    options: ReadOptions = ReadOptions(),  # noqa: B008
) -> pl.DataFrame:
    """Every row, in order, with those of `user` and `place` that are needed, and the local `minute` and `weekday`.

    `time` is the local clock and calendar in seconds since 1970, or NaN without a date.

    `needs` holds any of user, place and time; a row that lacks one is refused. Where the table has no time or no
    weekday, they are null. `zones` is given the id columns, and returns the zone that each row happens in.
    `monday` is its number in the training data.
    """
    given = checked_columns(columns)
    table, roles = (open_events if "user" in needs else open_place_list)(source, options, given)
    require_given(table, roles, given)
    roles = choose_time_roles(table, roles, given)
    roles = {role: column for role, column in roles.items() if role in needs or role in TIME_ROLES}
    clock = roles.get("time") or roles.get("hour")
    for role in needs:
        if not (clock if role == "time" else role in roles):
            raise missing_role(table, role, " or hour=NAME" * (role == "time"))
    batch = table.read(list(roles.values()))
    rows = pl.DataFrame([_ids(batch, roles[role]).alias(role) for role in needs if role != "time"])
    minute = weekday = time = np.full(batch.cells.height, np.nan)
    if clock:
        event_times = read_event_times(batch, roles, monday)
        if "time" in needs:
            _refuse_gaps(batch, clock, np.isnan(event_times.times.wall))
        wall = event_times.wall(timezone, zones(rows) if timezone == "auto" and event_times.zoned.any() else None)
        minute, days = event_times.fields(wall)
        weekday, time = weekday if days is None else days, wall if event_times.dated else time
    return rows.with_columns(
        pl.Series("minute", minute, nan_to_null=True).cast(pl.Int16),
        pl.Series("weekday", weekday, nan_to_null=True).cast(pl.Int8),
        pl.Series("time", time),
    )


def _ids(batch: Batch, column: str) -> pl.Series:
    ids = to_text(batch.cells[column], batch.decimal)
    _refuse_gaps(batch, column, ids.is_null().to_numpy())
    return ids


def _refuse_gaps(batch: Batch, column: str, missing: np.ndarray) -> None:
    if missing.any():
        raise batch.refuse(int(missing.argmax()), column, "needs a value")
