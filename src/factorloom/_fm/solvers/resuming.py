"""Resuming from a saved model: which settings it keeps, and how its weights carry over."""

import dataclasses
from typing import Any

import numpy as np

from factorloom._fm.data.labels import ordered_classes
from factorloom._fm.model import FittedModel
from factorloom._fm.models.base import architecture
from factorloom._fm.models.weights import Weights
from factorloom._fm.params import ClickColumns, TrainingSettings, check_sampling
from factorloom._fm.solvers.base import solver_class
from factorloom._runtime.wording import Message
from factorloom._tables import name_key
from factorloom.errors import InputError

_KEPT_SETTINGS = ("learning_rate", "l2", "prior", "strength", "sampled_rate", "half_life")
_FEATURES_AT_ONCE = 8192


def continued_settings(
    earlier: FittedModel, asked: TrainingSettings, roles: ClickColumns
) -> TrainingSettings:
    """Return the saved model's settings, overridden by those that the user gave."""
    _check_settings(earlier, asked)
    _check_columns(earlier, roles)
    check_sampling(asked, earlier.target.is_binary)
    saved = earlier.training.settings
    kept: dict[str, Any] = {
        name: saved.get(name) for name in _KEPT_SETTINGS if getattr(asked, name) is None
    }
    if "l1" in saved:
        kept["solver"] = saved["solver"]
        kept["l1"] = saved["l1"] if asked.l1 is None else asked.l1
    weight_unit = earlier.training.weight_unit
    if weight_unit is None and not earlier.target.weight_columns:
        weight_unit = 1.0
    shape = earlier.members[0].shape
    return dataclasses.replace(
        asked,
        model=shape.model,
        n_factors=shape.factors,
        order=shape.order,
        weight_unit=weight_unit,
        **kept,
    )


def _check_settings(earlier: FittedModel, asked: TrainingSettings) -> None:
    if asked.tune:
        raise InputError(Message("`resume` keeps the model's settings, so it takes no `tune`"))
    if not (earlier.has_optimiser and solver_class(asked.solver).resumable):
        raise InputError(
            "only a model trained by AdaGrad or FTRL, and saved with its optimiser's state, "
            "can be resumed"
        )
    shape = earlier.members[0].shape
    changes_model = asked.model not in (None, shape.model)
    changes_factors = asked.n_factors not in (None, shape.factors)
    if changes_model or (changes_factors and architecture(shape.model).has_factors):
        raise InputError(
            f"the model to resume is {shape.model} with {shape.factors} factors, which cannot "
            "change"
        )


def _check_columns(earlier: FittedModel, roles: ClickColumns) -> None:
    task = earlier.target.task
    if roles.task not in ("classification", task):  # The first is also the command's default.
        what = "classes" if earlier.target.is_classification else f"by the task {task}"
        raise InputError(
            f"the model to resume predicts {what}, so it cannot go on as a {roles.task}"
        )
    offset = earlier.encoder.offset
    for role, column in (("offset", roles.offset), ("exposure", roles.exposure)):
        is_same = offset and offset.is_exposure == (role == "exposure")
        if column and not (is_same and offset and name_key(column) == name_key(offset.column)):
            raise InputError(
                Message(
                    "the model to resume was fitted with another `{role}`, or none, which cannot "
                    "change",
                    role=role,
                )
            )
    classes = list(earlier.target.classes)
    if not classes or roles.positive is None:
        return
    if ordered_classes(classes, roles.positive) != classes:
        raise InputError(
            Message(
                "the model's positive class is {positive!r}, which `positive` cannot change",
                positive=classes[1],
            )
        )


def warm_start(weights: Weights, earlier: Weights, sources: np.ndarray) -> None:
    """Copy earlier weights and their optimiser's state into fresh ones.

    Feature i takes over from the earlier feature `sources[i]`. It stays fresh if that is -1, or if
    `sources` ends before it.
    """
    for name in earlier.feature_state:
        weights.feature_state[name] = np.zeros(weights.shape.features, np.float32)
    # If fields have been added, FFM's vectors for them stay fresh.
    factors = weights.factors[:, : earlier.factors.shape[1]]
    n_parts = 1 + len(sources) // _FEATURES_AT_ONCE
    for new in np.array_split(np.flatnonzero(sources >= 0), n_parts):
        old = sources[new]
        factors[new] = earlier.factors[old]
        weights.linear[new] = earlier.linear[old]
        weights.squares[new] = earlier.squares[old]
        weights.rarity[new] = earlier.rarity[old]
        for name, values in earlier.feature_state.items():
            weights.feature_state[name][new] = values[old]
    weights.bias[:] = earlier.bias
    weights.cross_scale = earlier.cross_scale
    weights.architecture.copy_shared(weights, earlier)
