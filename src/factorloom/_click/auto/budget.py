"""How much a blend may train.

The budget is counted in work, not in seconds, so that a seed gives the same model on any machine.
A `time_budget` that the user gives is also enforced by the clock.
"""

import math
import time
from dataclasses import dataclass
from typing import Self

from factorloom._fm.params import AUTO_SECONDS, TrainingSettings

_WORK_PER_SECOND = 3e9  # on one core


@dataclass
class Budget:
    work_left: float
    deadline: float  # by `time.monotonic`

    @classmethod
    def starting_now(cls, asked: TrainingSettings) -> Self:
        seconds = None if asked.tune else asked.time_budget  # With `tune`, it limits the tuning.
        work = (seconds or AUTO_SECONDS) * _WORK_PER_SECOND
        if seconds and not asked.deterministic:
            return cls(work, time.monotonic() + seconds)
        return cls(work, math.inf)

    @property
    def has_time(self) -> bool:
        return self.work_left > 0 and time.monotonic() < self.deadline
