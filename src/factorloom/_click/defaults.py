"""The settings that a fit chooses for itself, from the size and shape of the data and from its validation loss."""

import dataclasses
import math
from typing import Any

from factorloom._click.params import Settings
from factorloom._click.solvers.epochs import Plan
from factorloom._click.training_data import ROWS_FOR_A_HOLDOUT, TrainingData

DEVIATION = 0.05  # of the starting factors
_PATIENCE = 2
_LINEAR_RATE = 0.5  # beside the factors' learning rate
_LINEAR_PRIOR = 3.0
_SMOOTHING = 400.0

# Work is the number of weights that an epoch visits.
_WORK_FOR_A_FULL_SEARCH, _WORK_FOR_A_SHORT_SEARCH = 3e8, 2e9
_TOKEN_WORK = 48  # what a feature costs besides its factors
_ROWS_TO_POOL_SINGLES = 1000
_FEW_FIELDS = 12

# Data whose signal lies in frequent values' crosses wants l2; data with many rare values wants the prior.
_PENALTIES: list[dict[str, Any]] = [
    {"l2": 0.0, "prior": 0.5},
    {"l2": 0.003, "prior": 0.0},
    {"l2": 0.0, "prior": 3.0},
    {"l2": 0.01, "prior": 0.1, "strength": 2.5},
]
_NUDGES = [("strength", 0.5), ("strength", 2.0), ("learning_rate", 0.5), ("learning_rate", 2.0)]


def cross_scale(mean_square_norm: float, strength: float = 1.0) -> float:
    """Pairs grow with the square of the number of fields; this keeps their sum in step with the linear term."""
    return float(f"{2 * strength / max(2, mean_square_norm - 1):.3g}")


def smoothing(rows: int) -> float:
    """How many rows' worth of evidence it takes to part neighbouring values. A handful of rows is left alone."""
    return min(_SMOOTHING, rows / 8) if rows >= ROWS_FOR_A_HOLDOUT else 0


def first_choice(asked: Settings, corpus: TrainingData) -> Settings:
    """Every setting, without any training. An `l2` that was asked for is the factors' only penalty."""
    wide = corpus.survey.count_fields() > _FEW_FIELDS  # A rare value then has many more crosses to overfit.
    pooling = corpus.size >= _ROWS_TO_POOL_SINGLES and not corpus.source.is_sparse
    chosen = {
        "n_factors": (4 if wide else 32) if asked.model == "ffm" else 16,
        "min_count": (5 if wide else 2) if pooling else 1,
        "learning_rate": 0.07,
        "l2": 0.0,
        "prior": 0.0 if asked.l2 is not None else 0.5 if corpus.target.is_classification else 2.0,
        "strength": 1.0,
        "epochs": 100 if asked.early_stop and corpus.can_validate(True) else _blind_epochs(corpus.size),
    }
    settings = _with_open(asked, asked, chosen)
    return dataclasses.replace(settings, n_factors=0) if asked.model in ("linear", "poly2") else settings


def is_cheap(settings: Settings, corpus: TrainingData) -> bool:
    """Whether several fits take only seconds."""
    return _work(settings, corpus) <= _WORK_FOR_A_SHORT_SEARCH


def plan(settings: Settings, loss: str) -> Plan:
    """How to train with settings that are all chosen. `l2` acts on the linear weights where there are no others."""
    assert settings.learning_rate and settings.l2 is not None and settings.prior is not None and settings.epochs
    linear = _LINEAR_RATE * settings.learning_rate, 0.0 if _has_crosses(settings) else settings.l2, _LINEAR_PRIOR
    patience = _PATIENCE if settings.early_stop else None
    rule = settings.learning_rate, settings.l2, settings.epochs, settings.prior
    return Plan(loss, *rule, patience, settings.negative_rate, settings.seed, linear)


def first_round(asked: Settings, first: Settings) -> list[Settings]:
    """The settings to compare on validation data."""
    if not _has_crosses(first) or asked.l2 is not None:
        return [first]
    return list(dict.fromkeys(_with_open(asked, first, changes) for changes in _PENALTIES))


def second_round(asked: Settings, best: Settings, corpus: TrainingData) -> list[Settings]:
    """Neighbours of the first round's best."""
    if _work(best, corpus) > _WORK_FOR_A_FULL_SEARCH:
        return []
    nudges = [(name, by) for name, by in _NUDGES if name != "strength" or _has_crosses(best)]
    near = (_with_open(asked, best, {name: getattr(best, name) * by}) for name, by in nudges)
    return [settings for settings in near if settings != best]


def _with_open(asked: Settings, settings: Settings, changes: dict[str, Any]) -> Settings:
    """Change only what the user left open."""
    return dataclasses.replace(settings, **{name: to for name, to in changes.items() if getattr(asked, name) is None})


def _has_crosses(settings: Settings) -> bool:
    return bool(settings.n_factors) or settings.model == "poly2"


def _blind_epochs(rows: int) -> int:
    return 100 if rows < 200 else 5


def _work(settings: Settings, corpus: TrainingData) -> float:
    vectors = corpus.survey.count_fields() if settings.model in ("ffm", "fwfm", "poly2") else 1
    order = settings.order if settings.model == "hofm" else 1
    return corpus.tokens * (_TOKEN_WORK + math.prod((vectors, order, settings.n_factors or 4)))
