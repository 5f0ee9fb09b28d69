"""Running a function on every shard, with the model's weights at hand.

Small weights are broadcast whole. Of large ones, a shard is sent only the rows for its features.
"""

import contextlib
import functools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from pyspark.sql import DataFrame, SparkSession

from factorloom._fm.data.rows import Examples
from factorloom._fm.models.heads import Heads
from factorloom._fm.models.weights import Weights
from factorloom.spark._broadcast import broadcast
from factorloom.spark._packets import (
    PACKET_BYTES,
    Packet,
    collect,
    group_by_key,
    map_packets,
    shuffle_by_key,
    to_frame,
)
from factorloom.spark._session import is_spark_connect
from factorloom.spark._shards import ShardRows, join_shard_rows

_MAX_CLASSIC_BYTES = 2**30
_MAX_CONNECT_BYTES = 2**26  # Under Spark Connect, the weights travel in a request of limited size.
_UNIT_BYTES = {"k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40}
_FIRST_WEIGHTS_POSITION = 1  # The packets of a shard's rows all have lower positions.


class ShardTask(NamedTuple):
    """A shard's rows, and weights that have the same numbering of features."""

    shard: int
    rows: ShardRows
    heads: Heads
    features: np.ndarray  # for each feature of these weights, its number in the whole model


ShardFunction = Callable[[ShardTask], Iterable[Packet]]


def max_broadcast_bytes(spark: SparkSession) -> int:
    """Return the size of the largest weights to broadcast: up to a quarter of an executor."""
    setting = str(spark.conf.get("spark.executor.memory", "2g")).strip().lower()
    size = re.fullmatch(r"(\d+)([kmgt]?)b?", setting)
    if not size:
        return _MAX_CONNECT_BYTES
    executor_bytes = int(size[1]) * _UNIT_BYTES[size[2] or "m"]
    limit = _MAX_CONNECT_BYTES if is_spark_connect(spark) else _MAX_CLASSIC_BYTES
    return min(executor_bytes // 4, limit)


class ShardRunner:
    def __init__(self, shards: DataFrame, n_shards: int) -> None:
        self.shards = shards
        self.n_shards = n_shards
        self._spark = shards.sparkSession
        self._max_broadcast_bytes = max_broadcast_bytes(self._spark)

    def can_broadcast(self, heads: Heads) -> bool:
        return len(heads) * heads[0].table.nbytes <= self._max_broadcast_bytes

    @contextlib.contextmanager
    def map_shards(self, heads: Heads, function: ShardFunction) -> Iterator[DataFrame]:
        """Apply a function to each shard that has rows. Collect its packets inside the block."""
        if not self.can_broadcast(heads):
            yield self._map_with_partial_weights(heads, function)
            return
        shared = broadcast(self._spark, heads)
        n_features = heads[0].shape.features

        def run(packets: Iterator[Packet]) -> Iterator[Packet]:
            for shard, parts in group_by_key(packets).items():
                rows = join_shard_rows(parts)
                yield from function(ShardTask(shard, rows, shared.value, np.arange(n_features)))

        yield map_packets(self.shards, run)
        shared.destroy()

    @functools.cached_property
    def _features_by_shard(self) -> dict[int, np.ndarray]:
        def list_features(packets: Iterator[Packet]) -> Iterator[Packet]:
            for shard, parts in group_by_key(packets).items():
                yield Packet(shard, 0, _features_in(join_shard_rows(parts)))

        listed = collect(map_packets(self.shards, list_features))
        return {packet.key: packet.content for packet in listed}

    def _weight_packets(self, heads: Heads) -> Iterator[Packet]:
        """Yield the rows of the weights that each shard needs, in at least one packet for each."""
        rows_per_packet = max(1, PACKET_BYTES // heads[0].table[0].nbytes // len(heads))
        for shard, features in self._features_by_shard.items():
            for start in range(0, len(features) or 1, rows_per_packet):
                own = features[start : start + rows_per_packet]
                rows = np.stack([head.table[own] for head in heads])
                yield Packet(shard, _FIRST_WEIGHTS_POSITION + start, rows)

    def _map_with_partial_weights(self, heads: Heads, function: ShardFunction) -> DataFrame:
        # `run` must not refer to `heads`, or their whole tables would be sent with it.
        shape = heads[0].shape
        other_weights = [(head.cross_scale, head.bias, head.shared) for head in heads]

        def run(packets: Iterator[Packet]) -> Iterator[Packet]:
            for shard, parts in group_by_key(packets).items():
                rows = join_shard_rows([part for part in parts if isinstance(part, ShardRows)])
                tables = np.hstack([part for part in parts if isinstance(part, np.ndarray)])
                parts.clear()  # This frees their memory.
                features = _features_in(rows)
                rows = ShardRows(_renumber(rows.train, features), _renumber(rows.valid, features))
                local_shape = shape._replace(features=len(features))
                local_heads = [
                    Weights(local_shape, cross_scale, table, bias, shared)
                    for table, (cross_scale, bias, shared) in zip(
                        tables, other_weights, strict=True
                    )
                ]
                yield from function(ShardTask(shard, rows, local_heads, features))

        weight_packets = to_frame(self._spark, self._weight_packets(heads))
        return map_packets(shuffle_by_key(self.shards.union(weight_packets), self.n_shards), run)


def _features_in(rows: ShardRows) -> np.ndarray:
    """Return the distinct features of a shard's rows, in order."""
    features = np.concatenate([rows.train.rows.features, rows.valid.rows.features])
    return np.flatnonzero(np.bincount(features))


def _renumber(examples: Examples, features: np.ndarray) -> Examples:
    """Replace each feature by its position in `features`."""
    positions = np.searchsorted(features, examples.rows.features).astype(np.uint32)
    return examples._replace(rows=examples.rows._replace(features=positions))
