"""A model's weights and vectors as a table, by the user's own values."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from factorloom._click.encoding.table_encoder import TableEncoder
from factorloom._click.explain.contributions import score_unit
from factorloom._click.explain.crosses import require_feature_fields
from factorloom._click.model import FittedModel
from factorloom._tables import name_key
from factorloom.errors import InputError

_CELLS_AT_ONCE = 2**22


def embedding_frames(model: FittedModel, fields: Sequence[str] = ()) -> Iterator[pl.DataFrame]:
    """A line for each feature that has learned anything, of the named fields or of all.

    The vectors are scaled so that the dot product of two is what their cross adds to the score.
    """
    require_feature_fields(model)
    encoder, feature_fields = model.encoder, model.encoder.feature_fields()
    chosen = np.isin(feature_fields, [_field_number(model, name) for name in fields] or np.arange(encoder.n_fields))
    labels, field_names = pl.Series(encoder.feature_labels(), dtype=pl.String), pl.Series(encoder.field_names)
    linear, names = np.mean([member.linear for member in model.members], axis=0), _vector_columns(model)
    factors, scale = _mean_factors(model), np.float32(np.sqrt(abs(model.members[0].cross_scale) * score_unit(model)))
    step = max(1, _CELLS_AT_ONCE // max(len(names), 1))
    listed = np.argsort(np.argsort(encoder.shown)[feature_fields], kind="stable")
    for start in range(0, encoder.n_features, step):
        features = listed[start : start + step][chosen[listed[start : start + step]]]
        vectors = factors[features] * scale
        if model.name == "ffm" and names and isinstance(encoder, TableEncoder):
            # A value never faces its own field, unless a cell holds several, so that vector is still its random start.
            several = np.array([bool(getattr(field, "separator", None)) for field in encoder.fields])
            vectors[np.arange(len(features)), feature_fields[features]] *= several[feature_fields[features], None]
        vectors = vectors[:, encoder.shown] if model.name == "ffm" and names else vectors
        vectors = vectors.reshape(len(features), factors[:1].size)[:, : len(names)]
        learned = (linear[features] != 0) | vectors.any(axis=1)
        features = features[learned]
        facts = {
            "field": field_names.gather(feature_fields[features]),
            "value": labels.gather(features),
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
        raise InputError(f"the model has no field {name!r}; its fields are {', '.join(map(repr, names[:30]))}")
    return found[0]


def _vector_columns(model: FittedModel) -> list[str]:
    shape = model.members[0].shape
    if model.name == "ffm":
        prefixes = [f"{model.encoder.field_names[field]}." for field in model.encoder.shown]
    else:
        prefixes = ["", *(f"order{order}." for order in range(3, shape.order + 1) if model.name == "hofm")]
    return [f"{prefix}v{factor}" for prefix in prefixes for factor in range(1, shape.factors + 1)]


def _mean_factors(model: FittedModel) -> np.ndarray:
    """FM's factors are known only up to a rotation, so samples are turned to face the last before they are averaged."""
    *others, last = (member.factors for member in model.members)
    if not others or model.name != "fm" or not last.size:
        return last
    summed = last.copy()
    for factors in reversed(others):
        left, _, right = np.linalg.svd(factors.T @ summed)
        summed += factors @ (left @ right)
    return summed / len(model.members)
