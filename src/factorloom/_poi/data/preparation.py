"""Choosing the check-ins to work on: a window of dates, then the TenMF paper's two filters, each applied once."""

from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np

from factorloom._poi.data.visits import Visits
from factorloom._runtime.messages import notice
from factorloom._runtime.parameters import check_number
from factorloom.errors import InputError

PAPER_MINIMUM = 10
_HOURS = 24


@dataclass(frozen=True)
class Filters:
    """The window includes both its days, which are local ones."""

    since: date | str | None = None
    until: date | str | None = None
    min_place_checkins: int = PAPER_MINIMUM
    min_user_places: int = PAPER_MINIMUM

    def __post_init__(self) -> None:
        for name in ("min_place_checkins", "min_user_places"):
            check_number(name, getattr(self, name), 0, 2**63)
        self.days()

    def days(self) -> tuple[np.datetime64, np.datetime64]:
        return _day("since", self.since, date.min), _day("until", self.until, date.max)


def _day(name: str, given: date | str | None, unset: date) -> np.datetime64:
    try:
        return np.datetime64(date.fromisoformat(str(given).strip()) if given is not None else unset)
    except ValueError:
        raise InputError(f"`{name}` takes a date such as 2010-06-01, not {given!r}") from None


def prepare(visits: Visits, filters: Filters) -> tuple[Visits, list[dict[str, Any]]]:
    """The check-ins that pass, and the counts as read and after each step."""
    steps = [{"step": "as read", **counts(visits)}]

    def keep(rows: np.ndarray, step: str, flag: str) -> Visits:
        if not rows.any():
            raise InputError(
                f"none of the {len(rows):,} check-ins is left after keeping {step}; change {flag}"
            )
        kept = visits.take(rows).compact()
        steps.append({"step": step, **counts(kept)})
        return kept

    if filters.since or filters.until:
        window = f"dates from {filters.since or 'the first'} to {filters.until or 'the last'}"
        visits = keep(_in_window(visits, filters), window, "`since` or `until`")
    if (least := filters.min_place_checkins) > 1:
        rows = np.bincount(visits.place)[visits.place] >= least
        visits = keep(rows, f"places with {least}+ check-ins", "`min_place_checkins`")
    if (least := filters.min_user_places) > 1:
        rows = np.diff(visits.counts.indptr)[visits.user] >= least
        visits = keep(rows, f"users with {least}+ places", "`min_user_places`")
    return visits, steps


def announce(steps: list[dict[str, Any]]) -> None:
    """Say what each filter left, if there was one."""
    for step in steps[1:]:
        sizes = "{checkins:,} check-ins, {users:,} users, {places:,} places, density {density:.2e}".format(
            **step
        )
        notice(f"Kept {step['step']}: {sizes}")


def counts(visits: Visits) -> dict[str, Any]:
    """The size of the data. Density is check-ins / (users × places × 24 hours)."""
    sizes = {"checkins": len(visits), "users": visits.n_users, "places": visits.n_places}
    return sizes | {
        "friendships": len(visits.friends),
        "density": len(visits) / (visits.n_users * visits.n_places * _HOURS),
    }


def local_times(visits: Visits) -> np.ndarray:
    """What the local clock and calendar showed at each dated check-in."""
    assert visits.time is not None and visits.weekday is not None
    day, second = np.divmod(visits.time, 86_400)
    day += (
        visits.weekday - day
    ) % 7 - 3  # The nearest day with that weekday; day 0 was a Thursday, weekday 3.
    return (day * 86_400 + visits.minute.astype(np.int64) * 60 + second % 60).astype(
        "datetime64[s]"
    )


def _in_window(visits: Visits, filters: Filters) -> np.ndarray:
    if visits.time is None:
        raise InputError("`since` and `until` need dates, and these check-ins have only hours")
    days, (first, last) = local_times(visits).astype("datetime64[D]"), filters.days()
    return (days >= first) & (days <= last)
