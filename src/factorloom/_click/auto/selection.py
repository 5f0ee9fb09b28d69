"""Choosing how `auto` trains: a blend of models on small data, and one model on large data."""

import dataclasses
import itertools
from typing import TYPE_CHECKING, NamedTuple

from factorloom._click.auto.budget import Budget
from factorloom._click.tuning import train_one_model
from factorloom._fm.data.dataset import Dataset
from factorloom._fm.encoding.fields import Binning
from factorloom._fm.models.base import architecture
from factorloom._fm.params import AUTO, TrainingSettings
from factorloom._fm.registry import MODELS
from factorloom._fm.solvers import defaults
from factorloom._fm.solvers.base import Solver, Trial
from factorloom._fm.training_data import EncodedSplit
from factorloom._fm.training_record import TriedModel
from factorloom._runtime.messages import notice, progress, showing
from factorloom._runtime.threads import single_threaded_blas

if TYPE_CHECKING:
    from factorloom._click.auto.members import BlendMember
    from factorloom._click.auto.search import MemberSearch

_LOWEST_MIN_COUNT = 2
_FINE_BINS = 256
_SAMPLE_VALID_ROWS = 25_000
_SAMPLE_ROWS = 100_000
_SAMPLE_EPOCHS = 2
_SAMPLE_MARGIN = 0.005  # A sample flatters the simpler model, which must win by this share.
# Giving any other setting asks for one particular model.
_SETTINGS_FOR_ANY_MODEL = {
    "model",
    "tune",
    "trials",
    "time_budget",
    "deterministic",
    "sampled_rate",
    "half_life",
    "strict",
}


class Selection(NamedTuple):
    trial: Trial
    tried: list[TriedModel]


def is_automatic(asked: TrainingSettings) -> bool:
    """Return whether the choice of model is left to us."""
    return asked.model in (None, AUTO) and asked.changed().keys() <= _SETTINGS_FOR_ANY_MODEL


def select_model(default: Solver) -> Selection:
    """Train the best model that the budget allows. `default` is the default model's solver."""
    budget = Budget.starting_now(default.asked)
    data = default.data
    is_cheap = _is_cheap(default)
    if not data.can_validate(True):
        return Selection(train_one_model(default), [])
    if is_cheap:
        # The members share one encoder, which must tell apart whatever any of them does.
        data.min_count = data.roles.min_count or min(data.min_count, _LOWEST_MIN_COUNT)
        data.binning = Binning(data.roles.bins or _FINE_BINS, min_count_for_id=_LOWEST_MIN_COUNT)
    split = data.encoded(True, last_use=not is_cheap)
    if not split.valid:
        return Selection(train_one_model(default), [])

    if is_cheap:
        with single_threaded_blas():
            selection = _blend(default, budget)
    else:
        selection = _choose_on_sample(default, split.train, split.valid)
    _announce(selection)
    return selection


def _is_cheap(default: Solver) -> bool:
    """Whether there is time for a blend. With many classes, its members have fewer factors."""
    work = defaults.work(default.default_settings(), default.data)
    return work / default.data.target.n_heads**0.5 <= defaults.CHEAP_WORK


def _blend(default: Solver, budget: Budget) -> Selection:
    # These import much of SciPy, which a fit on large data need not wait for.
    from factorloom._click.auto.blending import default_trial, finish_blend
    from factorloom._click.auto.search import MemberSearch

    search = MemberSearch(default, budget)

    def checkpoint() -> None:
        if default.on_improvement:
            default.on_improvement(default_trial(search))

    search.train_members(after_default=checkpoint)
    weights = search.blend_weights()
    if default.asked.tune:
        weights = search.tune_best(weights)
    with progress("Blending"), showing(False):
        trial, weights = finish_blend(search, weights)
    tried = []
    for member, scores, weight in zip(search.members, search.scores, weights, strict=True):
        loss = default.data.target.shown_loss(search.stacker.mean_loss(scores))
        described = _describe(member.trial.settings, member.plan.min_count, loss, weight)
        tried.append(dataclasses.replace(described, features=_features_of(member, search)))
    return Selection(trial, tried)


def _features_of(member: "BlendMember", search: "MemberSearch") -> str:
    """Say how a member saw the table, as far as that made a difference."""
    encoder = search.split.encoder
    fields = getattr(encoder, "fields", [])[: member.plan.n_fields]
    features = []
    if any(field.ordering() for field in fields):
        features.append(f"{member.plan.knots} knots")
        features += ["steps"] if member.plan.has_steps else []
        features += ["trends"] if member.plan.has_trend else []
    features += dict.fromkeys(field.role for field in fields[search.plain.encoder.n_fields :])
    return ", ".join(features)


def _choose_on_sample(default: Solver, train: Dataset, valid: Dataset) -> Selection:
    """Train the default model, unless a plain FM is clearly better on a sample of the rows."""
    data = default.data
    plain_fm = next(name for name in MODELS if architecture(name).is_plain_fm)
    if default.asked.model == plain_fm:
        return Selection(train_one_model(default), [])
    simpler = dataclasses.replace(default, asked=dataclasses.replace(default.asked, model=plain_fm))
    sample = EncodedSplit(
        encoder=data.encoded(True).encoder,
        train=_sample(train, _SAMPLE_ROWS),
        valid=_sample(valid, _SAMPLE_VALID_ROWS),
        held_out=False,
    )
    with progress("Choosing a model on a sample"), showing(False):
        default_loss = _loss_on_sample(default, default.default_settings(), sample)
        simpler_loss = _loss_on_sample(default, simpler.default_settings(), sample)
    chosen = simpler if simpler_loss < default_loss * (1 - _SAMPLE_MARGIN) else default

    tried = []
    for solver, loss in ((default, default_loss), (simpler, simpler_loss)):
        weight = 1.0 if solver is chosen else 0.0
        shown_loss = data.target.shown_loss(loss)
        tried.append(_describe(solver.default_settings(), data.min_count, shown_loss, weight))
    return Selection(train_one_model(chosen), tried)


def _loss_on_sample(solver: Solver, settings: TrainingSettings, sample: EncodedSplit) -> float:
    settings = dataclasses.replace(settings, epochs=_SAMPLE_EPOCHS, early_stop=False)
    history = solver.train(settings, sample, solver.workers).history
    return min(epoch.valid_loss or 0.0 for epoch in history)


def _sample(dataset: Dataset, n_rows: int) -> Dataset:
    if dataset.size <= n_rows:
        return dataset
    pieces = itertools.chain.from_iterable(dataset.sample(n_rows))
    return Dataset.of(dataset.load(pieces), len(dataset.counts))


def _describe(settings: TrainingSettings, min_count: int, loss: float, weight: float) -> TriedModel:
    assert settings.model and settings.n_factors is not None
    return TriedModel(
        model=settings.model,
        solver=settings.solver,
        n_factors=settings.n_factors,
        min_count=min_count,
        valid_loss=loss,
        weight=round(float(weight), 3),
    )


def _announce(selection: Selection) -> None:
    if not selection.tried:
        return
    for tried in selection.tried:
        features = f", {tried.features}" if tried.features else ""
        notice(
            f"  {tried.model} by {tried.solver}, k {tried.n_factors}, min count {tried.min_count}"
            f"{features}: loss {tried.valid_loss:.4f}, weight {tried.weight:.2f}"
        )
    n_kept = sum(tried.weight > 0 for tried in selection.tried)
    kept = f"a blend of {n_kept}, merged into one" if n_kept > 1 else "one"
    settings = selection.trial.settings
    notice(
        f"Of these {len(selection.tried)}, each with its own seed, "
        f"kept {kept} {settings.model}, k {settings.n_factors}."
    )
