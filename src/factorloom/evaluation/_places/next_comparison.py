"""Place models side by side, on one replay of the latest check-ins."""

import math
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np

from factorloom._poi.catalog import PlaceCatalog
from factorloom._poi.data.checkins import Checkins
from factorloom._poi.data.preparation import announce
from factorloom._poi.data.splits import split
from factorloom._poi.data.visits import Visits
from factorloom._poi.models.base import FitContext
from factorloom._poi.recommender import Recommender, fitted_of
from factorloom._runtime.parameters import check_number
from factorloom._runtime.run import Run
from factorloom._search import GridPoint, coordinate_search
from factorloom._tables import ReadOptions
from factorloom.errors import InputError, TrainingError
from factorloom.evaluation._places.entrants import Entrant, Guest
from factorloom.evaluation._places.experiment import data_figures
from factorloom.evaluation._places.folds import quietly
from factorloom.evaluation._places.holdouts import filtered
from factorloom.evaluation._places.replay import MRR, OwnPlayer, Player, ReplayTest, measures

_FEWEST_QUERIES, _TUNING_QUERIES = 200, 1500


class ReplayResult(NamedTuple):
    ranks: dict[str, np.ndarray]
    seconds: dict[str, float]  # To tune, to fit and to replay.
    facts: dict[str, Any]


@dataclass(frozen=True, eq=False)
class NextExperiment:
    visits: Visits
    preparation: list[dict[str, Any]]
    train: Visits
    replay: ReplayTest
    run: FitContext
    trials: int
    from_file: bool

    @classmethod
    def of(
        cls,
        checkins: Any,
        filters: Mapping[str, Any],
        test: Any,
        test_options: Mapping[str, Any] | None,
        trials: int,
        run: Run,
        **replaying: Any,
    ) -> Self:
        """The latest of the check-ins are replayed, or else the test rows. `replaying` is for `ReplayTest.read`."""
        check_number("trials", trials, 0, 2**31)
        visits, steps = filtered(checkins, filters, by_default=test is None)
        announce(steps)
        train, later = _latest(visits) if test is None else (visits, test)
        reading, seed = dict(test_options or {}), run.random_state
        how = reading.pop("columns", None), ReadOptions(**reading)
        replay = ReplayTest.read(PlaceCatalog(train), later, *how, seed=seed, **replaying)
        return cls(
            visits,
            steps,
            train,
            replay,
            FitContext("future", seed, run.threads),
            trials,
            test is not None,
        )

    def evaluate(self, entrant: Entrant) -> ReplayResult:
        """Search the settings that are not given, fit, and replay."""
        clock = [time.perf_counter()]
        chosen, trials = self._choose(entrant)
        clock.append(time.perf_counter())
        with quietly() as said:
            player, settings = self._fit(entrant, chosen, self.train)
        clock.append(time.perf_counter())
        ranks = self.replay.ranks(player)
        seconds = dict(
            zip(
                ("tune", "fit", "replay"),
                np.diff([*clock, time.perf_counter()]).tolist(),
                strict=True,
            )
        )
        return ReplayResult(
            ranks, seconds, {"settings": settings, "trials": trials, "warnings": said}
        )

    def models(self, results: Mapping[str, ReplayResult]) -> dict[str, Any]:
        """Each model's figures, the best first."""
        models: dict[str, Any] = {
            label: self.replay.figures(ranks)
            | {f"{task}_seconds": taken for task, taken in seconds.items()}
            | facts
            for label, (ranks, seconds, facts) in results.items()
        }
        return dict(sorted(models.items(), key=lambda item: -item[1]["any"][MRR]))

    def add_gain(self, figures: dict[str, Any], result: ReplayResult, rival: ReplayResult) -> None:
        for name, bootstrap in self.replay.bootstraps.items():
            ours, theirs = ([measures(each.ranks[name])] for each in (result, rival))
            figures[name]["gain"] = asdict(bootstrap.gain(ours, theirs, MRR))

    def figures(self) -> dict[str, Any]:
        replay = self.replay
        assert self.train.time is not None
        cut = {
            "trained_until": str(np.datetime64(int(self.train.time.max()), "s")),
            "training_checkins": len(self.train),
        }
        cut |= {"later_checkins": len(replay.rows), "queries": len(replay.asked)}
        about = data_figures(self.visits, self.preparation, self.run, self.trials) | {
            "split": "next"
        }
        return about | {
            "timed": replay.timed,
            "test_file" if self.from_file else "held_out": replay.sorts,
            "cuts": [cut],
        }

    def _fit(self, entrant: Entrant, chosen: GridPoint, train: Visits) -> tuple[Player, GridPoint]:
        if entrant.name is None:
            guest = entrant.kind().fit(train, self.run)
            assert isinstance(guest, Guest)
            return guest, {}
        run: dict[str, Any] = {
            "random_state": self.run.seed,
            "threads": self.run.threads,
            "min_visitors": 1,
        }
        recommender = Recommender(entrant.name, **run, **entrant.given, **chosen).fit(
            Checkins(train)
        )
        return OwnPlayer(recommender), fitted_of(recommender).model.settings

    @cached_property
    def _inner(self) -> tuple[Visits, ReplayTest] | None:
        """The same test within the training data; None if that is too small to judge by."""
        try:
            train, later = _latest(self.train)
            how: dict[str, Any] = {
                "sample": _TUNING_QUERIES,
                "timed": self.replay.timed,
                "seed": self.run.seed,
            }
            replay = ReplayTest.read(PlaceCatalog(train), later, **how)
        except InputError:
            return None
        return (train, replay) if len(replay.asked) >= _FEWEST_QUERIES else None

    def _choose(self, entrant: Entrant) -> tuple[GridPoint, int]:
        kind = entrant.kind
        grid = {name: values for name, values in kind.grid.items() if name not in entrant.given}
        if kind.tunes_itself or not grid or self.trials < 2 or self._inner is None:
            return {}, 0
        train, replay = self._inner

        def judge(settings: GridPoint) -> float:
            try:
                with quietly():
                    ranks = replay.ranks(self._fit(entrant, settings, train)[0], with_new=False)
            except (TrainingError, InputError):  # It collapsed, or would not fit in memory.
                return -math.inf
            return float(measures(ranks["any"])[MRR].mean())

        found = coordinate_search(
            {name: kind.defaults[name] for name in grid}, grid, partial(map, judge), self.trials
        )
        return found.settings, found.trials


def _latest(visits: Visits) -> tuple[Visits, Checkins]:
    if visits.time is None:
        raise InputError(
            "the next split needs dates, and these check-ins have only hours; use the random split"
        )
    train, test = split(visits, "future")
    if not len(test):
        raise InputError("there is nothing to test on: no check-in is later than the others")
    return train.compact(), Checkins(test)
