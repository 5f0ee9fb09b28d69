"""What is ordinary in a log, as the first rows of its fit show."""

import math
import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from factorloom._fm.data.sources import Source
from factorloom._fm.encoding.fields import CategoryField, NumberField
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.model import FittedModel
from factorloom._fm.training_record import LogHabits
from factorloom._tables import Batch
from factorloom._tables.table import name_words

_MOST_ROWS = 20_000
_MOST_CHANGES = 0.005  # From one row to the next, in a column that only time changes.
_LEAST_RECURRENCE = 0.2  # How often a value recurs far away, against how often it does nearby.

_MOST_COVERAGE = 0.7
_LEAST_BATCHES_LIVED = 3

_QUALIFIER = re.compile(
    "at|bin|bucket|code|cos|hash|id|idx|index|key|local|ms|name|no|num|number|part|s|sin|slot|utc|uuid"
)
_CLOCK_WORD = re.compile(
    "date(time)?|day(ofweek)?|dow|ds|dt|holiday|hour(min)?|minute|month|quarter|season"
    "|time(stamp)?|ts|week(day|end)?|year"
)
_PASSING_WORD = re.compile("(auction|basket|cart|impression|order|request|session|visit)(id)?")


def find_habits(model: FittedModel, source: Source) -> LogHabits:
    """Look at the first rows of the fit's table."""
    if not isinstance(model.encoder, TableEncoder):
        return LogHabits()
    columns = model.encoder.columns_in(source)
    label = source.table.find(model.target.label)
    batch = next(source.table.batches([*columns, *filter(None, [label])]))
    cells = batch.cells.head(_MOST_ROWS)
    hashes = {column: cells.get_column(column).hash() for column in columns}
    return LogHabits(
        slow_columns=[column for column in columns if _changes_slowly(hashes[column])],
        passing_columns=[column for column in columns if _never_comes_back(hashes[column])],
        lifetimes=dict(_lifetimes(model, batch)),
        repeated_share=1 - cells.hash_rows().n_unique() / cells.height,
        sampled_rows=cells.height,
    )


def follows_the_clock(column: str, habits: LogHabits) -> bool:
    """Return whether one batch may well hold a single value of this column, or only new ones."""
    return column in habits.slow_columns or bool(_CLOCK_WORD.fullmatch(_head_word(column)))


def has_passing_values(column: str, habits: LogHabits, n_rows: float) -> bool:
    """Return whether few of this column's values last through a batch of so many rows."""
    is_short_lived = habits.lifetimes.get(column, math.inf) < _LEAST_BATCHES_LIVED * n_rows
    is_named_so = bool(_PASSING_WORD.fullmatch(_head_word(column)))
    return is_short_lived or is_named_so or column in habits.passing_columns


def _head_word(column: str) -> str:
    """Return the word that says what a column holds: `hour` in `local_hour_sin`."""
    words = [word for word in name_words(column) if not _QUALIFIER.fullmatch(word)]
    return words[-1] if words else ""


def _lifetimes(model: FittedModel, batch: Batch) -> Iterator[tuple[str, int]]:
    """Ids come and go if the early ones cover far less of the whole fit than of the next rows."""
    encoder = model.encoder
    assert isinstance(encoder, TableEncoder)
    n_rows = min(batch.cells.height, _MOST_ROWS)
    if (model.training.rows or 0) <= n_rows:
        return
    batch = batch.filter(np.arange(batch.cells.height) < n_rows)
    n_early = n_rows * 3 // 4
    all_counts = model.members[0].counts
    for index, field in encoder.column_fields.items():
        if field.is_multi_valued or not isinstance(field, CategoryField | NumberField):
            continue
        (column,) = batch.table.require([field.column])
        features = field.encode_column(batch, column).features
        is_early = np.bincount(features[:n_early], minlength=field.size) > 0
        counts = all_counts[encoder.field_starts[index] :][: field.size]
        covered = counts[is_early].sum()
        if covered < _MOST_COVERAGE * is_early[features[n_early:]].mean() * counts.sum():
            yield field.column, int(covered)


def _changes_slowly(values: pl.Series) -> bool:
    return (values != values.shift()).sum() < _MOST_CHANGES * len(values)


def _never_comes_back(values: pl.Series) -> bool:
    first = values.head(len(values) // 4)
    last = values.tail(len(values) // 4)
    n_repeats = len(last) - last.n_unique()
    return last.is_in(first.implode()).sum() <= _LEAST_RECURRENCE * n_repeats
