"""Checking new rows against a fitted model, and making the learner that will train on them."""

import dataclasses

from factorloom._click.fit_request import FitRequest
from factorloom._click.model_choice import choose_model
from factorloom._click.online.learner import Learner
from factorloom._click.online.new_columns import add_new_columns
from factorloom._fm.data.labels import LabelReader
from factorloom._fm.data.sources import Source
from factorloom._fm.data.target import require_weight_columns
from factorloom._fm.model import FittedModel
from factorloom._fm.params import AUTO, ClickColumns, TrainingSettings
from factorloom._fm.solvers.resuming import continued_settings
from factorloom._fm.training_data import resolve_target
from factorloom._fm.training_record import TrainingRecord, UsedSettings
from factorloom._runtime.messages import warn

_WEIGHT_TOLERANCE = 2.0  # A mean weight within this factor of 1 needs no warning.


def resumed_settings(model: FittedModel, request: FitRequest) -> TrainingSettings:
    """Return the model's own settings, with the changes that the request may make to them."""
    asked = request.settings
    if asked.model == AUTO:
        asked = dataclasses.replace(asked, model=None)
    return choose_model(continued_settings(model, asked, request.columns), request.source)


def start_learner(model: FittedModel, request: FitRequest, settings: TrainingSettings) -> Learner:
    """Return a learner for the request's rows. It refuses rows that lack a column of the model."""
    source = request.source
    model.encoder.columns_in(source)
    target = resolve_target(source, request.columns, model)
    record = model.training.with_settings(_limits(model.training, request.columns, settings))
    model = dataclasses.replace(model, target=target, training=record)

    _check_weights(model, source)
    weight_columns = [column for column in target.weight_columns if source.table.find(column)]
    if weight_columns:
        model.training = dataclasses.replace(record, weight_columns=weight_columns)

    target_columns = list(LabelReader(source, target).columns)
    if target.group:
        target_columns.append(target.group)
    return Learner(add_new_columns(model, source, request.columns, target_columns), settings)


def _limits(
    record: TrainingRecord, columns: ClickColumns, settings: TrainingSettings
) -> UsedSettings:
    """Return the limits on the vocabulary that hold from now on."""
    limits = UsedSettings()
    if columns.min_count:
        limits["min_count"] = columns.min_count
    max_features = (
        columns.max_features
        or record.settings.get("max_features")
        or (record.asked or {}).get("max_features")
    )
    if max_features:
        limits["max_features"] = max_features
    if settings.half_life:
        limits["half_life"] = settings.half_life
    return limits


def _check_weights(model: FittedModel, source: Source) -> None:
    """New rows must be weighted as the earlier ones were, or they would count in another unit."""
    require_weight_columns(source, model.weight_columns)
    if not model.target.weight or source.find(model.target.weight):
        return
    mean_weight = model.training.weight_unit or 1.0
    if not 1 / _WEIGHT_TOLERANCE < mean_weight < _WEIGHT_TOLERANCE:
        warn(
            f"{source.name} has no weights, so each row weighs 1, but the model was fitted with a "
            f"sample_weight whose mean is {mean_weight:g}"
        )
