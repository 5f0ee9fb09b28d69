"""What the training check-ins say of each place, whoever asks. Each table is built when it is first needed."""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from factorloom._poi.data.geography import nearest_places, points_km
from factorloom._poi.data.visits import Visits
from factorloom._poi.features.graphs import social_graph
from factorloom._poi.features.histories import LATELY, Histories, TimeScale
from factorloom._poi.features.hours import HOURS, lift_of_counts, visitors_by_hour
from factorloom._poi.features.kernels import NEAR_KM
from factorloom._recommend.query.sparse import scaled_rows

_DAY = 86_400
_OUTING_SECONDS, _OUTING_STEPS = 6 * 3600, 3
_LEAST_FOLLOWING = 1e-3  # So no place has more than a thousand that follow it.
_AREA_KM, _GRIDS = 0.7, 8
_GRID_STEP = np.array(
    [0.8191725, 0.6710436, 0.5497005]
)  # Its multiples spread evenly over the unit cube.
_NEIGHBOURS = 16


class PlaceStats:
    def __init__(self, visits: Visits, threads: int | None) -> None:
        self.visits, self._threads = visits, threads
        self.time_scale = TimeScale.of(visits)
        self.histories = Histories(visits, self.time_scale)
        self.visitors = self._sums(None)

    def _sums(self, amounts: np.ndarray | None) -> np.ndarray:
        """For each place, the sum of an amount given for each of its visitors."""
        return np.bincount(self.histories.place, amounts, self.visits.n_places).astype(np.float32)

    @cached_property
    def visitors_of(self) -> csr_array:
        """Places × users."""
        return self.histories.visited.T.tocsr()

    @cached_property
    def returns(self) -> np.ndarray:
        """Check-ins for each visitor. Homes and offices have many, and few strangers go there."""
        return (self._sums(self.histories.checkins) + 1) / (self.visitors + 1)

    @cached_property
    def casual_visitors(self) -> np.ndarray:
        """The mean of 1 / the number of places that its visitors have."""
        return (self._sums(1 / self.histories.sizes[self.histories.user]) + 0.03) / (
            self.visitors + 1
        )

    @cached_property
    def new_visitors_lately(self) -> np.ndarray:
        return self._sums(np.exp(-self.histories.first_age / 0.1))

    @cached_property
    def days_with_new_visitors(self) -> tuple[np.ndarray, np.ndarray]:
        """All such days, and the same with old ones faded. One crowded event makes a single day."""
        assert self.time_scale and self.visits.time is not None
        days = (self.time_scale.now - self.visits.time[self.histories.firsts]) // _DAY
        day, place = np.divmod(
            np.unique(days * self.visits.n_places + self.histories.place), self.visits.n_places
        )
        faded = np.exp(-day * (_DAY / self.time_scale.unit / 0.7))
        return np.bincount(place, None, self.visits.n_places), np.bincount(
            place, faded, self.visits.n_places
        )

    @cached_property
    def age(self) -> np.ndarray:
        """That of its first check-in."""
        age = np.zeros(self.visits.n_places, np.float32)
        np.maximum.at(age, self.histories.place, self.histories.first_age)
        return age

    @cached_property
    def following(self) -> csr_array:
        """Places × places: how often users went from one to the other within an outing, as shares of each row."""
        visits, size = self.visits, self.visits.n_places
        assert visits.time is not None
        order = np.lexsort((visits.time, visits.user))
        user, place, time = visits.user[order], visits.place[order], visits.time[order]
        moves = csr_array((size, size), dtype=np.float32)
        for step in range(1, _OUTING_STEPS + 1):
            before, after = slice(None, -step), slice(step, None)
            made = (user[before] == user[after]) & (time[after] - time[before] < _OUTING_SECONDS)
            rows = np.flatnonzero(made & (place[before] != place[after]))
            pairs, pair = np.unique(
                place[rows].astype(np.int64) * size + place[rows + step], return_inverse=True
            )
            users = np.bincount(
                np.unique(pair * visits.n_users + user[rows]) // visits.n_users
            )  # Each counts once.
            ends = tuple(end.astype(np.int32) for end in np.divmod(pairs, size))
            moves += csr_array(((users / step).astype(np.float32), ends), shape=(size, size))
        moves += moves.T
        moves = scaled_rows(moves, 1 / (moves.sum(axis=1) + 10))
        moves.data[moves.data < _LEAST_FOLLOWING] = 0
        moves.eliminate_zeros()
        return moves

    @cached_property
    def ties(self) -> csr_array:
        return social_graph(self.visits)

    @cached_property
    def friendships(self) -> csr_array:
        links, size = self.visits.friends, self.visits.n_users
        once = csr_array(
            (np.ones(len(links), np.float32), tuple(np.ascontiguousarray(links.T))),
            shape=(size, size),
        )
        return once + once.T

    @cached_property
    def visited_lately(self) -> csr_array:
        return self.histories.matrix(np.exp(-self.histories.last_age / LATELY))

    @cached_property
    def by_hour(self) -> csr_array:
        return visitors_by_hour(self.visits)

    @cached_property
    def hour_lift(self) -> np.ndarray:
        return lift_of_counts(self.by_hour, 1.0, 10.0)

    @cached_property
    def part_of_day_lift(self) -> np.ndarray:
        return lift_of_counts(self.by_hour, 3.0, 3.0)

    @cached_property
    def first_visit_lift(self) -> np.ndarray:
        cells = self.histories.place, self.visits.hour[self.histories.firsts].astype(np.int32)
        counts = csr_array(
            (np.ones(len(cells[0]), np.float32), cells), shape=(self.visits.n_places, HOURS)
        )
        return lift_of_counts(counts, 1.5, 10.0)

    @cached_property
    def category(self) -> np.ndarray:
        """A code for each place. Those with no category share one."""
        assert self.visits.place_categories is not None
        return (
            self.visits.place_categories.fill_null("").rank("dense").to_numpy().astype(np.int32) - 1
        )

    @cached_property
    def in_category(self) -> csr_array:
        return _membership(self.category)

    @cached_property
    def category_shares(self) -> np.ndarray:
        return (self.visitors @ self.in_category + 0.1) / self.visitors.sum()

    @cached_property
    def category_lift(self) -> np.ndarray:
        return lift_of_counts(self.in_category.T @ self.by_hour, 1.5, 20.0)

    @cached_property
    def located(self) -> np.ndarray:
        return ~np.isnan(self.visits.place_coordinates).any(axis=1)

    @cached_property
    def points(self) -> np.ndarray:
        """Positions in space. A place with none lies at the Earth's centre, far from all others."""
        return np.nan_to_num(points_km(self.visits.place_coordinates)).astype(np.float32)

    @cached_property
    def area(self) -> tuple[np.ndarray, np.ndarray]:
        """The visitors around each place, and their lift by hour: sums within a cell, averaged over shifted grids."""
        visitors, by_hour = self.visitors * self.located, scaled_rows(self.by_hour, self.located)
        around, hours = np.zeros(len(visitors), np.float32), np.zeros(by_hour.shape, np.float32)
        for grid in range(_GRIDS):
            corner = np.floor(self.points / _AREA_KM + grid * _GRID_STEP % 1).astype(np.int64)
            cell = np.unique(corner @ (2**40, 2**20, 1), return_inverse=True)[1].astype(np.int32)
            around += np.bincount(cell, visitors)[cell] / _GRIDS
            hours += ((_membership(cell).T @ by_hour).toarray() / _GRIDS)[cell]
        return around, lift_of_counts(hours, 1.5, 20.0)

    @cached_property
    def nearby(self) -> csr_array:
        """Places × places: each one's nearest few, by closeness and visitors."""
        place, other, km = nearest_places(self.visits.place_coordinates, _NEIGHBOURS, self._threads)
        weights = np.sqrt(self.visitors[other]) / (1 + (km / NEAR_KM) ** 2)
        return csr_array(
            (weights.astype(np.float32), (place, other)), shape=(self.visits.n_places,) * 2
        )


def _membership(group: np.ndarray) -> csr_array:
    """Items × groups, with a single 1 in each row."""
    return csr_array(
        (np.ones(len(group), np.float32), group, np.arange(len(group) + 1, dtype=np.int32))
    )
