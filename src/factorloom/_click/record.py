"""What a model remembers of its training, and what is said of it."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any, cast

from factorloom._fm.data.target import Target
from factorloom._fm.encoding.table_builder import UNIQUE_ROLE
from factorloom._fm.model import FittedModel
from factorloom._fm.params import TrainingSettings
from factorloom._fm.solvers.base import Solver, Trial
from factorloom._fm.training_record import Epoch, TrainingRecord, UsedSettings
from factorloom._runtime.messages import notice, warn
from factorloom._runtime.parameters import ParameterTable
from factorloom.errors import TrainingError

_SHOWN = ("solver", "n_factors", "learning_rate", "l2", "prior", "strength", "negative_rate")
_IF_SET = ("l1", "sampled_rate", "half_life")
_COLUMNS_SHOWN = 50


@dataclass(frozen=True)
class Fit:
    model: FittedModel
    epochs: list[Epoch]

    @property
    def history(self) -> list[dict[str, Any]]:
        """As in the model, and with each epoch's seconds. It is empty if nothing was trained."""
        if not self.epochs:
            return []
        pairs = zip(self.model.training.history_dicts(), self.epochs, strict=True)
        return [shown | {"seconds": epoch.seconds} for shown, epoch in pairs]


def asked_record(*tables: ParameterTable) -> dict[str, Any]:
    return {name: value for table in tables for name, value in table.changed().items()}


def used_settings(settings: TrainingSettings, min_count: int, seed: int) -> UsedSettings:
    names = [*_SHOWN, *(name for name in _IF_SET if getattr(settings, name) is not None)]
    chosen = {name: getattr(settings, name) for name in names}
    return cast(UsedSettings, chosen | {"min_count": min_count, "seed": seed})


def finished_model(trial: Trial, solver: Solver, earlier: TrainingRecord) -> FittedModel:
    """`earlier` is the record so far."""
    if not all(member.is_finite() for member in trial.members):
        raise TrainingError("training diverged; lower `learning_rate` or raise `l2`")
    data, best = solver.data, trial.best
    best = dataclasses.replace(best, valid_loss=trial.final_loss) if trial.final_loss else best
    training = earlier.with_epochs(data.target, trial.history, best)
    training = training.with_settings(used_settings(trial.settings, data.min_count, solver.seed))
    if trial.noise_variance:
        noise_variance = trial.noise_variance * data.target.deviation**2
        training = dataclasses.replace(training, noise_variance=noise_variance)
    model = FittedModel(
        trial.data.encoder, data.target, trial.members, trial.link, training, solver.resumable
    )
    return model.shifted(math.log(solver.asked.sampled_rate or 1))


def announce(rows: int, weightless: int, target: Target, roles: dict[str, list[str]]) -> None:
    meaning = (
        f"the positive class is {target.classes[1]!r} ({target.mean:.1%})"
        if target.classes
        else "regression"
    )
    notice(f"Read {rows:,} rows. Label {target.label!r}: {meaning}.")
    warn_of_weightless(weightless)
    for role, columns in roles.items():
        more = f" and {len(columns) - _COLUMNS_SHOWN:,} more" * (len(columns) > _COLUMNS_SHOWN)
        notice(f"  {role}: {', '.join(columns[:_COLUMNS_SHOWN])}{more}")
    if UNIQUE_ROLE in roles:
        warn(
            f"left out as unique for each row: {', '.join(map(repr, roles[UNIQUE_ROLE][:_COLUMNS_SHOWN]))}. Name such "
            "a column in `ignore` to confirm it, or in `categorical` or `numeric` to use it"
        )


def warn_of_weightless(rows: int) -> None:
    if rows:
        warn(f"dropped {rows:,} rows with no weight or no impressions")
