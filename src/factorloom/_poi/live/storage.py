"""Saving and loading what has reached a model since its fit."""

import numpy as np
import polars as pl

from factorloom._poi.data.slots import DAYS, MINUTES_A_DAY
from factorloom._poi.data.storage import LATEST_TIME
from factorloom._poi.data.visits import Visits
from factorloom._poi.live.counts import records
from factorloom._poi.live.places import PlaceRow
from factorloom._poi.live.state import LiveState
from factorloom._storage import Contents, pack_texts, unpack_texts


def live_to_contents(live: LiveState) -> Contents:
    places = live.places
    added = slice(places.n_fitted, None)
    arrays = {
        "user_texts": pack_texts(live.users.added),
        "place_texts": pack_texts(places.ids.added),
        "name_texts": pack_texts(places.names.added),
        "category_texts": pack_texts(places.categories.added),
        "coordinates": np.ascontiguousarray(places.coordinates[added]),
        "public": places.public[added].astype(np.uint8),
        "homes": np.flatnonzero(places.is_home).astype(np.int32),
    }
    for name in ("user", "place", "time", "minute", "weekday"):
        arrays[name] = np.ascontiguousarray(live.later[name])
    return Contents({}, arrays)


def live_from_contents(contents: Contents, visits: Visits) -> LiveState:
    """Restore the state of a model that was fitted on `visits`."""
    live = LiveState(visits)
    live.places.add(_read_places(contents, visits))
    if "homes" in contents.arrays:
        homes = contents.indices("homes", np.int32, None, below=len(live.places))
        live.places.is_home[homes] = True

    users = _read_new_ids(contents, "user_texts", visits.user_ids)
    checkins = _read_checkins(contents, visits.n_users + len(users), len(live.places))
    if len(checkins):
        live.add(checkins, users)
    return live


def _read_new_ids(contents: Contents, name: str, fitted_ids: pl.Series) -> list[str]:
    ids = unpack_texts(contents.arrays[name])
    if ids and (None in ids or len(set(ids)) < len(ids) or fitted_ids.is_in(ids).any()):
        raise ValueError("an id is missing or repeated")
    return ids


def _read_places(contents: Contents, visits: Visits) -> list[PlaceRow]:
    ids = _read_new_ids(contents, "place_texts", visits.place_ids)
    names = unpack_texts(contents.arrays["name_texts"])
    categories = unpack_texts(contents.arrays["category_texts"])
    public = contents.array("public", np.uint8, len(ids)).astype(bool).tolist()
    coordinates = contents.array("coordinates", np.float64, len(ids), 2)
    if (abs(coordinates) > (90, 180)).any():
        raise ValueError("a coordinate is out of range")
    lat, lon = coordinates.T.tolist()
    return [PlaceRow(*row) for row in zip(ids, names, categories, lat, lon, public, strict=True)]


def _read_checkins(contents: Contents, n_users: int, n_places: int) -> np.ndarray:
    user = contents.indices("user", np.int32, None, below=n_users)
    place = contents.indices("place", np.int32, len(user), below=n_places)
    minute = contents.indices("minute", np.int16, len(user), below=MINUTES_A_DAY)
    weekday = contents.indices("weekday", np.int16, len(user), below=DAYS)
    time = contents.array("time", np.int64, len(user))
    if (abs(time / LATEST_TIME) > 1).any():
        raise ValueError("a time is out of range")
    return records(user, place, time, minute, weekday)
