"""A model's weights and vectors as a table, by the user's own values."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from factorloom._click.explain.contributions import score_unit
from factorloom._click.explain.crosses import require_feature_fields
from factorloom._fm.model import FittedModel
from factorloom._tables import name_key
from factorloom.errors import InputError

_CELLS_AT_ONCE = 2**22


def embedding_frames(model: FittedModel, fields: Sequence[str] = ()) -> Iterator[pl.DataFrame]:
    """A line for each feature that has learned anything, of the named fields or of all.

    The vectors are scaled so that the dot product of two is what their cross adds to the score.
    """
    require_feature_fields(model)
    encoder, feature_fields = model.encoder, model.encoder.feature_fields()
    chosen = np.isin(
        feature_fields,
        [_field_number(model, name) for name in fields] or np.arange(encoder.n_fields),
    )
    field_names = pl.Series(encoder.field_names)
    linear, shape = (
        np.mean([member.linear for member in model.members], axis=0),
        model.members[0].shape,
    )
    prefixes = model.architecture.vector_names(
        shape, {field: encoder.field_names[field] for field in encoder.column_order}
    )
    order = list(prefixes)
    names = [
        f"{prefixes[vector]}v{factor}" for vector in order for factor in range(1, shape.factors + 1)
    ]
    factors, scale = (
        _mean_factors(model),
        np.float32(np.sqrt(abs(model.members[0].cross_scale) * score_unit(model))),
    )
    step = max(1, _CELLS_AT_ONCE // max(len(names), 1))
    listed = np.argsort(np.argsort(encoder.column_order)[feature_fields], kind="stable")
    for start in range(0, encoder.n_features, step):
        features = listed[start : start + step][chosen[listed[start : start + step]]]
        trained = model.architecture.trained_vectors(feature_fields[features], encoder.multi_valued)
        vectors = factors[features, ..., : shape.factors].reshape(
            len(features), len(order), shape.factors
        )
        vectors = (vectors * scale * trained[:, :, None])[:, order].reshape(
            len(features), len(names)
        )
        learned = (linear[features] != 0) | vectors.any(axis=1)
        features = features[learned]
        facts = {
            "field": field_names.gather(feature_fields[features]),
            "value": encoder.labels_of(features),
            "feature": features,
            "weight": linear[features] * score_unit(model),
        }
        yield pl.DataFrame(facts | dict(zip(names, vectors[learned].T, strict=True)))


def _field_number(model: FittedModel, name: str) -> int:
    names = model.encoder.field_names
    found = (
        [names.index(name)]
        if name in names
        else [at for at, own in enumerate(names) if name_key(own) == name_key(name)]
    )
    if len(found) != 1:
        raise InputError(
            f"the model has no field {name!r}; its fields are {', '.join(map(repr, names[:30]))}"
        )
    return found[0]


def _mean_factors(model: FittedModel) -> np.ndarray:
    """FM's factors are known only up to a rotation, so samples are turned to face the last before they are averaged."""
    *others, last = (
        member.factors[:] if len(model.members) > 1 else member.factors for member in model.members
    )
    if not others or not last.size:
        return last
    summed = last.copy()
    for factors in reversed(others):
        left, _, right = np.linalg.svd(factors.T @ summed)
        summed += factors @ (left @ right)
    return summed / len(model.members)
