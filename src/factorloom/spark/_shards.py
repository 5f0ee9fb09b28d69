"""Encoded rows, dealt evenly into shards that stay on the executors."""

import pickle
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark import RDD, Accumulator, StorageLevel, TaskContext
from pyspark.sql import DataFrame

from factorloom._click.data.dataset import Totals
from factorloom._click.data.outliers import tamed
from factorloom._click.data.rows import Examples, join_examples
from factorloom._click.data.sources import Source
from factorloom._click.data.target import LabelReader
from factorloom._click.encoding.table_encoder import TableEncoder
from factorloom._click.training_data import examples_of
from factorloom.spark._batches import FrameReader
from factorloom.spark._pilot import VALID, Outline

_MOST_PIECE_ROWS = 250_000


class Piece(NamedTuple):
    shard: int
    train: Examples
    valid: Examples


def deal(
    frame: DataFrame,
    encoder: TableEncoder,
    outline: Outline,
    shards: int,
    holdout: float,
    seed: int,
    reading: FrameReader,
    strays: Accumulator,
) -> RDD:
    """A partition of pieces for each shard. However the input is split or sorted, each shard is a fair sample of it.

    Beside the rows marked `VALID`, a random `holdout` share is set aside for validation. `strays` counts stray labels.
    """
    shipped, target = frame.sparkSession.sparkContext.broadcast(encoder), outline.target

    def encode(records: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        task = TaskContext.get()
        partition = task.partitionId() if task else 0
        for number, batch in enumerate(reading.batches(records)):
            labels, weights = LabelReader(Source(batch.table), target).read(batch)
            usual = labels if target.is_classification else tamed(labels, *outline.label_range)
            strays.add(int(np.count_nonzero(usual != labels)))
            encoded = shipped.value.encode(batch)
            examples = examples_of(encoded, target.standardise(usual), weights, None, outline.largest_weight)
            random = np.random.default_rng([seed, partition, number])
            valid = batch.cells[VALID].to_numpy() | (random.random(examples.size) < holdout)
            order = random.permutation(np.flatnonzero(examples.row_weights()))
            for turn, shard in enumerate(random.permutation(shards)[: len(order)].tolist()):
                rows = order[turn::shards]
                piece = Piece(shard, examples.take(rows[~valid[rows]]), examples.take(rows[valid[rows]]))
                yield pa.record_batch({"shard": [shard], "draw": [random.random()], "piece": [pickle.dumps(piece)]})

    def settle(rows: Iterable) -> Iterator[Piece]:
        """A shuffle brings pieces in any order; their draws give the same one every time."""
        waiting: list[Piece] = []
        for row in sorted(rows, key=lambda row: row.draw):
            waiting.append(pickle.loads(row.piece))
            if sum(piece.train.size for piece in waiting) >= _MOST_PIECE_ROWS:
                yield from joined(waiting)
                waiting = []
        yield from joined(waiting)

    pieces = frame.mapInArrow(encode, "shard long, draw double, piece binary")
    dealt = pieces.repartitionById(shards, pieces.shard.cast("int"))
    return dealt.rdd.mapPartitions(settle).persist(StorageLevel.MEMORY_AND_DISK)


def joined(pieces: Iterable[Piece]) -> list[Piece]:
    """The pieces of a shard as one, or none if it is empty."""
    if not (parts := list(pieces)):
        return []
    train, valid = (join_examples([piece[side] for piece in parts]) for side in (1, 2))  # type: ignore[misc]
    return [Piece(parts[0].shard, train, valid)]


def totals(shards: RDD, n_features: int) -> tuple[Totals, Totals]:
    """Of the rows to train on, and of those to validate on."""

    def count(pieces: Iterable[Piece]) -> Iterator[tuple[Totals, Totals]]:
        train, valid = Totals(n_features), Totals(n_features)
        for piece in pieces:
            train.count(piece.train)
            valid.count(piece.valid)
        yield train, valid

    counted = shards.mapPartitions(count)
    reduce = counted.treeReduce if shards.getNumPartitions() > 16 else counted.reduce
    return reduce(lambda one, other: (one[0].absorb(other[0]), one[1].absorb(other[1])))
