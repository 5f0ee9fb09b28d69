"""Training lists for the next-visit head, from a replay of the check-ins in time order.

A check-in becomes a moment whose right answer is its place. Its signals see only what came before.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from factorloom._poi.live.counts import VISITORS
from factorloom._poi.live.state import LiveState, records_of
from factorloom._poi.models.ranker.first_stage import FirstStage
from factorloom._poi.models.ranker.next_visit.candidates import (
    MAX_HISTORY,
    N_CANDIDATES,
    ODDS_POWER,
    NextPlaceFinder,
    fill_first_stage_signals,
    likeliest,
)
from factorloom._poi.models.ranker.next_visit.kernels import Moment
from factorloom._poi.models.ranker.next_visit.signals import COLUMNS, FRESH_SECONDS
from factorloom._recommend.second_stage import CandidateLists
from factorloom._runtime.arrays import starts_of
from factorloom._runtime.messages import progress

# Each moment scans every place, so a large catalogue gets fewer moments.
MAX_MOMENTS = 24_000
_MIN_MOMENTS = 6000
_MAX_PLACES_SCANNED = 5e9
_N_SAMPLED = 36  # About so many of a moment's candidates are kept, the likelier ones more often.
_MOVED_SHARE = 0.25
_LOOK_AHEAD_SHARE = 0.1
_MAX_HIDDEN = 8
_FLOAT16_MAX = float(np.finfo(np.float16).max)


@dataclass(frozen=True, eq=False)
class Replay:
    """One list of candidates for each moment, in time order. Each list has one right answer."""

    lists: CandidateLists
    place: np.ndarray  # For each row of the lists.
    # One value for each moment:
    user: np.ndarray
    time: np.ndarray
    looks_ahead: np.ndarray  # True if some of the user's latest check-ins were hidden.

    def __len__(self) -> int:
        return len(self.user)

    def add_first_stage(self, stage: FirstStage, after: int, until: float) -> None:
        """Score the moments between two times. The stage must have seen nothing after the first."""
        first, stop = np.searchsorted(self.time, [after, until], "right")
        fill_first_stage_signals(
            stage, self.user[first:stop], self.lists.starts[first:], self.place, self.lists.signals
        )


class _TrainingList(NamedTuple):
    """The sampled candidates of one moment."""

    places: np.ndarray
    is_right: np.ndarray
    offsets: np.ndarray
    looks_ahead: bool


def replay_checkins(live: LiveState, after: int, min_visitors: int, seed: int) -> Replay:
    """Make training lists from a sample of the check-ins later than `after`.

    A check-in gives a list only if its place was among the candidates.
    """
    visits = live.visits.thin_extreme_counts()
    assert visits.time is not None
    order = np.argsort(visits.time, kind="stable")
    checkins = records_of(visits)[order]
    times = visits.time[order]

    random = np.random.default_rng(seed)
    n_wanted = int(np.clip(_MAX_PLACES_SCANNED / len(live.places), _MIN_MOMENTS, MAX_MOMENTS))
    chosen = np.sort(random.permutation(np.flatnonzero(times > after))[:n_wanted])

    builder = _ListBuilder(live, checkins, len(chosen), min_visitors, random)
    lists = {}
    with progress("Replaying check-ins", len(chosen)) as advance:
        for row in chosen.tolist():
            advance()
            training_list = builder.build(row)
            if training_list is not None:
                lists[row] = training_list

    rows = np.array(list(lists), np.int64)
    made = list(lists.values())
    return Replay(
        lists=CandidateLists(
            starts=starts_of(np.array([len(one.places) for one in made], np.int64)),
            signals=builder.signals,
            labels=_join([one.is_right for one in made]),
            offsets=_join([one.offsets for one in made]),
        ),
        place=_join([one.places for one in made]),
        user=checkins["user"][rows].astype(np.int64),
        time=times[rows].astype(np.int64),
        looks_ahead=np.array([one.looks_ahead for one in made], bool),
    )


def _join(arrays: list[np.ndarray]) -> np.ndarray:
    return np.concatenate(arrays) if arrays else np.zeros(0, int)


class _ListBuilder:
    """Feeds check-ins to fresh counts, and makes a training list at each row that it is given."""

    def __init__(
        self,
        live: LiveState,
        checkins: np.ndarray,
        n_moments: int,
        min_visitors: int,
        random: np.random.Generator,
    ) -> None:
        self._live = live
        self._checkins = checkins
        self._min_visitors = min_visitors
        self._random = random
        self._counts = live.empty_counts(len(checkins))
        self._finder = NextPlaceFinder(self._counts)
        capacity = n_moments * (_N_SAMPLED + 1) + N_CANDIDATES**2
        self._signals = np.empty((capacity, len(COLUMNS)), np.float16)
        self._n_rows = 0

    @property
    def signals(self) -> np.ndarray:
        """The signals of all the lists so far, end to end."""
        return self._signals[: self._n_rows]

    def build(self, row: int) -> _TrainingList | None:
        """Make the list for one check-in, or return None if its place is not a candidate."""
        self._counts.add(self._checkins[self._counts.size : row])
        fields = self._checkins[row][["time", "user", "place", "minute", "weekday"]]
        time, user, answer, minute, weekday = fields.item()
        history, looks_ahead = self._history(user)
        allowed = self._allowed_places(history)
        if not allowed[answer] or self._n_rows + N_CANDIDATES > len(self._signals):
            return None

        moment = self._moment(user, float(time), minute, weekday, history)
        if moment.moved:
            history = history[1:]
        friends = self._live.friends(user)
        odds = self._finder.odds(moment, history, friends, allowed)
        places = likeliest(odds, N_CANDIDATES, allowed)
        is_right = places == answer
        if not is_right.any():
            return None

        # Sample the negatives. The offset corrects for each one's chance of being kept.
        prior = odds[places] ** ODDS_POWER
        chance = np.minimum(prior * (_N_SAMPLED / prior.sum()), 1)
        kept = is_right | (self._random.random(len(places)) < chance)
        offsets = np.log(prior / chance)
        self._store(self._finder.signals(moment, history, friends, places[kept]))
        return _TrainingList(places[kept], is_right[kept], offsets[kept], looks_ahead)

    def _history(self, user: int) -> tuple[np.ndarray, bool]:
        """Return the user's check-ins, latest first, and whether the latest few were hidden.

        Hiding them teaches the machine to look beyond the very next visit.
        """
        history = self._counts.history(user, MAX_HISTORY)
        if len(history) > _MAX_HIDDEN and self._random.random() < _LOOK_AHEAD_SHARE:
            n_hidden = self._random.integers(1, _MAX_HIDDEN + 1)
            return history[n_hidden:], True
        return history, False

    def _allowed_places(self, history: np.ndarray) -> np.ndarray:
        """Return a mask of the places that could be shown to this user so far."""
        visitors = self._counts.tables.map[VISITORS, : self._counts.n_places]
        allowed = self._live.places.shared(visitors, self._min_visitors)
        allowed[history["place"]] = True
        return allowed

    def _moment(
        self, user: int, time: float, minute: int, weekday: int, history: np.ndarray
    ) -> Moment:
        """Put the user at their latest check-in.

        Some moments are marked as moved: they keep that position, but will not be told of the
        check-in. This teaches the machine what a position given in a query means.
        """
        x = y = z = np.nan
        if len(history):
            x, y, z = self._counts.point(history["place"][0])
        is_fresh = not math.isnan(x) and time - history["time"][0] < FRESH_SECONDS
        moved = bool(is_fresh and self._random.random() < _MOVED_SHARE)
        return Moment(user, time, minute, weekday, x, y, z, moved, self._counts.clock)

    def _store(self, signals: np.ndarray) -> None:
        stop = self._n_rows + len(signals)
        self._signals[self._n_rows : stop] = np.minimum(signals, _FLOAT16_MAX)
        self._n_rows = stop
