"""The metrics, for any tool's predictions and lists."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from factorloom._metrics import clicks, ranking
from factorloom._runtime.parameters import check_number
from factorloom.errors import InputError


def log_loss(labels: Any, predictions: Any, weights: Any = None) -> float:
    """The mean log loss of probabilities. A label is 0, 1, or the share of a row that is positive."""
    return clicks.log_loss(*_rows(labels, predictions, weights, shares=2))


def normalised_entropy(labels: Any, predictions: Any, weights: Any = None) -> float | None:
    """The log loss over that of always predicting the labels' mean. None without both classes."""
    return clicks.normalised_entropy(*_rows(labels, predictions, weights, shares=2))


def auc(labels: Any, predictions: Any, weights: Any = None) -> float | None:
    """The chance that a positive outscores a negative, a tie counting half. None without both classes."""
    return clicks.auc(*_rows(labels, predictions, weights, shares=1))


def rmse(labels: Any, predictions: Any, weights: Any = None) -> float:
    """The root mean squared error."""
    return clicks.rmse(*_rows(labels, predictions, weights, shares=0))


def precision(listed: Iterable[Any], relevant: Iterable[Any], k: int = 10) -> float:
    """The share of a list's first k ranks that hold relevant ids. A short list gains nothing by it."""
    return float(ranking.precision(_hits(listed, relevant, k)[0], k)[0])


def recall(listed: Iterable[Any], relevant: Iterable[Any], k: int = 10) -> float:
    """The share of the relevant ids that are among a list's first k."""
    return float(ranking.recall(*_hits(listed, relevant, k), k)[0])


def ndcg(listed: Iterable[Any], relevant: Iterable[Any], k: int = 10) -> float:
    """The hits among a list's first k, discounted by log2(1 + rank), over those of a perfect list."""
    return float(ranking.ndcg(*_hits(listed, relevant, k), k)[0])


def _rows(labels: Any, predictions: Any, weights: Any, shares: int) -> list[np.ndarray]:
    """The three as arrays, of which the first `shares` must lie from 0 to 1."""
    given = {"labels": labels, "predictions": predictions} | (
        {} if weights is None else {"weights": weights}
    )
    arrays: list[np.ndarray] = []
    for position, (name, values) in enumerate(given.items()):
        try:
            arrays.append(array := np.asarray(values, np.float64))
        except (TypeError, ValueError):
            raise InputError(f"{name} must be numbers") from None
        if (
            array.ndim != 1
            or not array.size
            or array.size != arrays[0].size
            or not np.isfinite(array).all()
        ):
            raise InputError(f"{name} must hold one finite number for each row")
        if position < shares and not 0 <= array.min() <= array.max() <= 1:
            raise InputError(f"{name} must lie from 0 to 1")
        if name == "weights" and (array.min() < 0 or not array.any()):
            raise InputError("weights must be 0 or more, and not all 0")
    return arrays


def _hits(listed: Iterable[Any], relevant: Iterable[Any], k: int) -> tuple[np.ndarray, np.ndarray]:
    """The hits and the number of relevant ids, for a batch of one query. An id that is listed twice is one hit."""
    check_number("k", k, 1, 10**7)
    if isinstance(listed, str) or isinstance(relevant, str) or not (wanted := set(relevant)):
        raise InputError(
            "listed and relevant must be collections of ids, with at least one that is relevant"
        )
    count, hits = len(wanted), []
    for each in list(listed)[:k]:
        hits.append(each in wanted)
        wanted.discard(each)
    return np.array([hits], bool), np.array([count])
