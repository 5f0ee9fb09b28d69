"""Setting a model's bias so that its mean prediction is the mean label."""

import itertools

import numpy as np

from factorloom._fm.data.dataset import Dataset, Piece
from factorloom._fm.losses import get_loss
from factorloom._fm.losses.links import LOG
from factorloom._fm.models.weights import Weights
from factorloom._runtime.threads import Workers

_SAMPLED_BLOCKS = 32
_BISECTIONS = 40


def calibrate_bias(weights: Weights, data: Dataset, loss: str, workers: Workers) -> None:
    """Shift the bias in place."""
    link = get_loss(loss).link
    if link is LOG:
        _match_total(weights, data, workers)
        return
    if data.mean_label in (0, 1):  # With one class only, no finite bias would do.
        return
    blocks = data.blocks(np.random.default_rng(0))[:_SAMPLED_BLOCKS]
    examples = data.load(itertools.chain.from_iterable(blocks))
    scores = weights.score(examples.rows, workers).astype(np.float64)
    row_weights = examples.row_weights()
    low = -40 - scores.max()
    high = 40 - scores.min()
    for _ in range(_BISECTIONS):
        shift = (low + high) / 2
        if np.average(link.inverse(scores + shift), weights=row_weights) > data.mean_label:
            high = shift
        else:
            low = shift
    weights.bias[0] += shift


def _match_total(weights: Weights, data: Dataset, workers: Workers) -> None:
    """With a log link the bias multiplies every prediction, so one pass gives it exactly."""

    def block_total(block: list[Piece]) -> float:
        examples = data.load(block)
        return float(
            LOG.inverse(weights.score(examples.rows).astype(float)) @ examples.row_weights()
        )

    weights.bias[0] += LOG.score_of(data.label_sum / sum(workers.map(block_total, data.blocks())))
