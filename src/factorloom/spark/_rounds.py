"""Rounds of training on the executors: weights go out, and the shards' changes come back merged."""

import dataclasses
import math
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from pyspark.sql import DataFrame

from factorloom._fm.data.cache import Snapshot
from factorloom._fm.models.weights import Weights
from factorloom._fm.solvers.epochs import Plan
from factorloom._fm.solvers.mixing import Change, Mixer, shard_loss
from factorloom._fm.training_record import Epoch
from factorloom._runtime.messages import progress
from factorloom._search import EarlyStopping
from factorloom.errors import TrainingError
from factorloom.spark._messages import (
    PARCEL_BYTES,
    Message,
    answered,
    by_key,
    collected,
    routed,
    summed,
)
from factorloom.spark._shards import Piece, joined
from factorloom.spark._shipping import Share, Shipping

DIRECT_BYTES = 2**28  # Up to this, the shards send their changes straight to the driver.
_LOSS = -1  # a key
_WARM_ROWS = 200_000
_PATIENCE = 3
_PARCELS_IN_A_RESULT = 4


class Rounds:
    """Trains weights in place. Every sum is taken in order of shard, so a retried task changes nothing."""

    def __init__(
        self,
        shipping: Shipping,
        rows: int,
        weights: Weights,
        plan: Plan,
        after_round: Callable[[Weights], None],
    ) -> None:
        self._shipping, self._count = shipping, shipping.count
        self._weights, self._plan, self._after_round = weights, plan, after_round
        self._parts = 1 + weights.table.nbytes // PARCEL_BYTES
        # The task that starts the factors off must hold no more weights than any other.
        self._warm_rows = (
            _WARM_ROWS if shipping.ships_whole(weights) else min(_WARM_ROWS, rows // self._count)
        )

    def train(self, validated: bool) -> tuple[list[Epoch], Epoch]:
        """The rounds, and the one whose weights are left. Each job also validates the weights that it starts from."""
        weights, plan, history = self._weights, self._plan, list[Epoch]()
        stopping = EarlyStopping(_PATIENCE) if validated and plan.patience is not None else None
        mixer, snapshot = (
            Mixer(weights, self._count),
            Snapshot([weights.table, weights.bias, weights.shared]),
        )
        with progress("Training", None if stopping else plan.epochs) as advance:
            began = time.perf_counter()
            change: Change | None = self._warm_start()
            while change is not None:
                (mixer if history else Mixer(weights, 1)).apply(change)
                self._after_round(weights)
                number, train_loss = len(history) + 1, change.loss / change.size
                side = "train" if number < plan.epochs else None
                change, valid_loss = (
                    self._round(number, side) if side or validated else (None, None)
                )
                if not math.isfinite(train_loss + (valid_loss or 0)):
                    raise TrainingError(
                        f"training diverged in round {number}; lower `learning_rate` or raise `l2`"
                    )
                history.append(
                    Epoch(number, train_loss, valid_loss, -began + (began := time.perf_counter()))
                )
                advance(
                    1,
                    f"round {number}"
                    + (f", validation loss {valid_loss:.4f}" if validated else ""),
                )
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
        most, plan, parts = max(1, self._warm_rows // self._count), self._plan, self._parts

        def head(messages: Iterator[Message]) -> Iterator[Message]:
            for shard, pieces in by_key(messages).items():
                rows = joined(pieces).train
                yield Message(
                    0, shard / 2**20, Piece(rows.span(0, min(most, rows.size)), rows.span(0, 0))
                )

        heads = Shipping(routed(answered(self._shipping.shards, head), 1), 1)
        with heads.each_share(
            self._weights, lambda share: _learnt(share, "train", plan, 1, parts)
        ) as messages:
            return Change.of_parts(self._merged(messages, 1))

    def _round(self, number: int, side: str | None) -> tuple[Change | None, float | None]:
        """The merged change from a pass over one side of each shard, and the validation loss before it."""
        plan, count, parts = self._plan, self._count, self._parts

        def learn(share: Share) -> Iterator[Message]:
            yield Message(
                _LOSS,
                share.shard,
                np.array(shard_loss(share.weights, share.piece.valid, plan.loss)),
            )
            if side:
                seed = int(
                    np.random.SeedSequence([plan.seed, number, share.shard]).generate_state(1)[0]
                )
                yield from _learnt(share, side, dataclasses.replace(plan, seed=seed), count, parts)

        with self._shipping.each_share(self._weights, learn) as messages:
            (loss, weight), *changes = self._merged(messages, count if side else 0)
        return Change.of_parts(changes) if side else None, float(loss / weight) if weight else None

    def _merged(self, messages: DataFrame, senders: int) -> list[Any]:
        """The sum under each key. A task's result is copied several times in its JVM, so large ones are spread out."""
        large = (
            not self._shipping.ships_whole(self._weights)
            or senders * self._weights.table.nbytes > DIRECT_BYTES
        )
        if senders and large:
            messages = answered(routed(messages, 1 + self._parts // _PARCELS_IN_A_RESULT), summed)
        return [message.content for message in summed(collected(messages))]


def _learnt(share: Share, side: str, plan: Plan, shards: int, parts: int) -> Iterator[Message]:
    """A shard's change, with the number of each part as its key."""
    change = Change.from_shard(share.weights, getattr(share.piece, side), plan, shards)
    change = dataclasses.replace(change, features=share.features[change.features])
    return (Message(part, share.shard, change.part(part, parts)) for part in range(parts))
