"""Turning a solver's trial into a model, with a record of how it was trained."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any, cast

from factorloom._fm.model import FittedModel
from factorloom._fm.params import TrainingSettings
from factorloom._fm.solvers.base import Solver, Trial
from factorloom._fm.training_record import Epoch, TrainingRecord, UsedSettings
from factorloom._runtime.parameters import ParameterTable
from factorloom._runtime.wording import Message
from factorloom.errors import TrainingError

_ALWAYS_RECORDED = (
    "solver",
    "n_factors",
    "learning_rate",
    "l2",
    "prior",
    "strength",
    "negative_rate",
)
_RECORDED_IF_SET = ("l1", "sampled_rate", "half_life")


@dataclass(frozen=True)
class FitResult:
    model: FittedModel
    epochs: list[Epoch]  # empty if nothing was trained

    @property
    def history(self) -> list[dict[str, Any]]:
        """The model's history, with the seconds that each epoch took."""
        if not self.epochs:
            return []
        pairs = zip(self.model.training.history_dicts(), self.epochs, strict=True)
        return [losses | {"seconds": epoch.seconds} for losses, epoch in pairs]


def asked_record(*tables: ParameterTable) -> dict[str, Any]:
    """Return the parameters that the user changed from their defaults."""
    asked: dict[str, Any] = {}
    for table in tables:
        asked |= table.changed()
    return asked


def used_settings(settings: TrainingSettings, min_count: int, seed: int) -> UsedSettings:
    used = {name: getattr(settings, name) for name in _ALWAYS_RECORDED}
    for name in _RECORDED_IF_SET:
        if getattr(settings, name) is not None:
            used[name] = getattr(settings, name)
    return cast(UsedSettings, used | {"min_count": min_count, "seed": seed})


def model_from_trial(trial: Trial, solver: Solver, record: TrainingRecord) -> FittedModel:
    """Return the trial's model. Its history and settings are added to `record`."""
    if not all(member.is_finite() for member in trial.members):
        raise TrainingError(Message("training diverged; lower `learning_rate` or raise `l2`"))
    data = solver.data
    best = trial.best
    if trial.final_loss:
        best = dataclasses.replace(best, valid_loss=trial.final_loss)
    record = record.with_epochs(data.target, trial.history, best)
    record = record.with_settings(used_settings(trial.settings, data.min_count, solver.seed))
    if trial.noise_variance:
        noise_variance = trial.noise_variance * data.target.deviation**2
        record = dataclasses.replace(record, noise_variance=noise_variance)
    model = FittedModel(
        encoder=trial.data.encoder,
        target=data.target,
        members=trial.members,
        link=trial.link,
        training=record,
        has_optimiser=solver.resumable,
    )
    return model.shifted(sampling_correction(solver.asked))


def sampling_correction(settings: TrainingSettings) -> float:
    """Return what must be added to log odds that were learned from a log with fewer negatives."""
    return math.log(settings.sampled_rate or 1)
