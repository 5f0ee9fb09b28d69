"""Continued training by the solver, for many rows or for a given number of epochs."""

import dataclasses
import math

from factorloom._click.fit_request import FitRequest
from factorloom._click.notices import announce_new_rows
from factorloom._click.online.ageing import evict_features
from factorloom._click.record import FitResult, model_from_trial, sampling_correction
from factorloom._fm.model import FittedModel
from factorloom._fm.params import ClickColumns, TrainingSettings
from factorloom._fm.solvers.base import Solver, Trial, solver_class
from factorloom._fm.training_data import TrainingData
from factorloom._runtime.messages import warn
from factorloom._runtime.wording import Message

_MAX_UNVALIDATED_EPOCHS = 3


def train_in_epochs(
    start: FittedModel,
    request: FitRequest,
    settings: TrainingSettings,
    loss_to_beat: float = math.inf,
) -> tuple[FitResult, float]:
    """Train a model that `scan_source` returned, and return the result and its validation loss.

    An epoch is saved as a checkpoint only if its loss is below `loss_to_beat`.
    """
    settings = dataclasses.replace(settings, weight_unit=start.training.weight_unit)
    given = request.columns  # Most of these are already fixed by the model's encoder.
    columns = ClickColumns(holdout=given.holdout, max_features=given.max_features)
    uncorrected = start.shifted(-sampling_correction(settings))

    def save_checkpoint(trial: Trial) -> None:
        if request.checkpoint and trial.loss < loss_to_beat:
            request.checkpoint(_continued_model(start, trial, solver))

    with request.workers() as workers:
        data = TrainingData(
            request.source,
            columns,
            valid=request.valid,
            seed=request.seed,
            workers=workers,
            earlier=uncorrected,
        )
        announce_new_rows(start)
        _warn_of_overfitting(settings, data)
        solver = solver_class(settings.solver)(data, settings, request.seed, workers, uncorrected)
        if request.checkpoint:
            solver.on_improvement = save_checkpoint
        trial = solver.finish(solver.select())
        return FitResult(_continued_model(start, trial, solver), trial.history), trial.loss


def _warn_of_overfitting(settings: TrainingSettings, data: TrainingData) -> None:
    can_stop_early = settings.early_stop and data.can_validate(True)
    if (settings.epochs or 1) > _MAX_UNVALIDATED_EPOCHS and not can_stop_early:
        warn(
            Message(
                "{source}: {count} passes with no validation will overfit new rows; lower `epochs`",
                source=data.source.name,
                count=settings.epochs,
            )
        )


def _continued_model(start: FittedModel, trial: Trial, solver: Solver) -> FittedModel:
    data = solver.data
    rows_seen = start.training.rows or 0
    model = model_from_trial(trial, solver, start.training)
    model.taken = start.taken
    if data.source.is_sparse:  # Sparse features are counted here, and not by `scan_source`.
        model.backlog = data.encoder_builder.backlog(model.encoder, rows_seen)  # type: ignore[arg-type]
    else:
        model.backlog = start.backlog
    was_seen = trial.data.learned_rows.counts > 0
    for head in model.members:
        head.feature_state["last_seen"][was_seen] = rows_seen
    return evict_features(model, data.size)
