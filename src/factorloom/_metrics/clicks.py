"""Measures of predicted probabilities and values. A label is the share of a row's weight that is positive."""

import numpy as np

_SMALLEST = 1e-15


def row_log_losses(labels: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    clipped = np.clip(predictions.astype(np.float64), _SMALLEST, 1 - _SMALLEST)
    return -(labels * np.log(clipped) + (1 - labels) * np.log1p(-clipped))


def log_loss(
    labels: np.ndarray, predictions: np.ndarray, weights: np.ndarray | None = None
) -> float:
    return float(np.average(row_log_losses(labels, predictions), weights=weights))


def normalised_entropy(
    labels: np.ndarray, predictions: np.ndarray, weights: np.ndarray | None = None
) -> float | None:
    """The log loss over that of always predicting these rows' own rate. None without both classes."""
    rate = np.average(labels, weights=weights, keepdims=True)
    return (
        log_loss(labels, predictions, weights) / log_loss(rate, rate) if 0 < rate[0] < 1 else None
    )


def rmse(labels: np.ndarray, predictions: np.ndarray, weights: np.ndarray | None = None) -> float:
    return float(np.sqrt(np.average((labels - predictions) ** 2, weights=weights)))


def auc(
    labels: np.ndarray, predictions: np.ndarray, weights: np.ndarray | None = None
) -> float | None:
    """The chance that a positive is ranked above a negative, a tie counting half. None without both."""
    weights = np.ones(len(labels)) if weights is None else weights
    value = float(group_aucs(labels, predictions, weights, np.zeros(len(labels), np.int64))[0])
    return None if np.isnan(value) else value


def group_aucs(
    labels: np.ndarray, predictions: np.ndarray, weights: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """The AUC within each group, numbered from 0; NaN for one that lacks a class."""
    values, level = np.unique(predictions, return_inverse=True)
    keys, level = np.unique(groups.astype(np.int64) * len(values) + level, return_inverse=True)
    group = keys // len(values)
    positives, negatives = (
        np.bincount(level, weights * labels),
        np.bincount(level, weights * (1 - labels)),
    )
    all_negatives = np.bincount(group, negatives)
    below = np.cumsum(negatives) - negatives / 2 - (np.cumsum(all_negatives) - all_negatives)[group]
    pairs = np.bincount(group, positives) * all_negatives
    return np.bincount(group, positives * below) / np.where(pairs > 0, pairs, np.nan)


def best_first(labels: np.ndarray, predictions: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Running sums of weight, label and prediction, from zero down through each distinct prediction."""
    level = np.unique(-predictions, return_inverse=True)[1] + 1
    return np.cumsum(
        [np.bincount(level, weights * amounts) for amounts in (1, labels, predictions)], axis=1
    )
