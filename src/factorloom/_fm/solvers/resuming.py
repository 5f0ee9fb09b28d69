"""Going on from a saved model, with its optimiser's state and a vocabulary that grows."""

import dataclasses

import numpy as np

from factorloom._fm.data.labels import ordered_classes
from factorloom._fm.model import FittedModel
from factorloom._fm.models.base import architecture
from factorloom._fm.models.weights import Weights
from factorloom._fm.params import ClickColumns, TrainingSettings, check_sampling
from factorloom._fm.solvers.base import solver_class
from factorloom._tables import name_key
from factorloom.errors import InputError

_KEPT = ("learning_rate", "l2", "prior", "strength", "sampled_rate", "half_life")
_ROWS_AT_ONCE = 8192


def continued_settings(
    earlier: FittedModel, asked: TrainingSettings, roles: ClickColumns
) -> TrainingSettings:
    """The model's own settings, where no other is asked for."""
    if asked.tune:
        raise InputError("`resume` keeps the model's settings, so it takes no `tune`")
    if not (earlier.has_optimiser and solver_class(asked.solver).resumable):
        raise InputError(
            "only a model trained by AdaGrad and saved with its optimiser's state can be resumed"
        )
    shape, saved = earlier.members[0].shape, earlier.training.settings
    if asked.model not in (None, shape.model) or (
        asked.n_factors not in (None, shape.factors) and architecture(shape.model).has_factors
    ):
        raise InputError(
            f"the model to resume is {shape.model} with {shape.factors} factors, which cannot change"
        )
    if roles.task == "regression" and earlier.target.is_classification:
        raise InputError("the model to resume predicts classes, so it cannot go on as a regression")
    if roles.offset and name_key(roles.offset) != name_key(
        earlier.encoder.offset.column if earlier.encoder.offset else ""
    ):
        raise InputError(
            "the model to resume was fitted with another `offset`, or none, which cannot change"
        )
    check_sampling(asked, earlier.target.task)
    classes = list(earlier.target.classes)
    if (
        classes
        and roles.positive is not None
        and ordered_classes(classes, roles.positive) != classes
    ):
        raise InputError(
            f"the model's positive class is {classes[1]!r}, which `positive` cannot change"
        )
    kept = {name: saved.get(name) for name in _KEPT if getattr(asked, name) is None}
    if "l1" in saved:
        kept |= {"solver": saved["solver"], "l1": saved["l1"] if asked.l1 is None else asked.l1}
    kept["weight_unit"] = earlier.training.weight_unit or (
        None if earlier.target.weight or earlier.target.impressions else 1.0
    )
    return dataclasses.replace(
        asked, model=shape.model, n_factors=shape.factors, order=shape.order, **kept
    )


def warm_start(weights: Weights, earlier: Weights, sources: np.ndarray) -> None:
    """Give the first features of fresh weights all that these features of earlier ones had. -1 stands for none."""
    for name in earlier.feature_state:
        weights.feature_state[name] = np.zeros(weights.shape.features, np.float32)
    for heirs in np.array_split(np.flatnonzero(sources >= 0), 1 + len(sources) // _ROWS_AT_ONCE):
        own = sources[heirs]
        # There may be new fields, for which old features keep their fresh vectors.
        weights.factors[:, : earlier.factors.shape[1]][heirs] = earlier.factors[own]
        weights.linear[heirs], weights.squares[heirs] = earlier.linear[own], earlier.squares[own]
        weights.rarity[heirs] = earlier.rarity[own]
        for name, note in earlier.feature_state.items():
            weights.feature_state[name][heirs] = note[own]
    weights.bias[:], weights.cross_scale = earlier.bias, earlier.cross_scale
    weights.architecture.inherit(weights, earlier)
