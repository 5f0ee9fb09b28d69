"""No single stray value changes what the other check-ins get."""

import datetime

import numpy as np
import polars as pl
import pytest

import factorloom as fl
from factorloom._poi.data.reading.outliers import stray_times
from factorloom._simulate.city import simulate_city
from factorloom.evaluation._places.holdouts import cut_hold_outs

DAY = 86_400
QUERIES = {"user": [f"u{number}" for number in range(120)], "hour": np.arange(120) % 24}


def with_row(table, row, copies=1, **changes):
    extra = table[[row] * copies].with_columns(
        **{name: pl.lit(value) for name, value in changes.items()}
    )
    return pl.concat([table, extra.cast(table.schema)])


def lists(model, table):
    return fl.Recommender(model, threads=1).fit(fl.read_checkins(table)).recommend_batch(QUERIES)


def shared(first, second):
    return len(first.join(second, on=["user", "place"])) / len(first)


@pytest.mark.parametrize("size", [200, 2000, 13_000])
@pytest.mark.parametrize("seed", range(3))
def test_a_stray_date_or_position_leaves_the_same_check_ins(size, seed):
    clean = simulate_city(size, size // 20, size // 10, seed=seed).checkins
    row = size // 2 + seed
    expected, time = fl.read_checkins(clean)._visits, clean["time"][row]
    assert not expected.dropped
    years = (time.year - 1, time.year + 1, 2042, 2204, 1970, 1900, 9999, 1)
    for year in years:
        visits = fl.read_checkins(with_row(clean, row, time=time.replace(year=year, day=1)))._visits
        assert visits.dropped == {"check-ins dated far from all the others": 1}, year
        for name in ("user", "place", "time", "minute"):
            np.testing.assert_array_equal(getattr(visits, name), getattr(expected, name))
    for lat, lon in ((-33.9, -151.2), (60.0, 100.0)):
        visits = fl.read_checkins(with_row(clean, row, lat=lat, lon=lon))._visits
        np.testing.assert_array_equal(visits.coordinates[-1], expected.coordinates[row])


@pytest.mark.parametrize("far", [-33.9, 60.0])
def test_of_two_positions_the_one_among_other_places_is_true(town, far):
    table = with_row(with_row(town.checkins, 0, place="zz"), 0, place="zz", lat=far)
    np.testing.assert_array_equal(
        fl.read_checkins(table)._visits.place_coordinates[-1], table["lat", "lon"].row(0)
    )


@pytest.mark.parametrize("size", [3, 10, 50, 1000, 100_000])
def test_real_spreads_of_time_hold_no_stray(size):
    for seed in range(20 if size < 2000 else 2):
        random = np.random.default_rng(seed)
        even, growing = random.uniform(0, 3 * 365, size), -random.exponential(90, size)
        seasons = random.uniform(0, 30, size) + 365 * (np.arange(size) % 3)
        assert not any(stray_times(days * DAY).any() for days in (even, seasons))
        assert stray_times(growing * DAY).sum() <= 1


def test_many_placeholders_at_both_ends_are_found():
    seconds = np.r_[np.zeros(150), 1.7e9 + np.arange(1000) * DAY / 4, np.full(50, 253e9), np.nan]
    assert np.flatnonzero(~stray_times(seconds)).tolist() == [*range(150, 1150), 1200]


@pytest.mark.slow
def test_a_mistyped_year_changes_no_list_and_no_prepared_file(cli, town, tmp_path):
    stray = with_row(town.checkins, 2500, time=datetime.datetime(2042, 3, 1, 12))
    assert lists("ranker", stray).equals(lists("ranker", town.checkins))
    for name, table in (("clean", town.checkins), ("stray", stray)):
        table.write_csv(tmp_path / f"{name}.csv")
        said = cli("poi", "prepare", tmp_path / f"{name}.csv", "-o", tmp_path / name).err
    assert "line 5002: '2042-03-01" in said
    assert "Dropped 1 check-ins dated far" in said
    for name in ("train.csv", "test.csv"):
        assert (tmp_path / "stray" / name).read_text() == (tmp_path / "clean" / name).read_text()


@pytest.mark.parametrize("row", [100, 2500, 4900])
def test_a_huge_count_moves_no_cut_in_time(town, row):
    clean, flooded = (
        cut_hold_outs(fl.read_checkins(with_row(town.checkins, row, copies))._visits, "future", 3)
        for copies in (1, 30_000)
    )
    for expected, found in zip(clean, flooded, strict=True):
        assert abs(found.train.time.max() - expected.train.time.max()) < DAY


@pytest.mark.parametrize("model", ["ranker", "tenmf-paper", "geo-pfm", "time-aware"])
@pytest.mark.slow
def test_a_huge_count_or_a_far_place_changes_lists_little(town, model):
    """Compare with ten check-ins out of town, as any added row changes up to a tenth of a list."""
    outskirts = {"place": "zz", "lat": town.checkins["lat"][2500] + 0.2}
    usual = lists(model, with_row(town.checkins, 2500, 10, **outskirts))
    assert shared(usual, lists(model, with_row(town.checkins, 2500, 30_000, **outskirts))) > 0.9
    assert (
        shared(
            usual, lists(model, with_row(town.checkins, 2500, 10, place="zz", lat=-33.9, lon=151.2))
        )
        > 0.9
    )
