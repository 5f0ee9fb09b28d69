"""The signals of (query, place) pairs: a method, or a density, for each name in the catalogue."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from factorloom._poi.features.kernels import DENSITIES, densities, sampled_product
from factorloom._poi.models.ranker.first_stage import Block
from factorloom._runtime.arrays import starts_of

_FAR = 0.003  # Densities below this are much alike.


class Pairs:
    """`places` is queries × candidates, with -1 for none. A pair's signals do not depend on the other candidates."""

    def __init__(self, block: Block, places: np.ndarray) -> None:
        self.block, self.listed, self._facts = block, places >= 0, block.stage.places
        self.query, self.place = np.nonzero(self.listed)[0], places[self.listed].astype(np.int32)
        self.starts = starts_of(self.listed.sum(axis=1))
        self._user, self._hour = block.queries.user[self.query], block.queries.hour[self.query]
        self._size = np.maximum(block.histories.sizes[self._user], 1)

    def matrix(self, names: Sequence[str]) -> np.ndarray:
        """Pairs × signals."""
        columns = [
            self._densities[DENSITIES.index(name)] if name in DENSITIES else getattr(self, name)()
            for name in names
        ]
        return np.array(columns, np.float32).T.copy()

    def tenmf(self) -> np.ndarray:
        return self._tenmf

    def log_tenmf(self) -> np.ndarray:
        return _log(self._tenmf, 0.02)

    def ease(self) -> np.ndarray:
        scores, size = self.block.ease, len(self.block.queries)
        if isinstance(scores, np.ndarray):
            return _log(scores[self.query, self.place], 0.01)
        rows = np.arange(size + 1, dtype=np.int32)
        each = csr_array((np.ones(size, np.float32), rows[:-1], rows))
        return _log(sampled_product(each, rows[:-1], scores, self.starts, self.place), 0.01)

    def same_outing(self) -> np.ndarray:
        return _log(
            self._sums(self.block.histories.visited, self._facts.following) / self._size, 0.001
        )

    def friends(self) -> np.ndarray:
        return _log(self._among_friends(self._facts.ties, self._facts.histories.visited), 0.05)

    def friends_lately(self) -> np.ndarray:
        return _log(self._among_friends(self._facts.friendships, self._facts.visited_lately), 0.3)

    def friends_who_went(self) -> np.ndarray:
        return self._among_friends(self._facts.friendships, self._facts.histories.visited)

    def crowding(self) -> np.ndarray:
        return _log(self._facts.area[0][self.place], 1)

    def hour(self) -> np.ndarray:
        return np.log(self._facts.hour_lift[self._hour, self.place])

    def hour_of_first_visits(self) -> np.ndarray:
        return np.log(self._facts.first_visit_lift[self._hour, self.place])

    def part_of_day(self) -> np.ndarray:
        return np.log(self._facts.part_of_day_lift[self._hour, self.place])

    def hour_of_area(self) -> np.ndarray:
        return np.log(self._facts.area[1][self._hour, self.place])

    def liked_category(self) -> np.ndarray:
        category = self._facts.category[self.place]
        own = self._sums(self.block.histories.visited, self._facts.in_category, category)
        return np.log((own / self._facts.category_shares[category] + 10) / (self._size + 10))

    def hour_of_category(self) -> np.ndarray:
        return np.log(self._facts.category_lift[self._hour, self._facts.category[self.place]])

    def visitors(self) -> np.ndarray:
        return _log(self._facts.visitors[self.place], 1)

    def returns(self) -> np.ndarray:
        return np.log(self._facts.returns[self.place])

    def casual_visitors(self) -> np.ndarray:
        return np.log(self._facts.casual_visitors[self.place])

    def new_visitors_lately(self) -> np.ndarray:
        return _log(self._facts.new_visitors_lately[self.place], 0.3)

    def days_with_new_visitors(self) -> np.ndarray:
        return _log(self._facts.days_with_new_visitors[0][self.place], 1)

    def such_days_lately(self) -> np.ndarray:
        return _log(self._facts.days_with_new_visitors[1][self.place], 0.3)

    def age(self) -> np.ndarray:
        return _log(self._facts.age[self.place], 0.03)

    def user_places(self) -> np.ndarray:
        return np.log(self._size)

    def user_mainstream(self) -> np.ndarray:
        own = self.block.histories.place[self.block.own[1]]
        return self._own_sums(np.log1p(self._facts.visitors[own]))[self.query] / self._size

    def user_at_hour(self) -> np.ndarray:
        return np.log((self._own_sums(self.block.timely)[self.query] + 1) / (self._size + 5))

    def user_absence(self) -> np.ndarray:
        return _log(self.block.histories.absence[self._user], 0.01)

    def user_stay(self) -> np.ndarray:
        return _log(self.block.histories.stay[self._user], 0.01)

    def _sums(
        self, left: csr_array, right: csr_array, columns: np.ndarray | None = None
    ) -> np.ndarray:
        columns = self.place if columns is None else columns
        return sampled_product(left, self.block.queries.user, right, self.starts, columns)

    def _among_friends(self, ties: csr_array, visited: csr_array) -> np.ndarray:
        known = self.block.histories is self._facts.histories  # A newcomer has no friends yet.
        return self._sums(ties, visited) if known else np.zeros(len(self.place), np.float32)

    @cached_property
    def _tenmf(self) -> np.ndarray:
        assert self.block.stage.tenmf and self.block.vectors is not None
        places, spans = self.block.stage.tenmf.blend.places, pairwise(self.starts.tolist())
        scores = [
            places[self.place[start:stop]] @ vector
            for vector, (start, stop) in zip(self.block.vectors, spans, strict=True)
        ]
        return np.concatenate(scores)

    @cached_property
    def _owner(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.block.queries)), np.diff(self.block.own[0]))

    def _own_sums(self, amounts: np.ndarray) -> np.ndarray:
        return np.bincount(self._owner, amounts, len(self.block.queries))

    @cached_property
    def _densities(self) -> np.ndarray:
        histories, (starts, entries) = self.block.histories, self.block.own
        own, often = histories.place[entries], np.log1p(histories.checkins[entries]) ** 2
        kinds = (
            (often, 0),
            (np.ones(len(own)), 0),
            (histories.freshness[entries], 0),
            (self.block.timely, 1),
        )
        weights = [
            each / (self._own_sums(each) + prior)[self._owner] * self._facts.located[own]
            for each, prior in kinds
        ]
        points = self._facts.points
        return _log(
            densities(
                np.vstack([points[own].T, *weights]), starts, points[self.place], self.starts
            ),
            _FAR,
        )


def _log(values: np.ndarray, floor: float) -> np.ndarray:
    return np.log(np.maximum(values, 0) + np.float32(floor))
