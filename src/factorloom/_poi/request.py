"""Lists of places in the users' own ids, for known, unknown and new users."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from factorloom._poi.arguments import Scope
from factorloom._poi.data.checkins import Visits
from factorloom._poi.data.geography import distance_km
from factorloom._poi.data.lookup import UNKNOWN, Lookup, texts_at
from factorloom._poi.data.queries import Queries
from factorloom._poi.models.base import Model
from factorloom._query.ranking import Eligible, Ranking
from factorloom._query.topk import top_of_scores
from factorloom._runtime.memory import require_memory
from factorloom._runtime.messages import notice
from factorloom.errors import InputError

_BYTES_A_ROW = 200
_POPULAR = "popular at this hour"


@dataclass(frozen=True, eq=False)
class Request:
    """One set of options, put to a model."""

    model: Model
    lookup: Lookup
    scope: Scope
    k: int
    include_visited: bool = False
    explain: bool = False
    threads: int | None = None

    def for_users(self, ids: pl.Series, queries: Queries) -> pl.DataFrame:
        """Users that the model has not seen, whose code is UNKNOWN, get the places popular at their hour."""
        require_memory(len(queries) * self.k * _BYTES_A_ROW, f"{len(queries):,} lists of {self.k:,}", "lower k")
        ranking, unknown = Ranking.empty(len(queries), self.k), queries.user == UNKNOWN
        if not unknown.all():
            eligible = Eligible(None if self.include_visited else self.model.visits.counts, self.scope.allowed)
            ranking.put(~unknown, self.model.top(queries[~unknown], self.k, eligible, self.threads))
        if unknown.any():
            first = ids[int(unknown.argmax())]
            notice(f"{unknown.sum():,} query(s) of unknown users, such as {first!r}, got places {_POPULAR}")
            for hour in np.unique(queries.hour[unknown]):
                ranking.put(unknown & (queries.hour == hour), self._popular(hour))
        table = self._table(ids, queries, ranking, unknown)
        return table.with_columns(reason=self._reasons(queries, ranking)) if self.explain else table

    def for_newcomer(self, label: pl.Series, history: Visits, query: Queries) -> pl.DataFrame:
        """One query, from a user given by check-ins at one or more known places."""
        everywhere = np.ones(self.model.visits.n_places, bool)
        allowed = everywhere if self.scope.allowed is None else self.scope.allowed.copy()
        allowed[history.place] &= self.include_visited
        ranking = self.model.top_for_newcomer(history, query, self.k, allowed)
        table = self._table(label, query, ranking, np.zeros(1, bool))
        if not self.explain:
            return table
        reasons = self.model.reasons_for_newcomer(history, query, ranking.items[ranking.items >= 0])
        return table.with_columns(reason=pl.Series(reasons, dtype=pl.String))

    def like(self, place: int) -> pl.DataFrame:
        """The places most like this one."""
        scores = self.model.similarity(place).astype(np.float32)
        scores[place] = -np.inf
        return pl.DataFrame(self._listing(self._best(scores)))

    def _popular(self, hour: int) -> Ranking:
        return self._best(self.lookup.popularity(hour))

    def _best(self, scores: np.ndarray) -> Ranking:
        return top_of_scores(scores[None], np.zeros(1, np.int32), self.k, Eligible(allowed=self.scope.allowed))

    def _reasons(self, queries: Queries, ranking: Ranking) -> pl.Series:
        listed = ranking.items >= 0
        asked, reasons = queries[np.nonzero(listed)[0]], np.full(listed.sum(), _POPULAR, object)
        if (known := asked.user != UNKNOWN).any():
            if (own := self.model.reasons(asked[known], ranking.items[listed][known])) is None:
                raise InputError("this model cannot explain its lists; ranker and tenmf can")
            reasons[known] = own
        return pl.Series(reasons.tolist(), dtype=pl.String)

    def _table(self, ids: pl.Series, queries: Queries, ranking: Ranking, fallback: np.ndarray) -> pl.DataFrame:
        row = np.nonzero(ranking.items >= 0)[0]
        asked = {"user": texts_at(ids, row), "hour": pl.Series(queries.hour[row].astype(np.int64))}
        return pl.DataFrame(asked | self._listing(ranking) | {"fallback": pl.Series(fallback[row])})

    def _listing(self, ranking: Ranking) -> dict[str, pl.Series]:
        listed = ranking.items >= 0
        places, rank = ranking.items[listed], pl.Series(np.nonzero(listed)[1] + 1)
        columns = {"rank": rank, "place": self.lookup.ids(places), "score": pl.Series(ranking.scores[listed])}
        columns |= self.lookup.details(places)
        if self.scope.near is not None:
            coordinates = self.model.visits.place_coordinates[places]
            columns["distance_km"] = pl.Series(distance_km(coordinates, self.scope.near).round(3))
        return columns
