"""The next-visit head: training its two machines, and answering a query with them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from factorloom._poi.data.geography import points_km
from factorloom._poi.data.queries import ANY_DAY, ANY_MINUTE
from factorloom._poi.live.state import LiveState, Situation
from factorloom._poi.models.ranker.first_stage import FirstStage
from factorloom._poi.models.ranker.next_visit.candidates import (
    N_CANDIDATES,
    ODDS_POWER,
    NextPlaceFinder,
    fill_first_stage_signals,
    likeliest,
)
from factorloom._poi.models.ranker.next_visit.kernels import Moment
from factorloom._poi.models.ranker.next_visit.reasons import CandidatePlaces, explain
from factorloom._poi.models.ranker.next_visit.replay import Replay
from factorloom._poi.models.ranker.next_visit.signals import (
    COLUMNS,
    FRESH_SECONDS,
    HOUR,
    NEEDS,
    NO_TIME,
    SIGNALS,
    TIME,
    WEEKDAY,
)
from factorloom._recommend.query.ranking import Ranking
from factorloom._recommend.second_stage import KnotMachine, LearningRates, SoftmaxTrainer
from factorloom._runtime.threads import Workers
from factorloom._storage import Contents

_N_KNOTS = 6
_RATES = LearningRates(linear=0.05, factors=0.03)
_EPOCHS = 3
# In each epoch the timed machine sees these shares of the moments without their date.
_UNDATED_SHARE = 0.1
_UNDATED_SHARE_LOOKING_AHEAD = 0.7
_SAME_SPOT_KM = 0.2


@dataclass(frozen=True, eq=False)
class NextVisitHead:
    """One machine for the queries that say when the visit will be, and one for the others."""

    timed: KnotMachine
    untimed: KnotMachine

    @classmethod
    def train(
        cls, replay: Replay, left_out: set[str], *, n_factors: int, seed: int, threads: int | None
    ) -> Self:
        """Train on a replay, without the groups of signals in `left_out`."""
        # The knots are placed on about as many right answers as other candidates.
        lists = replay.lists
        sample_rows = np.union1d(np.flatnonzero(lists.labels), np.arange(0, len(lists.labels), 32))
        sample = lists.signals[sample_rows].astype(np.float32)

        def train_machine(time_detail: int) -> KnotMachine:
            names = [
                name
                for name, signal in SIGNALS.items()
                if signal.needs <= time_detail and signal.group not in left_out
            ]
            machine = KnotMachine.untrained(
                COLUMNS, sample, use=names, n_knots=_N_KNOTS, n_factors=n_factors, seed=seed
            )
            _run_epochs(machine, replay, is_timed=time_detail == TIME, seed=seed)
            return machine

        with Workers(threads) as workers:
            timed, untimed = workers.map(train_machine, [TIME, NO_TIME])
        return cls(timed, untimed)

    def top(
        self, live: LiveState, stage: FirstStage, situation: Situation, k: int, allowed: np.ndarray
    ) -> Ranking:
        """Rank the likeliest allowed places, and return the best k."""
        query = _NextVisitQuery(live, stage, situation)
        candidates = query.describe(likeliest(query.odds, max(k, N_CANDIDATES), allowed))
        scores = self._machine_for(query).score(candidates.signals, candidates.offsets)
        best = np.argsort(-scores, kind="stable")[:k]
        ranking = Ranking.empty(1, k)
        ranking.items[0, : len(best)] = candidates.places[best]
        ranking.scores[0, : len(best)] = scores[best]
        return ranking

    def reasons(
        self, live: LiveState, stage: FirstStage, situation: Situation, places: np.ndarray
    ) -> list[str]:
        query = _NextVisitQuery(live, stage, situation)
        listed = query.describe(places)
        others = query.describe(likeliest(query.odds, N_CANDIDATES, query.visible))
        return explain(live, situation, self._machine_for(query), listed, others)

    def _machine_for(self, query: "_NextVisitQuery") -> KnotMachine:
        return self.untimed if query.time_detail == NO_TIME else self.timed

    def to_contents(self) -> Contents:
        contents = Contents()
        contents.add("timed", self.timed.to_contents())
        contents.add("untimed", self.untimed.to_contents())
        return contents

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        return cls(
            timed=KnotMachine.from_contents(contents.part("timed"), COLUMNS),
            untimed=KnotMachine.from_contents(contents.part("untimed"), COLUMNS),
        )


def _run_epochs(machine: KnotMachine, replay: Replay, *, is_timed: bool, seed: int) -> None:
    """Train a machine in place.

    The timed machine also serves queries that give only an hour or a weekday, so some moments are
    shown to it without the signals that need more.
    """
    random = np.random.default_rng(seed)
    trainer = SoftmaxTrainer(machine, _RATES, random)
    n_moments = len(replay)
    moments = np.arange(n_moments) if is_timed else np.flatnonzero(~replay.looks_ahead)
    undated_share = np.where(replay.looks_ahead, _UNDATED_SHARE_LOOKING_AHEAD, _UNDATED_SHARE)
    for _ in range(_EPOCHS):
        is_undated = random.random(n_moments) < undated_share
        time_detail = np.where(is_undated, random.choice([HOUR, WEEKDAY], n_moments), TIME)
        for numbers in replay.lists.split_into_batches(random.permutation(moments)):
            batch = replay.lists.take(numbers)
            if is_timed:
                row_detail = np.repeat(time_detail[numbers], batch.sizes)
                batch.signals[row_detail[:, None] < NEEDS] = np.nan
            trainer.train_batch(batch)


class _NextVisitQuery:
    """One query, with the rough odds of every place."""

    def __init__(self, live: LiveState, stage: FirstStage, situation: Situation) -> None:
        self._stage = stage
        self._moment = _moment_of(live, situation)
        self._history = situation.history
        self._friends = live.friends(situation.user)
        self._finder = NextPlaceFinder(live.counts)
        self.time_detail = _time_detail(situation)
        visible = situation.visible
        self.visible = np.ones(len(live.places), bool) if visible is None else visible
        self.odds = self._finder.odds(self._moment, self._history, self._friends, self.visible)

    def describe(self, places: np.ndarray) -> CandidatePlaces:
        """Compute what the machine needs to score these places."""
        signals = self._finder.signals(self._moment, self._history, self._friends, places)
        users = np.array([self._moment.user])
        starts = np.array([0, len(places)])
        fill_first_stage_signals(self._stage, users, starts, places, signals)
        signals[:, self.time_detail < NEEDS] = np.nan
        return CandidatePlaces(places, signals, ODDS_POWER * np.log(self.odds[places]))


def _time_detail(situation: Situation) -> int:
    """Return how much the query says about the time of the visit."""
    if not np.isnan(situation.time):
        return TIME
    if situation.minute == ANY_MINUTE:
        return NO_TIME
    return HOUR if situation.weekday == ANY_DAY else WEEKDAY


def _moment_of(live: LiveState, situation: Situation) -> Moment:
    """Put the user at the position that the query gives, or else at their latest check-in."""
    history = situation.history
    point = live.counts.point(history["place"][0]) if len(history) else (np.nan, np.nan, np.nan)
    moved = False
    if not np.isnan(situation.here[0]):
        last_point = point
        point = tuple(points_km(situation.here).tolist())
        is_stale = len(history) == 0 or situation.time - history["time"][0] > FRESH_SECONDS
        is_same_spot = np.linalg.norm(np.subtract(point, last_point)) < _SAME_SPOT_KM
        moved = bool(is_stale or not is_same_spot)
    x, y, z = point
    return Moment(
        user=situation.user,
        time=situation.time,
        minute=max(situation.minute, 0),
        weekday=max(situation.weekday, 0),
        x=x,
        y=y,
        z=z,
        moved=moved,
        clock=live.counts.clock,
    )
