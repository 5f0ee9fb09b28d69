"""The first stage of the item model: an FM, plus EASE's links from the user's history."""

import math
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from factorloom._items import links as ease
from factorloom._items.baskets import has_baskets
from factorloom._items.data.dataset import ItemData, matrix_contents, matrix_from
from factorloom._items.data.events import EventLog
from factorloom._items.fm.machine import ItemFM
from factorloom._items.joining import join_lists
from factorloom._items.privacy import shared_data, shared_popularity
from factorloom._items.queries import ItemQueries, events_of_queries
from factorloom._items.reasons import Scoring, explained
from factorloom._items.settings import FirstStageSettings
from factorloom._recommend.query.inner_product import InnerProductIndex
from factorloom._recommend.query.ranking import Eligible, Ranking
from factorloom._recommend.query.sparse import CsrArrays, csr_arrays, unit_rows
from factorloom._recommend.query.topk import filters
from factorloom._runtime.messages import warn
from factorloom._runtime.threads import Workers
from factorloom._storage import Contents

OLDEST_WEIGHT = 0.1  # The least that the links of an old event count for.
_USUAL_LINKS = 2  # A sum of this many links of the mean weight counts as 1.
_MOST_BLOCK_QUERIES = 1024
_FEWEST_BLOCK_QUERIES = 64


@dataclass(frozen=True, eq=False)
class ItemModel:
    """It never changes: an update gives another. Whatever is derived is built on first use."""

    data: ItemData
    machine: ItemFM
    links: csr_array  # From an item in a history to the items that it speaks for.
    settings: FirstStageSettings

    @classmethod
    def of(
        cls,
        data: ItemData,
        machine: ItemFM,
        weights: csr_array | None,
        settings: FirstStageSettings,
    ) -> Self:
        """Make a model from the weights of EASE's regressions, if it has any."""
        if weights is None:
            weights = csr_array((len(data.items), len(data.items)), dtype=np.float32)
        links = ease.shaped(weights, data.log.popularity, settings)
        return cls.with_links(data, machine, links, settings)

    @classmethod
    def with_links(
        cls, data: ItemData, machine: ItemFM, links: csr_array, settings: FirstStageSettings
    ) -> Self:
        """Make a model from shaped links, which are divided in place by their unit."""
        unit = _USUAL_LINKS * float(links.data.mean()) if links.nnz else 0.0
        links.data /= unit or 1
        return cls(data, machine, links, replace(settings, link_unit=unit))

    # The items.

    @property
    def counts(self) -> csr_array:
        """Users × items: the events that keep an item out of a user's list of new ones."""
        return self.data.log.hidden

    @cached_property
    def popularity(self) -> np.ndarray:
        """The number of users who like each item, as far as a list may show it."""
        return shared_popularity(self.data.log)

    @cached_property
    def is_learned(self) -> np.ndarray:
        """Whether the model has learned from each item's events. The other items are cold."""
        return self.popularity > 0

    @cached_property
    def item_vectors(self) -> np.ndarray:
        """Each ends in the item's weight, so its product with a query's is the FM's score."""
        vectors = self.machine.item_vectors(self.data)
        vectors[~self.is_learned, -1] += self.settings.cold_offset
        return vectors

    @cached_property
    def mean_item_vector(self) -> np.ndarray:
        shares = self.popularity / max(self.popularity.sum(), 1)
        return shares.astype(np.float32) @ self.item_vectors

    @cached_property
    def index(self) -> InnerProductIndex:
        return InnerProductIndex(self.item_vectors)

    @cached_property
    def gains(self) -> np.ndarray:
        gains = np.where(self.is_learned, self.settings.gain, self.settings.cold_gain)
        return gains.astype(np.float32)

    @cached_property
    def link_arrays(self) -> CsrArrays:
        return csr_arrays(self.links)

    @cached_property
    def has_baskets(self) -> bool:
        return has_baskets(self.data.log)

    # The queries.

    def queries(self, users: np.ndarray, given: np.ndarray | None = None) -> ItemQueries:
        """Return queries for these user codes. `given` is zero by default."""
        if given is None:
            given = np.zeros((len(users), self.machine.n_factors), np.float32)
        return ItemQueries.of(users, given)

    def context_vectors(self, events: EventLog) -> np.ndarray | None:
        """Return the FM's vector for each event's context, if the events have one."""
        if events.context is None:
            return None
        return self.data.context.values(events.context) @ self.machine.context

    def profile_vectors(self, queries: ItemQueries) -> np.ndarray:
        """Return each query's vector without its history: its user, features and context.

        A vector ends in 1, to take up an item's weight.
        """
        vectors = np.ones((len(queries), self.machine.n_factors + 1), np.float32)
        vectors[:, :-1] = queries.given
        rows = np.flatnonzero((queries.user >= 0) & (queries.user < len(self.machine.users)))
        vectors[rows, :-1] += self.machine.users[queries.user[rows]]
        if self.data.users.coder.size:
            rows = rows[~queries.has_features[rows]]
            vectors[rows, :-1] += self._user_feature_vectors[queries.user[rows]]
        return vectors

    def query_vectors(self, queries: ItemQueries) -> np.ndarray:
        """Return the FM's whole vector for each query."""
        return self._query_vectors(queries, *events_of_queries(self.data.log, queries))

    def _query_vectors(
        self, queries: ItemQueries, log: EventLog, log_users: np.ndarray
    ) -> np.ndarray:
        vectors = self.profile_vectors(queries)
        vectors[:, :-1] += self.machine.history_vectors(log, log_users)
        return vectors

    @cached_property
    def _user_feature_vectors(self) -> np.ndarray:
        users = self.data.users
        return users.coder.values(users.features) @ self.machine.user_features

    def _link_weights(self, log: EventLog, users: np.ndarray) -> csr_array:
        """Return what each liked item's links count for, in rows of unit length."""
        liked, ages = log.likes.of(users)
        weights = liked.data
        if log.time is not None:
            weights = weights * np.maximum(0.5 ** (ages / self.settings.half_life), OLDEST_WEIGHT)
        shape = (len(users), log.shape[1])
        return unit_rows(csr_array((weights, liked.indices, liked.indptr), shape))

    # The answers.

    def score(self, queries: ItemQueries) -> np.ndarray:
        """Return queries × items. `top` finds the best of these without computing them all."""
        log, log_users = events_of_queries(self.data.log, queries)
        linked = (self._link_weights(log, log_users) @ self.links).toarray()
        vectors = self._query_vectors(queries, log, log_users)
        return vectors @ self.item_vectors.T + self.gains * np.log1p(linked)

    def top(
        self, queries: ItemQueries, k: int, eligible: Eligible, threads: int | None = None
    ) -> Ranking:
        """Where `eligible.seen` is given, a query's own events count as seen too."""
        ranking = Ranking.empty(len(queries), k)
        _ = self.index, self.link_arrays, self.data.log.likes  # Built before threads need them.

        with Workers(threads) as workers:
            rounds = math.ceil(len(queries) / (_MOST_BLOCK_QUERIES * workers.count)) or 1
            block_size = math.ceil(len(queries) / (rounds * workers.count))
            block_size = max(block_size, _FEWEST_BLOCK_QUERIES)

            def answer_block(start: int) -> None:
                rows = slice(start, start + block_size)
                ranking.put(rows, self._top_of_block(queries[rows], k, eligible))

            workers.map(answer_block, range(0, len(queries), block_size))
        return ranking

    def _top_of_block(self, queries: ItemQueries, k: int, eligible: Eligible) -> Ranking:
        log, log_users = events_of_queries(self.data.log, queries)
        if eligible.allowed_if_seen is not None:  # Nobody wants a return again.
            eligible = replace(eligible, seen=log.kept)
        elif log is not self.data.log and eligible.seen is not None:
            eligible = replace(eligible, seen=log.hidden)
        n_items = len(self.data.items)
        rules = filters(log_users, eligible, n_items)
        vectors = self._query_vectors(queries, log, log_users)
        leaders = self.index.top_by_rules(vectors, k, rules)
        most_gain = float(max(self.settings.gain, self.settings.cold_gain))
        if not (self.links.nnz and most_gain):
            return leaders

        ranking = Ranking.empty(len(queries), k)
        join_lists(
            histories=csr_arrays(self._link_weights(log, log_users)),
            links=self.link_arrays,
            gains=self.gains,
            most_gain=most_gain,
            queries=vectors,
            vectors=self.item_vectors,
            rules=rules,
            sums=np.zeros(n_items, np.float32),
            touched=np.zeros(n_items + 1, np.int32),
            leaders=leaders.items,
            leading_scores=leaders.scores,
            best_items=ranking.items,
            best_scores=ranking.scores,
        )
        return ranking

    def similarity(self, item: int) -> np.ndarray:
        """Return a mean of cosines between the items: of their profiles and of their FM vectors.

        In a shop those also favour what is bought together, so the features count as much again.
        """
        has_features = self.data.items.features[[item]].nnz > 0
        if not (self.is_learned[item] or has_features):
            item_id = self.data.items.ids[item]
            warn(f"nothing is listed, as the item {item_id!r} has no features and too few users")
            return np.full(len(self.data.items), -np.inf)
        cosines = self._profiles @ self._profiles[[item]].toarray()[0]
        if self.machine.n_factors:
            vectors = self.item_vectors[:, :-1]
            lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
            vector_cosines = vectors @ vectors[item] / np.maximum(lengths * lengths[item], 1e-20)
            cosines = (cosines + vector_cosines) / 2
        if has_features and self.has_baskets:
            features = self._feature_profiles
            cosines = (cosines + features @ features[[item]].toarray()[0]) / 2
        return cosines

    @cached_property
    def _feature_profiles(self) -> csr_array:
        return unit_rows(ease.feature_profiles(self.data))

    @cached_property
    def _profiles(self) -> csr_array:
        return unit_rows(ease.profiles(shared_data(self.data), self.settings.feature_weight))

    def reasons_for_lists(self, queries: ItemQueries, ranking: Ranking) -> list[str]:
        """Return a reason for each listed item, in order."""
        log, log_users = events_of_queries(self.data.log, queries)
        vectors = self._query_vectors(queries, log, log_users)
        histories = self._link_weights(log, log_users)
        is_listed = ranking.items >= 0
        query_of_item = np.nonzero(is_listed)[0]
        items = ranking.items[is_listed]
        reasons = explained(self._scoring, histories, vectors, query_of_item, items)
        return [reason or "popular" for reason in reasons]

    def taste_reasons(self, vector: np.ndarray, items: np.ndarray) -> list[str | None]:
        """Return what the FM alone sees in each item for one query's vector, if anything."""
        n_items = len(self.data.items)
        known = items[items < n_items]
        no_history = csr_array((1, n_items), dtype=np.float32)
        reasons = explained(self._scoring, no_history, vector[None], np.zeros_like(known), known)
        reason_of_item = dict(zip(known.tolist(), reasons, strict=True))
        return [reason_of_item.get(item) or None for item in items.tolist()]

    @cached_property
    def _scoring(self) -> Scoring:
        incoming_links = self.links.T.tocsr()
        return Scoring(self.data.items, self.machine, self.item_vectors, incoming_links, self.gains)

    # The model file.

    def to_contents(self) -> Contents:
        contents = Contents({"settings": asdict(self.settings)})
        contents.add("data", self.data.to_contents())
        contents.add("machine", self.machine.to_contents())
        contents.add("links", matrix_contents(self.links))
        return contents

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        data = ItemData.from_contents(contents.part("data"))
        return cls(
            data=data,
            machine=ItemFM.from_contents(contents.part("machine"), data),
            links=matrix_from(contents.part("links"), (len(data.items), len(data.items))),
            settings=FirstStageSettings.from_stored(contents.meta["settings"]),
        )
