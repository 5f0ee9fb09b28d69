"""A model's strongest crosses of two values, found from its weights alone."""

from collections.abc import Iterator
from itertools import combinations_with_replacement

import numpy as np
import polars as pl

from factorloom._click.data.rows import starts_of
from factorloom._click.encoding.table_encoder import TableEncoder
from factorloom._click.explain.contributions import has_fields, score_unit
from factorloom._click.explain.terms import TIMES
from factorloom._click.model import FittedModel
from factorloom.errors import InputError


def strongest_crosses(model: FittedModel, top: int) -> pl.DataFrame:
    """What the `top` strongest pairs of values add to the score when they meet, each with the value 1."""
    if not isinstance(top, int | np.integer) or top < 1:
        raise InputError(f"without rows to explain, top takes a number of crosses from 1 up, not {top!r}")
    if not model.architecture.has_crosses(model.members[0].shape.factors):
        raise InputError("a linear model has no crosses; explain some rows, or list its weights as embeddings")
    require_feature_fields(model)
    left, right, amounts = np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0)
    for first, second, weights in _candidates(model):
        rows, columns = np.nonzero(np.abs(weights) > (abs(amounts[-1]) if len(amounts) == top else 0))
        amounts = np.append(amounts, weights[rows, columns])
        kept = np.argsort(-np.abs(amounts), kind="stable")[:top]
        left, right, amounts = (
            np.append(left, first[rows])[kept],
            np.append(right, second[columns])[kept],
            amounts[kept],
        )
    positions = np.argsort(model.encoder.shown)[model.encoder.feature_fields()]
    left, right = np.where(positions[left] > positions[right], (right, left), (left, right))
    labels = pl.Series(model.encoder.feature_labels(), dtype=pl.String)
    fields = pl.Series(model.encoder.field_names).gather(model.encoder.feature_fields())
    names = fields + "=" + labels if has_fields(model) else labels
    columns_by_name = {
        "cross": names.gather(left) + TIMES + names.gather(right),
        "contribution": amounts * score_unit(model),
        "field": fields.gather(left),
        "value": labels.gather(left),
        "other_field": fields.gather(right),
        "other_value": labels.gather(right),
    }
    return pl.DataFrame(columns_by_name)


def require_feature_fields(model: FittedModel) -> None:
    if model.encoder.n_fields > 1 and not model.encoder.feature_fields().any():
        raise InputError("this model does not know which field each feature is in; import it again with `data`")


def _candidates(model: FittedModel) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For each pair of fields, some features of each and the matrix of their crosses."""
    encoder, fields = model.encoder, model.encoder.feature_fields()
    features = np.split(np.argsort(fields, kind="stable"), starts_of(np.bincount(fields))[1:-1])
    several, scales = encoder.multi_valued, getattr(encoder, "scales", np.zeros(0))
    several = several if isinstance(encoder, TableEncoder) else several & (encoder.n_fields == 1)
    for field, other in combinations_with_replacement(range(len(features)), 2):
        if (field != other or several[field]) and len(features[field]) and len(features[other]):
            first, second, weights = model.architecture.crosses(
                model.members, features[field], features[other], field, other
            )
            weights = weights * np.outer(scales[first], scales[second]) if scales.size else weights
            yield first, second, weights * (first[:, None] < second) if field == other else weights
