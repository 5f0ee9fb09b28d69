"""Holding a model to the constant one's loss, on rows that stay on the executors."""

from collections.abc import Iterable, Iterator

import numpy as np
from pyspark import RDD

from factorloom._click.models.weights import Weights
from factorloom._click.solvers.epochs import loss_sums
from factorloom._click.solvers.mixing import shard_loss
from factorloom._click.solvers.shrinkage import shrink_to_floor
from factorloom.spark._shards import Piece, joined


def enforce_floor(shards: RDD, side: str, weights: Weights, constant: float, loss: str) -> tuple[float, float]:
    """Shrink weights that do worse than the constant on one side of the shards. Gives the share kept, and the loss."""

    def measure(model: Weights | None) -> float:
        shipped = shards.context.broadcast([model])

        def sums(pieces: Iterable[Piece]) -> Iterator[tuple[float, float]]:
            for piece in joined(pieces):
                if (rows := getattr(piece, side)).size:
                    own = shipped.value[0]
                    yield shard_loss(own, rows, loss) if own else loss_sums(np.full(rows.size, constant), rows, loss)

        total, weight = np.sum([(0.0, 0.0), *shards.mapPartitions(sums).collect()], axis=0)
        shipped.destroy()
        return float(total / weight) if weight else 0.0

    return shrink_to_floor([weights], constant, measure(None), lambda: measure(weights))
