"""Why the ranker lists a place: the groups of signals that add most to its score, each with the fact behind it."""

from functools import cached_property, partial

import numpy as np

from factorloom._poi.models import wording
from factorloom._poi.models.ranker.pairs import Pairs
from factorloom._poi.models.ranker.second_stage import SecondStage
from factorloom._poi.models.ranker.signals import GROUPS, SIGNALS

_MONTH = 30 * 86_400


def explain(pairs: Pairs, stage: SecondStage) -> list[str]:
    membership = np.array(
        [[SIGNALS[name].group == group for group in GROUPS] for name in stage.names]
    )
    added, facts = stage.terms(pairs.matrix(stage.names)) @ membership, _Facts(pairs)
    return [
        wording.strongest(amounts, partial(facts.of, pair)) for pair, amounts in enumerate(added)
    ]


class _Facts:
    """A group gets words only where the plain fact is true of the pair."""

    def __init__(self, pairs: Pairs) -> None:
        self._pairs, self._visits, self._stats = (
            pairs,
            pairs.block.stage.visits,
            pairs.block.stage.places,
        )
        self._friends = pairs.friends_who_went().round()

    def of(self, pair: int, group: int) -> str | None:
        block, query, place = (
            self._pairs.block,
            self._pairs.query[pair],
            int(self._pairs.place[pair]),
        )
        visits, stats, (starts, entries) = self._visits, self._stats, block.own
        own = block.histories.place[entries[starts[query] : starts[query + 1]]]
        match GROUPS[group]:
            case "collaborative":
                return self._shared_visitors(own, place)
            case "social":
                return wording.friends(int(self._friends[pair]))
            case "spatial" if place in own:
                return "you have been here"
            case "spatial":
                return wording.closest(visits.place_coordinates, own, place, visits.place_label)
            case "hourly" if stats.visitors[place] > 1:
                return wording.busy_now(
                    stats.by_hour[[place]].toarray()[0], block.queries.hour[query], "visits"
                )
            case "category" if visits.place_categories is not None:
                alike = np.count_nonzero(stats.category[own[own != place]] == stats.category[place])
                return wording.of_kind(visits.place_categories[place], int(alike))
            case "popularity":
                return wording.visitors(int(stats.visitors[place]))
            case "recency" if visits.time is not None and (count := self._newcomers[place]) > 1:
                return f"{count:,} first-time visitors in the latest month"
        return None

    @cached_property
    def _newcomers(self) -> np.ndarray:
        time, histories = self._visits.time, self._stats.histories
        assert time is not None
        return np.bincount(
            histories.place[time[histories.firsts] > time.max() - _MONTH],
            minlength=self._visits.n_places,
        )

    def _shared_visitors(self, own: np.ndarray, place: int) -> str | None:
        """The one of the user's places whose visitors are most like this place's."""
        visitors = self._stats.visitors_of
        if not len(own := own[own != place]):
            return None
        shared = (visitors[own] @ visitors[[place]].T).toarray()[:, 0]
        best = np.argmax(shared * (shared > 1) / np.sqrt(self._stats.visitors[own] + 1))
        label = self._visits.place_label(own[best])
        return (
            f"{shared[best]:,.0f} people who have been to {label}, as you have, came here too"
            if shared[best] > 1
            else None
        )
