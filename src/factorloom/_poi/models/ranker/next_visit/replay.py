"""Training examples, from a replay of the check-ins in time order. Each sees only what came before it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from factorloom._poi.live.counts import VISITORS
from factorloom._poi.live.state import Live, records_of
from factorloom._poi.models.ranker.first_stage import FirstStage
from factorloom._poi.models.ranker.next_visit.candidates import (
    CANDIDATES,
    HISTORY,
    ODDS_POWER,
    CandidateFinder,
    add_first_stage,
    likeliest,
)
from factorloom._poi.models.ranker.next_visit.kernels import Moment
from factorloom._poi.models.ranker.next_visit.signals import FRESH_SECONDS, SIGNALS
from factorloom._runtime.arrays import starts_of
from factorloom._runtime.messages import progress

MOST_MOMENTS = 24_000
SAMPLED = 36  # About so many of a moment's candidates are kept, the likelier ones more often.
_MOST_SCANNED, _FEWEST_MOMENTS = (
    5e9,
    6000,
)  # A moment scans every place, so a large catalogue gets fewer.
_MOVED_SHARE, _AHEAD_SHARE, _MOST_HIDDEN = 0.25, 0.1, 8
_LARGEST = float(np.finfo(np.float16).max)


@dataclass(frozen=True, eq=False)
class Replay:
    """Moment i has the rows `starts[i]:starts[i + 1]`, of which one is right."""

    user: np.ndarray  # Of each moment, like the next two.
    time: np.ndarray
    ahead: np.ndarray  # True if some of the user's latest check-ins were hidden.
    starts: np.ndarray
    place: np.ndarray  # Of each row, like the rest.
    right: np.ndarray
    offset: np.ndarray  # The log of the rough odds, less that of the chance that the row was kept.
    signals: np.ndarray  # float16

    @classmethod
    def of(cls, live: Live, after: int, min_visitors: int, seed: int) -> Self:
        """Moments later than a time, at which the place that came next was among the candidates.

        To learn what a given position means, some are told where the user was a short while before, but not of the
        check-in there. To learn to look beyond the very next visit, some are told of neither.
        """
        visits, random = live.visits.without_floods(), np.random.default_rng(seed)
        assert visits.time is not None
        order = np.argsort(visits.time, kind="stable")
        checkins, times = records_of(visits)[order], visits.time[order]
        wanted = int(np.clip(_MOST_SCANNED / len(live.places), _FEWEST_MOMENTS, MOST_MOMENTS))
        chosen = np.sort(random.permutation(np.flatnonzero(times > after))[:wanted])
        counts = live.empty_counts(len(checkins))
        finder, moments, rows = CandidateFinder(counts), [], []
        signals, size = (
            np.empty((len(chosen) * (SAMPLED + 1) + CANDIDATES**2, len(SIGNALS)), np.float16),
            0,
        )
        with progress("Replaying check-ins", len(chosen)) as advance:
            for row in chosen.tolist():
                advance()
                counts.add(checkins[counts.size : row])
                time, user, answer, minute, weekday = checkins[row][
                    ["time", "user", "place", "minute", "weekday"]
                ].item()
                history, friends = counts.history(user, HISTORY), live.friends(user)
                if ahead := len(history) > _MOST_HIDDEN and random.random() < _AHEAD_SHARE:
                    history = history[random.integers(1, _MOST_HIDDEN + 1) :]
                allowed = live.places.shared(
                    counts.tables.map[VISITORS, : counts.n_places], min_visitors
                )
                allowed[history["place"]] = True
                if not allowed[answer] or size + CANDIDATES > len(signals):
                    continue
                x, y, z = counts.point(history["place"][0]) if len(history) else (np.nan,) * 3
                moved = bool(
                    x == x
                    and time - history["time"][0] < FRESH_SECONDS
                    and random.random() < _MOVED_SHARE
                )
                moment = Moment(user, float(time), minute, weekday, x, y, z, moved, counts.clock)
                odds = finder.odds(moment, history[moved:], friends, allowed)
                if not (right := (places := likeliest(odds, CANDIDATES, allowed)) == answer).any():
                    continue
                weight = odds[places] ** ODDS_POWER
                chance = np.minimum(weight * (SAMPLED / weight.sum()), 1)
                kept = right | (random.random(len(places)) < chance)
                found = finder.signals(moment, history[moved:], friends, places := places[kept])
                signals[size : size + len(found)], size = (
                    np.minimum(found, _LARGEST),
                    size + len(found),
                )
                moments.append((user, times[row], ahead, len(found)))
                rows.append((places, right[kept], np.log(weight / chance)[kept]))
        users, instants, hidden, lengths = np.array(moments, np.int64).reshape(-1, 4).T
        place, right, offset = (
            map(np.concatenate, zip(*rows, strict=True)) if rows else [np.zeros(0, int)] * 3
        )
        return cls(
            users, instants, hidden > 0, starts_of(lengths), place, right, offset, signals[:size]
        )

    def __len__(self) -> int:
        return len(self.user)

    def add_scores(self, stage: FirstStage, after: int, until: float) -> None:
        """Those of a first stage that has seen nothing later than `after`, for the moments from then on."""
        first, last = np.searchsorted(self.time, [after, until], "right")
        add_first_stage(stage, self.user[first:last], self.starts[first:], self.place, self.signals)
