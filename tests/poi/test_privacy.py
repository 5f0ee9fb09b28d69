"""No place model lists or locates a private place, or tells the history of one person.

All the data is simulated.
"""

import re
import warnings

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import factorloom as fl
from factorloom._poi.registry import model_class, model_names
from factorloom._simulate.city import simulate_city
from factorloom._storage import read_model, write_model
from factorloom.errors import InputError
from factorloom.evaluation._report.places.map import place_map

pytestmark = pytest.mark.filterwarnings("ignore::factorloom.errors.FactorloomWarning")

CITY = simulate_city(900, 30, 40, seed=3)
SPOT = {"lat": CITY.places["lat"].median(), "lon": CITY.places["lon"].median()}
# The place, its category, whether it is public, and its visitors.
ADDED = [
    ("secret-den", "Bar", False, ["u1"]),
    ("secret-home", "Home (private)", False, ["u2", "u3", "u4"]),
    ("museum", "Museum", True, ["u5"]),
    ("secret-pair", "Bar", False, ["u6", "u7"]),  # Private once u7 is forgotten.
]
WHENS = [{}, {"hour": 9}, {"hour": 21, "weekday": "Fri"}, {"at": "2025-12-02 20:00"}]


def checkin(user, place, **facts):
    return {"user": user, "place": place, "time": "2025-12-01 12:00:00", **SPOT, **facts}


def fit(name, **options):
    time = CITY.checkins["time"].median()
    rows = pl.DataFrame(
        [
            {"user": user, "place": place, "time": time}
            for place, *_, users in ADDED
            for user in users
        ]
    )
    places = pl.DataFrame(
        [row[:3] for row in ADDED], ["place", "category", "public"], orient="row"
    ).with_columns(**SPOT)
    checkins = fl.read_checkins(
        pl.concat([CITY.checkins.select("user", "place", "time"), rows], how="vertical_relaxed"),
        places=pl.concat([CITY.places, places.with_columns(name="place")], how="diagonal"),
        friends=CITY.friends,
    )
    quick = {
        key: value
        for key, value in {"n_factors": 4, "choose": False}.items()
        if key in model_class(name).defaults
    }
    return fl.Recommender(name, threads=1, **quick, **options).fit(checkins)


def outcome(ask, place):
    """All that a caller sees of a question about a place, with that place's id blanked."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            answer = ask(place).write_csv()
        except InputError as error:
            answer = str(error)
    said = [str(warning.message) for warning in caught]
    return answer.replace(repr(place), "?"), [text.replace(repr(place), "?") for text in said]


def random_question(model, random):
    """Return a stranger's query that names a place in some of the possible ways."""
    when = WHENS[random.integers(len(WHENS))]
    user = ["u10", "u20", "nobody"][random.integers(3)]
    ways = [way for way in ("history", "recent", "allow", "exclude") if random.random() < 0.4] or [
        "history"
    ]
    options = {"k": 99, "include_visited": random.random() < 0.7, "explain": random.random() < 0.2}
    if random.random() < 0.3:
        options["here"] = tuple(SPOT.values())
    others = random.choice(CITY.places["place"], random.integers(3)).tolist()
    return lambda place: model.recommend(
        user, **when, **options, **{way: [*others, place] for way in ways}
    )


def assert_private(model, places, random):
    for place in places:
        questions = [random_question(model, random) for _ in range(3)]
        questions.append(model.similar_places)
        questions.append(lambda place: model.similar_places("p1", allow=[place, "p2"]))
        questions.append(
            lambda place: model.recommend_batch({"user": ["u10"], "hour": [9]}, allow=[place, "p2"])
        )
        for ask in questions:
            seen = outcome(ask, place)
            assert seen == outcome(ask, "no-such-place")
            assert not any(each in seen[0] for each in places)
    assert not set(places) & set(model.places()["place"])


@pytest.mark.parametrize("name", model_names())
def test_a_private_place_is_an_unknown_place_to_strangers(name):
    model, random = fit(name), np.random.default_rng(model_names().index(name))
    assert "secret-pair" in model.places()["place"]
    assert_private(model, ["secret-den", "secret-home"], random)

    model.update(
        [
            checkin("u8", "secret-kiosk"),
            *(checkin(user, "secret-flat", category="home") for user in "ab"),
        ]
    )
    model.forget("u7")
    assert_private(model, ["secret-pair", "secret-kiosk", "secret-flat"], random)
    for user, place in (("u6", "secret-pair"), ("u2", "secret-home"), ("a", "secret-flat")):
        for history in (None, ["p1"]):
            listed = model.recommend(
                user, hour=9, allow=[place], history=history, include_visited=True
            )
            assert listed["place"].to_list() == [place]


def test_scores_do_not_depend_on_where_a_private_place_is():
    def scores(lat):
        model = fl.Recommender(threads=1).fit(fl.read_checkins(CITY.checkins))
        model.update([checkin("u1", "secret", lat=lat)])
        return model.recommend("u10", at="2025-12-02 20:00", here=tuple(SPOT.values()))

    assert_frame_equal(scores(SPOT["lat"]), scores(SPOT["lat"] + 0.05), check_exact=True)


@pytest.mark.parametrize(
    "name", ["ranker", "tenmf", "ease", "item-cf", "user-cf", "markov", "fpmc"]
)
def test_a_public_place_with_one_visitor_does_not_lead_to_their_other_places(name):
    model = fit(name)
    museum, anybody = (
        tuple(SPOT.values()),
        {"k": 99, "exclude": ["museum"], "at": "2025-12-02 20:00"},
    )
    assert_frame_equal(
        model.recommend(history=["museum"], hour=9, k=99),
        model.recommend(history=[], hour=9, k=99, exclude=["museum"]),
    )
    assert_frame_equal(
        model.recommend("x", recent=["museum"], **anybody),
        model.recommend("x", here=museum, **anybody),
    )

    alike = model.similar_places("museum", 99)
    assert_frame_equal(alike, fit("popular").similar_places("museum", 99))
    assert_frame_equal(
        alike, model.update([checkin("guest", "museum")]).similar_places("museum", 99)
    )


def test_no_reason_tells_of_one_other_person(early_model):
    model = early_model()
    tables = [
        model.recommend(f"u{user}", k=30, explain=True, **when)
        for user in np.random.default_rng(0).choice(120, 8)
        for when in WHENS
    ]
    reasons = " ".join(pl.concat(tables)["reason"])
    assert "friends have been" in reasons
    assert not re.search(
        r"a friend|\b1 (friend|other came|others|people|visitor|first-time)", reasons
    )


@pytest.mark.parametrize(
    ("label", "private"),
    [
        ({"category": "Home (private)"}, True),
        ({"category": "HOME"}, True),
        ({"category": "Residential Building (Apartment / Condo)"}, True),
        ({"category": "Community > Residence"}, True),
        ({"category": "Ｈｏｍｅ 🏠"}, True),
        ({"name": "Home"}, True),
        ({"category": "School (private)"}, False),
        ({"category": "Home", "public": True}, False),
        ({"category": "Furniture / Home Store"}, False),
        ({"category": "Funeral Home"}, False),
        ({"category": "Opera House"}, False),
        ({"category": "Bar", "name": "Home"}, False),
    ],
)
def test_a_home_is_private_at_any_count(label, private):
    checkins = fl.read_checkins(
        CITY.checkins.select("user", "place", "time"), places=[{"place": "p1", **label}]
    )
    model = fl.Recommender("popular", min_visitors=1).fit(checkins)
    assert ("p1" not in model.recommend("nobody", k=99)["place"]) == private


def test_no_stranger_is_offered_a_real_home(real_data):
    folder = real_data / "checkins/getnext_nyc"
    model = fl.Recommender("popular").fit(
        fl.read_checkins(folder / "next/train.csv.gz", places=folder / "places.csv.gz")
    )
    categories = set(model.recommend("nobody", hour=21, weekday="Friday", k=10**6)["category"])
    assert "Home (private)" not in categories
    assert "Furniture / Home Store" in categories


def test_the_category_of_a_private_place_is_known_only_to_its_visitor():
    model = fit("popular").update([checkin("u1", "secret", category="Attic")])
    assert model.recommend("u1", category="attic", include_visited=True)["place"].to_list() == [
        "secret"
    ]
    for guess in ("Attic", "Atic"):
        with pytest.raises(InputError, match=f"no place has the `category` '{guess}'$"):
            model.recommend("u10", category=guess)


def test_a_private_place_does_not_set_the_time_zone_of_a_search():
    model = fit("popular").update([checkin("u1", "secret", lat=35.7, lon=139.7)])
    search = {"at": "2025-12-02T20:00Z", "near": (35.7, 139.7), "within_km": 20_000, "k": 1}
    assert model.recommend("u10", **search)["hour"].item() == 15  # New York's.


def test_the_map_of_a_report_leaves_private_places_off():
    rows = [
        checkin(user, place, category=category)
        for place, category, _, users in ADDED
        for user in users
    ]
    visits = fl.read_checkins(pl.DataFrame(rows).with_columns(name="place"))._visits
    assert (
        re.findall(r"secret-\w+", repr(place_map(visits))) == ["secret-pair"] * 2
    )  # In each of its two views.


def test_a_format_1_file_gets_the_default_threshold(tmp_path, monkeypatch):
    fit("popular", min_visitors=1).save(tmp_path / "model")
    kind, contents = read_model(tmp_path / "model")
    del contents.meta["min_visitors"], contents.meta["later"]
    with monkeypatch.context() as patch:
        patch.setattr("factorloom._storage.model_file.FORMAT_VERSION", 1)
        write_model(tmp_path / "model", kind, contents)
    assert "secret-den" not in fl.load(tmp_path / "model").recommend("u10", k=99)["place"]


def test_the_threshold_changes_with_no_refit(cli, tmp_path):
    model, path = fit("popular"), tmp_path / "model"
    assert "secret-den" in model.set_params(min_visitors=1).recommend("u10", k=99)["place"]
    model.save(path)
    assert (
        cli("poi", "update", path, "--min-visitors", 3, "-o", path, "--json").json["min_visitors"]
        == 3
    )
    assert not fl.load(path).places()["place"].str.starts_with("secret").any()
    assert "--min-visitors" in cli("poi", "update", path, "-o", path, status=2).err
    assert (
        "--min-visitors"
        in cli("poi", "update", path, "--min-visitors", -1, "-o", path, status=2).err
    )


@pytest.mark.parametrize("place", ["p1", "new"])
@pytest.mark.parametrize("batch_size", [1, 3])
def test_any_row_of_an_update_that_marks_a_home_makes_it_private(place, batch_size, tmp_path):
    categories = {"u1": "Building", "u2": None, "u3": "Home (private)"}
    rows = pl.DataFrame([checkin(user, place, category=text) for user, text in categories.items()])
    model = fit("popular")
    for batch in rows.iter_slices(batch_size):
        model.update(batch)
    model.forget("u20").save(tmp_path / "model")
    for twin in (model, fl.load(tmp_path / "model")):
        assert place not in twin.recommend("nobody", k=99)["place"]
        assert place in twin.recommend("u3", k=99, only_seen=True)["place"]


def test_a_later_name_does_not_make_a_home_of_a_place_with_a_category():
    model = fit("popular").update([checkin("u1", "p1", name="Home")])
    assert "p1" in model.places()["place"]


def test_each_history_in_a_batch_sees_only_its_own_private_places():
    queries = {"user": ["u1", "u10", None], "history": [["secret-den", "museum"]] * 3}
    table = fit("ease").recommend_batch(queries, 99, only_seen=True)
    assert table.filter(place="secret-den")["user"].to_list() == ["u1"]
    assert table.filter(place="museum")["query"].to_list() == [0, 1, 2]
