"""A stream of `partial_fit` calls.

Learning a batch has a fixed cost, which would dominate for a few rows. So a small batch is checked
at once, and then waits to be learned together with the next ones. A batch that might be refused, or
might cause a warning, never waits.
"""

import functools
import math
import os
import threading
import weakref

import numpy as np
import polars as pl

from factorloom._click.online.batches import learn_in_place
from factorloom._click.online.learner import Learner
from factorloom._click.online.warm_up import is_warming_up
from factorloom._fm.data.labels import LabelReader
from factorloom._fm.data.sources import Source
from factorloom._fm.encoding.fields import CategoryField, Field, NumberField
from factorloom._fm.encoding.profile import EMPTY
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.model import FittedModel
from factorloom._tables import Batch
from factorloom._tables.table import Origin

MAX_SMALL_BATCH = 1000
_MAX_PENDING_ROWS = 10_000
# A batch is unusual if its mean label, or a column's share of nulls, is this far from the history.
_MAX_STANDARD_ERRORS = 3.5
_NULL_SHARE_MARGIN = 0.1

_streams: "weakref.WeakSet[Stream]" = weakref.WeakSet()


class Stream:
    """A learner, and the small batches that are waiting for it."""

    def __init__(self, learner: Learner, seed: int) -> None:
        self.learner = learner
        self.seed = seed
        self._pending: list[pl.DataFrame] = []
        self._pending_rows = 0
        self._checker: _BatchChecker | None = None
        self._lock = threading.RLock()
        _streams.add(self)

    def learn(self, source: Source) -> bool:
        """Learn these rows now. Returns False if they cannot be learned in place."""
        with self._lock:
            self.flush()
            return self._learn(source)

    def defer(self, frame: pl.DataFrame) -> bool:
        """Keep a small, ordinary batch for later. Returns False if it must be learned now."""
        if not 0 < frame.height <= MAX_SMALL_BATCH:
            return False
        if self.learner.settings.strict or is_warming_up(self.learner.start):
            return False
        if not (self._checker and self._checker.dtypes == frame.dtypes):
            self.flush()
            self._checker = _BatchChecker(self.learner, frame)
        if not self._checker.is_ordinary(frame):
            return False
        with self._lock:
            # Gathering the rows copies them, so the caller may reuse its arrays.
            self._pending.append(frame[_row_indices(frame.height)])
            self._pending_rows += frame.height
            if self._pending_rows >= _MAX_PENDING_ROWS:
                self.flush()
        return True

    def flush(self) -> None:
        """Learn the batches that are waiting."""
        with self._lock:
            self._learn_together(self._take_pending())

    def last_batch_loss(self) -> float | None:
        """Return the loss on the latest batch, before the model learned it."""
        with self._lock:
            pending = self._take_pending()
            self._learn_together(pending[:-1])
            self._learn_together(pending[-1:])
            summary = self.learner.record.last_batch
        return summary.batch_loss if summary else None

    def model(self) -> FittedModel:
        with self._lock:
            self.flush()
            return self.learner.model()

    def _take_pending(self) -> list[pl.DataFrame]:
        pending = self._pending
        self._pending = []
        self._pending_rows = 0
        return pending

    def _learn_together(self, frames: list[pl.DataFrame]) -> None:
        if frames:
            self._learn(Source.open(pl.concat(frames, rechunk=True)))
            self._checker = None  # The history that it compares with has changed.

    def _learn(self, source: Source) -> bool:
        update = learn_in_place(self.learner, source, self.seed)
        if update:
            self.learner = update.learner
        return update is not None


class _BatchChecker:
    """A quick check of batches that have the same columns and types as `example`."""

    def __init__(self, learner: Learner, example: pl.DataFrame) -> None:
        source = Source.open(example)
        encoder = learner.start.encoder
        assert isinstance(encoder, TableEncoder)
        self.dtypes = example.dtypes
        self._table = source.table
        self._offset = encoder.offset
        self._label_reader = LabelReader(source, learner.target)
        history = learner.guard.history
        self._label_mean, self._label_deviation = _label_moments(learner, history.mean_label)

        self._fields_to_check: dict[str, Field] = {}  # One field is enough to check a column.
        self._max_null_shares = np.full(example.width, np.inf)
        schema = example.schema
        for index, field in encoder.column_fields.items():
            column = source.require(field.column)
            if not _accepts_any_cell(field, schema[column]):
                self._fields_to_check.setdefault(column, field)
            if index < len(history.cells):
                null_share = history.cells[index, EMPTY] / max(history.cells[index].sum(), 1)
                position = example.get_column_index(column)
                self._max_null_shares[position] = null_share + _NULL_SHARE_MARGIN

    def is_ordinary(self, frame: pl.DataFrame) -> bool:
        """Return whether the batch is like the earlier rows. An invalid cell is refused here."""
        n_rows = frame.height
        batch = Batch(frame, Origin(self._table.name, "row", range(n_rows)), self._table)
        labels, weights = self._label_reader.read(batch)
        for column, field in self._fields_to_check.items():
            field.encode_column(batch, column)
        if self._offset:
            self._offset.read(batch)

        if weights is not None and not weights.any():
            return False
        standard_error = self._label_deviation / math.sqrt(n_rows)
        if abs(labels.sum() / n_rows - self._label_mean) > _MAX_STANDARD_ERRORS * standard_error:
            return False
        null_counts = frame.null_count().row(0)
        if not any(null_counts):
            return True
        chance = _MAX_STANDARD_ERRORS * math.sqrt(n_rows) / 2  # A count varies by √n / 2 at most.
        return bool((null_counts <= self._max_null_shares * n_rows + chance).all())


def _label_moments(learner: Learner, mean: float) -> tuple[float, float]:
    """Return the mean and the standard deviation that new labels are expected to have."""
    if learner.target.is_multiclass:  # Their numbers have no usual mean.
        return mean, math.inf
    if not learner.target.is_classification:
        return mean, learner.target.deviation
    sampled_rate = learner.settings.sampled_rate or 1
    rate_in_log = mean / (mean + sampled_rate * (1 - mean))
    return rate_in_log, math.sqrt(max(rate_in_log * (1 - rate_in_log), 0))


def _accepts_any_cell(field: Field, dtype: pl.DataType) -> bool:
    if isinstance(field, CategoryField):
        return not field.separator
    return isinstance(field, NumberField) and dtype.is_integer()


@functools.lru_cache(8)
def _row_indices(n_rows: int) -> pl.Series:
    return pl.Series(np.arange(n_rows, dtype=np.uint32))


def _flush_all() -> None:
    for stream in list(_streams):
        stream.flush()


if hasattr(os, "register_at_fork"):  # A forked child cannot use Polars, so it could not flush.
    os.register_at_fork(before=_flush_all)
