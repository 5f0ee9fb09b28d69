import datetime
import zoneinfo
from importlib import resources

import numpy as np
import pandas as pd
import polars as pl
import pytest

from factorloom._tables import open_table, time_of, to_times, try_times
from factorloom._tables.times import is_time_name
from factorloom._tables.zones import offsets_at
from factorloom.errors import InputError

DECEMBER = datetime.datetime(2026, 12, 15, 20, tzinfo=datetime.UTC)


def shown(wall):
    return [str(moment) for moment in np.asarray(wall).astype("datetime64[s]")]


def test_every_zone_follows_tzdata():
    instants = np.r_[np.random.default_rng(0).integers(0, 2**31, 20), DECEMBER.timestamp()]
    for name in set(resources.files("tzdata").joinpath("zones").read_text().split()) - {"Factory"}:
        with resources.files("tzdata.zoneinfo").joinpath(name).open("rb") as file:
            zone = zoneinfo.ZoneInfo.from_file(file)
        expected = [
            datetime.datetime.fromtimestamp(at, zone).utcoffset().total_seconds() for at in instants
        ]
        assert offsets_at(instants, name).tolist() == expected, name


def test_clocks_change_on_the_second_and_placeholders_do_no_harm():
    change = datetime.datetime(2024, 3, 10, 7, tzinfo=datetime.UTC).timestamp()
    offsets = offsets_at(
        np.array([change - 1, change, np.nan, 253_402_300_799, -9e15]), "America/New_York"
    )
    np.testing.assert_equal(offsets[:3] / 3600, [-5, -4, np.nan])
    assert np.isfinite(offsets[3:]).all()
    with pytest.raises(InputError, match="upgrade the tzdata"):
        offsets_at(np.zeros(1), "../zones")


@pytest.mark.parametrize(
    ("zone", "hour"), [("America/Vancouver", 13), ("America/Edmonton", 14), ("Asia/Tokyo", 5)]
)
def test_typed_times_follow_current_rules(zone, hour, tmp_path):
    frame = pl.DataFrame({"at": [DECEMBER, None]}).with_columns(
        pl.col("at").dt.convert_time_zone(zone)
    )
    path = tmp_path / "times.parquet"
    frame.write_parquet(path)
    in_pandas = pd.DataFrame({"at": pd.to_datetime([DECEMBER, None]).tz_convert(zone)})
    for source in (frame, in_pandas, path):
        np.testing.assert_equal(
            to_times(open_table(source).read(), "at").wall // 3600 % 24, [hour, np.nan]
        )
    for value in (in_pandas["at"][0], DECEMBER.astimezone(zoneinfo.ZoneInfo(zone))):
        assert time_of(value)[0] // 3600 % 24 == hour


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        (20240331, "00:00:00"),
        (2024033119, "19:00:00"),
        (2024033119.0, "19:00:00"),
        ("20240331T19", "19:00:00"),
        ("20240331 1930", "19:30:00"),
        (202403311930, "19:30:00"),
        (20240331193015, "19:30:15"),
        (20240331193015250, "19:30:15"),
        (45382, "00:00:00"),
        (45382.79, "18:57:36"),
        ("45382,791666", "19:00:00"),
    ],
)
def test_dates_written_as_numbers(cell, expected):
    times = try_times(pl.Series("time", [cell, None]))
    assert shown(times.wall) == [f"2024-03-31T{expected}", "NaT"]
    np.testing.assert_equal(time_of(cell), (times.wall[0], np.nan))
    assert np.isnan(times.offset).all()


@pytest.mark.parametrize("start", [9e8, 1.701e9, 1.7110e9, 2.0e9])
def test_epoch_times_stay_so_though_some_spell_dates(start):
    seconds = np.random.default_rng(0).integers(start, start + 3e7, 5000)
    np.testing.assert_equal(try_times(pl.Series(seconds)).wall, seconds)
    assert time_of(1711111111) == (1711111111, 0)


@pytest.mark.parametrize("mistyped", [2024033124, 2024023019, 202413011930])
def test_a_mistyped_compact_date_is_not_taken_for_an_epoch_time(mistyped):
    with pytest.raises(InputError, match=f"row 2: '{mistyped}'"):
        to_times(open_table({"time": [2024033119, 2024033120, mistyped]}).read(), "time")


@pytest.mark.parametrize(
    "layout", ["%y%m%d%H%M", "%y%m%d%H%M%S", "%d%m%Y%H", "%m%d%Y%H%M", "%Y%d%m%H"]
)
@pytest.mark.parametrize("year", [2014, 2024])
def test_other_runs_of_digits_name_the_doubt(layout, year):
    cells = pd.date_range(f"{year}-01-01", periods=300, freq="29h").strftime(layout)
    with pytest.raises(InputError, match="an epoch time, or a date as"):
        try_times(pl.Series(list(cells)))


def test_serial_dates_need_a_column_named_as_a_time():
    names = "time Date created_at dateTaken checkintime check_in_time"
    names += " EventTimestamp order.date started_at ts"
    others = "price dwell_time time_spent lifetime update candidate time_on_site"
    others += " timezone lat format load_time_ms"
    assert [name for name in f"{names} {others}".split() if is_time_name(name)] == names.split()
    assert np.isnan(try_times(pl.Series("price", [45382.79])).wall[0])
    assert np.isnan(try_times(pl.Series("time", [12.5, 86_000])).wall).all()


def test_a_compact_date_that_pandas_wrote_as_a_float_is_read():
    assert try_times(pl.Series(["20230827.0"])).wall[0] == time_of("2023-08-27 00:00")[0]
