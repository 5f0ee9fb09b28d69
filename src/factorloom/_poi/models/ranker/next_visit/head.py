"""The next-visit head: one machine for queries that say when, and one for those that do not."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from factorloom._poi.data.geography import points_km
from factorloom._poi.data.queries import ANY_DAY, ANY_MINUTE
from factorloom._poi.live.state import Live, Situation
from factorloom._poi.models.ranker.first_stage import FirstStage
from factorloom._poi.models.ranker.next_visit.candidates import (
    CANDIDATES,
    ODDS_POWER,
    CandidateFinder,
    add_first_stage,
    likeliest,
)
from factorloom._poi.models.ranker.next_visit.kernels import Moment
from factorloom._poi.models.ranker.next_visit.machine import KnotMachine
from factorloom._poi.models.ranker.next_visit.reasons import Measured, explain
from factorloom._poi.models.ranker.next_visit.replay import Replay
from factorloom._poi.models.ranker.next_visit.signals import (
    ALWAYS,
    FRESH_SECONDS,
    HOUR,
    NEEDS,
    SIGNALS,
    TIME,
    WEEKDAY,
)
from factorloom._poi.models.ranker.softmax import Rates, batches, learn_lists
from factorloom._recommend.query.ranking import Ranking
from factorloom._runtime.threads import Workers
from factorloom._storage import Contents

_RATES, _EPOCHS = Rates(0.05, 0.03), 3
_VAGUE_SHARES = (
    0.7,
    0.1,
)  # Of the moments that look ahead, and of the others: those trained on with no date.
_SAME_SPOT_KM = 0.2


@dataclass(frozen=True, eq=False)
class NextVisit:
    timed: KnotMachine
    untimed: KnotMachine

    @classmethod
    def learn(
        cls, replay: Replay, left_out: set[str], crosses: int, seed: int, threads: int | None
    ) -> Self:
        """The knots follow the right answers as much as the other candidates."""
        right = np.flatnonzero(replay.right)
        sample = replay.signals[np.union1d(right, np.arange(0, len(replay.right), 32))].astype(
            np.float32
        )

        def trained(most: int) -> KnotMachine:
            names = [
                name
                for name, (group, needs) in SIGNALS.items()
                if needs <= most and group not in left_out
            ]
            machine, random = (
                KnotMachine.start(names, sample, crosses, seed),
                np.random.default_rng(seed),
            )
            moments = np.flatnonzero(~replay.ahead | (most == TIME))
            for _ in range(_EPOCHS):
                vague = random.random(len(replay)) < np.where(replay.ahead, *_VAGUE_SHARES)
                knows = np.repeat(
                    np.where(vague, random.choice([HOUR, WEEKDAY], len(replay)), TIME),
                    np.diff(replay.starts),
                )
                for rows, starts in batches(replay.starts, random.permutation(moments)):
                    signals = replay.signals[rows].astype(np.float32)
                    if most == TIME:
                        signals[knows[rows, None] < NEEDS] = np.nan
                    encoded = machine.rows(signals, replay.offset[rows])
                    learn_lists(machine.weights, encoded, replay.right[rows], starts, _RATES)
            return machine

        with Workers(threads) as workers:
            return cls(*workers.map(trained, [TIME, ALWAYS]))

    def top(
        self, live: Live, stage: FirstStage, situation: Situation, k: int, allowed: np.ndarray
    ) -> Ranking:
        asking = _Asking(self, live, stage, situation)
        places = likeliest(asking.odds, max(k, CANDIDATES), allowed)
        scores = asking.machine.score(*asking.measure(places))
        best, ranking = np.argsort(-scores, kind="stable")[:k], Ranking.empty(1, k)
        ranking.items[0, : len(best)], ranking.scores[0, : len(best)] = places[best], scores[best]
        return ranking

    def reasons(
        self, live: Live, stage: FirstStage, situation: Situation, places: np.ndarray
    ) -> list[str]:
        asking = _Asking(self, live, stage, situation)
        others = likeliest(asking.odds, CANDIDATES, asking.visible)
        return explain(
            live, situation, places, asking.machine, asking.measure(places), asking.measure(others)
        )

    def to_contents(self) -> Contents:
        contents = Contents()
        contents.add("timed", self.timed.to_contents())
        contents.add("untimed", self.untimed.to_contents())
        return contents

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        return cls(
            KnotMachine.from_contents(contents.part("timed")),
            KnotMachine.from_contents(contents.part("untimed")),
        )


class _Asking:
    """One query put to the head."""

    def __init__(
        self, head: NextVisit, live: Live, stage: FirstStage, situation: Situation
    ) -> None:
        user, minute, weekday, time, here, history, _, visible = situation
        self.visible = np.ones(len(live.places), bool) if visible is None else visible
        self._knows = ALWAYS if minute == ANY_MINUTE else HOUR if weekday == ANY_DAY else WEEKDAY
        self._knows = self._knows if np.isnan(time) else TIME
        self.machine = head.untimed if self._knows == ALWAYS else head.timed
        point, moved = (
            live.counts.point(history["place"][0]) if len(history) else (np.nan, np.nan, np.nan),
            False,
        )
        if not np.isnan(here[0]):
            last, point = point, tuple(points_km(here).tolist())
            stale = len(history) == 0 or time - history["time"][0] > FRESH_SECONDS
            moved = bool(stale or not np.linalg.norm(np.subtract(point, last)) < _SAME_SPOT_KM)
        moment = Moment(
            user, time, max(minute, 0), max(weekday, 0), *point, moved, live.counts.clock
        )
        self._about, self._stage, self._finder = (
            (moment, history, live.friends(user)),
            stage,
            CandidateFinder(live.counts),
        )
        self.odds = self._finder.odds(*self._about, self.visible)

    def measure(self, places: np.ndarray) -> Measured:
        signals = self._finder.signals(*self._about, places)
        add_first_stage(
            self._stage,
            np.array([self._about[0].user]),
            np.array([0, len(places)]),
            places,
            signals,
        )
        signals[:, self._knows < NEEDS] = np.nan
        return signals, ODDS_POWER * np.log(self.odds[places])
