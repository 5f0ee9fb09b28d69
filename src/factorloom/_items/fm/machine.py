"""A fitted FM between a query and an item.

The score is the inner product of the sum of the query's vectors with the sum of the item's, plus
the sum of the item's weights.
"""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from factorloom._items.data.dataset import ItemData
from factorloom._items.data.events import EventLog
from factorloom._items.privacy import shared_context_features, shared_user_features
from factorloom._recommend.query.sparse import unit_rows
from factorloom._storage import Contents

HISTORY = 48  # The number of events that a query looks back on.
# An event's weight in a history, by the number of later events.
RECENCY = (0.5 ** (np.arange(HISTORY) / 10)).astype(np.float32)

_ITEM_SIDE = ("items", "item_features")
_TIE_BREAK = 0.01


@dataclass(frozen=True, eq=False)
class ItemFM:
    """A vector for each feature. One that was never trained is zero.

    The vectors on the item's side have one more column, which holds the feature's weight.
    """

    items: np.ndarray
    item_features: np.ndarray
    histories: np.ndarray  # For an item in a user's history.
    users: np.ndarray
    user_features: np.ndarray
    context: np.ndarray

    @staticmethod
    def sizes(data: ItemData) -> dict[str, int]:
        """Return the number of features in each part, in the order of the fields."""
        return {
            "items": len(data.items),
            "item_features": data.items.coder.size,
            "histories": len(data.items),
            "users": len(data.users),
            "user_features": data.users.coder.size,
            "context": data.context.size,
        }

    @classmethod
    def from_table(cls, table: np.ndarray, data: ItemData) -> Self:
        """Split one table of all the features' vectors, each followed by its weight."""
        parts = {}
        start = 0
        for name, size in cls.sizes(data).items():
            rows = table[start : start + size]
            parts[name] = rows if name in _ITEM_SIDE else np.ascontiguousarray(rows[:, :-1])
            start += size
        return cls(**parts)

    @classmethod
    def zeros(cls, data: ItemData, n_factors: int) -> Self:
        n_features = sum(cls.sizes(data).values())
        return cls.from_table(np.zeros((n_features, n_factors + 1), np.float32), data)

    @classmethod
    def tie_breaker(cls, data: ItemData) -> Self:
        """Return an FM with no factors, which only breaks ties in favour of popular items."""
        machine = cls.zeros(data, 0)
        machine.items[:, 0] = _TIE_BREAK * np.log1p(data.log.popularity)
        return machine

    @property
    def n_factors(self) -> int:
        return self.users.shape[1]

    def grown(self, data: ItemData) -> Self:
        """Return a copy with zeros for the users and items that `data` has added."""
        parts = {}
        for name, size in self.sizes(data).items():
            part = getattr(self, name)
            parts[name] = np.pad(part, ((0, size - len(part)), (0, 0)))
        return type(self)(**parts)

    def without_users(self, is_removed: np.ndarray) -> Self:
        return replace(self, users=self.users[~is_removed])

    def without_private(self, shared: ItemData) -> Self:
        """Return a copy with zeros for whatever rests on too few users of the `shared` data."""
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
        """Return, for each item, the sum of the vectors of its id and its features."""
        vectors = data.items.coder.values(data.items.features) @ self.item_features
        vectors += self.items
        return vectors

    def history_vectors(self, log: EventLog, users: np.ndarray) -> np.ndarray:
        """Return the sum of the vectors of each user's history, weighted as in training."""
        liked, ages = log.likes.of(users)
        shape = (len(users), len(self.histories))
        if log.time is not None:
            weights = np.append(RECENCY, np.float32(0))[np.minimum(ages, HISTORY)]
            histories = unit_rows(csr_array((weights, liked.indices, liked.indptr), shape))
        else:
            # Training saw a sample of a long history. All of it, scaled down, has the same mean.
            sizes = np.diff(liked.indptr)
            scales = np.sqrt(np.minimum(sizes, HISTORY)) / np.maximum(sizes, 1)
            weights = np.repeat(scales, sizes).astype(np.float32)
            histories = csr_array((weights, liked.indices, liked.indptr), shape)
        return histories @ self.histories

    def to_contents(self) -> Contents:
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        return Contents({"n_factors": self.n_factors}, arrays)

    @classmethod
    def from_contents(cls, contents: Contents, data: ItemData) -> Self:
        n_factors = contents.meta["n_factors"]
        parts = {}
        for name, size in cls.sizes(data).items():
            width = n_factors + 1 if name in _ITEM_SIDE else n_factors
            parts[name] = contents.array(name, np.float32, size, width)
        return cls(**parts)
