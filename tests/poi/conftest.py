import pytest

from factorloom._poi.data.checkins import read_checkins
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
