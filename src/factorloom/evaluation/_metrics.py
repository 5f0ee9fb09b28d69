"""The public metrics, which check their input and can score any tool's output."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from factorloom._metrics import clicks, ranking
from factorloom._runtime.parameters import check_number
from factorloom.errors import InputError


def log_loss(labels: Any, predictions: Any, weights: Any = None) -> float:
    """The mean log loss of probabilities. A label is 0, 1, or a row's share of positives."""
    return clicks.log_loss(*_read_probabilities(labels, predictions, weights))


def normalised_entropy(labels: Any, predictions: Any, weights: Any = None) -> float | None:
    """The log loss divided by that of predicting the base rate, or None if a class is missing."""
    return clicks.normalised_entropy(*_read_probabilities(labels, predictions, weights))


def auc(labels: Any, predictions: Any, weights: Any = None) -> float | None:
    """The area under the ROC curve, or None if a class is missing. A tie counts as half."""
    columns = _read_columns(labels, predictions, weights)
    _require_unit_range("labels", columns.labels)
    return clicks.auc(*columns)


def rmse(labels: Any, predictions: Any, weights: Any = None) -> float:
    """The root mean squared error."""
    return clicks.rmse(*_read_columns(labels, predictions, weights))


def precision(listed: Iterable[Any], relevant: Iterable[Any], k: int = 10) -> float:
    """The relevant ids among a list's first k, divided by k however short the list is."""
    hits, _ = _find_hits(listed, relevant, k)
    return float(ranking.precision(hits, k)[0])


def recall(listed: Iterable[Any], relevant: Iterable[Any], k: int = 10) -> float:
    """The share of the relevant ids that are among a list's first k."""
    hits, n_relevant = _find_hits(listed, relevant, k)
    return float(ranking.recall(hits, n_relevant, k)[0])


def ndcg(listed: Iterable[Any], relevant: Iterable[Any], k: int = 10) -> float:
    """The hits among a list's first k, discounted by log2(1 + rank), over a perfect list's."""
    hits, n_relevant = _find_hits(listed, relevant, k)
    return float(ranking.ndcg(hits, n_relevant, k)[0])


class _MetricInput(NamedTuple):
    labels: np.ndarray
    predictions: np.ndarray
    weights: np.ndarray | None


def _read_probabilities(labels: Any, predictions: Any, weights: Any) -> _MetricInput:
    columns = _read_columns(labels, predictions, weights)
    _require_unit_range("labels", columns.labels)
    _require_unit_range("predictions", columns.predictions)
    return columns


def _read_columns(labels: Any, predictions: Any, weights: Any) -> _MetricInput:
    labels = _read_numbers("labels", labels)
    predictions = _read_numbers("predictions", predictions, n_rows=len(labels))
    if weights is not None:
        weights = _read_numbers("weights", weights, n_rows=len(labels))
        if weights.min() < 0 or not weights.any():
            raise InputError("weights must be 0 or more, and not all 0")
    return _MetricInput(labels, predictions, weights)


def _read_numbers(name: str, values: Any, n_rows: int | None = None) -> np.ndarray:
    try:
        array = np.asarray(values, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be numbers") from None
    is_column = array.ndim == 1 and array.size > 0 and n_rows in (None, array.size)
    if not is_column or not np.isfinite(array).all():
        raise InputError(f"{name} must hold one finite number for each row")
    return array


def _require_unit_range(name: str, values: np.ndarray) -> None:
    if values.min() < 0 or values.max() > 1:
        raise InputError(f"{name} must lie from 0 to 1")


def _find_hits(
    listed: Iterable[Any], relevant: Iterable[Any], k: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the hits and the number of relevant ids, as a batch of one query.

    An id that is listed twice is only one hit.
    """
    check_number("k", k, 1, 10**7)
    remaining = set(relevant)
    if isinstance(listed, str) or isinstance(relevant, str) or not remaining:
        raise InputError(
            "listed and relevant must be collections of ids, with at least one that is relevant"
        )
    n_relevant = len(remaining)
    hits = []
    for item in list(listed)[:k]:
        hits.append(item in remaining)
        remaining.discard(item)
    return np.array([hits], bool), np.array([n_relevant])
