"""Phrases for the reasons that are shown to a user.

A function that states a fact returns None where the fact is not worth saying.
"""

from collections.abc import Callable

import numpy as np

from factorloom._poi.data.geography import distance_km
from factorloom._recommend.reasons import counted

_NEAR_KM = 5
_SECONDS_IN = {"year": 365 * 86_400, "month": 30 * 86_400, "day": 86_400, "hour": 3600}


def duration(seconds: float) -> str:
    """Write a length of time in the largest unit of which it has at least two."""
    for noun, unit in _SECONDS_IN.items():
        if seconds >= 2 * unit:
            return counted(round(seconds / unit), noun)
    return counted(max(1, round(seconds / 60)), "minute")


def nearness(km: float, origin: str) -> str | None:
    if np.isnan(km) or km > _NEAR_KM:
        return None
    if km < 0.995:
        metres = max(10, round(km * 100) * 10)
        return f"{metres} m from {origin}"
    return f"{km:.1f} km from {origin}"


def closest_visited(
    coordinates: np.ndarray, visited: np.ndarray, place: int, label: Callable[[int], str]
) -> str | None:
    """Say how far a place is from the nearest of the visited places."""
    if not len(visited):
        return None
    distances = np.nan_to_num(distance_km(coordinates[visited], coordinates[place]), nan=np.inf)
    closest = visited[distances.argmin()]
    return nearness(float(distances.min()), f"{label(closest)}, where you have been")


def same_category(category: str | None, n_others: int) -> str | None:
    if not category or not n_others:
        return None
    return "you have been to " + counted(n_others, f"other {category} place")


def friends(count: int) -> str | None:
    """A single friend is not mentioned: that could reveal where one person has been."""
    return f"{count} friends have been" if count > 1 else None


def visitors(count: int) -> str | None:
    return f"{count:,} people have been here" if count > 1 else None


def busy_now(by_hour: np.ndarray, hour: int, noun: str) -> str | None:
    """Give the share of a place's counts in the three hours around `hour`, if it is high."""
    total = by_hour.sum()
    share = by_hour.take([hour - 1, hour, hour + 1], mode="wrap").sum() / max(total, 1)
    if share <= 0.15 or total < 5:
        return None
    return f"{share:.0%} of its {noun} are between {(hour - 1) % 24}:00 and {(hour + 2) % 24}:00"
