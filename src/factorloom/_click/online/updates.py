"""Putting new rows to a learner: a small batch in place, or a whole source ahead of the solver's passes."""

import dataclasses
import functools
import math
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from factorloom._click.online.learner import Learner, Lesson
from factorloom._click.online.settling import is_unsettled, settled_further, with_new_columns
from factorloom._click.record import used_settings, warn_of_weightless
from factorloom._fm.data.labels import LabelReader
from factorloom._fm.data.sources import Source
from factorloom._fm.data.target import require_weight_columns
from factorloom._fm.encoding.profile import Profile
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.losses import get_loss
from factorloom._fm.model import FittedModel
from factorloom._fm.params import ClickColumns, TrainingSettings
from factorloom._fm.training_data import resolve_target
from factorloom._fm.training_record import BatchSummary, Epoch
from factorloom._runtime.messages import notice, warn
from factorloom._tables import Batch
from factorloom._tables.table import join_batches
from factorloom.errors import InputError

_MOST_ROWS_IN_PLACE = 100_000  # More are worth the threads.
_NEAR_ONE = 2.0  # a factor
_SAFE_RATE = 1.0  # Longer steps might diverge, and so are not taken in place.


def learner_for(
    model: FittedModel, source: Source, roles: ClickColumns, settings: TrainingSettings
) -> Learner:
    model.encoder.columns_in(source)
    target, saved = resolve_target(source, roles, model), model.training.settings
    limit = (
        roles.max_features
        or saved.get("max_features")
        or (model.training.asked or {}).get("max_features")
    )
    kept = {"min_count": roles.min_count, "max_features": limit, "half_life": settings.half_life}
    training = model.training.with_settings({name: value for name, value in kept.items() if value})
    weight_columns = _weight_columns(dataclasses.replace(model, target=target), source)
    if weight_columns:
        training = dataclasses.replace(training, weight_columns=weight_columns)
    sides = [*LabelReader(source, target).columns, *filter(None, [target.group])]
    return Learner(
        with_new_columns(
            dataclasses.replace(model, target=target, training=training), source, roles, sides
        ),
        settings,
    )


def _weight_columns(model: FittedModel, source: Source) -> list[str]:
    """The table's columns that weigh its rows. It must have those that the model's earlier rows had."""
    require_weight_columns(source, model.weight_columns)
    weight = model.target.weight
    unit = model.training.weight_unit or 1.0
    if weight and not source.find(weight) and not 1 / _NEAR_ONE < unit < _NEAR_ONE:
        warn(
            f"{source.name} has no weights, so each row weighs 1, but the model was fitted with a sample_weight "
            f"whose mean is {unit:g}"
        )
    return [column for column in model.target.weight_columns if source.table.find(column)]


def learns_in_place(model: FittedModel, settings: TrainingSettings) -> bool:
    usual = (
        not settings.epochs
        and settings.negative_rate == 1
        and (settings.learning_rate or math.inf) <= _SAFE_RATE
    )
    return usual and isinstance(model.encoder, TableEncoder) and not model.target.group


def updated(learner: Learner, source: Source, seed: int) -> Learner | None:
    """The learner, or its successor, once it has learned the rows. None if they are too many, and nothing was done."""
    batches = list[Batch]()
    for batch in _batches(learner, source):
        batches.append(batch)
        if sum(each.cells.height for each in batches) > _MOST_ROWS_IN_PLACE:
            return None
    if not batches:
        return None
    learner, lesson = _read(
        learner, join_batches(batches), LabelReader(source, learner.target), source
    )
    if lesson is None:
        return None
    _judge(learner, source, lesson.profile, lesson.loss_sums)
    learner.learn(learner.admit(lesson), seed)
    epoch = Epoch(1, learner.last_loss, None, 0.0)
    used = used_settings(learner.settings, learner.record.settings["min_count"], seed)
    learner.record = learner.record.with_epochs(learner.target, [epoch], epoch).with_settings(used)
    return learner


def surveyed(learner: Learner, source: Source) -> FittedModel:
    """The model with the source's new values, ready to be trained on it. Its record already counts these rows."""
    reader, profiles, sums = LabelReader(source, learner.target), [], np.zeros(2)
    for batch in _batches(learner, source):
        learner, lesson = _read(learner, batch, reader, source, may_evict=False)
        if lesson:
            learner.admit(lesson)
            profiles.append(lesson.profile)
            sums += lesson.loss_sums
    if not profiles:
        raise InputError(
            f"{source.name} has no rows to learn from: it is empty, or every weight is zero"
        )
    _judge(learner, source, functools.reduce(operator.add, profiles), sums)
    return learner.model(within_limits=False)


def loss_on(model: FittedModel, source: Source, settings: TrainingSettings) -> float:
    """The loss as training measures it."""
    learner, reader = Learner(model, settings), LabelReader(source, model.target)
    rows = map(reader.read_weighted, _batches(learner, source, watched=False))
    total, weight = sum(
        (np.array(learner.read(*each, source).loss_sums) for each in rows if len(each[1])),
        np.zeros(2),
    )
    return float(total / weight) if weight else math.inf


def _batches(learner: Learner, source: Source, watched: bool = True) -> Iterator[Batch]:
    group = [source.require(learner.target.group)] if learner.target.group else []
    unique = filter(None, map(source.table.find, learner.backlog.repeats if watched else ()))
    columns = [
        *learner.start.encoder.columns_in(source),
        *LabelReader(source, learner.target).columns,
        *group,
        *unique,
    ]
    return source.batches(columns, "Checking")


def _read(
    learner: Learner, batch: Batch, reader: LabelReader, source: Source, may_evict: bool = True
) -> tuple[Learner, Lesson | None]:
    rows_read = len(batch.where.numbers)
    batch, labels, weights = reader.read_weighted(batch)
    warn_of_weightless(rows_read - len(labels))
    if not len(labels):
        return learner, None
    if is_unsettled(learner.start) or (may_evict and learner.is_overgrown):
        model = learner.model(may_evict)
        model = settled_further(model, batch, labels, weights) if is_unsettled(model) else model
        settings = dataclasses.replace(learner.settings, weight_unit=model.training.weight_unit)
        learner = Learner(model, settings, learner.guard)
    return learner, learner.read(batch, labels, weights, source)


def _judge(learner: Learner, source: Source, profile: Profile, loss_sums: Any) -> None:
    target, measure = learner.target, get_loss(learner.target.loss).measure
    loss = target.shown_loss(float(loss_sums[0] / loss_sums[1]) if loss_sums[1] else 0.0)
    notice(
        f"On these {profile.rows:,} rows, before learning from them, the {measure.replace('_', ' ')} is {loss:.4f}."
    )
    learner.guard.check(profile, source.name, target, learner.columns, learner.settings.strict)
    summary = BatchSummary(profile.rows, profile.mean_label, loss)
    learner.record = dataclasses.replace(learner.record, last_batch=summary)
