"""Statistics of each place in the training check-ins. They are the same for every query."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from factorloom._poi.data.geography import nearest_places, points_km
from factorloom._poi.data.visits import Visits
from factorloom._poi.features.graphs import social_graph
from factorloom._poi.features.histories import RECENCY_SCALE, Histories, TimeScale
from factorloom._poi.features.hours import HOURS, lift_of_counts, visitors_by_hour
from factorloom._poi.features.kernels import NEAR_KM
from factorloom._recommend.query.sparse import scaled_rows

_DAY = 86_400
# Two check-ins belong to one outing if they are at most so many steps and seconds apart.
_OUTING_STEPS = 3
_OUTING_SECONDS = 6 * 3600
_MIN_MOVE_SHARE = 1e-3  # Smaller shares are dropped, so a place keeps at most a thousand.
_AREA_KM = 0.7
_N_GRIDS = 8
# The multiples of this shift spread evenly over the unit cube.
_GRID_SHIFT = np.array([0.8191725, 0.6710436, 0.5497005])
_N_NEIGHBOURS = 16


class DayCounts(NamedTuple):
    """A number of days for each place."""

    total: np.ndarray
    recent: np.ndarray  # The same, with older days counting less.


class Area(NamedTuple):
    """The surroundings of each place."""

    visitors: np.ndarray
    hour_lift: np.ndarray


class PlaceStats:
    """Tables with a value for each place. Each is built when it is first needed."""

    def __init__(self, visits: Visits, threads: int | None) -> None:
        self.visits = visits
        self._threads = threads
        self.time_scale = TimeScale.of(visits)
        self.histories = Histories(visits, self.time_scale)
        self.visitors = self._sum_by_place(None)

    def _sum_by_place(self, amounts: np.ndarray | None) -> np.ndarray:
        """Add up one amount for each entry of the histories. None counts the entries."""
        return np.bincount(self.histories.place, amounts, self.visits.n_places).astype(np.float32)

    # Popularity.

    @cached_property
    def visited_by(self) -> csr_array:
        """Places × users, with a 1 for each visitor."""
        return self.histories.visited.T.tocsr()

    @cached_property
    def checkins_per_visitor(self) -> np.ndarray:
        """This is high for homes and offices, where few strangers go."""
        return (self._sum_by_place(self.histories.checkins) + 1) / (self.visitors + 1)

    @cached_property
    def casual_visitors(self) -> np.ndarray:
        """The mean, over a place's visitors, of 1 / the number of places that they have visited."""
        casualness = 1 / self.histories.sizes[self.histories.user]
        return (self._sum_by_place(casualness) + 0.03) / (self.visitors + 1)

    # Recency and sequence. These need dates.

    @cached_property
    def new_visitors_lately(self) -> np.ndarray:
        return self._sum_by_place(np.exp(-self.histories.first_age / 0.1))

    @cached_property
    def days_with_new_visitors(self) -> DayCounts:
        """Days are counted in place of visitors, so that one crowded event counts once."""
        assert self.time_scale and self.visits.time is not None
        n_places = self.visits.n_places
        days_ago = (self.time_scale.now - self.visits.time[self.histories.first_rows]) // _DAY
        day, place = np.divmod(np.unique(days_ago * n_places + self.histories.place), n_places)
        decay = np.exp(-day * (_DAY / self.time_scale.unit / 0.7))
        return DayCounts(np.bincount(place, None, n_places), np.bincount(place, decay, n_places))

    @cached_property
    def age(self) -> np.ndarray:
        """The age of each place's first check-in."""
        age = np.zeros(self.visits.n_places, np.float32)
        np.maximum.at(age, self.histories.place, self.histories.first_age)
        return age

    @cached_property
    def visited_lately(self) -> csr_array:
        """Users × places, with older visits counting less."""
        return self.histories.as_matrix(np.exp(-self.histories.last_age / RECENCY_SCALE))

    @cached_property
    def outing_moves(self) -> csr_array:
        """Places × places: how often users went to both in one outing, as shares of each row."""
        moves = _count_outing_moves(self.visits)
        moves += moves.T
        moves = scaled_rows(moves, 1 / (moves.sum(axis=1) + 10))
        moves.data[moves.data < _MIN_MOVE_SHARE] = 0
        moves.eliminate_zeros()
        return moves

    # Friends.

    @cached_property
    def friend_weights(self) -> csr_array:
        """Users × users, with more weight for friends who are alike."""
        return social_graph(self.visits)

    @cached_property
    def friendships(self) -> csr_array:
        """Users × users, with a 1 for each friend."""
        first, second = np.ascontiguousarray(self.visits.friends.T)
        shape = (self.visits.n_users, self.visits.n_users)
        one_way = csr_array((np.ones(len(first), np.float32), (first, second)), shape=shape)
        return one_way + one_way.T

    # Hours. A lift is a matrix of hours × places.

    @cached_property
    def by_hour(self) -> csr_array:
        return visitors_by_hour(self.visits)

    @cached_property
    def hour_lift(self) -> np.ndarray:
        return lift_of_counts(self.by_hour, spread=1.0, prior=10.0)

    @cached_property
    def part_of_day_lift(self) -> np.ndarray:
        return lift_of_counts(self.by_hour, spread=3.0, prior=3.0)

    @cached_property
    def first_visit_lift(self) -> np.ndarray:
        hours = self.visits.hour[self.histories.first_rows].astype(np.int32)
        ones = np.ones(len(hours), np.float32)
        shape = (self.visits.n_places, HOURS)
        first_visits = csr_array((ones, (self.histories.place, hours)), shape=shape)
        return lift_of_counts(first_visits, spread=1.5, prior=10.0)

    # Categories.

    @cached_property
    def category(self) -> np.ndarray:
        """A code for each place's category. The places that have none share a code."""
        assert self.visits.place_categories is not None
        ranks = self.visits.place_categories.fill_null("").rank("dense")
        return ranks.to_numpy().astype(np.int32) - 1

    @cached_property
    def in_category(self) -> csr_array:
        return _one_hot(self.category)

    @cached_property
    def category_shares(self) -> np.ndarray:
        return (self.visitors @ self.in_category + 0.1) / self.visitors.sum()

    @cached_property
    def category_lift(self) -> np.ndarray:
        return lift_of_counts(self.in_category.T @ self.by_hour, spread=1.5, prior=20.0)

    # Geography.

    @cached_property
    def located(self) -> np.ndarray:
        return ~np.isnan(self.visits.place_coordinates).any(axis=1)

    @cached_property
    def points(self) -> np.ndarray:
        """Positions in km. A place with none lies at the Earth's centre, far from all others."""
        return np.nan_to_num(points_km(self.visits.place_coordinates)).astype(np.float32)

    @cached_property
    def area(self) -> Area:
        """Sums within each place's cell of a grid, averaged over several shifted grids."""
        visitors = self.visitors * self.located
        by_hour = scaled_rows(self.by_hour, self.located)
        area_visitors = np.zeros(len(visitors), np.float32)
        area_by_hour = np.zeros(by_hour.shape, np.float32)
        for grid in range(_N_GRIDS):
            corner = np.floor(self.points / _AREA_KM + grid * _GRID_SHIFT % 1).astype(np.int64)
            _, cell = np.unique(corner @ (2**40, 2**20, 1), return_inverse=True)
            cell = cell.astype(np.int32)
            area_visitors += np.bincount(cell, visitors)[cell] / _N_GRIDS
            area_by_hour += ((_one_hot(cell).T @ by_hour).toarray() / _N_GRIDS)[cell]
        return Area(area_visitors, lift_of_counts(area_by_hour, spread=1.5, prior=20.0))

    @cached_property
    def nearby(self) -> csr_array:
        """Places × places: each one's nearest neighbours, weighted by closeness and visitors."""
        coordinates = self.visits.place_coordinates
        place, other, km = nearest_places(coordinates, _N_NEIGHBOURS, self._threads)
        weights = np.sqrt(self.visitors[other]) / (1 + (km / NEAR_KM) ** 2)
        shape = (self.visits.n_places, self.visits.n_places)
        return csr_array((weights.astype(np.float32), (place, other)), shape=shape)


def _count_outing_moves(visits: Visits) -> csr_array:
    """Count the users who went from one place to another. A move in n steps counts 1/n."""
    assert visits.time is not None
    order = np.lexsort((visits.time, visits.user))
    user, place, time = visits.user[order], visits.place[order], visits.time[order]
    n_places = visits.n_places
    moves = csr_array((n_places, n_places), dtype=np.float32)
    for step in range(1, _OUTING_STEPS + 1):
        is_one_outing = (user[:-step] == user[step:]) & (
            time[step:] - time[:-step] < _OUTING_SECONDS
        )
        rows = np.flatnonzero(is_one_outing & (place[:-step] != place[step:]))
        keys = place[rows].astype(np.int64) * n_places + place[rows + step]
        distinct_moves, move = np.unique(keys, return_inverse=True)
        n_users = np.bincount(np.unique(move * visits.n_users + user[rows]) // visits.n_users)
        origin, destination = np.divmod(distinct_moves, n_places)
        cells = (origin.astype(np.int32), destination.astype(np.int32))
        moves += csr_array(((n_users / step).astype(np.float32), cells), shape=moves.shape)
    return moves


def _one_hot(codes: np.ndarray) -> csr_array:
    """Return a matrix whose row i has a single 1, in the column `codes[i]`."""
    starts = np.arange(len(codes) + 1, dtype=np.int32)
    return csr_array((np.ones(len(codes), np.float32), codes, starts))
