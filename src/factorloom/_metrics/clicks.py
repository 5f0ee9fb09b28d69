"""Metrics of predicted probabilities and values.

For a classifier, a label is 0, 1, or the share of the row's weight that is positive.
"""

import numpy as np

_MIN_PROBABILITY = 1e-15


def row_log_losses(labels: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    """The log loss of each row. Predictions are clipped, so that it is always finite."""
    clipped = np.clip(predictions.astype(np.float64), _MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
    return -(labels * np.log(clipped) + (1 - labels) * np.log1p(-clipped))


def log_loss(
    labels: np.ndarray, predictions: np.ndarray, weights: np.ndarray | None = None
) -> float:
    return float(np.average(row_log_losses(labels, predictions), weights=weights))


def normalised_entropy(
    labels: np.ndarray, predictions: np.ndarray, weights: np.ndarray | None = None
) -> float | None:
    """The log loss divided by that of predicting the base rate, or None if a class is missing."""
    base_rate = np.average(labels, weights=weights, keepdims=True)
    if not 0 < base_rate[0] < 1:
        return None
    return log_loss(labels, predictions, weights) / log_loss(base_rate, base_rate)


def rmse(labels: np.ndarray, predictions: np.ndarray, weights: np.ndarray | None = None) -> float:
    return float(np.sqrt(np.average((labels - predictions) ** 2, weights=weights)))


def auc(
    labels: np.ndarray, predictions: np.ndarray, weights: np.ndarray | None = None
) -> float | None:
    """The area under the ROC curve, or None if a class is missing. A tie counts as half."""
    if weights is None:
        weights = np.ones(len(labels))
    one_group = np.zeros(len(labels), np.int64)
    value = float(group_aucs(labels, predictions, weights, one_group)[0])
    return None if np.isnan(value) else value


def group_aucs(
    labels: np.ndarray, predictions: np.ndarray, weights: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """The AUC within each group, or NaN where a class is missing. Groups are numbered from 0."""
    # A tie is the rows of one group with one prediction. Ties are sorted by group, then prediction.
    distinct, prediction_rank = np.unique(predictions, return_inverse=True)
    keys = groups.astype(np.int64) * len(distinct) + prediction_rank
    tie_keys, row_tie = np.unique(keys, return_inverse=True)
    tie_group = tie_keys // len(distinct)

    positives = np.bincount(row_tie, weights * labels)
    negatives = np.bincount(row_tie, weights * (1 - labels))
    group_negatives = np.bincount(tie_group, negatives)
    in_earlier_groups = np.cumsum(group_negatives) - group_negatives
    negatives_below = np.cumsum(negatives) - negatives / 2 - in_earlier_groups[tie_group]

    ordered_pairs = np.bincount(tie_group, positives * negatives_below)
    all_pairs = np.bincount(tie_group, positives) * group_negatives
    return ordered_pairs / np.where(all_pairs > 0, all_pairs, np.nan)


def cumulative_sums(labels: np.ndarray, predictions: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Running sums from the highest prediction to the lowest, from which curves are drawn.

    The three rows sum the weights, the weighted labels and the weighted predictions. The first
    column is zero, and each later one adds the rows with the next distinct prediction.
    """
    _, rank = np.unique(-predictions, return_inverse=True)
    sums = [np.bincount(rank + 1, weights * amounts) for amounts in (1, labels, predictions)]
    return np.cumsum(sums, axis=1)
