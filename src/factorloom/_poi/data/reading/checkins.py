"""Read the tables of a fit: the check-ins, and perhaps the friends and the places."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from factorloom._poi.data.reading.coordinates import false_positions, h3_cells, read_coordinates
from factorloom._poi.data.reading.event_times import EventTimes, choose_time_roles, read_event_times
from factorloom._poi.data.reading.friends import read_friends
from factorloom._poi.data.reading.local_time import check_timezone
from factorloom._poi.data.reading.outliers import FAR_KM, mend_positions, stray_times
from factorloom._poi.data.reading.place_table import PlaceTable, place_labels
from factorloom._poi.data.reading.place_zones import with_local_times
from factorloom._poi.data.reading.roles import (
    CHECKIN_TABLE,
    require_finest_ids,
    without_place_roles,
)
from factorloom._poi.data.reading.usable_rows import usable_checkins, warn_of_dropped
from factorloom._poi.data.reading.wkt import report_unused_positions
from factorloom._poi.data.visits import Visits
from factorloom._recommend.reading.batches import events_digest
from factorloom._recommend.reading.cells import CodedIds, codes_of, read_ids
from factorloom._runtime.messages import notice, warn
from factorloom._runtime.wording import Message
from factorloom._tables import Batch, ReadOptions, Table
from factorloom._tables.roles import ColumnRoles, describe_roles, missing_role, require_given
from factorloom.errors import InputError

_FINEST_H3 = 15


def read_visits(
    source: Any,
    *,
    friends: Any,
    places: Any,
    given: ColumnRoles,
    timezone: str,
    h3_resolution: int | None,
    options: ReadOptions,
) -> Visits:
    """Do the work of `read_checkins`."""
    timezone = check_timezone(timezone)
    if h3_resolution is not None and h3_resolution not in range(_FINEST_H3 + 1):
        raise InputError(
            Message(
                "`h3_resolution` takes a whole number from 0 to {finest}, not {value!r}",
                finest=_FINEST_H3,
                value=h3_resolution,
            )
        )
    uses_hexagons = h3_resolution is not None
    side_options = options.for_side_files()
    if friends is not None or places is not None:
        options = options.beside_side_files()

    place_table = None if places is None else PlaceTable(places, side_options, given)
    table, roles = _open(source, options, given, place_table, uses_hexagons)
    notice(describe_roles(table, roles))
    report_unused_positions(table, roles, given)

    batch = table.read(list(roles.values()))
    visits, event_times = _read_usable_rows(batch, roles, given, h3_resolution)
    if place_table is not None:
        visits = place_table.add_to(visits)
    if uses_hexagons:
        visits = replace(visits, unvisited=None)
    if friends is not None:
        links, dropped_links = read_friends(friends, side_options, visits.user_ids)
        visits = replace(visits, friends=links, dropped=visits.dropped | dropped_links)
    warn_of_dropped(visits.dropped)
    return with_local_times(visits, event_times, timezone, table.name)


def _open(
    source: Any,
    options: ReadOptions,
    given: ColumnRoles,
    place_table: PlaceTable | None,
    uses_hexagons: bool,
) -> tuple[Table, ColumnRoles]:
    """Open the check-ins, and check that they have a user, a place and a time."""
    table, roles = CHECKIN_TABLE.open_roles(source, options, given)
    # A name that the table of places has is meant for that table, unless it is the id's.
    for role, name in given.items():
        is_for_places = place_table and name and role != "place" and place_table.table.find(name)
        if not is_for_places:
            require_given(table, given, [role])
    roles = choose_time_roles(table, roles, given)
    if uses_hexagons:
        roles = without_place_roles(roles)

    needed = ["user", "lat", "lon"] if uses_hexagons else ["user", "place"]
    for role in needed:
        if role not in roles:
            can_bin = role == "place" and "lat" in roles
            advice = Message(", or bin the coordinates with `h3_resolution=9`") if can_bin else ""
            raise missing_role(table, role, advice=advice)
    if "time" not in roles and "hour" not in roles:
        raise missing_role(table, "time", advice=" or hour=NAME")
    require_finest_ids(table, roles, given)
    return table, roles


def _read_usable_rows(
    batch: Batch, roles: ColumnRoles, given: ColumnRoles, h3_resolution: int | None
) -> tuple[Visits, EventTimes]:
    """Return the usable check-ins, still without local times, and their times as written."""
    event_times = read_event_times(batch, roles)
    coordinates = read_coordinates(batch, roles, given)
    ids = {role: read_ids(batch, name) for role, name in roles.items() if role in ("user", "place")}
    faults = _find_faults(ids, event_times, coordinates)
    is_complete = ~np.logical_or.reduce(list(faults.values()))
    is_stray = _find_stray_dates(batch, roles, event_times, is_complete)
    keep, dropped = usable_checkins(batch, faults | {"dated far from all the others": is_stray})

    users = _coded(ids["user"].filter(is_complete))
    if coordinates is not None and h3_resolution is not None:
        places = _coded(h3_cells(coordinates[is_complete], int(h3_resolution)))
    else:
        places = _coded(ids["place"].filter(is_complete))
    # The digest covers the stray dates too, as it will if an update reads the same rows.
    digest = _digest(users, places, event_times.filter(is_complete))
    if is_stray.any():
        users = _coded(users.ids.gather(users.codes[keep[is_complete]]))
        places = _coded(places.ids.gather(places.codes[keep[is_complete]]))

    if coordinates is not None:
        coordinates = coordinates[keep]
        if h3_resolution is None:
            _mend_positions(coordinates, places.codes)
    place_of_row = np.full(len(keep), -1)
    place_of_row[keep] = places.codes
    labels = place_labels(batch.cells, roles, place_of_row, len(places.ids))
    visits = Visits(
        user_ids=users.ids.alias("user"),
        place_ids=places.ids.alias("place"),
        user=users.codes,
        place=places.codes,
        minute=np.zeros(len(users.codes), np.int16),
        coordinates=coordinates,
        place_names=labels.get("name"),
        place_categories=labels.get("category"),
        roles=roles,
        columns=tuple(batch.table.columns),
        dropped=dropped,
        digest=digest,
    )
    return visits, event_times.filter(keep)


def _find_faults(
    ids: dict[str, pl.Series], event_times: EventTimes, coordinates: np.ndarray | None
) -> dict[str, np.ndarray]:
    """Return the rows that lack a value or have a false position, by reason."""
    faults = {f"with no {role}": texts.is_null().to_numpy() for role, texts in ids.items()}
    faults["with no time"] = np.isnan(event_times.times.wall)
    if event_times.weekday is not None:
        faults["with no weekday"] = np.isnan(event_times.weekday)
    if coordinates is not None:
        faults |= false_positions(coordinates)
        if "place" not in ids:
            faults["with no coordinates"] = np.isnan(coordinates[:, 0])
    return faults


def _find_stray_dates(
    batch: Batch, roles: ColumnRoles, event_times: EventTimes, is_complete: np.ndarray
) -> np.ndarray:
    """Return which complete rows are dated far from the others, and point out the first."""
    if not event_times.dated:
        return np.zeros(len(is_complete), bool)
    is_stray = stray_times(np.where(is_complete, event_times.instants(), np.nan))
    if is_stray.any():
        column = roles.get("time") or roles["date"]
        reason = "is far from the other times; is it mistyped?"
        warn(str(batch.refuse(int(is_stray.argmax()), column, reason)))
    return is_stray


def _coded(texts: pl.Series) -> CodedIds:
    """Number the ids in sorted order, so that the order of the rows cannot matter."""
    ids = texts.unique().sort()
    return CodedIds(codes_of(texts, ids), ids)


def _digest(users: CodedIds, places: CodedIds, event_times: EventTimes) -> int:
    instants = event_times.instants()
    weekdays = event_times.weekday
    if weekdays is None:
        weekdays = np.full(len(instants), np.nan)
    return events_digest([users.hashes(), places.hashes()], [instants, weekdays])


def _mend_positions(coordinates: np.ndarray, place: np.ndarray) -> None:
    n_moved = mend_positions(coordinates, place)
    if n_moved:
        warn(
            f"Moved {n_moved:,} check-in(s) to their place's usual position, "
            f"which is over {FAR_KM} km away"
        )
