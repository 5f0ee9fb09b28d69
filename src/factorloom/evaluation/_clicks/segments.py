"""How a click model does on each segment of some rows, with 95% intervals."""

import numpy as np
import polars as pl

from factorloom._click.explain.names import feature_names
from factorloom._click.scoring import ScoredRows
from factorloom._metrics.clicks import row_log_losses

# The normal quantile of a 95% interval.
_Z = 1.96


def by_segment(scored: ScoredRows, segments: pl.Series) -> pl.DataFrame:
    """The figures of each distinct value of `segments`, which has one value for each row."""
    names = segments.fill_null("(missing)")
    rows = pl.DataFrame(
        {
            "segment": names.rank("dense").to_numpy() - 1,
            "label": scored.labels,
            "prediction": scored.predictions,
            "weight": scored.weights,
        }
    )
    figures = _intervals_for(scored, rows)
    return figures.with_columns(segment=names.unique().sort().gather(figures["segment"]))


def by_feature(scored: ScoredRows) -> pl.DataFrame:
    """The figures of each value of each field, on the sample. A row counts for all its values."""
    sample = scored.sample
    predictions = scored.model.predict_rows(sample.rows).mean(axis=0)
    lengths = sample.rows.lengths
    rows = pl.DataFrame(
        {
            "segment": sample.rows.features,
            "label": np.repeat(sample.labels, lengths),
            "prediction": np.repeat(predictions, lengths),
            "weight": np.repeat(sample.row_weights(), lengths),
        }
    )
    figures = _intervals_for(scored, rows)
    return figures.with_columns(segment=feature_names(scored.model, figures["segment"].to_numpy()))


def _intervals_for(scored: ScoredRows, rows: pl.DataFrame) -> pl.DataFrame:
    mean_label = float(np.average(scored.labels, weights=scored.weights))
    is_classification = scored.model.target.is_classification
    return segment_intervals(rows, mean_label, is_classification=is_classification)


def segment_intervals(
    rows: pl.DataFrame, constant: float, *, is_classification: bool
) -> pl.DataFrame:
    """Summarise a table of `segment`, `label`, `prediction` and `weight` by segment.

    The result has each segment's `rows`, mean `label`, mean `prediction` and `loss`, and the
    `base_loss` of always predicting `constant`. The label and the loss have `_low` and `_high`
    bounds. A loss is the log loss for a classifier, and otherwise the RMSE.
    """
    row_losses = row_log_losses if is_classification else _squared_errors
    labels = rows["label"].to_numpy()
    rows = rows.with_columns(
        loss=row_losses(labels, rows["prediction"].to_numpy()),
        base_loss=row_losses(labels, np.full(len(labels), constant)),
    )
    label_low, label_high = (
        _wilson_bounds("label") if is_classification else _normal_bounds("label")
    )
    loss_low, loss_high = _normal_bounds("loss")
    figures = _segment_moments(rows).with_columns(
        label_low=label_low, label_high=label_high, loss_low=loss_low.clip(0), loss_high=loss_high
    )
    if not is_classification:
        figures = figures.with_columns(pl.col("loss", "base_loss", "loss_low", "loss_high").sqrt())
    return figures.sort("segment")


def _squared_errors(labels: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    return (labels - predictions) ** 2


def _segment_moments(rows: pl.DataFrame) -> pl.DataFrame:
    """The weighted means and variances of each segment, and Kish's effective sample size."""
    weight = pl.col("weight")

    def mean(values: pl.Expr) -> pl.Expr:
        return (values * weight).sum() / weight.sum()

    def variance(values: pl.Expr) -> pl.Expr:
        return mean((values - mean(values)) ** 2)

    return (
        rows.filter(weight > 0)
        .group_by("segment")
        .agg(
            label=mean(pl.col("label")),
            prediction=mean(pl.col("prediction")),
            loss=mean(pl.col("loss")),
            base_loss=mean(pl.col("base_loss")),
            label_variance=variance(pl.col("label")),
            loss_variance=variance(pl.col("loss")),
            rows=pl.len(),
            effective_size=weight.sum() ** 2 / (weight**2).sum(),
        )
    )


def _normal_bounds(column: str) -> tuple[pl.Expr, pl.Expr]:
    margin = _Z * (pl.col(f"{column}_variance") / (pl.col("effective_size") - 1)).sqrt()
    return pl.col(column) - margin, pl.col(column) + margin


def _wilson_bounds(column: str) -> tuple[pl.Expr, pl.Expr]:
    """Wilson's interval for a rate, which also holds when the rate is 0."""
    rate = pl.col(column)
    size = pl.col("effective_size")
    shrinkage = 1 + _Z**2 / size
    centre = (rate + _Z**2 / 2 / size) / shrinkage
    margin = _Z * (rate * (1 - rate) / size + _Z**2 / 4 / size**2).sqrt() / shrinkage
    return centre - margin, centre + margin
