"""Training check-ins in a model file."""

from typing import Any

import numpy as np
import polars as pl

from factorloom._poi.data.reading.local_time import check_timezone
from factorloom._poi.data.slots import DAYS, MINUTES_A_DAY
from factorloom._poi.data.visits import Visits
from factorloom._storage import Contents, pack_texts, unpack_texts

_LABELS = ("place_names", "place_categories", "place_zones")
LATEST_TIME = 2**40


def visits_to_contents(visits: Visits) -> Contents:
    """Each place keeps one position; the check-ins' own coordinates are not saved."""
    meta = {
        name: getattr(visits, name)
        for name in ("timezone", "monday", "roles", "columns", "dropped")
    }
    arrays = {
        name: getattr(visits, name)
        for name in ("user", "place", "minute", "weekday", "time", "friends")
    }
    for name in ("user_ids", "place_ids", *_LABELS):
        arrays[name] = (
            None if (texts := getattr(visits, name)) is None else pack_texts(texts.to_list())
        )
    arrays["coordinates"] = visits.place_coordinates
    arrays["public"] = None if visits.place_public is None else visits.place_public.astype(np.uint8)
    return Contents(meta, {name: array for name, array in arrays.items() if array is not None})


def visits_from_contents(contents: Contents) -> Visits:
    def texts(name: str) -> pl.Series:
        return pl.Series(unpack_texts(contents.arrays[name]), dtype=pl.String)

    users, places = texts("user_ids"), texts("place_ids")
    labels: dict[str, Any] = {name: texts(name) for name in _LABELS if name in contents.arrays}
    user = contents.indices("user", np.int32, None, below=len(users))
    rows, has = len(user), contents.arrays.__contains__
    time = contents.array("time", np.int64, rows) if has("time") else None
    coordinates = contents.array("coordinates", np.float64, len(places), 2)
    if not rows or any(ids.has_nulls() or ids.n_unique() < len(ids) for ids in (users, places)):
        raise ValueError("there is no check-in, or an id is missing or repeated")
    if any(len(label) != len(places) for label in labels.values()):
        raise ValueError("the places' labels do not match the places")
    if (abs(coordinates) > (90, 180)).any() or (
        time is not None and (abs(time / LATEST_TIME) > 1).any()
    ):
        raise ValueError("a coordinate or time is out of range")
    if contents.meta["monday"] not in (0, 1):
        raise ValueError("weekdays are numbered from neither 0 nor 1")
    return Visits(
        users,
        places,
        user,
        contents.indices("place", np.int32, rows, below=len(places)),
        contents.indices("minute", np.int16, rows, below=MINUTES_A_DAY),
        contents.indices("weekday", np.int8, rows, below=DAYS) if has("weekday") else None,
        time,
        listed_coordinates=coordinates,
        place_public=contents.array("public", np.uint8, len(places)).astype(bool)
        if has("public")
        else None,
        friends=contents.indices("friends", np.int32, None, 2, below=len(users)),
        timezone=check_timezone(contents.meta["timezone"]),
        monday=int(contents.meta["monday"]),
        roles=dict(contents.meta["roles"]),
        columns=_source_columns(contents),
        dropped=dict(contents.meta["dropped"]),
        **labels,
    )


def _source_columns(contents: Contents) -> tuple[str, ...]:
    """Formats 1 and 2 did not keep them."""
    columns = tuple(map(str, contents.meta.get("columns", ())))
    if columns and not set(contents.meta["roles"].values()) <= set(columns):
        raise ValueError("a role's column is not among those of the fit")
    return columns
