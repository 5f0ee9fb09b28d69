"""The filters that only places have: a radius, and categories."""

from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from factorloom._poi.catalog import PlaceCatalog
from factorloom._poi.data.geography import distance_km
from factorloom._recommend.ids import UNKNOWN
from factorloom._runtime.wording import Message
from factorloom._tables import text_of
from factorloom.errors import InputError

_KM_PER_DEGREE_OF_LATITUDE = 111


class SearchArea(NamedTuple):
    """The circle that `near` and `within_km` give."""

    centre: np.ndarray
    contains: np.ndarray  # Whether each place lies in it.
    nearest: int  # The listable place in it that is closest to the centre, or UNKNOWN.


def search_area(catalog: PlaceCatalog, near: Any, within_km: Any) -> SearchArea | None:
    """Check the two arguments and find their places. Return None if neither was given."""
    if near is None and within_km is None:
        return None
    if near is None or within_km is None:
        raise InputError(
            Message("`near` and `within_km` go together: give a position, and a distance from it")
        )
    centre = checked_position(catalog, near, "near")
    if not (_is_number(within_km) and 0 < within_km < np.inf):
        raise InputError(
            Message("`within_km` must be a distance above 0, not {value!r}", value=within_km)
        )

    # Most places are ruled out by their latitude alone, which is quicker than a distance.
    coordinates = catalog.live.places.coordinates
    degrees_apart = abs(coordinates[:, 0] - centre[0])
    candidates = np.flatnonzero(degrees_apart <= within_km / _KM_PER_DEGREE_OF_LATITUDE)
    distances = distance_km(coordinates[candidates], centre)
    contains = np.zeros(len(coordinates), bool)
    contains[candidates] = distances <= within_km

    is_shown = contains[candidates] & catalog.listable[candidates]
    if not is_shown.any():
        return SearchArea(centre, contains, UNKNOWN)
    return SearchArea(centre, contains, int(candidates[is_shown][distances[is_shown].argmin()]))


def checked_position(catalog: PlaceCatalog, position: Any, argument: str) -> np.ndarray:
    """Return an argument as a latitude and a longitude, or refuse it."""
    pair = list(position) if isinstance(position, list | tuple | np.ndarray) else []
    is_two_numbers = len(pair) == 2 and all(map(_is_number, pair))
    if not (is_two_numbers and abs(pair[0]) <= 90 and abs(pair[1]) <= 180):
        raise InputError(
            Message(
                "`{argument}` must be a latitude (±90) and a longitude (±180), not {value!r}",
                argument=argument,
                value=position,
            )
        )
    if not catalog.located:
        raise InputError(
            Message(
                "`{argument}` cannot be used: this model's places have no coordinates",
                argument=argument,
            )
        )
    return np.array(pair, float)


def in_categories(catalog: PlaceCatalog, categories: Any, users: np.ndarray) -> np.ndarray:
    """Return whether each place is of one of these categories, whose case does not matter.

    A category that only other people's private places have is refused as an unknown one.
    """
    places = catalog.live.places
    if not places.categories.exists:
        raise InputError(
            Message("`category` cannot be used: this model's places have no categories")
        )
    n_codes = len(places.category_codes)
    n_visible = np.bincount(places.category[catalog.visible_to(users)], minlength=n_codes)
    known = {
        name: code
        for name, code in places.category_codes.items()
        if name is not None and n_visible[code]
    }
    is_wanted = np.zeros(n_codes, bool)
    for category in as_list(categories):
        is_wanted[_matching_codes(text_of(category), known)] = True
    return is_wanted[places.category]


def as_list(values: Any) -> list[Any]:
    """Return an argument that may be one value or several as a list."""
    is_several = isinstance(values, Iterable) and not isinstance(values, str | bytes)
    return list(values) if is_several else [values]


def _matching_codes(wanted: str | None, known: dict[str, int]) -> list[int]:
    folded = str(wanted).casefold()
    codes = [code for name, code in known.items() if name.casefold() == folded]
    if codes:
        return codes
    message = Message("no place has the `category` {wanted!r}", wanted=wanted)
    close_names = get_close_matches(str(wanted), known)
    if close_names:
        message += f"; is it {' or '.join(map(repr, close_names))}?"
    raise InputError(message)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
