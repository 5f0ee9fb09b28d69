"""Shrinking a model that does worse than a constant, on rows that stay on the executors."""

import numpy as np

from factorloom._fm.models.weights import Weights
from factorloom._fm.solvers.epochs import loss_sums
from factorloom._fm.solvers.mixing import shard_loss
from factorloom._fm.solvers.shrinkage import Shrinkage, shrink_until_no_worse
from factorloom.spark._packets import Packet, collect, sum_by_key
from factorloom.spark._shards import Subset
from factorloom.spark._shipping import ShardRunner, ShardTask


def shrink_on_shards(
    runner: ShardRunner, subset: Subset, weights: Weights, constant: float, loss: str
) -> Shrinkage:
    """Shrink the weights in place, until they do no worse than the score `constant`."""

    def sum_losses(task: ShardTask) -> list[Packet]:
        examples = task.rows.subset(subset)
        of_model = shard_loss(task.weights, examples, loss)
        of_constant = loss_sums(np.full(examples.size, constant), examples, loss)
        return [Packet(0, task.shard, np.array([of_model, of_constant]))]

    def mean_losses() -> tuple[float, float]:
        """Return the model's mean loss, and the constant's."""
        with runner.map_shards(weights, sum_losses) as packets:
            (total,) = sum_by_key(collect(packets))
        (model_sum, weight), (constant_sum, _) = total.content
        return float(model_sum / (weight or 1)), float(constant_sum / (weight or 1))

    model_loss, constant_loss = mean_losses()
    return shrink_until_no_worse(
        [weights], constant, constant_loss, lambda: mean_losses()[0], model_loss
    )
