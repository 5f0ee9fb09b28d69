"""One call for lists, from the caller's arguments to a table in the caller's ids.

Every call takes the same four steps:

1. Read the arguments into queries, which are in codes. Each kind does this its own way.
2. Turn the options into the eligible items, and into rules.
3. Ask the fitted model for the best k under those. Unknown users get the popular ones.
4. Build the table.
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic

import numpy as np
import polars as pl

from factorloom._recommend.catalog import NO_USERS, Catalog
from factorloom._recommend.fitted import FittedRecommender
from factorloom._recommend.histories import (
    HISTORY,
    HistoryBatch,
    has_histories,
    open_queries,
    read_histories,
)
from factorloom._recommend.ids import UNKNOWN, texts_at
from factorloom._recommend.options import ListOptions
from factorloom._recommend.query.model import best_items
from factorloom._recommend.query.ranking import Eligible, Q, Ranking
from factorloom._recommend.reading.id_tables import is_table
from factorloom._recommend.request_rules import read_rules
from factorloom._recommend.rules.conditions import whole_number
from factorloom._recommend.rules.lists import ListMaker, Rules
from factorloom._runtime.inputs import names_files
from factorloom._runtime.memory import require_memory
from factorloom._runtime.messages import notice
from factorloom._runtime.wording import Message
from factorloom._tables import ReadOptions, Table, text_of
from factorloom.errors import InputError

ColumnNames = Mapping[str, str | None]  # The column of each role. No name turns a role off.

_BYTES_PER_ROW = 200  # About the memory that one row of a result takes while it is built.
_LOWER_K = Message("lower `k`")


@dataclass(frozen=True, eq=False)
class QueryBatch(Generic[Q]):
    """Queries, with what the result shows of each."""

    user_ids: pl.Series
    queries: Q
    echoed: Sequence[pl.Series] = ()  # Columns of the input that end each row of the result.


class Request(ABC, Generic[Q]):
    """Answers one call. The caller holds the model's read lock."""

    fitted: FittedRecommender[Q]
    catalog: Catalog
    k: int
    rules: Rules
    options: ListOptions
    reading: ReadOptions
    threads: int | None

    def __init__(
        self,
        fitted: FittedRecommender[Q],
        k: int,
        options: ListOptions,
        reading: ReadOptions,
        threads: int | None,
    ) -> None:
        """`reading` applies to the files that the options name."""
        self.fitted = fitted
        self.catalog = fitted.catalog
        self.k = min(whole_number(k, "k", 1), self.catalog.n_items)
        self.rules = read_rules(options, self.catalog)
        self.options = options
        self.reading = reading
        self.threads = threads

    def for_one(self, asked: Any) -> pl.DataFrame:
        """Return the list for one `UserQuery`."""
        user_ids = pl.Series([text_of(asked.user)], dtype=pl.String)
        return self._answer(QueryBatch(user_ids, self.read_query(asked)))

    def for_batch(self, source: Any, columns: ColumnNames, reading: ReadOptions) -> pl.DataFrame:
        """Return the lists for many queries, in order."""
        return self._answer(self.read_batch(source, columns, reading))

    def similar_to(self, item: Any) -> pl.DataFrame:
        """Return the items most like this one. A hidden item is refused as an unknown one is."""
        item_id = text_of(item)
        code = int(self.catalog.visible_codes([item_id], NO_USERS)[0])
        if code == UNKNOWN:
            message = f"the model has not seen the {self.catalog.kind.noun} {item_id!r}"
            if self.catalog.hides_items:
                message += ", or keeps it private"
            raise InputError(message)
        scores = self.fitted.similarity(code).astype(np.float32)
        scores[code] = -np.inf
        return self.list_by(scores)

    def list_by(self, scores: np.ndarray) -> pl.DataFrame:
        """Return the list for no user, given a score for every item."""
        maker = ListMaker(
            lambda _, k, among: best_items(scores, k, among.allowed), np.zeros(1, bool)
        )
        ranking = self.rules.rank(maker, self.k, Eligible(allowed=self.allowed(NO_USERS)))
        return pl.DataFrame(self._list_columns(ranking))

    # Step 1: reading the queries.

    def read_batch(self, source: Any, columns: ColumnNames, reading: ReadOptions) -> QueryBatch[Q]:
        """Read a table or a path, or a list of users. None stands for every user."""
        users = self.catalog.users
        if source is None:
            codes = np.arange(len(users))
            return QueryBatch(users.at(codes), self.plain_queries(codes))
        if not (is_table(source) or isinstance(source, str)):
            user_ids = self.fitted.read_ids(source, "user", reading)
            return QueryBatch(user_ids, self.plain_queries(users.encode(user_ids.to_list())))

        table = open_queries(source, reading)
        if not names_files(source):
            source = table  # A table in memory need not be converted again.
        other_columns = {role: name for role, name in columns.items() if role != HISTORY}
        if table is None or not has_histories(table, columns):
            return self.read_table(source, table, other_columns, reading)
        histories = read_histories(table, columns, self.fitted.fit_columns)
        batch = self.read_history_batch(histories, other_columns, reading)
        # These queries need no user, so their lists are told apart by their row in the input.
        numbers = pl.Series("query", np.arange(len(batch.queries)))
        return QueryBatch(batch.user_ids, batch.queries, [*batch.echoed, numbers])

    @abstractmethod
    def read_query(self, asked: Any) -> Q:
        """Read one `UserQuery`."""

    @abstractmethod
    def plain_queries(self, users: np.ndarray) -> Q:
        """Return queries that say nothing but who the users are."""

    @abstractmethod
    def read_table(
        self, source: Any, opened: Table | None, columns: ColumnNames, reading: ReadOptions
    ) -> QueryBatch[Q]:
        """Read a table with a user in each row. `opened` is what `open_queries` made of it."""

    @abstractmethod
    def read_history_batch(
        self, batch: HistoryBatch, columns: ColumnNames, reading: ReadOptions
    ) -> QueryBatch[Q]:
        """Read each row as `read_query` would read its user and its history."""

    # Step 2: the eligible items.

    def eligible(self, users: np.ndarray) -> Eligible:
        allowed = self.allowed(users)
        if self.options.only_seen:
            nothing = np.zeros(self.catalog.n_items, bool)
            if_seen = ~nothing if allowed is None else allowed
            return Eligible(self.catalog.counts, allowed=nothing, allowed_if_seen=if_seen)
        if self.options.include_seen:
            return Eligible(allowed=allowed)
        return Eligible(self.catalog.counts, allowed)

    def allowed(self, users: np.ndarray) -> np.ndarray | None:
        """Return whether each item passes the `ListFilters`, or None if there are none."""
        allow = self._read_item_ids(self.options.allow)
        exclude = self._read_item_ids(self.options.exclude)
        return self.catalog.allowed(allow, exclude, users)

    def _read_item_ids(self, source: Any) -> pl.Series | None:
        if source is None:
            return None
        return self.fitted.read_ids(source, self.catalog.kind.noun, self.reading)

    # Step 3: ranking.

    def _answer(self, batch: QueryBatch[Q]) -> pl.DataFrame:
        queries = batch.queries
        length = self.k + self.rules.skip
        n_bytes = len(queries) * length * _BYTES_PER_ROW
        require_memory(n_bytes, f"{len(queries):,} lists of {length:,}", _LOWER_K)
        eligible = self.eligible(queries.user)
        self._announce_unknown_users(batch)
        maker = ListMaker(
            functools.partial(self._top, queries), self.fitted.has_log_scores(queries)
        )
        ranking = self.rules.rank(maker, self.k, eligible)
        reasons = self._reasons(queries, ranking, eligible) if self.options.explain else None
        return self._table(batch, ranking, reasons)

    def _announce_unknown_users(self, batch: QueryBatch[Q]) -> None:
        unknown = np.flatnonzero(batch.queries.user == UNKNOWN)
        if len(unknown):
            example = batch.user_ids[int(unknown[0])]
            what = f"{self.catalog.kind.noun}s {self.fitted.popular_reason}"
            notice(f"{len(unknown):,} query(s) of unknown users, such as {example!r}, got {what}")

    def _top(self, queries: Q, rows: np.ndarray, k: int, eligible: Eligible) -> Ranking:
        if len(rows) < len(queries):
            queries = queries[rows]
        is_known = queries.user != UNKNOWN
        if len(queries) and is_known.all():
            return self.fitted.top(queries, k, eligible, self.threads)

        ranking = Ranking.empty(len(queries), k)
        if is_known.any():
            ranking.put(is_known, self.fitted.top(queries[is_known], k, eligible, self.threads))
        if not is_known.all():
            ranking.put(~is_known, self.fitted.top_popular(queries[~is_known], k, eligible))
        return ranking

    def _reasons(self, queries: Q, ranking: Ranking, eligible: Eligible) -> list[str]:
        """Return a reason for each listed item."""
        is_known = queries.user != UNKNOWN
        is_personal = is_known[np.nonzero(ranking.items >= 0)[0]]
        reasons = np.full(len(is_personal), self.fitted.popular_reason, object)
        if is_personal.any():
            personal = self.fitted.reasons(queries[is_known], ranking.take(is_known), eligible)
            if personal is None:
                raise InputError("this model cannot explain its lists; the default one can")
            reasons[is_personal] = personal
        return reasons.tolist()

    # Step 4: the table.

    def _table(
        self, batch: QueryBatch[Q], ranking: Ranking, reasons: list[str] | None
    ) -> pl.DataFrame:
        query_rows = np.nonzero(ranking.items >= 0)[0]
        columns = {"user": texts_at(batch.user_ids, query_rows)}
        columns |= self.query_columns(batch.queries, query_rows)
        columns |= self._list_columns(ranking)
        columns["fallback"] = pl.Series(self.is_fallback(batch.queries)[query_rows])
        if reasons is not None:
            columns["reason"] = pl.Series(reasons, dtype=pl.String)
        for column in batch.echoed:
            if column.name not in columns:
                columns[column.name] = column.gather(query_rows)
        return pl.DataFrame(columns)

    def _list_columns(self, ranking: Ranking) -> dict[str, pl.Series]:
        is_listed = ranking.items >= 0
        items = ranking.items[is_listed]
        return {
            "rank": pl.Series(np.nonzero(is_listed)[1] + 1 + self.rules.skip),
            self.catalog.kind.noun: self.catalog.ids_of(items),
            "score": pl.Series(ranking.scores[is_listed]),
            **self.item_columns(items),
        }

    def query_columns(self, queries: Q, rows: np.ndarray) -> dict[str, pl.Series]:
        """Return the columns that follow the user, for these rows of the queries."""
        return {}

    def item_columns(self, items: np.ndarray) -> dict[str, pl.Series]:
        """Return the columns that follow the score."""
        return self.catalog.item_columns(items)

    def is_fallback(self, queries: Q) -> np.ndarray:
        """Return whether each query's list was made without knowing anything of its user."""
        return queries.user == UNKNOWN
