"""Lists of items as tables in the caller's own ids, for known, unknown and new users."""

from dataclasses import dataclass
from numbers import Integral
from typing import Generic

import numpy as np
import polars as pl

from factorloom._recommend.query.catalog import UNKNOWN, Catalog, texts_at
from factorloom._recommend.query.model import H, RankingModel
from factorloom._recommend.query.ranking import Eligible, Q, Ranking
from factorloom._recommend.query.topk import top_of_scores
from factorloom._runtime.memory import require_memory
from factorloom._runtime.messages import notice
from factorloom.errors import InputError

_BYTES_A_ROW = 200


@dataclass(eq=False)
class Request(Generic[Q, H]):
    """One set of options, put to a model."""

    model: RankingModel[Q, H]
    catalog: Catalog[Q]
    k: int
    allowed: np.ndarray | None = None  # One bool for each item.
    include_seen: bool = False
    explain: bool = False
    threads: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.k, Integral) or isinstance(self.k, bool) or self.k < 1:
            raise InputError(f"`k` must be a whole number, 1 or more, not {self.k!r}")
        self.k = min(int(self.k), self.catalog.n_items)

    def for_users(self, ids: pl.Series, queries: Q) -> pl.DataFrame:
        """Users that the model has not seen, whose code is UNKNOWN, get the catalog's fallback."""
        require_memory(
            len(queries) * self.k * _BYTES_A_ROW,
            f"{len(queries):,} lists of {self.k:,}",
            "lower `k`",
        )
        ranking, unknown, catalog = (
            Ranking.empty(len(queries), self.k),
            queries.user == UNKNOWN,
            self.catalog,
        )
        if not unknown.all():
            eligible = Eligible(None if self.include_seen else catalog.counts, self.allowed)
            ranking.put(~unknown, self.model.top(queries[~unknown], self.k, eligible, self.threads))
        if len(rows := np.flatnonzero(unknown)):
            who = f"{len(rows):,} query(s) of unknown users, such as {ids[int(rows[0])]!r}"
            notice(f"{who}, got {catalog.noun}s {catalog.fallback_reason}")
            for alike, scores in catalog.fallback_scores(queries[rows]):
                ranking.put(rows[alike], self._best(scores))
        table = self._table(ids, queries, ranking, unknown)
        return table.with_columns(reason=self._reasons(queries, ranking)) if self.explain else table

    def for_newcomer(self, label: pl.Series, history: H, query: Q) -> pl.DataFrame:
        """One query, from a user given by events at one or more known items."""
        allowed = (
            np.ones(self.catalog.n_items, bool) if self.allowed is None else self.allowed.copy()
        )
        allowed[history.counts.indices] &= self.include_seen
        ranking = self.model.top_for_newcomer(history, query, self.k, allowed)
        table = self._table(label, query, ranking, np.zeros(1, bool))
        if not self.explain:
            return table
        reasons = self.model.reasons_for_newcomer(history, query, ranking.items[ranking.items >= 0])
        return table.with_columns(reason=pl.Series(_given(reasons), dtype=pl.String))

    def similar_to(self, item: str | None) -> pl.DataFrame:
        """The items most like this one."""
        if (code := int(self.catalog.item_codes([item])[0])) == UNKNOWN:
            raise InputError(f"the model has not seen the {self.catalog.noun} {item!r}")
        scores = self.model.similarity(code).astype(np.float32)
        scores[code] = -np.inf
        return pl.DataFrame(self._listing(self._best(scores)))

    def item_columns(self, items: np.ndarray) -> dict[str, pl.Series]:
        """A job may add columns that depend on its own options."""
        return self.catalog.item_columns(items)

    def _best(self, scores: np.ndarray) -> Ranking:
        return top_of_scores(
            scores[None], np.zeros(1, np.int32), self.k, Eligible(allowed=self.allowed)
        )

    def _reasons(self, queries: Q, ranking: Ranking) -> pl.Series:
        listed = ranking.items >= 0
        asked, reasons = (
            queries[np.nonzero(listed)[0]],
            np.full(listed.sum(), self.catalog.fallback_reason, object),
        )
        if (known := asked.user != UNKNOWN).any():
            reasons[known] = _given(self.model.reasons(asked[known], ranking.items[listed][known]))
        return pl.Series(reasons.tolist(), dtype=pl.String)

    def _table(
        self, ids: pl.Series, queries: Q, ranking: Ranking, fallback: np.ndarray
    ) -> pl.DataFrame:
        row = np.nonzero(ranking.items >= 0)[0]
        context = {
            name: _series(values[row])
            for name, values in self.catalog.query_columns(queries).items()
        }
        columns = {"user": texts_at(ids, row), **context, **self._listing(ranking)}
        return pl.DataFrame(columns | {"fallback": pl.Series(fallback[row])})

    def _listing(self, ranking: Ranking) -> dict[str, pl.Series]:
        listed = ranking.items >= 0
        items, rank, scores = (
            ranking.items[listed],
            np.nonzero(listed)[1] + 1,
            ranking.scores[listed],
        )
        ids = self.catalog.ids_of(items)
        return {
            "rank": pl.Series(rank),
            self.catalog.noun: ids,
            "score": pl.Series(scores),
        } | self.item_columns(items)


def _series(values: np.ndarray) -> pl.Series:
    masked = isinstance(values, np.ma.MaskedArray)
    return (
        pl.Series(values.tolist(), dtype=pl.Series(np.asarray(values[:0])).dtype)
        if masked
        else pl.Series(values)
    )


def _given(reasons: list[str] | None) -> list[str]:
    if reasons is None:
        raise InputError("this model cannot explain its lists; the default one can")
    return reasons
