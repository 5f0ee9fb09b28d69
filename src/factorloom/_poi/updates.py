"""From rows as they were written to check-ins in a model's codes and local times."""

import math
import time
from collections.abc import Sequence
from itertools import compress

import numpy as np

from factorloom._poi.catalog import PlaceCatalog
from factorloom._poi.data.reading.arrivals import Arrival
from factorloom._poi.data.reading.local_time import DAY, clock_fields, local_wall, zone_at
from factorloom._poi.live.counts import records
from factorloom._poi.live.places import PlaceRow
from factorloom._poi.repeats import already_held
from factorloom._recommend.query.catalog import UNKNOWN
from factorloom._runtime.messages import warn

_AHEAD, _BEHIND = 30 * DAY, 30 * 365 * DAY  # Of today, and of the model's latest check-ins.


def update(
    catalog: PlaceCatalog, arrivals: Sequence[Arrival], *, is_replay: bool = False
) -> np.ndarray:
    """Take in the rows, with their new users and places, and give them as CHECKIN records.

    A check-in that the model already holds is left out, except in a replay, which must count every test row.
    """
    live = catalog.live
    users, places = live.users.codes, live.places.ids.codes
    arrivals = _without_strays(catalog, arrivals)
    new_users = list(dict.fromkeys(str(row.user) for row in arrivals if row.user not in users))
    new_places: dict[str, PlaceRow] = {}
    for row in arrivals:
        if row.place not in places:
            _, name, category, lat, lon, _ = new_places.get(row.place, (None,) * 6)
            lat, lon = (row.lat, row.lon) if lat is None or math.isnan(lat) else (lat, lon)
            new_places[row.place] = (
                row.place,
                name or row.name,
                category or row.category,
                lat,
                lon,
                False,
            )
    user = _codes([row.user for row in arrivals], users, new_users)
    place = _codes([row.place for row in arrivals], places, list(new_places))
    checkins = _records(catalog, arrivals, user, place)
    if not is_replay:
        checkins = _without_held(catalog, checkins)
        _warn_of_missing_facts(catalog, list(new_places.values()))
    if len(checkins):
        live.add(checkins, new_users, list(new_places.values()))
        catalog.count_visitors(checkins["place"])
    return checkins


def recent_checkins(
    catalog: PlaceCatalog, arrivals: Sequence[Arrival], places: np.ndarray, user: int, now: float
) -> np.ndarray:
    """The rows whose `places` are known, the last written first. Those with no time have just happened, in order."""
    if math.isnan(now):
        now = max(catalog.live.counts.clock, catalog.live.history(user)["time"].max(initial=0))
    known = places != UNKNOWN
    rows = [
        row._replace(wall=now, offset=math.nan) if math.isnan(row.wall) else row
        for row in compress(arrivals, known)
    ]
    return _records(catalog, rows, [user] * len(rows), places[known].tolist())[::-1]


def _without_held(catalog: PlaceCatalog, checkins: np.ndarray) -> np.ndarray:
    held = already_held(catalog.live, checkins)
    if held.any():
        warn(f"skipped {np.count_nonzero(held):,} check-in(s) that the model has already taken")
    return checkins[~held]


def _warn_of_missing_facts(catalog: PlaceCatalog, new_places: Sequence[PlaceRow]) -> None:
    """Without its category, a new home cannot be told from any other place."""
    column = catalog.visits.roles.get("category")
    bare = [place for place, _, category, *_ in new_places if not category]
    if column and bare:
        warn(
            f"{len(bare):,} new place(s), such as {bare[0]!r}, have no category; the fit read it from {column!r}"
        )


def _codes(
    ids: Sequence[str | None], known: dict[str | None, int], new: Sequence[str]
) -> list[int]:
    later: dict[str | None, int] = {text: code for code, text in enumerate(new, len(known))}
    return [later[text] if text in later else known[text] for text in ids]


def _records(
    catalog: PlaceCatalog, arrivals: Sequence[Arrival], user: list[int], place: list[int]
) -> np.ndarray:
    visits, known = catalog.visits, len(catalog.live.places)

    def local(row: Arrival, user: int, place: int) -> float:
        zone = row.zone
        if zone is None and visits.timezone == "auto" and not math.isnan(row.offset):
            zone = None if place < known else zone_at(row.lat, row.lon)
            zone = zone or catalog.zone(user, place if place < known else UNKNOWN)
        return local_wall(
            row.wall, row.offset, visits.timezone, zone, own_zone=row.zone is not None
        )

    wall = np.array(list(map(local, arrivals, user, place)), np.int64)
    minute, weekday = clock_fields(wall)
    if visits.time is None:
        weekday = [
            day if math.isnan(row.weekday) else row.weekday
            for row, day in zip(arrivals, weekday, strict=True)
        ]
    return records(user, place, None if visits.time is None else wall, minute, weekday)


def _without_strays(catalog: PlaceCatalog, arrivals: Sequence[Arrival]) -> Sequence[Arrival]:
    """A date in the future, or a placeholder such as 1970, would stay a user's last or first check-in for ever."""
    if catalog.visits.time is None:
        return arrivals
    clock = catalog.live.counts.clock
    first, last = clock - _BEHIND, max(clock, time.time()) + _AHEAD
    usual = [row for row in arrivals if first <= row.wall <= last]
    if len(usual) < len(arrivals):
        stray = next(row for row in arrivals if not first <= row.wall <= last)
        day = np.datetime64(int(stray.wall), "s").astype("datetime64[D]")
        warn(
            f"dropped {len(arrivals) - len(usual):,} check-in(s) dated far from all the others, such as on {day}"
        )
    return usual
