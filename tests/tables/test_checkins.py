import datetime

import h3
import numpy as np
import pandas as pd
import polars as pl
import pytest

from factorloom import Checkins, Recommender, read_checkins
from factorloom._recommend.recommender import fitted_of
from factorloom.errors import FactorloomWarning, InputError

# 17:00 UTC on a Monday in winter, and on one in summer: 12:00 and 13:00 in New York.
UTC = ["2024-01-15T17:00:00Z", "2024-07-15T17:00:00Z"]
EPOCHS = [1705338000, 1721062800]
LOCAL = ["2024-01-15 12:00", "2024-07-15 13:00"]
BASE = {
    "user": ["ann", "bob"],
    "place": ["007", "NA"],
    "lat": [40.7, 40.8],
    "lon": [-74.0, -73.9],
    "time": UTC,
}


def table(*without, **changes):
    return {name: values for name, values in (BASE | changes).items() if name not in without}


def read(source, **options):
    return read_checkins(source, **options)._visits


def rows(visits):
    return list(
        zip(
            visits.user_ids[visits.user],
            visits.place_ids[visits.place],
            visits.hour.tolist(),
            strict=True,
        )
    )


ROWS = [("ann", "007", 12), ("bob", "NA", 13)]
SAME_TIMES = {
    "utc": table(),
    "epoch seconds": table(time=EPOCHS),
    "epoch milliseconds": table(time=[epoch * 1000 for epoch in EPOCHS]),
    "another zone's offsets": table(time=["2024-01-15T22:30+05:30", "2024-07-15T22:30+05:30"]),
    "no zone": table(time=LOCAL),
    "typed": pd.DataFrame(table(time=pd.to_datetime(UTC).tz_convert("Asia/Tokyo"))),
    "named utc": table("time", utc_time=["2024-01-15 17:00", "2024-07-15 17:00"]),
    "own offsets": table("lat", "lon", time=["2024-01-15T12:00-05:00", "2024-07-15T13:00-04:00"]),
    "offset in minutes": table("lat", "lon", timezoneOffset=[-300, -240]),
    "offset in hours": table("lat", "lon", utc_offset=[-5, -4]),
    "offset as text": table("lat", "lon", tz=["-0500", "America/New_York"]),
    "numbered districts": table(zone=[1, 2]),
    "date and clock": table(date=["15/01/2024", "15/07/2024"], time=["12:00", "1:00 PM"]),
    "date and hour": table("time", date=["2024-01-15", "2024-07-15"], hour=[12, 13]),
    "weekday from 0": table("time", weekday=[0, 0], hour=[12, 13]),
    "weekday by name": table("time", weekday=["Mon", "monday"], hour=["12", "13.0"]),
}


def fit(source, **options):
    return Recommender("popular", min_visitors=1).fit(read_checkins(source, **options))


def local_times(model, queries):
    """The user, minute and weekday of each query. A list shows only the hour."""
    rows = fitted_of(model).catalog.read(queries, ("user", "time"), None)
    return rows.select("user", "minute", "weekday").rows()


def local_hour(model, at):
    return model.recommend("bob", at=at, k=1)["hour"].item()


@pytest.mark.parametrize("form", SAME_TIMES)
def test_every_form_of_time_gives_the_local_hour_at_fit_and_at_query(form):
    visits = read(SAME_TIMES[form])
    assert (rows(visits), visits.weekday.tolist()) == (ROWS, [0, 0])
    model = fit(SAME_TIMES[form])
    assert local_times(model, SAME_TIMES[form]) == [("ann", 720, 0), ("bob", 780, 0)]
    assert local_hour(model, UTC[1]) == 13


def test_each_place_has_its_own_zone_unless_one_is_chosen():
    apart = table(lat=[40.7, 35.7], lon=[-74.0, 139.7])
    visits = read(apart)
    assert (visits.hour.tolist(), visits.weekday.tolist(), visits.time.tolist()) == (
        [12, 2],
        [0, 1],
        EPOCHS,
    )
    assert read(apart, timezone="utc").hour.tolist() == [17, 17]
    assert read(apart, timezone="Europe/London").hour.tolist() == [17, 18]
    assert read(table(time=LOCAL), timezone="Asia/Tokyo").hour.tolist() == [12, 13]
    in_tokyo = fit(table(), timezone="Asia/Tokyo")
    assert local_hour(in_tokyo, datetime.datetime(2024, 7, 15, 13)) == 13


def test_utc_times_with_no_coordinates_warn():
    with pytest.warns(FactorloomWarning, match="hours stay in UTC"):
        assert read(table("lat", "lon")).hour.tolist() == [17, 17]


def test_weekdays_from_one_are_read_alike_at_query():
    source = table("time", weekday=[3, 7], hour=[1, 2])
    visits = read(source)
    assert (visits.weekday.tolist(), visits.time, visits.monday) == ([2, 6], None, 1)
    query = {"user": ["ann"], "hour": [1], "weekday": [3]}
    assert local_times(fit(source), query) == [("ann", 60, 2)]


@pytest.mark.parametrize(
    "content",
    [
        f"ann\t{UTC[0]}\t40.7\t-74.0\t007\nbob\t{UTC[1]}\t40.8\t-73.9\tNA\n",
        f"ann 007 40.7 -74.0 {EPOCHS[0]}\nbob NA 40.8 -73.9 {EPOCHS[1]}\n",
        f"ann,{UTC[0]},40.7,-74.0,007,\nbob,{UTC[1]},40.8,-73.9,NA,\n",
        "ann\t007\tMon Jan 15 17:00:00 +0000 2024\t-300\n"
        "bob\tNA\tMon Jul 15 17:00:00 +0000 2024\t-240\n",
        "Visits\n\nUser ID;Venue_Id;Latitude;LNG;Timestamp\n"
        "ann;007;40,7;-74,0;15.01.2024 12:00\n;;;;\nbob;NA;40,8;-73,9;15.07.2024 13:00\n",
    ],
)
def test_layouts(saved, content):
    assert rows(read(saved(content))) == ROWS


def test_a_cell_that_spells_a_role_is_not_a_header(saved):
    assert len(read(saved(f"1,{UTC[0]},40.7,-74.1,a\n2,{UTC[1]},40.8,-73.9,store\n"))) == 2


@pytest.mark.parametrize("encoding", ["latin-1", "utf-8"])
def test_tsmc2014(saved, encoding):
    line = f"1\t{'a' * 24}\t{'b' * 24}\tCafé\t40.7\t-74.0\t-240\tMon Jul 15 17:00:00 +0000 2024\n"
    visits = read(saved(line.encode(encoding)))
    assert (rows(visits), visits.place_categories.to_list()) == ([("1", "a" * 24, 13)], ["Café"])


def test_columns_by_name_and_by_position(saved):
    assert rows(read(table("user", who=BASE["user"]), columns={"user": "Who"})) == ROWS
    path = saved(f"007,ann,{LOCAL[0]}\nNA,bob,{LOCAL[1]}\n")
    assert rows(read(path, columns={"user": 2, "place": 1})) == ROWS
    assert len(Checkins.from_frame(pl.DataFrame(BASE))) == 2


def test_false_positions_and_gaps_are_dropped_and_counted(saved):
    lines = ["a,p,0,0,1", "a,p,95,10,1", "a,p,10,200,1", ",p,1,1,1", "a,p,1,1,"]
    lines += [
        "a,equator,0,32.5,1",
        "a,greenwich,51.5,0,1",
        "a,unknown,,,1",
        "a,p,1,1,1",
        "a,p,1,1,1",
        "a,p,9,9,1",
    ]
    with pytest.warns(FactorloomWarning) as caught:
        visits = read(saved("user,place,lat,lon,hour\n" + "\n".join(lines)))
    assert visits.dropped == {
        "check-ins with no user": 1,
        "check-ins with no time": 1,
        "check-ins at 0,0": 1,
        "check-ins out of range": 2,
    }
    assert "Dropped 2 check-ins out of range" in [str(warning.message) for warning in caught]
    assert visits.place_ids.to_list() == ["equator", "greenwich", "p", "unknown"]
    np.testing.assert_equal(
        visits.place_coordinates, [[0, 32.5], [51.5, 0], [1, 1], [np.nan, np.nan]]
    )


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (
            table(lat=[139.7, 139.8], lon=[35.7, 35.6]),
            {},
            "swapped; pass `columns={'lat': 'lon', 'lon': 'lat'}`",
        ),
        (table(lat=BASE["lon"], lon=BASE["lat"]), {}, "swapped"),
        (table(lat=[0, 0], lon=[0, 0]), {}, "no usable check-ins: 2 check-ins at 0,0"),
        (table(time=["03/04/2024 10:00", "05/06/2024 10:00"]), {}, "`date_order="),
        (table(time=["2024-01-15", "2024-07-15"]), {}, "no time of day"),
        (table(time=[UTC[0], "Total"]), {}, "row 1: 'Total' in column 'time'"),
        (table("time", hour=[1, 24]), {}, "row 1: '24' in column 'hour'"),
        (table("time"), {}, "`columns={'time': 'NAME'}`"),
        (table("lon"), {}, "`columns={'lon': 'NAME'}`"),
        (table("place"), {}, "`h3_resolution="),
        (table(), {"columns": {"user": "who"}}, "no column 'who'"),
        (table(), {"columns": {"person": "user"}}, "not a role"),
        (table(), {"columns": {"user": "user", "place": "user"}}, "two roles"),
        (table(), {"timezone": "Mars/Olympus"}, "unknown `timezone`"),
        (table(), {"h3_resolution": 16}, "from 0 to 15"),
        (table(), {"friends": {"a": [1], "b": [2], "c": [3]}}, "two columns of user ids"),
    ],
)
def test_refusals_name_the_cause(source, options, message):
    with pytest.raises(InputError, match=message):
        read(source, **options)


def test_a_query_with_a_gap_is_refused_by_line(saved):
    with pytest.raises(InputError, match="line 3: an empty cell in column 'hour'"):
        fit(table()).recommend_batch(saved("user,hour\nann,1\nbob,\n"))


def test_hexagons_stand_in_for_places():
    visits = read(table("place"), h3_resolution=8)
    assert [place for _, place, _ in rows(visits)] == [
        h3.latlng_to_cell(40.7, -74, 8),
        h3.latlng_to_cell(40.8, -73.9, 8),
    ]


@pytest.mark.parametrize(
    "content",
    [
        "1\t2\n",
        "2 1\n1 2\n",
        "user,friend\n1,2\n2,1\n",
        "from_user;to_user\n2.0;1\n",
        "# A graph\n# From To\n1 2\n2 1\n",
    ],
)
def test_friendships_listed_once_or_twice_are_one_graph(saved, content):
    assert read(table(user=[1, 2]), friends=saved(content)).friends.tolist() == [[0, 1]]


def test_useless_links_are_dropped_and_counted(saved):
    visits = read(table(), friends=saved("bob,ann\nann,ann\nann,cy\ncy,ann\nbob,\n"))
    assert (visits.friends.tolist(), list(visits.dropped.values())) == ([[0, 1]], [1, 1, 1])


def test_a_file_of_places_gives_names_and_coordinates(saved):
    places = saved("id,label,category,lat,lon\nother,X,Y,1,1\n007,Café,Food,40.7,-74\n")
    visits = read(table("lat", "lon"), places=places, columns={"name": "label"})
    assert rows(visits) == ROWS
    assert (visits.place_names.to_list(), visits.place_categories.to_list()) == (
        ["Café", None],
        ["Food", None],
    )
    np.testing.assert_equal(visits.place_coordinates, [[40.7, -74], [np.nan, np.nan]])


@pytest.mark.parametrize(
    ("name", "places", "count", "first"),
    [
        ("foursquare_twitter_time.csv", None, 199, ("8", "1275", 8)),
        ("foursquare_unix_seconds.csv", None, 199, ("0", "3695", 14)),
        ("getnext_nyc.csv", None, 199, ("349", "4fc7f3dfe4b0896b9f093264", 8)),
        ("gowalla_events_offset_time.csv", None, 200, ("0", "22847", 18)),
        ("snap_gowalla_checkins.txt", None, 200, ("0", "22847", 18)),
        ("vldb17_checkins.txt", "vldb17_poi_coos.txt", 200, ("0", "2049", 10)),
    ],
)
def test_files_as_they_circulate(real_data, name, places, count, first):
    visits = read(real_data / "layouts" / name, places=places and real_data / "layouts" / places)
    assert (len(visits), rows(visits)[0]) == (count, first)


@pytest.mark.parametrize("friends", ["gowalla_friends_header.csv", "snap_brightkite_edges.txt"])
def test_companion_files_as_they_circulate(real_data, friends):
    folder = real_data / "layouts"
    source = table(user=[0, 5], place=[1391604, 1391611])
    visits = read(source, friends=folder / friends, places=folder / "gowalla_venues_header.csv")
    assert (visits.friends.tolist(), visits.place_names[0]) == ([[0, 1]], "Conference House Park")


POINTS = ["POINT (-74.0 40.7)", "SRID=4326;point z(-73.9 40.8 12)"]


@pytest.mark.parametrize("name", ["started_at", "dateTaken", "Visited On"])
def test_other_names_of_the_time_and_wkt_positions_in_any_order(name):
    source = table("time", "lat", "lon", **{name: UTC, "geom": POINTS, "dwell_time": [5, 6]})
    source |= {"finished_at": UTC[::-1]} if name == "started_at" else {}
    for columns in (source, dict(reversed(source.items()))):
        visits = read(columns)
        assert (rows(visits), visits.coordinates.tolist()) == (ROWS, [[40.7, -74], [40.8, -73.9]])


def test_points_in_a_file_of_places_and_a_cell_that_is_no_point():
    assert rows(read(table("lat", "lon"), places={"id": BASE["place"], "center": POINTS})) == ROWS
    with pytest.raises(InputError, match="row 1: 'soon' in column 'geom' is not a position"):
        read(table("lat", "lon", geom=[POINTS[0], "soon"]), columns={"lat": "geom", "lon": "geom"})


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("x", [1, 2]),
        ("geohash", ["dr5r", "dr5x"]),
        ("at2", ["40.712,-74.001"] * 2),
        ("g", ["POINT (5e5 4e6)"] * 2),
    ],
)
def test_an_unused_position_gets_a_warning(name, cells):
    with pytest.warns(FactorloomWarning) as caught:
        assert (
            read(table("lat", "lon", time=LOCAL, note=["a", "b"], **{name: cells})).coordinates
            is None
        )
    said = " ".join(str(warning.message) for warning in caught)
    assert f"column {name!r} looks like a position" in said
    assert "'note'" not in said


def test_half_a_position_is_counted():
    with pytest.warns(
        FactorloomWarning,
        match="Ignored 1 position.* one coordinate, the first at the table, row 1",
    ):
        read(table(lon=[-74.0, None]))


def test_column_order_does_not_choose_between_like_names():
    source = table("user", user_id=BASE["user"], userId=["x", "y"])
    assert rows(read(source)) == rows(read(dict(reversed(source.items())))) == ROWS


def test_vancouver_keeps_its_summer_clock_from_2026_at_fit_and_at_query():
    source = table(
        lat=[49.28, 49.29], lon=[-123.12, -123.1], time=["2025-12-15T20:00Z", "2026-12-15T20:00Z"]
    )
    visits = read(source)
    model = fit(source)
    assert visits.minute.tolist() == [720, 780]
    assert [minute for _, minute, _ in local_times(model, source)] == [720, 780]
    assert local_hour(model, source["time"][1]) == 13


@pytest.mark.parametrize("times", [[2024011512, 2024071513], [45306.5, 45488.5416667]])
def test_times_written_as_numbers_are_local(times):
    visits = read(table(time=times))
    assert (rows(visits), visits.weekday.tolist()) == (ROWS, [0, 0])
