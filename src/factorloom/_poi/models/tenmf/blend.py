"""Scores from one or more decompositions: a single inner product, with their components side by side."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from factorloom._poi.data.queries import Queries
from factorloom._poi.data.visits import Visits
from factorloom._poi.models.tenmf.crowd import Crowd
from factorloom._poi.models.tenmf.member import Member
from factorloom._recommend.query.inner_product import InnerProductIndex
from factorloom._recommend.query.ranking import Eligible, Ranking

_BLOCK_QUERIES = 1 << 14


class Blend:
    """A weighted sum of the members' scores, and of the crowd's."""

    def __init__(
        self, members: Sequence[Member], weights: Sequence[float], crowd: Crowd | None = None
    ) -> None:
        self.crowd = crowd if crowd and crowd.weight else None
        self.members, self.weights = list(members), [float(weight) for weight in weights]
        self.parts = [
            (member, weight) for member, weight in zip(members, self.weights, strict=True) if weight
        ]

    @cached_property
    def places(self) -> np.ndarray:
        """The vector of each place."""
        factors = [member.places for member, _ in self.parts] + (
            [self.crowd.places] if self.crowd else []
        )
        return factors[0] if len(factors) == 1 else np.hstack(factors)

    @cached_property
    def index(self) -> InnerProductIndex:
        return InnerProductIndex(self.places)

    def vectors(self, queries: Queries) -> np.ndarray:
        """The vector of each query."""
        parts = [
            member.users[queries.user] * member.at(queries) * weight
            for member, weight in self.parts
        ]
        return self._joined(parts, queries)

    def newcomer_vectors(self, history: Visits, queries: Queries) -> np.ndarray:
        """The same for a user who was not in training."""
        parts = [
            weight * member.parts_of_user(history)[1].sum(0) * member.at(queries)
            for member, weight in self.parts
        ]
        return self._joined(parts, queries)

    def _joined(self, parts: list[np.ndarray], queries: Queries) -> np.ndarray:
        return np.hstack([*parts, self.crowd.vectors(queries)] if self.crowd else parts)

    def top(
        self, queries: Queries, k: int, eligible: Eligible, threads: int | None = None
    ) -> Ranking:
        ranking = Ranking.empty(len(queries), k)
        for start in range(0, len(queries), _BLOCK_QUERIES):
            block = queries[rows := slice(start, start + _BLOCK_QUERIES)]
            ranking.put(rows, self.index.top(self.vectors(block), block.user, k, eligible, threads))
        return ranking

    @property
    def _learnt(self) -> np.ndarray:
        """The places' vectors without the crowd's components."""
        return self.places[:, : sum(member.places.shape[1] for member, _ in self.parts)]

    @cached_property
    def _lengths(self) -> np.ndarray:
        return np.sqrt(np.einsum("ij,ij->i", self._learnt, self._learnt))

    def cosines(self, place: int) -> np.ndarray:
        """The cosine between one place's vector and each place's."""
        scale = np.maximum(self._lengths * self._lengths[place], np.float32(1e-30))
        return self._learnt @ self._learnt[place] / scale
