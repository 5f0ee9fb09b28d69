"""Scores from similar users, similar places or friends."""

from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import csr_array

from factorloom._poi.features.graphs import social_graph
from factorloom._poi.models.base import FitContext
from factorloom._poi.models.baselines.slotted import MatrixModel, Scorer
from factorloom._recommend.query.sparse import (
    add_product,
    from_lists,
    largest_products,
    scaled_rows,
    unit_rows,
)
from factorloom._runtime.messages import warn
from factorloom._storage import Contents

NEIGHBOURS = (10, 30, 100, 300, 1000)
SHARPNESS = (0.5, 1.0, 1.5, 2.0, 3.0)
RARITY = (0.0, 0.15, 0.3, 0.5, 0.7)
_MOST_SHARPNESS = 8


def product_scorer(left: csr_array, right: csr_array) -> Scorer:
    """Scores that are the users' rows of `left @ right`."""
    return lambda users: add_product(
        np.zeros((len(users), right.shape[1]), np.float32), left, users, right
    )


def similar_users(visited: csr_array, settings: dict[str, Any]) -> csr_array:
    """Each user's nearest `neighbours`, weighted by the cosine between their sets of places, to `sharpness`."""
    unit = unit_rows(visited)
    similar = _strongest(unit, unit.T.tocsr(), settings["neighbours"])
    similar.data **= min(settings["sharpness"], _MOST_SHARPNESS)
    return similar


def similar_places(visited: csr_array, settings: dict[str, Any]) -> csr_array:
    """From each place i to its nearest `neighbours` j: shared visitors / (√visitors(i) × visitors(j) ^ `rarity`).

    A rarity of 0.5 gives the cosine; less favours popular places.
    """
    visitors = visited.T.tocsr()
    rare = np.maximum(np.diff(visitors.indptr), 1.0) ** -min(settings["rarity"], 1.0)
    return _strongest(
        unit_rows(visitors), scaled_rows(visitors, rare).T.tocsr(), settings["neighbours"]
    )


def _strongest(left: csr_array, right: csr_array, count: int) -> csr_array:
    return from_lists(
        largest_products(left, np.arange(left.shape[0]), right, count), right.shape[1]
    )


class UserCf(MatrixModel):
    """The visits of users with similar places."""

    defaults: ClassVar[dict[str, Any]] = {"neighbours": 100, "sharpness": 1.5}
    grid: ClassVar[dict[str, tuple[Any, ...]]] = {"neighbours": NEIGHBOURS, "sharpness": SHARPNESS}

    def scorer(self, visited: csr_array, trained: Contents) -> Scorer:
        return product_scorer(similar_users(visited, self.settings), visited)


class ItemCf(MatrixModel):
    """Similarity to the user's places."""

    defaults: ClassVar[dict[str, Any]] = {"neighbours": 100, "rarity": 0.3}
    grid: ClassVar[dict[str, tuple[Any, ...]]] = {"rarity": RARITY, "neighbours": NEIGHBOURS}

    def scorer(self, visited: csr_array, trained: Contents) -> Scorer:
        return product_scorer(visited, similar_places(visited, self.settings))


class Friends(MatrixModel):
    """The visits of friends, weighted by TenMF's social graph."""

    defaults: ClassVar[dict[str, Any]] = {"friend_share": 0.5}
    grid: ClassVar[dict[str, tuple[Any, ...]]] = {"friend_share": (0.0, 0.1, 0.25, 0.5, 0.75, 1.0)}
    uses_friends = True

    @cached_property
    def _ties(self) -> csr_array:
        return social_graph(self.visits, self.settings["friend_share"])

    def learn(self, run: FitContext) -> None:
        if not len(self.visits.friends):
            warn("there are no friendships, so this model can only list popular places")
        super().learn(run)

    def scorer(self, visited: csr_array, trained: Contents) -> Scorer:
        return product_scorer(self._ties, visited)
