"""Why a place may come next: a fact for each group of signals that raises its score most."""

from collections import Counter
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from factorloom._poi.data.geography import distance_km
from factorloom._poi.data.queries import ANY_MINUTE
from factorloom._poi.live.counts import DAY
from factorloom._poi.live.state import LiveState, Situation
from factorloom._poi.models import wording
from factorloom._poi.models.ranker.next_visit.signals import SIGNALS
from factorloom._recommend.chains import NONE
from factorloom._recommend.reasons import counted, strongest, times
from factorloom._recommend.second_stage import KnotMachine
from factorloom._tables.dates import WEEKDAYS

_GROUP_OF_SIGNAL = [signal.group for signal in SIGNALS.values()]
_GROUPS = [group for group in dict.fromkeys(_GROUP_OF_SIGNAL) if group != "user"]
_IN_GROUP = np.array(_GROUPS)[:, None] == np.array(_GROUP_OF_SIGNAL)
_N_REFERENCES = 8
_N_WEEKS = 4
_MAX_FOLLOWED = 300


class CandidatePlaces(NamedTuple):
    """Some places, with their signals and the offsets that come from their rough odds."""

    places: np.ndarray
    signals: np.ndarray
    offsets: np.ndarray


def explain(
    live: LiveState,
    situation: Situation,
    machine: KnotMachine,
    listed: CandidatePlaces,
    others: CandidatePlaces,
) -> list[str]:
    """Return a reason for each listed place, by comparing it with ordinary other candidates."""
    n_others = len(others.places)
    references = np.linspace(n_others // 4, n_others - 1, _N_REFERENCES, dtype=int)
    facts = _NextVisitFacts(live, situation)
    reasons = []
    for row, place in enumerate(listed.places.tolist()):
        gains = machine.contributions(listed.signals[row], others.signals[references], _IN_GROUP)
        # The rough odds come mostly from habit at a visited place, and from distance elsewhere.
        odds_group = "habit" if place in situation.history["place"] else "distance"
        gains[_GROUPS.index(odds_group)] += listed.offsets[row] - others.offsets[references].mean()
        reasons.append(strongest(gains, partial(facts.describe, place)))
    return reasons


class _NextVisitFacts:
    """Has a method for each group of signals, which puts it into words.

    A method returns None unless its fact is true. No fact is ever about a single other person.
    """

    def __init__(self, live: LiveState, situation: Situation) -> None:
        self._live = live
        self._places = live.places
        self._situation = situation
        self._history = situation.history
        self._last = int(self._history["place"][0]) if len(self._history) else NONE

    def describe(self, place: int, group: int) -> str | None:
        return getattr(self, _GROUPS[group])(place)

    def habit(self, place: int) -> str | None:
        checkins = self._checkins_at(place)
        if not len(checkins):
            return None
        fact = f"you have been here {times(len(checkins))}"
        seconds_ago = self._situation.time - checkins["time"][0]
        if seconds_ago >= 0:
            fact += f", last {wording.duration(seconds_ago)} ago"
        return fact

    def routine(self, place: int) -> str | None:
        situation = self._situation
        checkins = self._checkins_at(place)
        if not np.isnan(situation.time):
            same_weekdays = situation.time // DAY - 7 * np.arange(1, _N_WEEKS + 1)
            n_days = np.isin(same_weekdays, checkins["time"] // DAY).sum()
            if n_days > 1:
                weekday = WEEKDAYS[situation.weekday].title()
                return f"you came here on {n_days} of the last {_N_WEEKS} {weekday}s"
        if len(checkins) > 1 and situation.minute != ANY_MINUTE:
            minutes_apart = abs((checkins["minute"] - situation.minute + 720) % 1440 - 720)
            count = (minutes_apart <= 90).sum()
            if count:
                return f"you have been here {times(count)} at about this hour"
        return None

    def sequence(self, place: int) -> str | None:
        places = self._history["place"]
        after_last = places[:-1][places[1:] == self._last]
        count = np.count_nonzero(after_last == place)
        if place == self._last or not count:
            return None
        visits = counted(len(after_last), "earlier visit")
        last = self._places.label(self._last)
        return f"you came here next after {count} of your {visits} to {last}"

    def followers(self, place: int) -> str | None:
        if place == self._last or self._n_followers[place] < 2:
            return None
        last = self._places.label(self._last)
        return f"{self._n_followers[place]} others came here straight after {last}"

    def distance(self, place: int) -> str | None:
        coordinates = self._places.coordinates
        here = self._situation.here
        if not np.isnan(here[0]):
            return wording.nearness(float(distance_km(coordinates[place], here)), "where you are")
        if place == self._last:
            return "your latest check-in"
        if self._last == NONE:
            return None
        km = float(distance_km(coordinates[place], coordinates[self._last]))
        return wording.nearness(km, f"{self._places.label(self._last)}, your latest check-in")

    def haunts(self, place: int) -> str | None:
        if place in self._visited:
            return None
        others = self._visited[self._visited != self._last]
        return wording.closest_visited(self._places.coordinates, others, place, self._places.label)

    def category(self, place: int) -> str | None:
        codes = self._places.category
        others = self._visited[self._visited != place]
        n_alike = int((codes[others] == codes[place]).sum())
        return wording.same_category(self._places.categories[place], n_alike)

    def social(self, place: int) -> str | None:
        return wording.friends(self._n_friends[place])

    def popularity(self, place: int) -> str | None:
        return wording.visitors(int(self._live.counts.visitors[place]))

    def recency(self, place: int) -> str | None:
        counts = self._live.counts
        if abs(self._situation.time - counts.clock) > DAY:
            return None  # The latest week of the counts is not the query's.
        week_start = np.fmin(self._situation.time, counts.clock) - 7 * DAY
        checkins = counts.tables.checkins
        users = set()
        row = counts.tables.places["latest"][place]
        while row != NONE and checkins["time"][row] > week_start:
            users.add(checkins["user"][row])
            row = checkins["earlier_here"][row]
        return f"{len(users):,} visitors in the latest week" if len(users) > 1 else None

    def hourly(self, place: int) -> str | None:
        counts = self._live.counts
        minute = self._situation.minute
        if minute == ANY_MINUTE or counts.visitors[place] < 2:
            return None
        return wording.busy_now(counts.tables.hours[place], minute // 60, "check-ins")

    def collaborative(self, place: int) -> None:
        """No single fact lies behind these scores."""

    def _checkins_at(self, place: int) -> np.ndarray:
        return self._history[self._history["place"] == place]

    @cached_property
    def _visited(self) -> np.ndarray:
        return np.unique(self._history["place"])

    @cached_property
    def _n_friends(self) -> Counter[int]:
        """For each place, the user's friends who have been there."""
        counts: Counter[int] = Counter()
        for friend in self._live.friends(self._situation.user).tolist():
            counts.update(set(self._live.history(friend)["place"].tolist()))
        return counts

    @cached_property
    def _n_followers(self) -> Counter[int]:
        """For each place, the other users who went there next from the last place, within a day."""
        tables = self._live.counts.tables
        moves = set()
        row = NONE if self._last == NONE else tables.places["latest"][self._last]
        for _ in range(_MAX_FOLLOWED):
            if row == NONE:
                break
            checkin = tables.checkins[row]
            if checkin["later"] != NONE and checkin["user"] != self._situation.user:
                following = tables.checkins[checkin["later"]]
                if following["time"] - checkin["time"] < DAY:
                    moves.add((int(checkin["user"]), int(following["place"])))
            row = checkin["earlier_here"]
        return Counter(place for _, place in moves)
