"""Metrics of predicted probabilities and values.

For a classifier, a label is 0, 1, or the share of the row's weight that is positive.
"""

import numpy as np

_MIN_PROBABILITY = 1e-15
_MIN_MEAN = 1e-100


def row_log_losses(labels: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    """The log loss of each row. Predictions are clipped, so that it is always finite."""
    clipped = np.clip(predictions.astype(np.float64), _MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
    return -(labels * np.log(clipped) + (1 - labels) * np.log1p(-clipped))


def class_log_losses(labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """The same for many classes. A label is a column's number in rows × classes."""
    own = probabilities[np.arange(len(labels)), labels.astype(np.intp)]
    return -np.log(np.maximum(own, _MIN_PROBABILITY))


def squared_errors(labels: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    return (labels - predictions) ** 2


def poisson_deviances(labels: np.ndarray, means: np.ndarray) -> np.ndarray:
    means = np.maximum(means, _MIN_MEAN)
    return 2 * (means - labels + labels * np.log(np.where(labels > 0, labels / means, 1)))


def tweedie_deviances(labels: np.ndarray, means: np.ndarray) -> np.ndarray:
    """The deviance of each row, for the power 1.5."""
    roots = np.sqrt(np.maximum(means, _MIN_MEAN))
    return 4 * (np.sqrt(labels) - roots) ** 2 / roots


def query_ndcgs(
    grades: np.ndarray, predictions: np.ndarray, queries: np.ndarray, k: int
) -> np.ndarray:
    """NDCG@k of each query, or NaN if it has no relevant row. Queries are numbered from 0.

    A row's gain is its grade. Tied rows share their places, so the order of the file is no help.
    """

    def discounted_gains(scores: np.ndarray) -> np.ndarray:
        order = np.lexsort((-scores, queries))
        own_queries = queries[order]
        places = np.arange(len(order)) - np.searchsorted(own_queries, own_queries)
        discounts = (places < k) / np.log2(places + 2)
        is_new = (np.diff(scores[order], prepend=np.inf) != 0) | (places == 0)
        ties = np.cumsum(is_new) - 1
        shared = (np.bincount(ties, discounts) / np.bincount(ties))[ties]
        return np.bincount(own_queries, grades[order] * shared)

    ideal = discounted_gains(grades)
    return discounted_gains(predictions) / np.where(ideal > 0, ideal, np.nan)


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
    return float(np.sqrt(np.average(squared_errors(labels, predictions), weights=weights)))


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
