"""Field importance: how much the loss rises when a field's values are withheld."""

import dataclasses

import numpy as np
import polars as pl

from factorloom._click.explain.contributions import has_fields, parents_by_field
from factorloom._click.measures import measure_of
from factorloom._fm.data.rows import EncodedRows, Examples, with_context
from factorloom._fm.model import FittedModel
from factorloom.errors import InputError

MAX_FIELDS = 300


def field_importance(
    model: FittedModel, examples: Examples, with_errors: bool = False
) -> pl.DataFrame:
    """Return the fields, the most important first. The labels of `examples` are not standardised.

    A withheld value is replaced by a feature that has the mean weights of its field. The score is
    linear in those weights, so a row gets its mean score over all the field's values. The cells
    and statistics that are made from a field are withheld with it.

    `with_errors` adds the standard `error` of each importance.
    """
    if not has_fields(model) or model.encoder.n_fields > MAX_FIELDS:
        raise InputError(
            f"field importance needs a model with fields, {MAX_FIELDS} of them at most"
        )
    # Work on a copy of the weights that has only these rows' features, and a mean for each field.
    features, renumbered = np.unique(examples.rows.features, return_inverse=True)
    n_fields = model.encoder.n_fields
    members = [member.subset(np.pad(features, (0, n_fields))) for member in model.members]
    smaller = dataclasses.replace(model, members=members)
    rows = examples.rows._replace(features=renumbered.astype(np.uint32))
    token_fields = rows.token_fields()
    for field in range(n_fields):
        values = (token_fields == field) * rows.token_values()
        shares = np.bincount(renumbered, values, len(features)) / rows.size
        for member in members:
            member.table[len(features) + field] = shares @ member.table[: len(features)]

    measure = measure_of(model.target)
    shares_of_rows = examples.row_weights() / examples.row_weights().sum(dtype=np.float64)

    def losses_without(withheld: list[int]) -> np.ndarray:
        kept = rows.keep_tokens(~np.isin(token_fields, withheld))
        for field in withheld:
            kept = _add_feature(kept, len(features) + field, field)
        return measure.row_losses(examples.labels, smaller.predict_rows(kept))

    def mean_loss(row_losses: np.ndarray) -> float:
        mean = float(shares_of_rows @ row_losses)
        return mean**0.5 if measure.is_root else mean

    parents = parents_by_field(model)
    full_losses = losses_without([])
    full_loss = mean_loss(full_losses)
    records = []
    for field in (field for field in model.encoder.column_order if field not in parents):
        losses = losses_without([field, *(child for child in parents if field in parents[child])])
        loss = mean_loss(losses)
        rises = losses - full_losses
        error = np.linalg.norm(shares_of_rows * (rises - shares_of_rows @ rises))
        if measure.is_root:  # The difference of two roots is that of their squares over their sum.
            error /= max(loss + full_loss, 1e-300)
        records.append((model.encoder.field_names[field], loss - full_loss, loss, error))
    table = pl.DataFrame(records, ["field", "importance", "loss_without", "error"], orient="row")
    table = table if with_errors else table.drop("error")
    return table.sort("importance", descending=True, maintain_order=True)


def _add_feature(rows: EncodedRows, feature: int, field: int) -> EncodedRows:
    token = EncodedRows(
        starts=np.arange(2),
        features=np.array([feature], np.uint32),
        fields=np.array([field], np.uint16),
    )
    return with_context(token, rows)._replace(scales=rows.scales, offsets=rows.offsets)
