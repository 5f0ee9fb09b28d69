"""The one pass over the rows: each batch is counted, and kept as provisional codes until the vocabulary is known."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl
from pyspark.sql import DataFrame

from factorloom._fm.data.counting import CellCounter
from factorloom._fm.data.labels import LabelReader
from factorloom._fm.data.outliers import clip_outliers
from factorloom._fm.data.sources import Source
from factorloom._fm.encoding.fields import (
    CategoryField,
    DateField,
    Field,
    FieldFeatures,
    is_scalar_number,
    split_items,
)
from factorloom._fm.encoding.spellings import Spelling
from factorloom._tables import Batch, to_numbers, to_text
from factorloom.spark._batches import FrameSource, partition_number
from factorloom.spark._messages import Message
from factorloom.spark._pilot import Outline


class CodedBatch(NamedTuple):
    labels: np.ndarray  # standardised
    weights: np.ndarray | None
    cells: list[
        FieldFeatures
    ]  # for each field: its features, or if it is counted, rows of its tally
    tallies: dict[int, pl.DataFrame]  # `value`, and its `count`
    strays: int  # labels
    spellings: dict[str, Spelling]


def counted_role(field: Field) -> str | None:
    """The role under which a field's values are counted, if they are."""
    if isinstance(field, CategoryField):
        return None if field.buckets else "category"
    return field.role if is_scalar_number(field) else None


def coded(source: FrameSource, outline: Outline) -> DataFrame:
    """A `CodedBatch` for each batch, under its partition's number."""

    def code(batches: Iterator[Batch]) -> Iterator[Message]:
        for number, batch in enumerate(batches):
            yield Message(partition_number(), number, _coded(batch, outline))

    return source.messages(needed_columns(source, outline), code)


def needed_columns(source: FrameSource, outline: Outline) -> list[str]:
    """The columns of the fields, the label and any weights."""
    features = [field.column for field in outline.fields]
    labels = LabelReader(Source(source.header), outline.target).columns
    return list(dict.fromkeys([*features, *labels]))


def read_labels(batch: Batch, outline: Outline) -> tuple[np.ndarray, np.ndarray | None, int]:
    """The standardised labels, any weights, and how many labels were strays that had to be cut."""
    target = outline.target
    labels, weights = LabelReader(Source(batch.table), target).read(batch)
    usual = labels if target.is_classification else clip_outliers(labels, *outline.label_range)
    return target.standardise(usual), weights, int(np.sum(usual != labels))


def _coded(batch: Batch, outline: Outline) -> CodedBatch:
    labels, weights, strays = read_labels(batch, outline)
    repeats = np.ones(len(labels)) if weights is None else np.maximum(weights > 0, weights.round())
    cells, tallies = [], {}
    spellings = {column: Spelling(batch.decimal) for column in outline.spellings}
    for at, field in enumerate(outline.fields):
        if (
            isinstance(field, DateField) and field.part == "weekday"
        ):  # Every date column has this field.
            spellings[field.column].note_dates(batch.cells.get_column(field.column))
        if not counted_role(field):
            cells.append(field.encode_column(batch, field.column))
            continue
        separator, tally = getattr(field, "separator", None), CellCounter(field.column)
        items, owners = split_items(batch, field.column, separator) if separator else (batch, None)
        codes = tally.add(items, repeats if owners is None else repeats[owners])
        cells.append(
            FieldFeatures(codes.astype(np.min_scalar_type(len(tally.counts.totals))), owners)
        )
        if isinstance(field, CategoryField):
            values = to_text(tally.values().cells.to_series(), batch.decimal)
            spellings[field.column].note_categories(tally.values(), separator)
            if separator:
                spellings[field.column].note_lists(batch, field.column, separator)
        else:
            values = pl.Series(to_numbers(tally.values(), field.column) + 0.0, nan_to_null=True)
        tallies[at] = pl.DataFrame({"value": values, "count": tally.counts.totals})
    return CodedBatch(labels, weights, cells, tallies, strays, spellings)
