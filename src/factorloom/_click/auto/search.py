"""Training the members of a blend, for as long as the budget lasts.

The budget is counted in work, not in seconds, so that a seed gives the same model on any machine.
A `time_budget` that the user gives is also enforced by the clock.
"""

import contextlib
import dataclasses
import math
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from factorloom._click.auto.members import BlendMember
from factorloom._click.auto.pooling import Pooling
from factorloom._click.auto.stacking import stack, validation_loss
from factorloom._click.tuning import tune
from factorloom._fm.data.rows import Examples
from factorloom._fm.models.base import architecture
from factorloom._fm.params import AUTO_SECONDS, TrainingSettings
from factorloom._fm.registry import BLENDED
from factorloom._fm.solvers.base import Solver, Trial, solver_class
from factorloom._runtime.messages import progress, showing
from factorloom.errors import InputError, TrainingError

_WORK_PER_SECOND = 1.5e9  # on one core
_HIGHER_MIN_COUNTS = (5, 15)
_MIN_POOLED_SHARE = 0.005  # A higher `min_count` is tried only if it changes this share of tokens.
_EXTRA_SEEDS = 3
_SAMPLER_PRIOR_WEIGHT = 3  # A mean of Gibbs samples is already a blend, so it counts for more.

_Advance = Callable[[int, str], None]


@dataclass
class Budget:
    work_left: float
    deadline: float  # by `time.monotonic`

    @classmethod
    def starting_now(cls, asked: TrainingSettings) -> Self:
        seconds = None if asked.tune else asked.time_budget  # With `tune`, it limits the tuning.
        work = (seconds or AUTO_SECONDS) * _WORK_PER_SECOND
        if seconds and not asked.deterministic:
            return cls(work, time.monotonic() + seconds)
        return cls(work, math.inf)


class MemberSearch:
    """The models trained so far. The first is the default one, which `default` is the solver of."""

    def __init__(self, default: Solver, valid: Examples, budget: Budget) -> None:
        self.default = default
        self.valid = valid
        self.split = default.data.encoded(True)
        self.members: list[BlendMember] = []
        self._data = default.data
        self._budget = budget

    def train_members(self) -> None:
        """Train the most promising models first, since the budget may end at any time."""
        with progress("Trying models") as advance, showing(False):
            poolings = self._poolings()
            default_pooling = self._default_pooling(poolings)
            self._train_default_model(default_pooling, advance)
            self._train_other_models(default_pooling, advance)

            # The models that helped are retrained with the other values of `min_count`.
            searched = list(self.members)
            for pooling in poolings:
                if pooling is not default_pooling:
                    for member in self._helpful(searched):
                        self._retrain(member, pooling, advance)

            # The model that helps most is retrained with other seeds.
            tunable = [member for member in searched if member.solver.tunable]
            for _ in range(_EXTRA_SEEDS):
                helpful = self._helpful(tunable)
                if helpful:
                    self._retrain(helpful[0], helpful[0].pooling, advance)

    def blend_weights(self) -> np.ndarray:
        """Return the best weight for each member so far."""
        # In the prior each kind of model has the same total weight, however often it was trained.
        kinds = [
            (member.trial.settings.model, member.solver.asked.solver) for member in self.members
        ]
        counts = Counter(kinds)
        prior = [
            (1 if member.solver.tunable else _SAMPLER_PRIOR_WEIGHT) / counts[kind]
            for member, kind in zip(self.members, kinds, strict=True)
        ]
        weights = stack(self._scores(), self.valid, self._data.target.loss, np.array(prior))
        if self._data.roles.offset:  # Every score includes the offset, which must count once.
            return weights / weights.sum()
        return weights

    def tune_best(self, weights: np.ndarray) -> np.ndarray:
        """Tune the member with the largest weight, and return the new weights of the blend.

        The tuned model joins the members, but gets a weight only if that lowers the blend's loss.
        """
        is_tunable = [member.solver.tunable for member in self.members]
        best = self.members[int(np.argmax(weights * is_tunable))]
        asked = dataclasses.replace(self.default.asked, model=best.solver.asked.model)
        solver = dataclasses.replace(best.solver, asked=asked)
        tuned = tune(solver, best.trial)
        if tuned is best.trial:
            return weights
        self.members.append(BlendMember.from_trial(solver, best.pooling, tuned, self.valid.rows))
        without_tuned = np.append(weights, 0)
        return min(without_tuned, self.blend_weights(), key=self.loss_of_blend)

    def loss_of_blend(self, weights: np.ndarray) -> float:
        return self.loss_of_scores(self._scores() @ weights)

    def loss_of_scores(self, scores: np.ndarray) -> float:
        return validation_loss(scores, self.valid, self._data.target.loss)

    def _scores(self) -> np.ndarray:
        return np.column_stack([member.scores for member in self.members]).astype(np.float64)

    def _helpful(self, members: list[BlendMember]) -> list[BlendMember]:
        """Return those of `members` that have any weight in the blend, the heaviest first."""
        weights = dict(zip(self.members, self.blend_weights(), strict=True))
        helpful = [member for member in members if weights[member]]
        return sorted(helpful, key=lambda member: weights[member], reverse=True)

    def _poolings(self) -> list[Pooling]:
        """Return the data at each `min_count` that is worth trying, from the lowest up."""
        min_counts = [self._data.min_count]
        if not self._data.roles.min_count:
            min_counts += _HIGHER_MIN_COUNTS
        poolings = [Pooling(self._data, min_count) for min_count in dict.fromkeys(min_counts)]
        worth_trying = poolings[:1]
        for lower, higher in pairwise(poolings):
            if higher.token_share - lower.token_share > _MIN_POOLED_SHARE:
                worth_trying.append(higher)
        return worth_trying

    def _default_pooling(self, poolings: list[Pooling]) -> Pooling:
        """Return the pooling that is nearest to what a single fit would use."""
        limit = self._data.default_min_count
        return [pooling for pooling in poolings if pooling.min_count <= limit][-1]

    def _train_default_model(self, pooling: Pooling, advance: _Advance) -> None:
        solver = self._new_solver(self.default.asked.model, self.default.asked.solver, pooling)
        self._add(solver, pooling, solver.select(), advance)
        if self.default.on_improvement:
            self.default.on_improvement(self.members[0].trial)

    def _train_other_models(self, pooling: Pooling, advance: _Advance) -> None:
        asked = self.default.asked
        for model, solver_name in BLENDED:
            if (model, solver_name) == (asked.model, asked.solver):
                continue
            if self._data.source.has_fields or not architecture(model).needs_fields:
                solver = self._new_solver(model, solver_name, pooling)
                self._train_if_affordable(solver, pooling, None, advance)

    def _retrain(self, member: BlendMember, pooling: Pooling, advance: _Advance) -> None:
        settings = member.trial.settings
        solver = self._new_solver(settings.model, settings.solver, pooling)
        self._train_if_affordable(solver, pooling, settings, advance)

    def _new_solver(self, model: str | None, solver_name: str, pooling: Pooling) -> Solver:
        # Training is deterministic, or the machine's load would change which members are chosen.
        asked = TrainingSettings(model=model, solver=solver_name, deterministic=True)
        seed = self.default.seed + len(self.members)  # Different seeds give different errors.
        return solver_class(solver_name)(pooling.data, asked, seed, self.default.workers)

    def _train_if_affordable(
        self, solver: Solver, pooling: Pooling, settings: TrainingSettings | None, advance: _Advance
    ) -> None:
        """Add a member with these settings, or else with those that the solver chooses."""
        if time.monotonic() >= self._budget.deadline:
            return
        work = self._budget.work_left
        if self.split.held_out:  # The member will be trained again, with the held-out rows.
            work /= 2
        # A model is left out if it does not suit the loss, needs too much memory, or diverges.
        with contextlib.suppress(InputError, TrainingError):
            affordable = solver.affordable(settings, work)
            if not affordable:
                return
            if settings is None and solver.tunable:
                trial = solver.select()
            else:
                trial = solver.train(affordable, pooling.data.encoded(True), solver.workers)
            self._add(solver, pooling, trial, advance)

    def _add(self, solver: Solver, pooling: Pooling, trial: Trial, advance: _Advance) -> None:
        self.members.append(BlendMember.from_trial(solver, pooling, trial, self.valid.rows))
        work = solver.work_done
        if self.split.held_out:
            work += trial.best.epoch * solver.epoch_work(trial.settings)
        self._budget.work_left -= work
        loss = self._data.target.shown_loss(trial.loss)
        advance(1, f"{trial.settings.model}, validation loss {loss:.4f}")
