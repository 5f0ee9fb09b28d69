"""From a source to a fitted model."""

import contextlib
import dataclasses
from typing import Any

from factorloom._click.auto import Selection, is_automatic
from factorloom._click.data.sources import Source
from factorloom._click.data.target import Target
from factorloom._click.model import FittedModel
from factorloom._click.models.base import architecture
from factorloom._click.params import AUTO, Roles, Settings
from factorloom._click.record import Fit, asked_record, training_record
from factorloom._click.registry import MODELS
from factorloom._click.solvers.base import Solver, Trial, solver_class
from factorloom._click.solvers.resuming import continued_settings
from factorloom._click.solvers.shrinkage import held_to_floor, warn_of_shrinkage
from factorloom._click.training_data import TrainingData
from factorloom._click.tuning import tuned
from factorloom._runtime.extras import require_extra
from factorloom._runtime.files import PathLike
from factorloom._runtime.messages import notice
from factorloom._runtime.run import Run
from factorloom._runtime.threads import single_threaded_blas
from factorloom.errors import InputError, TrainingError

_COLUMNS_SHOWN = 50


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
    with run.workers() as workers, single_threaded_blas() if asked.deterministic else contextlib.nullcontext():
        data = TrainingData(source, roles, valid, run.random_state, workers, resume)
        announce(data.size, data.weightless, data.target, data.survey.roles())
        solver = solver_class(settings.solver)(data, settings, run.random_state, workers, resume)
        if checkpoint:
            solver.on_gain = lambda trial: _model(trial, solver, given).save(checkpoint)
        selection = Selection(solver)
        trial = selection.best() if automatic else solver.finish(tuned(solver) if settings.tune else solver.select())
        if not resume:  # One day's rows say too little about a model of many days.
            trial = held_to_floor(trial, data.target.loss, workers)
    if trial.share < 1:
        warn_of_shrinkage(source.name, trial.share)
    model = _model(trial, solver, given)
    if automatic or (resume and "tried" in resume.training):
        model.training["tried"] = resume.training["tried"] if resume else selection.tried
    return Fit(model, trial.history)


def with_model(asked: Settings, source: Source) -> Settings:
    """The settings with a model that suits the data and the solver."""
    solver = solver_class(asked.solver)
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


def _model(trial: Trial, solver: Solver, given: dict[str, Any]) -> FittedModel:
    if not all(member.is_finite() for member in trial.members):
        raise TrainingError("training diverged; lower `learning_rate` or raise `l2`")
    data, best = solver.data, trial.best
    best = dataclasses.replace(best, valid_loss=trial.final_loss) if trial.final_loss else best
    training = training_record(trial.settings, data.min_count, solver.seed, data.target, trial.history, best)
    first = solver.earlier.training if solver.earlier else {"columns": data.source.table.columns, **given}
    training |= {name: first[name] for name in ("columns", "asked") if name in first}
    training |= {"rows": data.size + first.get("rows", 0), "left_out": data.survey.left_out}
    if trial.noise_variance:
        training["noise_variance"] = trial.noise_variance * data.target.deviation**2
    return FittedModel(trial.data.encoder, data.target, trial.members, trial.link, training, solver.resumable)
