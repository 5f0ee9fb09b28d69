"""Fitting a new model: read and encode the rows, train, and record what was done."""

import dataclasses
import itertools

import numpy as np

from factorloom._click.auto import is_automatic, select_model
from factorloom._click.fit_request import FitRequest
from factorloom._click.model_choice import choose_model
from factorloom._click.notices import announce_data
from factorloom._click.online.guard.habits import find_habits
from factorloom._click.record import FitResult, asked_record, model_from_trial
from factorloom._click.tuning import train_one_model
from factorloom._fm.encoding.fields import StatisticField
from factorloom._fm.encoding.profile import Profile
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.model import FittedModel
from factorloom._fm.params import TrainingSettings, check_sampling
from factorloom._fm.solvers.base import Solver, Trial, solver_class
from factorloom._fm.solvers.defaults import sums_items
from factorloom._fm.solvers.shrinkage import (
    ConstantBaseline,
    shrink_if_worse_than_constant,
    warn_of_shrinkage,
)
from factorloom._fm.training_data import EncodedSplit, TrainingData
from factorloom._fm.training_record import LogHabits, TrainingRecord, UsedSettings
from factorloom._runtime.extras import require_extra
from factorloom._runtime.messages import notice
from factorloom._runtime.threads import Workers
from factorloom._runtime.wording import Message
from factorloom.errors import InputError

_PROFILE_ROWS = 50_000


def fit_model(request: FitRequest) -> FitResult:
    """Train a new model. The command and the estimators both come here."""
    settings = _checked_settings(request)
    with request.workers() as workers:
        data = _read(request, settings, workers)
        solver = solver_class(settings.solver)(data, settings, request.seed, workers)
        checkpoint = request.checkpoint
        if checkpoint:
            solver.on_improvement = lambda trial: checkpoint(_new_model(trial, solver, request))
        if is_automatic(request.settings):
            trial, tried = select_model(solver)
        else:
            trial, tried = train_one_model(solver), None
        trial = shrink_if_worse_than_constant(trial, data.target, workers)
        constant_loss = None
        if trial.data.valid:
            constant_loss = ConstantBaseline.on_validation(trial, data.target, workers).loss
    if trial.shrink_factor < 1:
        warn_of_shrinkage(request.source.name, trial.shrink_factor)
    model = _new_model(trial, solver, request)
    model.training = dataclasses.replace(model.training, tried=tried)
    habits = find_habits(model, request.source) if model.has_optimiser else LogHabits()
    habits = dataclasses.replace(habits, constant_loss=data.target.shown_loss(constant_loss))
    model.training = dataclasses.replace(model.training, habits=habits)
    if request.source.is_file and _has_statistics(model):
        # Resuming with the same rows would show each of them its own label.
        model.taken = model.taken.including(*request.source.digests())
    return FitResult(model, trial.history)


def _has_statistics(model: FittedModel) -> bool:
    return any(isinstance(field, StatisticField) for field in getattr(model.encoder, "fields", ()))


def _checked_settings(request: FitRequest) -> TrainingSettings:
    asked = request.settings
    if asked.tune:
        require_extra("tune")
    if asked.time_budget and not (asked.tune or is_automatic(asked)):
        raise InputError(Message("`time_budget` goes with `model='auto'` or with `tune`"))
    return choose_model(asked, request.source)


def _read(request: FitRequest, settings: TrainingSettings, workers: Workers) -> TrainingData:
    data = TrainingData(
        request.source,
        request.columns,
        valid=request.valid,
        seed=request.seed,
        workers=workers,
        sums_items=sums_items(settings),
    )
    check_sampling(settings, data.target.is_binary)
    announce_data(data.size, data.n_weightless_rows, data.target, data.encoder_builder.roles())
    if data.time_order and data.can_validate(settings.early_stop):
        notice(f"The rows are in order of {data.time_order!r}, so the latest are held out.")
    return data


def _new_model(trial: Trial, solver: Solver, request: FitRequest) -> FittedModel:
    """Return the trial's model, with all that continued training will need."""
    data = solver.data
    run = request.run
    if request.settings.deterministic:  # The file must not depend on the number of threads.
        run = dataclasses.replace(run, threads=None)
    max_features = request.columns.max_features
    record = TrainingRecord(
        rows=data.size,
        columns=request.source.table.columns,
        left_out=data.encoder_builder.left_out,
        weight_unit=data.mean_weight,
        profile=_profile(trial.data, data, request.settings.sampled_rate or 1).record(),
        asked=asked_record(request.settings, request.columns, run),
        settings=_continued_training_settings(request),
    )
    model = model_from_trial(trial, solver, record)
    if solver.resumable:
        model.backlog = data.encoder_builder.backlog(model.encoder, data.size)  # type: ignore[arg-type]
        if max_features:
            model.backlog.trim(max_features)
    return model


def _continued_training_settings(request: FitRequest) -> UsedSettings:
    """Return the settings that later batches follow, whichever model the fit chose."""
    settings = UsedSettings()
    if request.columns.max_features:
        settings["max_features"] = request.columns.max_features
    if request.settings.sampled_rate:
        settings["sampled_rate"] = request.settings.sampled_rate
    if request.settings.half_life:
        settings["half_life"] = request.settings.half_life
    return settings


def _profile(split: EncodedSplit, data: TrainingData, sampled_rate: float) -> Profile:
    """Summarise a sample of the training rows, so that later rows can be checked for drift."""
    rows = split.learned_rows
    encoder = split.encoder
    states = None
    if isinstance(encoder, TableEncoder):
        # A value that only just reached `min_count` would be unseen without its own row.
        barely_known = encoder.removable() & (rows.counts <= data.min_count)
        states = encoder.feature_states
        states = np.where(barely_known, states[encoder.fallback_features()], states)
    sample = rows.load(itertools.chain.from_iterable(rows.sample(_PROFILE_ROWS)))
    labels = np.full(sample.size, data.target.mean)
    weights = np.full(sample.size, data.mean_weight)
    return Profile.of(sample.rows, labels, weights, states, sampled_rate)
