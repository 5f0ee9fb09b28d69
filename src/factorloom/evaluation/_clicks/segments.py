"""How a click model does on each segment of some rows, with 95% intervals."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from factorloom._click.explain.names import feature_names
from factorloom._click.scoring import ScoredRows
from factorloom._fm.data.target import Target, is_id_name
from factorloom._fm.encoding.fields import CategoryField, DateField, EmbeddingField, StatisticField
from factorloom._runtime.parameters import check_number
from factorloom._tables import is_missing, name_key, text_of, try_times

Z_95 = 1.96  # the normal quantile of a 95% interval
MISSING_SEGMENT = "(missing)"
_SECONDS_PER_DAY = 86_400
_DEFAULT_BINS = 10
_MAX_UNBINNED_VALUES = 31  # Hours and days of the month keep a segment each.


class Outcomes(NamedTuple):
    """What happened in each row, and what the model expected. Their means should be equal."""

    observed: np.ndarray
    expected: np.ndarray
    observed_key: str = "mean_label"
    expected_key: str = "mean_prediction"


def outcomes_of(target: Target, labels: np.ndarray, predictions: np.ndarray) -> Outcomes:
    """For many classes: whether the likeliest was right, and its probability."""
    if not target.is_multiclass:
        return Outcomes(labels, predictions)
    is_right = (predictions.argmax(axis=1) == labels).astype(np.float64)
    return Outcomes(is_right, predictions.max(axis=1), "accuracy", "confidence")


def with_binned_segments(scored: ScoredRows, bins: int | None) -> ScoredRows:
    """Cut a `by` column of numbers or dates into ranges with about equal numbers of rows.

    Without `bins`, ids and columns of few values stay as they are. With 0, any column does.
    """
    segments, numbers = scored.segments, scored.segment_numbers
    if bins is not None:
        check_number("bins", bins, 0, 1000)
    if segments is None or numbers is None or bins == 0:
        return scored
    name_of: Callable[[float], str | None] = text_of
    if not _covers(numbers, segments):
        numbers = _try_days(scored, segments)
        name_of = _name_of_day
    if not _covers(numbers, segments):
        return scored
    has_few_values = segments.drop_nulls().n_unique() <= _MAX_UNBINNED_VALUES
    if bins is None and (has_few_values or _holds_ids(scored)):
        return scored

    values = numbers.drop_nulls().to_numpy()
    shares = np.linspace(0, 1, (bins or _DEFAULT_BINS) + 1)[1:]
    highs = np.unique(np.quantile(values, shares, method="lower"))
    distinct = np.unique(values)
    lows = distinct[np.append(0, np.searchsorted(distinct, highs[:-1], "right"))]
    names = [
        str(name_of(low)) if low == high else f"{name_of(low)} to {name_of(high)}"
        for low, high in zip(lows.tolist(), highs.tolist(), strict=True)
    ]
    ranges = pl.Series(segments.name, [*names, None], pl.Enum([*names, MISSING_SEGMENT]))
    # A missing number sorts after all the others.
    return dataclasses.replace(scored, segments=ranges.gather(np.searchsorted(highs, numbers)))


def _covers(numbers: pl.Series, cells: pl.Series) -> bool:
    """Whether there is a number for each cell that is filled, and at least one."""
    is_unread = numbers.is_null() & ~is_missing(cells).fill_null(True)
    return bool(numbers.count()) and not is_unread.any()


def _try_days(scored: ScoredRows, cells: pl.Series) -> pl.Series:
    """Return each cell's day since 1970, if the model reads the column as dates."""
    days = np.full(len(cells), np.nan)
    for field in getattr(scored.model.encoder, "fields", ()):
        if isinstance(field, DateField) and name_key(field.column) == name_key(cells.name):
            days = try_times(cells, field.date_order).wall // _SECONDS_PER_DAY
            break
    return pl.Series(days, nan_to_null=True)


def _name_of_day(day: float) -> str:
    return str(np.datetime64(int(day), "D"))


def _holds_ids(scored: ScoredRows) -> bool:
    assert scored.segments is not None
    column = scored.segments.name
    fields = getattr(scored.model.encoder, "fields", ())
    names = [field.column for field in fields if isinstance(field, CategoryField)]
    names.append(scored.model.target.group or "")
    return is_id_name(column) or name_key(column) in map(name_key, names)


def in_order_of_size(table: pl.DataFrame) -> pl.DataFrame:
    """Put the segments with most rows first. Ranges of numbers are put in rising order instead."""
    if table["segment"].dtype == pl.Enum:
        return table.sort("segment", nulls_last=True)
    return table.sort("rows", descending=True, maintain_order=True)


def by_segment(scored: ScoredRows, segments: pl.Series) -> pl.DataFrame:
    """The figures of each distinct value of `segments`, which has one value for each row."""
    rows = _row_figures(scored, scored.labels, scored.predictions, scored.constant, scored.weights)
    rows = rows.with_columns(segment=segments.fill_null(MISSING_SEGMENT))
    return _intervals_for(scored, rows)


def by_feature(scored: ScoredRows) -> pl.DataFrame:
    """The figures of each value of each field, on the sample. A row counts for all its values."""
    model = scored.model
    sample = scored.sample
    constant = scored.constant[:1]
    if scored.exposures is None:
        constant = np.repeat(constant, sample.size, axis=0)
    else:
        constant = constant[0] / scored.exposures[0] * np.exp(sample.rows.offsets)
    predictions = model.predict_rows(sample.rows)
    rows = _row_figures(scored, sample.labels, predictions, constant, sample.row_weights())
    rows = rows[np.repeat(np.arange(sample.size), sample.rows.lengths)]
    rows = rows.with_columns(segment=sample.rows.features)

    fields = enumerate(getattr(model.encoder, "fields", ()))
    no_values = [
        number for number, one in fields if isinstance(one, StatisticField | EmbeddingField)
    ]
    figures = _intervals_for(scored, rows.filter(~np.isin(sample.rows.token_fields(), no_values)))
    return figures.with_columns(segment=feature_names(model, figures["segment"].to_numpy()))


def _row_figures(
    scored: ScoredRows,
    labels: np.ndarray,
    predictions: np.ndarray,
    constant: np.ndarray,
    weights: np.ndarray,
) -> pl.DataFrame:
    outcomes = outcomes_of(scored.model.target, labels, predictions)
    row_losses = scored.measure.row_losses
    return pl.DataFrame(
        {
            "label": outcomes.observed,
            "prediction": outcomes.expected,
            "weight": weights,
            "loss": row_losses(labels, predictions),
            "base_loss": row_losses(labels, constant),
        }
    )


def _intervals_for(scored: ScoredRows, rows: pl.DataFrame) -> pl.DataFrame:
    is_rate = scored.model.target.is_classification
    return segment_intervals(rows, is_rate=is_rate, is_root=scored.measure.is_root)


def segment_intervals(rows: pl.DataFrame, *, is_rate: bool, is_root: bool) -> pl.DataFrame:
    """Average a table of `label`, `prediction`, `loss` and `base_loss` by `weight` and `segment`.

    The result also has each segment's `rows`, and `_low` and `_high` bounds for the label and the
    loss. With `is_root`, the losses are the square roots of their means.
    """
    label_low, label_high = _normal_bounds("label")
    if is_rate:
        label_low, label_high = rate_interval(pl.col("label"), pl.col("effective_size"))
    loss_low, loss_high = _normal_bounds("loss")
    figures = _segment_moments(rows).with_columns(
        label_low=label_low, label_high=label_high, loss_low=loss_low.clip(0), loss_high=loss_high
    )
    if is_root:
        figures = figures.with_columns(pl.col("loss", "base_loss", "loss_low", "loss_high").sqrt())
    return figures.sort("segment")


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
    margin = Z_95 * (pl.col(f"{column}_variance") / (pl.col("effective_size") - 1)).sqrt()
    return pl.col(column) - margin, pl.col(column) + margin


def rate_interval(rate: Any, size: Any) -> tuple[Any, Any]:
    """Wilson's interval, which also holds for a rate of 0. It takes numbers, arrays or columns."""
    shrinkage = 1 + Z_95**2 / size
    centre = (rate + Z_95**2 / 2 / size) / shrinkage
    margin = Z_95 * (rate * (1 - rate) / size + Z_95**2 / 4 / size**2) ** 0.5 / shrinkage
    return centre - margin, centre + margin
