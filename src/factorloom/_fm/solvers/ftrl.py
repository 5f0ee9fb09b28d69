"""The FTRL-Proximal solver, whose L1 penalty leaves most linear weights at exactly 0.

Any factors are still trained by AdaGrad.
"""

import dataclasses

from factorloom._fm.models.base import architecture
from factorloom._fm.params import TrainingSettings
from factorloom._fm.solvers.adagrad import AdaGrad
from factorloom._fm.solvers.base import Trial

_L1_VALUES = (1.0, 2.0, 4.0, 8.0)
_LOSS_TOLERANCE = 0.004  # A sparser model may raise the validation loss by this share.
_LINEAR_MODEL_RATE = 0.25  # The few weights that are left have further to go.


class FTRL(AdaGrad):
    takes_l1 = True
    usual_model = "linear"

    def default_settings(self) -> TrainingSettings:
        settings = self._unless_asked(super().default_settings(), {"l1": _L1_VALUES[0]})
        if architecture(settings.model).has_crosses(settings.n_factors):
            return settings
        return self._unless_asked(settings, {"learning_rate": _LINEAR_MODEL_RATE})

    def select(self) -> Trial:
        """If fits are quick, choose the largest `l1` that hardly raises the validation loss."""
        if self.asked.l1 is not None or not self.can_search(self.default_settings()):
            return super().select()
        trials = []
        for l1 in _L1_VALUES:
            solver = dataclasses.replace(self, asked=dataclasses.replace(self.asked, l1=l1))
            trials.append(solver.select())
        limit = min(trial.loss for trial in trials) * (1 + _LOSS_TOLERANCE)
        return [trial for trial in trials if trial.loss <= limit][-1]


SOLVER = FTRL
