"""The arguments of a query, checked and turned into codes."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np
import polars as pl

from factorloom._poi.data.checkins import Visits
from factorloom._poi.data.geography import distance_km
from factorloom._poi.data.lookup import UNKNOWN, Lookup
from factorloom._poi.data.queries import ANY_DAY
from factorloom._poi.data.reading import local_time_of, minute_of, weekday_of
from factorloom._poi.data.slots import DAYS
from factorloom._runtime.messages import notice
from factorloom._tables import text_of
from factorloom.errors import InputError


@dataclass(frozen=True, eq=False)
class Scope:
    """The places that a request may list."""

    allowed: np.ndarray | None
    near: np.ndarray | None
    here: int | None  # The place closest to `near`, whose time zone is the request's.

    @classmethod
    def of(cls, lookup: Lookup, near: Any, within_km: Any, allow: Any, exclude: Any) -> "Scope":
        masks, point, here = [], None, None
        if (near is None) != (within_km is None):
            raise InputError("near and within_km go together: give a position, and a distance from it")
        if near is not None:
            point = _position(near)
            if not (_is_number(within_km) and 0 < within_km < np.inf):
                raise InputError(f"within_km must be a distance above 0, not {within_km!r}")
            if not lookup.located:
                raise InputError("near cannot be used: this model's places have no coordinates")
            mask, here = _within(lookup.visits.place_coordinates, point, within_km)
            masks.append(mask)
        if allow is not None:
            masks.append(_among(lookup, allow, "allow"))
        if exclude is not None:
            masks.append(~_among(lookup, exclude, "exclude"))
        return cls(np.logical_and.reduce(masks) if masks else None, point, here)


def checked_k(k: Any, n_places: int) -> int:
    if not isinstance(k, Integral) or isinstance(k, bool) or k < 1:
        raise InputError(f"k must be a whole number, 1 or more, not {k!r}")
    return min(int(k), n_places)


def local_time(lookup: Lookup, user: np.ndarray, here: int | None, hour: Any, at: Any, weekday: Any) -> tuple[int, int]:
    """The local minute and weekday of one query."""
    visits = lookup.visits
    if (hour is None) == (at is None):
        raise InputError("give one of hour and at")
    if at is not None:
        if weekday is not None:
            raise InputError("weekday goes with hour; at has a day of its own")
        zones = lookup.zones(user, None if here is None else np.array([here]))
        return local_time_of(at, visits.timezone, None if zones is None else zones[0])
    if (minute := minute_of(hour)) is None:
        raise InputError(f"hour must be from 0 to 23, or a time of day such as 19:30, not {hour!r}")
    if (day := ANY_DAY if weekday is None else weekday_of(weekday, visits.monday)) is None:
        first = visits.monday
        raise InputError(f"weekday must be a day's name, or {first} for Monday to {first + 6}, not {weekday!r}")
    return minute, day


def newcomer(lookup: Lookup, history: Any) -> Visits:
    """A new user's check-ins at known places, as user 0. One with no time gets its place's busiest hour."""
    visits, rows = lookup.visits, _place_rows(lookup, history)
    place = _known(lookup, rows["place"], "history")
    rows, place = rows.filter(pl.Series(place != UNKNOWN)), place[place != UNKNOWN]
    minute = np.where(rows["minute"].is_null(), lookup.usual_minutes(place), rows["minute"].fill_null(0))
    spread = np.arange(len(place)) % DAYS
    weekday = np.where(rows["weekday"].is_null(), spread, rows["weekday"].fill_null(0)).astype(np.int8)
    return replace(
        visits,
        user_ids=pl.Series(["new"]),
        user=np.zeros(len(place), np.int32),
        place=place,
        minute=minute.astype(np.int16),
        weekday=None if visits.weekday is None else weekday,
        time=None if visits.time is None else np.full(len(place), visits.time.max()),
        coordinates=None,
        listed_coordinates=visits.place_coordinates,
        friends=visits.friends[:0],
    )


def _place_rows(lookup: Lookup, source: Any) -> pl.DataFrame:
    """Places, with any times, from an id, a list of ids, a table or a path."""
    if isinstance(source, PlaceRows):
        return source.rows
    if isinstance(source, os.PathLike | dict) or hasattr(source, "columns"):
        return lookup.read(source, ("place",))
    items = list(source) if isinstance(source, Iterable) and not isinstance(source, str | bytes) else [source]
    if items and all(isinstance(item, dict) for item in items):
        return lookup.read(items, ("place",))
    ids = pl.DataFrame({"place": [text_of(item) for item in items]}, {"place": pl.String})
    return ids.with_columns(minute=pl.lit(None, pl.Int16), weekday=pl.lit(None, pl.Int8))


@dataclass(frozen=True)
class PlaceRows:
    """Places that `Lookup.read` has read already, with options of its caller's."""

    rows: pl.DataFrame


def _known(lookup: Lookup, ids: pl.Series, name: str) -> np.ndarray:
    codes = lookup.place_codes(ids)
    if len(unknown := np.flatnonzero(codes == UNKNOWN)):
        notice(
            f"{name}: left out {len(unknown):,} place(s) that the model has not seen, such as {ids[int(unknown[0])]!r}"
        )
    return codes


def _among(lookup: Lookup, places: Any, name: str) -> np.ndarray:
    codes, mask = (
        _known(lookup, _place_rows(lookup, places)["place"], name),
        np.zeros(lookup.visits.n_places, bool),
    )
    mask[codes[codes != UNKNOWN]] = True
    return mask


def _within(coordinates: np.ndarray, point: np.ndarray, radius_km: float) -> tuple[np.ndarray, int | None]:
    """The places within a radius, and the closest of them. Most are ruled out by latitude alone."""
    band = np.flatnonzero(abs(coordinates[:, 0] - point[0]) <= radius_km / 111)
    distances, mask = distance_km(coordinates[band], point), np.zeros(len(coordinates), bool)
    mask[band] = distances <= radius_km
    return mask, int(band[np.nanargmin(distances)]) if mask.any() else None


def _position(near: Any) -> np.ndarray:
    pair = list(near) if isinstance(near, list | tuple | np.ndarray) else []
    if len(pair) != 2 or not all(map(_is_number, pair)) or not (abs(pair[0]) <= 90 and abs(pair[1]) <= 180):
        raise InputError(f"near must be a latitude (±90) and a longitude (±180), not {near!r}")
    return np.array(pair, float)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
