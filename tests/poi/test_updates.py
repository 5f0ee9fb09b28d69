"""Updating and forgetting, with any model."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import factorloom as fl
from factorloom._poi.registry import model_names
from factorloom._recommend.recommender import fitted_of
from factorloom._storage import read_model, write_model
from factorloom.errors import FactorloomWarning, InputError, ModelFileError

NOON = "2025-12-01 12:00:00"
ASKED = [
    {"hour": 19},
    {"at": NOON},
    {"include_visited": True},
    {"at": NOON, "include_visited": True, "k": 999},
]


def rows(*pairs, time=NOON):
    return [
        {"user": user, "place": place, "time": time, "lat": 40.72, "lon": -73.99}
        for user, place in pairs
    ]


def lists(model, users=("u3", "u40", "newcomer")):
    return pl.concat(model.recommend(user, **asked) for user in users for asked in ASKED)


@pytest.mark.parametrize("name", model_names())
def test_an_update_changes_what_is_eligible_and_survives_saving(
    early_model, split_town, name, tmp_path
):
    model = early_model(name)
    best = model.recommend("u3", hour=19)["place"][0]
    model.update(split_town[1]).update(
        rows(("u3", best), ("newcomer", best), ("newcomer", "kiosk"), ("u40", "kiosk"))
    )
    assert best in model.visited_places("u3")["place"]
    for user in ("u3", "newcomer"):
        everything = model.recommend(user, 19, k=999)
        assert set(everything["place"]) == set(model.places()["place"]) - set(
            model.visited_places(user)["place"]
        )
        assert everything["score"].is_finite().all()
        assert not everything["fallback"].any()
    assert model.recommend("u3", hour=19, allow=["kiosk"]).select("place", "lat").rows() == [
        ("kiosk", 40.72)
    ]
    assert len(model.similar_places("kiosk")) == 10
    model.save(tmp_path / "model")
    assert_frame_equal(lists(fl.load(tmp_path / "model")), lists(model))
    assert fl.load(tmp_path / "model").describe() == model.describe()


def test_the_order_of_arrival_changes_no_list(early_model, split_town):
    later, shuffled = split_town[1].unique(["user", "time"], maintain_order=True), early_model()
    for part in later.sample(fraction=1, shuffle=True, seed=0).iter_slices(7):
        shuffled.update(part)
    one, other = (
        lists(model, ["u3", "u40"]).filter(pl.col("rank") <= 10)
        for model in (shuffled, early_model().update(later))
    )
    assert_frame_equal(one, other)


def test_an_update_copies_no_table(early_model, split_town):
    model = early_model().update(split_town[1][:10])
    live = fitted_of(model).model.live
    before = [*live.counts.tables, live.places.coordinates, fitted_of(model).catalog.listable]
    model.update(rows(("newcomer", "kiosk"))).update(split_town[1][10:])
    after = [*live.counts.tables, live.places.coordinates, fitted_of(model).catalog.listable]
    assert all(map(np.shares_memory, before, after))


def test_tables_grow_past_their_spare_room(early_model):
    model = early_model("popular").update(
        rows(*((f"n{row % 1500}", f"k{row // 2}") for row in range(9000)))
    )
    assert len(model.visited_places("n7")) == 6
    assert len(model.recommend("u3", hour=9, allow=["k0", "k4499"])) == 2


@pytest.mark.parametrize(
    "retype",
    [
        lambda frame: frame,
        lambda frame: frame.cast(pl.String),
        lambda frame: frame.to_dicts(),
        lambda frame: frame.to_dict(as_series=False),
        lambda frame: frame.to_pandas(),
        lambda frame: frame.with_columns(pl.col("time").dt.epoch("s")),
        lambda frame: frame.with_columns(pl.col("time").dt.epoch("ms").cast(pl.String)),
        lambda frame: frame.with_columns(pl.col("time").dt.convert_time_zone("Asia/Tokyo")),
        lambda frame: frame.with_columns(
            pl.col("time").dt.convert_time_zone("America/New_York").dt.replace_time_zone(None)
        ),
        lambda frame: frame.with_columns(pl.col("time").dt.replace_time_zone(None)).rename(
            {"time": "utc_time"}
        ),
    ],
)
def test_rows_give_the_checkins_that_a_fit_would_however_they_are_typed(
    early_model, split_town, town, retype
):
    """The first part goes through the table reader, and the others cell by cell."""
    later, model = split_town[1][:60], early_model("popular")
    later = later.with_columns(pl.col("time").dt.replace_time_zone("UTC"))
    for part in later.iter_slices(20):
        model.update(retype(part))
    live, fitted = fitted_of(model).model.live, fl.read_checkins(later, places=town.places)._visits
    assert [live.places.ids[code] for code in live.later["place"]] == later["place"].to_list()
    assert [live.users[code] for code in live.later["user"]] == later["user"].to_list()
    np.testing.assert_array_equal(live.later["minute"], fitted.minute)
    np.testing.assert_array_equal(live.later["weekday"], fitted.weekday)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"time": "teatime"}, "teatime"),
        ({"lat": "north"}, "north"),
        ({"time": "2025-12-01 25:00"}, "25:00"),
    ],
)
def test_a_bad_row_is_refused_and_nothing_changes(early_model, change, cause):
    model = early_model("popular").update(rows(("u3", "p1")))
    before = model.describe()
    with pytest.raises(InputError, match=cause):
        model.update([*rows(("newcomer", "kiosk")), rows(("u3", "p1"))[0] | change])
    with pytest.raises(InputError, match="no column for the time"):
        model.update({"user": ["u3"], "place": ["p1"], "hour": [9]})
    assert model.update([]).update(pl.DataFrame(rows(("u3", "p1")))[:0]).describe() == before


@pytest.mark.parametrize("time", ["1970-01-01 00:00:00", "2925-01-01 10:00:00"])
def test_a_stray_date_is_dropped(early_model, time):
    with pytest.warns(FactorloomWarning, match=time[:10]):
        model = early_model("popular").update(
            rows(("u3", "p1")) + rows(("newcomer", "kiosk"), time=time)
        )
    assert model.describe()["checkins_since_fit"] == 1


def test_the_columns_and_hexagons_of_the_fit_carry_over(town):
    frame = town.checkins.select("lat", "lon", who="user", hour=np.arange(len(town.checkins)) % 24)
    model = fl.Recommender("popular").fit(
        fl.read_checkins(frame, columns={"user": "who"}, h3_resolution=9)
    )
    for _ in range(2):
        model.update(frame[:1].with_columns(who=pl.lit("newcomer")))
    place, checkins = model.visited_places("newcomer").select("place", "checkins").row(0)
    assert checkins == 2
    assert place in model.visited_places(frame["who"][0])["place"]


@pytest.mark.parametrize("array", ["user", "place", "minute", "weekday"])
def test_later_checkins_in_a_file_cannot_point_outside_the_model(early_model, array, tmp_path):
    early_model("popular").update(rows(("newcomer", "kiosk"))).save(tmp_path / "model")
    kind, contents = read_model(tmp_path / "model")
    contents.arrays[f"later/{array}"][0] = 30_000
    write_model(tmp_path / "model", kind, contents)
    with pytest.raises(ModelFileError, match="points outside"):
        fl.load(tmp_path / "model")


@pytest.mark.parametrize("name", ["ranker", "tenmf", "nmf", "ease", "geo-pfm"])
def test_a_forgotten_user_leaves_no_id_checkin_or_place_of_their_own(
    early_model, split_town, name, tmp_path
):
    model = (
        early_model(name)
        .update(split_town[1])
        .update(rows(("u40", "hideout"), ("newcomer", "kiosk")))
    )
    before, own, others = model.describe(), model.visited_places("u40"), model.visited_places("u41")
    model.forget("u40").save(tmp_path / "model")
    assert not any(text in (tmp_path / "model").read_bytes() for text in (b'"u40"', b"hideout"))
    arrays, loaded = read_model(tmp_path / "model")[1].arrays, fl.load(tmp_path / "model")
    assert (
        len(arrays["checkins/user"]) + len(arrays["later/user"])
        == before["checkins"] - own["checkins"].sum()
    )
    assert loaded.recommend("u40", hour=9)["fallback"].all()
    assert_frame_equal(loaded.visited_places("u41"), others)
    assert loaded.visited_places("newcomer")["place"].to_list() == ["kiosk"]
    assert_frame_equal(lists(loaded), lists(model))
    with pytest.raises(InputError, match="no user 'u40'"):
        model.forget("u40")


def test_forgetting_keeps_the_factors_of_everyone_else(early_model):
    assert_frame_equal(
        early_model("tenmf").forget("u10").recommend("u41", 9, 3),
        early_model("tenmf").recommend("u41", 9, 3),
    )


def test_the_commands_update_and_forget_in_place(cli, early_model, tmp_path):
    model = tmp_path / "model"
    early_model().save(model)
    pl.DataFrame(rows(("newcomer", "kiosk"), ("newcomer", "p1"))).write_csv(tmp_path / "new.csv")
    added = cli("poi", "update", model, tmp_path / "new.csv", "-o", model, "--json").json
    assert (added["new_checkins"], added["new_users"]) == (2, 1)
    asked = (
        "--user",
        "newcomer",
        "--at",
        "now",
        "--here",
        "40.72,-73.99",
        "--recent",
        "p2",
        "--include-visited",
    )
    assert "kiosk" in cli("poi", "recommend", model, *asked, "--explain", "-k", 999).out
    assert (
        cli("poi", "forget", model, "--user", "newcomer", "-o", model, "--json").json[
            "removed_checkins"
        ]
        == 2
    )
    assert "no user" in cli("poi", "forget", model, "--user", "newcomer", "-o", model, status=2).err


def test_a_place_goes_with_the_last_of_its_visitors(early_model):
    model = early_model("popular").update(rows(("u1", "den"), ("u2", "den"), ("u2", "kiosk")))
    model.update(rows(("u3", "kiosk"))).forget(["u1", "u2"]).set_params(min_visitors=0)
    assert {"den", "kiosk"} & set(model.places()["place"]) == {"kiosk"}
