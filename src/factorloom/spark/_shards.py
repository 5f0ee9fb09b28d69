"""Encoding the rows, and dealing them evenly into shards that stay on the executors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from pyspark.sql import DataFrame

from factorloom._fm.data.dataset import ExampleTotals
from factorloom._fm.data.rows import Examples, join_examples, make_examples
from factorloom._fm.encoding.fields import CategoryField, Field, FieldFeatures, NumberField
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._tables import Batch
from factorloom.spark._batches import FrameSource, partition_number
from factorloom.spark._broadcast import broadcast_for_session
from factorloom.spark._coding import CodedBatch, needed_columns, read_labels
from factorloom.spark._packets import Packet, collect, map_packets, shuffle_by_key, sum_by_key
from factorloom.spark._pilot import Outline

Subset = Literal["train", "valid"]

# The driver adds up at most this many totals. Any more are first summed on the executors.
_MAX_TOTALS_ON_DRIVER = 16


class ShardPlan(NamedTuple):
    n_shards: int
    n_vocabulary_parts: int  # the number of tasks that sum the values' counts
    holdout_share: float  # of the training rows, to validate on
    seed: int


class ShardRows(NamedTuple):
    """Some or all of a shard's rows."""

    train: Examples
    valid: Examples

    def subset(self, name: Subset) -> Examples:
        return self.train if name == "train" else self.valid


@dataclass(frozen=True)
class ShardTotals:
    train: ExampleTotals
    valid: ExampleTotals

    def __add__(self, other: "ShardTotals") -> "ShardTotals":
        return ShardTotals(self.train.merge(other.train), self.valid.merge(other.valid))


def make_shards(
    coded: DataFrame,
    valid: FrameSource | None,
    encoder: TableEncoder,
    outline: Outline,
    plan: ShardPlan,
) -> DataFrame:
    """Return packets of `ShardRows`, with one partition for each shard.

    However the input is partitioned or sorted, each shard is a random sample of it. The rows of
    `valid` are encoded as they would be for prediction.
    """
    shared_encoder = broadcast_for_session(coded.sparkSession, encoder)

    def deal_training(packets: Iterator[Packet]) -> Iterator[Packet]:
        encoder = shared_encoder.value
        coded_numbers = np.argsort(encoder.column_order)  # The encoder reorders the fields.
        for partition, number, batch in packets:
            cells = [
                _final_features(batch, coded_number, field)
                for coded_number, field in zip(coded_numbers, encoder.fields, strict=True)
            ]
            rows = encoder.assemble(cells, len(batch.labels))._replace(offsets=batch.offsets)
            examples = make_examples(
                rows, batch.labels, batch.weights, None, outline.largest_weight
            )
            seeds = [plan.seed, partition, int(number)]
            yield from _deal(examples, plan.n_shards, plan.holdout_share, seeds)

    def deal_validation(batches: Iterator[Batch]) -> Iterator[Packet]:
        for number, batch in enumerate(batches):
            labels, weights, _ = read_labels(batch, outline)
            rows = shared_encoder.value.encode(batch)
            examples = make_examples(rows, labels, weights, None, outline.largest_weight)
            seeds = [plan.seed, partition_number(), number, 1]
            yield from _deal(examples, plan.n_shards, 1.0, seeds)

    packets = map_packets(coded, deal_training)
    if valid:
        packets = packets.union(valid.map_batches(needed_columns(valid, outline), deal_validation))
    return shuffle_by_key(packets, plan.n_shards)


def join_shard_rows(parts: Sequence[ShardRows]) -> ShardRows:
    train = join_examples([part.train for part in parts])
    valid = join_examples([part.valid for part in parts])
    return ShardRows(train, valid)


def count_examples(shards: DataFrame, n_shards: int, n_features: int) -> ShardTotals:
    """Return the totals of all the shards' training rows, and of their validation rows."""

    def count_shard(packets: Iterator[Packet]) -> Iterator[Packet]:
        totals = ShardTotals(ExampleTotals(n_features), ExampleTotals(n_features))
        shard = 0
        for packet in sorted(packets, key=lambda packet: packet.position):
            shard = packet.key
            totals.train.count(packet.content.train)
            totals.valid.count(packet.content.valid)
        yield Packet(shard % _MAX_TOTALS_ON_DRIVER, shard, totals)

    counted = map_packets(shards, count_shard)
    if n_shards > _MAX_TOTALS_ON_DRIVER:
        counted = map_packets(shuffle_by_key(counted, _MAX_TOTALS_ON_DRIVER), sum_by_key)
    (total,) = sum_by_key(Packet(0, key, totals) for key, _, totals in collect(counted))
    return total.content


def _deal(
    examples: Examples, n_shards: int, valid_share: float, seeds: list[int]
) -> Iterator[Packet]:
    """Deal rows at random among the shards. Rows whose weight is 0 are dropped."""
    random = np.random.default_rng(seeds)
    is_valid = random.random(examples.size) < valid_share
    shuffled = random.permutation(np.flatnonzero(examples.row_weights()))
    shards = random.permutation(n_shards)[: len(shuffled)].tolist()
    for first, shard in enumerate(shards):
        rows = shuffled[first::n_shards]
        train = examples.take(rows[~is_valid[rows]])
        valid = examples.take(rows[is_valid[rows]])
        yield Packet(shard, random.random(), ShardRows(train, valid))


def _final_features(batch: CodedBatch, number: int, field: Field) -> FieldFeatures:
    """Return one field's features, now that `field` has its vocabulary."""
    if number not in batch.counts:
        return batch.cells[number]
    values = batch.counts[number]["value"]
    if isinstance(field, CategoryField):
        feature_of_code = field.encode_texts(values)
    else:
        assert isinstance(field, NumberField)
        feature_of_code = field.encode_numbers(values.to_numpy())
    codes, item_rows, _ = batch.cells[number]
    return FieldFeatures(feature_of_code[codes], item_rows)
