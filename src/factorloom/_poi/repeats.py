"""Check-ins that a model already holds, which a retried job or an overlapping export sends again."""

from collections.abc import Sequence

import numpy as np

from factorloom._poi.data.reading.arrivals import Arrival
from factorloom._poi.data.reading.digests import checkins_digest
from factorloom._poi.live.state import Live


def digest_of(arrivals: Sequence[Arrival]) -> int:
    users = "\n".join(str(row.user) for row in arrivals)
    places = "\n".join(row.place for row in arrivals)
    walls, offsets, weekdays = np.array(
        [(row.wall, row.offset, row.weekday) for row in arrivals], float
    ).T
    return checkins_digest(users, places, walls - np.nan_to_num(offsets), weekdays)


def already_held(live: Live, checkins: np.ndarray) -> np.ndarray:
    """Which CHECKIN records match a stored one in user, place and time. Without dates, none can be told."""
    held = np.zeros(len(checkins), bool)
    if live.visits.time is None:
        return held
    stored: dict[int, set[tuple[int, int]]] = {}
    for row in _not_after_latest(live, checkins).tolist():
        user, place, time = checkins[row][["user", "place", "time"]].item()
        if user not in stored:
            stored[user] = set(live.history(user)[["place", "time"]].tolist())
        held[row] = (place, time) in stored[user]
    return held


def _not_after_latest(live: Live, checkins: np.ndarray) -> np.ndarray:
    """The rows that are no later than their user's latest check-in. Only they need a search of the history."""
    tables = live.counts.tables
    rows = np.flatnonzero(checkins["user"] < len(live.users))
    latest = tables.latest[checkins["user"][rows]]
    return rows[checkins["time"][rows] <= tables.checkins["time"][latest]]
