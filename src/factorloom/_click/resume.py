"""Resuming a fitted model on new rows. The command and the estimators both come here."""

import dataclasses
import math

from factorloom._click.fit_request import FitRequest
from factorloom._click.notices import announce_last_periods, announce_new_rows
from factorloom._click.online.batches import (
    Update,
    evaluate_loss,
    judge_each_file,
    learn_in_place,
    scan_source,
)
from factorloom._click.online.epochs import train_in_epochs
from factorloom._click.online.guard.monitor import refusal
from factorloom._click.online.start import resumed_settings, start_learner
from factorloom._click.record import FitResult
from factorloom._fm.data.sources import Source
from factorloom._fm.data.target import require_weight_columns
from factorloom._fm.model import FittedModel
from factorloom._fm.params import TrainingSettings
from factorloom._fm.training_record import Epoch
from factorloom._runtime.messages import notice, warn
from factorloom._storage import TakenBatches


def resume_model(model: FittedModel, request: FitRequest) -> FitResult:
    """Return a new model that has also learned the request's rows.

    A file that the model was already resumed with is skipped, so that a job can safely be retried.
    Unless it is forced, a batch that the guard judges bad is refused, and the old weights are kept
    if the validation loss does not improve.
    """
    settings = resumed_settings(model, request)
    settings = dataclasses.replace(settings, strict=not request.force)
    taken = model.taken
    if request.source.is_file:
        new_rows, taken = _without_taken_files(request.source, taken)
        if new_rows is None:
            return FitResult(model, epochs=[])
        request = dataclasses.replace(request, source=new_rows)
    source = request.source

    learner = start_learner(model, request, settings)
    announce_last_periods(model)
    loss_before = math.inf
    if request.valid:
        require_weight_columns(request.valid, learner.start.weight_columns)
        unchanged = dataclasses.replace(model, target=learner.target)
        loss_before = evaluate_loss(unchanged, request.valid, settings)

    if settings.strict and source.n_files > 1:
        judge_each_file(learner, source)
    update = learn_in_place(learner, source, request.seed, source.n_files)
    if update:
        result, loss_after = _finish_update(update, request.valid, settings)
    else:
        start = scan_source(learner, source, source.n_files)
        del learner  # It holds a copy of all the weights.
        result, loss_after = train_in_epochs(start, request, settings, loss_before)
    is_checked = request.valid and settings.early_stop and not request.force
    if is_checked and not loss_after < loss_before:
        return _reject(model, result, request, loss_before, loss_after)

    # The earlier checkpoints do not list this file, so an interrupted run can resume from them.
    result.model.taken = taken
    if request.checkpoint:
        request.checkpoint(result.model)
    return result


def _without_taken_files(source: Source, taken: TakenBatches) -> tuple[Source | None, TakenBatches]:
    """Return the files that are new to the model, if any, and its digests once it has them."""
    digests = source.digests()
    first_with = {digest: position for position, digest in reversed(list(enumerate(digests)))}
    is_new = [
        digest not in taken.digests and first_with[digest] == position
        for position, digest in enumerate(digests)
    ]
    if not any(is_new):
        taken.is_repeat(digests[0], source.name)
        return None, taken
    if not all(is_new):
        notice(f"Skipped {is_new.count(False):,} file(s) whose rows the model has already taken.")
    return source.only(is_new), taken.including(*digests)


def _finish_update(
    update: Update, valid: Source | None, settings: TrainingSettings
) -> tuple[FitResult, float]:
    """Return the model that has learned in place, and its validation loss."""
    model = update.learner.model()
    epoch = update.epoch
    loss = math.inf
    if valid:
        loss = evaluate_loss(model, valid, settings)
        epoch = dataclasses.replace(epoch, valid_loss=loss)
        model.training = model.training.with_epochs(model.target, [epoch], best=epoch)
    announce_new_rows(model)
    return FitResult(model, [epoch]), loss


def _reject(
    model: FittedModel, worse: FitResult, request: FitRequest, loss_before: float, loss_after: float
) -> FitResult:
    """Return the old model with the history of the failed attempt. It counts as epoch 0."""
    shown = model.target.shown_loss
    problem = (
        f"{request.source.name}: the validation loss went from {shown(loss_before):.4f} "
        f"to {shown(loss_after):.4f}"
    )
    if request.settings.strict:
        raise refusal(problem)
    warn(f"{problem}, so the model is kept as it was")
    start = Epoch(epoch=0, train_loss=0.0, valid_loss=loss_before, seconds=0.0)
    record = model.training.with_epochs(model.target, worse.epochs, best=start)
    record = dataclasses.replace(record, last_batch=worse.model.training.last_batch)
    return FitResult(dataclasses.replace(model, training=record), worse.epochs)
