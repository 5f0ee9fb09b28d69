"""Getting weights to the shards: whole by a broadcast, or, if they are large, only the rows that each shard touches."""

import contextlib
import functools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from pyspark import RDD

from factorloom._click.data.rows import Examples
from factorloom._click.models.weights import Weights
from factorloom.spark._shards import Piece, joined

WHOLE_BYTES = 2**29
_PARCEL_BYTES = 2**24  # It travels inside a task, and Spark limits a task's size.


class Share(NamedTuple):
    """A shard, numbered for the weights beside it."""

    piece: Piece
    weights: Weights
    features: np.ndarray  # for each row of these weights, its number in the whole


class Shipping:
    def __init__(self, shards: RDD) -> None:
        self.shards, self.count = shards, shards.getNumPartitions()

    @contextlib.contextmanager
    def shares(self, weights: Weights) -> Iterator[RDD]:
        """A `Share` for each shard that has rows."""
        if weights.table.nbytes > WHOLE_BYTES:
            yield self._excerpts(weights)
            return
        shipped, size = self.shards.context.broadcast(weights), weights.shape.features
        yield self.shards.mapPartitions(
            lambda pieces: [Share(piece, shipped.value, np.arange(size)) for piece in joined(pieces)]
        )
        shipped.destroy()

    @functools.cached_property
    def _touched(self) -> list[np.ndarray]:
        return self.shards.mapPartitions(lambda pieces: [_features_of(joined(pieces))]).collect()

    def _excerpts(self, weights: Weights) -> RDD:
        shape, cross_scale, bias, shared = weights.shape, weights.cross_scale, weights.bias, weights.shared
        width, step = weights.table.shape[1], max(1, _PARCEL_BYTES // weights.table[0].nbytes)
        spans = [(shard, start) for shard, own in enumerate(self._touched) for start in range(0, len(own), step)]
        parcels = [(shard, (at, weights.table[self._touched[shard][at : at + step]])) for shard, at in spans]
        arrived = self.shards.context.parallelize(parcels, max(1, len(parcels))).partitionBy(self.count, int)

        def unpack(pair: tuple[list[Piece], list[Any]]) -> Iterator[Share]:
            for piece in joined(pair[0]):
                features = _features_of([piece])
                table = np.empty((len(features), width), np.float32)
                for _, (start, rows) in pair[1]:
                    table[start : start + len(rows)] = rows
                own = Weights(shape._replace(features=len(features)), cross_scale, table, bias, shared)
                yield Share(Piece(piece.shard, *(_renumbered(side, features) for side in piece[1:])), own, features)

        return self.shards.glom().zip(arrived.glom()).flatMap(unpack)


def _features_of(pieces: Iterable[Piece]) -> np.ndarray:
    used = [side.rows.features for piece in pieces for side in piece[1:]]
    return np.flatnonzero(np.bincount(np.concatenate([np.zeros(0, np.uint32), *used])))


def _renumbered(examples: Examples, features: np.ndarray) -> Examples:
    rows = examples.rows
    return examples._replace(rows=rows._replace(features=np.searchsorted(features, rows.features).astype(np.uint32)))
