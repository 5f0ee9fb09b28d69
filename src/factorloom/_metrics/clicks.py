"""Measures of predicted probabilities and values. A label is the share of a row's weight that is positive."""

import numpy as np

_SMALLEST = 1e-15


def log_loss(labels: np.ndarray, predictions: np.ndarray, weights: np.ndarray | None = None) -> float:
    clipped = np.clip(predictions.astype(np.float64), _SMALLEST, 1 - _SMALLEST)
    return float(-np.average(labels * np.log(clipped) + (1 - labels) * np.log1p(-clipped), weights=weights))


def rmse(labels: np.ndarray, predictions: np.ndarray, weights: np.ndarray | None = None) -> float:
    return float(np.sqrt(np.average((labels - predictions) ** 2, weights=weights)))


def auc(labels: np.ndarray, predictions: np.ndarray, weights: np.ndarray | None = None) -> float | None:
    """The chance that a positive is ranked above a negative, a tie counting half. None without both."""
    weights = np.ones(len(labels)) if weights is None else weights
    levels = np.unique(predictions, return_inverse=True)[1]
    positives, negatives = np.bincount(levels, weights * labels), np.bincount(levels, weights * (1 - labels))
    pairs = positives.sum() * negatives.sum()
    return float((positives * (np.cumsum(negatives) - negatives / 2)).sum() / pairs) if pairs else None
