"""Rounds of training. Each sends the weights to the shards, and merges the shards' changes."""

import dataclasses
import math
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from pyspark.sql import DataFrame

from factorloom._fm.data.cache import Snapshot
from factorloom._fm.models.heads import Heads
from factorloom._fm.models.weights import Weights
from factorloom._fm.solvers.epochs import Plan
from factorloom._fm.solvers.mixing import Change, Mixer, shard_loss
from factorloom._fm.training_record import Epoch
from factorloom._runtime.messages import progress
from factorloom._runtime.wording import Message
from factorloom._search import EarlyStopping
from factorloom.errors import TrainingError
from factorloom.spark._packets import (
    PACKET_BYTES,
    Packet,
    collect,
    group_by_key,
    map_packets,
    shuffle_by_key,
    sum_by_key,
)
from factorloom.spark._shards import ShardRows, Subset, join_shard_rows
from factorloom.spark._shipping import ShardRunner, ShardTask

DIRECT_BYTES = 2**28  # Up to this total, the shards send their changes straight to the driver.
_LOSS_KEY = -1  # It sorts before the keys of a change's parts.
_WARM_ROWS = 200_000
_PATIENCE = 3
_PACKETS_PER_RESULT = 4


class RoundTrainer:
    """Trains weights in place. Sums are taken in order of shard, so retries change nothing."""

    def __init__(
        self,
        runner: ShardRunner,
        *,
        n_rows: int,
        heads: Heads,
        plan: Plan,
        after_round: Callable[[Weights], None],
    ) -> None:
        self._runner = runner
        self._heads = heads
        self._plan = plan
        self._after_round = after_round
        self._n_parts = 1 + heads[0].table.nbytes // PACKET_BYTES  # of each head's change
        self._warm_rows = _WARM_ROWS
        if not runner.can_broadcast(heads):
            # The task that makes the warm start must not need more weights than any other.
            self._warm_rows = min(_WARM_ROWS, n_rows // runner.n_shards)

    def train(self, has_validation: bool) -> tuple[list[Epoch], Epoch]:
        """Return the record of every round, and of the round whose weights were kept."""
        stopping = None
        if has_validation and self._plan.patience is not None:
            stopping = EarlyStopping(_PATIENCE)
        best_weights = Snapshot([array for head in self._heads for array in head.arrays()])
        history = []
        with progress("Training", None if stopping else self._plan.epochs) as advance:
            for epoch in self._rounds(has_validation):
                history.append(epoch)
                status = f"round {len(history)}"
                if has_validation:
                    status += f", validation loss {epoch.valid_loss:.4f}"
                advance(1, status)
                if stopping and epoch.valid_loss is not None:
                    if stopping.improved(epoch.valid_loss):
                        best_weights.take()
                    if stopping.done:
                        break
        if stopping and stopping.best_epoch:
            best_weights.restore()
            return history, history[stopping.best_epoch - 1]
        return history, history[-1]

    def train_on_holdout(self) -> None:
        """Make one pass over the held-out rows, once validation no longer needs them."""
        changes, _ = self._run_job(0, "valid")
        for head, change in zip(self._heads, changes, strict=True):
            Mixer(head, 1).apply(change)

    def _rounds(self, has_validation: bool) -> Iterator[Epoch]:
        """Apply each round's change to the weights, and then yield the round's record.

        One Spark job both validates a round's weights and computes the next round's change.
        """
        mixers = [Mixer(head, self._runner.n_shards) for head in self._heads]
        began = time.perf_counter()
        changes = self._warm_start()
        number = 1
        while changes:
            for head, mixer, change in zip(self._heads, mixers, changes, strict=True):
                # The warm start came from a single task.
                (Mixer(head, 1) if number == 1 else mixer).apply(change)
                self._after_round(head)
            train_loss = changes[0].loss / changes[0].size

            changes, valid_loss = [], None
            if number < self._plan.epochs:
                changes, valid_loss = self._run_job(number, "train")
            elif has_validation:
                _, valid_loss = self._run_job(number, None)
            if not math.isfinite(train_loss + (valid_loss or 0)):
                raise TrainingError(
                    Message(
                        "training diverged in round {number}; lower `learning_rate` or raise `l2`",
                        number=number,
                    )
                )
            ended = time.perf_counter()
            yield Epoch(number, train_loss, valid_loss, ended - began)
            began = ended
            number += 1

    def _warm_start(self) -> list[Change]:
        """Train in one task, on the first rows of each shard, and return each head's change.

        If the shards all began from random factors, theirs would differ too much to be averaged.
        """
        rows_per_shard = max(1, self._warm_rows // self._runner.n_shards)
        plan = self._plan
        n_parts = self._n_parts

        def take_first_rows(packets: Iterator[Packet]) -> Iterator[Packet]:
            for shard, parts in group_by_key(packets).items():
                examples = join_shard_rows(parts).train
                first_rows = examples.span(0, min(rows_per_shard, examples.size))
                position = shard / 2**20  # The positions of a shard's rows must be below 1.
                yield Packet(0, position, ShardRows(first_rows, examples.span(0, 0)))

        def train_alone(task: ShardTask) -> Iterator[Packet]:
            return _train_shard(task, "train", plan, 1, n_parts)

        single_shard = shuffle_by_key(map_packets(self._runner.shards, take_first_rows), 1)
        with ShardRunner(single_shard, 1).map_shards(self._heads, train_alone) as packets:
            return self._joined(self._sum(packets, n_changes=1))

    def _run_job(self, number: int, subset: Subset | None) -> tuple[list[Change], float | None]:
        """Return the summed changes of a pass over `subset`, and the validation loss before it."""
        plan = self._plan
        n_shards = self._runner.n_shards
        n_parts = self._n_parts

        def validate_and_train(task: ShardTask) -> Iterator[Packet]:
            loss_and_weight = shard_loss(task.heads, task.rows.valid, plan.loss)
            yield Packet(_LOSS_KEY, task.shard, np.array(loss_and_weight))
            if subset:
                seeds = np.random.SeedSequence([plan.seed, number, task.shard])
                shard_plan = dataclasses.replace(plan, seed=int(seeds.generate_state(1)[0]))
                yield from _train_shard(task, subset, shard_plan, n_shards, n_parts)

        with self._runner.map_shards(self._heads, validate_and_train) as packets:
            (loss, weight), *parts = self._sum(packets, n_changes=n_shards if subset else 0)
        valid_loss = float(loss / weight) if weight else None
        return self._joined(parts), valid_loss

    def _joined(self, parts: list[Change]) -> list[Change]:
        starts = range(0, len(parts), self._n_parts)
        return [Change.of_parts(parts[start : start + self._n_parts]) for start in starts]

    def _sum(self, packets: DataFrame, n_changes: int) -> list[Any]:
        """Return the sum under each key.

        The JVM copies a task's result several times, so large changes are first summed in parts.
        """
        total_bytes = n_changes * len(self._heads) * self._heads[0].table.nbytes
        is_large = total_bytes > DIRECT_BYTES or not self._runner.can_broadcast(self._heads)
        if n_changes and is_large:
            n_tasks = 1 + len(self._heads) * self._n_parts // _PACKETS_PER_RESULT
            packets = map_packets(shuffle_by_key(packets, n_tasks), sum_by_key)
        return [packet.content for packet in sum_by_key(collect(packets))]


def _train_shard(
    task: ShardTask, subset: Subset, plan: Plan, n_shards: int, n_parts: int
) -> Iterator[Packet]:
    """Make one pass over a shard. Yield the heads' changes in parts, which are keyed in order."""
    changes = Change.from_shard(task.heads, task.rows.subset(subset), plan, n_shards)
    for head, change in enumerate(changes):
        change = dataclasses.replace(change, features=task.features[change.features])
        for part in range(n_parts):
            yield Packet(head * n_parts + part, task.shard, change.part(part, n_parts))
