"""An event log as linked lists, which takes one more event in constant time.

An event is a record with a `time`, a `user` and the fields in `LINKS`. Each user's events form a
list in order of time, so an event that arrives late is simply linked in further back. Each kind of
recommender adds its own fields, and its own counts.
"""

import numpy as np

from factorloom._runtime.kernel import bare_kernel, inline

NONE = -1  # The end of a list.

LINKS = [
    ("earlier", "i4"),  # The row of this user's previous event.
    ("later", "i4"),  # The row of this user's next event.
    ("earlier_here", "i4"),  # The row of the previous event at this item.
]


@inline
def link_by_user(events: np.ndarray, latest: np.ndarray, row: int) -> None:
    """Insert an event into its user's list. `latest` holds the row of each user's latest event."""
    event = events[row]
    earlier = latest[event["user"]]
    later = NONE
    while earlier != NONE and events[earlier]["time"] > event["time"]:
        later = earlier
        earlier = events[earlier]["earlier"]
    event["earlier"] = earlier
    event["later"] = later
    if later == NONE:
        latest[event["user"]] = row
    else:
        events[later]["earlier"] = row
    if earlier != NONE:
        events[earlier]["later"] = row


@bare_kernel
def follow_user(events: np.ndarray, row: int, found: np.ndarray) -> None:
    """Fill `found` with the event in this row and its user's earlier ones."""
    for step in range(len(found)):
        found[step] = events[row]
        row = events[row]["earlier"]
