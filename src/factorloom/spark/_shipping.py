"""Getting weights to the shards: whole, or, if they are large, only the rows that each shard touches."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from pyspark.sql import DataFrame, SparkSession

from factorloom._fm.data.rows import Examples
from factorloom._fm.models.weights import Weights
from factorloom.spark._messages import (
    PARCEL_BYTES,
    Message,
    answered,
    by_key,
    collected,
    posted,
    routed,
)
from factorloom.spark._session import is_connected
from factorloom.spark._shards import Piece, joined
from factorloom.spark._values import shipped

_CONNECT_BYTES = (
    2**26
)  # Under Spark Connect whole weights travel inside a request, whose size is limited.
_FIRST_PARCEL = 1  # the turn: after all of a shard's pieces


class Share(NamedTuple):
    """A shard, numbered for the weights beside it."""

    shard: int
    piece: Piece
    weights: Weights
    features: np.ndarray  # for each row of these weights, its number in the whole


def most_whole_bytes(spark: SparkSession) -> int:
    """A quarter of an executor's memory."""
    size = re.fullmatch(
        r"(\d+)([kmgt]?)b?", str(spark.conf.get("spark.executor.memory", "2g")).strip().lower()
    )
    quarter = (
        int(size[1]) << 10 * (1 + "kmgt".index(size[2] or "m")) >> 2 if size else _CONNECT_BYTES
    )
    return min(quarter, _CONNECT_BYTES if is_connected(spark) else 2**30)


class Shipping:
    def __init__(self, shards: DataFrame, count: int) -> None:
        self.shards, self.count, self._spark = shards, count, shards.sparkSession
        self._most_whole = most_whole_bytes(self._spark)

    def ships_whole(self, weights: Weights) -> bool:
        return weights.table.nbytes <= self._most_whole

    @contextlib.contextmanager
    def each_share(
        self, weights: Weights, work: Callable[[Share], Iterable[Message]]
    ) -> Iterator[DataFrame]:
        """What `work` makes of each shard that has rows."""
        if not self.ships_whole(weights):
            yield self._with_excerpts(weights, work)
            return
        whole, size = shipped(self._spark, weights), weights.shape.features

        def share(messages: Iterator[Message]) -> Iterator[Message]:
            for shard, pieces in by_key(messages).items():
                yield from work(Share(shard, joined(pieces), whole.value, np.arange(size)))

        yield answered(self.shards, share)
        whole.destroy()

    @functools.cached_property
    def _touched(self) -> list[Message]:
        def touched(messages: Iterator[Message]) -> list[Message]:
            return [
                Message(shard, 0, _features_of(joined(pieces)))
                for shard, pieces in by_key(messages).items()
            ]

        return list(collected(answered(self.shards, touched)))

    def _with_excerpts(
        self, weights: Weights, work: Callable[[Share], Iterable[Message]]
    ) -> DataFrame:
        shape, cross_scale, bias, shared = (
            weights.shape,
            weights.cross_scale,
            weights.bias,
            weights.shared,
        )
        step = max(1, PARCEL_BYTES // weights.table[0].nbytes)
        parcels = (
            Message(shard, _FIRST_PARCEL + start, weights.table[features[start : start + step]])
            for shard, _, features in self._touched
            for start in range(0, len(features) or 1, step)
        )

        def share(messages: Iterator[Message]) -> Iterator[Message]:
            for shard, arrived in by_key(messages).items():
                piece = joined([each for each in arrived if isinstance(each, Piece)])
                features, table = (
                    _features_of(piece),
                    np.concatenate([x for x in arrived if not isinstance(x, Piece)]),
                )
                arrived.clear()
                own = Weights(
                    shape._replace(features=len(features)), cross_scale, table, bias, shared
                )
                yield from work(
                    Share(
                        shard,
                        Piece(*(_renumbered(side, features) for side in piece)),
                        own,
                        features,
                    )
                )

        return answered(routed(self.shards.union(posted(self._spark, parcels)), self.count), share)


def _features_of(piece: Piece) -> np.ndarray:
    return np.flatnonzero(np.bincount(np.concatenate([side.rows.features for side in piece])))


def _renumbered(examples: Examples, features: np.ndarray) -> Examples:
    rows = examples.rows
    return examples._replace(
        rows=rows._replace(features=np.searchsorted(features, rows.features).astype(np.uint32))
    )
