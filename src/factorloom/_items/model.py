"""The fitted item model: an FM, and EASE's links from the user's history."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from factorloom._items import links as ease
from factorloom._items.data.dataset import ItemData, matrix_contents, matrix_from
from factorloom._items.data.events import EventLog
from factorloom._items.fm.machine import Machine
from factorloom._items.joining import join_lists
from factorloom._items.privacy import shared_data, shared_popularity
from factorloom._items.queries import ItemQueries, events_of_queries
from factorloom._items.reasons import Scoring, explained
from factorloom._recommend.query.inner_product import InnerProductIndex
from factorloom._recommend.query.model import RankingModel
from factorloom._recommend.query.ranking import Eligible, Ranking
from factorloom._recommend.query.sparse import csr_arrays, unit_rows
from factorloom._recommend.query.topk import filters
from factorloom._runtime.messages import warn
from factorloom._runtime.threads import Workers
from factorloom._storage import Contents

_BLOCK, _LEAST_BLOCK = 1024, 64
_OLDEST_WEIGHT = 0.1
_USUAL_LINKS = 2  # A sum of this many links of the mean weight counts as 1.
_NUMBERS = (
    "gain",
    "cold_gain",
    "cold_offset",
    "half_life",
    "link_power",
    "damping",
    "ease_l2",
    "feature_weight",
)


@dataclass(frozen=True, eq=False)
class ItemModel(RankingModel[ItemQueries, EventLog]):
    """It never changes: an update gives another."""

    data: ItemData
    machine: Machine
    links: csr_array  # from an item in a history to the items that it speaks for
    settings: dict[str, Any]

    @classmethod
    def of(
        cls, data: ItemData, machine: Machine, weights: csr_array | None, settings: dict[str, Any]
    ) -> Self:
        """From the weights of EASE's regressions."""
        weights = (
            csr_array((len(data.items),) * 2, dtype=np.float32) if weights is None else weights
        )
        return cls.with_links(
            data, machine, ease.shaped(weights, data.log.popularity, settings), settings
        )

    @classmethod
    def with_links(
        cls, data: ItemData, machine: Machine, links: csr_array, settings: dict[str, Any]
    ) -> Self:
        """From shaped links, which are rescaled in place so that a gain means the same on any data."""
        unit = _USUAL_LINKS * float(links.data.mean()) if links.nnz else 0.0
        links.data /= unit or 1
        return cls(data, machine, links, settings | {"link_unit": unit})

    @property
    def counts(self) -> csr_array:
        return self.data.log.hidden

    @cached_property
    def popularity(self) -> np.ndarray:
        """The users who like each item, as far as a list may show it."""
        return shared_popularity(self.data.log)

    @cached_property
    def item_vectors(self) -> np.ndarray:
        """Each ends in the item's weight, so that its product with a query's vector is the FM's score."""
        vectors = self.machine.item_vectors(self.data)
        vectors[self.popularity == 0, -1] += self.settings["cold_offset"]
        return vectors

    @cached_property
    def _index(self) -> InnerProductIndex:
        return InnerProductIndex(self.item_vectors)

    @cached_property
    def gains(self) -> np.ndarray:
        return np.where(
            self.popularity > 0, self.settings["gain"], self.settings["cold_gain"]
        ).astype("f4")

    @cached_property
    def _link_rows(self) -> Any:
        return csr_arrays(self.links)

    @cached_property
    def _scoring(self) -> Scoring:
        return Scoring(
            self.data.items, self.machine, self.item_vectors, self.links.T.tocsr(), self.gains
        )

    @cached_property
    def _profiles(self) -> csr_array:
        return unit_rows(ease.profiles(shared_data(self.data), self.settings["feature_weight"]))

    def queries(self, users: np.ndarray, given: np.ndarray | None = None) -> ItemQueries:
        """Return queries for these user codes. `given` is zero by default."""
        if given is None:
            given = np.zeros((len(users), self.machine.n_factors), np.float32)
        return ItemQueries.of(users, given)

    def query_vectors(self, queries: ItemQueries) -> np.ndarray:
        """Return the FM's vector for each query. It ends in 1, to take up an item's weight."""
        return self._query_vectors(queries, *events_of_queries(self.data.log, queries))

    def _query_vectors(
        self, queries: ItemQueries, log: EventLog, log_users: np.ndarray
    ) -> np.ndarray:
        machine = self.machine
        vectors = np.ones((len(queries), machine.n_factors + 1), np.float32)
        vectors[:, :-1] = queries.given + machine.history_vectors(log, log_users)
        is_stored = queries.user < len(machine.users)
        users = queries.user[is_stored]
        stored_features = self.user_feature_vectors(users)
        stored_features[queries.has_features[is_stored]] = 0
        vectors[is_stored, :-1] += machine.users[users] + stored_features
        return vectors

    def user_feature_vectors(self, users: np.ndarray) -> np.ndarray:
        """The sum of the FM's vectors for each user's stored features."""
        side = self.data.users
        if not (side.coder.size and len(users)):
            return np.zeros((len(users), self.machine.n_factors), np.float32)
        return side.coder.values(side.features[users]) @ self.machine.user_features

    def histories(self, users: np.ndarray, history: EventLog | None = None) -> csr_array:
        """What each liked item's links count for: rows of unit length, the latest events weighing most."""
        log = self.data.log if history is None else history
        liked, ages = log.likes.of(users)
        fading = (
            1
            if log.time is None
            else np.maximum(0.5 ** (ages / self.settings["half_life"]), _OLDEST_WEIGHT)
        )
        return unit_rows(
            csr_array(
                (liked.data * fading, liked.indices, liked.indptr), (len(users), log.shape[1])
            )
        )

    def score(self, queries: ItemQueries) -> np.ndarray:
        log, log_users = events_of_queries(self.data.log, queries)
        linked = (self.histories(log_users, log) @ self.links).toarray()
        vectors = self._query_vectors(queries, log, log_users)
        return vectors @ self.item_vectors.T + self.gains * np.log1p(linked)

    def top(
        self, queries: ItemQueries, k: int, eligible: Eligible, threads: int | None = None
    ) -> Ranking:
        """Where `eligible.seen` is given, a query's own events count as seen too."""
        ranking = Ranking.empty(len(queries), k)
        _ = self._index, self._link_rows, self.data.log.likes  # Built before the threads need them.

        with Workers(threads) as workers:
            rounds = math.ceil(len(queries) / (_BLOCK * workers.count)) or 1
            block_size = max(math.ceil(len(queries) / (rounds * workers.count)), _LEAST_BLOCK)

            def answer_block(start: int) -> None:
                rows = slice(start, start + block_size)
                ranking.put(rows, self._top_of_block(queries[rows], k, eligible))

            workers.map(answer_block, range(0, len(queries), block_size))
        return ranking

    def _top_of_block(self, queries: ItemQueries, k: int, eligible: Eligible) -> Ranking:
        log, log_users = events_of_queries(self.data.log, queries)
        if log is not self.data.log and eligible.seen is not None:
            eligible = replace(eligible, seen=log.hidden)
        vectors = self._query_vectors(queries, log, log_users)
        leaders = self._index.top(vectors, log_users, k, eligible, 1)
        most_gain = float(max(self.settings["gain"], self.settings["cold_gain"]))
        if not (self.links.nnz and most_gain):
            return leaders

        n_items = len(self.data.items)
        ranking = Ranking.empty(len(queries), k)
        liked = csr_arrays(self.histories(log_users, log))
        linking = self._link_rows, self.gains, most_gain
        rules = filters(log_users, eligible, n_items)
        scratch = np.zeros(n_items, np.float32), np.zeros(n_items + 1, np.int32)
        join_lists(liked, *linking, vectors, self.item_vectors, rules, *scratch, *leaders, *ranking)
        return ranking

    def similarity(self, item: int) -> np.ndarray:
        """The mean of two cosines: between the items' users and features, and between their vectors in the FM."""
        if not (self.popularity[item] or self.data.items.features[[item]].nnz):
            warn(
                f"nothing is listed, as the item {self.data.items.ids[item]!r} has no features and too few users"
            )
            return np.full(len(self.data.items), -np.inf)
        vectors = self.item_vectors[:, :-1]
        lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
        cosines = self._profiles @ self._profiles[[item]].toarray()[0]
        if not self.machine.n_factors:
            return cosines
        return (cosines + vectors @ vectors[item] / np.maximum(lengths * lengths[item], 1e-20)) / 2

    def reasons_for_lists(self, queries: ItemQueries, ranking: Ranking) -> list[str]:
        """Return a reason for each listed item, in order."""
        log, log_users = events_of_queries(self.data.log, queries)
        vectors = self._query_vectors(queries, log, log_users)
        is_listed = ranking.items >= 0
        query_of_item = np.nonzero(is_listed)[0]
        liked = self.histories(log_users, log)
        return explained(self._scoring, liked, vectors, query_of_item, ranking.items[is_listed])

    def to_contents(self) -> Contents:
        contents = Contents({"settings": self.settings})
        contents.add("data", self.data.to_contents())
        contents.add("machine", self.machine.to_contents())
        contents.add("links", matrix_contents(self.links))
        return contents

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        data, settings = (
            ItemData.from_contents(contents.part("data")),
            dict(contents.meta["settings"]),
        )
        settings |= {name: float(settings[name]) for name in (*_NUMBERS, "link_unit")}
        links = matrix_from(contents.part("links"), (len(data.items),) * 2)
        return cls(data, Machine.from_contents(contents.part("machine"), data), links, settings)
