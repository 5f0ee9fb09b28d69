import functools
import pickle

import pytest

from factorloom import Recommender, read_checkins
from factorloom._poi.registry import model_class
from factorloom._simulate.city import simulate_city


@pytest.fixture(scope="session")
def town():
    """The tables of a small simulated city."""
    return simulate_city(5000, 120, 450, seed=1)


@pytest.fixture(scope="session")
def town_checkins(town):
    return read_checkins(town.checkins, friends=town.friends, places=town.places)


@pytest.fixture(scope="session")
def town_files(town, tmp_path_factory):
    """A folder with checkins.csv, friends.csv and places.csv."""
    folder = tmp_path_factory.mktemp("town")
    for name, table in town._asdict().items():
        table.write_csv(folder / f"{name}.csv")
    return folder


@pytest.fixture(scope="session")
def split_town(town):
    """The town's check-ins in time order: all but the last 300, and those."""
    rows = town.checkins.sort("time", maintain_order=True)
    return rows[:-300], rows[-300:]


@pytest.fixture(scope="session")
def early_model(town, split_town):
    """Gives a fresh copy of a named model, fitted on the first part of `split_town`."""

    @functools.cache
    def pickled(name, min_visitors):
        quick = {"n_factors": 12, "choose": False}
        settings = {key: value for key, value in quick.items() if key in model_class(name).defaults}
        checkins = read_checkins(split_town[0], friends=town.friends, places=town.places)
        return pickle.dumps(
            Recommender(name, min_visitors=min_visitors, threads=1, **settings).fit(checkins)
        )

    return lambda name="ranker", min_visitors=2: pickle.loads(pickled(name, min_visitors))
