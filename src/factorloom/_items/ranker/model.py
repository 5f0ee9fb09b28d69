"""Lists from the two stages together, as the counts now stand."""

import threading
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from factorloom._items.model import ItemModel
from factorloom._items.queries import ItemQueries
from factorloom._items.ranker.candidates import CandidateFinder, ItemCandidates
from factorloom._items.ranker.counts import EVENT, ItemCounts
from factorloom._items.ranker.signals import SIGNAL_NAMES
from factorloom._recommend.query.ranking import Eligible, Ranking
from factorloom._recommend.query.topk import filters, filters_of_lists
from factorloom._recommend.second_stage import KnotMachine
from factorloom._runtime.threads import Workers
from factorloom._storage import Contents

_BLOCK_QUERIES = 64
_STEP_SECONDS = 1e-3  # Between events that come with a query, and have no times.


@dataclass(frozen=True, eq=False)
class RankerWeights:
    """What a model file holds of the second stage. The counts are rebuilt from the events."""

    machine: KnotMachine
    time_unit: float  # In seconds, or 0 if there is no calendar.
    first_stage_share: float  # Of its score, in the offset that the machine corrects.
    n_lists: int  # The number that it was taught on.

    def to_contents(self) -> Contents:
        contents = self.machine.to_contents()
        contents.meta["time_unit"] = self.time_unit
        contents.meta["first_stage_share"] = self.first_stage_share
        contents.meta["n_lists"] = self.n_lists
        return contents

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        meta = contents.meta
        time_unit = float(meta["time_unit"])
        if not (time_unit == 0 or 1 <= time_unit < np.inf):
            raise ValueError("the second stage's unit of time is out of range")
        machine = KnotMachine.from_contents(contents, SIGNAL_NAMES)
        return cls(machine, time_unit, float(meta["first_stage_share"]), int(meta["n_lists"]))


class ItemRanker:
    """A first stage, the second stage's weights, and live counts that may be ahead of the first."""

    def __init__(self, first: ItemModel, weights: RankerWeights) -> None:
        self.first = first
        self.weights = weights
        self.n_items = len(first.data.items)
        self.counts = ItemCounts.of(first.data, weights.time_unit)
        self._per_thread = threading.local()

    def add(self, events: np.ndarray, n_users: int, n_items: int) -> None:
        """Count more EVENT records. The numbers of users and items include any new ones."""
        self.n_items = n_items
        self.counts.make_room(n_users, n_items)
        self.counts.add(events)

    def top(
        self, queries: ItemQueries, k: int, eligible: Eligible, threads: int | None = None
    ) -> Ranking:
        """Return the best k items for each query. A user need have no events."""
        ranking = Ranking.empty(len(queries), k)

        def answer_block(start: int) -> None:
            found = self.candidates(queries[start : start + _BLOCK_QUERIES], k, eligible)
            for row, candidates in enumerate(found, start):
                scores = self._scores(candidates)
                best = np.lexsort((candidates.items, -scores))[:k]
                ranking.items[row, : len(best)] = candidates.items[best]
                ranking.scores[row, : len(best)] = scores[best]

        if len(queries) <= _BLOCK_QUERIES:
            answer_block(0)
        else:
            with Workers(threads) as workers:
                workers.map(answer_block, range(0, len(queries), _BLOCK_QUERIES))
        return ranking

    def candidates(self, queries: ItemQueries, k: int, eligible: Eligible) -> list[ItemCandidates]:
        """Return each query's eligible candidates: at least k, if so many items are eligible."""
        times = np.where(np.isnan(queries.time), self.counts.clock, queries.time)
        histories = []
        seen = []
        for row, user in enumerate(queries.user.tolist()):
            stored = self.counts.history(user)
            recent = self._recent_events(queries.recent[row], stored, times[row])
            history = stored
            if len(recent):
                history = np.concatenate([recent, stored])
            if eligible.seen is not None:
                is_seen = history["is_purchase"]
                if eligible.allowed_if_seen is not None:  # Nobody wants a return again.
                    is_seen = is_seen & (history["weight"] > 0)
                seen.append(np.unique(history["item"][is_seen]))
            if self.weights.time_unit and not np.isnan(queries.time[row]):
                is_past = history["time"] <= times[row]
                is_past[: len(recent)] = True
                history = history[is_past]
            if self.weights.time_unit and len(recent) and len(stored):
                history = history[np.argsort(-history["time"], kind="stable")]
            histories.append(history)

        if eligible.seen is None:
            rules = filters(queries.user, eligible, self.n_items)
        else:
            rules = filters_of_lists(seen, eligible, self.n_items)
        finder = self._finder()
        block = finder.prepare(replace(queries, time=times), histories, rules, k)
        return [finder.find(block, row) for row in range(len(queries))]

    def _recent_events(
        self, given: np.ndarray | None, stored: np.ndarray, now: float
    ) -> np.ndarray:
        """Return a query's own events as EVENT records, the latest first.

        Those with no time have just happened, one after another.
        """
        if given is None:
            return stored[:0]
        given = given[::-1]
        steps = np.arange(len(given), 0, -1)
        latest = stored["time"][0] if len(stored) else now
        if self.weights.time_unit:
            default_times = max(latest, now) + _STEP_SECONDS * steps
        else:
            default_times = latest + steps
        events = np.zeros(len(given), EVENT)
        events["item"] = given["item"]
        events["weight"] = given["weight"]
        events["is_purchase"] = given["has_had"]
        events["time"] = np.where(np.isnan(given["time"]), default_times, given["time"])
        return events

    def _scores(self, candidates: ItemCandidates) -> np.ndarray:
        """Score candidates. Those with no shared events keep the first stage's order.

        They have no counts to tell them apart, and the replay had few of them to learn from.
        """
        if not candidates.n_baskets:  # Only features or a context are known, as the FM has them.
            return candidates.records["first_score"] + candidates.trend_scores()
        offsets = candidates.offsets(self.weights.first_stage_share)
        scores = self.weights.machine.score(candidates.signals, offsets)
        first_scores = candidates.records["first_score"]
        cold = np.flatnonzero(candidates.records["is_cold"])
        if len(cold):
            best = cold[first_scores[cold].argmax()]
            scores[cold] = scores[best] + first_scores[cold] - first_scores[best]
        return scores

    def _finder(self) -> CandidateFinder:
        finder = getattr(self._per_thread, "finder", None)
        if finder is None or finder.n_items != self.n_items:
            finder = CandidateFinder(self.first, self.counts, self.n_items)
            self._per_thread.finder = finder
        return finder
