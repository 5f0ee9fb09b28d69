"""Field importance: how much the loss rises when a field's values are withheld."""

import numpy as np
import polars as pl

from factorloom._click.explain.contributions import has_fields
from factorloom._fm.data.rows import EncodedRows, Examples, with_context
from factorloom._fm.model import FittedModel
from factorloom._fm.models.weights import Weights
from factorloom._metrics.clicks import log_loss, rmse
from factorloom.errors import InputError

MAX_FIELDS = 300


def field_importance(model: FittedModel, examples: Examples) -> pl.DataFrame:
    """Return the fields, the most important first. The labels of `examples` are not standardised.

    A withheld value is replaced by a feature that has the mean weights of its field. The score is
    linear in those weights, so a row gets its mean score over all the field's values.
    """
    if not has_fields(model) or model.encoder.n_fields > MAX_FIELDS:
        raise InputError(
            f"field importance needs a model with fields, {MAX_FIELDS} of them at most"
        )
    # Work on a copy of the weights that has only these rows' features, and one more for the mean.
    features, renumbered = np.unique(examples.rows.features, return_inverse=True)
    members = [member.subset(np.append(features, 0)) for member in model.members]
    rows = examples.rows._replace(features=renumbered.astype(np.uint32))
    mean_feature = len(features)
    token_fields = rows.token_fields()

    fields = model.encoder.column_order
    losses = []
    for field in fields:
        in_field = token_fields == field
        shares = np.bincount(renumbered, in_field * rows.token_values(), len(features)) / rows.size
        for member in members:
            member.table[mean_feature] = shares @ member.table[:mean_feature]
        withheld = _add_feature(rows.keep_tokens(~in_field), mean_feature, field)
        losses.append(_loss(model, members, examples._replace(rows=withheld)))

    full_loss = _loss(model, members, examples._replace(rows=rows))
    table = pl.DataFrame(
        {
            "field": [model.encoder.field_names[field] for field in fields],
            "importance": np.subtract(losses, full_loss),
            "loss_without": losses,
        }
    )
    return table.sort("importance", descending=True, maintain_order=True)


def _add_feature(rows: EncodedRows, feature: int, field: int) -> EncodedRows:
    token = EncodedRows(
        starts=np.arange(2),
        features=np.array([feature], np.uint32),
        fields=np.array([field], np.uint16),
    )
    return with_context(token, rows)._replace(scales=rows.scales, offsets=rows.offsets)


def _loss(model: FittedModel, members: list[Weights], examples: Examples) -> float:
    outputs = [model.outputs(member.score(examples.rows)) for member in members]
    measure = log_loss if model.target.is_classification else rmse
    return measure(examples.labels, np.mean(outputs, axis=0), examples.row_weights())
