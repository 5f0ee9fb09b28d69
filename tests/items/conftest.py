import copy

import numpy as np
import polars as pl
import pytest

import factorloom as fl
from factorloom._simulate.items import simulate_shop


@pytest.fixture(scope="session")
def shop():
    return simulate_shop(9000, 400, 600)


@pytest.fixture(scope="session")
def new_items():
    """Items with no event in `train`."""
    return [f"i{number}" for number in range(3, 600, 11)]


@pytest.fixture(scope="session")
def train(shop, new_items):
    return shop.events[:8000].filter(~pl.col("item").is_in(new_items))


@pytest.fixture(scope="session")
def fitted(shop, train):
    settings = {"n_factors": 16, "epochs": 8, "tune": False, "threads": 1}
    return fl.ItemRecommender(context="device", **settings).fit(train, shop.items, shop.users)


@pytest.fixture
def model(fitted):
    """A copy that a test may change."""
    return copy.deepcopy(fitted)


@pytest.fixture(scope="session")
def grouped_shop():
    """200 users in six groups.

    User u takes 10 of the items i0 to i179 whose number is the same as u's, modulo 6.
    """
    random = np.random.default_rng(0)
    pairs = [
        (f"u{user}", f"i{6 * step + user % 6}")
        for user in range(200)
        for step in random.choice(30, 10, replace=False)
    ]
    return pl.DataFrame(pairs, ["user", "item"], orient="row")
