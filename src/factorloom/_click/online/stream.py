"""One `partial_fit` after another. Small batches are checked at once, and learned together a little later."""

import functools
import os
import threading
import weakref
from typing import Any

import numpy as np
import polars as pl

from factorloom._click.online.learner import Learner
from factorloom._click.online.settling import is_unsettled
from factorloom._click.online.updates import updated
from factorloom._fm.data.labels import LabelReader
from factorloom._fm.data.sources import Source
from factorloom._fm.encoding.fields import CategoryField, NumberField
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.model import FittedModel
from factorloom._tables import Batch
from factorloom._tables.table import Origin

SMALL_BATCH, _WAITING_ROWS = 1000, 10_000
_SURPRISE = 3.5  # standard errors in a batch's mean label, beyond which the guard sees it at once
_MORE_EMPTY = 0.1  # the same, for a column's share of nulls

_streams: "weakref.WeakSet[Stream]" = weakref.WeakSet()


class Stream:
    def __init__(self, learner: Learner, seed: int) -> None:
        self.learner, self.seed = learner, seed
        self._waiting, self._rows, self._lock = list[pl.DataFrame](), 0, threading.RLock()
        self._pattern: _Pattern | None = None
        _streams.add(self)

    def learn(self, source: Source) -> bool:
        """False if the rows are not for learning in place, and were not learned."""
        with self._lock:
            self.catch_up()
            learner = updated(self.learner, source, self.seed)
            self.learner = learner or self.learner
        return learner is not None

    def put_off(self, cells: pl.DataFrame) -> bool:
        """Keep a small batch for later, if it is sure to be accepted and looks like the one before."""
        learner = self.learner
        if (
            not 0 < cells.height <= SMALL_BATCH
            or learner.settings.strict
            or is_unsettled(learner.start)
        ):
            return False
        if not (self._pattern and self._pattern.dtypes == cells.dtypes):
            self.catch_up()
            self._pattern = _Pattern(self.learner, cells)
        if not self._pattern.fits(cells):
            return False
        with self._lock:
            self._waiting.append(
                cells[_positions(cells.height)]
            )  # A copy: the caller may reuse its arrays.
            self._rows += cells.height
            if self._rows >= _WAITING_ROWS:
                self.catch_up()
        return True

    def catch_up(self, last_apart: bool = False) -> None:
        with self._lock:
            waiting, self._waiting, self._rows = self._waiting, [], 0
            for frames in filter(None, (waiting[:-1], waiting[-1:]) if last_apart else (waiting,)):
                source = Source.open(pl.concat(frames, rechunk=True))
                self.learner, self._pattern = (
                    updated(self.learner, source, self.seed) or self.learner,
                    None,
                )

    def model(self) -> FittedModel:
        with self._lock:
            self.catch_up()
            return self.learner.model()


class _Pattern:
    """What is needed to check batches whose columns have the same types."""

    def __init__(self, learner: Learner, cells: pl.DataFrame) -> None:
        source, encoder, self._target = Source.open(cells), learner.start.encoder, learner.target
        assert isinstance(encoder, TableEncoder)
        self.dtypes, self._table, self._offset = cells.dtypes, source.table, encoder.offset
        self._labels, history, types = (
            LabelReader(source, learner.target),
            learner.guard.history,
            cells.schema,
        )
        self._refusing: list[
            tuple[Any, str]
        ] = []  # the fields that could refuse a cell: one for each column
        self._nulls = np.full(cells.width, np.inf)
        for number, field in enumerate(encoder.fields):
            column = source.require(field.column)
            safe = (
                not field.separator
                if isinstance(field, CategoryField)
                else isinstance(field, NumberField) and types[column].is_integer()
            )
            if not safe and column not in (name for _, name in self._refusing):
                self._refusing.append((field, column))
            if number < len(history.cells):
                self._nulls[cells.columns.index(column)] = (
                    history.cells[number, -1] / max(history.cells[number].sum(), 1) + _MORE_EMPTY
                )
        self._mean, rate = history.mean_label, learner.settings.sampled_rate or 1
        if self._target.is_classification:
            self._mean /= self._mean + rate * (1 - self._mean)
        self._deviation = (
            np.sqrt(self._mean * (1 - self._mean))
            if self._target.is_classification
            else self._target.deviation
        )

    def fits(self, cells: pl.DataFrame) -> bool:
        """A cell that does not fit its column is refused now."""
        batch = Batch(cells, Origin(self._table.name, "row", range(cells.height)), self._table)
        labels, weights = self._labels.read(batch)
        for field, column in self._refusing:
            field.encode_column(batch, column)
        if self._offset:
            self._offset.read(batch)
        usual = (
            abs(labels.sum() / len(labels) - self._mean) * len(labels) ** 0.5
            <= _SURPRISE * self._deviation
        )
        nulls = cells.null_count().row(0)
        is_filled = (
            not any(nulls)
            or (nulls <= self._nulls * len(labels) + _SURPRISE / 2 * len(labels) ** 0.5).all()
        )
        return bool(usual and (weights is None or weights.any()) and is_filled)


@functools.lru_cache(8)
def _positions(rows: int) -> pl.Series:
    return pl.Series(np.arange(rows, dtype=np.uint32))


def _before_fork() -> None:
    """Polars cannot be used in a forked child."""
    for stream in list(_streams):
        stream.catch_up()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork)
