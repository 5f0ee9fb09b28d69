"""The second stage's counts and signals, against plain versions. The data is simulated."""

import numpy as np
import pytest

import factorloom as fl
from factorloom._items.ranker.counts import TREND_TIMES
from factorloom._items.ranker.model import ItemRanker
from factorloom._items.ranker.signals import SIGNAL_NAMES
from factorloom._recommend.query.ranking import Eligible
from factorloom._recommend.recommender import fitted_of
from factorloom._simulate.items import simulate_shop

USER = 7


@pytest.fixture(scope="module")
def ranker():
    """No item has so many events that a walk samples them, and every basket has one item."""
    events = simulate_shop(5000, 500, 600).events.drop("device")
    model = fl.ItemRecommender(n_factors=8, epochs=2, tune=False, threads=1).fit(events)
    fitted = fitted_of(model)
    return ItemRanker(fitted.model, fitted._ranker_weights)


@pytest.fixture(scope="module")
def found(ranker):
    """The candidates of one user for a list of all the items."""
    query = ranker.first.queries(np.array([USER]))
    return ranker.candidates(query, ranker.n_items, Eligible())[0]


def signal(found, name):
    """Return a signal's value for each item."""
    assert sorted(found.items) == list(range(len(found.items)))
    return found.signals[np.argsort(found.items), SIGNAL_NAMES.index(name)]


def test_the_first_stages_score_and_vector_are_its_own(ranker, found):
    first = ranker.first
    query = first.queries(np.array([USER]))
    assert found.vector == pytest.approx(first.query_vectors(query)[0], abs=1e-6)
    expected = first.query_vectors(query)[0] @ (first.item_vectors - first.mean_item_vector).T
    expected[~first.is_learned] = np.nan
    assert signal(found, "fm") == pytest.approx(expected, abs=1e-4, nan_ok=True)
    own = np.unique(first.data.log.item[first.data.log.user == USER])
    links = first.links.toarray()[own]
    assert signal(found, "best_link") == pytest.approx(links.max(axis=0))
    assert signal(found, "links_of_all") == pytest.approx(links.sum(axis=0) / len(own) ** 0.5, 1e-5)


def test_what_came_next_is_counted_from_other_users_at_shared_items(ranker, found):
    log = ranker.first.data.log
    last = log.item[log.user == USER][-1]
    is_step = (log.user[:-1] == log.user[1:]) & (log.user[1:] != USER)
    scale = (log.popularity >= 2) / (np.count_nonzero(log.item == last) + 3)
    for name, origins, targets in (
        ("next", log.item[:-1], log.item[1:]),
        ("previous", log.item[1:], log.item[:-1]),
    ):
        counts = np.bincount(targets[is_step & (origins == last)], minlength=ranker.n_items)
        assert counts.any()
        assert signal(found, name) == pytest.approx(counts * scale, rel=1e-5)


def test_a_users_own_events_are_counted_and_faded(ranker, found):
    log = ranker.first.data.log
    items = log.item[log.user == USER]
    ages = (log.time.max() - log.time[log.user == USER]) / ranker.weights.time_unit
    assert signal(found, "own_count").tolist() == np.bincount(items, None, ranker.n_items).tolist()
    faded = np.bincount(items, np.exp(-ages / 25), ranker.n_items)
    assert signal(found, "own_long_term") == pytest.approx(faded, rel=1e-5)
    assert signal(found, "time_away") == pytest.approx(ages.min(), rel=1e-5)


def is_counted(log):
    """An event adds to a trend unless its item's previous event was by the same user."""
    order = np.lexsort((log.time, log.item))
    counted = np.ones(len(log), bool)
    counted[order[1:]] = (np.diff(log.item[order]) != 0) | (np.diff(log.user[order]) != 0)
    return counted


@pytest.mark.parametrize("trend", range(4))
def test_a_trend_is_a_share_of_the_faded_events(ranker, found, trend):
    log = ranker.first.data.log
    ages = (log.time.max() - log.time) / ranker.weights.time_unit
    faded = np.bincount(
        log.item, is_counted(log) * np.exp(-ages / TREND_TIMES[trend]), ranker.n_items
    )
    expected = np.where(log.popularity >= 2, 1000 * faded / (faded.sum() + 1), np.nan)
    assert signal(found, f"trend_{trend}") == pytest.approx(expected, 1e-4, 1e-6, nan_ok=True)


def test_the_season_is_a_share_of_the_coming_weeks_in_earlier_years(ranker, found):
    log = ranker.first.data.log
    fortnights = (log.time / (365.2425 * 86_400) % 1 * 26).astype(int)
    is_coming = np.isin((fortnights - fortnights[log.time.argmax()]) % 26, [1, 2]) & is_counted(log)
    shares = 1000 * np.bincount(log.item[is_coming], None, ranker.n_items) / is_coming.sum()
    expected = np.where(log.popularity >= 2, shares, np.nan)
    assert signal(found, "season") == pytest.approx(expected, rel=1e-5, nan_ok=True)
