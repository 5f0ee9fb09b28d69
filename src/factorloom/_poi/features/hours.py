"""When in the day each place is visited."""

import numpy as np
from scipy.sparse import csr_array

from factorloom._poi.data.visits import Visits

HOURS = 24
_MOST_POWER = 4


def visitors_by_hour(visits: Visits) -> csr_array:
    """Places × hours: how many different users came."""
    keys = np.unique(
        (visits.place.astype(np.int64) * HOURS + visits.hour) * visits.n_users + visits.user
    )
    cells = np.divmod(keys // visits.n_users, HOURS)
    return csr_array((np.ones(len(keys), np.float32), cells), shape=(visits.n_places, HOURS))


def nearby_slots(spread: float, count: int = HOURS) -> np.ndarray:
    """Slots × slots: a bell curve around the clock, whose deviation is `spread` slots and whose peak is 1."""
    apart = np.abs(np.arange(count) - np.arange(count)[:, None])
    return np.exp(-0.5 * (np.minimum(apart, count - apart) / max(spread, 1e-3)) ** 2).astype(
        np.float32
    )


def hour_lift(
    visits: Visits, power: float = 1.0, spread: float = 1.5, prior: float = 10.0
) -> np.ndarray:
    """Hours × places: the lift of each place's visitors, to a power."""
    lift = lift_of_counts(visitors_by_hour(visits), spread, prior)
    lift **= min(power, _MOST_POWER)
    return lift


def lift_of_counts(visitors: csr_array | np.ndarray, spread: float, prior: float) -> np.ndarray:
    """From places × hours to hours × places: a place's smoothed share at that hour, over the share for all places.

    Each place is given `prior` imaginary visitors who keep everybody's hours, so a little-known place stays near 1.
    """
    weights = nearby_slots(spread)
    lift = np.ascontiguousarray((visitors @ (weights / weights.sum(axis=0))).T)
    overall = lift.sum(axis=1, keepdims=True) / max(visitors.sum(), 1)
    prior = max(prior, 1e-3)
    lift /= np.maximum(overall, np.float32(1e-9))
    lift += np.float32(prior)
    lift /= visitors.sum(axis=1) + np.float32(prior)
    return lift
