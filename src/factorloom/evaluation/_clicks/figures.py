"""The figures that `evaluate` gives for a click model."""

import numpy as np
import polars as pl

from factorloom._click.scoring import ScoredRows
from factorloom._metrics.clicks import auc, group_aucs, normalised_entropy, query_ndcgs
from factorloom.evaluation._clicks.segments import in_order_of_size, outcomes_of
from factorloom.evaluation._scores import Figures

NDCG = "ndcg@10"


def click_figures(scored: ScoredRows) -> Figures:
    """The metrics over all rows, any drift from the training rows, and each segment's metrics."""
    target = scored.model.target
    measure = scored.measure
    columns = (scored.labels, scored.predictions, scored.weights)
    figures: Figures = {"rows": len(scored.labels), measure.key: measure.of(*columns)}
    if target.is_binary:
        figures["auc"] = auc(*columns)
        figures["normalised_entropy"] = normalised_entropy(*columns)
    elif not target.is_standardised and not target.group:
        constant_loss = measure.of(scored.labels, scored.constant, scored.weights)
        ratio = figures[measure.key] / constant_loss if constant_loss > 1e-12 else None
        figures["normalised_entropy" if target.is_multiclass else "normalised_deviance"] = ratio
    if scored.queries is not None:
        ndcgs = ndcg_by_query(scored)
        figures["queries"] = len(ndcgs)
        figures[NDCG] = float(ndcgs.mean()) if ndcgs.size else None
    outcomes = outcomes_of(target, scored.labels, scored.predictions)
    figures[outcomes.observed_key] = float(np.average(outcomes.observed, weights=scored.weights))
    figures[outcomes.expected_key] = float(np.average(outcomes.expected, weights=scored.weights))
    if target.is_multiclass:
        figures["classes"] = _class_figures(scored)

    drift = _drift(scored)
    if drift:
        figures["drift"] = drift
    if scored.segments is not None:
        figures |= _segment_figures(scored, scored.segments)
    return figures


def ndcg_by_query(scored: ScoredRows) -> np.ndarray:
    """NDCG@10 of each query that has a relevant row."""
    assert scored.queries is not None
    ndcgs = query_ndcgs(scored.labels, scored.predictions, scored.queries.astype(np.intp), 10)
    return ndcgs[~np.isnan(ndcgs)]


def confusion_matrix(scored: ScoredRows) -> np.ndarray:
    """The weight of the rows, as their class × the likeliest class."""
    n_classes = scored.model.target.n_heads
    cells = scored.labels.astype(np.intp) * n_classes + scored.predictions.argmax(axis=1)
    return np.bincount(cells, scored.weights, n_classes**2).reshape(n_classes, n_classes)


def _class_figures(scored: ScoredRows) -> list[Figures]:
    confusion = confusion_matrix(scored)

    def share_right(totals: np.ndarray) -> np.ndarray:
        return confusion.diagonal() / np.where(totals > 0, totals, np.nan)

    columns = {
        "class": scored.model.target.classes,
        "rows": np.bincount(scored.labels.astype(np.intp), minlength=len(confusion)),
        "precision": share_right(confusion.sum(axis=0)),
        "recall": share_right(confusion.sum(axis=1)),
    }
    return pl.DataFrame(columns, nan_to_null=True).to_dicts()


def _drift(scored: ScoredRows) -> list[Figures]:
    """The ways in which these rows are far from those that the model was trained on."""
    model = scored.model
    columns = [field.column for field in getattr(model.encoder, "fields", ())]
    return [
        drift._asdict() for drift in model.profile.drifts(scored.profile, model.target, columns)
    ]


def _segment_figures(scored: ScoredRows, segments: pl.Series) -> Figures:
    """Each segment's metrics, and a classifier's grouped AUC."""
    ranks = segments.rank("dense").fill_null(0).to_numpy()
    _, first_rows, group = np.unique(ranks, return_index=True, return_inverse=True)
    group_weights = np.bincount(group, scored.weights)

    def group_means(values: np.ndarray) -> np.ndarray:
        sums = np.bincount(group, scored.weights * values)
        return sums / np.where(group_weights > 0, group_weights, np.nan)

    target = scored.model.target
    outcomes = outcomes_of(target, scored.labels, scored.predictions)
    observed = group_means(outcomes.observed)
    expected = group_means(outcomes.expected)
    measure = scored.measure
    losses = group_means(measure.row_losses(scored.labels, scored.predictions))
    columns = {
        "segment": segments.gather(first_rows),
        "rows": np.bincount(group),
        outcomes.observed_key: observed,
        outcomes.expected_key: expected,
        "calibration": expected / np.where(observed != 0, observed, np.nan),
        measure.key: np.sqrt(losses) if measure.is_root else losses,
    }
    figures: Figures = {"by": segments.name}
    if target.is_binary:
        aucs = group_aucs(scored.labels, scored.predictions, scored.weights, group)
        columns["auc"] = aucs
        figures["grouped_auc"] = _grouped_auc(aucs, group_weights)

    table = pl.DataFrame(columns, nan_to_null=True)
    figures["segments"] = in_order_of_size(table).to_dicts()
    return figures


def _grouped_auc(aucs: np.ndarray, weights: np.ndarray) -> float | None:
    """The weighted mean AUC of the segments that have both classes."""
    has_auc = ~np.isnan(aucs)
    if not has_auc.any():
        return None
    return float(np.average(aucs[has_auc], weights=weights[has_auc]))
