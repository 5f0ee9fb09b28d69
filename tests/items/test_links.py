import numpy as np
import pytest
from scipy.optimize import nnls

from factorloom._items import links
from factorloom._items.data.reading import read_data
from factorloom._items.params import ItemRoles
from factorloom._runtime.threads import Workers
from factorloom._simulate.items import simulate_shop
from factorloom._tables import ReadOptions

SETTINGS = {"neighbours": 60, "ease_l2": 5.0, "feature_weight": 2.0}


@pytest.fixture(scope="module")
def data():
    events, items, _ = simulate_shop(150, 30, 60)
    return read_data(events, items, None, ItemRoles(), ReadOptions())


def regress(data, **changes):
    with Workers(2) as workers:
        return links.regress(data, np.arange(60), SETTINGS | changes, workers)[0].toarray()


def test_the_sweeps_converge_to_non_negative_ridge_regression(data, monkeypatch):
    monkeypatch.setattr(links, "_SWEEPS", np.ones(200, np.float32))
    weights, known = regress(data), data.log.popularity > 0
    assert 0 < known.sum() < 60
    for target in range(60):
        rows, l2 = (
            (links.profiles(data, 2.0), 5.0)
            if known[target]
            else (links.feature_profiles(data), 4.0)
        )
        others = np.flatnonzero(known & (np.arange(60) != target))
        rows, expected = rows.toarray(), np.zeros(60)
        system = np.vstack([rows[others].T, np.sqrt(l2) * np.eye(len(others))])
        expected[others] = nnls(system, np.r_[rows[target], np.zeros(len(others))])[0]
        assert weights[:, target] == pytest.approx(expected, abs=1e-4)


def test_the_links_stay_within_their_stated_number(data, monkeypatch):
    assert np.count_nonzero(regress(data, neighbours=3), axis=0).max() == 3
    monkeypatch.setattr(links, "MOST_LINKS", 120)
    assert 60 < np.count_nonzero(regress(data)) <= 120
