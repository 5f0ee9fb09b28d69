"""Several click models on the same rows, each against the first, with paired 95% intervals."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from factorloom._click.scoring import ScoredRows
from factorloom.errors import InputError
from factorloom.evaluation._clicks.figures import NDCG, click_figures, ndcg_by_query
from factorloom.evaluation._clicks.segments import Z_95, in_order_of_size
from factorloom.evaluation._scores import Figures

_OTHER_METRICS = ("auc", "accuracy")
_MIN_ROWS_FOR_VERDICT = 30  # With fewer, a normal interval cannot be trusted.


def comparison_figures(scored_by_name: Mapping[str, ScoredRows]) -> Figures:
    """A `difference` is a model's figure less the first model's."""
    (first_name, first), *others = scored_by_name.items()
    for name, scored in others:
        _require_same_task(first, scored, f"{first_name} and {name}")
    key = first.measure.key
    figures: Figures = {"rows": len(first.labels), "measure": key, "against": first_name}

    one_segment = np.zeros(len(first.labels), np.intp)
    figures["models"] = []
    for name, scored in scored_by_name.items():
        own = click_figures(scored)
        metrics = {metric: own[metric] for metric in _OTHER_METRICS if metric in own}
        losses = _paired_losses(scored, first, one_segment).drop("rows").row(0, named=True)
        figures["models"].append({"model": name} | losses | metrics)
    if all(scored.queries is not None for scored in scored_by_name.values()):
        figures["ranking"] = [
            {"model": name} | _paired_ndcg(scored, first) for name, scored in scored_by_name.items()
        ]
    if first.segments is not None:
        figures["by"] = first.segments.name
        figures["segments"] = _segment_figures(scored_by_name, first, first.segments)
    return figures


def _require_same_task(first: ScoredRows, other: ScoredRows, names: str) -> None:
    """Labels that were read alike show that the models have the same classes and positive class."""
    if first.measure != other.measure:
        raise InputError(
            f"{names} cannot be compared: one is judged by {first.measure.name} for its labels, "
            f"and the other by {other.measure.name} for its own"
        )
    if not np.array_equal(first.labels, other.labels):
        raise InputError(f"{names} cannot be compared: they predict other labels or classes")
    if not np.array_equal(first.weights, other.weights):
        raise InputError(f"{names} cannot be compared: they weigh the rows differently")


def _segment_figures(
    scored_by_name: Mapping[str, ScoredRows], first: ScoredRows, segments: pl.Series
) -> list[Figures]:
    ranks = segments.rank("dense").fill_null(0).to_numpy()
    _, first_rows, groups = np.unique(ranks, return_index=True, return_inverse=True)
    tables = [
        _paired_losses(scored, first, groups).select(
            segments.gather(first_rows).alias("segment"), pl.lit(name).alias("model"), pl.all()
        )
        for name, scored in scored_by_name.items()
    ]
    return in_order_of_size(pl.concat(tables).sort("segment", maintain_order=True)).to_dicts()


def _paired_losses(scored: ScoredRows, first: ScoredRows, groups: np.ndarray) -> pl.DataFrame:
    measure = scored.measure
    own = measure.row_losses(scored.labels, scored.predictions)
    reference = measure.row_losses(first.labels, first.predictions)
    table = _paired(own, reference, scored.weights, groups, is_root=measure.is_root)
    return _with_verdict(table, scored is first, lower_is_better=True).rename(
        {"value": measure.key}
    )


def _paired_ndcg(scored: ScoredRows, first: ScoredRows) -> Figures:
    own = ndcg_by_query(scored)
    if not own.size:
        return {"queries": 0, NDCG: None}
    table = _paired(own, ndcg_by_query(first), np.ones(len(own)), np.zeros(len(own), np.intp))
    table = _with_verdict(table, scored is first, lower_is_better=False)
    return table.rename({"rows": "queries", "value": NDCG}).row(0, named=True)


def _paired(
    own: np.ndarray,
    reference: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray,
    is_root: bool = False,
) -> pl.DataFrame:
    """Return each group's mean `value`, and its `difference` from the reference's with bounds.

    With `is_root` the figures are square roots of means, and the bounds use the delta method.
    """
    totals = np.bincount(groups, weights)
    totals = np.where(totals > 0, totals, np.nan)
    value, reference_value = (
        np.bincount(groups, weights * one) / totals for one in (own, reference)
    )
    deviations = own - value[groups]
    reference_deviations = reference - reference_value[groups]
    if is_root:
        value, reference_value = np.sqrt(value), np.sqrt(reference_value)
        deviations /= 2 * np.maximum(value, 1e-300)[groups]
        reference_deviations /= 2 * np.maximum(reference_value, 1e-300)[groups]
    difference = value - reference_value
    squares = (weights * (deviations - reference_deviations)) ** 2
    sizes = np.bincount(groups)
    variance = np.bincount(groups, squares) * sizes / np.where(sizes > 1, sizes - 1, np.nan)
    margin = Z_95 * np.sqrt(variance) / totals
    columns = {
        "rows": sizes,
        "value": value,
        "difference": difference,
        "low": difference - margin,
        "high": difference + margin,
    }
    return pl.DataFrame(columns, nan_to_null=True)


def _with_verdict(table: pl.DataFrame, is_first: bool, lower_is_better: bool) -> pl.DataFrame:
    """Say whether each interval lies wholly on one side of 0. The first model has no difference."""
    if is_first:
        nothing = dict.fromkeys(("difference", "low", "high"), pl.lit(None, pl.Float64))
        return table.with_columns(**nothing, verdict=pl.lit(None, pl.String))
    below, above = ("better", "worse") if lower_is_better else ("worse", "better")
    verdict = (
        pl.when(pl.col("rows") < _MIN_ROWS_FOR_VERDICT)
        .then(pl.lit("too few rows"))
        .when(pl.col("high") < 0)
        .then(pl.lit(below))
        .when(pl.col("low") > 0)
        .then(pl.lit(above))
        .otherwise(pl.lit("within noise"))
    )
    return table.with_columns(verdict=verdict)
