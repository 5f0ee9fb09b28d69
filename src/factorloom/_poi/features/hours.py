"""When in the day each place is visited.

A place's lift at an hour is the share of its visitors who come at about that hour, divided by the
same share for all places. It is above 1 when the place is unusually busy.
"""

import numpy as np
from scipy.sparse import csr_array

from factorloom._poi.data.visits import Visits

HOURS = 24
_MAX_POWER = 4


def visitors_by_hour(visits: Visits) -> csr_array:
    """Count the different users who came, as a matrix of places × hours."""
    place_hour = visits.place.astype(np.int64) * HOURS + visits.hour
    keys = np.unique(place_hour * visits.n_users + visits.user)
    cells = np.divmod(keys // visits.n_users, HOURS)
    return csr_array((np.ones(len(keys), np.float32), cells), shape=(visits.n_places, HOURS))


def nearby_slots(spread: float, count: int = HOURS) -> np.ndarray:
    """Return slots × slots weights: a bell curve around the clock, with a peak of 1.

    `spread` is its standard deviation, in slots.
    """
    difference = np.abs(np.arange(count) - np.arange(count)[:, None])
    distance = np.minimum(difference, count - difference)
    return np.exp(-0.5 * (distance / max(spread, 1e-3)) ** 2).astype(np.float32)


def hour_lift(
    visits: Visits, power: float = 1.0, spread: float = 1.5, prior: float = 10.0
) -> np.ndarray:
    """Return each place's lift raised to `power`, as a matrix of hours × places."""
    lift = lift_of_counts(visitors_by_hour(visits), spread, prior)
    lift **= min(power, _MAX_POWER)
    return lift


def lift_of_counts(visitors: csr_array | np.ndarray, spread: float, prior: float) -> np.ndarray:
    """Turn counts, places × hours, into lifts, hours × places.

    Counts are smoothed over `spread` hours. Each place also gets `prior` imaginary visitors who
    keep everybody's hours, so that the lift of a little-known place stays near 1.
    """
    weights = nearby_slots(spread)
    lift = np.ascontiguousarray((visitors @ (weights / weights.sum(axis=0))).T)
    overall_share = lift.sum(axis=1, keepdims=True) / max(visitors.sum(), 1)
    prior = max(prior, 1e-3)
    lift /= np.maximum(overall_share, np.float32(1e-9))
    lift += np.float32(prior)
    lift /= visitors.sum(axis=1) + np.float32(prior)
    return lift
