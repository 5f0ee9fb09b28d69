"""How much a model needs each field: the rise in its loss when the field's value is withheld."""

import numpy as np
import polars as pl

from factorloom._click.explain.contributions import has_fields
from factorloom._fm.data.rows import EncodedRows, Examples, with_context
from factorloom._fm.model import FittedModel
from factorloom._fm.models.weights import Weights
from factorloom._metrics.clicks import log_loss, rmse
from factorloom.errors import InputError

MOST_FIELDS = 300


def field_importance(model: FittedModel, examples: Examples) -> pl.DataFrame:
    """The fields, the most needed first. `examples` have their labels as given.

    A withheld value is replaced by the mean of its field's weights over the rows. The score is linear in them, so that
    is the row's mean score over all the values that it might have had.
    """
    if not has_fields(model) or model.encoder.n_fields > MOST_FIELDS:
        raise InputError(
            f"field importance needs a model with fields, {MOST_FIELDS} of them at most"
        )
    features, own = np.unique(examples.rows.features, return_inverse=True)
    rows, fields = (
        examples.rows._replace(features=own.astype(np.uint32)),
        examples.rows.token_fields(),
    )
    members = [member.subset(np.append(features, 0)) for member in model.members]
    measure, spare = (
        log_loss if model.target.is_classification else rmse,
        np.array([len(features)], np.uint32),
    )

    def loss(members: list[Weights], rows: EncodedRows) -> float:
        predictions = np.mean([model.outputs(member.score(rows)) for member in members], axis=0)
        return measure(examples.labels, predictions, examples.row_weights())

    losses = []
    for field in model.encoder.column_order:
        shares = (
            np.bincount(own, (fields == field) * rows.token_values(), len(features)) / rows.size
        )
        for member in members:
            member.table[-1] = shares @ member.table[:-1]
        average = EncodedRows(np.arange(2), spare, np.array([field], np.uint16))
        withheld = with_context(average, rows.keep_tokens(fields != field))
        losses.append(loss(members, withheld._replace(scales=rows.scales, offsets=rows.offsets)))
    names, whole = (
        [model.encoder.field_names[field] for field in model.encoder.column_order],
        loss(members, rows),
    )
    table = pl.DataFrame(
        {"field": names, "importance": np.subtract(losses, whole), "loss_without": losses}
    )
    return table.sort("importance", descending=True, maintain_order=True)
