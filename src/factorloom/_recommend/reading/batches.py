"""What is done to every batch of events: unusable rows are counted, and the rest get a digest."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from factorloom._storage import row_set_digest


class UsableRows(NamedTuple):
    keep: np.ndarray  # Whether each row is usable.
    dropped: dict[str, int]  # The count of the other rows, by reason. No count is 0.


def find_usable_rows(n_rows: int, faults: Mapping[str, np.ndarray]) -> UsableRows:
    """Find the rows with no fault. A row with several is counted under the first."""
    keep = np.ones(n_rows, bool)
    dropped = {}
    for reason, has_fault in faults.items():
        count = int(np.count_nonzero(keep & has_fault))
        if count:
            dropped[reason] = count
            keep &= ~has_fault
    return UsableRows(keep, dropped)


def events_digest(id_hashes: Sequence[np.ndarray], numbers: Sequence[np.ndarray]) -> int:
    """Return a fingerprint of events that depends on neither their order nor the file's format.

    Each array has a value for each event: the `text_hashes` of its id, or a number or NaN.
    """
    columns = list(id_hashes)
    for values in numbers:
        # NaN has many bit patterns, so one value stands in for them all.
        columns.append(np.where(np.isnan(values), np.inf, values).astype(np.float64, copy=False))
    return row_set_digest(columns)
