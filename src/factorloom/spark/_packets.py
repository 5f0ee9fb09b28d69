"""Python objects carried in DataFrames, which is how the tasks of a fit exchange data.

Spark Connect has no RDDs, broadcasts or accumulators, so a fit cannot rely on those.
"""

import functools
import operator
import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

# A packet should not be much larger than this, because the JVM holds several copies of each.
PACKET_BYTES = 2**23
_ARROW_SCHEMA = pa.schema({"key": pa.int32(), "position": pa.float64(), "content": pa.binary()})
_SPARK_SCHEMA = "key int, position double, content binary"


class Packet(NamedTuple):
    key: int
    # A shuffle delivers packets in any order. Sorting by position makes results repeatable.
    position: float
    content: Any


def map_rows(
    rows: DataFrame, function: Callable[[Iterator[pa.RecordBatch]], Iterable[Packet]]
) -> DataFrame:
    """Apply a function to each partition of rows, and return the packets that it makes."""
    return rows.mapInArrow(lambda records: map(_pack, function(records)), _SPARK_SCHEMA)


def map_packets(
    packets: DataFrame, function: Callable[[Iterator[Packet]], Iterable[Packet]]
) -> DataFrame:
    """Apply a function to each partition of packets, and return the packets that it makes."""
    return map_rows(packets, lambda records: function(_unpack(records)))


def shuffle_by_key(packets: DataFrame, n_partitions: int) -> DataFrame:
    """Move each packet to the partition that is numbered by its key, modulo `n_partitions`."""
    return packets.repartitionById(n_partitions, "key")


def to_frame(spark: SparkSession, packets: Iterable[Packet]) -> DataFrame:
    return spark.createDataFrame(pa.Table.from_batches(map(_pack, packets), _ARROW_SCHEMA))


def collect(packets: DataFrame) -> Iterator[Packet]:
    """Run the job, and bring its packets to the driver."""
    return _unpack(packets.toArrow().to_batches())


def group_by_key(packets: Iterable[Packet]) -> dict[int, list[Any]]:
    """Return the contents under each key, in order of key and then of position."""
    contents = defaultdict(list)
    for packet in sorted(packets, key=lambda packet: (packet.key, packet.position)):
        contents[packet.key].append(packet.content)
    return dict(contents)


def sum_by_key(packets: Iterable[Packet]) -> list[Packet]:
    """Return one packet for each key. The order is fixed, so a retried task changes nothing."""
    return [
        Packet(key, 0, functools.reduce(operator.add, contents))
        for key, contents in group_by_key(packets).items()
    ]


def _pack(packet: Packet) -> pa.RecordBatch:
    pickled = pickle.dumps(packet.content, protocol=5)
    return pa.record_batch([[packet.key], [packet.position], [pickled]], _ARROW_SCHEMA)


def _unpack(records: Iterable[pa.RecordBatch]) -> Iterator[Packet]:
    for record in records:
        for key, position, pickled in zip(*record.columns, strict=True):
            yield Packet(key.as_py(), position.as_py(), pickle.loads(pickled.as_buffer()))
