"""Choose the check-ins to work on: a window of dates, and then the TenMF paper's two filters."""

from dataclasses import dataclass
from datetime import date
from typing import TypedDict

import numpy as np

from factorloom._poi.data.visits import Visits
from factorloom._runtime.messages import notice
from factorloom._runtime.parameters import check_number
from factorloom._runtime.wording import Message
from factorloom.errors import InputError

PAPER_MINIMUM = 10
_HOURS = 24
_DAY = 86_400
_THURSDAY = 3  # The weekday of 1 January 1970.


@dataclass(frozen=True)
class Filters:
    """Which check-ins to keep. `since` and `until` are local days, and both are included."""

    since: date | str | None = None
    until: date | str | None = None
    min_place_checkins: int = PAPER_MINIMUM
    min_user_places: int = PAPER_MINIMUM

    def __post_init__(self) -> None:
        check_number("min_place_checkins", self.min_place_checkins, 0, 2**63)
        check_number("min_user_places", self.min_user_places, 0, 2**63)
        self.days()

    def days(self) -> tuple[np.datetime64, np.datetime64]:
        """Return the first and the last day of the window."""
        return _day("since", self.since, date.min), _day("until", self.until, date.max)


class DataSize(TypedDict):
    """The size of some check-ins. The density is check-ins / (users × places × 24 hours)."""

    checkins: int
    users: int
    places: int
    friendships: int
    density: float


class FilterStep(DataSize):
    """What a filter keeps, in words, and the size of what it left."""

    step: str


def prepare(visits: Visits, filters: Filters) -> tuple[Visits, list[FilterStep]]:
    """Apply each filter once. Return the check-ins that pass, and the `counts` at each step."""
    steps: list[FilterStep] = [{"step": "as read", **counts(visits)}]

    def keep(rows: np.ndarray, step: str, option: Message) -> Visits:
        if not rows.any():
            problem = f"none of the {len(rows):,} check-ins is left after keeping {step}"
            raise InputError(problem + "; change " + option)
        kept = visits.take(rows).compact()
        steps.append({"step": step, **counts(kept)})
        return kept

    if filters.since or filters.until:
        step = f"dates from {filters.since or 'the first'} to {filters.until or 'the last'}"
        visits = keep(_in_window(visits, filters), step, Message("`since` or `until`"))
    if filters.min_place_checkins > 1:
        place_checkins = np.bincount(visits.place)
        rows = place_checkins[visits.place] >= filters.min_place_checkins
        step = f"places with {filters.min_place_checkins}+ check-ins"
        visits = keep(rows, step, Message("`min_place_checkins`"))
    if filters.min_user_places > 1:
        user_places = np.diff(visits.counts.indptr)
        rows = user_places[visits.user] >= filters.min_user_places
        step = f"users with {filters.min_user_places}+ places"
        visits = keep(rows, step, Message("`min_user_places`"))
    return visits, steps


def announce(steps: list[FilterStep]) -> None:
    """Say what each filter left."""
    for step in steps[1:]:
        notice(
            f"Kept {step['step']}: {step['checkins']:,} check-ins, {step['users']:,} users, "
            f"{step['places']:,} places, density {step['density']:.2e}"
        )


def counts(visits: Visits) -> DataSize:
    return {
        "checkins": len(visits),
        "users": visits.n_users,
        "places": visits.n_places,
        "friendships": len(visits.friends),
        "density": len(visits) / (visits.n_users * visits.n_places * _HOURS),
    }


def local_times(visits: Visits) -> np.ndarray:
    """Return what the local clock and calendar showed at each of these dated check-ins."""
    assert visits.time is not None and visits.weekday is not None
    utc_day, utc_second = np.divmod(visits.time, _DAY)
    # The local day is the one within three days of the UTC day that has the local weekday.
    utc_weekday = utc_day + _THURSDAY
    local_day = utc_day + (visits.weekday - utc_weekday + 3) % 7 - 3
    seconds = local_day * _DAY + visits.minute.astype(np.int64) * 60 + utc_second % 60
    return seconds.astype("datetime64[s]")


def _day(name: str, value: date | str | None, default: date) -> np.datetime64:
    if value is None:
        return np.datetime64(default)
    try:
        return np.datetime64(date.fromisoformat(str(value).strip()))
    except ValueError:
        raise InputError(
            Message(
                "`{name}` takes a date such as 2010-06-01, not {value!r}", name=name, value=value
            )
        ) from None


def _in_window(visits: Visits, filters: Filters) -> np.ndarray:
    if visits.time is None:
        raise InputError(
            Message("`since` and `until` need dates, and these check-ins have only hours")
        )
    days = local_times(visits).astype("datetime64[D]")
    first, last = filters.days()
    return (days >= first) & (days <= last)
