"""Drop the check-ins that cannot be used, in the same way at a fit and in an update."""

from collections.abc import Mapping

import numpy as np

from factorloom._recommend.reading.batches import UsableRows, find_usable_rows
from factorloom._runtime.messages import warn
from factorloom._tables import Batch
from factorloom.errors import InputError


def usable_checkins(batch: Batch, faults: Mapping[str, np.ndarray]) -> UsableRows:
    """Find the rows with no fault, and refuse a table that has none."""
    named_faults = {f"check-ins {reason}": rows for reason, rows in faults.items()}
    usable = find_usable_rows(batch.cells.height, named_faults)
    name = batch.table.name
    if not usable.keep.any():
        causes = ", ".join(f"{count:,} {reason}" for reason, count in usable.dropped.items())
        raise InputError(f"{name} has no usable check-ins: {causes or 'there are no rows'}")
    if usable.keep.mean() < 0.5:
        first = batch.where(int(usable.keep.argmin()))
        warn(f"{name}: most rows were dropped, the first at {first}")
    return usable


def warn_of_dropped(dropped: Mapping[str, int]) -> None:
    for reason, count in dropped.items():
        warn(f"Dropped {count:,} {reason}")
