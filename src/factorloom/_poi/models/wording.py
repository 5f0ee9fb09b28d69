"""The words of reasons, which speak to the user. Each function gives None where its fact is not worth saying."""

from collections.abc import Callable
from itertools import islice

import numpy as np

from factorloom._poi.data.geography import distance_km

_MOST_REASONS = 3
_LEAST_SHARE = 0.15  # Of what the strongest group adds.
_NEAR_KM = 5


def strongest(gains: np.ndarray, fact_of: Callable[[int], str | None]) -> str:
    """The facts of the groups that add most to a score; or, if those have none, that of the next group that has."""
    order = np.argsort(-gains, kind="stable")
    strong = np.count_nonzero(gains > max(0, _LEAST_SHARE * gains.max()))
    said = list(islice(filter(None, map(fact_of, order[:strong].tolist())), _MOST_REASONS))
    return "; ".join(said) or next(
        filter(None, map(fact_of, order[strong:].tolist())), "the best of those left"
    )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")


def span(seconds: float) -> str:
    units = (("year", 365 * 86_400), ("month", 30 * 86_400), ("day", 86_400), ("hour", 3600))
    noun, unit = next((each for each in units if seconds >= 2 * each[1]), ("minute", 60))
    return counted(max(1, round(seconds / unit)), noun)


def nearness(km: float, origin: str) -> str | None:
    if not km <= _NEAR_KM:
        return None
    return f"{f'{max(10, round(km * 100) * 10)} m' if km < 0.995 else f'{km:.1f} km'} from {origin}"


def closest(
    coordinates: np.ndarray, own: np.ndarray, place: int, label: Callable[[int], str]
) -> str | None:
    if not len(own):
        return None
    distances = np.nan_to_num(distance_km(coordinates[own], coordinates[place]), nan=np.inf)
    return nearness(
        float(distances.min()), f"{label(own[distances.argmin()])}, where you have been"
    )


def of_kind(category: str | None, others: int) -> str | None:
    return (
        f"you have been to {counted(others, f'other {category} place')}"
        if category and others
        else None
    )


def friends(count: int) -> str | None:
    """One friend's visit is not told: to a user with few friends, it would say where that person has been."""
    return f"{count} friends have been" if count > 1 else None


def visitors(count: int) -> str | None:
    return f"{count:,} people have been here" if count > 1 else None


def busy_now(by_hour: np.ndarray, hour: int, noun: str) -> str | None:
    """The share of a place's counts in this hour and the two beside it, if that is more than an even one."""
    share = by_hour.take([hour - 1, hour, hour + 1], mode="wrap").sum() / max(by_hour.sum(), 1)
    hours = f"{(hour - 1) % 24}:00 and {(hour + 2) % 24}:00"
    return (
        f"{share:.0%} of its {noun} are between {hours}"
        if share > 0.15 and by_hour.sum() >= 5
        else None
    )
