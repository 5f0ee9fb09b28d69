"""Revising what a model decided from its first few rows.

A first batch may be too small to show the mean and scale of the labels, the role of a column, or
good bins for its numbers. Until a model has seen `WARM_UP_ROWS` rows, each batch revises them. The
columns that are still being revised are the `open_columns` of its backlog.
"""

import dataclasses
import math
from collections import Counter

import numpy as np

from factorloom._click.online.changing_fields import infer_fields, replace_fields
from factorloom._fm.data.outliers import LabelStatistics, LabelSummary, max_outliers
from factorloom._fm.data.sources import Source
from factorloom._fm.data.target import Target, clip_to_known_range
from factorloom._fm.encoding.backlog import WARM_UP_ROWS, Backlog, hash_values
from factorloom._fm.encoding.fields import (
    COARSE,
    Binning,
    CategoryField,
    CombinationField,
    Field,
    NumberField,
    is_scalar_number,
)
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.losses import get_link
from factorloom._fm.model import FittedModel
from factorloom._fm.models.weights import Weights
from factorloom._fm.params import ClickColumns
from factorloom._fm.training_data import default_min_count
from factorloom._tables import Batch, to_text, try_numbers
from factorloom.errors import InputError

_MAX_OPEN_ROWS = 20_000  # A column that is mostly empty is closed after this many rows.
_MIN_ROWS_TO_DETECT_OUTLIERS = 20


def is_warming_up(model: FittedModel) -> bool:
    return (model.training.rows or 0) < WARM_UP_ROWS or bool(model.backlog.open_columns)


def revise_model(
    model: FittedModel, batch: Batch, labels: np.ndarray, weights: np.ndarray | None
) -> FittedModel:
    """Return a copy of the model that suits all the rows so far, including this batch."""
    n_earlier = model.training.rows or 0
    n_rows = n_earlier + len(labels)
    model = dataclasses.replace(model, backlog=model.backlog.copy())
    has_simple_bias = not (model.encoder.offset or model.target.group or model.target.is_multiclass)
    if n_earlier < WARM_UP_ROWS and has_simple_bias:
        model = _revise_target(model, labels, weights)
    encoder = model.encoder
    if not isinstance(encoder, TableEncoder):
        return model

    record = model.training
    if record.asked and not record.asked.get("min_count") and record.settings["min_count"] == 1:
        min_count = default_min_count(n_rows, encoder.n_fields)
        model.training = record.with_settings({"min_count": min_count})
    fields = _revise_fields(encoder.fields, model, batch, n_rows)
    fields += [CategoryField(column) for column in _no_longer_unique(model.backlog, batch, n_rows)]
    return model if fields == encoder.fields else replace_fields(model, fields)


def _revise_target(
    model: FittedModel, labels: np.ndarray, row_weights: np.ndarray | None
) -> FittedModel:
    """Set the bias or the scale directly: gradient steps would take too long to correct them."""
    target = model.target
    n_earlier = model.training.rows or 0
    is_standardised = get_link(model.link).standardised
    if is_standardised and n_earlier >= _MIN_ROWS_TO_DETECT_OUTLIERS:
        has_outliers = not np.array_equal(clip_to_known_range(labels, target), labels)
        if has_outliers:
            return model

    summary = LabelSummary()
    summary.add(labels, row_weights)
    batch = summary.result()
    n_rows = n_earlier + len(labels)
    batch_share = len(labels) / n_rows
    weights = model.members[0].subset(np.arange(model.encoder.n_features))  # a copy
    if is_standardised:
        revised = _pooled_target(target, batch, batch_share)
        _shrink_scores(weights, min(1.0, target.deviation / revised.deviation))
    else:
        mean = target.mean + batch_share * (batch.mean - target.mean)
        revised = dataclasses.replace(target, mean=mean)
        _shift_bias(weights, target, mean, n_rows)
    return dataclasses.replace(model, members=[weights], target=revised)


def _shift_bias(weights: Weights, target: Target, new_mean: float, n_rows: int) -> None:
    """Move the bias by the change in the rate of positives, or in the mean count."""
    score_of = get_link(target.link).score_of
    top = 1 if target.is_binary else math.inf
    margin = 0.5 / (n_rows + 1)  # So few rows cannot show a rate any nearer to 0 or 1.
    new_score = score_of(min(max(new_mean / target.unit, margin), top - margin))
    old_score = weights.bias[0] if target.mean in (0, top) else score_of(target.mean / target.unit)
    weights.bias[0] += new_score - old_score


def _pooled_target(target: Target, batch: LabelStatistics, batch_share: float) -> Target:
    """Return the target with the mean, deviation and bounds of the old and new labels together."""
    # When all the labels are equal, the stored deviation is a placeholder.
    old_deviation = 0.0 if len(set(target.bounds)) == 1 else target.deviation
    batch_deviation = batch.deviation if batch.high > batch.low else 0.0
    difference = batch.mean - target.mean
    variance = (
        (1 - batch_share) * old_deviation**2
        + batch_share * batch_deviation**2
        + batch_share * (1 - batch_share) * difference**2
    )
    bounds = target.bounds
    if bounds:
        bounds = [min(batch.low, *bounds), max(batch.high, *bounds)]
    mean = target.mean + batch_share * difference
    deviation = float(np.sqrt(variance)) or 1.0
    return dataclasses.replace(target, mean=mean, deviation=deviation, bounds=bounds)


def _shrink_scores(weights: Weights, factor: float) -> None:
    weights.bias[0] *= factor
    weights.linear[:] *= factor
    weights.architecture.shrink(weights, factor)


def _revise_fields(
    fields: list[Field], model: FittedModel, batch: Batch, n_rows: int
) -> list[Field]:
    """Return the fields, with those of the open columns refitted where it is due."""
    revised = list(fields)
    min_count = model.training.settings["min_count"]
    for index, field in enumerate(fields):
        is_open = field.column in model.backlog.open_columns
        if is_open and not isinstance(field, CombinationField):
            refitted = _revise_open_field(field, model.backlog, batch, n_rows, min_count)
            revised[index] = refitted[0]
            revised += refitted[1:]  # A column of dates has several fields.
    return revised


def _revise_open_field(
    field: Field, backlog: Backlog, batch: Batch, n_rows: int, min_count: int
) -> list[Field]:
    """Add the batch's cells to an open column, and return the fields that it should now have.

    The column is refitted when its cells have doubled in number, when they are not all numbers, and
    once more as it is closed.
    """
    counts = Counter(backlog.open_columns[field.column])
    n_before = counts.total()
    cells, has_text = _cells_as_text(field, batch)
    counts.update(cells)
    n_cells = counts.total()
    is_closing = n_cells >= WARM_UP_ROWS or n_rows >= backlog.settled_at + _MAX_OPEN_ROWS
    has_doubled = n_cells.bit_length() > n_before.bit_length()

    fields = [field]
    if cells and (has_doubled or has_text or is_closing):
        stays_numeric = isinstance(field, NumberField) and field.is_decimal and not has_text
        fields = _refit(field, counts, stays_numeric, min_count)
        is_closing = is_closing or not is_scalar_number(fields[0])
    if is_closing:
        del backlog.open_columns[field.column]
    else:
        backlog.open_columns[field.column] = dict(counts)
    return fields


def _cells_as_text(field: Field, batch: Batch) -> tuple[list[str], bool]:
    """Return the column's filled cells, and whether any of them is not a number."""
    column = batch.table.require([field.column])[0]
    cells = batch.cells.get_column(column).head(_MAX_OPEN_ROWS)
    numbers = try_numbers(cells, batch.decimal)
    texts = to_text(cells, batch.decimal)
    if isinstance(field, NumberField):
        texts = to_text(numbers).fill_null(texts)
    return texts.drop_nulls().to_list(), numbers.null_count() > texts.null_count()


def _refit(field: Field, counts: Counter[str], stays_numeric: bool, min_count: int) -> list[Field]:
    source = Source.open({field.column: list(counts.elements())})
    batch = next(source.table.batches())
    declared = ClickColumns(numeric=[field.column]) if stays_numeric else ClickColumns()
    n_bins = len(field.edges) + 1 if isinstance(field, NumberField) else 0
    binning = Binning(max(n_bins, COARSE.bins))  # A column keeps the detail that it has.
    try:
        return infer_fields(batch, [field.column], declared, min_count, binning)
    except InputError:  # A stray word among numbers. Encoding the batch will name its line.
        return [field]


def _no_longer_unique(backlog: Backlog, batch: Batch, n_rows: int) -> list[str]:
    """Return the columns that were left out as unique for each row, but whose values now repeat."""
    repeating = []
    for column in list(backlog.repeats):
        found = batch.table.find(column)
        texts = []
        if found:
            texts = to_text(batch.cells.get_column(found), batch.decimal).drop_nulls().to_list()
        keys = hash_values(column, texts)
        n_unseen = len(set(keys) - backlog.rare.keys())
        backlog.repeats[column] += len(keys) - n_unseen
        if backlog.repeats[column] > max_outliers(n_rows):
            repeating.append(column)
        else:
            backlog.rare.update(dict.fromkeys(keys, 1))
        if column in repeating or not found or n_rows >= WARM_UP_ROWS:
            del backlog.repeats[column]
    return repeating
