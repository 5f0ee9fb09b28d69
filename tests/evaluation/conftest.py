import pytest

from tests.poi.conftest import town, town_checkins, town_files  # noqa: F401

LOOSE = {"min_place_checkins": 2, "min_user_places": 3}


@pytest.fixture
def town_arguments(town_files):  # noqa: F811
    filters = [
        word for name, least in LOOSE.items() for word in ("--" + name.replace("_", "-"), least)
    ]
    return town_files / "checkins.csv", "--friends", town_files / "friends.csv", *filters
