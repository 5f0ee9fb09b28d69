"""Save the check-ins of a fit in a model file, and load them."""

from typing import Any

import numpy as np
import polars as pl

from factorloom._poi.data.reading.local_time import check_timezone
from factorloom._poi.data.slots import DAYS, MINUTES_A_DAY
from factorloom._poi.data.visits import Visits
from factorloom._storage import Contents, pack_texts, unpack_texts
from factorloom._tables.roles import stored_roles

LATEST_TIME = 2**40

_SETTINGS = ("timezone", "monday", "roles", "columns", "dropped")
_NUMBERS = ("user", "place", "minute", "weekday", "time", "friends")
_PLACE_LABELS = ("place_names", "place_categories", "place_zones")


def visits_to_contents(visits: Visits) -> Contents:
    """Each place keeps one position. The check-ins' own coordinates are not saved."""
    contents = Contents({name: getattr(visits, name) for name in _SETTINGS})
    for name in _NUMBERS:
        numbers = getattr(visits, name)
        if numbers is not None:
            contents.arrays[name] = numbers
    for name in ("user_ids", "place_ids", *_PLACE_LABELS):
        texts = getattr(visits, name)
        if texts is not None:
            contents.arrays[name] = pack_texts(texts.to_list())
    contents.arrays["coordinates"] = visits.place_coordinates
    if visits.place_public is not None:
        contents.arrays["public"] = visits.place_public.astype(np.uint8)
    return contents


def visits_from_contents(contents: Contents) -> Visits:
    """Load the check-ins, and raise ValueError if they are damaged."""
    user_ids = _load_ids(contents, "user_ids")
    place_ids = _load_ids(contents, "place_ids")
    user = contents.indices("user", np.int32, None, below=len(user_ids))
    n_rows = len(user)
    if not n_rows:
        raise ValueError("there is no check-in")
    weekday = None
    if "weekday" in contents.arrays:
        weekday = contents.indices("weekday", np.int8, n_rows, below=DAYS)
    if contents.meta["monday"] not in (0, 1):
        raise ValueError("weekdays are numbered from neither 0 nor 1")

    roles = stored_roles(contents.meta["roles"])
    columns = tuple(map(str, contents.meta["columns"]))
    if columns and not set(roles.values()) <= set(columns):
        raise ValueError("a role's column is not among those of the fit")

    return Visits(
        user_ids=user_ids,
        place_ids=place_ids,
        user=user,
        place=contents.indices("place", np.int32, n_rows, below=len(place_ids)),
        minute=contents.indices("minute", np.int16, n_rows, below=MINUTES_A_DAY),
        weekday=weekday,
        time=_load_times(contents, n_rows),
        friends=contents.indices("friends", np.int32, None, 2, below=len(user_ids)),
        timezone=check_timezone(contents.meta["timezone"]),
        monday=int(contents.meta["monday"]),
        roles=roles,
        columns=columns,
        dropped=dict(contents.meta["dropped"]),
        **_load_place_fields(contents, len(place_ids)),
    )


def _load_texts(contents: Contents, name: str) -> pl.Series:
    return pl.Series(unpack_texts(contents.arrays[name]), dtype=pl.String)


def _load_ids(contents: Contents, name: str) -> pl.Series:
    ids = _load_texts(contents, name)
    if ids.has_nulls() or ids.n_unique() < len(ids):
        raise ValueError("an id is missing or repeated")
    return ids


def _load_times(contents: Contents, n_rows: int) -> np.ndarray | None:
    if "time" not in contents.arrays:
        return None
    time = contents.array("time", np.int64, n_rows)
    if time.min() < -LATEST_TIME or time.max() > LATEST_TIME:
        raise ValueError("a time is out of range")
    return time


def _load_place_fields(contents: Contents, n_places: int) -> dict[str, Any]:
    """Return the fields of `Visits` that have a value for each place."""
    coordinates = contents.array("coordinates", np.float64, n_places, 2)
    if (abs(coordinates) > (90, 180)).any():
        raise ValueError("a coordinate is out of range")
    fields: dict[str, Any] = {"listed_coordinates": coordinates}
    if "public" in contents.arrays:
        fields["place_public"] = contents.array("public", np.uint8, n_places).astype(bool)
    for name in _PLACE_LABELS:
        if name in contents.arrays:
            fields[name] = _load_texts(contents, name)
            if len(fields[name]) != n_places:
                raise ValueError("the places' labels do not match the places")
    return fields
