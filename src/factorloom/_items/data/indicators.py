"""Categories, lists and binned numbers as features of 0 or 1, by way of the FM's table encoder."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from factorloom._fm.data.sources import Source
from factorloom._fm.encoding.fields import FIRST, CategoryField, Field, NumberField
from factorloom._fm.encoding.table_builder import TableEncoderBuilder
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.encoding.unknown import UnknownCounts
from factorloom._fm.params import ClickColumns
from factorloom._runtime.messages import warn
from factorloom._runtime.threads import Workers
from factorloom._runtime.wording import Message
from factorloom._tables import Batch, to_numbers, to_text
from factorloom._tables.lists import BRACKETS, split_cells

_MIN_COUNT = 2
_COARSE_BINS = (4, 12)  # A quantity is also cut into these, so that near values share features.
_CELLS_TO_TRY = 200


def learn_encoder(batch: Batch, columns: ClickColumns) -> TableEncoder:
    """Learn the encoder of the columns that are not ignored."""
    word_columns = [column for column, separator in columns.multi.items() if separator == " "]
    batch = _with_lower_case(batch, word_columns)
    builder = TableEncoderBuilder(Source(batch.table), columns, basic=True)
    with Workers(1) as workers:
        builder.add(batch, None, workers)
        builder.finish(workers)
        for column, reason in builder.left_out.items():
            if column not in columns.ignore:
                _warn_of_left_out(batch, column, reason)
        if not builder.count_fields():
            return TableEncoder([])
        fields = list(builder.build_encoder(_MIN_COUNT, workers).fields)

    coarse_fields: list[Field] = []
    for field in fields:
        if isinstance(field, NumberField):
            coarse_fields += _coarse_bins(field, batch)
    return TableEncoder(fields + coarse_fields)


def indicators(
    encoder: TableEncoder, batch: Batch, unknown: UnknownCounts | None = None
) -> csr_array:
    """Return a 1 for each known value. A column that the table lacks gives nothing."""
    shape = (batch.cells.height, encoder.n_features)
    is_present = np.array([bool(batch.table.find(field.column)) for field in encoder.fields], bool)
    if not is_present.any():
        return csr_array(shape, dtype=np.float32)

    batch = _with_lists_split(batch, encoder)
    field_of_feature = encoder.feature_fields()
    if is_present.all():
        rows = encoder.encode(batch, unknown)
        features = rows.features
    else:
        present_fields = [encoder.fields[position] for position in np.flatnonzero(is_present)]
        rows = TableEncoder(present_fields).encode(batch, unknown)
        features = np.flatnonzero(is_present[field_of_feature])[rows.features]

    # The first features of each field stand for missing and unknown values.
    is_known = features - encoder.field_starts[field_of_feature[features]] >= FIRST
    matrix = csr_array((is_known.astype(np.float32), features.astype(np.int32), rows.starts), shape)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix.sign()


def _warn_of_left_out(batch: Batch, column: str, reason: str) -> None:
    warn(
        Message(
            "{table.name}: column {column!r} is {reason}, so it is no feature; "
            "`multi={example}` makes features of its words, and `ignore` leaves it out",
            table=batch.table,
            column=column,
            reason=reason,
            example={column: " "},
        )
    )


def _with_lower_case(batch: Batch, columns: Sequence[str]) -> Batch:
    """Words are learned in lower case. The encoder then matches them in any case."""
    lowered = []
    for column in columns:
        if not batch.cells[column].dtype.is_nested():
            lowered.append(to_text(batch.cells[column]).str.to_lowercase())
    return replace(batch, cells=batch.cells.with_columns(lowered))


def _with_lists_split(batch: Batch, encoder: TableEncoder) -> Batch:
    """Split the lists here, since a later table may separate them in another way than the fit's."""
    lists = []
    for field in encoder.fields:
        if not isinstance(field, CategoryField) or field.separator in (None, " "):
            continue
        column = batch.table.find(field.column)
        if column and batch.cells[column].dtype == pl.String:
            cells = batch.cells[column]
            lists.append(split_cells(cells, _best_separator(field, cells)))
    return replace(batch, cells=batch.cells.with_columns(lists)) if lists else batch


def _best_separator(field: CategoryField, cells: pl.Series) -> str:
    """Return the fit's separator, unless it leaves most values unknown and another does better."""
    sample = cells.drop_nulls()[:_CELLS_TO_TRY]

    def known_share(separator: str) -> float:
        values = to_text(split_cells(sample, separator).explode()).drop_nulls()
        return np.count_nonzero(field.encode_texts(values) >= FIRST) / max(len(values), 1)

    fitted_separator = str(field.separator)
    if sample.is_empty() or known_share(fitted_separator) > 0.5:
        return fitted_separator
    return max([fitted_separator, BRACKETS, "|", ",", ";"], key=known_share)


def _coarse_bins(field: NumberField, batch: Batch) -> list[Field]:
    """Return fields that cut the same column at a few quantiles."""
    numbers = to_numbers(batch, field.column)
    numbers = numbers[~np.isnan(numbers)]
    distinct = np.unique(numbers)
    fields: list[Field] = []
    for n_bins in _COARSE_BINS:
        if 2 * n_bins > min(len(distinct), field.size - FIRST):
            continue
        quantiles = np.quantile(numbers, np.arange(1, n_bins) / n_bins, method="lower")
        last_in_bin = np.unique(np.searchsorted(distinct, quantiles))
        last_in_bin = last_in_bin[last_in_bin < len(distinct) - 1]
        edges = distinct[last_in_bin] / 2 + distinct[last_in_bin + 1] / 2
        fields.append(NumberField(field.column, edges, np.zeros(0)))
    return fields
