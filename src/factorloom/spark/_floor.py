"""Holding a model to the constant one's loss, on rows that stay on the executors."""

from operator import attrgetter

import numpy as np
from pyspark import RDD

from factorloom._click.models.weights import Weights
from factorloom._click.solvers.epochs import loss_sums
from factorloom._click.solvers.mixing import shard_loss
from factorloom._click.solvers.shrinkage import shrink_to_floor
from factorloom.spark._shipping import Shipping


def enforce_floor(shipping: Shipping, side: str, weights: Weights, constant: float, loss: str) -> tuple[float, float]:
    """Shrink weights that do worse than the constant on one side of the shards. Gives the share kept, and the loss."""
    rows_of = attrgetter(side)

    def measure() -> float:
        with shipping.shares(weights) as shares:
            return _mean(shares.map(lambda share: shard_loss(share.weights, rows_of(share.piece), loss)))

    floor = _mean(shipping.shards.map(rows_of).map(lambda rows: loss_sums(np.full(rows.size, constant), rows, loss)))
    return shrink_to_floor([weights], constant, floor, measure)


def _mean(sums: RDD) -> float:
    total, weight = np.sum([(0.0, 0.0), *sums.collect()], axis=0)
    return float(total / weight) if weight else 0.0
