"""Feeding the rows of a source to a learner."""

import dataclasses
import functools
import math
import operator
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from factorloom._click.notices import warn_of_weightless
from factorloom._click.online.learner import EncodedBatch, Learner
from factorloom._click.online.warm_up import is_warming_up, revise_model
from factorloom._click.record import used_settings
from factorloom._fm.data.labels import LabelReader
from factorloom._fm.data.sources import Source
from factorloom._fm.encoding.profile import Profile
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.losses import get_loss
from factorloom._fm.model import FittedModel
from factorloom._fm.params import TrainingSettings
from factorloom._fm.training_record import BatchSummary, Epoch
from factorloom._runtime.messages import notice
from factorloom._tables import Batch
from factorloom._tables.table import join_batches
from factorloom.errors import InputError

_MAX_ROWS_IN_PLACE = 100_000  # More rows are learned faster by the solver's threads.
_MAX_RATE_IN_PLACE = 1.0  # Larger steps might diverge, and a step in place cannot be undone.


class Update(NamedTuple):
    """The result of learning in place. The learner may have been replaced by a new one."""

    learner: Learner
    epoch: Epoch


def learn_in_place(learner: Learner, source: Source, seed: int) -> Update | None:
    """Learn all of the source as one batch.

    Returns None, having changed nothing, if the settings or the number of rows call for the solver.
    """
    if not _can_learn_in_place(learner):
        return None
    reader = LabelReader(source, learner.target)
    batch = _read_small_source(learner, source, reader)
    if batch is None:
        return None
    learner, encoded = _encode(learner, batch, reader, source, may_evict=True)
    if encoded is None:
        return None
    _check_and_record(learner, source, encoded.profile, _mean_loss([encoded.loss_sums]))
    loss = learner.train(learner.observe(encoded), seed)

    epoch = Epoch(epoch=1, train_loss=loss, valid_loss=None, seconds=0.0)
    used = used_settings(learner.settings, learner.record.settings["min_count"], seed)
    learner.record = learner.record.with_epochs(learner.target, [epoch], epoch).with_settings(used)
    return Update(learner, epoch)


def scan_source(learner: Learner, source: Source) -> FittedModel:
    """Return a model that has counted these rows and their new values, but has not trained."""
    reader = LabelReader(source, learner.target)
    profiles = []
    loss_sums = []
    for batch in _read_batches(learner, source, reader):
        learner, encoded = _encode(learner, batch, reader, source, may_evict=False)
        if encoded:
            learner.observe(encoded)
            profiles.append(encoded.profile)
            loss_sums.append(encoded.loss_sums)
    if not profiles:
        raise InputError(
            f"{source.name} has no rows to learn from: it is empty, or every weight is zero"
        )
    profile = functools.reduce(operator.add, profiles)
    _check_and_record(learner, source, profile, _mean_loss(loss_sums))
    return learner.model(evict=False)


def evaluate_loss(model: FittedModel, source: Source, settings: TrainingSettings) -> float:
    """Return the loss on these rows, as training measures it."""
    learner = Learner(model, settings)
    reader = LabelReader(source, model.target)
    loss_sums = []
    for batch in source.batches(_needed_columns(learner, source, reader), "Checking"):
        batch, labels, weights = reader.read_weighted(batch)
        if len(labels):
            loss_sums.append(learner.encode(batch, labels, weights, source).loss_sums)
    return _mean_loss(loss_sums, default=math.inf)


def _can_learn_in_place(learner: Learner) -> bool:
    settings = learner.settings
    return (
        isinstance(learner.start.encoder, TableEncoder)
        and not learner.target.group
        and not settings.epochs
        and settings.negative_rate == 1
        and (settings.learning_rate or math.inf) <= _MAX_RATE_IN_PLACE
    )


def _needed_columns(learner: Learner, source: Source, reader: LabelReader) -> list[str]:
    columns = [*learner.start.encoder.columns_in(source), *reader.columns]
    if learner.target.group:
        columns.append(source.require(learner.target.group))
    return columns


def _read_batches(learner: Learner, source: Source, reader: LabelReader) -> Iterator[Batch]:
    columns = _needed_columns(learner, source, reader)
    # A column that was left out as unique is still read, in case its values begin to repeat.
    columns += filter(None, map(source.table.find, learner.backlog.repeats))
    return source.batches(columns, "Checking")


def _read_small_source(learner: Learner, source: Source, reader: LabelReader) -> Batch | None:
    """Return all the rows as one batch, or None if there are too many or none."""
    batches = []
    n_rows = 0
    for batch in _read_batches(learner, source, reader):
        batches.append(batch)
        n_rows += batch.cells.height
        if n_rows > _MAX_ROWS_IN_PLACE:
            return None
    return join_batches(batches) if batches else None


def _encode(
    learner: Learner, batch: Batch, reader: LabelReader, source: Source, *, may_evict: bool
) -> tuple[Learner, EncodedBatch | None]:
    """Encode the rows that have any weight. The learner is first rebuilt, if that is due."""
    n_rows = len(batch.where.numbers)
    batch, labels, weights = reader.read_weighted(batch)
    warn_of_weightless(n_rows - len(labels))
    if not len(labels):
        return learner, None
    if is_warming_up(learner.start) or (may_evict and learner.needs_rebuilding):
        model = learner.model(evict=may_evict)
        if is_warming_up(model):
            model = revise_model(model, batch, labels, weights)
        settings = dataclasses.replace(learner.settings, weight_unit=model.training.weight_unit)
        learner = Learner(model, settings, learner.monitor)
    return learner, learner.encode(batch, labels, weights, source)


def _mean_loss(loss_sums: Sequence[tuple[float, float]], default: float = 0.0) -> float:
    total_weight = sum(weight for _, weight in loss_sums)
    if not total_weight:
        return default
    return float(sum(loss for loss, _ in loss_sums) / total_weight)


def _check_and_record(learner: Learner, source: Source, profile: Profile, loss: float) -> None:
    """Report the model's loss on rows that it has not yet learned, and check them for drift."""
    target = learner.target
    loss = target.shown_loss(loss)
    measure = get_loss(target.loss).measure.replace("_", " ")
    notice(
        f"On these {profile.rows:,} rows, before learning from them, the {measure} is {loss:.4f}."
    )
    learner.monitor.check(
        profile,
        name=source.name,
        target=target,
        columns=learner.field_columns,
        strict=learner.settings.strict,
    )
    mean_label = None if target.is_multiclass else profile.mean_label
    summary = BatchSummary(profile.rows, mean_label, loss)
    learner.record = dataclasses.replace(learner.record, last_batch=summary)
