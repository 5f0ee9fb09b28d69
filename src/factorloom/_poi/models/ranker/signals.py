"""The signals by which the ranker orders new places. `pairs.py` computes them.

A saved model lists its signals by name, so a name and its meaning must never change.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from factorloom._poi.data.visits import Visits
from factorloom._recommend.second_stage import StandardizedMachine
from factorloom.errors import InputError


class Signal(NamedTuple):
    group: str
    needs: tuple[str, ...] = ()  # What the check-ins or the first stage must have.
    # Its weight before training. Data that is too small to train on keeps this weight.
    initial_weight: float = 0.0


_MAP = ("coordinates",)
_DATES = ("dates",)

SIGNALS = {
    "tenmf": Signal("collaborative", ("tenmf",)),
    "log_tenmf": Signal("collaborative", ("tenmf",), 0.2),
    "ease": Signal("collaborative", initial_weight=0.2),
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
    "hour": Signal("hourly", initial_weight=0.4),
    "hour_of_first_visits": Signal("hourly", _DATES),
    "part_of_day": Signal("hourly", initial_weight=0.4),
    "hour_of_area": Signal("hourly", _MAP),
    "liked_category": Signal("category", ("categories",), 0.4),
    "hour_of_category": Signal("category", ("categories",), 0.4),
    "visitors": Signal("popularity", initial_weight=0.7),
    "returns": Signal("popularity"),
    "casual_visitors": Signal("popularity"),
    "new_visitors_lately": Signal("recency", _DATES),
    "days_with_new_visitors": Signal("recency", _DATES),
    "such_days_lately": Signal("recency", _DATES),
    "age": Signal("recency", _DATES),
    # These are the same for all of a query's places, so they act only through crosses.
    "user_places": Signal("user"),
    "user_mainstream": Signal("user"),
    "user_at_hour": Signal("user"),
    "user_absence": Signal("user", _DATES),
    "user_stay": Signal("user", _DATES),
}
GROUPS = tuple(dict.fromkeys(signal.group for signal in SIGNALS.values()))


def parse_groups(without: str) -> set[str]:
    """Read a comma-separated list of groups."""
    return {group.strip() for group in without.split(",")} - {""}


def usable_signals(
    visits: Visits, without: str = "", *, tenmf: bool = True, after_forgetting: bool = False
) -> list[str]:
    """List the signals that these check-ins can give, except the groups named in `without`.

    A forgotten user may have taken the last friendship or position with them. With
    `after_forgetting`, the signals that need those still count as usable; they are then constant.
    """
    left_out = parse_groups(without)
    if not left_out <= set(GROUPS) or left_out >= {"collaborative", "popularity"}:
        raise InputError(
            f"without takes some of {', '.join(GROUPS)}, and must leave collaborative or popularity"
        )
    available = {
        "tenmf": tenmf,
        "dates": visits.time is not None,
        "friends": after_forgetting or len(visits.friends) > 0,
        "categories": visits.place_categories is not None,
        "coordinates": after_forgetting or not np.isnan(visits.place_coordinates).all(),
    }
    return [
        name
        for name, signal in SIGNALS.items()
        if signal.group not in left_out and all(available[need] for need in signal.needs)
    ]


def untrained_machine(
    names: Sequence[str], sample: np.ndarray | None, n_factors: int, seed: int
) -> StandardizedMachine:
    """Make a second stage that gives these signals their initial weights."""
    weights = {name: SIGNALS[name].initial_weight for name in names}
    return StandardizedMachine.untrained(weights, sample, n_factors=n_factors, seed=seed)
