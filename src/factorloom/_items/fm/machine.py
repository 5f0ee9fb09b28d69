"""A fitted FM: score = <sum of the query's vectors, sum of the item's> + sum of the item's weights."""

import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array, eye_array, hstack

from factorloom._items.data.dataset import ItemData
from factorloom._items.data.events import EventLog
from factorloom._items.fm.kernels import WEIGHT
from factorloom._items.fm.training import HISTORY, RECENCY, Sequences, SoftmaxTrainer
from factorloom._items.privacy import shared_context_features, shared_user_features
from factorloom._recommend.query.sparse import unit_rows
from factorloom._runtime.arrays import starts_of
from factorloom._runtime.threads import Workers
from factorloom._storage import Contents

_AVERAGING = 0.5  # The share of the earlier epochs in the weights that are kept.


@dataclass(frozen=True, eq=False)
class Machine:
    """A vector for each feature. Those of the item's side end in its weight. What was never trained is zero."""

    items: np.ndarray
    item_features: np.ndarray
    histories: np.ndarray  # for an item in a user's history
    users: np.ndarray
    user_features: np.ndarray
    context: np.ndarray

    @staticmethod
    def sizes(data: ItemData) -> list[int]:
        items, users = data.items, data.users
        return [
            len(items),
            items.coder.size,
            len(items),
            len(users),
            users.coder.size,
            data.context.size,
        ]

    @classmethod
    def of(cls, table: np.ndarray, data: ItemData) -> Self:
        """From all the vectors, each with its weight."""
        parts = np.split(table, np.cumsum(cls.sizes(data))[:-1])
        return cls(*parts[:2], *(np.ascontiguousarray(part[:, :-1]) for part in parts[2:]))

    @classmethod
    def blank(cls, data: ItemData) -> Self:
        """With no factors: it only breaks ties, in favour of popular items."""
        machine = cls.of(np.zeros((sum(cls.sizes(data)), 1), np.float32), data)
        machine.items[:, 0] = 0.01 * np.log1p(data.log.popularity)
        return machine

    @property
    def n_factors(self) -> int:
        return self.users.shape[1]

    def grown(self, data: ItemData) -> Self:
        """With zeros for the users and items that were added."""
        pairs = zip(vars(self).values(), self.sizes(data), strict=True)
        return type(self)(*(np.pad(part, ((0, size - len(part)), (0, 0))) for part, size in pairs))

    def without_users(self, gone: np.ndarray) -> Self:
        return replace(self, users=self.users[~gone])

    def without_private(self, shared: ItemData) -> Self:
        """With zeros for each item and feature that rests on too few of the users in the `shared` data."""
        is_learned = (shared.log.popularity > 0)[:, None]
        context = self.context
        if shared.log.context is not None:
            context = context * shared_context_features(shared.log)[:, None]
        return replace(
            self,
            items=self.items * is_learned,
            histories=self.histories * is_learned,
            user_features=self.user_features * shared_user_features(shared)[:, None],
            context=context,
        )

    def item_vectors(self, data: ItemData) -> np.ndarray:
        vectors = data.items.coder.values(data.items.features) @ self.item_features
        vectors += self.items
        return vectors

    def history_vectors(self, log: EventLog, users: np.ndarray) -> np.ndarray:
        """Weighted as in training. Without times, all of a long history stands in for a sample of it."""
        liked, ages = log.likes.of(users)
        sizes = np.diff(liked.indptr)
        if log.time is None:
            values = np.repeat(
                np.sqrt(np.minimum(sizes, HISTORY)) / np.maximum(sizes, 1), sizes
            ).astype(np.float32)
        else:
            values = np.r_[RECENCY, np.float32(0)][np.minimum(ages, HISTORY)]
        rows = csr_array((values, liked.indices, liked.indptr), (len(users), len(self.histories)))
        return (rows if log.time is None else unit_rows(rows)) @ self.histories

    def to_contents(self) -> Contents:
        return Contents({"n_factors": self.n_factors}, dict(vars(self)))

    @classmethod
    def from_contents(cls, contents: Contents, data: ItemData) -> Self:
        shapes = zip(cls.__dataclass_fields__, cls.sizes(data), (1, 1, 0, 0, 0, 0), strict=True)
        width = contents.meta["n_factors"]
        return cls(
            *(contents.array(name, np.float32, size, width + extra) for name, size, extra in shapes)
        )


def sequences_of(data: ItemData) -> Sequences:
    """With a context each event is a target; without, each liked item is."""
    log, sizes = data.log, Machine.sizes(data)
    firsts = starts_of(np.array(sizes)).tolist()

    def placed(part: int, *blocks: Any) -> csr_array:
        rows = hstack([csr_array(block) for block in blocks], "csr", np.float32)
        return csr_array(
            (rows.data, rows.indices + firsts[part], rows.indptr), (rows.shape[0], firsts[-1])
        )

    starts, items, strengths = log.likes
    context = None
    if log.context is not None:
        liked = log.take(np.flatnonzero(log.weight))
        starts, items = starts_of(np.bincount(liked.user, minlength=log.shape[0])), liked.item
        strengths, context = (
            liked.strength(liked.weight),
            placed(5, data.context.values(liked.context)),
        )
    user_rows, item_rows = (
        placed(
            part,
            eye_array(len(side), dtype=np.float32, format="csr"),
            side.coder.values(side.features),
        )
        for part, side in ((3, data.users), (0, data.items))
    )
    return Sequences(
        starts, items, strengths, log.time is not None, user_rows, item_rows, context, firsts[2]
    )


def epochs_of(
    data: ItemData,
    settings: Mapping[str, Any],
    seed: int,
    workers: Workers,
    deadline: float = math.inf,
) -> Iterator[tuple[float, np.ndarray]]:
    """After each epoch until the deadline: the epochs done, and the table for `Machine.of`, which is used again."""
    trainer, width = SoftmaxTrainer(sequences_of(data), settings, seed), settings["n_factors"]
    table, done = np.zeros((len(trainer.vectors), width + 1), np.float32), 0.0
    for epoch in range(settings["epochs"]):
        done += trainer.epoch(workers, deadline)
        fresh = (trainer.trained * np.float32(1 - _AVERAGING if epoch else 1))[:, None]
        table *= _AVERAGING
        table[:, :width] += trainer.vectors[:, :width] * fresh
        table[:, width] += trainer.scalars[:, WEIGHT] * fresh[:, 0]
        yield done, table
        if time.perf_counter() > deadline:
            return
