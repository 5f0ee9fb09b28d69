"""Any place model's lists as things now stand: with later check-ins, users and places, and with no stranger's home."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from factorloom._poi.catalog import PlaceCatalog
from factorloom._poi.data.geography import distance_km
from factorloom._poi.data.queries import ANY_MINUTE, Queries
from factorloom._poi.data.visits import Visits
from factorloom._poi.live.state import Situation
from factorloom._poi.models.base import Model
from factorloom._recommend.query.model import RankingModel
from factorloom._recommend.query.ranking import Eligible, Ranking
from factorloom._recommend.query.topk import top_of_scores
from factorloom._runtime.threads import Workers

_NOON = 720
_UNRANKED = "added since the fit"


class LiveAnswers(RankingModel[Queries, Visits]):
    """A query that the model does not follow gets the lists of its fit, bounded by what is now eligible.

    Places that the fit has not seen then come last, the most visited first. `returns` lists visited places too.
    With `fold_in`, a user with recent check-ins is scored afresh from those and their stored ones, as a newcomer is.
    """

    def __init__(
        self, model: Model, catalog: PlaceCatalog, *, returns: bool, fold_in: bool = False
    ) -> None:
        self._model, self._catalog, self._live, self._returns = (
            model,
            catalog,
            catalog.live,
            returns,
        )
        self._n_fitted, self._fold_in = model.visits.n_places, fold_in

    def folding_in(self) -> "LiveAnswers":
        return LiveAnswers(self._model, self._catalog, returns=self._returns, fold_in=True)

    @property
    def counts(self) -> csr_array:
        return self._model.counts

    def score(self, queries: Queries) -> np.ndarray:
        return self._model.score(self._timed(queries))

    def follows(self, queries: Queries) -> np.ndarray:
        return self._model.follows(queries, self._returns)

    def top(
        self, queries: Queries, k: int, eligible: Eligible, threads: int | None = None
    ) -> Ranking:
        """Only `allowed` is taken from `eligible`."""
        ranking, allowed = Ranking.empty(len(queries), k), eligible.allowed
        followed = self.follows(queries)
        alone = followed | self._as_newcomers(queries)

        def answer(row: int) -> None:
            situation, rows = self._situation(queries, row), slice(row, row + 1)
            mask = self._mask(situation.visited, allowed)
            if followed[row]:
                ranking.put(rows, self._model.top_next(situation, k, mask))
            else:
                ranking.put(
                    rows,
                    self._for_history(
                        self._as_newcomer(situation), self._timed(queries[rows]), k, mask
                    ),
                )

        with Workers(threads) as workers:
            workers.map(answer, np.flatnonzero(alone).tolist())
        if not alone.all():
            changed = self._live.changed(queries.user) | queries.has_recent
            for rows, as_fitted in ((~alone & ~changed, True), (~alone & changed, False)):
                if rows.any():
                    ranking.put(
                        rows,
                        self._of_fit(self._timed(queries[rows]), k, allowed, threads, as_fitted),
                    )
        return ranking

    def top_for_newcomer(
        self, history: Visits, query: Queries, k: int, allowed: np.ndarray
    ) -> Ranking:
        if query.minute[0] == ANY_MINUTE:
            query = query.at(_usual_minute(history.minute))
        return self._for_history(history, query, k, self._mask(history.place, allowed))

    def similarity(self, item: int) -> np.ndarray:
        """A place that the fit saw few people at, or none, is like those of its category, and those near it."""
        places = self._live.places
        if self._catalog.learned_from_many(np.array([item]))[0]:
            scores = self._model.similarity(item)
            scores = np.pad(scores, (0, len(places) - len(scores)), constant_values=scores.min())
        else:
            near = np.nan_to_num(
                1 / (1 + distance_km(places.coordinates, places.coordinates[item]))
            )
            scores = (near + (places.category == (places.category[item] or -1))) / 2
        return np.where(self._catalog.open, scores, -np.inf)

    def reasons(self, queries: Queries, items: np.ndarray) -> list[str] | None:
        reasons, followed = np.full(len(items), _UNRANKED, object), self.follows(queries)
        alone = followed | self._as_newcomers(queries)
        for rows in _same_query(queries, np.flatnonzero(alone)):
            situation = self._situation(queries, rows[0])
            if followed[rows[0]]:
                said = self._model.reasons_next(situation, items[rows])
            else:
                said = self.reasons_for_newcomer(
                    self._as_newcomer(situation), self._timed(queries[rows[:1]]), items[rows]
                )
            if said is None:
                return None
            reasons[rows] = said
        if (rest := ~alone & (items < self._n_fitted)).any():
            if (said := self._model.reasons(self._timed(queries[rest]), items[rest])) is None:
                return None
            reasons[rest] = said
        return reasons.tolist()

    def reasons_for_newcomer(self, history: Visits, query: Queries, items: np.ndarray) -> list[str]:
        reasons, ranked = np.full(len(items), _UNRANKED, object), items < self._n_fitted
        minute = _usual_minute(history.minute) if query.minute[0] == ANY_MINUTE else query.minute
        if not len(history):
            reasons[ranked] = self._catalog.fallback_reason
        elif ranked.any():
            reasons[ranked] = self._model.reasons_for_newcomer(
                history, Queries.of(0, minute, query.weekday), items[ranked]
            )
        return reasons.tolist()

    def _as_newcomers(self, queries: Queries) -> np.ndarray:
        is_new = queries.user >= self._model.visits.n_users
        return is_new | queries.has_recent if self._fold_in else is_new

    def _situation(self, queries: Queries, row: int) -> Situation:
        visible = self._catalog.visible_to(queries.user[row : row + 1])
        return self._live.situation(queries, row)._replace(visible=visible)

    def _mask(self, visited: np.ndarray, allowed: np.ndarray | None) -> np.ndarray:
        """The places that one user may be given. A request has already left strangers' places out of `visited`."""
        mask = self._catalog.open.copy()
        mask[visited] = self._returns
        return mask if allowed is None else mask & allowed

    def _timed(self, queries: Queries) -> Queries:
        """With no hour, the user's usual one."""
        minute = queries.minute.copy()
        for row in np.flatnonzero(minute == ANY_MINUTE).tolist():
            minute[row : row + 1] = _usual_minute(
                self._live.situation(queries, row).history["minute"]
            )
        return queries.at(minute)

    def _of_fit(
        self,
        queries: Queries,
        k: int,
        allowed: np.ndarray | None,
        threads: int | None,
        as_fitted: bool,
    ) -> Ranking:
        fitted = slice(self._n_fitted)
        asked = np.ones(self._n_fitted, bool) if allowed is None else allowed[fitted]
        seen = self.counts if as_fitted else self._seen_now(queries)
        eligible = Eligible(
            seen, asked & self._catalog.open[fitted], asked if self._returns else None
        )
        ranking = _widened(self._model.top(queries, min(k, self._n_fitted), eligible, threads), k)
        for row in (
            np.flatnonzero(ranking.items[:, -1] < 0).tolist()
            if len(self._live.places) > self._n_fitted
            else ()
        ):
            visited = queries.user[:0] if as_fitted else self._live.situation(queries, row).visited
            self._fill(ranking, row, self._mask(visited, allowed))
        return ranking

    def _seen_now(self, queries: Queries) -> csr_array:
        """Users × places of the fit, with rows for these users alone."""
        users, rows = np.unique(queries.user, return_index=True)
        places = [np.unique(self._live.situation(queries, row).visited) for row in rows.tolist()]
        places = [own[own < self._n_fitted] for own in places]
        sizes = np.zeros(self.counts.shape[0] + 1, np.int32)
        sizes[users + 1] = list(map(len, places))
        indices = np.concatenate(places)
        return csr_array(
            (np.ones(len(indices), bool), indices, sizes.cumsum(dtype=np.int32)),
            shape=self.counts.shape,
        )

    def _as_newcomer(self, situation: Situation) -> Visits:
        """The user's check-ins, less those at places whose part in the fit is a few other people's history."""
        places = situation.history["place"]
        own_in_fit = np.isin(places, self._catalog.fitted_places_of(situation.user))
        rows = situation.history[own_in_fit | self._catalog.learned_from_many(places)]
        return self._model.visits.of_newcomer(rows["place"], rows["minute"], rows["weekday"])

    def _for_history(self, history: Visits, query: Queries, k: int, mask: np.ndarray) -> Ranking:
        query = replace(query, user=np.zeros(1, np.int32))
        if not len(history):
            scores = self._catalog.popularity(int(query.hour[0]), int(query.weekday[0]))
            return top_of_scores(scores[None], query.user, k, Eligible(None, mask))
        lists = self._model.top_for_newcomer(
            history, query, min(k, self._n_fitted), mask[: self._n_fitted]
        )
        self._fill(ranking := _widened(lists, k), 0, mask)
        return ranking

    def _fill(self, ranking: Ranking, row: int, mask: np.ndarray) -> None:
        items, scores = ranking.items[row], ranking.scores[row]
        if items[-1] < 0 and len(later := np.flatnonzero(mask[self._n_fitted :]) + self._n_fitted):
            listed = np.count_nonzero(items >= 0)
            later = later[
                np.argsort(-self._catalog.visitors()[later], kind="stable")[: len(items) - listed]
            ]
            items[listed : listed + len(later)] = later
            scores[listed : listed + len(later)] = scores[:listed].min(initial=0)


def _usual_minute(minutes: np.ndarray) -> np.ndarray:
    return np.array([np.bincount(minutes // 60).argmax() * 60 + 30 if len(minutes) else _NOON])


def _widened(ranking: Ranking, k: int) -> Ranking:
    if (width := ranking.items.shape[1]) == k:
        return ranking
    wider = Ranking.empty(len(ranking.items), k)
    wider.items[:, :width], wider.scores[:, :width] = ranking
    return wider


def _same_query(queries: Queries, rows: np.ndarray) -> list[np.ndarray]:
    """These rows, in runs that repeat one query."""
    keys = np.column_stack(
        [queries.user, queries.minute, queries.weekday, queries.time, queries.here]
    )[rows]
    return (
        np.split(rows, np.flatnonzero(np.diff(np.nan_to_num(keys), axis=0).any(axis=1)) + 1)
        if len(rows)
        else []
    )
