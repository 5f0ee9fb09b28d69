"""A model's predictions for labelled rows, from which its metrics and field importance come."""

import dataclasses
from dataclasses import dataclass

import numpy as np
import polars as pl

from factorloom._click.explain.importance import field_importance
from factorloom._click.measures import Measure, measure_of
from factorloom._fm.data.labels import LabelReader, query_codes
from factorloom._fm.data.rows import EncodedRows, Examples, join_examples
from factorloom._fm.data.sources import Source
from factorloom._fm.data.target import guess_label
from factorloom._fm.encoding.profile import Profile
from factorloom._fm.model import FittedModel
from factorloom._runtime.factorize import Interner
from factorloom._runtime.messages import warn
from factorloom._runtime.threads import Workers
from factorloom._tables import Batch, to_text, try_numbers
from factorloom.errors import InputError

_SAMPLE_ROWS = 20_000


@dataclass(frozen=True)
class ScoredRows:
    """The labels and predictions of a file. Its rows were streamed, so only a sample is kept."""

    model: FittedModel
    labels: np.ndarray
    predictions: np.ndarray
    weights: np.ndarray
    sample: Examples
    profile: Profile
    segments: pl.Series | None = None  # Each row's value in the `by` column.
    segment_numbers: pl.Series | None = None  # The same as numbers, with null for any other cell.
    queries: np.ndarray | None = None  # Each row's code, if the model ranks and the file has them.
    exposures: np.ndarray | None = None

    @property
    def measure(self) -> Measure:
        return measure_of(self.model.target)

    @property
    def constant(self) -> np.ndarray:
        """The predictions that know only these rows' mean label, and each row's exposure."""
        target = self.model.target
        if target.is_multiclass:
            totals = np.bincount(self.labels.astype(np.intp), self.weights, target.n_heads)
            return np.tile(totals / totals.sum(), (len(self.labels), 1))
        exposures = np.ones(len(self.labels)) if self.exposures is None else self.exposures
        return exposures * (self.weights @ self.labels) / (self.weights @ exposures)

    def field_importance(self) -> pl.DataFrame:
        return field_importance(self.model, self.sample)


def score_rows(
    model: FittedModel,
    source: Source,
    label: str | None = None,
    by: str | None = None,
    threads: int | None = None,
) -> ScoredRows:
    """Predict every row of a source, and read its label, its weight and its value of `by`."""
    reader = _label_reader(model, source, label)
    segment_columns = [source.require(by)] if by else []
    group = source.find(model.target.group) if model.target.group else None
    offset = model.encoder.offset
    _warn_of_missing_weights(model, source)

    def predict(encoded: tuple[Batch, EncodedRows]) -> tuple[Batch, EncodedRows, np.ndarray]:
        batch, rows = encoded
        return batch, rows, model.predict_rows(rows)

    columns = []
    samples = []
    segments = []
    segment_numbers = []
    queries = []
    exposures = []
    interner = Interner()
    profile = model.profile.within(0)
    with Workers(threads) as workers:
        also = [*reader.columns, *segment_columns, *filter(None, [group])]
        encoded = model.encode(source, also, workers)
        for batch, rows, predictions in workers.stream(predict, encoded):
            labels, weights = reader.read(batch)
            if weights is None:
                weights = np.ones(rows.size)
            columns.append((labels, predictions, weights))
            profile += Profile.of(rows, labels, weights, model.encoder.feature_states)
            # Later batches are sampled more thinly, so the sample grows slowly with the file.
            step = 1 + rows.size * len(columns) // _SAMPLE_ROWS
            samples.append(Examples(rows, labels, weights).take(np.arange(0, rows.size, step)))
            for name in segment_columns:
                cells = batch.cells[name]
                segments.append(to_text(cells, batch.decimal))
                written = cells if cells.dtype == pl.String else segments[-1]
                segment_numbers.append(try_numbers(written, batch.decimal))
            if group:
                queries.append(query_codes(batch, group, interner))
            if offset and offset.is_exposure:
                exposures.append(np.exp(offset.read(batch)))

    if not columns:
        raise InputError(f"{source.name} has no rows")
    labels, predictions, weights = map(np.concatenate, zip(*columns, strict=True))
    if not weights.any():
        raise InputError(f"{source.name}: every row's weight is zero")
    return ScoredRows(
        model=model,
        labels=labels,
        predictions=predictions,
        weights=weights,
        sample=join_examples(samples),
        profile=profile,
        segments=pl.concat(segments) if segments else None,
        segment_numbers=pl.concat(segment_numbers) if segments else None,
        queries=np.concatenate(queries) if queries else None,
        exposures=np.concatenate(exposures) if exposures else None,
    )


def _label_reader(model: FittedModel, source: Source, label: str | None) -> LabelReader:
    """Find the labels: in the named column, the one trained on, or the only unused one."""
    label = label or model.target.label
    used_columns = model.encoder.columns_in(source)
    if source.is_sparse:
        label = "label"
    elif label == "label" and not source.find(label):
        has_one_unused_column = len(source.table.columns) == len(used_columns) + 1
        if has_one_unused_column:
            label = guess_label(source, used_columns)
    return LabelReader(source, dataclasses.replace(model.target, label=label))


def _warn_of_missing_weights(model: FittedModel, source: Source) -> None:
    for column in model.weight_columns:
        if not source.find(column):
            warn(
                f"{source.name} has no column {column!r}, which weighed the training rows, "
                "so each row counts once"
            )
