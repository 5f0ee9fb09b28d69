"""FTRL-Proximal for the linear weights, whose L1 penalty leaves most of them at exactly 0. Factors learn by AdaGrad."""

import dataclasses

from factorloom._fm.models.base import architecture
from factorloom._fm.params import TrainingSettings
from factorloom._fm.solvers.adagrad import AdaGrad
from factorloom._fm.solvers.base import Trial

_L1 = (1.0, 2.0, 4.0, 8.0)
_LOSS_ALLOWED = 0.004  # relative: what a sparser model may cost on the validation rows
_LINEAR_MODELS_RATE = 0.25  # The few weights that are left must go further.


class FTRL(AdaGrad):
    takes_l1, usual_model = True, "linear"

    def default_settings(self) -> TrainingSettings:
        first = self._with_open(super().default_settings(), {"l1": _L1[0]})
        has_crosses = architecture(first.model).has_crosses(first.n_factors)
        return (
            first if has_crosses else self._with_open(first, {"learning_rate": _LINEAR_MODELS_RATE})
        )

    def select(self) -> Trial:
        """Where fits are quick, the largest `l1` that costs next to nothing."""
        if self.asked.l1 is not None or not self.can_search(self.default_settings()):
            return super().select()
        trials = [
            dataclasses.replace(self, asked=dataclasses.replace(self.asked, l1=l1)).select()
            for l1 in _L1
        ]
        least = min(trial.loss for trial in trials)
        return [trial for trial in trials if trial.loss <= least * (1 + _LOSS_ALLOWED)][-1]


SOLVER = FTRL
