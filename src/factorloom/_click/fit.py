"""From a source to a fitted model."""

import contextlib
import dataclasses
from typing import Any

import numpy as np

from factorloom._click.auto import Selection, is_automatic
from factorloom._click.online.resumed_fit import continued
from factorloom._click.record import Fit, announce, asked_record, finished_model
from factorloom._click.tuning import tuned
from factorloom._fm.data.sources import Source
from factorloom._fm.encoding.profile import Profile
from factorloom._fm.model import FittedModel, SaveCheckpoint
from factorloom._fm.models.base import architecture
from factorloom._fm.params import AUTO, ClickColumns, TrainingSettings, check_sampling
from factorloom._fm.registry import MODELS
from factorloom._fm.solvers.base import Solver, Trial, solver_class
from factorloom._fm.solvers.defaults import sums_items
from factorloom._fm.solvers.resuming import continued_settings
from factorloom._fm.solvers.shrinkage import shrink_if_worse_than_constant, warn_of_shrinkage
from factorloom._fm.training_data import EncodedSplit, TrainingData
from factorloom._fm.training_record import TrainingRecord, UsedSettings
from factorloom._runtime.extras import require_extra
from factorloom._runtime.run import Run
from factorloom._runtime.threads import single_threaded_blas
from factorloom.errors import InputError

_PROFILED_ROWS = 50_000


def fit(
    source: Source,
    roles: ClickColumns,
    asked: TrainingSettings,
    run: Run,
    valid: Source | None = None,
    *,
    resume: FittedModel | None = None,
    checkpoint: SaveCheckpoint | None = None,
    skip_repeat: bool = False,
) -> Fit:
    """`resume` is a model to go on from, and `checkpoint` gets the model after each gain.

    With `skip_repeat`, rows that the model was resumed with before are not learned again.
    """
    if asked.tune:
        require_extra("tune")
    given = asked_record(
        asked, roles, dataclasses.replace(run, threads=None) if asked.deterministic else run
    )
    automatic = is_automatic(asked) and not resume
    if asked.time_budget and not (automatic or asked.tune or resume):
        raise InputError("`time_budget` goes with `model='auto'` or with `tune`")
    asked = dataclasses.replace(asked, model=None) if asked.model == AUTO else asked
    settings = with_model(continued_settings(resume, asked, roles) if resume else asked, source)
    if not resume:
        check_sampling(settings, roles.task)
    with (
        run.workers() as workers,
        single_threaded_blas() if asked.deterministic else contextlib.nullcontext(),
    ):
        if resume:
            return continued(
                resume,
                source,
                roles,
                settings,
                run.random_state,
                workers,
                valid,
                checkpoint,
                skip_repeat,
            )
        data = TrainingData(
            source, roles, valid, run.random_state, workers, sums_items=sums_items(settings)
        )
        announce(data.size, data.n_weightless_rows, data.target, data.encoder_builder.roles())
        solver = solver_class(settings.solver)(data, settings, run.random_state, workers)
        if checkpoint:
            solver.on_improvement = lambda trial: checkpoint(_first_model(trial, solver, given))
        selection = Selection(solver)
        trial = (
            selection.best()
            if automatic
            else solver.finish(tuned(solver) if settings.tune else solver.select())
        )
        trial = shrink_if_worse_than_constant(trial, data.target.loss, workers)
    if trial.shrink_factor < 1:
        warn_of_shrinkage(source.name, trial.shrink_factor)
    model = _first_model(trial, solver, given)
    if automatic:
        model.training = dataclasses.replace(model.training, tried=selection.tried)
    return Fit(model, trial.history)


def with_model(asked: TrainingSettings, source: Source) -> TrainingSettings:
    """The settings with a model that suits the data and the solver."""
    solver = solver_class(asked.solver)
    asked = dataclasses.replace(asked, model=asked.model or solver.usual_model)
    if asked.l1 is not None and not solver.takes_l1:
        raise InputError("`l1` goes with `solver='ftrl'`")
    if asked.model and architecture(asked.model).needs_fields and not source.has_fields:
        raise InputError(
            f"{source.name} is sparse and its fields are missing, which {asked.model} needs; use `model='fm'`, "
            "or give fields (libffm text, or the fields parameter for a SciPy matrix)"
        )
    for name in [asked.model] if asked.model else MODELS:
        if solver.supports(model := architecture(name)) and (
            source.has_fields or not model.needs_fields
        ):
            return dataclasses.replace(asked, model=name)
    supported = " or ".join(name for name in MODELS if solver.supports(architecture(name)))
    raise InputError(f"`solver={asked.solver!r}` is for {supported}, not {asked.model}")


def _first_model(trial: Trial, solver: Solver, given: dict[str, Any]) -> FittedModel:
    data = solver.data
    settings = UsedSettings()
    if data.roles.max_features:
        settings["max_features"] = data.roles.max_features
    if solver.asked.sampled_rate:
        settings["sampled_rate"] = solver.asked.sampled_rate
    if solver.asked.half_life:
        settings["half_life"] = solver.asked.half_life
    record = TrainingRecord(
        rows=data.size,
        columns=data.source.table.columns,
        left_out=data.encoder_builder.left_out,
        weight_unit=data.mean_weight,
        profile=_profile(trial.data, data, solver.asked.sampled_rate or 1).record(),
        asked=given,
        settings=settings,
    )
    model = finished_model(trial, solver, record)
    if solver.resumable:
        model.backlog = data.encoder_builder.backlog(model.encoder, data.size)  # type: ignore[arg-type]
        if data.roles.max_features:
            model.backlog.trim(data.roles.max_features)
    return model


def _profile(rows: EncodedSplit, data: TrainingData, sampled_rate: float) -> Profile:
    """A value that only just has a feature counts as unseen, as it would be had its own row been left out."""
    learnt, kinds, target = rows.learned_rows, rows.encoder.feature_states, data.target
    if kinds is not None:
        barely = rows.encoder.removable() & (learnt.counts <= data.min_count)
        kinds = np.where(barely, kinds[rows.encoder.fallback_features()], kinds)  # type: ignore[union-attr]
    sample = learnt.load(piece for block in learnt.sample(_PROFILED_ROWS) for piece in block)
    return Profile.of(
        sample.rows,
        np.full(sample.size, target.mean),
        np.full(sample.size, data.mean_weight),
        kinds,
        sampled_rate,
    )
