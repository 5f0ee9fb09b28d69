"""Holding out check-ins, and scoring a model on them. Both parts of a split keep the codes of the whole."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from factorloom._metrics import ranking
from factorloom._poi.data.queries import Queries
from factorloom._poi.data.slots import Slots
from factorloom._poi.data.visits import Visits
from factorloom._recommend.query.ranking import Eligible, Ranking
from factorloom._search import holdout_cut
from factorloom.errors import InputError

SPLITS = ("future", "random")
HELD_OUT_SHARE = 0.2
_HOURLY = Slots(24)


class Ranks(Protocol):
    """Whatever lists places as a model does."""

    def top(
        self, queries: Queries, k: int, eligible: Eligible, threads: int | None = None
    ) -> Ranking: ...


def split_kind(visits: Visits, asked: str | None) -> str:
    """The split that was asked for; by default `future`, or `random` without dates."""
    if asked is None:
        return "random" if visits.time is None else "future"
    if asked not in SPLITS:
        raise InputError(f"`split` must be future or random, not {asked!r}")
    if asked == "future" and visits.time is None:
        raise InputError(
            "a future split needs dates, and these check-ins have only hours; use the random split"
        )
    return asked


def split(
    visits: Visits, kind: str, seed: int = 0, share: float = HELD_OUT_SHARE
) -> tuple[Visits, Visits]:
    """The check-ins to train on, and those held out: the latest, or all those at a share of each user's places."""
    future = split_kind(visits, kind) == "future"
    held = _latest(visits, share) if future else _at_random_places(visits, seed, share)
    return visits.take(~held), visits.take(held)


def _latest(visits: Visits, share: float) -> np.ndarray:
    usual = visits.without_floods().time
    assert visits.time is not None and usual is not None
    return visits.time > holdout_cut(usual, share)


def _at_random_places(visits: Visits, seed: int, share: float) -> np.ndarray:
    pairs, pair = np.unique(
        visits.user.astype(np.int64) * visits.n_places + visits.place, return_inverse=True
    )
    user = pairs // visits.n_places
    sizes = np.bincount(user)
    shuffled = np.argsort(user + np.random.default_rng(seed).random(len(pairs)) / 2)
    position = np.arange(len(pairs)) - (np.cumsum(sizes) - sizes)[user]
    held = np.empty(len(pairs), bool)
    held[shuffled] = position < np.minimum(np.rint(share * sizes), sizes - 1)[user]
    return held[pair]


@dataclass(frozen=True, eq=False)
class HeldOut:
    """One query for each known user and slot with held-out places that are new to the user.

    A held-out place with no training check-in is never listed, and counts as a miss.
    """

    train: Visits
    queries: Queries
    slot: np.ndarray  # Of each query.
    true_query: np.ndarray  # With `true_place`, the distinct right answers, in order of query.
    true_place: np.ndarray

    @classmethod
    def of(cls, train: Visits, test: Visits, slots: Slots = _HOURLY) -> "HeldOut":
        """The queries of a split whose two parts share their codes."""
        known = np.diff(train.counts.indptr)[test.user] > 0
        if len(test):
            test = test.take(known & (train.counts[test.user, test.place] == 0))
        asked = test.user.astype(np.int64) * slots.count + slots.of(test)
        asked, place = np.divmod(np.unique(asked * train.n_places + test.place), train.n_places)
        asked, query = np.unique(asked, return_inverse=True)
        user, slot = np.divmod(asked, slots.count)
        return cls(train, Queries.of(user, *slots.start(slot)), slot, query, place.astype(np.int32))

    @classmethod
    def cut(cls, visits: Visits, kind: str, seed: int = 0) -> "HeldOut":
        """An inner hold-out. Small data may give one with no query."""
        return cls.of(*split(visits, kind, seed))

    def __len__(self) -> int:
        return len(self.queries)

    @property
    def n_true(self) -> np.ndarray:
        """The number of right answers to each query."""
        return np.bincount(self.true_query, minlength=len(self))

    @property
    def eligible(self) -> Eligible:
        """Places seen in training that the user has not visited there."""
        return Eligible(
            self.train.counts, np.bincount(self.train.place, minlength=self.train.n_places) > 0
        )

    def sample(self, at_most: int, seed: int = 0) -> "HeldOut":
        """The same with no more than this many of the queries."""
        if len(self) <= at_most:
            return self
        kept = np.random.default_rng(seed).permutation(len(self)) < at_most
        answers = kept[self.true_query]
        query, place = (np.cumsum(kept) - 1)[self.true_query[answers]], self.true_place[answers]
        return replace(
            self,
            queries=self.queries[kept],
            slot=self.slot[kept],
            true_query=query,
            true_place=place,
        )

    def lists(self, model: Ranks, k: int = 10, threads: int | None = None) -> np.ndarray:
        """The first k places for each query, from a model that was fitted on `train`."""
        return model.top(self.queries, k, self.eligible, threads).items

    def hits(self, lists: np.ndarray) -> np.ndarray:
        """Whether each listed place is a right answer."""
        return ranking.find_hits(lists, self.true_query, self.true_place)

    def recall(self, model: Ranks, k: int = 10, threads: int | None = None) -> float:
        """Recall@k, averaged over the users of each slot and then over slots."""
        hits = self.hits(self.lists(model, k, threads))
        return ranking.mean_over_groups(ranking.recall(hits, self.n_true, k), self.slot)
