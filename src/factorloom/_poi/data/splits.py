"""Holding out check-ins, and scoring a model on them.

Training uses these for its inner hold-outs. Both parts of a split keep the codes of the whole.
"""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from factorloom._metrics import ranking
from factorloom._poi.data.queries import Queries
from factorloom._poi.data.slots import Slots
from factorloom._poi.data.visits import Visits
from factorloom._recommend import holdouts
from factorloom._recommend.holdouts import HELD_OUT_SHARE
from factorloom._recommend.query.ranking import Eligible, Ranking
from factorloom._runtime.wording import Message
from factorloom.errors import InputError

MIN_TUNING_QUERIES = 200  # With fewer, a choice of settings would follow noise.
_HOURLY = Slots(24)


class PlaceLister(Protocol):
    """Anything that lists the best places for queries, as a model does."""

    def top(
        self, queries: Queries, k: int, eligible: Eligible, threads: int | None = None
    ) -> Ranking: ...


def split_kind(visits: Visits, asked: str | None) -> str:
    """Return the split that was asked for. By default it is `future`, or `random` without dates."""
    if asked is None:
        return "random" if visits.time is None else "future"
    if asked not in ("future", "random"):
        raise InputError(Message("`split` must be future or random, not {asked!r}", asked=asked))
    if asked == "future" and visits.time is None:
        raise InputError(
            "a future split needs dates, and these check-ins have only hours; use the random split"
        )
    return asked


def split(
    visits: Visits, kind: str, seed: int = 0, share: float = HELD_OUT_SHARE
) -> tuple[Visits, Visits]:
    """Return the check-ins to train on, and those held out.

    The `future` split holds out the latest check-ins. The `random` split holds out all of a user's
    check-ins at a share of their places.
    """
    if split_kind(visits, kind) == "future":
        assert visits.time is not None
        # A stuck device's flood of check-ins must not move the cut.
        usual_times = visits.thin_extreme_counts().time
        is_held_out = holdouts.after_global_cut(visits.time, share, reference=usual_times)
    else:
        is_held_out = holdouts.random_items_of_each_user(visits.user, visits.place, seed, share)
    return visits.take(~is_held_out), visits.take(is_held_out)


@dataclass(frozen=True, eq=False)
class HeldOut:
    """One query for each known user and slot that has held-out places new to the user.

    A held-out place with no training check-in is never listed, so it counts as a miss.
    """

    train: Visits
    queries: Queries
    slot: np.ndarray  # Each query's slot of the day.
    true_query: np.ndarray  # With `true_place`, the distinct right answers, in order of query.
    true_place: np.ndarray

    @classmethod
    def of(cls, train: Visits, test: Visits, slots: Slots = _HOURLY) -> "HeldOut":
        """Make the queries of a split whose two parts share their codes."""
        if len(test):
            is_known_user = np.diff(train.counts.indptr)[test.user] > 0
            is_new_place = train.counts[test.user, test.place] == 0
            test = test.take(is_known_user & is_new_place)

        # One key stands for a user and a slot, and another for that and a place.
        query_keys = test.user.astype(np.int64) * slots.count + slots.of(test)
        answer_keys = np.unique(query_keys * train.n_places + test.place)
        answer_query_keys, true_place = np.divmod(answer_keys, train.n_places)
        distinct_keys, true_query = np.unique(answer_query_keys, return_inverse=True)
        user, slot = np.divmod(distinct_keys, slots.count)
        queries = Queries.of(user, *slots.start(slot))
        return cls(train, queries, slot, true_query, true_place.astype(np.int32))

    @classmethod
    def cut(cls, visits: Visits, kind: str, seed: int = 0) -> "HeldOut":
        """Split the check-ins, and make the queries. Small data may give none."""
        train, test = split(visits, kind, seed)
        return cls.of(train, test)

    def __len__(self) -> int:
        return len(self.queries)

    @property
    def n_true(self) -> np.ndarray:
        """The number of right answers to each query."""
        return np.bincount(self.true_query, minlength=len(self))

    @property
    def eligible(self) -> Eligible:
        """The places that have a training check-in, other than the user's own."""
        has_checkins = np.bincount(self.train.place, minlength=self.train.n_places) > 0
        return Eligible(self.train.counts, has_checkins)

    def sample(self, at_most: int, seed: int = 0) -> "HeldOut":
        """Return the same hold-out with no more than this many of its queries."""
        if len(self) <= at_most:
            return self
        is_kept = np.random.default_rng(seed).permutation(len(self)) < at_most
        is_answer_kept = is_kept[self.true_query]
        new_query = np.cumsum(is_kept) - 1
        return replace(
            self,
            queries=self.queries[is_kept],
            slot=self.slot[is_kept],
            true_query=new_query[self.true_query[is_answer_kept]],
            true_place=self.true_place[is_answer_kept],
        )

    def lists(self, model: PlaceLister, k: int = 10, threads: int | None = None) -> np.ndarray:
        """The first k places for each query, from a model that was fitted on `train`."""
        return model.top(self.queries, k, self.eligible, threads).items

    def hits(self, lists: np.ndarray) -> np.ndarray:
        """Whether each listed place is a right answer."""
        return ranking.find_hits(lists, self.true_query, self.true_place)

    def recall(self, model: PlaceLister, k: int = 10, threads: int | None = None) -> float:
        """Recall@k, averaged over the users of each slot and then over the slots."""
        hits = self.hits(self.lists(model, k, threads))
        return ranking.mean_over_groups(ranking.recall(hits, self.n_true, k), self.slot)
