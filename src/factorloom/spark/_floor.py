"""Holding a model to the constant one's loss, on rows that stay on the executors."""

import numpy as np

from factorloom._fm.models.weights import Weights
from factorloom._fm.solvers.epochs import loss_sums
from factorloom._fm.solvers.mixing import shard_loss
from factorloom._fm.solvers.shrinkage import shrink_until_no_worse
from factorloom.spark._messages import Message, collected, summed
from factorloom.spark._shipping import Share, Shipping


def enforce_floor(
    shipping: Shipping, side: str, weights: Weights, constant: float, loss: str
) -> tuple[float, float]:
    """Shrink weights that do worse than the constant on one side of the shards. Gives the share kept, and the loss."""
    floors = []

    def sums(share: Share) -> list[Message]:
        rows = getattr(share.piece, side)
        both = [
            shard_loss(share.weights, rows, loss),
            loss_sums(np.full(rows.size, constant), rows, loss),
        ]
        return [Message(0, share.shard, np.array(both))]

    def measure() -> float:
        with shipping.each_share(weights, sums) as messages:
            (total, weight), (floor, _) = summed(collected(messages))[0].content
        floors.append(float(floor / (weight or 1)))
        return float(total / (weight or 1))

    first = measure()
    return shrink_until_no_worse([weights], constant, floors[0], measure, first)
