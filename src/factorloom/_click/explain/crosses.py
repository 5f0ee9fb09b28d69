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
from factorloom._click.models import fwfm, poly2
from factorloom._click.models.weights import Weights
from factorloom.errors import InputError

_CANDIDATES = 512  # of each field, for each field that it faces
_HASHED_CANDIDATES = 48  # Few, as pairs that never met would show the weights of those that share their slots.


def strongest_crosses(model: FittedModel, top: int) -> pl.DataFrame:
    """What the `top` strongest pairs of values add to the score when they meet, each with the value 1."""
    if not isinstance(top, int | np.integer) or top < 1:
        raise InputError(f"without rows to explain, top takes a number of crosses from 1 up, not {top!r}")
    if not (model.members[0].shape.factors or model.name == "poly2"):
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
    if isinstance(encoder, TableEncoder):
        several, scales = [bool(getattr(field, "separator", None)) for field in encoder.fields], np.zeros(0)
    else:
        several, scales = [encoder.n_fields == 1] * encoder.n_fields, encoder.scales
    for field, other in combinations_with_replacement(range(len(features)), 2):
        if (field != other or several[field]) and len(features[field]) and len(features[other]):
            crossing = _hashed if model.name == "poly2" else _factorised
            first, second, weights = crossing(model.members, features[field], features[other], field, other)
            weights = weights * np.outer(scales[first], scales[second]) if scales.size else weights
            yield first, second, weights * (first[:, None] < second) if field == other else weights


def _factorised(
    members: list[Weights], first: np.ndarray, second: np.ndarray, field: int, other: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The candidates are the features whose crosses with the whole other field have the largest sum of squares."""

    def vectors(member: Weights, features: np.ndarray, facing: int) -> np.ndarray:
        name = member.shape.model
        return (
            member.factors[features, facing if name == "ffm" else 0]
            if member.factors.ndim == 3
            else member.factors[features]
        )

    def strength(member: Weights) -> float:
        weighted = member.shape.model == "fwfm"
        return member.cross_scale * (
            fwfm.strengths_of(member.shared, member.shape.fields)[field, other] if weighted else 1
        )

    def strongest(own: np.ndarray, facing: np.ndarray) -> np.ndarray:
        if len(own) <= _CANDIDATES:
            return np.arange(len(own))
        return np.argpartition(-np.einsum("ik,ik->i", own @ (facing.T @ facing), own), _CANDIDATES)[:_CANDIDATES]

    left = np.hstack([vectors(member, first, other) * (strength(member) / len(members)) for member in members])
    right = np.hstack([vectors(member, second, field) for member in members])
    rows, columns = strongest(left, right), strongest(right, left)
    return first[rows], second[columns], left[rows] @ right[columns].T


def _hashed(
    members: list[Weights], first: np.ndarray, second: np.ndarray, field: int, other: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The candidates are the most used features, as their accumulators show, or else those of largest weight."""
    weights = members[0]

    def most_used(features: np.ndarray) -> np.ndarray:
        features = features[weights.linear[features] != 0]
        return features[np.lexsort((-np.abs(weights.linear[features]), -weights.squares[features, 0]))][
            :_HASHED_CANDIDATES
        ]

    first, second = most_used(first), most_used(second)
    left = poly2.keys_of(weights.factors[first], np.full(len(first), field))
    right = poly2.keys_of(weights.factors[second], np.full(len(second), other))
    return first, second, weights.cross_scale * poly2.pair_weights(weights.shared[0], left[:, None], right)
