"""Rounds of training on the executors: weights go out, and the shards' changes come back merged."""

import dataclasses
import functools
import math
import operator
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from factorloom._click.data.cache import Snapshot
from factorloom._click.data.rows import join_examples
from factorloom._click.models.weights import Weights
from factorloom._click.solvers.epochs import Epoch, Plan
from factorloom._click.solvers.mixing import Change, Mixer, shard_loss
from factorloom._runtime.messages import progress
from factorloom._search import EarlyStopping
from factorloom.errors import TrainingError
from factorloom.spark._shards import Piece, joined
from factorloom.spark._shipping import Share, Shipping

DIRECT_BYTES = 2**28  # Up to this, the shards send their changes straight to the driver.
_PART_BYTES = 2**27
_WARM_ROWS = 200_000
_PATIENCE = 3


class Rounds:
    """Trains weights in place. Every sum is taken in order of shard, so a retried task changes nothing."""

    def __init__(
        self, shipping: Shipping, weights: Weights, plan: Plan, after_round: Callable[[Weights], None]
    ) -> None:
        self._shipping, self._count = shipping, shipping.count
        self._weights, self._plan, self._after_round = weights, plan, after_round

    def train(self, validated: bool) -> tuple[list[Epoch], Epoch]:
        """The rounds, and the one whose weights are left. Each job also validates the weights that it starts from."""
        weights, plan, history = self._weights, self._plan, list[Epoch]()
        stopping = EarlyStopping(_PATIENCE) if validated and plan.patience is not None else None
        mixer, snapshot = Mixer(weights, self._count), Snapshot([weights.table, weights.bias, weights.shared])
        with progress("Training", None if stopping else plan.epochs) as advance:
            began = time.perf_counter()
            change: Change | None = self._warm_start()
            while change is not None:
                (mixer if history else Mixer(weights, 1)).apply(change)
                self._after_round(weights)
                number, train_loss = len(history) + 1, change.loss / change.size
                change, valid_loss = self._round(number, "train" if number < plan.epochs else None)
                if not math.isfinite(train_loss + (valid_loss or 0)):
                    raise TrainingError(f"training diverged in round {number}; lower `learning_rate` or raise `l2`")
                history.append(Epoch(number, train_loss, valid_loss, -began + (began := time.perf_counter())))
                advance(1, f"round {number}" + (f", validation loss {valid_loss:.4f}" if validated else ""))
                if stopping and valid_loss is not None:
                    if stopping.improved(valid_loss):
                        snapshot.take()
                    if stopping.done:
                        break
        if stopping and stopping.best_epoch:
            snapshot.restore()
        return history, history[stopping.best_epoch - 1 if stopping else -1]

    def learn_held_out(self) -> None:
        """One pass over the rows that were set aside, now that they have done their work."""
        change = self._round(0, "valid")[0]
        assert change
        Mixer(self._weights, 1).apply(change)

    def _warm_start(self) -> Change:
        """One task learns first, from part of each shard. Factors that grew apart from nothing would not average."""
        most, plan = max(1, _WARM_ROWS // self._count), self._plan

        def head(pieces: Iterable[Piece]) -> list[Any]:
            return [(piece.shard, piece.train.span(0, min(most, piece.train.size))) for piece in joined(pieces)]

        def gather(parts: Iterable[Any]) -> list[Piece]:
            rows = join_examples(_in_order(parts))
            return [Piece(0, rows, rows.span(0, 0))]

        heads = Shipping(self._shipping.shards.mapPartitions(head).repartition(1).mapPartitions(gather))
        with heads.shares(self._weights) as shares:
            return shares.map(lambda share: _learnt(share, "train", plan, 1)).collect()[0]

    def _round(self, number: int, side: str | None) -> tuple[Change | None, float | None]:
        """The merged change from a pass over one side of each shard, and the validation loss before it."""
        plan, count, size = self._plan, self._count, self._weights.table.nbytes
        parts = 1 if count * size <= DIRECT_BYTES else max(count, size // _PART_BYTES)

        def learn(share: Share) -> Iterator[tuple[int, Any]]:
            """Messages by key: the parts of the change, and under -1 the loss."""
            shard = share.piece.shard
            yield -1, (shard, np.array(shard_loss(share.weights, share.piece.valid, plan.loss)))
            if side:
                seed = int(np.random.SeedSequence([plan.seed, number, shard]).generate_state(1)[0])
                change = _learnt(share, side, dataclasses.replace(plan, seed=seed), count)
                yield from ((part, (shard, change.part(part, parts))) for part in range(parts))

        with self._shipping.shares(self._weights) as shares:
            messages = shares.flatMap(learn)
            if parts > 1:
                messages = messages.partitionBy(parts).mapPartitions(lambda arrived: _sums(arrived).items())
            sums = dict(messages.collect()) if parts > 1 else _sums(messages.collect())
        loss, weight = sums.pop(-1)
        return Change.of_parts(list(sums.values())) if side else None, float(loss / weight) if weight else None


def _learnt(share: Share, side: str, plan: Plan, shards: int) -> Change:
    change = Change.learnt(share.weights, getattr(share.piece, side), plan, shards)
    return dataclasses.replace(change, features=share.features[change.features])


def _sums(messages: Iterable[tuple[int, Any]]) -> dict[int, Any]:
    by_key: dict[int, list[Any]] = {}
    for key, message in messages:
        by_key.setdefault(key, []).append(message)
    return {key: functools.reduce(operator.add, _in_order(sent)) for key, sent in sorted(by_key.items())}


def _in_order(numbered: Iterable[tuple[int, Any]]) -> list[Any]:
    return [item for _, item in sorted(numbered, key=operator.itemgetter(0))]
