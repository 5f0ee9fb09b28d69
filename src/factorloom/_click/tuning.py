"""The longer search that `tune` asks for: Optuna's TPE, starting from the solver's own choice."""

import dataclasses
import math
import time
from typing import Any

from factorloom._fm.models.base import architecture
from factorloom._fm.params import TRIALS, TrainingSettings
from factorloom._fm.solvers.base import Solver, Trial
from factorloom._runtime.messages import notice, progress, showing
from factorloom.errors import InputError, TrainingError

_RANGES = {
    "learning_rate": (0.01, 0.4),
    "l2": (1e-5, 0.1),
    "prior": (0.01, 20.0),
    "strength": (0.25, 8.0),
}
_RANDOM_TRIALS = 4  # Before Optuna starts to model the loss.


def tuned(solver: Solver, start: Trial | None = None) -> Trial:
    """The search ends with the trials, or once the time has passed."""
    import optuna

    asked, began, shown = solver.asked, time.monotonic(), solver.data.target.shown_loss
    if not solver.tunable:
        raise InputError(
            f"`solver={asked.solver!r}` learns its own penalties, so it takes no `tune`"
        )
    if not solver.data.can_validate(asked.early_stop):
        raise InputError(
            "`tune` needs rows to validate on: give `valid`, or 200 rows or more with early stopping"
        )
    best = start or solver.select()
    if not (space := _space(asked, best.settings)):
        notice("Every setting was given, so there is nothing to tune.")
        return best
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=solver.seed)
    study, usual = optuna.create_study(sampler=sampler), best.loss
    known = {
        name: min(max(getattr(best.settings, name), span.low), span.high)
        for name, span in space.items()
    }
    study.add_trial(optuna.trial.create_trial(params=known, distributions=space, value=usual))
    most, done = asked.trials or (None if asked.time_budget else TRIALS), 0
    with progress("Tuning", most) as advance:
        while done != most and time.monotonic() - began < (asked.time_budget or math.inf):
            suggestion, done = study.ask(space), done + 1
            try:
                with showing(False):
                    trial = solver.train(
                        dataclasses.replace(best.settings, **suggestion.params),
                        best.data,
                        solver.workers,
                    )
            except (TrainingError, InputError):  # It diverged, or would not fit in memory.
                study.tell(suggestion, math.inf)
            else:
                study.tell(suggestion, trial.loss)
                if (
                    best := min(best, trial, key=lambda each: each.loss)
                ) is trial and solver.on_improvement:
                    solver.on_improvement(best)
                del trial
            advance(1, f"validation loss {shown(best.loss):.4f}")
    notice(
        f"{done} trials took the validation loss from {shown(usual):.4f} to {shown(best.loss):.4f}"
    )
    return best


def _space(asked: TrainingSettings, usual: TrainingSettings) -> dict[str, Any]:
    """Ranges for the settings that were not given."""
    from optuna.distributions import FloatDistribution, IntDistribution

    space: dict[str, Any] = {
        name: FloatDistribution(*span, log=True) for name, span in _RANGES.items()
    }
    if factors := usual.n_factors:
        space["n_factors"] = IntDistribution(max(1, factors // 4), max(16, 2 * factors), log=True)
    if not architecture(usual.model).has_crosses(factors):
        del space["prior"], space["strength"]
    if asked.l2 is not None:
        space.pop("prior", None)
    return {name: span for name, span in space.items() if getattr(asked, name) is None}
