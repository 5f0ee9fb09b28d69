"""Shrinking a model that does worse than a constant, and setting its bias, on the executors."""

import numpy as np

from factorloom._fm.losses.links import LOG
from factorloom._fm.models.heads import Heads
from factorloom._fm.solvers.epochs import loss_sums
from factorloom._fm.solvers.mixing import shard_loss
from factorloom._fm.solvers.shrinkage import (
    SAMPLED_TRAINING_ROWS,
    Shrinkage,
    constant_scores,
    shrink_until_no_worse,
)
from factorloom.spark._packets import Packet, collect, sum_by_key
from factorloom.spark._shards import Subset
from factorloom.spark._shipping import ShardRunner, ShardTask


def shrink_on_shards(
    runner: ShardRunner, subset: Subset, heads: Heads, constant: np.ndarray, loss: str
) -> Shrinkage:
    """Shrink the weights in place, until they do no worse than the biases `constant`."""

    def sum_losses(task: ShardTask) -> list[Packet]:
        examples = task.rows.subset(subset)
        if subset == "train":  # A shard is in random order, so its first rows are a sample.
            examples = examples.span(0, min(examples.size, SAMPLED_TRAINING_ROWS))
        of_model = shard_loss(task.heads, examples, loss)
        of_constant = loss_sums(constant_scores(constant, examples.rows), examples, loss)
        return [Packet(0, task.shard, np.array([of_model, of_constant]))]

    def mean_losses() -> tuple[float, float]:
        """Return the model's mean loss, and the constant's."""
        with runner.map_shards(heads, sum_losses) as packets:
            (total,) = sum_by_key(collect(packets))
        (model_sum, weight), (constant_sum, _) = total.content
        return float(model_sum / (weight or 1)), float(constant_sum / (weight or 1))

    model_loss, constant_loss = mean_losses()
    return shrink_until_no_worse(
        heads, constant, constant_loss, lambda: mean_losses()[0], model_loss
    )


def match_total(runner: ShardRunner, heads: Heads, with_holdout: bool) -> None:
    """Shift the bias of a model with a log link, so that it predicts its rows' total."""

    def sum_totals(task: ShardTask) -> list[Packet]:
        totals = np.zeros(2)
        for examples in task.rows if with_holdout else [task.rows.train]:
            means = LOG.inverse(task.heads[0].score(examples.rows).astype(np.float64))
            totals += np.stack([examples.labels, means]) @ examples.row_weights()
        return [Packet(0, task.shard, totals)]

    with runner.map_shards(heads, sum_totals) as packets:
        (total,) = sum_by_key(collect(packets))
    observed, predicted = total.content
    heads[0].bias[0] += LOG.score_of(observed / predicted)
