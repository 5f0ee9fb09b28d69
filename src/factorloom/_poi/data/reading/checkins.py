"""From a table of check-ins, with its friends and places, to `Visits`."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from factorloom._poi.data.reading.coordinates import false_positions, h3_cells, read_coordinates
from factorloom._poi.data.reading.digests import checkins_digest
from factorloom._poi.data.reading.event_times import EventTimes, choose_time_roles, read_event_times
from factorloom._poi.data.reading.local_time import check_timezone, fixed_zone, zones_at
from factorloom._poi.data.reading.outliers import FAR_KM, mend_positions, stray_times
from factorloom._poi.data.reading.roles import (
    Roles,
    missing_role,
    open_events,
    require_finest_ids,
    require_given,
)
from factorloom._poi.data.reading.side_tables import PlaceList, codes_of, place_labels, read_friends
from factorloom._poi.data.reading.wkt import report_unused_positions
from factorloom._poi.data.visits import PLACE_FACTS, Visits
from factorloom._runtime.messages import notice, warn
from factorloom._tables import Batch, ReadOptions, Table, to_text
from factorloom._tables.text import redo
from factorloom.errors import InputError

_FINEST_H3 = 15


def read_visits(
    source: Any,
    friends: Any,
    places: Any,
    given: Roles,
    timezone: str,
    h3_resolution: int | None,
    options: ReadOptions,
) -> Visits:
    timezone, side_options = check_timezone(timezone), options.for_side_files()
    if h3_resolution is not None and h3_resolution not in range(_FINEST_H3 + 1):
        raise InputError(
            f"`h3_resolution` takes a whole number from 0 to {_FINEST_H3}, not {h3_resolution!r}"
        )
    if friends is not None or places is not None:
        options = options.beside_side_files()
    listed = None if places is None else PlaceList(places, side_options, given)
    table, roles = _open(source, options, given, listed, binned=h3_resolution is not None)
    notice(f"{table.name}: {', '.join(f'{role} = {column}' for role, column in roles.items())}")
    report_unused_positions(table, roles, given)

    visits, event_times = _usable_visits(
        table.read(list(roles.values())), roles, given, h3_resolution
    )
    if listed:
        visits = _with_facts(
            visits, listed.facts(visits.place_ids), binned=h3_resolution is not None
        )
    if friends is not None:
        links, dropped = read_friends(friends, side_options, visits.user_ids)
        visits = replace(visits, friends=links, dropped=visits.dropped | _counted(dropped))
    warn_of_dropped(visits.dropped)
    return _with_local_times(visits, event_times, timezone, table.name)


def warn_of_dropped(dropped: dict[str, int]) -> None:
    for reason, count in dropped.items():
        warn(f"Dropped {count:,} {reason}")


def _with_facts(visits: Visits, facts: pl.DataFrame, *, binned: bool) -> Visits:
    """`facts` has a row for each of the visited places, and then one for each other place that is listed."""
    own, others = facts.head(visits.n_places), facts.slice(visits.n_places)
    return replace(
        visits,
        place_names=_merged(own.get_column("name", default=None), visits.place_names),
        place_categories=_merged(own.get_column("category", default=None), visits.place_categories),
        listed_coordinates=own.select("lat", "lon").to_numpy(order="c", writable=True)
        if "lat" in own
        else None,
        place_public=own["public"].to_numpy() if "public" in own else None,
        unvisited=None
        if binned or others.is_empty()
        else pl.concat([PLACE_FACTS.to_frame(), others], how="diagonal"),
    )


def _open(
    source: Any, options: ReadOptions, given: Roles, listed: PlaceList | None, binned: bool
) -> tuple[Table, Roles]:
    table, roles = open_events(source, options, given)
    in_places = {
        role
        for role, name in given.items()
        if name and listed and role != "place" and listed.table.find(name)
    }
    require_given(
        table, roles, {role: name for role, name in given.items() if role not in in_places}
    )
    roles = choose_time_roles(table, roles, given)
    if binned:
        roles = {
            role: column
            for role, column in roles.items()
            if role not in ("place", "name", "category")
        }
    other_ways = {
        "place": ", or bin the coordinates with `h3_resolution=9`" * ("lat" in roles),
        "time": " or hour=NAME",
    }
    for role in (
        "user",
        *(("lat", "lon") if binned else ("place",)),
        "hour" if "hour" in roles else "time",
    ):
        if role not in roles:
            raise missing_role(table, role, other_ways.get(role, ""))
    require_finest_ids(table, roles, given)
    return table, roles


def _usable_visits(
    batch: Batch, roles: Roles, given: Roles, h3_resolution: int | None
) -> tuple[Visits, EventTimes]:
    """The usable rows, still without their local times."""
    event_times, coordinates = read_event_times(batch, roles), read_coordinates(batch, roles, given)
    ids = {
        role: to_text(batch.cells[roles[role]], batch.decimal)
        for role in ("user", "place")
        if role in roles
    }
    faults = {f"with no {role}": texts.is_null().to_numpy() for role, texts in ids.items()}
    faults["with no time"] = np.isnan(event_times.times.wall)
    if event_times.weekday is not None:
        faults["with no weekday"] = np.isnan(event_times.weekday)
    if coordinates is not None:
        faults |= false_positions(coordinates)
        faults["with no coordinates"] = np.isnan(coordinates[:, 0]) & (h3_resolution is not None)
    usable = ~np.logical_or.reduce(list(faults.values()))
    if event_times.dated:
        strays = faults["dated far from all the others"] = stray_times(
            np.where(usable, event_times.instants(), np.nan)
        )
        if strays.any():
            column = roles.get("time") or roles["date"]
            warn(
                str(
                    batch.refuse(
                        int(strays.argmax()), column, "is far from the other times; is it mistyped?"
                    )
                )
            )
    keep, dropped = usable_rows(faults, batch)
    ids = {role: texts.filter(usable) for role, texts in ids.items()}
    if coordinates is not None:
        if h3_resolution is not None:
            ids["place"] = h3_cells(coordinates[usable], int(h3_resolution))
        coordinates = coordinates[keep]
    # Stray dates are still in, as they are when an update reads these rows.
    digest = _digest(ids["user"], ids["place"], event_times.filter(usable))
    ids = {role: texts.filter(keep[usable]) for role, texts in ids.items()}
    user_ids, place_ids = (ids[role].unique().sort().alias(role) for role in ("user", "place"))
    user, place = codes_of(ids["user"], user_ids), codes_of(ids["place"], place_ids)
    if (
        coordinates is not None
        and h3_resolution is None
        and (moved := mend_positions(coordinates, place))
    ):
        warn(
            f"Moved {moved:,} check-in(s) to their place's usual position, which is over {FAR_KM} km away"
        )
    place_of_row = np.full(len(keep), -1)
    place_of_row[keep] = place
    labels = place_labels(batch.cells, roles, place_of_row, len(place_ids))
    visits = Visits(
        user_ids,
        place_ids,
        user,
        place,
        minute=np.zeros(len(user), np.int16),
        coordinates=coordinates,
        place_names=labels.get("name"),
        place_categories=labels.get("category"),
        roles=roles,
        columns=tuple(batch.table.columns),
        dropped=dropped,
        digest=digest,
    )
    return visits, event_times.filter(keep)


def _digest(users: pl.Series, places: pl.Series, event_times: EventTimes) -> int:
    instants = event_times.instants()
    weekdays = (
        np.full(len(instants), np.nan) if event_times.weekday is None else event_times.weekday
    )
    return checkins_digest(
        users.str.join("\n").item(), places.str.join("\n").item(), instants, weekdays
    )


def usable_rows(faults: dict[str, np.ndarray], batch: Batch) -> tuple[np.ndarray, dict[str, int]]:
    """Which rows have no fault, and the count of the others, each under its first fault."""
    keep, dropped = np.ones(batch.cells.height, bool), {}
    for reason, rows in faults.items():
        dropped[f"check-ins {reason}"] = int(np.count_nonzero(keep & rows))
        keep &= ~rows
    dropped = _counted(dropped)
    if not keep.any():
        causes = ", ".join(f"{count:,} {reason}" for reason, count in dropped.items())
        raise InputError(
            f"{batch.table.name} has no usable check-ins: {causes or 'there are no rows'}"
        )
    if keep.mean() < 0.5:
        warn(
            f"{batch.table.name}: most rows were dropped, the first at {batch.where(int(keep.argmin()))}"
        )
    return keep, dropped


def _with_local_times(visits: Visits, event_times: EventTimes, timezone: str, name: str) -> Visits:
    zones = row_zones = None
    if timezone == "auto":
        located = visits.coordinates is not None or visits.listed_coordinates is not None
        zones = (
            zones_at(visits.place_coordinates)
            if located
            else pl.Series([None] * visits.n_places, dtype=pl.String)
        )
        zones = (
            _without_gaps(zones, visits, event_times, name)
            if event_times.zoned.any() and zones.has_nulls()
            else zones
        )
        row_zones = zones.gather(visits.place)
    minute, weekday = event_times.local(timezone, row_zones)
    return replace(
        visits,
        minute=minute.astype(np.int16),
        weekday=None if weekday is None else weekday.astype(np.int8),
        time=event_times.instants().astype(np.int64) if event_times.dated else None,
        place_zones=zones,
        timezone=timezone,
        monday=event_times.monday,
    )


def _without_gaps(
    zones: pl.Series, visits: Visits, event_times: EventTimes, name: str
) -> pl.Series:
    """A zone for each place with no coordinates, so that a query in UTC can be made local too."""
    rows = pl.DataFrame(
        {"place": visits.place, "user": visits.user, "zone": zones.gather(visits.place)}
    )
    written = pl.Series(event_times.times.offset).fill_nan(None)
    written = redo(
        pl.repeat(None, len(written), dtype=pl.String, eager=True),
        written,
        written != 0,
        fixed_zone,
    )
    if event_times.zones is not None:
        written = event_times.zones.fill_null(written)
    commonest = pl.col("zone").drop_nulls().mode().min()
    rows = rows.with_columns(
        zone=pl.coalesce("zone", pl.lit(written), commonest.over("user"), commonest)
    )
    if rows["zone"].null_count() == rows.height:
        warn(
            f"{name} has UTC times but no coordinates, so its hours stay in UTC; pass `timezone`, or `places`"
        )
    return rows.group_by("place").agg(commonest).sort("place")["zone"]


def _merged(first: pl.Series | None, second: pl.Series | None) -> pl.Series | None:
    return second if first is None else first if second is None else first.fill_null(second)


def _counted(counts: dict[str, int]) -> dict[str, int]:
    return {reason: count for reason, count in counts.items() if count}
