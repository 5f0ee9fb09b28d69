"""The layer above the models: ids, times, filters and fallbacks."""

from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.base import clone

from factorloom import Checkins, Recommender, TenMF, load, tensor
from factorloom._poi.data.geography import distance_km
from factorloom._poi.models.base import Model
from factorloom._poi.models.tenmf import TenMFModel
from factorloom._storage import read_model, write_model
from factorloom.errors import FactorloomWarning, InputError, ModelFileError


@pytest.fixture(scope="module")
def model(town_checkins):
    return TenMF(n_factors=24, choose=False).fit(town_checkins)


@pytest.fixture(scope="module")
def travellers():
    rows = [
        ("0007", "NA", "2024-07-01T12:00:00Z", 40.7, -74.0),
        ("0007", "NA", "2024-07-02T12:00:00Z", 40.7, -74.0),
        ("12", "=x", "2024-07-01T12:00:00Z", 35.7, 139.7),
        ("7", "null", "2024-07-01T23:00:00Z", 40.71, -74.0),
    ]
    return TenMF(min_visitors=1).fit(
        Checkins.from_frame(
            pl.DataFrame(rows, ["user", "place", "time", "lat", "lon"], orient="row")
        )
    )


def test_ids_are_text(travellers):
    assert set(travellers.recommend("0007", hour=8)["place"]) == {"=x", "null"}
    assert set(travellers.recommend(7, hour=8)["place"]) == {"=x", "NA"}
    assert_frame_equal(travellers.recommend(12.0, hour=8), travellers.recommend("12", hour=8))
    assert travellers.visited_places("0007").select("place", "checkins").rows() == [("NA", 2)]
    assert travellers.visited_places("nobody").is_empty()


@pytest.mark.parametrize(
    ("user", "at", "hour"),
    [
        ("0007", "2024-07-01T23:30:00Z", 19),
        ("0007", "2024-01-01T23:30:00Z", 18),
        ("0007", datetime(2024, 1, 1, 23, tzinfo=UTC), 18),
        ("0007", "2024-07-01 23:30", 23),
        ("12", "2024-07-01T23:30:00Z", 8),
        ("stranger", "2024-07-01T23:30:00Z", 19),
    ],
)
def test_a_time_is_made_local_where_the_user_lives(travellers, user, at, hour):
    expected = travellers.recommend(user, hour=hour, weekday="Tuesday" if hour == 8 else "Monday")
    assert_frame_equal(travellers.recommend(user, at=at), expected)
    assert_frame_equal(travellers.recommend_batch([{"user": user, "time": at}]), expected)


def test_a_time_is_made_local_where_the_user_asks(travellers):
    tokyo = {"near": (35.7, 139.7), "within_km": 5}
    assert travellers.recommend("0007", at="2024-07-01T23:30Z", **tokyo).select(
        "hour", "place"
    ).rows() == [(8, "=x")]
    assert (
        travellers.recommend_batch([{"user": "0007", "time": "2024-07-01T23:30Z"}], **tokyo)[
            "hour"
        ].item()
        == 8
    )


def test_an_unknown_user_gets_the_places_popular_at_that_hour(travellers):
    assert [
        travellers.recommend("stranger", hour=hour, k=1)["place"].item() for hour in (8, 19, 21)
    ] == [
        "NA",
        "null",
        "=x",
    ]


def test_the_weekday_counts_for_an_unknown_user():
    visits = [("office", "2024-07-01 12:00")] * 5 + [("market", "2024-07-07 12:00")] * 3
    rows = [
        {"user": user, "place": place, "time": time} for user, (place, time) in enumerate(visits)
    ]
    model = Recommender("popular").fit(Checkins.from_frame(rows))
    queries = {"user": ["x", "x", "x"], "hour": [12, 12, 12], "weekday": ["Mon", "Sun", None]}
    assert model.recommend_batch(queries, 1)["place"].to_list() == ["office", "market", "office"]
    assert model.recommend("x", at="2024-07-14 12:00", k=1)["place"].item() == "market"


def test_a_lone_number_must_be_named(model):
    with pytest.raises(InputError, match="`hour=5` or `k=5`"):
        model.recommend("u2", 5)
    assert_frame_equal(model.recommend("u2", 5, 3), model.recommend("u2", hour=5, k=3))
    assert_frame_equal(model.recommend("u2", "5:00"), model.recommend("u2", hour=5))


@pytest.mark.parametrize("name", ["ranker", "tenmf", "ease"])
def test_the_history_of_a_known_user_joins_their_stored_checkins(early_model, name):
    model = early_model(name)
    plain, stored = model.recommend("u3", hour=12), set(model.visited_places("u3")["place"])
    assert_frame_equal(model.recommend("u3", hour=12, history=[]), plain)
    named = plain["place"][:2].to_list()
    both = model.recommend("u3", hour=12, history=named, k=999)
    assert set(both["place"]) == set(model.places()["place"]) - stored - set(named)
    assert not both["fallback"].any()
    for alone in (
        model.recommend("u3", hour=12, exclude=named),
        model.recommend(hour=12, history=named),
    ):
        assert both["score"][:10].to_list() != alone["score"].to_list()


def test_the_positions_of_a_batch_are_where_its_users_are(early_model):
    model, at = early_model(), "2025-12-01T17:00Z"
    asked = [
        ("u3", (40.70, -74.01)),
        ("u3", (35.7, 139.7)),
        ("nobody", (40.75, -73.97)),
        ("u4", None),
        ("nobody", None),
    ]
    queries = [
        {"user": user, "time": at} | dict(zip(("lat", "lon"), here or (), strict=False))
        for user, here in asked
    ]
    singly = pl.concat(
        model.recommend(user, at=at, here=here, explain=True) for user, here in asked
    )
    assert_frame_equal(model.recommend_batch(queries, explain=True), singly)
    with pytest.warns(FactorloomWarning, match="no use of the user's position"):
        early_model("popular").recommend_batch(queries)


def test_near_keeps_the_order_of_the_places_within_the_radius(model, town):
    point, everything = np.array([40.72, -73.99]), model.recommend("u3", 12, k=1000)
    distances = distance_km(everything.select("lat", "lon").to_numpy(), point)
    nearby = model.recommend("u3", 12, k=1000, near=point, within_km=0.5)
    assert 0 < len(nearby) < 200
    assert nearby["place"].to_list() == everything.filter(distances <= 0.5)["place"].to_list()
    np.testing.assert_allclose(nearby["distance_km"], distances[distances <= 0.5], atol=1e-3)
    assert model.recommend("u3", hour=12, near=(0, 0), within_km=1).is_empty()


@pytest.mark.parametrize("own_method", [True, False])
def test_a_newcomer_with_a_users_checkins_gets_much_of_that_users_list(
    model, town, own_method, monkeypatch
):
    if not own_method:
        monkeypatch.setattr(TenMFModel, "top_for_newcomer", Model.top_for_newcomer)
    shared = 0
    for user in ("u3", "u40", "u77"):
        new = model.recommend("new", hour=12, history=town.checkins.filter(pl.col("user") == user))
        shared += len(set(new["place"]) & set(model.recommend(user, hour=12)["place"]))
    assert shared >= 12


def test_a_newcomer_with_no_known_place_gets_the_fallback(model):
    assert_frame_equal(
        model.recommend("new", hour=12, history=["nowhere"]), model.recommend("new", hour=12)
    )
    assert model.recommend(hour=12, history=[])["fallback"].all()


@pytest.mark.parametrize("own_method", [True, False])
def test_similar_places_are_close_by(model, town, own_method, monkeypatch):
    if not own_method:
        monkeypatch.setattr(TenMFModel, "similarity", Model.similarity)
    place = town.places.filter(pl.col("place") == town.checkins["place"].mode().min())
    away = [
        distance_km(
            table.select("lat", "lon").to_numpy(), place.select("lat", "lon").to_numpy()
        ).mean()
        for table in (model.similar_places(place["place"].item()), town.places)
    ]
    assert away[0] < 0.7 * away[1]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"hour": 24}, "`hour` must be"),
        ({"hour": None, "weekday": "Sat"}, "goes with `hour`"),
        ({"here": (40.7, 200)}, "`here` must be"),
        ({"category": "Caffe"}, "no place has the `category`"),
        ({"at": "2024-01-01 10:00"}, "one of `hour` and `at`"),
        ({"weekday": "Caturday"}, "weekday"),
        ({"user": None}, "give a `user`"),
        ({"near": (1, 2)}, "go together"),
        ({"near": (91, 0), "within_km": 1}, "latitude"),
        ({"near": "here", "within_km": 1}, "latitude"),
        ({"near": (1, 2), "within_km": float("nan")}, "within_km"),
    ],
)
def test_bad_queries_are_refused(model, options, cause):
    with pytest.raises(InputError, match=cause):
        model.recommend(**{"user": "u3", "hour": 12} | options)


def test_misuse_is_explained(model, town):
    with pytest.raises(InputError, match="not fitted"):
        TenMF().recommend("u3", hour=12)
    with pytest.raises(InputError, match="from_frame"):
        TenMF().fit(town.checkins)
    with pytest.raises(InputError, match="has not seen"):
        model.similar_places("nowhere")


@pytest.mark.parametrize("array", ["user", "place", "minute", "weekday", "friends"])
@pytest.mark.parametrize("value", [-1, 30_000])
def test_a_file_cannot_point_outside_the_model(model, array, value, tmp_path):
    model.save(tmp_path / "model")
    kind, contents = read_model(tmp_path / "model")
    codes = contents.arrays[f"checkins/{array}"]
    codes[0] = min(value, np.iinfo(codes.dtype).max)
    write_model(tmp_path / "model", kind, contents)
    with pytest.raises(ModelFileError, match="points outside"):
        load(tmp_path / "model")


@pytest.mark.parametrize(
    "alter",
    [
        lambda contents: contents.meta["settings"].update(n_factors=500),
        lambda contents: contents.meta["settings"].update(slots=[48]),
        lambda contents: contents.meta["settings"].update(context="weekday"),
        lambda contents: contents.meta["state"].update(weights=[1, 1]),
        lambda contents: contents.meta["state"].update(weights=[-1]),
        lambda contents: contents.meta["state"]["slots_24"].update(l2=-1),
        lambda contents: contents.meta["checkins"].update(monday=9),
        lambda contents: contents.arrays["checkins/time"].fill(-(2**63)),
        lambda contents: contents.arrays["state/slots_24/places"].fill(1e30),
    ],
)
def test_a_file_that_contradicts_itself_is_refused(model, alter, tmp_path):
    model.save(tmp_path / "model")
    kind, contents = read_model(tmp_path / "model")
    alter(contents)
    write_model(tmp_path / "model", kind, contents)
    with pytest.raises(ModelFileError, match="not a usable model"):
        load(tmp_path / "model")


def test_scikit_learn_clones_it_and_settings_wait_for_the_next_fit(town_checkins):
    model = Recommender("ease", l2=50, random_state=3).fit(town_checkins)
    before, copy = model.recommend("u3", hour=12), clone(model)
    assert copy.get_params() == model.get_params()
    with pytest.raises(InputError, match="not fitted"):
        copy.describe()
    with pytest.raises(InputError, match="no setting `l2`"):
        model.set_params(model="popular")
    assert_frame_equal(model.set_params(model="popular", l2=None).recommend("u3", hour=12), before)
    assert (model.describe()["model"], model.fit(town_checkins).describe()["model"]) == (
        "ease",
        "popular",
    )


def test_tune_searches_only_the_settings_not_given(town_checkins):
    model = Recommender("popular", tune=True, all_day=0.5).fit(town_checkins)
    tuning = model.fit_info_["tuning"]
    assert list(tuning["chosen"]) == ["spread"]
    assert tuning["trials"] > 1
    assert model.describe()["settings"] == tuning["chosen"] | {"all_day": 0.5}


def test_queries_take_columns_and_reading_options(model, tmp_path):
    path = tmp_path / "queries.csv"
    path.write_text("Mitglied für;time\nu3;03/04/2024 19:10\n", "cp1252")
    table = model.recommend_batch(
        path, columns={"user": "Mitglied für"}, encoding="cp1252", date_order="dmy"
    )
    assert_frame_equal(table, model.recommend("u3", hour=19))
    assert_frame_equal(table, model.recommend("u3", at="03/04/2024 19:10", date_order="dmy"))


def test_it_lists_its_users_and_places(travellers):
    assert travellers.users().rows() == [("0007", 1), ("12", 1), ("7", 1)]
    assert travellers.places().rows() == [
        ("=x", 35.7, 139.7),
        ("NA", 40.7, -74.0),
        ("null", 40.71, -74.0),
    ]


def test_the_public_classes_have_public_modules():
    assert {each.__module__ for each in (Checkins, Recommender, TenMF)} == {"factorloom"}
    assert {getattr(tensor, name).__module__ for name in tensor.__all__} == {"factorloom.tensor"}


def test_the_place_spellings_are_other_names(model):
    visited = model.recommend("u3", hour=9, include_visited=True)
    assert_frame_equal(visited, model.recommend("u3", hour=9, include_seen=True))
    assert_frame_equal(model.similar_places(place="p1"), model.similar_items("p1"))
    assert_frame_equal(model.visited_places("u3"), model.seen_items("u3"))
    assert_frame_equal(model.places(), model.items())


def test_each_history_in_a_batch_has_its_own_time_and_position(early_model):
    model = early_model()
    queries = [
        {"history": ["p1", "p2"], "hour": "8:15"},
        {"history": ["p1", "p2"], "hour": "19:00", "weekday": "Sat"},
        {"history": ["p3"], "hour": "19:00", "lat": 40.7, "lon": -74.0},
    ]
    singly = [
        model.recommend(history=["p1", "p2"], hour="8:15"),
        model.recommend(history=["p1", "p2"], hour=19, weekday="Sat"),
        model.recommend(history=["p3"], hour=19, here=(40.7, -74.0)),
    ]
    assert_frame_equal(model.recommend_batch(queries).drop("query"), pl.concat(singly))


def test_a_zoned_time_is_made_local_where_a_history_ends(travellers):
    queries = {"history": [["NA"], ["=x"]], "time": ["2024-07-01T23:30Z"] * 2}
    assert travellers.recommend_batch(queries, 1)["hour"].to_list() == [19, 8]


def test_a_table_with_other_columns_needs_a_time(model):
    with pytest.raises(InputError, match="no column for the time"):
        model.recommend_batch({"user": ["u3"], "o'clock": [9]})


def test_a_model_with_no_reasons_explains_only_its_fallback(early_model):
    model = early_model("nmf")
    assert set(model.recommend("nobody", explain=True)["reason"]) == {"popular at this hour"}
    with pytest.raises(InputError, match="cannot explain"):
        model.recommend("u3", explain=True)
