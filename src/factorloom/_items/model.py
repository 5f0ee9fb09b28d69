"""The fitted item model: an FM, and EASE's links from the user's history."""

import math
from dataclasses import dataclass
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
from factorloom._items.reasons import Scoring, explained
from factorloom._recommend.query.inner_product import InnerProductIndex
from factorloom._recommend.query.model import RankingModel
from factorloom._recommend.query.ranking import Eligible, Ranking, UserQueries
from factorloom._recommend.query.sparse import rows_of, unit_rows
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
class ItemQueries(UserQueries):
    given: (
        np.ndarray
    )  # The sum of the FM's vectors for what came with each query: a context, or a user's features.
    row: np.ndarray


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
        return self.data.log.counts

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
        return rows_of(self.links)

    @cached_property
    def _scoring(self) -> Scoring:
        return Scoring(
            self.data.items, self.machine, self.item_vectors, self.links.T.tocsr(), self.gains
        )

    @cached_property
    def _profiles(self) -> csr_array:
        return unit_rows(ease.profiles(shared_data(self.data), self.settings["feature_weight"]))

    def queries(self, users: np.ndarray, given: np.ndarray | None = None) -> ItemQueries:
        given = (
            np.zeros((len(users), self.machine.n_factors), np.float32) if given is None else given
        )
        return ItemQueries(users.astype(np.int32), given, np.arange(len(users)))

    def query_vectors(self, queries: ItemQueries, history: EventLog | None = None) -> np.ndarray:
        """Each ends in 1. With a `history`, the queries' users are those of that log, whom the FM does not know."""
        users, machine = queries.user, self.machine
        vectors = np.ones((len(users), machine.n_factors + 1), np.float32)
        vectors[:, :-1] = queries.given + machine.history_vectors(
            self.data.log if history is None else history, users
        )
        if history is None:
            vectors[:, :-1] += machine.users[users] + self.user_feature_vectors(users)
        return vectors

    def user_feature_vectors(self, users: np.ndarray) -> np.ndarray:
        """The sum of the FM's vectors for each user's stored features."""
        side = self.data.users
        if not side.coder.size:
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
        linked = (self.histories(queries.user) @ self.links).toarray()
        return self.query_vectors(queries) @ self.item_vectors.T + self.gains * np.log1p(linked)

    def top(
        self, queries: ItemQueries, k: int, eligible: Eligible, threads: int | None = None
    ) -> Ranking:
        return self._top(queries, None, k, eligible, threads)

    def top_for_newcomer(
        self, history: EventLog, query: ItemQueries, k: int, allowed: np.ndarray
    ) -> Ranking:
        return self._top(query, history, k, Eligible(allowed=allowed), 1)

    def _top(
        self,
        queries: ItemQueries,
        history: EventLog | None,
        k: int,
        eligible: Eligible,
        threads: int | None,
    ) -> Ranking:
        index, size, most_gain = (
            self._index,
            len(self.data.items),
            max(self.settings["gain"], self.settings["cold_gain"]),
        )
        ranking, linking = (
            Ranking.empty(len(queries), k),
            (self._link_rows, self.gains, float(most_gain)),
        )
        _ = self.data.log.likes  # Made once, before the threads ask for it.

        def answer(start: int) -> None:
            block = queries[rows := slice(start, start + step)]
            vectors = self.query_vectors(block, history)
            leaders = index.top(vectors, block.user, k, eligible, 1)
            if not (self.links.nnz and most_gain):
                return ranking.put(rows, leaders)
            scratch = np.zeros(size, np.float32), np.zeros(size + 1, np.int32)
            rules, liked = (
                filters(block.user, eligible, size),
                rows_of(self.histories(block.user, history)),
            )
            best = ranking.items[rows], ranking.scores[rows]
            return join_lists(
                liked, *linking, vectors, self.item_vectors, rules, *scratch, *leaders, *best
            )

        with Workers(threads) as workers:
            rounds = math.ceil(len(queries) / (_BLOCK * workers.count)) or 1
            step = max(math.ceil(len(queries) / (rounds * workers.count)), _LEAST_BLOCK)
            workers.map(answer, range(0, len(queries), step))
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

    def reasons(
        self, queries: ItemQueries, items: np.ndarray, history: EventLog | None = None
    ) -> list[str]:
        _, firsts, query = np.unique(queries.row, return_index=True, return_inverse=True)
        vectors, liked = (
            self.query_vectors(queries[firsts], history),
            self.histories(queries.user[firsts], history),
        )
        return explained(self._scoring, liked, vectors, query, items)

    def reasons_for_newcomer(
        self, history: EventLog, query: ItemQueries, items: np.ndarray
    ) -> list[str]:
        return self.reasons(query[np.zeros(len(items), int)], items, history)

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
