"""Measuring a model on labelled rows."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from factorloom._click.explain.contributions import field_interactions, has_fields
from factorloom._click.explain.crosses import feature_names, occurring_crosses
from factorloom._click.explain.importance import MOST_FIELDS, field_importance
from factorloom._click.segments import segment_figures
from factorloom._fm.data.labels import LabelReader
from factorloom._fm.data.rows import EncodedRows, Examples, join_examples
from factorloom._fm.data.sources import Source
from factorloom._fm.data.target import guess_label
from factorloom._fm.encoding.profile import Profile
from factorloom._fm.model import FittedModel
from factorloom._metrics.clicks import (
    auc,
    group_aucs,
    log_loss,
    normalised_entropy,
    rmse,
    row_log_losses,
)
from factorloom._runtime.messages import warn
from factorloom._runtime.threads import Workers
from factorloom._tables import to_text
from factorloom.errors import InputError

_SAMPLE_ROWS, _INTERACTION_ROWS = 20_000, 4000
_LEAST_CROSS_ROWS, _MOST_PAIRS = 10, 10**7


@dataclass(frozen=True)
class ScoredRows:
    """The labels and predictions of a file. The rows themselves were streamed, and only a sample is left."""

    model: FittedModel
    labels: np.ndarray
    predictions: np.ndarray
    weights: np.ndarray
    sample: Examples
    profile: Profile
    segments: pl.Series | None = None  # Each row's value in the `by` column.

    def metrics(self) -> dict[str, Any]:
        scored = self.labels, self.predictions, self.weights
        metrics: dict[str, Any] = {"rows": len(self.labels)}
        if self.model.target.is_classification:
            metrics |= {"log_loss": log_loss(*scored), "auc": auc(*scored)}
            metrics["normalised_entropy"] = normalised_entropy(*scored)
        else:
            metrics["rmse"] = rmse(*scored)
        for name, values in (("mean_label", self.labels), ("mean_prediction", self.predictions)):
            metrics[name] = float(np.average(values, weights=self.weights))
        metrics |= {"drift": drift} if (drift := self.drift()) else {}
        return metrics if self.segments is None else metrics | self._by_segment(self.segments)

    def drift(self) -> list[dict[str, Any]]:
        """What is far from the rows that the model has learned."""
        model = self.model
        columns = [field.column for field in getattr(model.encoder, "fields", ())]
        return [
            found._asdict() for found in model.profile.drifts(self.profile, model.target, columns)
        ]

    @property
    def has_few_fields(self) -> bool:
        return has_fields(self.model) and self.model.encoder.n_fields <= MOST_FIELDS

    def field_interactions(self) -> tuple[list[str], np.ndarray]:
        """The fields, and how much each pair of them moves the sample's scores. There are none if they are too many."""
        if not self.has_few_fields:
            return [], np.zeros((0, 0))
        return list(self.model.encoder.field_names), field_interactions(
            self.model, self._some_rows()
        )

    def crosses(self, top: int) -> tuple[pl.DataFrame, int]:
        """The strongest that occur in a sample of the rows, and its size."""
        some = self._some_rows()
        return occurring_crosses(
            self.model, some, top, min(_LEAST_CROSS_ROWS, max(1, some.size // 50))
        ), some.size

    def by_segment(self) -> pl.DataFrame:
        """The figures of each value of the `by` column."""
        assert self.segments is not None
        names = self.segments.fill_null("(missing)")
        figures = self._figures(
            names.rank("dense").to_numpy() - 1, self.labels, self.predictions, self.weights
        )
        return figures.with_columns(
            names.unique().sort().gather(figures["segment"]).alias("segment")
        )

    def by_value(self) -> pl.DataFrame:
        """The same for each value of each field, in the sample."""
        rows, sample = self.sample.rows, self.sample
        scored = sample.labels, self.model.predict_rows(rows).mean(axis=0), sample.weights
        figures = self._figures(rows.features, *(np.repeat(each, rows.lengths) for each in scored))
        return figures.with_columns(
            feature_names(self.model, figures["segment"].to_numpy()).alias("segment")
        )

    def _figures(self, segments: np.ndarray, *scored: np.ndarray) -> pl.DataFrame:
        constant = float(np.average(self.labels, weights=self.weights))
        return segment_figures(
            segments, scored[0], scored[1], scored[2], constant, self.model.target.is_classification
        )

    def _some_rows(self) -> EncodedRows:
        most = min(
            _INTERACTION_ROWS, 1 + _MOST_PAIRS // int(self.sample.rows.lengths.max(initial=1)) ** 2
        )
        return self.sample.rows.take(
            np.arange(0, self.sample.size, 1 + (self.sample.size - 1) // most)
        )

    def field_importance(self) -> pl.DataFrame:
        return field_importance(self.model, self.sample)

    def _by_segment(self, segments: pl.Series) -> dict[str, Any]:
        """Each segment's figures, the largest first. The grouped AUC weighs those that have both classes."""
        group = segments.rank("dense").fill_null(0).to_numpy()
        _, firsts, group = np.unique(group, return_index=True, return_inverse=True)
        totals = np.bincount(group, self.weights)

        def means(values: np.ndarray) -> np.ndarray:
            return np.bincount(group, self.weights * values) / np.where(totals > 0, totals, np.nan)

        actual, predicted = means(self.labels), means(self.predictions)
        columns = {"segment": segments.gather(firsts), "rows": np.bincount(group)}
        columns |= {"mean_label": actual, "mean_prediction": predicted}
        columns["calibration"] = predicted / np.where(actual != 0, actual, np.nan)
        overall: dict[str, Any] = {"by": segments.name}
        if self.model.target.is_classification:
            aucs = group_aucs(self.labels, self.predictions, self.weights, group)
            columns |= {
                "log_loss": means(row_log_losses(self.labels, self.predictions)),
                "auc": aucs,
            }
            both = ~np.isnan(aucs)
            overall["grouped_auc"] = (
                float(np.average(aucs[both], weights=totals[both])) if both.any() else None
            )
        else:
            columns["rmse"] = np.sqrt(means((self.labels - self.predictions) ** 2))
        table = pl.DataFrame(columns, nan_to_null=True).sort(
            "rows", descending=True, maintain_order=True
        )
        return overall | {"segments": table.to_dicts()}


def score_rows(
    model: FittedModel,
    source: Source,
    label: str | None = None,
    by: str | None = None,
    threads: int | None = None,
) -> ScoredRows:
    reader, by = label_reader(model, source, label), by and source.require(by)
    for column in model.weight_columns:
        if not source.find(column):
            warn(
                f"{source.name} has no column {column!r}, which weighed the training rows, so each row counts once"
            )
    parts, segments, samples, profile = [], [], [], model.profile.within(0)
    with Workers(threads) as workers:
        encoded = model.encode(source, [*reader.columns, *([by] if by else [])], workers)
        for batch, rows, outputs in workers.stream(
            lambda pair: (*pair, model.predict_rows(pair[1])), encoded
        ):
            labels, weights = reader.read(batch)
            parts.append(
                (labels, outputs.mean(axis=0), np.ones(rows.size) if weights is None else weights)
            )
            profile += Profile.of(rows, labels, parts[-1][2], model.encoder.feature_states)
            examples = Examples(rows, labels, parts[-1][2])
            samples.append(
                examples.take(np.arange(0, rows.size, 1 + rows.size * len(parts) // _SAMPLE_ROWS))
            )
            if by:
                segments.append(to_text(batch.cells.get_column(by)))
    if not parts:
        raise InputError(f"{source.name} has no rows")
    labels, predictions, weights = map(np.concatenate, zip(*parts, strict=True))
    if not weights.any():
        raise InputError(f"{source.name}: every row's weight is zero")
    return ScoredRows(
        model,
        labels,
        predictions,
        weights,
        join_examples(samples),
        profile,
        pl.concat(segments) if by else None,
    )


def label_reader(model: FittedModel, source: Source, label: str | None) -> LabelReader:
    """The labels are in the named column, or the one trained on, or else the spare one if it is named like a label."""
    label, used = label or model.target.label, model.encoder.columns_in(source)
    if source.is_sparse:
        label = "label"
    elif label == "label" and not source.find(label) and len(source.table.columns) == len(used) + 1:
        label = guess_label(source, used)
    return LabelReader(source, dataclasses.replace(model.target, label=label))
