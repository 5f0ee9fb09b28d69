import numpy as np
import pytest

from factorloom._poi.data.geography import distance_km
from factorloom._poi.data.slots import Slots
from factorloom._poi.features.graphs import social_graph, spatial_graph, temporal_graph
from factorloom.errors import InputError


def test_friends_are_weighted_by_shared_friends_and_places(town_checkins):
    visits = town_checkins._visits
    places = [set(visits.place[visits.user == user]) for user in range(visits.n_users)]
    friends = [set() for _ in places]
    for first, second in visits.friends:
        friends[first].add(second)
        friends[second].add(first)
    expected = np.zeros((visits.n_users,) * 2)
    for a, b in visits.friends:
        of_friends, of_places = (
            len(sets[a] & sets[b]) / len(sets[a] | sets[b]) for sets in (friends, places)
        )
        expected[a, b] = expected[b, a] = 0.3 * of_friends + 0.7 * of_places
    np.testing.assert_allclose(social_graph(visits, 0.3).toarray(), expected, rtol=1e-6)


def test_distances_hold_at_short_and_long_range():
    assert distance_km(np.array([40.0, -74]), np.array([40 + 1e-7, -74])) == pytest.approx(
        1.11195e-5, rel=1e-4
    )
    assert distance_km(np.array([0.0, 0]), np.array([0.0, 180])) == pytest.approx(20015.1, abs=0.1)


@pytest.mark.parametrize("radius_km", [0, 0.3])
def test_nearby_places_equal_a_search_of_all_pairs(radius_km):
    coordinates = np.random.default_rng(0).normal((51.5, 0), 0.005, (80, 2))
    distances = distance_km(coordinates[:, None], coordinates) + np.diag(np.full(80, np.inf))
    near = (distances <= np.sort(distances)[:, [3]]) & (distances <= (radius_km or np.inf))
    expected = (near | near.T) * 0.05 / np.maximum(distances, 0.05)
    np.testing.assert_allclose(
        spatial_graph(coordinates, 4, radius_km).toarray(), expected, rtol=1e-4
    )


def test_places_at_one_spot_across_the_date_line_and_nowhere():
    coordinates = np.array([[0, 179.999], [0, -179.999], [0, 170], [0, 170], [np.nan, np.nan]])
    expected = np.zeros((5, 5))
    expected[[0, 1], [1, 0]], expected[[2, 3], [3, 2]] = 0.05 / 0.22239, 1
    np.testing.assert_allclose(spatial_graph(coordinates, 1).toarray(), expected, rtol=1e-4)
    assert spatial_graph(coordinates[3:]).nnz == 0


@pytest.mark.parametrize(
    ("count", "neighbours"),
    [
        (24, [1, 23]),
        (2, [1]),
        (1, []),
        (28, [1, 4, 8, 12, 16, 20, 24, 27]),
        (7, [1, 2, 3, 4, 5, 6]),
    ],
)
def test_slots_form_a_ring_and_join_across_days(count, neighbours):
    graph = temporal_graph(Slots(count)).toarray()
    assert np.flatnonzero(graph[0]).tolist() == neighbours
    assert set(graph.ravel()) <= {0, 1}
    assert (graph == np.roll(graph, (1, 1), (0, 1))).all()


@pytest.mark.parametrize("count", [0, -24, 11, 77, 2880])
def test_slots_must_divide_the_day(count):
    with pytest.raises(InputError, match="divide the day"):
        Slots(count)
