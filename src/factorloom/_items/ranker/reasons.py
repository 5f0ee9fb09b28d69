"""Why the second stage lists an item, in words that a shopper could be shown."""

from collections.abc import Callable

import numpy as np

from factorloom._items.queries import ItemQueries
from factorloom._items.ranker.model import ItemRanker
from factorloom._items.ranker.signals import SIGNAL_RECORD, SIGNALS
from factorloom._recommend.query.ranking import Eligible, Ranking
from factorloom._recommend.reasons import strongest, times

_GROUPS = ("repeat", "sequence", "taste", "trend", "season", "popularity")
_IS_IN_GROUP = np.array([[group == name for name in SIGNALS.values()] for group in _GROUPS])
_N_REFERENCES = 24

_OFTEN = 3  # The fewest events that "often" and "about every" may rest on.
_LAPSED = 4  # A habit has ended after this many of its usual intervals with no event.
_RISING = 1.5
_POPULAR_SHARE = 1.0  # In thousandths of the recent events.
_PERIODS = (("month", 30.44), ("week", 7.0), ("day", 1.0))  # In days.
_NUMBER_WORDS = ("two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")


def explain(
    ranker: ItemRanker,
    queries: ItemQueries,
    ranking: Ranking,
    eligible: Eligible,
    label_of: Callable[[int], str],
) -> list[str]:
    """Return a reason for each listed item, in order. `label_of` names an item."""
    reasons = []
    k = max(ranking.items.shape[1], 1)
    for row, listed in enumerate(ranking.items):
        query = queries[row : row + 1]
        listed = listed[listed >= 0]
        (found,) = ranker.candidates(query, k, eligible)
        if not np.isin(listed, found.items).all():  # A rule has reached below the shortlist.
            is_listed = np.bincount(listed, minlength=ranker.n_items) > 0
            (found,) = ranker.candidates(query, k, eligible.narrowed(is_listed))
        # An item's signals are compared with those of the candidates that no filter has narrowed.
        (typical,) = ranker.candidates(query, 1, Eligible())
        references = typical.signals[:: max(len(typical.signals) // _N_REFERENCES, 1)]
        position_of = {item: position for position, item in enumerate(found.items.tolist())}
        tastes = ranker.first.taste_reasons(found.vector, listed)
        for item, taste in zip(listed.tolist(), tastes, strict=True):
            signals = found.signals[position_of[item]]
            facts = _Facts(ranker, found.records[position_of[item]], signals, taste, label_of)
            gains = ranker.weights.machine.contributions(signals, references, _IS_IN_GROUP)
            if facts.taste() is None:  # The sequence's fact then speaks for the links too.
                gains[_GROUPS.index("sequence")] += max(gains[_GROUPS.index("taste")], 0)
            if facts.repeat():  # Nothing says more to a shopper than their own past.
                gains[_GROUPS.index("repeat")] = max(gains.max(), 0) + 1e-3
            reasons.append(strongest(gains, facts.of_group))
    return reasons


class _Facts:
    """What can be said of one candidate for each group of signals. None is nothing."""

    def __init__(
        self,
        ranker: ItemRanker,
        candidate: np.void,
        signals: np.ndarray,
        taste: str | None,
        label_of: Callable[[int], str],
    ) -> None:
        self._weights = ranker.weights
        self._has_baskets = ranker.first.has_baskets
        roles = ranker.first.data.roles
        self._is_shop = "order" in roles or "event" in roles
        self._candidate = candidate
        self._signals = signals.view(SIGNAL_RECORD)[0]
        self._taste = taste
        self._label_of = label_of

    def of_group(self, number: int) -> str | None:
        return getattr(self, _GROUPS[number])()

    def repeat(self) -> str | None:
        signals = self._signals
        n_purchases = int(signals["own_purchases"])
        if not n_purchases:
            return "you viewed this" if signals["own_count"] else None
        days = self._candidate["interval"] * self._weights.time_unit / 86_400
        is_habit = n_purchases == signals["own_count"] >= _OFTEN and days >= 1
        if is_habit and signals["overdue"] < _LAPSED:
            verb = "order" if self._is_shop else "come back to"
            return f"you {verb} this about every {_period(days)}"
        return f"you have {'bought' if self._is_shop else 'had'} this {times(n_purchases)}"

    def sequence(self) -> str | None:
        if self._candidate["walk_count"] < _OFTEN:
            return None
        source = self._label_of(int(self._candidate["walk_source"]))
        if self._has_baskets and self._is_shop:
            return f"often bought with {source}"
        return f"often chosen with {source}"

    def taste(self) -> str | None:
        if not self._signals["links"]:
            return self._taste
        source = int(self._candidate["link_source"])
        if self.sequence() and source == self._candidate["walk_source"]:
            return None
        return f"goes with {self._label_of(source)}"

    def trend(self) -> str | None:
        if not self._signals["trend_2"] > _POPULAR_SHARE:
            return None
        return "rising in popularity" if self._signals["rise"] > _RISING else "popular now"

    def season(self) -> str | None:
        is_in_season = self._signals["season"] > _RISING * self._signals["user_share"]
        return "popular at this time of year" if is_in_season else None

    def popularity(self) -> str | None:
        return "popular" if self._signals["user_share"] and not self.trend() else None


def _period(days: float) -> str:
    """Return a length of time in round words, such as "week" or "three months"."""
    for noun, length in _PERIODS:
        count = round(days / length)
        is_close = abs(days / length - count) < 0.15
        if count == 1 and (is_close or noun == "day"):
            return noun
        if count >= 2:
            number = _NUMBER_WORDS[count - 2] if count - 2 < len(_NUMBER_WORDS) else count
            return f"{number} {noun}s"
    return "day"
