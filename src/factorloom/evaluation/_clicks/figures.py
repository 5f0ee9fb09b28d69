"""The figures that `evaluate` gives for a click model."""

import numpy as np
import polars as pl

from factorloom._click.scoring import ScoredRows
from factorloom._metrics.clicks import (
    auc,
    group_aucs,
    log_loss,
    normalised_entropy,
    rmse,
    row_log_losses,
)
from factorloom.evaluation._scores import Figures


def click_figures(scored: ScoredRows) -> Figures:
    """The metrics over all rows, any drift from the training rows, and each segment's metrics."""
    columns = (scored.labels, scored.predictions, scored.weights)
    figures: Figures = {"rows": len(scored.labels)}
    if scored.model.target.is_classification:
        figures["log_loss"] = log_loss(*columns)
        figures["auc"] = auc(*columns)
        figures["normalised_entropy"] = normalised_entropy(*columns)
    else:
        figures["rmse"] = rmse(*columns)
    figures["mean_label"] = float(np.average(scored.labels, weights=scored.weights))
    figures["mean_prediction"] = float(np.average(scored.predictions, weights=scored.weights))

    drift = _drift(scored)
    if drift:
        figures["drift"] = drift
    if scored.segments is not None:
        figures |= _segment_figures(scored, scored.segments)
    return figures


def _drift(scored: ScoredRows) -> list[Figures]:
    """The ways in which these rows are far from those that the model was trained on."""
    model = scored.model
    columns = [field.column for field in getattr(model.encoder, "fields", ())]
    return [
        drift._asdict() for drift in model.profile.drifts(scored.profile, model.target, columns)
    ]


def _segment_figures(scored: ScoredRows, segments: pl.Series) -> Figures:
    """Each segment's metrics, the largest first, and a classifier's grouped AUC."""
    ranks = segments.rank("dense").fill_null(0).to_numpy()
    _, first_rows, group = np.unique(ranks, return_index=True, return_inverse=True)
    group_weights = np.bincount(group, scored.weights)

    def group_means(values: np.ndarray) -> np.ndarray:
        sums = np.bincount(group, scored.weights * values)
        return sums / np.where(group_weights > 0, group_weights, np.nan)

    mean_labels = group_means(scored.labels)
    mean_predictions = group_means(scored.predictions)
    columns = {
        "segment": segments.gather(first_rows),
        "rows": np.bincount(group),
        "mean_label": mean_labels,
        "mean_prediction": mean_predictions,
        "calibration": mean_predictions / np.where(mean_labels != 0, mean_labels, np.nan),
    }
    figures: Figures = {"by": segments.name}
    if scored.model.target.is_classification:
        aucs = group_aucs(scored.labels, scored.predictions, scored.weights, group)
        columns["log_loss"] = group_means(row_log_losses(scored.labels, scored.predictions))
        columns["auc"] = aucs
        figures["grouped_auc"] = _grouped_auc(aucs, group_weights)
    else:
        columns["rmse"] = np.sqrt(group_means((scored.labels - scored.predictions) ** 2))

    table = pl.DataFrame(columns, nan_to_null=True)
    figures["segments"] = table.sort("rows", descending=True, maintain_order=True).to_dicts()
    return figures


def _grouped_auc(aucs: np.ndarray, weights: np.ndarray) -> float | None:
    """The weighted mean AUC of the segments that have both classes."""
    has_auc = ~np.isnan(aucs)
    if not has_auc.any():
        return None
    return float(np.average(aucs[has_auc], weights=weights[has_auc]))
