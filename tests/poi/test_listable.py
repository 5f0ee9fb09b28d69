"""Who may be shown which place."""

import polars as pl
import pytest

import factorloom as fl
from factorloom.errors import InputError

EVERYTHING = {"k": 999, "explain": True}


@pytest.fixture(scope="module")
def checkins(town):
    """Only u3 has been to `home` and `park`, which is public. Nobody has been to `opening`."""
    own = town.checkins.filter(pl.col("user") == "u3")
    rows = pl.concat(
        [
            town.checkins,
            own.with_columns(place=pl.lit("home")),
            own[:1].with_columns(place=pl.lit("park")),
        ]
    )
    added = {
        "place": ["home", "park", "opening"],
        "name": ["Secret", "Park", "New"],
        "public": ["no", "TRUE", None],
    }
    added |= {
        "category": ["Studio", "Park", "Aquarium"],
        "lat": [own["lat"][0]] * 3,
        "lon": [own["lon"][0]] * 3,
    }
    return fl.read_checkins(
        rows.drop("lat", "lon"),
        places=pl.concat([town.places, pl.DataFrame(added)], how="diagonal"),
    )


@pytest.fixture(scope="module", params=["ranker", "tenmf-basic"])
def model(request, checkins):
    return fl.Recommender(request.param, n_factors=8).fit(checkins)


def test_a_home_is_shown_to_no_stranger(model):
    tables = [
        model.similar_places("park", 999),
        model.places(),
        model.recommend(history=["park"], **EVERYTHING),
    ]
    for user in ("u4", "stranger"):
        tables += [
            model.recommend(user, 9, **EVERYTHING),
            model.recommend(user, include_visited=True, **EVERYTHING),
        ]
        tables += [
            model.recommend(user, hour=9, allow=["home", "p1"]),
            model.recommend(user, recent=["park"], **EVERYTHING),
        ]
    assert not any(
        word in table.write_csv() for table in tables for word in ("Secret", "home", "opening")
    )
    assert "park" in tables[3]["place"]


def test_a_home_is_shown_to_its_own_visitor(model):
    table = model.recommend_batch({"user": ["u4", "u3"], "hour": [9, 9]}, 999, include_visited=True)
    assert table.filter(pl.col("place") == "home")["user"].to_list() == ["u3"]
    assert "home" not in model.recommend("u3", 9, 999)["place"]


def test_a_second_visitor_opens_a_place_until_they_are_forgotten(checkins):
    model = fl.Recommender("popular").fit(checkins)
    model.update({"user": ["guest"], "place": ["home"], "time": ["2025-06-01 10:00"]})
    assert "home" in model.recommend("u4", 9, 999)["place"]
    assert "home" not in model.forget("guest").recommend("u4", 9, 999)["place"]


@pytest.mark.parametrize("name", ["ranker", "popular"])
def test_with_no_threshold_an_unvisited_place_is_listed(checkins, name):
    model = fl.Recommender(name, min_visitors=0).fit(checkins)
    for when in ({"hour": 9}, {"at": "now"}):
        assert model.recommend("u4", category="aquarium", **when).select(
            "place", "name"
        ).rows() == [("opening", "New")]


def test_categories_bound_a_list(model, town):
    wanted = town.places["category"].unique().sort()[:2].to_list()
    assert set(model.recommend("u4", k=999, category=wanted)["category"]) == set(wanted)


def test_an_unclear_public_cell_is_refused(town):
    with pytest.raises(InputError, match="neither true nor false"):
        fl.read_checkins(town.checkins, places=town.places.with_columns(public=pl.lit("maybe")))
