"""The one pass over the raw rows, which counts each batch's values.

The vocabulary is not known until all the counts are in. Until then, a batch is kept with each cell
coded as a row number in the batch's own table of counts.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl
from pyspark.sql import DataFrame

from factorloom._fm.data.counting import CellCounter
from factorloom._fm.data.labels import LabelReader
from factorloom._fm.data.outliers import clip_outliers
from factorloom._fm.data.rows import NO_OFFSETS
from factorloom._fm.data.sources import Source
from factorloom._fm.encoding.fields import (
    CategoryField,
    DateField,
    Field,
    FieldFeatures,
    WordField,
    is_scalar_number,
    split_items,
)
from factorloom._fm.encoding.spellings import Spelling
from factorloom._tables import Batch, to_numbers
from factorloom.spark._batches import FrameSource, partition_number
from factorloom.spark._packets import Packet
from factorloom.spark._pilot import Outline


class CodedBatch(NamedTuple):
    labels: np.ndarray  # standardised
    weights: np.ndarray | None
    offsets: np.ndarray
    n_clipped_labels: int
    # For each field, its features. A counted field has row numbers in its `counts` instead.
    cells: list[FieldFeatures]
    counts: dict[int, pl.DataFrame]  # `value` and `count`, by the field's number
    spellings: dict[str, Spelling]


def counted_role(field: Field) -> str | None:
    """Return the role under which a field's values are counted, or None if they are not."""
    if isinstance(field, CategoryField):
        return None if field.buckets else "category"
    return field.role if is_scalar_number(field) else None


def code_batches(source: FrameSource, outline: Outline) -> DataFrame:
    """Return a packet with a `CodedBatch` for each batch. Its key is the partition's number."""

    def code_partition(batches: Iterator[Batch]) -> Iterator[Packet]:
        for number, batch in enumerate(batches):
            yield Packet(partition_number(), number, _code_batch(batch, outline))

    return source.map_batches(needed_columns(source, outline), code_partition)


def needed_columns(source: FrameSource, outline: Outline) -> list[str]:
    """Return the columns of the fields, the label, and any weights or exposure."""
    features = [field.column for field in outline.fields]
    exposure = [outline.offset.column] if outline.offset else []
    labels = LabelReader(Source(source.header), outline.target).columns
    return list(dict.fromkeys([*features, *labels, *exposure]))


def read_labels(batch: Batch, outline: Outline) -> tuple[np.ndarray, np.ndarray | None, int]:
    """Return the standardised labels, any weights, and the number of outliers that were clipped."""
    target = outline.target
    labels, weights = LabelReader(Source(batch.table), target).read(batch)
    clipped = clip_outliers(labels, *outline.label_range) if target.is_standardised else labels
    return target.standardise(clipped), weights, int(np.sum(clipped != labels))


def _code_batch(batch: Batch, outline: Outline) -> CodedBatch:
    labels, weights, n_clipped = read_labels(batch, outline)
    # A row counts as often as its weight says, and at least once unless its weight is 0.
    repeats = np.ones(len(labels)) if weights is None else np.maximum(weights > 0, weights.round())
    spellings = {column: Spelling(batch.decimal) for column in outline.spellings}
    cells = []
    counts = {}
    for number, field in enumerate(outline.fields):
        # A date column has several fields, of which exactly one is the weekday.
        if isinstance(field, DateField) and field.part == "weekday":
            spellings[field.column].note_dates(batch.cells.get_column(field.column))
        if counted_role(field):
            codes, counts[number] = _count_values(batch, field, repeats, spellings)
            cells.append(codes)
        else:
            cells.append(field.encode_column(batch, field.column))
    offsets = outline.offset.encode(batch) if outline.offset else NO_OFFSETS
    return CodedBatch(labels, weights, offsets, n_clipped, cells, counts, spellings)


def _count_values(
    batch: Batch, field: Field, repeats: np.ndarray, spellings: dict[str, Spelling]
) -> tuple[FieldFeatures, pl.DataFrame]:
    """Return a field's cells as codes, and the table of counts that they refer to.

    The spellings of any categories are added to `spellings`.
    """
    column = field.column
    separator = getattr(field, "separator", None)
    counter = CellCounter(column)
    if separator:
        items, item_rows = split_items(batch, column, separator)
        codes = counter.add(items, repeats[item_rows])
    else:
        item_rows = None
        codes = counter.add(batch, repeats)

    distinct = counter.values()
    if isinstance(field, CategoryField):
        values = field.normalised(distinct.cells.to_series(), batch.decimal)
        if not isinstance(field, WordField):
            spellings[column].note_categories(distinct, separator)
            if separator:
                spellings[column].note_lists(batch, column, separator)
    else:
        # Adding zero turns -0.0 into 0.0, so that the two are counted together.
        values = pl.Series(to_numbers(distinct, column) + 0.0, nan_to_null=True)
    totals = counter.counts.totals
    small_codes = codes.astype(np.min_scalar_type(len(totals)))
    return FieldFeatures(small_codes, item_rows), pl.DataFrame({"value": values, "count": totals})
