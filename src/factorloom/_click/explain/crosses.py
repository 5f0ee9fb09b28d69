"""A model's strongest crosses of two values, found from its weights alone."""

from collections.abc import Iterator
from itertools import combinations_with_replacement

import numpy as np
import polars as pl

from factorloom._click.explain.contributions import contributions, has_fields, score_unit
from factorloom._click.explain.terms import TIMES
from factorloom._fm.data.rows import EncodedRows
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.model import FittedModel
from factorloom._runtime.arrays import starts_of
from factorloom.errors import InputError


def strongest_crosses(model: FittedModel, top: int) -> pl.DataFrame:
    """What the `top` strongest pairs of values add to the score when they meet, each with the value 1."""
    if not isinstance(top, int | np.integer) or top < 1:
        raise InputError(
            f"without rows to explain, top takes a number of crosses from 1 up, not {top!r}"
        )
    if not model.architecture.has_crosses(model.members[0].shape.factors):
        raise InputError(
            "a linear model has no crosses; explain some rows, or list its weights as embeddings"
        )
    require_feature_fields(model)
    left, right, amounts = np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0)
    for first, second, weights in _candidates(model):
        rows, columns = np.nonzero(
            np.abs(weights) > (abs(amounts[-1]) if len(amounts) == top else 0)
        )
        amounts = np.append(amounts, weights[rows, columns])
        kept = np.argsort(-np.abs(amounts), kind="stable")[:top]
        left, right, amounts = (
            np.append(left, first[rows])[kept],
            np.append(right, second[columns])[kept],
            amounts[kept],
        )
    positions = np.argsort(model.encoder.column_order)[model.encoder.feature_fields()]
    left, right = np.where(positions[left] > positions[right], (right, left), (left, right))
    fields = pl.Series(model.encoder.field_names).gather(model.encoder.feature_fields())
    columns_by_name = {
        "cross": feature_names(model, left) + TIMES + feature_names(model, right),
        "contribution": amounts * score_unit(model),
        "field": fields.gather(left),
        "value": model.encoder.labels_of(left),
        "other_field": fields.gather(right),
        "other_value": model.encoder.labels_of(right),
    }
    return pl.DataFrame(columns_by_name)


def require_feature_fields(model: FittedModel) -> None:
    if model.encoder.n_fields > 1 and not model.encoder.feature_fields().any():
        raise InputError(
            "this model does not know which field each feature is in; import it again with `data`"
        )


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


def occurring_crosses(
    model: FittedModel, rows: EncodedRows, top: int, least_rows: int
) -> pl.DataFrame:
    """The strongest crosses among the pairs of values that meet in these rows. Cells of several items are left out."""
    found, size = [], model.encoder.n_features
    for part in contributions(model, rows):
        count, width = part.linear.shape
        cells, features = (
            np.repeat(np.arange(count), part.rows.lengths) * width + part.slots,
            np.full(count * width, -1),
        )
        features[cells] = np.where(
            np.bincount(cells)[cells] == 1, part.rows.features.astype(np.int64), -1
        )
        left, right = np.triu_indices(width, 1)
        first, second = (features.reshape(count, width)[:, side] for side in (left, right))
        both, keys = (
            (first >= 0) & (second >= 0),
            np.minimum(first, second) * size + np.maximum(first, second),
        )
        found.append(
            pl.DataFrame({"key": keys[both], "contribution": part.pairs[:, left, right][both]})
        )
    pairs = pl.concat(found).group_by("key").agg(pl.col("contribution").mean(), rows=pl.len())
    pairs = pairs.filter(pl.col("rows") >= least_rows, pl.col("contribution") != 0)
    pairs = pairs.sort(-pl.col("contribution").abs(), "key").head(top)
    names = [feature_names(model, side) for side in np.divmod(pairs["key"].to_numpy(), size)]
    return pairs.select((names[0] + TIMES + names[1]).alias("cross"), "rows", "contribution")


def feature_names(model: FittedModel, features: np.ndarray) -> pl.Series:
    """As `field=value`."""
    labels, fields = model.encoder.labels_of(features), model.encoder.feature_fields()[features]
    return (
        pl.Series(model.encoder.field_names).gather(fields) + "=" + labels
        if has_fields(model)
        else labels
    )
