"""Training the members of a blend, for as long as the budget lasts."""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from factorloom._click.auto.budget import Budget
from factorloom._click.auto.extension import Extension
from factorloom._click.auto.members import BlendMember, on_basis
from factorloom._click.auto.recipes import FIRST_RECIPES, LATER_RECIPES, Recipe
from factorloom._click.auto.stacking import Stacker
from factorloom._click.tuning import tune
from factorloom._fm.basis import BasisPlan
from factorloom._fm.encoding.fields import CategoryField
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.models.base import Shape, architecture
from factorloom._fm.params import TrainingSettings
from factorloom._fm.solvers.base import Solver, Trial, solver_class
from factorloom._fm.solvers.shrinkage import constant_biases, constant_scores
from factorloom._runtime.messages import progress, showing
from factorloom._runtime.threads import Workers
from factorloom.errors import InputError, TrainingError

_SWEEPS = 120  # Several short chains beat one long one, and can run side by side.
_SHARES_OF_BUDGET = 3  # A member may use at most one such share of the work that is left.
_AT_ONCE = 4  # The budget is counted after each so many members, whatever the number of threads.
_HIGHER_MIN_COUNTS = (2, 5, 15)
_MIN_POOLED_SHARE = 0.005  # Another `min_count` is tried only if it changes this share of tokens.
_RETRAINED_MEMBERS = 3
_MIN_DEFAULT_EPOCHS = 20  # The default member may always run for so many.
_FACTORS = (32, 16, 8, 4)
_MAX_FACTOR_WORK = 300  # for a token. Many members with few factors beat a few with many.


class _Job(NamedTuple):
    recipe: Recipe
    seed: int
    work: float  # the most that it may use


class MemberSearch:
    """The models trained so far. The first is the default one, which `default` is the solver of."""

    def __init__(self, default: Solver, budget: Budget) -> None:
        self.default = default
        self.plain = default.data.encoded(True)
        self.extension = Extension(
            default.data.target, default.seed, default.data.roles.min_count or 1
        )
        self.members: list[BlendMember] = []
        self.scores: list[np.ndarray] = []  # of each member, for the validation rows
        self._data = default.data
        self._budget = budget
        self._seeds = itertools.count(default.seed, 1000)  # Different seeds give different errors.
        self._extend()

    def train_members(self, after_default: Callable[[], None]) -> None:
        with progress("Trying models") as advance, showing(False):
            self._train_default(advance)
            after_default()
            self._train_all(FIRST_RECIPES, advance)
            if self._budget.has_time:
                self._find_extension()
            self._train_all(self._worth_trying(LATER_RECIPES), advance)
            pooled = [
                recipe._replace(min_count=min_count)
                for recipe in self._worth_pooling()
                for min_count in self._other_min_counts()
            ]
            self._train_all(pooled, advance)
            self._train_all([member.recipe for member in self._most_helpful()], advance)

    def blend_weights(self) -> np.ndarray:
        """Return the best weight for each member so far."""
        return self.stacker.weights(self.scores)

    def loss_of_blend(self, weights: np.ndarray) -> float:
        return self.stacker.mean_loss(self.stacker.blend(self.scores, weights))

    def tune_best(self, weights: np.ndarray) -> np.ndarray:
        """Tune the member with the largest weight, and return the new weights of the blend.

        The tuned model joins the members, but gets a weight only if that lowers the blend's loss.
        """
        is_tunable = [member.solver.tunable for member in self.members]
        best = self.members[int(np.argmax(weights * is_tunable))]
        asked = dataclasses.replace(self.default.asked, model=best.recipe.model)
        tuned = tune(dataclasses.replace(best.solver, asked=asked), best.trial)
        if tuned is best.trial:
            return weights
        self._add(BlendMember.of(best.recipe, best.plan, best.solver, tuned))
        without_tuned = np.append(weights, 0)
        return min(without_tuned, self.blend_weights(), key=self.loss_of_blend)

    def _find_extension(self) -> None:
        """Look at what crosses leave unexplained, and then at what needs crosses at all.

        Cells of the second kind let the model cross three columns at once.
        """
        rows = self.plain.train.whole().rows
        smooth = [member for member in self.members if not member.plan.has_steps]
        scores = []
        for has_crosses in (True, False):
            kind = [one for one in smooth if bool(one.trial.settings.n_factors) == has_crosses]
            scores += [np.mean([one.score(rows) for one in kind], axis=0)] if kind else []
        self.extension = self.extension.found_in(self.plain, scores, self._data.is_forecast)
        self._extend()

    def _extend(self) -> None:
        self.split = self.extension.applied_to(self.plain)
        assert self.split.valid
        valid = self.split.valid.whole()
        target = self._data.target
        self.constant_biases = constant_biases(target, self.split.train, target.link)
        constant = constant_scores(self.constant_biases, valid.rows)
        self.stacker = Stacker(valid, target.loss, constant)

    def _worth_trying(self, recipes: Iterable[Recipe]) -> list[Recipe]:
        """Leave out a slow solver if it has been tried, and none of its models has any weight."""
        helpful = {member.recipe.solver for member in self._most_helpful(len(self.members))}
        slow = {member.recipe.solver for member in self.members if not member.solver.tunable}
        return [recipe for recipe in recipes if recipe.solver not in slow - helpful]

    def _most_helpful(self, count: int = _RETRAINED_MEMBERS) -> list[BlendMember]:
        weights = self.blend_weights()
        heaviest = np.argsort(-weights, kind="stable")[:count]
        return [self.members[number] for number in heaviest if weights[number]]

    def _worth_pooling(self) -> list[Recipe]:
        """One of them is by AdaGrad, since a short Gibbs chain learns little of rare values."""
        members = self._most_helpful()
        if not any(member.solver.tunable for member in members):
            tunable = [member for member in self.members if member.solver.tunable]
            members.insert(0, min(tunable, key=lambda member: member.trial.loss))
        return [member.recipe for member in members]

    def _other_min_counts(self) -> list[int]:
        """Return the values of `min_count` that are worth trying beside the usual one."""
        encoder = self.plain.encoder
        if self._data.roles.min_count or not isinstance(encoder, TableEncoder):
            return []
        counts = self.plain.train.counts
        is_category = np.array([isinstance(field, CategoryField) for field in encoder.fields])
        pooled_counts = counts[encoder.removable() & is_category[encoder.feature_fields()]]

        def pooled_share(min_count: int) -> float:
            return pooled_counts[pooled_counts < min_count].sum() / counts.sum()

        usual = self._data.default_min_count
        return [
            min_count
            for min_count in _HIGHER_MIN_COUNTS
            if min_count >= self._data.min_count
            and abs(pooled_share(min_count) - pooled_share(usual)) > _MIN_POOLED_SHARE
        ]

    def _train_default(self, advance: Callable[[int, str], None]) -> None:
        recipe = Recipe(str(self.default.asked.model), self.default.asked.solver)
        plan, solver = self._new_solver(recipe, next(self._seeds), self.default.workers)
        settings = solver.default_settings()
        work = max(self._work_for_a_member(), _MIN_DEFAULT_EPOCHS * solver.epoch_work(settings))
        trial = _best_affordable(solver, None, work)
        assert trial
        solver.workers = Workers(1)
        self._add(BlendMember.of(recipe, plan, solver, trial))
        self._announce(advance)

    def _train_all(self, recipes: Iterable[Recipe], advance: Callable[[int, str], None]) -> None:
        """Train side by side, on one thread each, those recipes that the budget allows."""
        has_fields = self._data.source.has_fields
        waiting = [one for one in recipes if has_fields or not architecture(one.model).needs_fields]
        for start in range(0, len(waiting), _AT_ONCE):
            if not self._budget.has_time:
                return
            work = self._work_for_a_member()
            jobs = [_Job(recipe, next(self._seeds), work) for recipe in waiting[start:][:_AT_ONCE]]
            for member in filter(None, self.default.workers.map(self._train, jobs)):
                self._add(member)
                self._announce(advance)

    def _train(self, job: _Job) -> BlendMember | None:
        """A model is left out if it does not suit the loss, needs too much memory, or diverges."""
        recipe = job.recipe
        if not self._budget.has_time:
            return None
        with showing(False), contextlib.suppress(InputError, TrainingError):
            plan, solver = self._new_solver(recipe, job.seed, Workers(1))
            trial = _best_affordable(solver, self._settings_found_for(recipe), job.work)
            return BlendMember.of(recipe, plan, solver, trial) if trial else None
        return None

    def _work_for_a_member(self) -> float:
        work = self._budget.work_left / _SHARES_OF_BUDGET
        return work / 2 if self.plain.held_out else work  # It is trained again, with those rows.

    def _settings_found_for(self, recipe: Recipe) -> TrainingSettings | None:
        """Return the settings that a search chose for an earlier member of the same kind."""
        for member in self.members:
            if member.solver.tunable and member.recipe.kind == recipe.kind:
                return member.trial.settings
        return None

    def _new_solver(self, recipe: Recipe, seed: int, workers: Workers) -> tuple[BasisPlan, Solver]:
        n_fields = self.plain.encoder.n_fields + self.extension.count(recipe.fields)
        min_count = recipe.min_count or self._data.default_min_count
        plan = BasisPlan(n_fields, recipe.knots, recipe.has_steps, min_count, recipe.has_trend)
        data = self._data.replaced_by(on_basis(self.split, plan))

        solver_type = solver_class(recipe.solver)
        epochs = None if solver_type.tunable else _SWEEPS
        # Training is deterministic, or the machine's load would change which members are chosen.
        asked = TrainingSettings(
            model=recipe.model,
            solver=recipe.solver,
            epochs=epochs,
            n_factors=_n_factors(recipe.model, n_fields, data.target.n_heads),
            learning_rate=recipe.learning_rate,
            deterministic=True,
            averaged=True,
        )
        return plan, solver_type(data, asked, seed, workers)

    def _add(self, member: BlendMember) -> None:
        self.members.append(member)
        self.scores.append(member.score(self.stacker.valid.rows))
        solver, trial = member.solver, member.trial
        self._budget.work_left -= solver.work_done
        if self.plain.held_out:
            self._budget.work_left -= trial.best.epoch * solver.epoch_work(trial.settings)

    def _announce(self, advance: Callable[[int, str], None]) -> None:
        trial = self.members[-1].trial
        loss = self._data.target.shown_loss(trial.loss)
        advance(1, f"{trial.settings.model}, validation loss {loss:.4f}")


def _best_affordable(solver: Solver, known: TrainingSettings | None, work: float) -> Trial | None:
    """Search for settings, unless some are known or the work allows only one fit."""
    if known is None and solver.tunable and solver.affordable(None, 2 * work):
        return solver.select()
    settings = solver.default_settings()
    if known:
        settings = dataclasses.replace(known, n_factors=settings.n_factors, epochs=settings.epochs)
    affordable = solver.affordable(settings, work)
    if affordable is None:
        return None
    return solver.train(affordable, solver.data.encoded(True), solver.workers)


def _n_factors(model: str, n_fields: int, n_heads: int) -> int:
    """Return the model's usual number of factors, or fewer if a token would cost too much."""
    kind = architecture(model)
    usual = kind.default_factors(many_fields=False)
    for factors in _FACTORS:
        if kind.work(Shape(model, 0, n_fields, factors)) * n_heads**0.5 <= _MAX_FACTOR_WORK:
            return min(factors, usual)
    return min(_FACTORS[-1], usual)
