"""Why TenMF lists a place. A user's factors are a sum over their own visits, so each score is too."""

import numpy as np

from factorloom._poi.data.queries import Queries
from factorloom._poi.data.visits import Visits
from factorloom._poi.models.tenmf.blend import Blend

_NAMED_SHARE = 0.5  # A second visited place is named if it adds this much of what the first does.
_MOST_NAMED = 2
_TIMELY = 1.25


def explain(blend: Blend, visits: Visits, queries: Queries, places: np.ndarray) -> list[str]:
    """For each query and its place: the visited places that raise it most, and whether the hour does."""
    reasons = [""] * len(queries)
    users = np.unique(queries.user)
    for rows, own in zip(_rows_of(queries.user, users), _rows_of(visits.user, users), strict=True):
        history = visits.take(own)
        for row, reason in zip(
            rows, _of_one_user(blend, history, queries[rows], places[rows]), strict=True
        ):
            reasons[row] = reason
    return reasons


def _rows_of(codes: np.ndarray, users: np.ndarray) -> list[np.ndarray]:
    """The rows of each of some sorted users, in one pass."""
    rows = np.flatnonzero(np.isin(codes, users))
    rows = rows[np.argsort(codes[rows], kind="stable")]
    return np.split(rows, np.searchsorted(codes[rows], users))[1:]


def _of_one_user(blend: Blend, history: Visits, queries: Queries, places: np.ndarray) -> list[str]:
    visited = np.unique(history.place)
    added, now, usual = (
        np.zeros((len(visited), len(places))),
        np.zeros(len(places)),
        np.zeros(len(places)),
    )
    for member, weight in blend.parts:
        user, targets = member.users[queries.user[0]], weight * member.places[places]
        cell_places, parts = member.parts_of_user(history)
        np.add.at(
            added, np.searchsorted(visited, cell_places), parts @ (targets * member.at(queries)).T
        )
        now += targets * member.at(queries) @ user
        usual += targets * member.profiles[-1].mean(axis=0) @ user
    timely = (usual > 0) & (now > _TIMELY * usual)
    reasons = [_in_words(history, visited, *terms) for terms in zip(added.T, timely, strict=True)]
    shared = (
        blend.crowd.weight * blend.crowd.places[places, queries.hour]
        if blend.crowd
        else np.full_like(now, -np.inf)
    )
    return np.where(shared > now, "popular at this hour", reasons).tolist()


def _in_words(history: Visits, visited: np.ndarray, added: np.ndarray, timely: bool) -> str:
    best = np.argsort(-added, kind="stable")[:_MOST_NAMED]
    named = best[added[best] > _NAMED_SHARE * added.max(initial=0)]
    names = " and ".join(history.place_label(place) for place in visited[named])
    because = (
        f"goes with {names}, where you have been"
        if names
        else "none of your own places points to it"
    )
    return because + "; suits this hour" * bool(timely)
