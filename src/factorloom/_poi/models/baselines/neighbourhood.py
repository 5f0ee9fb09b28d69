"""Scores from similar users, similar places or friends."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy.sparse import csr_array

from factorloom._poi.features.graphs import social_graph
from factorloom._poi.models.base import FitContext, ModelParams
from factorloom._poi.models.baselines.slotted import MatrixModel, Scorer
from factorloom._recommend.query.sparse import (
    add_product,
    from_lists,
    largest_products,
    scaled_rows,
    unit_rows,
)
from factorloom._runtime.messages import warn
from factorloom._search import Grid
from factorloom._storage import Contents

_NEIGHBOURS = (10, 30, 100, 300, 1000)
_MAX_SHARPNESS = 8


@dataclass(frozen=True)
class UserCfParams(ModelParams):
    neighbours: int = 100
    sharpness: float = 1.5  # The power of the cosine between two users.


@dataclass(frozen=True)
class ItemCfParams(ModelParams):
    neighbours: int = 100
    rarity: float = 0.3  # With 0.5 the similarity is the cosine. Less favours popular places.


@dataclass(frozen=True)
class FriendsParams(ModelParams):
    friend_share: float = 0.5


class UserCf(MatrixModel):
    """Scores a place by the visits of similar users."""

    params: UserCfParams = UserCfParams()
    grid: ClassVar[Grid] = {"neighbours": _NEIGHBOURS, "sharpness": (0.5, 1.0, 1.5, 2.0, 3.0)}

    def scorer(self, visited: csr_array, trained: Contents) -> Scorer:
        return product_scorer(similar_users(visited, self.params), visited)


class ItemCf(MatrixModel):
    """Scores a place by its similarity to the user's places."""

    params: ItemCfParams = ItemCfParams()
    grid: ClassVar[Grid] = {"rarity": (0.0, 0.15, 0.3, 0.5, 0.7), "neighbours": _NEIGHBOURS}

    def scorer(self, visited: csr_array, trained: Contents) -> Scorer:
        return product_scorer(visited, similar_places(visited, self.params))


class Friends(MatrixModel):
    """Scores a place by the visits of friends, weighted by TenMF's social graph."""

    params: FriendsParams = FriendsParams()
    grid: ClassVar[Grid] = {"friend_share": (0.0, 0.1, 0.25, 0.5, 0.75, 1.0)}
    uses_friends = True

    @cached_property
    def _friend_weights(self) -> csr_array:
        return social_graph(self.visits, self.params.friend_share)

    def learn(self, run: FitContext) -> None:
        if not len(self.visits.friends):
            warn("there are no friendships, so this model can only list popular places")
        super().learn(run)

    def scorer(self, visited: csr_array, trained: Contents) -> Scorer:
        return product_scorer(self._friend_weights, visited)


def product_scorer(left: csr_array, right: csr_array) -> Scorer:
    """Make a scorer that returns the users' rows of `left @ right`."""

    def score(users: np.ndarray) -> np.ndarray:
        return add_product(np.zeros((len(users), right.shape[1]), np.float32), left, users, right)

    return score


def similar_users(visited: csr_array, params: UserCfParams) -> csr_array:
    """Link each user to their nearest neighbours, by a power of the cosine of their places."""
    unit = unit_rows(visited)
    similar = _top_of_product(unit, unit.T.tocsr(), params.neighbours)
    similar.data **= min(params.sharpness, _MAX_SHARPNESS)
    return similar


def similar_places(visited: csr_array, params: ItemCfParams) -> csr_array:
    """Link each place i to its nearest neighbours j.

    The weight is their shared visitors / (√visitors(i) × visitors(j) ** rarity).
    """
    visitors = visited.T.tocsr()
    discount = np.maximum(np.diff(visitors.indptr), 1.0) ** -min(params.rarity, 1.0)
    discounted = scaled_rows(visitors, discount).T.tocsr()
    return _top_of_product(unit_rows(visitors), discounted, params.neighbours)


def _top_of_product(left: csr_array, right: csr_array, count: int) -> csr_array:
    """Return `left @ right`, with only the largest `count` cells of each row."""
    best = largest_products(left, np.arange(left.shape[0]), right, count)
    return from_lists(best, right.shape[1])
