"""Computing the signals of (query, place) pairs."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from factorloom._poi.features.kernels import DENSITIES, densities, sampled_product
from factorloom._poi.models.ranker.first_stage import QueryBlock
from factorloom._runtime.arrays import starts_of

_DENSITY_FLOOR = 0.003  # Densities below this all mean "far away".


class Pairs:
    """The candidates of a block of queries. `places` is queries × candidates, with -1 for none.

    Each signal in `signals.SIGNALS` is a method of the same name, or one of the `DENSITIES`. It
    has one value for each pair, which does not depend on the other candidates.
    """

    def __init__(self, block: QueryBlock, places: np.ndarray) -> None:
        self.block = block
        self.is_candidate = places >= 0
        self.query = np.nonzero(self.is_candidate)[0]
        self.place = places[self.is_candidate].astype(np.int32)
        self.starts = starts_of(self.is_candidate.sum(axis=1))
        self._stats = block.stage.stats
        self._user = block.queries.user[self.query]
        self._hour = block.queries.hour[self.query]
        self._n_visited = np.maximum(block.histories.sizes[self._user], 1)

    def signals(self, names: Sequence[str]) -> np.ndarray:
        """Return the named signals as a matrix of pairs × signals."""
        return np.array([self._signal(name) for name in names], np.float32).T.copy()

    def _signal(self, name: str) -> np.ndarray:
        if name in DENSITIES:
            return self._densities[DENSITIES.index(name)]
        return getattr(self, name)()

    # Collaborative signals.

    def tenmf(self) -> np.ndarray:
        return self._tenmf_scores

    def log_tenmf(self) -> np.ndarray:
        return _log(self._tenmf_scores, floor=0.02)

    def ease(self) -> np.ndarray:
        scores = self.block.ease_scores
        if isinstance(scores, np.ndarray):
            return _log(scores[self.query, self.place], floor=0.01)
        # A sampled product with the identity is a quick way to pick cells from a sparse matrix.
        n_queries = len(self.block.queries)
        rows = np.arange(n_queries + 1, dtype=np.int32)
        identity = csr_array((np.ones(n_queries, np.float32), rows[:-1], rows))
        picked = sampled_product(identity, rows[:-1], scores, self.starts, self.place)
        return _log(picked, floor=0.01)

    def same_outing(self) -> np.ndarray:
        moves = self._product(self.block.histories.visited, self._stats.outing_moves, self.place)
        return _log(moves / self._n_visited, floor=0.001)

    # Social signals.

    def friends(self) -> np.ndarray:
        stats = self._stats
        return _log(self._among_friends(stats.friend_weights, stats.histories.visited), floor=0.05)

    def friends_lately(self) -> np.ndarray:
        stats = self._stats
        return _log(self._among_friends(stats.friendships, stats.visited_lately), floor=0.3)

    def count_friends_who_went(self) -> np.ndarray:
        """This is not a signal. Reasons quote it."""
        return self._among_friends(self._stats.friendships, self._stats.histories.visited)

    # Signals of the area, the hour and the category.

    def crowding(self) -> np.ndarray:
        return _log(self._stats.area.visitors[self.place], floor=1)

    def hour(self) -> np.ndarray:
        return np.log(self._stats.hour_lift[self._hour, self.place])

    def hour_of_first_visits(self) -> np.ndarray:
        return np.log(self._stats.first_visit_lift[self._hour, self.place])

    def part_of_day(self) -> np.ndarray:
        return np.log(self._stats.part_of_day_lift[self._hour, self.place])

    def hour_of_area(self) -> np.ndarray:
        return np.log(self._stats.area.hour_lift[self._hour, self.place])

    def liked_category(self) -> np.ndarray:
        """How much more of the user's places than of everybody's are in this category."""
        category = self._stats.category[self.place]
        n_alike = self._product(self.block.histories.visited, self._stats.in_category, category)
        usual_share = self._stats.category_shares[category]
        return np.log((n_alike / usual_share + 10) / (self._n_visited + 10))

    def hour_of_category(self) -> np.ndarray:
        return np.log(self._stats.category_lift[self._hour, self._stats.category[self.place]])

    # Signals of popularity and recency.

    def visitors(self) -> np.ndarray:
        return _log(self._stats.visitors[self.place], floor=1)

    def returns(self) -> np.ndarray:
        return np.log(self._stats.checkins_per_visitor[self.place])

    def casual_visitors(self) -> np.ndarray:
        return np.log(self._stats.casual_visitors[self.place])

    def new_visitors_lately(self) -> np.ndarray:
        return _log(self._stats.new_visitors_lately[self.place], floor=0.3)

    def days_with_new_visitors(self) -> np.ndarray:
        return _log(self._stats.days_with_new_visitors.total[self.place], floor=1)

    def such_days_lately(self) -> np.ndarray:
        return _log(self._stats.days_with_new_visitors.recent[self.place], floor=0.3)

    def age(self) -> np.ndarray:
        return _log(self._stats.age[self.place], floor=0.03)

    # Signals of the user alone.

    def user_places(self) -> np.ndarray:
        return np.log(self._n_visited)

    def user_mainstream(self) -> np.ndarray:
        """The mean log popularity of the user's places."""
        visited = self.block.histories.place[self.block.visited_entries]
        totals = self._sum_by_query(np.log1p(self._stats.visitors[visited]))
        return totals[self.query] / self._n_visited

    def user_at_hour(self) -> np.ndarray:
        """How active the user is at about this hour."""
        totals = self._sum_by_query(self.block.hour_match)
        return np.log((totals[self.query] + 1) / (self._n_visited + 5))

    def user_absence(self) -> np.ndarray:
        return _log(self.block.histories.absence[self._user], floor=0.01)

    def user_stay(self) -> np.ndarray:
        return _log(self.block.histories.active_span[self._user], floor=0.01)

    # Shared steps.

    def _product(self, by_user: csr_array, right: csr_array, columns: np.ndarray) -> np.ndarray:
        """For each pair, the cell of `by_user @ right` at its user and its column."""
        return sampled_product(by_user, self.block.queries.user, right, self.starts, columns)

    def _among_friends(self, friends: csr_array, visited: csr_array) -> np.ndarray:
        is_newcomer = self.block.histories is not self._stats.histories
        if is_newcomer:
            return np.zeros(len(self.place), np.float32)
        return self._product(friends, visited, self.place)

    @cached_property
    def _tenmf_scores(self) -> np.ndarray:
        tenmf, vectors = self.block.stage.tenmf, self.block.tenmf_vectors
        assert tenmf and vectors is not None
        place_vectors = tenmf.blend.places
        spans = pairwise(self.starts.tolist())
        scores = [
            place_vectors[self.place[start:stop]] @ vector
            for vector, (start, stop) in zip(vectors, spans, strict=True)
        ]
        return np.concatenate(scores)

    @cached_property
    def _query_of_entry(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.block.queries)), np.diff(self.block.visited_starts))

    def _sum_by_query(self, amounts: np.ndarray) -> np.ndarray:
        """Add up one amount for each of the block's visited entries."""
        return np.bincount(self._query_of_entry, amounts, len(self.block.queries))

    @cached_property
    def _densities(self) -> np.ndarray:
        histories = self.block.histories
        entries = self.block.visited_entries
        visited = histories.place[entries]
        is_located = self._stats.located[visited]

        def as_shares(weights: np.ndarray, prior: int = 0) -> np.ndarray:
            totals = self._sum_by_query(weights) + prior
            return weights / totals[self._query_of_entry] * is_located

        points = self._stats.points
        weighted_points = np.vstack(
            [
                points[visited].T,
                as_shares(np.log1p(histories.checkins[entries]) ** 2),
                as_shares(np.ones(len(visited))),
                as_shares(histories.recency[entries]),
                as_shares(self.block.hour_match, prior=1),
            ]
        )
        sums = densities(
            weighted_points, self.block.visited_starts, points[self.place], self.starts
        )
        return _log(sums, floor=_DENSITY_FLOOR)


def _log(values: np.ndarray, floor: float) -> np.ndarray:
    return np.log(np.maximum(values, 0) + np.float32(floor))
