"""Which part of a place model answers each query.

A query by a known user, or by a new one who says where they are or have been, takes one of three
routes. `choose_routes` picks it.

- NEXT_VISIT, `model.top_next`: for a model that uses the date, the position or the latest
  check-ins. The default ranker takes this route whenever a query has more to say than a user and an
  hour, since its other head could not use it: a weekday, a date, a position, `recent`, no hour at
  all, check-ins since the fit, or seen places to list. The model's `follows` holds that rule.
- FOLD_IN, `model.top_for_newcomer`: for a user whom the fit did not see, or one given by `history`.
  They are scored afresh from their check-ins.
- BY_HOUR, `model.top`: for all other queries. It knows only the users and places of the fit.

On every route, updates and privacy decide which places are eligible. The last two routes cannot
score a place that was added after the fit, so they list those last, the most visited first.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from factorloom._poi.catalog import PlaceCatalog
from factorloom._poi.data.geography import distance_km
from factorloom._poi.data.queries import ANY_MINUTE, Queries
from factorloom._poi.data.visits import Visits
from factorloom._poi.live.state import Situation
from factorloom._poi.models.base import Model
from factorloom._recommend.query.model import best_items
from factorloom._recommend.query.ranking import Eligible, Ranking
from factorloom._runtime.threads import Workers

BY_HOUR, FOLD_IN, NEXT_VISIT = range(3)

POPULAR_REASON = "popular at this hour"
_ADDED_REASON = "added since the fit"
_NOON = 12 * 60


def choose_routes(model: Model, queries: Queries, lists_seen: bool) -> np.ndarray:
    """Return the route of each query. A later rule overrides an earlier one."""
    routes = np.full(len(queries), BY_HOUR)
    routes[queries.user >= model.visits.n_users] = FOLD_IN
    routes[model.follows(queries, lists_seen)] = NEXT_VISIT
    routes[queries.fold_in] = FOLD_IN
    return routes


def top(
    model: Model,
    catalog: PlaceCatalog,
    queries: Queries,
    k: int,
    eligible: Eligible,
    threads: int | None,
) -> Ranking:
    """Return the best k places for each query."""
    ranking = Ranking.empty(len(queries), k)
    routes = choose_routes(model, queries, eligible.lists_seen)
    in_bulk = (routes == BY_HOUR) & ~queries.has_recent & ~queries.has_also_seen

    def answer_one(row: int) -> None:
        rows = slice(row, row + 1)
        ranking.put(rows, _top_for_one(model, catalog, queries[rows], routes[row], k, eligible))

    if not in_bulk.all():
        with Workers(threads) as workers:
            workers.map(answer_one, np.flatnonzero(~in_bulk).tolist())
    if in_bulk.any():
        for rows, seen in _group_by_seen(catalog, queries, in_bulk):
            timed = _with_usual_hours(catalog, queries[rows])
            ranking.put(rows, _top_in_bulk(model, catalog, timed, k, eligible, seen, threads))
    return ranking


def top_popular(catalog: PlaceCatalog, queries: Queries, k: int, eligible: Eligible) -> Ranking:
    """Return the places that are popular at each query's hour, for users who are unknown."""
    ranking = Ranking.empty(len(queries), k)
    # Queries share a list if their hours and days match, unless one has places to leave out.
    groups = defaultdict(list)
    keys = zip(queries.hour.tolist(), queries.weekday.tolist(), queries.also_seen, strict=True)
    for row, (hour, weekday, also_seen) in enumerate(keys):
        groups[hour, weekday, None if also_seen is None else row].append(row)
    for (hour, weekday, _), rows in groups.items():
        allowed = _allowed_places(catalog, eligible, queries.also_seen[rows[0]])
        ranking.put(np.array(rows), best_items(catalog.popularity(hour, weekday), k, allowed))
    return ranking


def reasons(
    model: Model, catalog: PlaceCatalog, queries: Queries, ranking: Ranking, eligible: Eligible
) -> list[str] | None:
    """Return a reason for each place that `top` listed, or None if the model cannot explain."""
    routes = choose_routes(model, queries, eligible.lists_seen)
    is_listed = ranking.items >= 0
    is_scored = is_listed & (ranking.items < model.visits.n_places)
    is_scored[routes == NEXT_VISIT] = is_listed[routes == NEXT_VISIT]
    found = np.full(ranking.items.shape, _ADDED_REASON, object)

    for row in np.flatnonzero((routes != BY_HOUR) & is_scored.any(axis=1)).tolist():
        places = ranking.items[row, is_scored[row]]
        texts = _reasons_for_one(model, catalog, queries[row : row + 1], routes[row], places)
        if texts is None:
            return None
        found[row, is_scored[row]] = texts

    by_hour = is_scored & (routes == BY_HOUR)[:, None]
    if by_hour.any():
        query_of_each = _with_usual_hours(catalog, queries)[np.nonzero(by_hour)[0]]
        texts = model.reasons(query_of_each, ranking.items[by_hour])
        if texts is None:
            return None
        found[by_hour] = texts
    return found[is_listed].tolist()


def similarity(model: Model, catalog: PlaceCatalog, place: int) -> np.ndarray:
    """Return how like this place each listable place is.

    If the fit saw few people at the place, or none, only distance and category count.
    """
    places = catalog.live.places
    if catalog.learned_from_many(np.array([place]))[0]:
        scores = model.similarity(place)
        scores = np.pad(scores, (0, len(places) - len(scores)), constant_values=scores.min())
    else:
        distances = distance_km(places.coordinates, places.coordinates[place])
        nearness = np.nan_to_num(1 / (1 + distances))
        same_category = (places.category == places.category[place]) & (places.category != 0)
        scores = (nearness + same_category) / 2
    return np.where(catalog.listable, scores, -np.inf)


# Queries that are answered one at a time.


def _top_for_one(
    model: Model, catalog: PlaceCatalog, query: Queries, route: int, k: int, eligible: Eligible
) -> Ranking:
    situation = _situation(catalog, query)
    allowed = _allowed_places(catalog, eligible, situation.visited, query.also_seen[0])
    if route == NEXT_VISIT:
        return model.top_next(situation, k, allowed)

    query = _with_usual_hours(catalog, query)
    n_fitted = model.visits.n_places
    if route == BY_HOUR:
        ranking = model.top(query, min(k, n_fitted), Eligible(allowed=allowed[:n_fitted]), 1)
    else:
        history = _newcomer_history(catalog, situation)
        if not len(history):
            popularity = catalog.popularity(int(query.hour[0]), int(query.weekday[0]))
            return best_items(popularity, k, allowed)
        query = Queries.of(0, query.minute, query.weekday)
        ranking = model.top_for_newcomer(history, query, min(k, n_fitted), allowed[:n_fitted])
    ranking = _padded(ranking, k)
    _append_added_places(catalog, ranking, 0, allowed)
    return ranking


def _reasons_for_one(
    model: Model, catalog: PlaceCatalog, query: Queries, route: int, places: np.ndarray
) -> list[str] | None:
    situation = _situation(catalog, query)
    if route == NEXT_VISIT:
        return model.reasons_next(situation, places)
    history = _newcomer_history(catalog, situation)
    if not len(history):
        return [POPULAR_REASON] * len(places)
    query = _with_usual_hours(catalog, query)
    return model.reasons_for_newcomer(history, Queries.of(0, query.minute, query.weekday), places)


def _situation(catalog: PlaceCatalog, query: Queries) -> Situation:
    return catalog.live.situation(query, 0)._replace(visible=catalog.visible_to(query.user))


def _newcomer_history(catalog: PlaceCatalog, situation: Situation) -> Visits:
    """Return the user's check-ins, less those that would lead to a few other people's history."""
    places = situation.history["place"]
    was_theirs_in_fit = np.isin(places, catalog.fitted_places_of(situation.user))
    checkins = situation.history[was_theirs_in_fit | catalog.learned_from_many(places)]
    return catalog.visits.of_newcomer(checkins["place"], checkins["minute"], checkins["weekday"])


# Queries that are answered in bulk.


def _group_by_seen(
    catalog: PlaceCatalog, queries: Queries, rows: np.ndarray
) -> Iterator[tuple[np.ndarray, csr_array]]:
    """Split a mask of rows in two, each with a matrix of the places that its users have seen.

    The fit's own matrix serves all users who have not checked in since.
    """
    has_changed = catalog.live.changed(queries.user)
    if (rows & ~has_changed).any():
        yield rows & ~has_changed, catalog.counts
    if (rows & has_changed).any():
        yield rows & has_changed, _seen_now(catalog, queries.user[rows & has_changed])


def _seen_now(catalog: PlaceCatalog, users: np.ndarray) -> csr_array:
    """Return a matrix shaped like `catalog.counts`, with up-to-date rows for these users alone."""
    n_users, n_places = catalog.counts.shape
    sizes = np.zeros(n_users + 1, np.int32)
    rows = []
    for user in np.unique(users).tolist():
        places = np.unique(catalog.places_of(user))
        rows.append(places[places < n_places])
        sizes[user + 1] = len(rows[-1])
    columns = np.concatenate(rows)
    arrays = np.ones(len(columns), bool), columns, sizes.cumsum(dtype=np.int32)
    return csr_array(arrays, shape=(n_users, n_places))


def _top_in_bulk(
    model: Model,
    catalog: PlaceCatalog,
    queries: Queries,
    k: int,
    eligible: Eligible,
    seen: csr_array,
    threads: int | None,
) -> Ranking:
    n_fitted = model.visits.n_places
    if_unseen = _allowed_places(catalog, eligible)[:n_fitted]
    if_seen = None
    if eligible.lists_seen:
        if_seen = np.full(n_fitted, eligible.allows_seen(slice(n_fitted)))
    ranking = model.top(queries, min(k, n_fitted), Eligible(seen, if_unseen, if_seen), threads)
    ranking = _padded(ranking, k)

    if catalog.n_items > n_fitted:
        for row in np.flatnonzero(ranking.items[:, -1] < 0).tolist():
            visited = catalog.places_of(int(queries.user[row]))
            _append_added_places(catalog, ranking, row, _allowed_places(catalog, eligible, visited))
    return ranking


# What the routes share.


def _allowed_places(
    catalog: PlaceCatalog, eligible: Eligible, *visited: np.ndarray | None
) -> np.ndarray:
    """Return whether each place may be listed to a user who has been to the `visited` ones.

    A user's own private places are eligible for them. The request has kept other people's out.
    """
    allowed = catalog.listable.copy()
    if eligible.allowed is not None:
        allowed &= eligible.allowed
    for places in visited:
        if places is not None:
            allowed[places] = eligible.allows_seen(places)
    return allowed


def _with_usual_hours(catalog: PlaceCatalog, queries: Queries) -> Queries:
    """Give each query that has no hour the middle of its user's most frequent one, or else noon."""
    untimed = np.flatnonzero(queries.minute == ANY_MINUTE)
    if not len(untimed):
        return queries
    minute = queries.minute.copy()
    for row in untimed.tolist():
        hours = catalog.live.situation(queries, row).history["minute"] // 60
        minute[row] = np.bincount(hours).argmax() * 60 + 30 if len(hours) else _NOON
    return queries.at(minute)


def _padded(ranking: Ranking, k: int) -> Ranking:
    """Return the same lists with room for k places."""
    width = ranking.items.shape[1]
    if width == k:
        return ranking
    wider = Ranking.empty(len(ranking.items), k)
    wider.items[:, :width] = ranking.items
    wider.scores[:, :width] = ranking.scores
    return wider


def _append_added_places(
    catalog: PlaceCatalog, ranking: Ranking, row: int, allowed: np.ndarray
) -> None:
    """Fill a short list with allowed places that the fit did not see, the most visited first."""
    places = ranking.items[row]
    scores = ranking.scores[row]
    n_fitted = catalog.visits.n_places
    if places[-1] >= 0 or not allowed[n_fitted:].any():
        return
    added = n_fitted + np.flatnonzero(allowed[n_fitted:])
    by_visitors = np.argsort(-catalog.visitors()[added], kind="stable")
    n_listed = np.count_nonzero(places >= 0)
    added = added[by_visitors[: len(places) - n_listed]]
    places[n_listed : n_listed + len(added)] = added
    scores[n_listed : n_listed + len(added)] = scores[:n_listed].min(initial=0)
