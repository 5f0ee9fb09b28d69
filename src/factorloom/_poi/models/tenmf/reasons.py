"""Why TenMF lists a place.

A user's factors are a sum over their own visits, so a score can be split among those visits.
"""

import numpy as np

from factorloom._poi.data.queries import Queries
from factorloom._poi.data.visits import Visits
from factorloom._poi.models.tenmf.blend import Blend

_MAX_NAMED = 2
_NAMED_SHARE = 0.5  # A second visited place is named if it adds this share of what the first adds.
_HOUR_RATIO = 1.25  # A place suits the hour if it scores so many times its all-day mean.


def explain(blend: Blend, visits: Visits, queries: Queries, places: np.ndarray) -> list[str]:
    """For each query and its place, name the visited places that raise it most, and the hour."""
    reasons = np.empty(len(queries), object)
    users = np.unique(queries.user)
    query_rows = _rows_by_user(queries.user, users)
    visit_rows = _rows_by_user(visits.user, users)
    for rows, history_rows in zip(query_rows, visit_rows, strict=True):
        history = visits.take(history_rows)
        reasons[rows] = _explain_to_one_user(blend, history, queries[rows], places[rows])
    return reasons.tolist()


def _rows_by_user(codes: np.ndarray, users: np.ndarray) -> list[np.ndarray]:
    """Return the positions in `codes` of each of some sorted users."""
    rows = np.flatnonzero(np.isin(codes, users))
    rows = rows[np.argsort(codes[rows], kind="stable")]
    return np.split(rows, np.searchsorted(codes[rows], users))[1:]


def _explain_to_one_user(
    blend: Blend, history: Visits, queries: Queries, places: np.ndarray
) -> list[str]:
    visited = np.unique(history.place)
    contributions = np.zeros((len(visited), len(places)))
    score_now = np.zeros(len(places))
    score_all_day = np.zeros(len(places))
    for member, weight in blend.active:
        user = member.users[queries.user[0]]
        targets = weight * member.places[places]
        targets_now = targets * member.time_factors(queries)
        fold_in = member.fold_in(history)
        cell_rows = np.searchsorted(visited, fold_in.places)
        np.add.at(contributions, cell_rows, fold_in.parts @ targets_now.T)
        score_now += targets_now @ user
        score_all_day += targets * member.all_day @ user

    suits_hour = (score_all_day > 0) & (score_now > _HOUR_RATIO * score_all_day)
    is_mostly_prior = np.zeros(len(places), bool)
    if blend.prior:
        is_mostly_prior = blend.prior.weight * blend.prior.places[places, queries.hour] > score_now

    reasons = []
    for row in range(len(places)):
        if is_mostly_prior[row]:
            reasons.append("popular at this hour")
            continue
        reason = _name_sources(history, visited, contributions[:, row])
        reasons.append(f"{reason}; suits this hour" if suits_hour[row] else reason)
    return reasons


def _name_sources(history: Visits, visited: np.ndarray, contributions: np.ndarray) -> str:
    best = np.argsort(-contributions, kind="stable")[:_MAX_NAMED]
    named = best[contributions[best] > _NAMED_SHARE * contributions.max(initial=0)]
    names = " and ".join(history.place_label(place) for place in visited[named])
    if not names:
        return "none of your own places points to it"
    return f"goes with {names}, where you have been"
