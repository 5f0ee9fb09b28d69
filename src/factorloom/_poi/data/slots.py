"""Time slots: equal parts of the day, or of the week."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from factorloom._poi.data.visits import Visits
from factorloom._runtime.parameters import check_number
from factorloom.errors import InputError

MINUTES_A_DAY = 1440
DAYS = 7


@dataclass(frozen=True)
class Slots:
    """`count` slots in a day. No divisor of a day is a multiple of 7, so those counts cover a week from Monday."""

    count: int = 24

    def __post_init__(self) -> None:
        if self.count < 1 or MINUTES_A_DAY % self.a_day:
            raise InputError(
                f"{self.count} slots do not divide the day into whole minutes; use a count such as 24, 8 or 48, "
                "or 7 times one of them for slots across the week"
            )

    @property
    def weekly(self) -> bool:
        return self.count % DAYS == 0

    @property
    def a_day(self) -> int:
        return self.count // DAYS if self.weekly else self.count

    @property
    def minutes(self) -> int:
        """The width of one slot."""
        return MINUTES_A_DAY // self.a_day

    def of_day(self, minute: np.ndarray) -> np.ndarray:
        """The slot within its day of each minute."""
        return minute.astype(np.int32) // self.minutes

    def of(self, visits: Visits) -> np.ndarray:
        """The slot of each check-in."""
        slot = self.of_day(visits.minute)
        return (
            slot + self.a_day * weekdays(visits, f"{self.count} slots cover a week")
            if self.weekly
            else slot
        )

    def start(self, slot: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The minute at which each slot starts, and its weekday if the slots cover a week."""
        return slot % self.a_day * self.minutes, slot // self.a_day if self.weekly else None


def slot_counts(value: Any, *, several: bool) -> int | list[int]:
    """The `slots` setting, checked: one count, or a list of them for a model that blends several."""
    values = value if isinstance(value, list | tuple) else [value]
    for count in values:
        check_number("slots", count, 1, DAYS * MINUTES_A_DAY)
    counts = list(dict.fromkeys(Slots(int(count)).count for count in values))
    if len(counts) != 1 and not (several and counts):
        raise InputError(
            f"`slots` takes {'at least ' * several}one count in this model, not {value!r}"
        )
    return counts if several else counts[0]


def weekdays(visits: Visits, need: str) -> np.ndarray:
    """The weekday of each check-in, or a refusal that gives the `need`."""
    if visits.weekday is None:
        raise InputError(f"{need}, but the check-ins have neither dates nor a weekday column")
    return visits.weekday.astype(np.int32)
