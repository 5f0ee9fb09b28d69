import io
import sys
from unittest.mock import ANY

import polars as pl
import pytest

import factorloom as fl
from factorloom import Recommender, read_checkins
from factorloom._simulate.city import simulate_city

SMALL = ("--model", "tenmf", "--factors", 8, "--set", "choose=false")


@pytest.fixture(scope="module")
def model(town_files):
    checkins = read_checkins(
        town_files / "checkins.csv",
        friends=town_files / "friends.csv",
        places=town_files / "places.csv",
    )
    Recommender("tenmf", n_factors=8, choose=False).fit(checkins).save(town_files / "model")
    return town_files / "model"


def table(outcome):
    return pl.read_csv(io.StringIO(outcome.out))


def test_check_keeps_checkins_until_the_end_of_a_local_day(cli, tmp_path):
    lines = [
        "user,place,time",
        "a,x,2024-03-11 00:00",
        "b,x,2024-03-11 23:59",
        "a,y,2024-03-12 00:00",
    ]
    (tmp_path / "checkins.csv").write_text("\n".join(lines))
    facts = cli("check", tmp_path / "checkins.csv", "--until", "2024-03-11", "--json").json
    assert (facts["job"], facts["checkins"]) == ("poi", 2)


def test_every_setting_has_a_flag(cli, town_files, tmp_path):
    settings = {
        "epochs": 3,
        "l2": 0.1,
        "alpha": 20,
        "social": 0.2,
        "spatial": 0.3,
        "temporal": 4,
        "friend_share": 0.9,
    }
    settings |= {
        "neighbours": 5,
        "radius_km": 1.5,
        "context": "weekday",
        "solver": "gradient",
        "decay": 1,
    }
    flags = [
        part for name, value in settings.items() for part in (f"--{name.replace('_', '-')}", value)
    ]
    fit = cli(
        "poi",
        "fit",
        town_files / "checkins.csv",
        "-o",
        tmp_path / "m",
        *SMALL,
        *flags,
        "--slots",
        "8,4",
        "--json",
    )
    assert fit.json["settings"] == settings | {
        "n_factors": 8,
        "choose": False,
        "slots": [8, 4],
        "prior": 0,
    }
    assert fit.json["seconds_per_sweep"] > 0
    assert (
        cli("info", tmp_path / "m", "--json").json.items() < (fit.json | {"version": ANY}).items()
    )


def test_recommend_gives_the_librarys_list(cli, model):
    expected = fl.load(model).recommend(
        "u3", 19, k=3, near=(40.73, -73.98), within_km=2, explain=True
    )
    asked = (
        "poi",
        "recommend",
        model,
        "--user",
        "u3",
        "-k",
        3,
        "--near",
        "40.73,-73.98",
        "--within-km",
        2,
        "--explain",
    )
    assert cli(*asked, "--hour", 19).out == expected.write_csv()
    assert cli(*asked, "--at", "2024-01-05T00:10Z").out == expected.write_csv()
    assert (
        cli(*asked, "--at", "03/04/2024 19:10", "--date-order", "dmy").out == expected.write_csv()
    )
    assert cli(*asked, "--hour", 19, "--json").json == {"places": expected.to_dicts()}


def test_a_terminal_gets_a_table(cli, model, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    lines = cli("poi", "recommend", model, "--user", "u3", "--hour", 19).out.splitlines()
    assert lines[0].split() == ["user", "hour", "rank", "place", "score", "name", "category"]
    assert len(lines) == 11


def test_a_file_of_queries_is_answered_in_order(cli, model, tmp_path):
    (tmp_path / "queries.csv").write_text("Member;Hour\nu9;7\nnobody;8\nu1;23\n")
    asked = (
        "--queries",
        tmp_path / "queries.csv",
        "--column",
        "user=Member",
        "-k",
        1,
        "-o",
        tmp_path / "out.csv",
    )
    assert "unknown users, such as 'nobody'" in cli("poi", "recommend", model, *asked).err
    rows = pl.read_csv(tmp_path / "out.csv").select("user", "hour", "fallback").rows()
    assert rows == [("u9", 7, False), ("nobody", 8, True), ("u1", 23, False)]


def test_places_are_listed_in_a_flag_or_a_file(cli, model, tmp_path):
    (tmp_path / "places.csv").write_text("place\np1\np2\n")
    for places in ("p1,p2", f"@{tmp_path / 'places.csv'}"):
        new = ("poi", "recommend", model, "--history", places, "--hour", 9, "--allow", "p1,p2,p3")
        assert set(table(cli(*new))["place"]) == {"p3"}
        assert set(table(cli(*new, "--include-visited", "--exclude", "p2"))["place"]) == {
            "p1",
            "p3",
        }
        assert set(
            table(cli("poi", "similar", model, "--place", "p1", "--allow", places))["place"]
        ) == {"p2"}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--hour", 9), "--user"),
        (("--user", "u3", "--here", "home"), "--here takes LAT,LON"),
        (("--user", "u3", "--hour", 25), "--hour must be"),
        (("--user", "u3", "--at", "teatime"), "teatime"),
        (("--user", "u3", "--hour", 9, "--near", "1,2"), "--within-km"),
        (("--user", "u3", "--hour", 9, "--near", "home", "--within-km", 1), "LAT,LON"),
        (("--user", "u3", "--queries", "queries.csv"), "drop --user"),
        (("--queries", "missing.csv"), "missing.csv"),
    ],
)
def test_a_bad_query_leaves_the_output_as_it_was(cli, model, tmp_path, flags, cause):
    (tmp_path / "out.csv").write_text("kept")
    assert cause in cli("poi", "recommend", model, *flags, "-o", tmp_path / "out.csv", status=2).err
    assert (tmp_path / "out.csv").read_text() == "kept"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--model", "magic"), "tenmf-paper"),
        (("--model", "tenmf-basic", "--social", 1), "no setting --social"),
        (("--model", "tenmf", "--slots", "many"), "--slots"),
        (("--model", "tenmf", "--set", "threads=2"), "no setting threads"),
        (("--model", "tenmf-basic", "--l2", 1000), "collapsed"),
        (("--model", "ease", "--set", "hour_power=-1"), ": hour_power takes a number"),
        (("--model", "tenmf", "--set", "n_factors=0"), "--factors takes a whole number"),
        (("--since", "June"), "--since takes a date"),
        (("--split", "past"), "future or random"),
    ],
)
def test_a_bad_fit_leaves_the_model_as_it_was(cli, town_files, tmp_path, flags, cause):
    (tmp_path / "model").write_text("kept")
    assert (
        cause
        in cli(
            "poi", "fit", town_files / "checkins.csv", "-o", tmp_path / "model", *flags, status=2
        ).err
    )
    assert (tmp_path / "model").read_text() == "kept"


def test_prepare_points_out_the_files_of_an_earlier_run(cli, town, town_files, tmp_path):
    first = cli(
        "poi",
        "prepare",
        town_files / "checkins.csv",
        "--friends",
        town_files / "friends.csv",
        "-o",
        tmp_path,
    )
    bare = tmp_path / "bare.csv"
    town.checkins.drop("lat", "lon").write_csv(bare)
    second = cli("poi", "prepare", bare, "-o", tmp_path)
    assert "was there before" not in first.err
    assert all(f"{name}.csv was there before" in second.err for name in ("friends", "places"))


def test_check_states_the_peak_memory_of_the_default_model(cli, tmp_path):
    path = tmp_path / "checkins.csv"
    simulate_city(40_000, 1000, 3000, seed=1).checkins.write_csv(path)
    default = cli("check", path, "--json").json["models"][0]
    assert default["model"] == "ranker"
    assert (
        500 < default["megabytes"] < 850
    )  # With friends and places, such a fit was measured at 680 MB.
