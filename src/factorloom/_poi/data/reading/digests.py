"""A fingerprint of check-ins that is the same whether a fit or an update read them, and in any file format."""

import numpy as np

from factorloom._storage import batch_digest


def checkins_digest(users: str, places: str, instants: np.ndarray, weekdays: np.ndarray) -> int:
    """`users` and `places` have an id on each line, and `instants` are in seconds.

    `weekdays` are those of a weekday column, and NaN where there is none.
    """
    return batch_digest(
        [
            [users, places],
            instants.astype(np.int64),
            np.nan_to_num(weekdays, nan=-1).astype(np.int8),
        ]
    )
