"""Training one kind of model, with a search of its settings by Optuna if `tune` is on."""

import dataclasses
import math
import time
from typing import TYPE_CHECKING

from factorloom._fm.models.base import architecture
from factorloom._fm.params import TRIALS, TrainingSettings
from factorloom._fm.solvers.base import Solver, Trial
from factorloom._runtime.messages import notice, progress, showing
from factorloom._runtime.wording import Message
from factorloom.errors import InputError, TrainingError

if TYPE_CHECKING:
    from optuna import Study
    from optuna.distributions import BaseDistribution

_SearchSpace = dict[str, "BaseDistribution"]

_RANGES = {
    "learning_rate": (0.01, 0.4),
    "l2": (1e-5, 0.1),
    "prior": (0.01, 20.0),
    "strength": (0.25, 8.0),
}
_RANDOM_TRIALS = 4  # After these, Optuna's TPE sampler starts to model the loss.


def train_one_model(solver: Solver) -> Trial:
    """Return the solver's finished trial."""
    return solver.finish(tune(solver) if solver.asked.tune else solver.select())


def tune(solver: Solver, start: Trial | None = None) -> Trial:
    """Search the settings that the user did not give, and return the best trial.

    The search starts from `start`, or else from the solver's own choice. It ends when the trials or
    the time run out.
    """
    asked = solver.asked
    deadline = time.monotonic() + (asked.time_budget or math.inf)
    max_trials = asked.trials or (None if asked.time_budget else TRIALS)
    _check_tunable(solver)
    best = start or solver.select()
    space = _search_space(asked, best.settings)
    if not space:
        notice("Every setting was given, so there is nothing to tune.")
        return best

    study = _new_study(space, best, solver.seed)
    shown_loss = solver.data.target.shown_loss
    first_loss = shown_loss(best.loss)
    n_trials = 0
    with progress("Tuning", max_trials) as advance:
        while n_trials != max_trials and time.monotonic() < deadline:
            best = _run_trial(study, space, solver, best)
            n_trials += 1
            advance(1, f"validation loss {shown_loss(best.loss):.4f}")
    last_loss = shown_loss(best.loss)
    notice(f"{n_trials} trials took the validation loss from {first_loss:.4f} to {last_loss:.4f}")
    return best


def _check_tunable(solver: Solver) -> None:
    if not solver.tunable:
        raise InputError(
            Message(
                "`solver={solver!r}` learns its own penalties, so it takes no `tune`",
                solver=solver.asked.solver,
            )
        )
    if not solver.data.can_validate(solver.asked.early_stop):
        raise InputError(
            Message(
                "`tune` needs rows to validate on: "
                "give `valid`, or 200 rows or more with early stopping"
            )
        )


def _search_space(asked: TrainingSettings, start: TrainingSettings) -> _SearchSpace:
    from optuna.distributions import FloatDistribution, IntDistribution

    space: _SearchSpace = {
        name: FloatDistribution(low, high, log=True) for name, (low, high) in _RANGES.items()
    }
    if start.n_factors:
        fewest = max(1, start.n_factors // 4)
        most = max(16, 2 * start.n_factors)
        space["n_factors"] = IntDistribution(fewest, most, log=True)
    if not architecture(start.model).has_crosses(start.n_factors):
        del space["prior"], space["strength"]
    if asked.l2 is not None:
        space.pop("prior", None)
    return {name: values for name, values in space.items() if getattr(asked, name) is None}


def _new_study(space: _SearchSpace, start: Trial, seed: int) -> "Study":
    """Return a study that already knows the loss of `start`."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=seed)
    study = optuna.create_study(sampler=sampler)
    params = {name: getattr(start.settings, name) for name in space}
    for name in params.keys() & _RANGES.keys():  # Optuna refuses values outside the space.
        low, high = _RANGES[name]
        params[name] = min(max(params[name], low), high)
    study.add_trial(optuna.trial.create_trial(params=params, distributions=space, value=start.loss))
    return study


def _run_trial(study: "Study", space: _SearchSpace, solver: Solver, best: Trial) -> Trial:
    """Train with the study's next suggestion, and return the better of that trial and `best`."""
    suggestion = study.ask(space)
    try:
        settings = dataclasses.replace(best.settings, **suggestion.params)
        with showing(False):
            trial = solver.train(settings, best.data, solver.workers)
    except (TrainingError, InputError):  # It diverged, or would not fit in memory.
        study.tell(suggestion, math.inf)
        return best
    study.tell(suggestion, trial.loss)
    if not trial.loss < best.loss:
        return best
    if solver.on_improvement:
        solver.on_improvement(trial)
    return trial
