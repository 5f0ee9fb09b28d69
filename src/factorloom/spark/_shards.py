"""Encoded rows, dealt evenly into shards that stay on the executors."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from pyspark.sql import DataFrame

from factorloom._fm.data.dataset import ExampleTotals
from factorloom._fm.data.rows import Examples, join_examples, make_examples
from factorloom._fm.encoding.fields import CategoryField, Field, FieldFeatures, NumberField
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._tables import Batch
from factorloom.spark._batches import FrameSource, partition_number
from factorloom.spark._coding import CodedBatch, needed_columns, read_labels
from factorloom.spark._messages import Message, answered, collected, routed, summed
from factorloom.spark._pilot import Outline
from factorloom.spark._values import shipped_for_good

_SHARDS_FOR_THE_DRIVER = 16  # With more, their totals are first added up in this many groups.


class Piece(NamedTuple):
    """Some of a shard's rows, or all of them."""

    train: Examples
    valid: Examples


def deal(
    coded: DataFrame,
    valid: FrameSource | None,
    encoder: TableEncoder,
    outline: Outline,
    shards: int,
    holdout: float,
    seed: int,
) -> DataFrame:
    """A partition of pieces for each shard. However the input is split or sorted, each shard is a fair sample of it.

    Validation is on `valid`, whose rows are encoded as in prediction, or on a random `holdout` share of the others.
    """
    encoding = shipped_for_good(coded.sparkSession, encoder)

    def deal_training(batches: Iterator[Message]) -> Iterator[Message]:
        encoder = encoding.value
        for partition, number, batch in batches:
            cells = [
                _recoded(batch, at, encoder.fields[field])
                for field, at in enumerate(np.argsort(encoder.column_order))
            ]
            rows = encoder.assemble(cells, len(batch.labels))
            examples = make_examples(
                rows, batch.labels, batch.weights, None, outline.largest_weight
            )
            yield from _pieces(examples, shards, holdout, [seed, partition, int(number)])

    def deal_validation(batches: Iterator[Batch]) -> Iterator[Message]:
        for number, batch in enumerate(batches):
            labels, weights, _ = read_labels(batch, outline)
            examples = make_examples(
                encoding.value.encode(batch), labels, weights, None, outline.largest_weight
            )
            yield from _pieces(examples, shards, 1.0, [seed, partition_number(), number, 1])

    pieces = answered(coded, deal_training)
    if valid:
        pieces = pieces.union(valid.messages(needed_columns(valid, outline), deal_validation))
    return routed(pieces, shards)


def _pieces(examples: Examples, shards: int, holdout: float, seeds: list[int]) -> Iterator[Message]:
    """The rows that have any weight, dealt at random. A `holdout` share of them is for validation."""
    random = np.random.default_rng(seeds)
    held = random.random(examples.size) < holdout
    order = random.permutation(np.flatnonzero(examples.row_weights()))
    for turn, shard in enumerate(random.permutation(shards)[: len(order)].tolist()):
        own = order[turn::shards]
        yield Message(
            shard,
            random.random(),
            Piece(examples.take(own[~held[own]]), examples.take(own[held[own]])),
        )


def _recoded(batch: CodedBatch, at: int, field: Field) -> FieldFeatures:
    if at not in batch.tallies:
        return batch.cells[at]
    assert isinstance(field, CategoryField | NumberField)
    values, (codes, owners) = batch.tallies[at]["value"], batch.cells[at]
    features = (
        field.encode_texts(values)
        if isinstance(field, CategoryField)
        else field.encode_numbers(values.to_numpy())
    )
    return FieldFeatures(features[codes], owners)


def joined(pieces: Sequence[Piece]) -> Piece:
    return Piece(*map(join_examples, zip(*pieces, strict=True)))


class _SideTotals(NamedTuple):
    train: ExampleTotals
    valid: ExampleTotals

    def __add__(self, other: "_SideTotals") -> "_SideTotals":  # type: ignore[override]
        return _SideTotals(*map(ExampleTotals.merge, self, other))


def totals(shards: DataFrame, count: int, n_features: int) -> tuple[ExampleTotals, ExampleTotals]:
    """Of the rows to train on, and of those to validate on."""

    def count_rows(messages: Iterator[Message]) -> Iterator[Message]:
        sides, shard = _SideTotals(ExampleTotals(n_features), ExampleTotals(n_features)), 0
        for shard, _, piece in sorted(messages, key=lambda message: message.turn):  # noqa: B007
            sides.train.count(piece.train)
            sides.valid.count(piece.valid)
        yield Message(shard % _SHARDS_FOR_THE_DRIVER, shard, sides)

    counted = answered(shards, count_rows)
    if count > _SHARDS_FOR_THE_DRIVER:
        counted = answered(routed(counted, _SHARDS_FOR_THE_DRIVER), summed)
    return summed(Message(0, key, sides) for key, _, sides in collected(counted))[0].content
