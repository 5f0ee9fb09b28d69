"""The signals that the ranker can use. A saved model names its own, so a signal's meaning must never change."""

from typing import NamedTuple

import numpy as np

from factorloom._poi.data.visits import Visits
from factorloom.errors import InputError


class Signal(NamedTuple):
    group: str
    needs: tuple[str, ...] = ()  # What the check-ins or the first stage must have.
    start: float = 0.0  # Its weight before training, and in the blend that very small data gets.


_MAP, _DATES = ("coordinates",), ("dates",)

SIGNALS = {
    "tenmf": Signal("collaborative", ("tenmf",)),
    "log_tenmf": Signal("collaborative", ("tenmf",), 0.2),
    "ease": Signal("collaborative", start=0.2),
    "same_outing": Signal("collaborative", _DATES),
    "friends": Signal("social", ("friends",), 0.2),
    "friends_lately": Signal("social", ("friends", "dates")),
    "near_haunts": Signal("spatial", _MAP, 0.2),
    "near_any": Signal("spatial", _MAP),
    "district_any": Signal("spatial", _MAP),
    "region_any": Signal("spatial", _MAP, 0.2),
    "district_lately": Signal("spatial", _MAP + _DATES),
    "next_door_at_hour": Signal("spatial", _MAP, 0.1),
    "near_at_hour": Signal("spatial", _MAP, 0.2),
    "district_at_hour": Signal("spatial", _MAP, 0.2),
    "crowding": Signal("spatial", _MAP, -0.3),
    "hour": Signal("hourly", start=0.4),
    "hour_of_first_visits": Signal("hourly", _DATES),
    "part_of_day": Signal("hourly", start=0.4),
    "hour_of_area": Signal("hourly", _MAP),
    "liked_category": Signal("category", ("categories",), 0.4),
    "hour_of_category": Signal("category", ("categories",), 0.4),
    "visitors": Signal("popularity", start=0.7),
    "returns": Signal("popularity"),
    "casual_visitors": Signal("popularity"),
    "new_visitors_lately": Signal("recency", _DATES),
    "days_with_new_visitors": Signal("recency", _DATES),
    "such_days_lately": Signal("recency", _DATES),
    "age": Signal("recency", _DATES),
    # The same for all of a query's places, so they act through crosses alone.
    "user_places": Signal("user"),
    "user_mainstream": Signal("user"),
    "user_at_hour": Signal("user"),
    "user_absence": Signal("user", _DATES),
    "user_stay": Signal("user", _DATES),
}
GROUPS = tuple(dict.fromkeys(signal.group for signal in SIGNALS.values()))


def groups_in(without: str) -> set[str]:
    return {group.strip() for group in without.split(",")} - {""}


def usable_signals(
    visits: Visits, without: str = "", *, tenmf: bool = True, emptied: bool = False
) -> list[str]:
    """The signals that these check-ins can give, less the groups named in `without`.

    With `emptied`, the last friendship or position may have gone with a forgotten user; their signals are then flat.
    """
    left_out = groups_in(without)
    if not left_out <= set(GROUPS) or left_out >= {"collaborative", "popularity"}:
        raise InputError(
            f"without takes some of {', '.join(GROUPS)}, and must leave collaborative or popularity"
        )
    has = {
        "tenmf": tenmf,
        "dates": visits.time is not None,
        "friends": emptied or len(visits.friends) > 0,
        "categories": visits.place_categories is not None,
        "coordinates": emptied or not np.isnan(visits.place_coordinates).all(),
    }
    return [
        name
        for name, signal in SIGNALS.items()
        if signal.group not in left_out and all(map(has.get, signal.needs))
    ]
