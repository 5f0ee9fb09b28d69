"""Events held out of a fit, of both kinds: some of each user's, and all those at some items."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from factorloom._items.data.dataset import ItemData
from factorloom._items.data.events import EventLog
from factorloom._items.model import ItemModel
from factorloom._metrics import ranking
from factorloom._recommend.query.ranking import Eligible

_SHARE, _COLD_SHARE = 0.15, 0.1
_MOST_QUERIES, _FEWEST_QUERIES = 2500, 50


@dataclass(frozen=True, eq=False)
class Answers:
    """Queries, and the items that each one's user went on to like. With a context, each event is a query."""

    asked: EventLog  # one event of each query, for its user and context
    true_query: np.ndarray
    true_item: np.ndarray
    allowed: np.ndarray | None = None

    @classmethod
    def of(
        cls, events: EventLog, allowed: np.ndarray | None = None, most: float = math.inf
    ) -> Self:
        """`most` queries are drawn, if there are more."""
        keys = events.user if events.context is None else np.arange(len(events))
        _, firsts, query = np.unique(keys, return_index=True, return_inverse=True)
        kept = np.random.default_rng(0).permutation(len(firsts)) < most
        pairs = np.unique(
            (np.cumsum(kept) - 1)[query[kept[query]]] << 32 | events.item[kept[query]]
        )
        return cls(events.take(firsts[kept]), pairs >> 32, pairs & 0xFFFFFFFF, allowed)

    def __len__(self) -> int:
        return len(self.asked)

    @property
    def n_true(self) -> np.ndarray:
        return np.bincount(self.true_query, minlength=len(self))

    def lists(self, model: ItemModel, k: int, threads: int | None) -> np.ndarray:
        context = self.asked.context
        given = (
            None if context is None else model.data.context.values(context) @ model.machine.context
        )
        return model.top(
            model.queries(self.asked.user, given), k, Eligible(model.counts, self.allowed), threads
        ).items

    def hits(self, lists: np.ndarray) -> np.ndarray:
        return ranking.find_hits(lists, self.true_query, self.true_item)

    def ndcg(self, model: ItemModel, threads: int | None) -> float:
        return float(
            ranking.ndcg(self.hits(self.lists(model, 10, threads)), self.n_true, 10).mean()
        )


def hold_out(data: ItemData, seed: int) -> tuple[ItemData, Answers | None, Answers | None]:
    """The data to train on, and the warm and cold answers; None where there are too few to tell anything by.

    Warm answers are the last of each user's liked items, or any without times. Cold ones are ranked among themselves.
    """
    log, random, (starts, items, _) = data.log, np.random.default_rng(seed), data.log.likes
    sizes, described = np.diff(starts), np.diff(data.items.features.indptr) > 0
    cold = (random.random(len(data.items)) < _COLD_SHARE) & (log.popularity > 0) & described
    user = np.repeat(np.arange(len(sizes)), sizes)
    if log.time is None:
        items = items[np.argsort(user + random.random(len(user)))]
    kept = np.maximum(np.floor(sizes * (1 - _SHARE) + random.random(len(sizes))), 1)
    last = np.arange(len(user)) - starts[user] >= kept[user]
    held = (
        np.isin(log.user.astype(np.int64) << 32 | log.item, user[last] << 32 | items[last])
        & ~cold[log.item]
    )
    train = log.take(np.flatnonzero(~held & ~cold[log.item]))
    usable = (log.weight > 0) & (np.diff(train.likes.starts) > 0)[log.user]
    kinds = (held, ~cold), (cold[log.item], cold)
    answers = [
        Answers.of(log.take(np.flatnonzero(rows & usable)), allowed, _MOST_QUERIES)
        for rows, allowed in kinds
    ]
    warm, new = (each if len(each) >= _FEWEST_QUERIES else None for each in answers)
    return replace(data, log=train), warm, new
