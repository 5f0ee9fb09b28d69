"""A fit that goes on from a saved model. With validation rows, the start counts as epoch 0."""

import dataclasses
import math

from factorloom._click.online.ageing import evicted
from factorloom._click.online.guard import object_to
from factorloom._click.online.updates import (
    learner_for,
    learns_in_place,
    loss_on,
    surveyed,
    updated,
)
from factorloom._click.record import Fit, announce, finished_model
from factorloom._fm.data.sources import Source
from factorloom._fm.data.target import require_weight_columns
from factorloom._fm.model import FittedModel, SaveCheckpoint
from factorloom._fm.params import ClickColumns, TrainingSettings
from factorloom._fm.solvers.base import Trial, solver_class
from factorloom._fm.training_data import TrainingData
from factorloom._fm.training_record import Epoch
from factorloom._runtime.messages import warn
from factorloom._runtime.threads import Workers

_SAFE_PASSES = 3


def continued(
    earlier: FittedModel,
    source: Source,
    roles: ClickColumns,
    settings: TrainingSettings,
    seed: int,
    workers: Workers,
    valid: Source | None,
    checkpoint: SaveCheckpoint | None,
    skip_repeat: bool,
) -> Fit:
    """With `skip_repeat` the model remembers these rows, and does not learn them a second time."""
    learner = learner_for(earlier, source, roles, settings)
    if valid:
        require_weight_columns(valid, learner.start.weight_columns)
    taken = earlier.taken
    if skip_repeat:
        digest = source.digest()
        if taken.is_repeat(digest, source.name):
            return Fit(earlier, [])
        taken = taken.including(digest)
    target, shown = learner.target, learner.target.shown_loss
    start_loss = (
        loss_on(dataclasses.replace(earlier, target=target), valid, settings) if valid else math.inf
    )
    if learns_in_place(earlier, settings) and (learnt := updated(learner, source, seed)):
        model = learnt.model()
        loss = loss_on(model, valid, settings) if valid else None
        epochs = [Epoch(1, learnt.last_loss, loss, 0.0)]
        model.training = model.training.with_epochs(target, epochs, epochs[0])
        result = Fit(model, epochs)
        _announce_update(model)
    else:
        start = surveyed(learner, source)
        del learner
        result, loss = _by_epochs(
            start, source, roles, settings, seed, workers, valid, checkpoint, start_loss
        )
    if valid and settings.early_stop and loss is not None and not loss < start_loss:
        worse = f"{source.name}: the validation loss went from {shown(start_loss):.4f} to {shown(loss):.4f}"
        object_to(
            worse + ", so the model is kept as it was" * (not settings.strict), settings.strict
        )
        record = earlier.training.with_epochs(target, result.epochs, Epoch(0, 0.0, start_loss, 0.0))
        record = dataclasses.replace(record, last_batch=result.model.training.last_batch)
        return Fit(dataclasses.replace(earlier, training=record), result.epochs)
    result.model.taken = (
        taken  # Not in the checkpoints before this one, from which the same rows may be resumed.
    )
    if checkpoint:
        checkpoint(result.model)
    return result


def _by_epochs(
    start: FittedModel,
    source: Source,
    roles: ClickColumns,
    settings: TrainingSettings,
    seed: int,
    workers: Workers,
    valid: Source | None,
    checkpoint: SaveCheckpoint | None,
    start_loss: float,
) -> tuple[Fit, float]:
    """Many rows, or a given number of passes, are left to the solver. Gives the validation loss too."""
    settings = dataclasses.replace(settings, weight_unit=start.training.weight_unit)
    roles = ClickColumns(task=roles.task, holdout=roles.holdout, max_features=roles.max_features)
    on_the_log = start.shifted(-math.log(settings.sampled_rate or 1))
    data = TrainingData(source, roles, valid, seed, workers, on_the_log)
    _announce_update(start)
    if (settings.epochs or 1) > _SAFE_PASSES and not (
        settings.early_stop and data.can_validate(True)
    ):
        warn(
            f"{source.name}: {settings.epochs} passes with no validation will overfit new rows; lower `epochs`"
        )
    solver = solver_class(settings.solver)(data, settings, seed, workers, on_the_log)

    def finished(trial: Trial) -> FittedModel:
        model, clock = finished_model(trial, solver, start.training), start.training.rows
        model.backlog = (
            data.encoder_builder.backlog(model.encoder, clock)
            if source.is_sparse
            else start.backlog
        )  # type: ignore[arg-type]
        model.taken = start.taken
        model.members[0].feature_state["last_seen"][trial.data.learned_rows.counts > 0] = clock
        return evicted(model, clock, data.size)

    if checkpoint:
        solver.on_improvement = lambda trial: (
            checkpoint(finished(trial)) if trial.loss < start_loss else None
        )
    trial = solver.finish(solver.select())
    return Fit(finished(trial), trial.history), trial.loss


def _announce_update(model: FittedModel) -> None:
    update = model.training.last_batch
    assert update
    announce(
        int(update.batch_rows),
        0,
        dataclasses.replace(model.target, mean=update.batch_mean_label),
        {},
    )
