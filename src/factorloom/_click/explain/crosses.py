"""Finding a model's strongest crosses, which are the interactions of two values."""

from collections.abc import Iterator
from itertools import combinations_with_replacement

import numpy as np
import polars as pl

from factorloom._click.explain.contributions import Contributions, contributions, score_unit
from factorloom._click.explain.names import (
    cross_names,
    field_names,
    field_positions,
    for_each_class,
    order_pairs,
    require_feature_fields,
)
from factorloom._fm.data.rows import EncodedRows
from factorloom._fm.encoding.fields import Field, NumberField, StatisticField
from factorloom._fm.encoding.sparse_encoder import SparseEncoder
from factorloom._fm.model import FittedModel
from factorloom._runtime.arrays import starts_of
from factorloom.errors import InputError

_NO_FEATURE = -1
_MAX_LISTED_BINS = 20


def strongest_crosses(model: FittedModel, top: int) -> pl.DataFrame:
    """Return the `top` strongest crosses, judged by the model's weights alone.

    A contribution is what the two values add to the score of a row that has them both.
    """
    if not isinstance(top, int | np.integer) or top < 1:
        raise InputError(
            f"without rows to explain, top takes a number of crosses from 1 up, not {top!r}"
        )
    if not model.architecture.has_crosses(model.members[0].shape.factors):
        raise InputError(
            "a linear model has no crosses; explain some rows, or list its weights as embeddings"
        )
    require_feature_fields(model)
    if model.target.is_multiclass:
        frames = for_each_class(model, lambda own: [strongest_crosses(own, top)])
        return pl.concat(frames).sort(-pl.col("contribution").abs(), maintain_order=True).head(top)
    left, right, weights = _top_crosses(model, top)
    feature_positions = field_positions(model)[model.encoder.feature_fields()]
    left, right = order_pairs(left, right, feature_positions)
    return pl.DataFrame(
        {
            "cross": cross_names(model, left, right),
            "contribution": weights * score_unit(model),
            "field": field_names(model, left),
            "value": model.encoder.labels_of(left),
            "other_field": field_names(model, right),
            "other_value": model.encoder.labels_of(right),
        }
    )


def _top_crosses(model: FittedModel, top: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the two features and the weight of each of the strongest crosses, in order."""
    left = np.zeros(0, np.int64)
    right = np.zeros(0, np.int64)
    weights = np.zeros(0)
    for row_features, column_features, matrix in _cross_matrices(model):
        threshold = abs(weights[-1]) if len(weights) == top else 0
        rows, columns = np.nonzero(np.abs(matrix) > threshold)
        weights = np.append(weights, matrix[rows, columns])
        strongest = np.argsort(-np.abs(weights), kind="stable")[:top]
        weights = weights[strongest]
        left = np.append(left, row_features[rows])[strongest]
        right = np.append(right, column_features[columns])[strongest]
    return left, right, weights


def _cross_matrices(model: FittedModel) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For each pair of fields, yield the most promising features of each and their crosses."""
    encoder = model.encoder
    fields = encoder.feature_fields()
    field_starts = starts_of(np.bincount(fields))
    features = np.split(np.argsort(fields, kind="stable"), field_starts[1:-1])
    crosses_itself = encoder.multi_valued
    scales = np.zeros(0)
    if isinstance(encoder, SparseEncoder):
        crosses_itself = crosses_itself & (encoder.n_fields == 1)
        scales = encoder.scales
    else:
        features = [
            own[_worth_listing(field)] for own, field in zip(features, encoder.fields, strict=True)
        ]

    for field, other in combinations_with_replacement(range(len(features)), 2):
        if field == other and not crosses_itself[field]:
            continue
        if not len(features[field]) or not len(features[other]):
            continue
        rows, columns, matrix = model.architecture.crosses(
            model.members, features[field], features[other], field, other
        )
        if scales.size:
            matrix = matrix * np.outer(scales[rows], scales[columns])
        if field == other:  # Count each pair once.
            matrix = matrix * (rows[:, None] < columns)
        yield rows, columns, matrix


def _worth_listing(field: Field) -> np.ndarray:
    """Return a field's features, but of many narrow bins only a few, since neighbours are alike."""
    if isinstance(field, StatisticField):  # Most points of its grid never occur.
        return np.zeros(0, np.intp)
    ordering = field.ordering()
    features = np.arange(field.size)
    if ordering is None or (isinstance(field, NumberField) and not field.is_quantity):
        return features
    step = 1 + len(ordering.features) // _MAX_LISTED_BINS
    return np.append(
        np.setdiff1d(features, ordering.features), ordering.features[step // 2 :: step]
    )


def occurring_crosses(
    model: FittedModel, rows: EncodedRows, top: int, min_rows: int
) -> pl.DataFrame:
    """Return the strongest crosses among those that occur in at least `min_rows` of these rows."""
    n_features = model.encoder.n_features
    occurrences = pl.concat(_occurrences(chunk, n_features) for chunk in contributions(model, rows))
    crosses = (
        occurrences.group_by("key")
        .agg(pl.col("contribution").mean(), rows=pl.len())
        .filter(pl.col("rows") >= min_rows, pl.col("contribution") != 0)
        .sort(-pl.col("contribution").abs(), "key")
        .head(top)
    )
    left, right = np.divmod(crosses["key"].to_numpy(), n_features)
    return crosses.select(cross_names(model, left, right).alias("cross"), "rows", "contribution")


def _occurrences(chunk: Contributions, n_features: int) -> pl.DataFrame:
    """List every pair of features in these rows, with one integer key for the two.

    Cells that hold several items are left out, since their items' terms are summed.
    """
    cells = chunk.token_cells
    is_alone = np.bincount(cells)[cells] == 1
    features = np.full(chunk.linear.shape, _NO_FEATURE)
    features.flat[cells[is_alone]] = chunk.rows.features[is_alone]
    left_slots, right_slots = np.triu_indices(chunk.n_slots, 1)
    lower = np.minimum(features[:, left_slots], features[:, right_slots])
    upper = np.maximum(features[:, left_slots], features[:, right_slots])
    has_both = lower != _NO_FEATURE
    keys = lower * n_features + upper
    amounts = chunk.pairs[:, left_slots, right_slots]
    return pl.DataFrame({"key": keys[has_both], "contribution": amounts[has_both]})
