"""Baselines beside dense NumPy versions of their formulas."""

import numpy as np
import pytest
from scipy.special import digamma, softmax

from factorloom._poi.data.geography import points_km
from factorloom._poi.data.queries import Queries
from factorloom._poi.features.graphs import social_graph, spatial_graph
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
    return (
        model_class(name)(**settings).fit(visits, FitContext()).score(Queries.of(users, 60 * HOUR))
    )


def bell(spread):
    apart = np.minimum(abs(np.arange(24) - HOUR), 24 - abs(np.arange(24) - HOUR))
    return np.exp(-0.5 * (apart / spread) ** 2)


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
    expected = went.sum(axis=0) @ (bell(2.0) + 0.1)
    np.testing.assert_allclose(
        scores("popular", visits, spread=2.0, all_day=0.1)[0], expected, rtol=1e-4
    )


@pytest.mark.parametrize("form", [ByUsers, ByPlaces])
def test_both_exact_forms_of_ease_are_stecks(visits, went, form):
    ours = form(visits.counts.sign(), 20.0).scores(np.arange(visits.n_users))
    assert_same_where_new(ours, ease(went.max(axis=2), 20), went)


def test_the_sparse_form_of_ease_is_near_the_exact_one(visits, went):
    ours, new = (
        ByNeighbours(visits.counts.sign(), 200.0, 100).scores(np.arange(visits.n_users)),
        ~went.any(axis=2),
    )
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
    assert_same_where_new(
        scores("friends", visits), social_graph(visits, 0.5) @ went.max(axis=2), went
    )


def test_nmf_stops_where_its_objective_is_stationary(visits, went):
    model = model_class("nmf")(n_factors=4, l2=0.5, epochs=600).fit(visits, FitContext())
    users, places = (
        model.state().arrays[f"slot_0/{side}"].astype(float) for side in ("users", "places")
    )
    errors = users @ places.T - went.max(axis=2)
    for factor, gradient in (
        (users, errors @ places + 0.5 * users),
        (places, errors.T @ users + 0.5 * places),
    ):
        assert factor.min() == 0 < factor.max(axis=0).min()
        np.testing.assert_allclose(np.minimum(factor, gradient), 0, atol=2e-3)
    assert_same_where_new(
        model.score(Queries.of(np.arange(visits.n_users), 0)), users @ places.T, went
    )


def regions_of(name, visits, **settings):
    """Km from each place to the centre of each region, and the share of the place in each."""
    model = model_class(name)(**settings).fit(visits, FitContext())
    table = model.state().arrays["slot_0/regions"]
    km, variances = (
        np.linalg.norm(points_km(visits.place_coordinates)[:, None] - table[:, :3], axis=2),
        table[:, 3],
    )
    return km, softmax(
        table[:, 4] - np.log(2 * np.pi * variances) - km**2 / (2 * variances), axis=1
    )


def test_geo_picks_a_region_and_then_a_place_in_it(visits, went):
    settings, ever = {"regions": 6, "popularity": 0.5, "prior": 2.0}, went.max(axis=2)
    shares = regions_of("geo", visits, **settings)[1]
    own, appeal = ever @ shares, shares.T * (ever.sum(axis=0) + 0.1) ** 0.5
    expected = (own + 2 * own.sum(axis=0) / own.sum()) @ (
        appeal / appeal.sum(axis=1, keepdims=True)
    )
    assert_same_where_new(scores("geo", visits, **settings), expected, went)


def test_geo_pfm_makes_the_variational_updates_of_a_poisson_model(visits, went):
    settings = {
        "regions": 6,
        "n_factors": 3,
        "epochs": 4,
        "shape": 0.7,
        "reach_km": 0.5,
        "falloff": 1.5,
    }
    (km, shares), ever = regions_of("geo-pfm", visits, **settings), went.max(axis=2)
    homes, visitors = ever @ shares / ever.sum(axis=1, keepdims=True), ever.sum(axis=0) + 0.1
    exposure = homes @ (0.5 / (0.5 + km.T)) ** 1.5 * visitors / visitors.max()
    scaled, random = exposure * ever.sum() / (3 * exposure.sum()), np.random.default_rng(0)
    means = [random.gamma(10, 0.1, (size, 3)) for size in ever.shape]
    geometric = list(means)
    for _ in range(4):
        for side, (seen, exposed) in enumerate([(ever, scaled), (ever.T, scaled.T)]):
            own, other = geometric[side], geometric[1 - side]
            shape, rate = (
                0.7 + own * (seen / (own @ other.T) @ other),
                0.7 + exposed @ means[1 - side],
            )
            means[side], geometric[side] = shape / rate, np.exp(digamma(shape)) / rate
    assert_same_where_new(
        scores("geo-pfm", visits, **settings), means[0] @ means[1].T * exposure, went
    )


def test_linear_adds_three_scores_that_peak_at_one(visits, went):
    def peaked(part):
        best = np.where(went.any(axis=2), 0, part).max(axis=1, keepdims=True)
        return part / np.where(best > 0, best, 1)

    ever, popular = went.max(axis=2), went.sum(axis=0) @ (bell(1.5) + 0.03)
    social, spatial = social_graph(visits) @ ever, ever @ spatial_graph(visits.place_coordinates, 7)
    expected = 0.4 * peaked(social) + 2 * peaked(spatial) + popular / popular.max()
    assert_same_where_new(
        scores("linear", visits, social=0.4, spatial=2.0, neighbours=7), expected, went
    )


def test_time_aware_counts_a_place_by_its_best_slot(visits, went):
    sizes, shared = np.maximum(went.sum(axis=1), 1), np.einsum("uph,up->uh", went, went[:, :, HOUR])
    slots = bell(3.0) + 0.2 + 2 * shared / np.sqrt(sizes * sizes[:, [HOUR]])
    smoothed = went.sum(axis=0) @ bell(1.5) / bell(1.5).sum()
    lift = (smoothed / (smoothed.sum() / went.sum()) + 10) / (went.sum(axis=(0, 2)) + 10)
    expected = (went * slots[:, None]).max(axis=2) @ cosines(went.max(axis=2).T) * lift**0.5
    settings = {
        "neighbours": 1000,
        "rarity": 0.5,
        "hour_power": 0.5,
        "spread": 3.0,
        "habit": 2.0,
        "all_day": 0.2,
    }
    assert_same_where_new(scores("time-aware", visits, **settings), expected, went)
