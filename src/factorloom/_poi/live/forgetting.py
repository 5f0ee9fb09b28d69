"""Removing users, with their check-ins, from a model's state."""

from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from factorloom._poi.live.state import LiveState
from factorloom.errors import InputError


class Remainder(NamedTuple):
    """What is left once some users have been removed. The codes close up, in the same order."""

    live: LiveState
    kept_users: np.ndarray  # Whether each user of the fit is kept.
    kept_places: np.ndarray  # Whether each place of the fit is kept.


def without_users(live: LiveState, users: np.ndarray) -> Remainder:
    """Remove distinct users, and the places that only they had visited, unless those are public."""
    visits = live.visits
    keeps_user = np.ones(len(live.users), bool)
    keeps_user[users] = False
    if not keeps_user[visits.user].any():
        raise InputError("the only users of the fit cannot be forgotten; delete the model instead")
    keeps_place = _places_to_keep(live, users)

    # The places keep their positions, even those that came from the removed check-ins.
    fitted = replace(
        visits, coordinates=None, listed_coordinates=visits.place_coordinates, unvisited=None
    )
    kept_users = keeps_user[: visits.n_users]
    kept_places = keeps_place[: visits.n_places]
    smaller = LiveState(fitted.take(keeps_user[visits.user]).only(kept_users, kept_places))
    smaller.places.add(list(compress(live.places.added_rows(), keeps_place[visits.n_places :])))
    smaller.places.is_home[:] = live.places.is_home[keeps_place]

    later = live.later[keeps_user[live.later["user"]]]
    if len(later):
        later["user"] = (keeps_user.cumsum() - 1)[later["user"]]
        later["place"] = (keeps_place.cumsum() - 1)[later["place"]]
        added_users = compress(live.users.added, keeps_user[visits.n_users :])
        smaller.add(later, [str(user) for user in added_users])
    return Remainder(smaller, kept_users, kept_places)


def _places_to_keep(live: LiveState, removed_users: np.ndarray) -> np.ndarray:
    removed_visitors = np.zeros(len(live.places), np.int32)
    for user in removed_users.tolist():
        removed_visitors[np.unique(live.history(user)["place"])] += 1
    has_other_visitors = live.counts.visitors > removed_visitors
    return (removed_visitors == 0) | has_other_visitors | live.places.public
