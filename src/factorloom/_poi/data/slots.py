"""Time slots: equal parts of the day, or of the week."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from factorloom._poi.data.visits import Visits
from factorloom._runtime.parameters import check_number
from factorloom._runtime.wording import Message
from factorloom.errors import InputError

MINUTES_A_DAY = 1440
DAYS = 7


@dataclass(frozen=True)
class Slots:
    """A day cut into `count` slots, or a week from Monday if `count` is a multiple of 7.

    No multiple of 7 divides a day into whole minutes, so the two cannot be confused.
    """

    count: int = 24

    def __post_init__(self) -> None:
        if self.count < 1 or MINUTES_A_DAY % self.per_day:
            raise InputError(
                f"{self.count} slots do not divide the day into whole minutes; use a count such "
                "as 24, 8 or 48, or 7 times one of them for slots across the week"
            )

    @property
    def weekly(self) -> bool:
        return self.count % DAYS == 0

    @property
    def per_day(self) -> int:
        """The number of slots in one day."""
        return self.count // DAYS if self.weekly else self.count

    @property
    def minutes(self) -> int:
        """The width of one slot."""
        return MINUTES_A_DAY // self.per_day

    def of_day(self, minute: np.ndarray) -> np.ndarray:
        """Return the slot within its day of each minute."""
        return minute.astype(np.int32) // self.minutes

    def of(self, visits: Visits) -> np.ndarray:
        """Return the slot of each check-in."""
        slot_in_day = self.of_day(visits.minute)
        if not self.weekly:
            return slot_in_day
        return slot_in_day + self.per_day * weekdays(visits, f"{self.count} slots cover a week")

    def start(self, slot: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the minute at which each slot starts, and its weekday if slots cover a week."""
        minute = slot % self.per_day * self.minutes
        weekday = slot // self.per_day if self.weekly else None
        return minute, weekday


def slot_counts(value: Any, *, several: bool) -> int | list[int]:
    """Check the `slots` setting. Return one count, or a list for a model that blends `several`."""
    values = value if isinstance(value, list | tuple) else [value]
    for count in values:
        check_number("slots", count, 1, DAYS * MINUTES_A_DAY)
    counts = list(dict.fromkeys(Slots(int(count)).count for count in values))
    if several and counts:
        return counts
    if len(counts) == 1:
        return counts[0]
    how_many = "at least one" if several else "one"
    raise InputError(
        Message(
            "`slots` takes {how_many} count in this model, not {value!r}",
            how_many=how_many,
            value=value,
        )
    )


def weekdays(visits: Visits, reason: str) -> np.ndarray:
    """Return each check-in's weekday. If there are none, the error says why they are needed."""
    if visits.weekday is None:
        raise InputError(reason + ", but the check-ins have neither dates nor a weekday column")
    return visits.weekday.astype(np.int32)
