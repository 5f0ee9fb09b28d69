"""Recognising check-ins that a retried job or an overlapping export sends a second time."""

import numpy as np

from factorloom._poi.live.state import LiveState


def already_held(live: LiveState, checkins: np.ndarray, n_rows: int | None = None) -> np.ndarray:
    """Return whether each CHECKIN record matches a stored one in user, place and time.

    Without dates a repeat cannot be told from a new visit, so none matches. With `n_rows`, only
    so many of the first stored check-ins count.
    """
    is_held = np.zeros(len(checkins), bool)
    if live.visits.time is None:
        return is_held
    stored: dict[int, set[tuple[int, int]]] = {}
    for row in _not_after_latest(live, checkins).tolist():
        user, place, time = checkins[row][["user", "place", "time"]].item()
        if user not in stored:
            history = live.history(user)
            if n_rows is not None:  # Each record but the latest is linked to by the next one.
                rows = np.append(live.counts.tables.latest[user], history["earlier"][:-1])
                history = history[rows[: len(history)] < n_rows]
            stored[user] = set(history[["place", "time"]].tolist())
        is_held[row] = (place, time) in stored[user]
    return is_held


def _not_after_latest(live: LiveState, checkins: np.ndarray) -> np.ndarray:
    """Return the rows that are no later than their user's latest check-in: only they can match."""
    tables = live.counts.tables
    rows = np.flatnonzero(checkins["user"] < len(live.users))
    latest = tables.latest[checkins["user"][rows]]
    return rows[checkins["time"][rows] <= tables.checkins["time"][latest]]
