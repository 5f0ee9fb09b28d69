"""The check-ins and places of a server's store, as a place model and its next fit read them.

A stored check-in has those fields of an `Arrival` that are not empty.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from factorloom._poi import updates
from factorloom._poi.catalog import PlaceCatalog
from factorloom._poi.data.homes import are_homes, marks_a_home
from factorloom._poi.data.reading.arrivals import NUMBER_FIELDS, Arrival
from factorloom._poi.data.reading.place_table import LaterPlaces, PlaceTable
from factorloom._poi.data.visits import PLACE_FACTS, Visits
from factorloom._poi.live.changed_places import (
    compare_places,
    with_changed_places,
    with_place_facts,
)
from factorloom._poi.live.places import PlaceRow
from factorloom._poi.live.state import LiveState
from factorloom._poi.repeats import already_held
from factorloom._recommend.columns import CatalogColumns
from factorloom._recommend.live.changes import Changes, as_tables
from factorloom._recommend.live.model import table_of
from factorloom._recommend.live.store import Row
from factorloom._runtime.messages import notice
from factorloom._tables import ReadOptions
from factorloom.errors import InputError

_EMPTY_ARRIVAL: Row = {
    name: math.nan if name in NUMBER_FIELDS else None for name in Arrival._fields
}
_HOME_LABEL = "Home (private)"


def as_stored(arrival: Arrival) -> Row:
    fields = arrival._asdict().items()
    return {name: value for name, value in fields if value is not None and value == value}


def as_arrivals(events: Sequence[Row]) -> list[Arrival]:
    return [Arrival(**_EMPTY_ARRIVAL | event) for event in events]


def as_stored_home(home: PlaceRow) -> Row:
    """Return a catalogue row that labels a home, and gives its position but not its name."""
    is_labelled = home.category and marks_a_home(home.category)
    row: Row = {"place": home.place, "category": home.category if is_labelled else _HOME_LABEL}
    has_position = home.lat is not None and not math.isnan(home.lat)
    return row | {"lat": home.lat, "lon": home.lon} if has_position else row


def read_stored_places(rows: Sequence[Row]) -> Iterator[LaterPlaces]:
    for run in _runs_keeping_homes(rows):
        for table in as_tables(run, "place"):
            yield PlaceTable(table_of(table, "places"), ReadOptions(), {}).read_later()


def _runs_keeping_homes(rows: Sequence[Row]) -> Iterator[Sequence[Row]]:
    """A home stays a home, so a row that labels one must not be merged with a later row for it."""
    start = 0
    homes: set[str] = set()
    for position, row in enumerate(rows):
        if row["place"] in homes:
            yield rows[start:position]
            start, homes = position, set()
        if any(isinstance(value, str) and marks_a_home(value) for value in row.values()):
            homes.add(row["place"])
    yield rows[start:]


def with_stored_changes(visits: Visits, stored: Changes) -> Visits:
    """Add a store's rows to those of a fit's files. For places, the store has the last word."""
    if stored.has_deletions:
        visits = _without_deleted_users(visits, stored)
    live = LiveState(visits)
    columns = CatalogColumns.of_frame(visits.place_columns)
    for later in read_stored_places(stored.catalog_rows):
        columns = columns.updated(later.columns)
        added, changed = compare_places(live.places, later.facts)
        live.places.add(added)
        if changed:
            live = with_changed_places(live, changed)
    visits = _with_arrivals(PlaceCatalog(live.visits, live), as_arrivals(stored.events))
    return replace(visits, place_columns=columns.to_frame(), store_mark=tuple(stored.mark))


def _without_deleted_users(visits: Visits, stored: Changes) -> Visits:
    """The places that only they had visited go too, unless public or visited since."""
    is_kept = ~stored.are_deleted(visits.user_ids)[visits.user]
    if not is_kept.any():
        raise InputError("every user of the file has been deleted, so there is nothing to fit")
    kept = visits.take(is_kept)
    keeps_place = np.bincount(kept.place, minlength=visits.n_places) > 0
    visited_since = pl.Series([event["place"] for event in stored.events], dtype=pl.String)
    keeps_place |= visits.place_ids.is_in(visited_since.implode()).to_numpy()
    if visits.place_public is not None:
        keeps_place |= visits.place_public
    return kept.only(np.bincount(kept.user, minlength=visits.n_users) > 0, keeps_place)


def _with_arrivals(catalog: PlaceCatalog, arrivals: Sequence[Arrival]) -> Visits:
    """Return the catalogue's check-ins and these as one set, as if a file had held them all."""
    visits = catalog.visits
    places = catalog.live.places
    arrivals = updates.without_stray_dates(catalog, arrivals)
    checkins, new_users, new_places = updates.encode_checkins(catalog, arrivals)
    is_new = ~already_held(catalog.live, checkins)
    if not is_new.all():
        notice(f"{(~is_new).sum():,} stored check-in(s) are in the file too, and count once")
    catalog.live.add(checkins[:0], new_users, new_places)
    updates.mark_homes(catalog, arrivals)
    checkins = checkins[is_new]

    # A fit knows a home only by its label.
    rows = [places.row(code) for code in range(len(places))]
    has_label = are_homes(places.categories.to_list(), places.names.to_list())
    for code in np.flatnonzero(places.is_home & ~has_label).tolist():
        rows[code] = rows[code]._replace(category=_HOME_LABEL)
    merged = with_place_facts(visits, rows)
    instants = np.array([row.wall - np.nan_to_num(row.offset) for row in arrivals])[is_new]
    later = {name: checkins[name] for name in ("user", "place", "minute", "weekday")}
    fields: dict[str, Any] = {}
    for name, values in (later | {"time": instants}).items():
        earlier = getattr(visits, name)
        if earlier is not None:
            fields[name] = np.concatenate([earlier, values.astype(earlier.dtype)])
    user_ids = pl.concat([visits.user_ids, pl.Series(new_users, dtype=pl.String)])
    merged = replace(merged, user_ids=user_ids, coordinates=None, **fields)

    is_visited = np.bincount(merged.place, minlength=len(rows)) > 0
    unvisited = pl.DataFrame(rows, PLACE_FACTS, orient="row").filter(~is_visited)
    return replace(merged.compact(), unvisited=unvisited if len(unvisited) else None)
