"""Python objects in DataFrames: all that a fit uses, as Spark Connect has no RDDs, broadcasts or accumulators."""

import functools
import operator
import pickle
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import Any, NamedTuple

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

PARCEL_BYTES = (
    2**23
)  # A message should be about this size at most: the JVM holds several copies of each.
_SCHEMA = pa.schema({"key": pa.int32(), "turn": pa.float64(), "content": pa.binary()})
_SPARK_SCHEMA = "key int, turn double, content binary"


class Message(NamedTuple):
    key: int
    turn: float  # A shuffle brings messages in any order; their turns give the same one every time.
    content: Any


def sent_from(
    rows: DataFrame, send: Callable[[Iterator[pa.RecordBatch]], Iterable[Message]]
) -> DataFrame:
    """What a function makes of each partition of rows."""
    return rows.mapInArrow(lambda records: map(_packed, send(records)), _SPARK_SCHEMA)


def answered(
    messages: DataFrame, answer: Callable[[Iterator[Message]], Iterable[Message]]
) -> DataFrame:
    """What a function makes of each partition of messages."""
    return sent_from(messages, lambda records: answer(_unpacked(records)))


def routed(messages: DataFrame, partitions: int) -> DataFrame:
    return messages.repartitionById(partitions, "key")


def posted(spark: SparkSession, messages: Iterable[Message]) -> DataFrame:
    return spark.createDataFrame(pa.Table.from_batches(map(_packed, messages), _SCHEMA))


def collected(messages: DataFrame) -> Iterator[Message]:
    return _unpacked(messages.toArrow().to_batches())


def by_key(messages: Iterable[Message]) -> dict[int, list[Any]]:
    """The contents under each key, in turn."""
    ordered = sorted(messages, key=operator.itemgetter(0, 1))
    return {
        key: [message.content for message in own]
        for key, own in groupby(ordered, operator.itemgetter(0))
    }


def summed(messages: Iterable[Message]) -> list[Message]:
    """One message for each key. Sums are taken in turn, so a retried task changes nothing."""
    return [
        Message(key, 0, functools.reduce(operator.add, parts))
        for key, parts in by_key(messages).items()
    ]


def _packed(message: Message) -> pa.RecordBatch:
    return pa.record_batch(
        [[message.key], [message.turn], [pickle.dumps(message.content, 5)]], _SCHEMA
    )


def _unpacked(records: Iterable[pa.RecordBatch]) -> Iterator[Message]:
    for record in records:
        for key, turn, content in zip(*record.columns, strict=True):
            yield Message(key.as_py(), turn.as_py(), pickle.loads(content.as_buffer()))
