"""Baselines beside dense NumPy versions of their formulas."""

import numpy as np
import pytest

from factorloom._poi.data.queries import Queries
from factorloom._poi.features.graphs import social_graph
from factorloom._poi.models.base import FitContext
from factorloom._poi.models.baselines.ease_forms import ByNeighbours, ByPlaces, ByUsers
from factorloom._poi.registry import model_class

HOUR = 19


@pytest.fixture(scope="module")
def visits(town_checkins):
    return town_checkins._visits


@pytest.fixture(scope="module")
def went(visits):
    """Users × places × hours."""
    cube = np.zeros((visits.n_users, visits.n_places, 24))
    cube[visits.user, visits.place, visits.hour] = 1
    return cube


def scores(name, visits, **settings):
    users = np.arange(visits.n_users)
    return model_class(name)(**settings).fit(visits, FitContext()).score(Queries.of(users, 60 * HOUR))


def cosines(rows):
    unit = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-9)
    return unit @ unit.T * (1 - np.eye(len(rows)))


def ease(visited, l2):
    inverse = np.linalg.inv(visited.T @ visited + l2 * np.eye(visited.shape[1]))
    return visited @ (np.eye(len(inverse)) - inverse / np.diag(inverse))


def assert_same_where_new(ours, theirs, went):
    """Up to the tiny share of popularity that breaks ties."""
    new = ~went.any(axis=2)
    np.testing.assert_allclose(ours[new], theirs[new], atol=2e-3 * theirs[new].max())


def test_popular_smooths_visitors_over_nearby_hours(visits, went):
    apart = np.minimum(abs(np.arange(24) - HOUR), 24 - abs(np.arange(24) - HOUR))
    expected = went.sum(axis=0) @ (np.exp(-(apart**2) / 8) + 0.1)
    np.testing.assert_allclose(scores("popular", visits, spread=2.0, all_day=0.1)[0], expected, rtol=1e-4)


@pytest.mark.parametrize("form", [ByUsers, ByPlaces])
def test_both_exact_forms_of_ease_are_stecks(visits, went, form):
    ours = form(visits.counts.sign(), 20.0).scores(np.arange(visits.n_users))
    assert_same_where_new(ours, ease(went.max(axis=2), 20), went)


def test_the_sparse_form_of_ease_is_near_the_exact_one(visits, went):
    ours, new = ByNeighbours(visits.counts.sign(), 200.0, 100).scores(np.arange(visits.n_users)), ~went.any(axis=2)
    assert np.corrcoef(ours[new], ease(went.max(axis=2), 200)[new])[0, 1] > 0.9


@pytest.mark.parametrize(
    ("name", "settings", "formula"),
    [
        ("user-cf", {"sharpness": 1.0}, lambda ever, now: cosines(ever) @ ever),
        ("user-cf-per-slot", {"sharpness": 1.0}, lambda ever, now: cosines(now) @ now),
        ("item-cf", {"rarity": 0.5}, lambda ever, now: ever @ cosines(ever.T)),
        ("item-cf-per-slot", {"rarity": 0.5}, lambda ever, now: now @ cosines(now.T)),
        ("user-time", {"sharpness": 1.0}, lambda ever, now: cosines(ever) @ now),
        ("item-time", {"rarity": 0.5, "hour_power": 0.0}, lambda ever, now: now @ cosines(ever.T)),
    ],
)
def test_neighbourhood_models_follow_their_formulas(visits, went, name, settings, formula):
    ours = scores(name, visits, neighbours=1000, **settings)
    assert_same_where_new(ours, formula(went.max(axis=2), went[:, :, HOUR]), went)


def test_friends_weighs_visits_by_the_social_graph(visits, went):
    assert_same_where_new(scores("friends", visits), social_graph(visits, 0.5) @ went.max(axis=2), went)
