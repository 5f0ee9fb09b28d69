"""`poi prepare`, `evaluate`, `compare` and `study`."""

import dataclasses

import numpy as np
import polars as pl
import pytest

from factorloom._evaluation.place_scores import MAIN, Averager
from factorloom._evaluation.place_splits import hold_outs
from factorloom._poi.registry import model_names

LOOSE = ("--min-place-checkins", 2, "--min-user-places", 3)


@pytest.fixture
def town_arguments(town_files):
    return town_files / "checkins.csv", "--friends", town_files / "friends.csv", *LOOSE


@pytest.mark.parametrize("split", ["future", "random"])
def test_prepared_files_give_the_figures_of_compare_and_of_plain_python(cli, town_arguments, tmp_path, split):
    steps = cli("poi", "prepare", *town_arguments, "--split", split, "-o", tmp_path, "--json").json["preparation"]
    assert steps[0]["checkins"] > steps[-1]["checkins"]
    train, test, model = (tmp_path / name for name in ("train.csv", "test.csv", "model"))
    cli("poi", "fit", train, "--model", "ease", "-o", model)
    ours = cli("poi", "evaluate", model, test, "--json").json
    compared = cli("poi", "compare", *town_arguments, "--split", split, "--models", "ease", "--trials", 0, "--json")
    assert compared.json["models"]["ease"][MAIN] == pytest.approx(ours[MAIN], abs=0.002)
    cli("poi", "recommend", model, "--queries", tmp_path / "queries.csv", "-o", tmp_path / "lists.csv")
    truth = pl.read_csv(test).select("user", "hour", "place").unique()
    hits = truth.join(pl.read_csv(tmp_path / "lists.csv"), on=truth.columns, how="left")
    found = pl.col("rank").count()
    queries = hits.group_by("user", "hour").agg(precision=found / 10, recall=found / pl.len())
    expected = queries.drop("user").group_by("hour").mean().mean()
    assert (ours["precision@10"], ours[MAIN]) == pytest.approx(expected.select("precision", "recall").row(0))


def test_nothing_in_the_test_rows_reaches_a_setting_or_a_fit(cli, town, town_files, tmp_path):
    """Two test files that share their first half: the settings, and the scores of the shared hours, are the same."""
    rows = town.checkins.sort("time").with_columns(hour=pl.int_range(pl.len()) % 24).drop("time")
    train, test = rows[:4000], rows[4000:]
    train.write_csv(tmp_path / "train.csv")
    late = pl.col("hour") >= 12
    moved = test.with_columns(
        place=pl.when(late).then(pl.col("place").reverse()).otherwise("place"), lat=pl.col("lat") + 1
    )
    results = []
    for table in (test, moved):
        table.write_csv(tmp_path / "test.csv")
        data = tmp_path / "train.csv", "--friends", town_files / "friends.csv", "--test", tmp_path / "test.csv"
        flags = "--models", "tenmf-paper,geo,friends,ease", "--trials", 3, "--threads", 1, "--no-studies", "--json"
        results.append(cli("poi", "compare", *data, *flags).json["models"])
    for name, one in results[0].items():
        other = results[1][name]
        assert one["settings"] == other["settings"]
        assert one["by_slot"][MAIN][:12] == other["by_slot"][MAIN][:12]
        assert one["by_slot"][MAIN][12:] != other["by_slot"][MAIN][12:]


def test_rolling_cuts_train_on_the_past_alone(town_checkins):
    visits = town_checkins._visits
    cuts = hold_outs(visits, "future", 3)
    assert [len(cut.train) for cut in cuts] == pytest.approx([len(visits) * 0.8**power for power in (3, 2, 1)], abs=2)
    for cut in cuts:
        assert np.count_nonzero(visits.time <= cut.train.time.max()) == len(cut.train)


def test_an_interval_is_over_users_and_a_gain_is_paired(town_checkins):
    (cut,) = hold_outs(town_checkins._visits, "random")
    values = np.random.default_rng(0).random(cut.train.n_users)[cut.queries.user]
    averager = Averager([dataclasses.replace(cut, slot=np.zeros_like(cut.slot))])
    low, high = averager.summary([{MAIN: values}])["intervals"][MAIN]
    by_user = np.bincount(cut.queries.user, values - values.mean())
    assert high - low == pytest.approx(2 * 1.96 * np.linalg.norm(by_user) / len(values), rel=0.15)
    gain = averager.gain([{MAIN: 1.1 * values}], [{MAIN: values}])
    assert (gain.relative, *gain.relative_interval) == pytest.approx([0.1] * 3)


def test_the_report_of_every_model_draws_offline(cli, town_arguments, tmp_path, browse):
    figures = cli("poi", "compare", *town_arguments, "--trials", 0, "--report", tmp_path / "report.html", "--json").json
    assert set(figures["models"]) == set(model_names())
    assert all(0 <= model["precision@20"] <= model["recall@20"] <= 1 for model in figures["models"].values())
    tab = browse(tmp_path / "report.html")
    assert len(tab.charts()) >= 8
    assert all(tab.charts().values())
    assert tab.errors == tab.requests == []


@pytest.mark.parametrize(
    ("topic", "values", "setting"),
    [("slots", "24,4", "slots"), ("factors", "3,9", "n_factors"), ("solvers", "als,admm", "solver")],
)
def test_a_study_moves_one_setting(cli, town_arguments, topic, values, setting):
    figures = cli("poi", "study", topic, *town_arguments, "--values", values, "--trials", 0, "--json").json
    first, second = figures["study"]["curves"][setting]
    assert f"{first['value']},{second['value']}" == values
    assert first[MAIN] != second[MAIN]


def test_tuning_keeps_what_was_given(cli, town_files, tmp_path):
    flags = "--model", "ease", "--split", "random", "--l2", 77, "--tune", "--json"
    outcome = cli("poi", "fit", town_files / "checkins.csv", "-o", tmp_path / "model", *flags)
    assert "Chose hour_power" in outcome.err
    assert outcome.json["settings"]["l2"] == 77


def test_check_knows_checkins(cli, town_files):
    facts = cli("check", town_files / "checkins.csv", "--json").json
    assert (facts["job"], facts["checkins"], facts["users"]) == ("poi", 5000, 120)
