"""Fitting TenMF's members, and choosing its settings on an inner hold-out."""

from dataclasses import replace
from functools import cached_property, partial

from factorloom._poi.data.slots import Slots
from factorloom._poi.data.splits import HeldOut
from factorloom._poi.data.visits import Visits
from factorloom._poi.models.base import FitContext
from factorloom._poi.models.tenmf.blend import Blend
from factorloom._poi.models.tenmf.crowd import Crowd
from factorloom._poi.models.tenmf.member import Member
from factorloom._poi.models.tenmf.objective import Objectives
from factorloom._runtime.messages import progress
from factorloom._runtime.threads import Workers, single_threaded_blas
from factorloom._search import Grid, GridPoint, coordinate_search
from factorloom.tensor._fit import live_components, require_room, solve
from factorloom.tensor._problem import Problem
from factorloom.tensor._start import svd_start

MOST_TRIALS = 10
_FEWEST_QUERIES = 200  # With fewer, a choice would follow noise.
_MOST_QUERIES = 20_000


class MemberTrainer:
    """Fits members to one set of check-ins. Fits that differ only in their weights share their graphs."""

    def __init__(self, visits: Visits, settings: GridPoint, run: FitContext) -> None:
        self.objectives, self._run = Objectives(visits, settings, run.threads), run
        self.alive = 0  # Components of the last fit that did not collapse.

    def member(self, slots: Slots, settings: GridPoint) -> Member:
        objective, rank = self.objectives.of(slots, settings), settings["n_factors"]
        require_room(objective.tensor.shape, rank, settings["solver"])
        with single_threaded_blas(), Workers(self._run.threads) as workers:
            start = svd_start(objective.tensor, rank, self._run.seed)
            problem = (self._run.problem or Problem)(
                objective.tensor, objective.graphs, objective.l2, start, workers
            )
            del start
            cp = solve(problem, settings["solver"], settings["epochs"], settings["decay"])
        self.alive = live_components(cp, objective.tensor)
        return Member(cp, slots, objective.l2, settings.get("alpha"))


class SettingsSearch:
    """Trials on one inner hold-out, each judged by Recall@10."""

    def __init__(self, held_out: HeldOut, settings: GridPoint, run: FitContext) -> None:
        self._held_out, self._threads = held_out, run.threads
        self._trainer = MemberTrainer(held_out.train, settings, replace(run, problem=None))
        self.recall = 0.0  # Of the best trial.

    @classmethod
    def on(cls, visits: Visits, settings: GridPoint, run: FitContext) -> "SettingsSearch | None":
        """None if there are too few check-ins to judge by."""
        held_out = HeldOut.cut(visits, run.split, run.seed).sample(_MOST_QUERIES, run.seed)
        return cls(held_out, settings, run) if len(held_out) >= _FEWEST_QUERIES else None

    def best_settings(self, settings: GridPoint, grid: Grid) -> GridPoint:
        """One round along each setting's values, in at most MOST_TRIALS fits.

        The prior needs no fit of its own, so each trial is judged at the value that suits it.
        """
        slots, fitted = (
            Slots(settings["slots"][0]),
            {name: values for name, values in grid.items() if name != "prior"},
        )
        priors, outcomes = {name: values for name, values in grid.items() if name == "prior"}, []
        with progress("Choosing settings", MOST_TRIALS) as advance:

            def judge(trial: GridPoint) -> float:
                recall_at = partial(self._recall_of, [self._trainer.member(slots, trial)], [1])
                outcomes.append(
                    found := coordinate_search(trial, priors, partial(map, recall_at), rounds=1)
                )
                advance(status=f"recall@10 {found.score:.4f}")
                return found.score

            coordinate_search(settings, fitted, partial(map, judge), MOST_TRIALS, rounds=1)
        best, self.recall, _ = max(outcomes, key=lambda found: found.score)
        return best

    def best_weights(self, settings: GridPoint) -> list[float]:
        """The members' shares of a blend: from equal ones, each is dropped, halved or raised if that helps."""
        members = {
            str(count): self._trainer.member(Slots(count), settings) for count in settings["slots"]
        }

        def judge(weights: GridPoint) -> float:
            if not (total := sum(weights.values())):
                return -1
            return self._recall_of(
                [*members.values()], [weight / total for weight in weights.values()], settings
            )

        equal, grid = dict.fromkeys(members, 1.0), dict.fromkeys(members, (0, 0.5, 2, 4))
        best, self.recall, _ = coordinate_search(
            equal, grid, partial(map, judge), rounds=1, all_at_once=True
        )
        return [weight / sum(best.values()) for weight in best.values()]

    @cached_property
    def _crowd(self) -> Crowd:
        return Crowd.of(self._held_out.train, 1)

    def _recall_of(self, members: list[Member], weights: list[float], settings: GridPoint) -> float:
        crowd = self._crowd.weighing(settings["prior"]) if settings.get("prior") else None
        return self._held_out.recall(Blend(members, weights, crowd), threads=self._threads)
