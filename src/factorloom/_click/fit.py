"""From a source to a fitted model."""

import contextlib
import dataclasses
import math
from typing import Any

import numpy as np

from factorloom._click.auto import Selection, is_automatic
from factorloom._click.data.sources import Source
from factorloom._click.data.target import Target
from factorloom._click.encoding.profile import Profile
from factorloom._click.model import FittedModel
from factorloom._click.models.base import architecture
from factorloom._click.online.ageing import evicted
from factorloom._click.online.guard import object_to
from factorloom._click.online.updates import learner_for, loss_on, surveyed
from factorloom._click.params import AUTO, Roles, Settings
from factorloom._click.record import Fit, asked_record, training_record
from factorloom._click.registry import MODELS
from factorloom._click.solvers.base import Solver, Trial, solver_class
from factorloom._click.solvers.epochs import Epoch
from factorloom._click.solvers.resuming import continued_settings
from factorloom._click.solvers.shrinkage import held_to_floor, warn_of_shrinkage
from factorloom._click.training_data import Encoded, TrainingData
from factorloom._click.tuning import tuned
from factorloom._runtime.extras import require_extra
from factorloom._runtime.files import PathLike
from factorloom._runtime.messages import notice, warn
from factorloom._runtime.run import Run
from factorloom._runtime.threads import Workers, single_threaded_blas
from factorloom.errors import InputError, TrainingError

_COLUMNS_SHOWN = 50
_PROFILED_ROWS = 50_000
_SAFE_PASSES = 3


def fit(
    source: Source,
    roles: Roles,
    asked: Settings,
    run: Run,
    valid: Source | None = None,
    *,
    resume: FittedModel | None = None,
    checkpoint: PathLike | None = None,
) -> Fit:
    """`resume` is a model to go on from, and `checkpoint` a file to save to after each gain."""
    if asked.tune:
        require_extra("tune")
    given = asked_record(asked, roles, dataclasses.replace(run, threads=None) if asked.deterministic else run)
    automatic = is_automatic(asked) and not resume
    if asked.time_budget and not (automatic or asked.tune):
        raise InputError("`time_budget` goes with `model='auto'` or with `tune`")
    asked = dataclasses.replace(asked, model=None) if asked.model == AUTO else asked
    settings = with_model(continued_settings(resume, asked, roles) if resume else asked, source)
    if (settings.sampled_rate or 1) < 1 and (
        roles.task == "regression" or (resume and not resume.target.is_classification)
    ):
        raise InputError("`sampled_rate` is for classification")
    with run.workers() as workers, single_threaded_blas() if asked.deterministic else contextlib.nullcontext():
        if resume:
            return _continued(resume, source, roles, settings, run.random_state, workers, valid, checkpoint)
        data = TrainingData(source, roles, valid, run.random_state, workers)
        announce(data.size, data.weightless, data.target, data.survey.roles())
        solver = solver_class(settings.solver)(data, settings, run.random_state, workers)
        if checkpoint:
            solver.on_gain = lambda trial: _first_model(trial, solver, given).save(checkpoint)
        selection = Selection(solver)
        trial = selection.best() if automatic else solver.finish(tuned(solver) if settings.tune else solver.select())
        trial = held_to_floor(trial, data.target.loss, workers)
    if trial.share < 1:
        warn_of_shrinkage(source.name, trial.share)
    model = _first_model(trial, solver, given)
    model.training |= {"tried": selection.tried} if automatic else {}
    return Fit(model, trial.history)


def _continued(
    earlier: FittedModel,
    source: Source,
    roles: Roles,
    settings: Settings,
    seed: int,
    workers: Workers,
    valid: Source | None,
    checkpoint: PathLike | None,
) -> Fit:
    """The rows are read twice: to judge them and find their new values, and to learn them."""
    start = surveyed(learner_for(earlier, source, roles, settings), source)
    start_loss = loss_on(dataclasses.replace(earlier, target=start.target), valid, settings) if valid else math.inf
    settings = dataclasses.replace(settings, weight_unit=start.training["weight_unit"])
    if not (valid or roles.holdout != "random" or settings.epochs):  # A small hold-out would choose by chance.
        settings = dataclasses.replace(settings, early_stop=False)
    roles = Roles(task=roles.task, holdout=roles.holdout, max_features=roles.max_features)
    on_the_log = start.shifted(-math.log(settings.sampled_rate or 1))
    data = TrainingData(source, roles, valid, seed, workers, on_the_log)
    update = start.training["update"]
    announce(data.size, data.weightless, dataclasses.replace(data.target, mean=update["batch_mean_label"]), {})
    if (settings.epochs or 1) > _SAFE_PASSES and not (settings.early_stop and data.can_validate(True)):
        warn(f"{source.name}: {settings.epochs} passes with no validation will overfit new rows; lower `epochs`")
    solver = solver_class(settings.solver)(data, settings, seed, workers, on_the_log)

    def finished(trial: Trial) -> FittedModel:
        model, clock = _model(trial, solver, start.training), start.training["rows"]
        model.backlog = data.survey.backlog(model.encoder, clock) if source.is_sparse else start.backlog  # type: ignore[arg-type]
        model.members[0].notes["last_seen"][trial.data.learnt.counts > 0] = clock
        return evicted(model, clock, data.size)

    if checkpoint:
        solver.on_gain = lambda trial: finished(trial).save(checkpoint) if trial.loss < start_loss else None
    trial = solver.finish(solver.select())
    if valid and settings.early_stop and not trial.loss < start_loss:
        shown = data.target.shown_loss
        worse = f"{source.name}: the validation loss went from {shown(start_loss):.4f} to {shown(trial.loss):.4f}"
        object_to(worse + ", so the model is kept as it was" * (not settings.strict), settings.strict)
        kept = Epoch(0, 0.0, start_loss, 0.0)
        record = training_record(trial.settings, data.min_count, seed, data.target, trial.history, kept)
        record |= {"settings": earlier.training["settings"], "update": update}
        return Fit(dataclasses.replace(earlier, training=earlier.training | record), trial.history)
    return Fit(finished(trial), trial.history)


def with_model(asked: Settings, source: Source) -> Settings:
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
        if solver.supports(model := architecture(name)) and (source.has_fields or not model.needs_fields):
            return dataclasses.replace(asked, model=name)
    supported = " or ".join(name for name in MODELS if solver.supports(architecture(name)))
    raise InputError(f"`solver={asked.solver!r}` is for {supported}, not {asked.model}")


def announce(rows: int, weightless: int, target: Target, roles: dict[str, list[str]]) -> None:
    meaning = f"the positive class is {target.classes[1]!r} ({target.mean:.1%})" if target.classes else "regression"
    notice(f"Read {rows:,} rows. Label {target.label!r}: {meaning}.")
    if weightless:
        notice(f"Dropped {weightless:,} rows with no weight or no impressions")
    for role, columns in roles.items():
        more = f" and {len(columns) - _COLUMNS_SHOWN:,} more" * (len(columns) > _COLUMNS_SHOWN)
        notice(f"  {role}: {', '.join(columns[:_COLUMNS_SHOWN])}{more}")


def _first_model(trial: Trial, solver: Solver, given: dict[str, Any]) -> FittedModel:
    data = solver.data
    record = {"columns": data.source.table.columns, "rows": data.size, "left_out": data.survey.left_out, **given}
    record |= {
        "weight_unit": data.mean_weight,
        "profile": _profile(trial.data, data, solver.asked.sampled_rate or 1).record(),
    }
    record["settings"] = {"max_features": data.roles.max_features} if data.roles.max_features else {}
    record["settings"] |= {
        name: value for name in ("sampled_rate", "half_life") if (value := getattr(solver.asked, name))
    }
    model = _model(trial, solver, record)
    if solver.resumable:
        model.backlog = data.survey.backlog(model.encoder, data.size)  # type: ignore[arg-type]
        if data.roles.max_features:
            model.backlog.trim(data.roles.max_features)
    return model


def _profile(rows: Encoded, data: TrainingData, sampled_rate: float) -> Profile:
    """A value that only just has a feature counts as unseen, as it would be had its own row been left out."""
    learnt, kinds, target = rows.learnt, rows.encoder.kinds, data.target
    if kinds is not None:
        barely = rows.encoder.removable() & (learnt.counts <= data.min_count)
        kinds = np.where(barely, kinds[rows.encoder.stand_ins()], kinds)  # type: ignore[union-attr]
    sample = learnt.load(piece for block in learnt.sample(_PROFILED_ROWS) for piece in block)
    return Profile.of(
        sample.rows, np.full(sample.size, target.mean), np.full(sample.size, data.mean_weight), kinds, sampled_rate
    )


def _model(trial: Trial, solver: Solver, earlier: dict[str, Any]) -> FittedModel:
    """`earlier` is the record so far."""
    if not all(member.is_finite() for member in trial.members):
        raise TrainingError("training diverged; lower `learning_rate` or raise `l2`")
    data, best = solver.data, trial.best
    best = dataclasses.replace(best, valid_loss=trial.final_loss) if trial.final_loss else best
    training = training_record(trial.settings, data.min_count, solver.seed, data.target, trial.history, best)
    training = earlier | training | {"settings": earlier["settings"] | training["settings"]}
    if trial.noise_variance:
        training["noise_variance"] = trial.noise_variance * data.target.deviation**2
    model = FittedModel(trial.data.encoder, data.target, trial.members, trial.link, training, solver.resumable)
    return model.shifted(math.log(solver.asked.sampled_rate or 1))
