"""What the guard can find wrong with a batch, and the faults of its rows as a whole."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from factorloom._click.online.guard.evidence import Evidence
from factorloom._fm.training_record import LogHabits

_LEAST_REPEATED_SHARE = 0.3
_REPEATS_FACTOR = 4  # Against the share that the fit's rows lead us to expect.
_COPIES_FACTOR = 2.5  # Likewise for the copies of each row, in a log that is full of repeats.
_LEAST_DISTINCT_ROWS = 30
_VOLUME_FACTOR = 5  # Against the largest of the recent batches.
_LEAST_RECENT_BATCHES = 3


class Fault(NamedTuple):
    """One reason to refuse a batch. A column's fault may last, once it has been forced in."""

    kind: str
    text: str
    column: str | None = None

    @property
    def key(self) -> str:
        return f"{self.kind}: {self.column}"


def repeat_faults(evidence: Evidence, habits: LogHabits) -> Iterator[Fault]:
    """Rows with few columns are often alike by chance, and the more so in a larger batch."""
    _, copies = np.unique(evidence.row_hashes, return_counts=True)
    if len(copies) < _LEAST_DISTINCT_ROWS:
        return
    common_factor = int(np.gcd.reduce(copies))
    repeated_share = 1 - len(copies) / copies.sum()
    if common_factor > 1:
        yield Fault("repeats", f"every row is repeated {common_factor} times")
    elif habits.sampled_rows:
        growth = max(1, evidence.rows / habits.sampled_rows)
        most_share = max(_LEAST_REPEATED_SHARE, _REPEATS_FACTOR * habits.repeated_share * growth)
        most_copies = _COPIES_FACTOR * growth / (1 - habits.repeated_share)
        if repeated_share > most_share or copies.mean() > most_copies:
            shares = f"{repeated_share:.0%} of the rows, against {habits.repeated_share:.0%} before"
            yield Fault("repeats", f"repeated rows make up {shares}")


def volume_faults(rows_a_file: float, habits: LogHabits) -> Iterator[Fault]:
    """A batch that is far too large swamps what the model knows. A small one does no harm."""
    recent = habits.recent_volumes
    if len(recent) >= _LEAST_RECENT_BATCHES and rows_a_file > _VOLUME_FACTOR * max(recent):
        volumes = f"{rows_a_file:,.0f} rows, against at most {max(recent):,} in recent batches"
        yield Fault("volume", f"its volume is {volumes}")
