from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import nnls

from factorloom._items import links
from factorloom._items.data.reading import read_data
from factorloom._items.params import ItemRoles
from factorloom._items.settings import FirstStageSettings
from factorloom._runtime.threads import Workers
from factorloom._simulate.items import simulate_shop
from factorloom._tables import ReadOptions

SETTINGS = FirstStageSettings(neighbours=60, ease_l2=5.0, feature_weight=2.0)


@pytest.fixture(scope="module")
def data():
    events, items, _ = simulate_shop(150, 30, 60)
    return read_data(events, items, None, ItemRoles(), ReadOptions())


def regress(data, **changes):
    with Workers(2) as workers:
        settings = replace(SETTINGS, **changes)
        return links.regress(data, np.arange(60), settings, workers).weights.toarray()


def regression_problems(data):
    """Yield each item, its possible neighbours, and its ridge regression as least squares."""
    is_warm = data.log.popularity > 0
    assert 0 < is_warm.sum() < 60
    warm_profiles = links.profiles(data, 2.0).toarray()
    cold_profiles = links.feature_profiles(data).toarray()
    for target in range(60):
        profiles, l2 = (warm_profiles, 5.0) if is_warm[target] else (cold_profiles, 4.0)
        others = np.flatnonzero(is_warm & (np.arange(60) != target))
        matrix = np.vstack([profiles[others].T, np.sqrt(l2) * np.eye(len(others))])
        yield target, others, matrix, np.r_[profiles[target], np.zeros(len(others))]


def test_the_sweeps_converge_to_non_negative_ridge_regression(data, monkeypatch):
    monkeypatch.setattr(links, "SWEEPS", np.ones(200, np.float32))
    weights = regress(data)
    for target, others, matrix, goal in regression_problems(data):
        assert weights[others, target] == pytest.approx(nnls(matrix, goal)[0], abs=1e-4)
        assert not np.delete(weights[:, target], others).any()


def test_the_products_two_sweeps_make_nearly_all_of_the_possible_gain(data):
    weights = regress(data)
    gained = possible = 0
    for target, others, matrix, goal in regression_problems(data):
        gained += goal @ goal - np.sum((matrix @ weights[others, target] - goal) ** 2)
        possible += goal @ goal - nnls(matrix, goal)[1] ** 2
    assert 0.97 * possible < gained < possible


def test_the_links_stay_within_their_stated_number(data, monkeypatch):
    assert np.count_nonzero(regress(data, neighbours=3), axis=0).max() == 3
    monkeypatch.setattr(links, "MOST_LINKS", 120)
    assert 60 < np.count_nonzero(regress(data)) <= 120
