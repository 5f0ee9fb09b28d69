"""The search behind `click fit `tune``."""

import dataclasses
import math
import time
from typing import Any

from factorloom._click.fit import Fitter, Trial
from factorloom._runtime.extras import require_extra
from factorloom._runtime.messages import notice, progress, showing
from factorloom.errors import InputError, TrainingError

TRIALS = 30
_RANGES = {"learning_rate": (0.01, 0.4), "l2": (1e-5, 0.1), "prior": (0.01, 20.0), "strength": (0.25, 8.0)}
_RANDOM_TRIALS = 4  # Before Optuna starts to model the loss.


@dataclasses.dataclass(frozen=True)
class Search:
    """Optuna's TPE, starting from the default settings. It ends with the trials, or once the seconds have passed."""

    trials: int | None = None
    seconds: float | None = None

    def __post_init__(self) -> None:
        require_extra("tune")

    def __call__(self, fitter: Fitter) -> Trial:
        import optuna

        asked, began = fitter.asked, time.monotonic()
        if asked.solver == "gibbs":
            raise InputError("`solver='gibbs'` learns its own penalties, so it takes no `tune`")
        if not fitter.corpus.can_validate(asked.early_stop):
            raise InputError("`tune` needs rows to validate on: give `valid`, or 200 rows or more with early stopping")
        best = fitter.default_trial()
        space = self._space(fitter, best)
        if not space:
            notice("Every setting was given, so there is nothing to tune.")
            return best
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=asked.seed)
        study, usual = optuna.create_study(sampler=sampler), best.loss
        start = {name: min(max(getattr(best.settings, name), span.low), span.high) for name, span in space.items()}
        study.add_trial(optuna.trial.create_trial(params=start, distributions=space, value=usual))
        most, done = self.trials or (None if self.seconds else TRIALS), 0
        with progress("Tuning", most) as advance:
            while done != most and time.monotonic() - began < (self.seconds or math.inf):
                suggestion, done = study.ask(space), done + 1
                try:
                    with showing(False):
                        trial = fitter.run(dataclasses.replace(best.settings, **suggestion.params))
                except (TrainingError, InputError):  # It diverged, or would not fit in memory.
                    study.tell(suggestion, math.inf)
                else:
                    study.tell(suggestion, trial.loss)
                    if trial.loss < best.loss:
                        fitter.keep(best := trial)
                    del trial
                advance(1, f"validation loss {fitter.shown(best.loss):.4f}")
        notice(
            f"{done} trials took the validation loss from {fitter.shown(usual):.4f} to {fitter.shown(best.loss):.4f}"
        )
        return best

    @staticmethod
    def _space(fitter: Fitter, usual: Trial) -> dict[str, Any]:
        """Ranges for the settings that were not given."""
        from optuna.distributions import FloatDistribution, IntDistribution

        space: dict[str, Any] = {name: FloatDistribution(*span, log=True) for name, span in _RANGES.items()}
        if factors := usual.settings.n_factors:
            space["n_factors"] = IntDistribution(max(1, factors // 4), max(16, 2 * factors), log=True)
        elif usual.settings.model != "poly2":
            del space["prior"], space["strength"]
        if fitter.asked.l2 is not None:
            space.pop("prior", None)
        return {name: span for name, span in space.items() if getattr(fitter.asked, name) is None}
