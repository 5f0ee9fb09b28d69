"""Fitting TenMF's members, and choosing its settings on an inner hold-out."""

from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

from factorloom._poi.data.slots import Slots
from factorloom._poi.data.splits import MIN_TUNING_QUERIES, HeldOut
from factorloom._poi.data.visits import Visits
from factorloom._poi.models.base import FitContext
from factorloom._poi.models.tenmf.blend import Blend
from factorloom._poi.models.tenmf.member import Member
from factorloom._poi.models.tenmf.objective import ObjectiveBuilder
from factorloom._poi.models.tenmf.params import TenMFParams
from factorloom._poi.models.tenmf.prior import PopularityPrior
from factorloom._runtime.messages import progress
from factorloom._runtime.threads import Workers, single_threaded_blas
from factorloom._search import Grid, GridPoint, coordinate_search
from factorloom.tensor._fit import count_live_components, require_memory_to_fit, solve
from factorloom.tensor._problem import Problem
from factorloom.tensor._start import svd_start

MAX_TRIALS = 10
_MAX_QUERIES = 20_000


class MemberFit(NamedTuple):
    member: Member
    n_alive: int  # The components that did not collapse to zero.


class MemberTrainer:
    """Fits members to one set of check-ins. Its fits share their counts and graphs."""

    def __init__(self, visits: Visits, params: TenMFParams, run: FitContext) -> None:
        self.visits = visits
        self._objectives = ObjectiveBuilder(visits, params, run.threads)
        self._run = run

    def fit(self, slots: Slots, params: TenMFParams) -> MemberFit:
        objective = self._objectives.build(slots, params)
        tensor = objective.tensor
        require_memory_to_fit(tensor.shape, params.n_factors, params.solver)
        make_problem = self._run.problem or Problem
        with single_threaded_blas(), Workers(self._run.threads) as workers:
            start = svd_start(tensor, params.n_factors, self._run.seed)
            problem = make_problem(tensor, objective.graphs, objective.l2, start, workers)
            del start  # The problem has its own copy.
            cp = solve(problem, params.solver, params.epochs, params.decay)
        member = Member(cp, slots, objective.l2, params.alpha)
        return MemberFit(member, count_live_components(cp, tensor))


class SettingsSearch:
    """Runs trials on one inner hold-out, and scores each by Recall@10."""

    def __init__(self, held_out: HeldOut, params: TenMFParams, run: FitContext) -> None:
        self._held_out = held_out
        self._threads = run.threads
        self._trainer = MemberTrainer(held_out.train, params, replace(run, problem=None))

    @classmethod
    def on(cls, visits: Visits, params: TenMFParams, run: FitContext) -> "SettingsSearch | None":
        """Cut a hold-out. Return None if there are too few check-ins to judge by."""
        held_out = HeldOut.cut(visits, run.split, run.seed).sample(_MAX_QUERIES, run.seed)
        return cls(held_out, params, run) if len(held_out) >= MIN_TUNING_QUERIES else None

    def best_params(self, params: TenMFParams, grid: Grid) -> tuple[TenMFParams, float]:
        """Search each setting once, in at most MAX_TRIALS fits. Return the best, and its recall.

        A change of the prior needs no new fit, so each fit is scored with the prior that suits it.
        """
        fit_grid = {name: values for name, values in grid.items() if name != "prior"}
        prior_grid = {name: values for name, values in grid.items() if name == "prior"}
        outcomes = []
        with progress("Choosing settings", MAX_TRIALS) as advance:

            def score(point: GridPoint) -> float:
                trial, recall = self._run_trial(replace(params, **point), prior_grid)
                outcomes.append((trial, recall))
                advance(status=f"recall@10 {recall:.4f}")
                return recall

            start = {name: getattr(params, name) for name in fit_grid}
            coordinate_search(start, fit_grid, partial(map, score), MAX_TRIALS, rounds=1)
        return max(outcomes, key=lambda outcome: outcome[1])

    def _run_trial(self, params: TenMFParams, prior_grid: Grid) -> tuple[TenMFParams, float]:
        """Fit the first member. Return the settings with their best prior, and that recall."""
        member = self._trainer.fit(Slots(params.slots[0]), params).member

        def score(point: GridPoint) -> float:
            return self._recall([member], [1], point["prior"])

        start = {"prior": params.prior}
        best, recall, _ = coordinate_search(start, prior_grid, partial(map, score), rounds=1)
        return replace(params, **best), recall

    def best_weights(self, params: TenMFParams) -> tuple[list[float], float]:
        """Return the members' best shares of a blend, and its recall.

        The search starts from equal weights, and drops, halves or raises each if that helps.
        """
        members = [self._trainer.fit(Slots(count), params).member for count in params.slots]

        def score(weights: GridPoint) -> float:
            if not any(weights.values()):
                return -1
            return self._recall(members, _as_shares(weights), params.prior)

        names = [str(count) for count in params.slots]
        equal = dict.fromkeys(names, 1.0)
        grid = dict.fromkeys(names, (0, 0.5, 2, 4))
        best, recall, _ = coordinate_search(
            equal, grid, partial(map, score), rounds=1, all_at_once=True
        )
        return _as_shares(best), recall

    @cached_property
    def _unit_prior(self) -> PopularityPrior:
        return PopularityPrior.of(self._held_out.train, weight=1)

    def _recall(self, members: list[Member], weights: list[float], prior_weight: float) -> float:
        prior = replace(self._unit_prior, weight=prior_weight) if prior_weight else None
        return self._held_out.recall(Blend(members, weights, prior), threads=self._threads)


def _as_shares(weights: GridPoint) -> list[float]:
    total = sum(weights.values())
    return [weight / total for weight in weights.values()]
