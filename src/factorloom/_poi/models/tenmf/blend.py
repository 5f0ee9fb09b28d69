"""The scores of a blend of decompositions: one inner product, with all components side by side."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from factorloom._poi.data.queries import Queries
from factorloom._poi.data.visits import Visits
from factorloom._poi.models.tenmf.member import Member
from factorloom._poi.models.tenmf.prior import PopularityPrior
from factorloom._recommend.query.inner_product import InnerProductIndex
from factorloom._recommend.query.ranking import Eligible, Ranking

_BLOCK_QUERIES = 2**14


class Blend:
    """A weighted sum of the members' scores, plus the popularity prior if there is one."""

    def __init__(
        self,
        members: Sequence[Member],
        weights: Sequence[float],
        prior: PopularityPrior | None = None,
    ) -> None:
        self.members = list(members)
        self.weights = [float(weight) for weight in weights]
        self.prior = prior
        weighted = zip(self.members, self.weights, strict=True)
        self.active = [(member, weight) for member, weight in weighted if weight]

    @cached_property
    def places(self) -> np.ndarray:
        """The vector of each place."""
        factors = [member.places for member, _ in self.active]
        if self.prior:
            factors.append(self.prior.places)
        return factors[0] if len(factors) == 1 else np.hstack(factors)

    @cached_property
    def index(self) -> InnerProductIndex:
        return InnerProductIndex(self.places)

    def vectors(self, queries: Queries) -> np.ndarray:
        """Return the vector of each query."""
        parts = [
            member.users[queries.user] * member.time_factors(queries) * weight
            for member, weight in self.active
        ]
        return self._join(parts, queries)

    def newcomer_vectors(self, history: Visits, queries: Queries) -> np.ndarray:
        """Return the vector of each query from a user who was not in the training data."""
        parts = [
            weight * member.fold_in(history).parts.sum(axis=0) * member.time_factors(queries)
            for member, weight in self.active
        ]
        return self._join(parts, queries)

    def all_day_vectors(self, users: np.ndarray) -> np.ndarray:
        """Return each user's vector, averaged over all times. It leaves out the prior."""
        parts = [member.users[users] * member.all_day * weight for member, weight in self.active]
        return np.hstack(parts)

    def _join(self, parts: list[np.ndarray], queries: Queries) -> np.ndarray:
        if self.prior:
            parts.append(self.prior.vectors(queries))
        return np.hstack(parts)

    def top(
        self, queries: Queries, k: int, eligible: Eligible, threads: int | None = None
    ) -> Ranking:
        ranking = Ranking.empty(len(queries), k)
        for start in range(0, len(queries), _BLOCK_QUERIES):
            rows = slice(start, start + _BLOCK_QUERIES)
            block = queries[rows]
            ranking.put(rows, self.index.top(self.vectors(block), block.user, k, eligible, threads))
        return ranking

    def cosines(self, place: int) -> np.ndarray:
        """Return the cosine between one place's learned vector and that of every place."""
        norms = np.maximum(self._norms * self._norms[place], np.float32(1e-30))
        return self._learned_places @ self._learned_places[place] / norms

    @property
    def _learned_places(self) -> np.ndarray:
        """The places' vectors without the prior's components."""
        width = sum(member.places.shape[1] for member, _ in self.active)
        return self.places[:, :width]

    @cached_property
    def _norms(self) -> np.ndarray:
        return np.sqrt(np.einsum("ij,ij->i", self._learned_places, self._learned_places))
