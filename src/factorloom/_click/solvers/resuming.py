"""Going on from a saved model, with its optimiser's state and a vocabulary that grows."""

import dataclasses

import numpy as np

from factorloom._click.data.target import ordered_classes
from factorloom._click.encoding.table_encoder import TableEncoder
from factorloom._click.model import Encoder, FittedModel
from factorloom._click.models.weights import Weights
from factorloom._click.params import Roles, Settings
from factorloom._click.solvers.base import solver_class
from factorloom.errors import InputError


def continued_settings(earlier: FittedModel, asked: Settings, roles: Roles) -> Settings:
    """The model's own settings, where no other is asked for."""
    if asked.tune:
        raise InputError("`resume` keeps the model's settings, so it takes no `tune`")
    if not (earlier.has_optimiser and solver_class(asked.solver).resumable):
        raise InputError("only a model trained by AdaGrad and saved with its optimiser's state can be resumed")
    shape, saved = earlier.members[0].shape, earlier.training["settings"]
    if asked.model not in (None, shape.model) or asked.n_factors not in (None, shape.factors):
        raise InputError(f"the model to resume is {shape.model} with {shape.factors} factors, which cannot change")
    if roles.task == "regression" and earlier.target.is_classification:
        raise InputError("the model to resume predicts classes, so it cannot go on as a regression")
    classes = list(earlier.target.classes)
    if classes and roles.positive is not None and ordered_classes(classes, roles.positive) != classes:
        raise InputError(f"the model's positive class is {classes[1]!r}, which `positive` cannot change")
    kept = {name: saved[name] for name in ("learning_rate", "l2", "prior", "strength") if getattr(asked, name) is None}
    return dataclasses.replace(asked, model=shape.model, n_factors=shape.factors, order=shape.order, **kept)


def grown_weights(earlier: FittedModel, encoder: Encoder, weights: Weights) -> None:
    """Put a model's weights and accumulators into fresh weights for its grown encoder."""
    old, positions = earlier.members[0], np.arange(earlier.encoder.n_features)
    if isinstance(encoder, TableEncoder) and isinstance(earlier.encoder, TableEncoder):
        positions += (encoder.offsets - earlier.encoder.offsets)[earlier.encoder.feature_fields()]
    if old.shared.shape != weights.shared.shape:
        raise InputError(f"the new data has fields that the {old.shape.model} model to resume has not")
    # Sparse rows may bring new fields, for which old features keep their fresh vectors.
    weights.factors[:, : old.factors.shape[1]][positions] = old.factors
    weights.linear[positions], weights.squares[positions] = old.linear, old.squares
    weights.rarity[positions] = old.rarity
    weights.bias[:], weights.shared[:], weights.cross_scale = old.bias, old.shared, old.cross_scale
