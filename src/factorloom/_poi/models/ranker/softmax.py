"""Softmax steps on lists that are encoded a batch at a time, so that only their signals are held in memory."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from factorloom._fm.data.rows import EncodedRows, Examples
from factorloom._fm.kernels.active import Rule
from factorloom._fm.models.passes import Step, train_queries
from factorloom._fm.models.weights import Weights
from factorloom._runtime.arrays import starts_of

_BATCH_ROWS = 8192

Batch = tuple[np.ndarray, np.ndarray]  # Some rows, and where each list starts among them.


class Rates(NamedTuple):
    """AdaGrad's."""

    linear: float
    factors: float


def batches(starts: np.ndarray, lists: np.ndarray) -> Iterator[Batch]:
    """The rows of these lists, in this order."""
    sizes = starts[lists + 1] - starts[lists]
    cuts = np.flatnonzero(np.diff(np.cumsum(sizes) // _BATCH_ROWS)) + 1
    for chosen, lengths in zip(np.split(lists, cuts), np.split(sizes, cuts), strict=True):
        if len(chosen):
            within = starts_of(lengths)
            yield np.arange(within[-1]) + np.repeat(starts[chosen] - within[:-1], lengths), within


def list_loss(scores: np.ndarray, labels: np.ndarray, starts: np.ndarray) -> float:
    """The summed softmax loss."""
    scores = scores - np.repeat(np.maximum.reduceat(scores, starts[:-1]), np.diff(starts))
    partitions = np.log(np.add.reduceat(np.exp(scores), starts[:-1]))
    return float(
        (np.add.reduceat(labels, starts[:-1]) * partitions).sum() - (labels * scores).sum()
    )


def learn_lists(
    weights: Weights, rows: EncodedRows, labels: np.ndarray, starts: np.ndarray, rates: Rates
) -> None:
    """One step for each list, in place. Every row has nearly every signal, so threads would only fight over them."""
    linear, factors = (Rule(*np.array([rate, 0, 0], np.float32)) for rate in rates)
    step = Step(linear, factors, np.float32(weights.cross_scale), np.float32(0), False)
    examples, order = Examples(rows, labels.astype(np.float32)), np.arange(len(starts) - 1)
    buffers = weights.buffers(int(rows.lengths.max()))
    train_queries(
        *buffers, weights.table, examples, starts, order, step, np.empty(rows.size, np.float32)
    )
