"""Files as users save them, from the command line and with the default model."""

import csv
import io
from datetime import UTC, timedelta, timezone
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest

from factorloom import load
from factorloom._recommend.recommender import fitted_of
from factorloom._simulate.city import simulate_city

CITY = simulate_city(300, 12, 40, seed=3)
# Both sides of a change of clocks, and no time within it.
ROWS = [row for row in CITY.checkins.rows() if (row[1].month, row[1].day) != (3, 10)]
HEADER = ("user", "time", "lat", "lon", "place")
NEW_YORK = ZoneInfo("America/New_York")


def written(rows, header=HEADER, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([header, *rows] if header else rows)
    return text.getvalue()


def with_times(form):
    return [(user, form(time.replace(tzinfo=NEW_YORK)), *rest) for user, time, *rest in ROWS]


def listed(outcome):
    return [row["place"] for row in outcome.json["places"]]


@pytest.fixture
def fit(cli, tmp_path):
    def run(content, *flags, status=0):
        (tmp_path / "checkins.csv").write_text(content, newline="")
        paths = tmp_path / "checkins.csv", "-o", tmp_path / "model"
        return cli(
            "poi",
            "fit",
            *paths,
            *flags,
            "--min-visitors",
            1,
            "--threads",
            1,
            "--json",
            status=status,
        )

    return run


@pytest.fixture
def ask(cli, tmp_path):
    return lambda *flags: cli("poi", "recommend", tmp_path / "model", *flags)


def spreadsheet():
    rows = [
        (
            user,
            f"{time:%d/%m/%Y %H:%M:%S}",
            *(str(degrees).replace(".", ",") for degrees in (lat, lon)),
            place,
        )
        for user, time, lat, lon, place in ROWS
    ]
    header = "USER ID", "Timestamp", "Latitude", "Longitude", "Venue_Id"
    return "\ufeffOur visits\r\n\r\n" + written(
        [*rows[:9], [""] * 5, *rows[9:]], header, delimiter=";"
    )


def offset_column():
    rows = [
        (*row, row[1].utcoffset() // timedelta(minutes=1)) for row in with_times(lambda time: time)
    ]
    return written(
        [(user, time.astimezone(UTC), *rest) for user, time, *rest in rows],
        (*HEADER, "timezone_offset"),
    )


FORMS = {
    "spreadsheet": spreadsheet,
    "snap": lambda: written(
        with_times(lambda time: f"{time.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"), (), delimiter="\t"
    ),
    "offsets": lambda: written(
        with_times(lambda time: time.astimezone(timezone(timedelta(hours=5.5))).isoformat())
    ),
    "offset column": offset_column,
    "epoch seconds": lambda: written(with_times(lambda time: int(time.timestamp()))),
    "epoch milliseconds": lambda: written(with_times(lambda time: int(time.timestamp()) * 1000)),
    "false positions": lambda: written(
        [*ROWS, ("u1", ROWS[0][1], 0, 0, "p1"), ("u2", ROWS[0][1], 95, 10, "p2")]
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_files_list(fit, ask, form):
    fit(written(ROWS), "--split", "random")
    clean = ask("--user", "u3", "--hour", 19).out
    read = fit(FORMS[form](), "--split", "random").json
    assert ask("--user", "u3", "--hour", 19).out == clean
    assert sum(read.get("dropped", {}).values()) == 2 * (form == "false positions")


@pytest.mark.parametrize(
    ("at", "hour"), [("2024-01-15T17:00Z", 12), ("2024-07-15T17:00Z", 13), ("1721062800", 13)]
)
def test_a_query_is_made_local_as_the_checkins_were(fit, ask, at, hour):
    fit(FORMS["snap"]())
    assert ask("--user", "u3", "--at", at, "--json").json["places"][0]["hour"] == hour


def test_an_ambiguous_date_is_refused_until_a_flag_settles_it(fit, tmp_path):
    content = "user,place,time\nann,p,03/04/2024 10:00\nbob,q,03/04/2024 11:00\n"
    assert "--date-order" in fit(content, status=2).err
    for order, weekday in (("dmy", 2), ("mdy", 0)):
        fit(content, "--date-order", order)
        assert set(fitted_of(load(tmp_path / "model")).model.visits.weekday) == {weekday}


def test_the_flags_that_a_swap_suggests_undo_it(fit, ask):
    swapped = written(ROWS, ("user", "time", "lon", "lat", "place"))
    assert "--column lat=lon --column lon=lat" in fit(swapped, status=2).err
    fit(swapped, "--column", "lat=lon", "--column", "lon=lat")
    assert ask("--user", "u3", "--hour", 9, "--json").json["places"][0]["lat"] == pytest.approx(
        40.7, abs=0.5
    )


def test_ids_come_back_as_written(fit, ask):
    ids = ["007", "7", "NA", "null", "12e45678", "a b", "a:b", "a\tb", "a,b", "=1+1"]
    fit(written([(name, name, 9) for name in ids], ("user", "place", "hour")))
    for name in ids:
        places = ask("--user", name, "--hour", 9, "--json").json["places"]
        assert sorted(row["place"] for row in places) == sorted(set(ids) - {name})
        assert {(row["user"], row["fallback"]) for row in places} == {(name, False)}
    escaped = ask("--user", "7", "--hour", 9)
    assert ",'=1+1," in escaped.out
    assert "--exact" in escaped.err
    assert ",=1+1," in ask("--user", "7", "--hour", 9, "--exact").out


def test_ids_that_pandas_made_floats_are_the_same_ids(fit, ask):
    fit("user,place,hour\n12.0,1.0,9\n13.0,2.0,9\n")
    (row,) = ask("--user", 12, "--hour", 9, "--json").json["places"]
    assert (row["user"], row["place"], row["fallback"]) == ("12", "2", False)


def test_places_at_one_spot_and_across_the_date_line(fit, ask):
    spots = {"east": 179.999, "twin": 179.999, "west": -179.999, "far": 179.0, "home": 178.0}
    rows = [(f"{place} user", place, -16.8, lon, 9) for place, lon in spots.items()]
    fit(written(rows, ("user", "place", "lat", "lon", "hour")))
    near = ask(
        "--user", "home user", "--hour", 9, "--near", "-16.8,179.999", "--within-km", 1, "--json"
    ).json["places"]
    assert {row["place"]: row["distance_km"] for row in near} == {
        "east": 0,
        "twin": 0,
        "west": 0.213,
    }
    assert np.isfinite([row["score"] for row in near]).all()


def test_friends_listed_once_or_twice_give_one_list(fit, ask, tmp_path):
    links, lists = CITY.friends.rows(), set()
    for extra in ([], [*(link[::-1] for link in links), ("u1", "u1"), ("u1", "nobody")]):
        (tmp_path / "friends.csv").write_text(written([*links, *extra], ()))
        read = fit(written(ROWS), "--friends", tmp_path / "friends.csv").json
        assert read["friendships"] == len({frozenset(link) for link in links})
        assert sum(read.get("dropped", {}).values()) == 2 * bool(extra)
        lists.add(ask("--user", "u3", "--hour", 19).out)
    assert len(lists) == 1


def test_a_large_k_gives_a_shorter_list(fit, ask):
    fit(written(ROWS))
    unvisited = {row[4] for row in ROWS} - {row[4] for row in ROWS if row[0] == "u3"}
    assert sorted(listed(ask("--user", "u3", "--hour", 9, "-k", 10**9, "--json"))) == sorted(
        unvisited
    )


def test_scores_that_are_all_zero_give_a_fixed_order(fit, ask):
    fit("user,place,hour\nann,b,9\nbob,d,9\nbob,a,9\ncy,c,9\n", "--model", "user-cf")
    places = ask("--user", "ann", "--hour", 9, "-k", 2, "--json").json["places"]
    assert [(row["place"], round(row["score"], 6)) for row in places] == [("a", 0), ("c", 0)]


def test_an_unknown_user_gets_a_marked_fallback(fit, ask):
    fit("user,place,hour\nann,cafe,8\nbob,cafe,8\nann,bar,22\nbob,bar,22\n")
    for hour, place in ((8, "cafe"), (22, "bar")):
        first = ask("--user", "stranger", "--hour", hour, "--json").json["places"][0]
        assert (first["place"], first["fallback"]) == (place, True)


@pytest.mark.parametrize(
    "content",
    [
        "p1\np2\n",
        "place\np1\np2",
        "Venue Id;note\r\np1;x\r\n\r\np2;y\r\n",
        "id,name\np1,x\np2,y\n",
        "p1,2024-01-01 10:00\np2,2024-01-02 11:00\n",
        "0\np1\np2\n",
        "1721062800\np1\np2\n",
    ],
)
def test_a_list_of_places_needs_no_header(fit, ask, tmp_path, content):
    fit(written(ROWS))
    (tmp_path / "open.txt").write_text(content, newline="")
    flags = "--include-visited", "--allow", f"@{tmp_path / 'open.txt'}", "--json"
    assert sorted(listed(ask("--user", "u3", "--hour", 9, *flags))) == ["p1", "p2"]


@pytest.mark.parametrize(
    ("name", "companions", "counts"),
    [
        ("foursquare_twitter_time.csv", {}, (199, 5, 69)),
        ("foursquare_unix_seconds.csv", {}, (199, 3, 75)),
        ("getnext_nyc.csv", {}, (199, 68, 176)),
        (
            "gowalla_events_offset_time.csv",
            {"--friends": "gowalla_friends_header.csv"},
            (200, 1, 123),
        ),
        ("snap_gowalla_checkins.txt", {"--friends": "snap_brightkite_edges.txt"}, (200, 1, 123)),
        ("snap_gowalla_checkins.txt", {"--places": "gowalla_venues_header.csv"}, (200, 1, 123)),
        ("vldb17_checkins.txt", {"--places": "vldb17_poi_coos.txt"}, (200, 1, 113)),
    ],
)
def test_files_as_they_circulate_are_fitted(
    cli, ask, real_data, tmp_path, name, companions, counts
):
    folder = real_data / "layouts"
    flags = [part for flag, file in companions.items() for part in (flag, folder / file)]
    read = cli(
        "poi", "fit", folder / name, *flags, "--min-visitors", 1, "-o", tmp_path / "model", "--json"
    ).json
    assert (read["checkins"], read["users"], read["places"]) == counts
    user = load(tmp_path / "model").users()["user"][0]
    table = pl.read_csv(io.StringIO(ask("--user", user, "--hour", 12, "--include-visited").out))
    assert table["rank"].to_list() == list(range(1, 11))
    assert not table["fallback"].any()
