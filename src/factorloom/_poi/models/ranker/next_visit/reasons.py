"""Why a place may come next: the groups of signals that raise its score most, each with a fact that can be checked."""

from collections import Counter
from functools import cached_property, partial

import numpy as np

from factorloom._poi.data.geography import distance_km
from factorloom._poi.data.queries import ANY_MINUTE
from factorloom._poi.live.counts import DAY, NONE
from factorloom._poi.live.state import Live, Situation
from factorloom._poi.models import wording
from factorloom._poi.models.ranker.next_visit.machine import KnotMachine
from factorloom._poi.models.ranker.next_visit.signals import SIGNALS
from factorloom._tables.times import WEEKDAYS

_GROUPS = [
    group for group in dict.fromkeys(signal.group for signal in SIGNALS.values()) if group != "user"
]
_MEMBERS = np.array([[signal.group == group for signal in SIGNALS.values()] for group in _GROUPS])
_WEEKS, _FOLLOWED, _COMPARED = 4, 300, 8

Measured = tuple[
    np.ndarray, np.ndarray
]  # Some places' signals, and the offsets from their rough odds.


def explain(
    live: Live,
    situation: Situation,
    places: np.ndarray,
    machine: KnotMachine,
    listed: Measured,
    others: Measured,
) -> list[str]:
    """A group's gain is what the score would lose, on average, with that group's signals from another candidate.

    The rough odds come mostly from habit at the user's own places, and from distance at the rest.
    """
    compared = np.linspace(len(others[0]) // 4, len(others[0]) - 1, _COMPARED, dtype=int)
    facts, reasons = _NextFacts(live, situation), []
    for place, own, offset in zip(places.tolist(), *listed, strict=True):
        swapped = np.vstack(
            [own, np.where(_MEMBERS[:, None], others[0][compared], own).reshape(-1, len(own))]
        )
        scores = machine.score(swapped, np.zeros(len(swapped)))
        gains = scores[0] - scores[1:].reshape(len(_GROUPS), -1).mean(axis=1)
        gains[_GROUPS.index("habit" if place in situation.history["place"] else "distance")] += (
            offset - others[1][compared].mean()
        )
        reasons.append(wording.strongest(gains, partial(facts.of, place)))
    return reasons


class _NextFacts:
    """A method for each group. It gives words only where the fact is true, and never tells of one other person."""

    def __init__(self, live: Live, situation: Situation) -> None:
        self._live, self._places, self._situation, self._history = (
            live,
            live.places,
            situation,
            situation.history,
        )
        self._last = int(self._history["place"][0]) if len(self._history) else NONE

    def of(self, place: int, group: int) -> str | None:
        return getattr(self, _GROUPS[group])(place)

    def habit(self, place: int) -> str | None:
        if not len(times := self._history["time"][self._history["place"] == place]):
            return None
        ago = self._situation.time - times[0]
        return f"you have been here {wording.times(len(times))}" + (
            f", last {wording.span(ago)} ago" if ago >= 0 else ""
        )

    def routine(self, place: int) -> str | None:
        situation, own = self._situation, self._history[self._history["place"] == place]
        if not np.isnan(situation.time):
            days = situation.time // DAY - 7 * np.arange(1, _WEEKS + 1)
            if (count := np.isin(days, own["time"] // DAY).sum()) > 1:
                return f"you came here on {count} of the last {_WEEKS} {WEEKDAYS[situation.weekday].title()}s"
        if (
            len(own) > 1
            and situation.minute != ANY_MINUTE
            and (count := (abs((own["minute"] - situation.minute + 720) % 1440 - 720) <= 90).sum())
        ):
            return f"you have been here {wording.times(count)} at about this hour"
        return None

    def sequence(self, place: int) -> str | None:
        places = self._history["place"]
        after = places[:-1][places[1:] == self._last]
        if place == self._last or not (count := np.count_nonzero(after == place)):
            return None
        visits = wording.counted(len(after), "earlier visit")
        return (
            f"you came here next after {count} of your {visits} to {self._places.label(self._last)}"
        )

    def followers(self, place: int) -> str | None:
        if place == self._last or (count := self._followers[place]) < 2:
            return None
        return f"{count} others came here straight after {self._places.label(self._last)}"

    def distance(self, place: int) -> str | None:
        coordinates, here = self._places.coordinates, self._situation.here
        if not np.isnan(here[0]):
            return wording.nearness(float(distance_km(coordinates[place], here)), "where you are")
        if self._last in (NONE, place):
            return "your latest check-in" if place == self._last else None
        km = float(distance_km(coordinates[place], coordinates[self._last]))
        return wording.nearness(km, f"{self._places.label(self._last)}, your latest check-in")

    def haunts(self, place: int) -> str | None:
        own = np.unique(self._history["place"])
        return (
            None
            if place in own
            else wording.closest(
                self._places.coordinates, own[own != self._last], place, self._places.label
            )
        )

    def category(self, place: int) -> str | None:
        codes, own = self._places.category, np.unique(self._history["place"])
        return wording.of_kind(
            self._places.categories[place], int((codes[own[own != place]] == codes[place]).sum())
        )

    def social(self, place: int) -> str | None:
        return wording.friends(self._friends[place])

    def popularity(self, place: int) -> str | None:
        return wording.visitors(int(self._live.counts.visitors[place]))

    def recency(self, place: int) -> str | None:
        checkins, now = (
            self._live.counts.tables.checkins,
            np.fmin(self._situation.time, self._live.counts.clock),
        )
        users, row = set(), self._live.counts.tables.places["latest"][place]
        while row != NONE and checkins["time"][row] > now - 7 * DAY:
            users.add(checkins["user"][row])
            row = checkins["earlier_here"][row]
        fresh = not abs(self._situation.time - self._live.counts.clock) > DAY
        return f"{len(users):,} visitors in the latest week" if len(users) > 1 and fresh else None

    def hourly(self, place: int) -> str | None:
        if self._situation.minute == ANY_MINUTE or self._live.counts.visitors[place] < 2:
            return None
        return wording.busy_now(
            self._live.counts.tables.hours[place], self._situation.minute // 60, "check-ins"
        )

    def collaborative(self, place: int) -> None:
        """Its scores have no one fact behind them."""

    @cached_property
    def _friends(self) -> Counter[int]:
        friends = self._live.friends(self._situation.user).tolist()
        return Counter(
            place
            for friend in friends
            for place in set(self._live.history(friend)["place"].tolist())
        )

    @cached_property
    def _followers(self) -> Counter[int]:
        """The other users whose next check-in, within a day of one of the latest at the last place, was at each."""
        checkins, moves = self._live.counts.tables.checkins, set()
        row = NONE if self._last == NONE else self._live.counts.tables.places["latest"][self._last]
        for _ in range(_FOLLOWED):
            if row == NONE:
                break
            start, then = checkins[row], checkins[checkins[row]["later"]]
            if (
                start["later"] != NONE
                and start["user"] != self._situation.user
                and then["time"] - start["time"] < DAY
            ):
                moves.add((int(start["user"]), int(then["place"])))
            row = start["earlier_here"]
        return Counter(place for _, place in moves)
