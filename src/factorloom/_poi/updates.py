"""Adding rows to a model: their ids become codes, and their times become local."""

import math
from collections.abc import Callable, Sequence
from itertools import compress

import numpy as np
import polars as pl

from factorloom._poi.catalog import PlaceCatalog
from factorloom._poi.data.homes import are_homes
from factorloom._poi.data.reading.arrivals import Arrival
from factorloom._poi.data.reading.local_time import clock_fields, local_wall, zone_at
from factorloom._poi.live.counts import CHECKIN, records
from factorloom._poi.live.places import PlaceRow
from factorloom._poi.live.state import LiveState
from factorloom._recommend.ids import UNKNOWN, IdMap
from factorloom._recommend.stray_dates import plausible_span
from factorloom._runtime.messages import warn

FindHeld = Callable[[LiveState, np.ndarray], np.ndarray]


def add_checkins(
    catalog: PlaceCatalog,
    arrivals: Sequence[Arrival],
    find_held: FindHeld | None,
) -> np.ndarray:
    """Add the rows, with their new users and places, and return them as CHECKIN records.

    The check-ins that `find_held` marks are skipped. A replay of test rows has no such function.
    """
    checkins, new_users, new_places = encode_checkins(catalog, arrivals)
    if find_held:
        checkins = _without_held(checkins, find_held(catalog.live, checkins))
        _warn_of_missing_categories(catalog, new_places)
    if len(checkins):
        catalog.live.add(checkins, new_users, new_places)
        catalog.refresh_privacy(checkins["place"])
    return checkins


def encode_checkins(
    catalog: PlaceCatalog, arrivals: Sequence[Arrival]
) -> tuple[np.ndarray, list[str], list[PlaceRow]]:
    """Return the rows as CHECKIN records, and the users and places that must get the next codes."""
    users, new_users = _encode_with_new(catalog.users, [str(row.user) for row in arrivals])
    places, _ = _encode_with_new(catalog.items, [row.place for row in arrivals])
    new_places = _new_places(catalog, arrivals)
    return _local_records(catalog, arrivals, users, places), new_users, new_places


def add_places(catalog: PlaceCatalog, places: Sequence[PlaceRow]) -> None:
    """Add places that nobody has been to yet."""
    if not places:
        return
    catalog.live.add(np.zeros(0, CHECKIN), places=places)
    catalog.refresh_privacy(np.arange(catalog.n_items - len(places), catalog.n_items))


def warn_of_private_places(catalog: PlaceCatalog, facts: pl.DataFrame) -> None:
    """Say why the new places of a table with no column `public` will not be listed."""
    new_ids = [place for place in facts["place"] if place not in catalog.items.codes]
    if new_ids and catalog.min_visitors and "public" not in facts:
        warn(
            f"{len(new_ids):,} new place(s), such as {new_ids[0]!r}, are not listed until they "
            f"have {catalog.min_visitors} visitor(s); to list a venue at once, give it a column "
            "'public' that is true"
        )


def mark_homes(catalog: PlaceCatalog, arrivals: Sequence[Arrival]) -> None:
    """Make a stored place private if any of these rows labels it as a home."""
    labelled = [row for row in arrivals if row.category or row.name]
    if not labelled:
        return
    places = catalog.live.places
    may_be_home = are_homes([row.category for row in labelled], [row.name for row in labelled])
    for row in compress(labelled, may_be_home):
        place = catalog.items.codes.get(row.place)
        if place is None:
            continue
        # A row with no category gets the stored one, since a bar may be called Home.
        if are_homes([row.category or places.categories[place]], [row.name])[0]:
            places.is_home[place] = True
            catalog.refresh_privacy(np.array([place]))


def without_stray_dates(catalog: PlaceCatalog, arrivals: Sequence[Arrival]) -> Sequence[Arrival]:
    """Drop the rows that are dated in the future, or with a placeholder such as 1970.

    Such a row would stay its user's last or first check-in for ever.
    """
    if catalog.visits.time is None:
        return arrivals
    earliest, latest = plausible_span(catalog.live.counts.clock)
    strays = [row for row in arrivals if not earliest <= row.wall <= latest]
    if not strays:
        return arrivals
    day = np.datetime64(int(strays[0].wall), "s").astype("datetime64[D]")
    warn(f"dropped {len(strays):,} check-in(s) dated far from all the others, such as on {day}")
    return [row for row in arrivals if earliest <= row.wall <= latest]


def recent_checkins(
    catalog: PlaceCatalog, arrivals: Sequence[Arrival], places: np.ndarray, user: int, now: float
) -> np.ndarray:
    """Return a query's own rows as CHECKIN records, the last row first.

    Rows whose `places` are UNKNOWN are left out. Those with no time have just happened.
    """
    if math.isnan(now):
        users_latest = catalog.live.history(user)["time"].max(initial=0)
        now = max(catalog.live.counts.clock, users_latest)
    is_known = places != UNKNOWN
    rows = [
        row._replace(wall=now, offset=math.nan) if math.isnan(row.wall) else row
        for row in compress(arrivals, is_known)
    ]
    return _local_records(catalog, rows, [user] * len(rows), places[is_known].tolist())[::-1]


def _encode_with_new(known: IdMap, ids: Sequence[str]) -> tuple[list[int], list[str]]:
    """Return the code that each id has or will get, and the new ids in the order of their codes."""
    known_codes = known.codes
    new_codes: dict[str, int] = {}
    codes = []
    for text in ids:
        code = known_codes.get(text)
        if code is None:
            code = new_codes.setdefault(text, len(known) + len(new_codes))
        codes.append(code)
    return codes, list(new_codes)


def _new_places(catalog: PlaceCatalog, arrivals: Sequence[Arrival]) -> list[PlaceRow]:
    """Return the places that are new, each with the first name, category and position given."""
    known = catalog.items.codes
    found: dict[str, PlaceRow] = {}
    for row in arrivals:
        if row.place in known:
            continue
        place = found.get(row.place) or PlaceRow(row.place, None, None, None, None, public=False)
        place = place._replace(name=place.name or row.name, category=place.category or row.category)
        if place.lat is None or math.isnan(place.lat):
            place = place._replace(lat=row.lat, lon=row.lon)
        found[row.place] = place
    return list(found.values())


def _local_records(
    catalog: PlaceCatalog, arrivals: Sequence[Arrival], users: list[int], places: list[int]
) -> np.ndarray:
    """Return rows as CHECKIN records in local time, given the codes of their users and places."""
    rows = zip(arrivals, users, places, strict=True)
    times = np.array([_local_time(catalog, *row) for row in rows], np.int64)
    minutes, weekdays = clock_fields(times)
    if catalog.visits.time is not None:
        return records(users, places, times, minutes, weekdays)
    given_weekdays = np.array([row.weekday for row in arrivals])
    weekdays = np.where(np.isnan(given_weekdays), weekdays, given_weekdays)
    return records(users, places, None, minutes, weekdays)


def _local_time(catalog: PlaceCatalog, row: Arrival, user: int, place: int) -> float:
    timezone = catalog.visits.timezone
    zone = row.zone
    if zone is None and timezone == "auto" and not math.isnan(row.offset):
        if place < catalog.n_items:
            zone = catalog.zone(user, place)
        else:
            zone = zone_at(row.lat, row.lon) or catalog.zone(user)
    return local_wall(row.wall, row.offset, timezone, zone, own_zone=row.zone is not None)


def _without_held(checkins: np.ndarray, is_held: np.ndarray) -> np.ndarray:
    if is_held.any():
        warn(f"skipped {np.count_nonzero(is_held):,} check-in(s) that the model has already taken")
    return checkins[~is_held]


def _warn_of_missing_categories(catalog: PlaceCatalog, new_places: Sequence[PlaceRow]) -> None:
    """Without its category, a new home cannot be told from any other place."""
    column = catalog.visits.roles.get("category")
    missing = [row.place for row in new_places if not row.category]
    if column and missing:
        warn(
            f"{len(missing):,} new place(s), such as {missing[0]!r}, have no category; "
            f"the fit read it from {column!r}"
        )
