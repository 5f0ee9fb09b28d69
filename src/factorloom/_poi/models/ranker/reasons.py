"""Why the ranker lists a new place: a fact for each group of signals that adds most to it."""

from functools import cached_property, partial

import numpy as np

from factorloom._poi.models import wording
from factorloom._poi.models.ranker.pairs import Pairs
from factorloom._poi.models.ranker.signals import GROUPS, SIGNALS
from factorloom._recommend.reasons import strongest
from factorloom._recommend.second_stage import StandardizedMachine

_MONTH = 30 * 86_400


def explain(pairs: Pairs, machine: StandardizedMachine) -> list[str]:
    """Return a reason for each pair."""
    group_of_signal = np.array([SIGNALS[name].group for name in machine.names])
    is_context = group_of_signal == "user"
    contributions = machine.contributions(pairs.signals(machine.names), is_context)
    gains = contributions @ (group_of_signal[:, None] == np.array(GROUPS))
    facts = _PairFacts(pairs)
    return [
        strongest(pair_gains, partial(facts.describe, pair))
        for pair, pair_gains in enumerate(gains)
    ]


class _PairFacts:
    """Puts a group of signals into words, but only where the plain fact is true of the pair."""

    def __init__(self, pairs: Pairs) -> None:
        self._pairs = pairs
        self._visits = pairs.block.stage.visits
        self._stats = pairs.block.stage.stats
        self._n_friends = pairs.count_friends_who_went().round()

    def describe(self, pair: int, group: int) -> str | None:
        visits, stats = self._visits, self._stats
        query = self._pairs.query[pair]
        place = int(self._pairs.place[pair])
        visited = self._visited_places(query)
        others = visited[visited != place]
        match GROUPS[group]:
            case "collaborative":
                return self._shared_visitors(others, place)
            case "social":
                return wording.friends(int(self._n_friends[pair]))
            case "spatial" if place in visited:
                return "you have been here"
            case "spatial":
                coordinates = visits.place_coordinates
                return wording.closest_visited(coordinates, visited, place, visits.place_label)
            case "hourly" if stats.visitors[place] > 1:
                by_hour = stats.by_hour[[place]].toarray()[0]
                return wording.busy_now(by_hour, self._pairs.block.queries.hour[query], "visits")
            case "category" if visits.place_categories is not None:
                n_alike = np.count_nonzero(stats.category[others] == stats.category[place])
                return wording.same_category(visits.place_categories[place], int(n_alike))
            case "popularity":
                return wording.visitors(int(stats.visitors[place]))
            case "recency" if visits.time is not None and self._new_visitors[place] > 1:
                return f"{self._new_visitors[place]:,} first-time visitors in the latest month"
        return None

    def _visited_places(self, query: int) -> np.ndarray:
        block = self._pairs.block
        start, stop = block.visited_starts[query : query + 2]
        return block.histories.place[block.visited_entries[start:stop]]

    @cached_property
    def _new_visitors(self) -> np.ndarray:
        """For each place, the users who first came in the latest month."""
        time, histories = self._visits.time, self._stats.histories
        assert time is not None
        is_recent = time[histories.first_rows] > time.max() - _MONTH
        return np.bincount(histories.place[is_recent], minlength=self._visits.n_places)

    def _shared_visitors(self, visited: np.ndarray, place: int) -> str | None:
        """Name the visited place whose visitors are most like this place's."""
        if not len(visited):
            return None
        visited_by = self._stats.visited_by
        shared = (visited_by[visited] @ visited_by[[place]].T).toarray()[:, 0]
        likeness = shared * (shared > 1) / np.sqrt(self._stats.visitors[visited] + 1)
        best = np.argmax(likeness)
        if shared[best] <= 1:
            return None
        label = self._visits.place_label(visited[best])
        return f"{shared[best]:,.0f} people who have been to {label}, as you have, came here too"
