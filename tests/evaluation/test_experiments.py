"""Comparisons, studies and tuning, by command and from Python."""

import numpy as np
import polars as pl
import pytest

import factorloom as fl
from factorloom import evaluation
from factorloom._poi.models.baselines import SEQUENTIAL
from factorloom._poi.registry import model_names
from factorloom.errors import InputError
from tests.evaluation.conftest import LOOSE


@pytest.mark.slow
def test_nothing_in_the_test_rows_reaches_a_setting_or_a_fit(cli, town, town_files, tmp_path):
    """Two test files share their first twelve hours, so those scores and all settings agree."""
    rows = town.checkins.sort("time").with_columns(hour=pl.int_range(pl.len()) % 24).drop("time")
    train, test = rows[:4000], rows[4000:]
    train.write_csv(tmp_path / "train.csv")
    late = pl.col("hour") >= 12
    moved = test.with_columns(
        place=pl.when(late).then(pl.col("place").reverse()).otherwise("place"),
        lat=pl.col("lat") + 1,
    )
    results = []
    for table in (test, moved):
        table.write_csv(tmp_path / "test.csv")
        data = (
            tmp_path / "train.csv",
            "--friends",
            town_files / "friends.csv",
            "--test",
            tmp_path / "test.csv",
        )
        flags = (
            "--models",
            "tenmf-paper,geo,friends,ease",
            "--trials",
            3,
            "--threads",
            1,
            "--no-studies",
            "--json",
        )
        results.append(cli("poi", "compare", *data, *flags).json["models"])
    for name, one in results[0].items():
        other = results[1][name]
        assert one["settings"] == other["settings"]
        assert one["by_slot"]["recall@10"][:12] == other["by_slot"]["recall@10"][:12]
        assert one["by_slot"]["recall@10"][12:] != other["by_slot"]["recall@10"][12:]


@pytest.mark.slow
def test_the_report_of_every_model_draws_offline(cli, town_arguments, tmp_path, browse):
    figures = cli(
        "poi",
        "compare",
        *town_arguments,
        "--trials",
        0,
        "--report",
        tmp_path / "report.html",
        "--json",
    ).json
    assert set(figures["models"]) == set(model_names()) - set(SEQUENTIAL)
    assert all(
        0 <= model["precision@20"] <= model["recall@20"] <= 1
        for model in figures["models"].values()
    )
    tab = browse(tmp_path / "report.html")
    assert len(tab.charts()) >= 8
    assert all(tab.charts().values())
    assert tab.errors == tab.requests == []


@pytest.mark.parametrize(
    ("topic", "values", "setting"),
    [
        ("slots", "24,4", "slots"),
        ("factors", "3,9", "n_factors"),
        ("solvers", "als,admm", "solver"),
    ],
)
def test_a_study_moves_one_setting(cli, town_arguments, topic, values, setting):
    figures = cli(
        "poi", "study", topic, *town_arguments, "--values", values, "--trials", 0, "--json"
    ).json
    first, second = figures["study"]["curves"][setting]
    assert f"{first['value']},{second['value']}" == values
    assert first["recall@10"] != second["recall@10"]


def test_the_report_of_a_study_draws_its_losses_and_profiles(town_checkins, tmp_path, browse):
    result = evaluation.study(town_checkins, "solvers", values=["als", "admm"], trials=0)
    result.report(tmp_path / "report.html")
    tab = browse(tmp_path / "report.html")
    assert {"Solver", "Loss by solver", "The strongest components"} <= tab.charts().keys()
    assert all(tab.charts().values())
    assert tab.errors == tab.requests == []


def test_tuning_keeps_what_was_given(cli, town_files, tmp_path):
    flags = "--model", "ease", "--split", "random", "--l2", 77, "--tune", "--json"
    result = cli("poi", "fit", town_files / "checkins.csv", "-o", tmp_path / "model", *flags)
    assert "Chose hour_power" in result.err
    assert result.json["settings"]["l2"] == 77


def untimed(figures):
    if isinstance(figures, dict):
        return {
            name: untimed(value) for name, value in figures.items() if not name.endswith("seconds")
        }
    return [untimed(value) for value in figures] if isinstance(figures, list | tuple) else figures


def test_a_comparison_in_python_is_the_commands(cli, town, town_arguments, tmp_path, capfd):
    checkins = fl.read_checkins(town.checkins, friends=town.friends)
    result = evaluation.compare(
        checkins, ["popular", "EASE"], against="popular", cuts=2, trials=0, **LOOSE
    )
    assert capfd.readouterr() == ("", "")
    flags = "--models", "popular,ease", "--against", "popular", "--cuts", 2, "--trials", 0, "--json"
    assert untimed(result.to_dict()) == untimed(cli("poi", "compare", *town_arguments, *flags).json)
    rows = result.table().rows_by_key("model", named=True, unique=True)
    assert rows["ease"]["gain"] == pytest.approx(
        rows["ease"]["recall@10"] / rows["popular"]["recall@10"] - 1
    )
    assert rows["popular"]["gain"] is None
    result.to_dict()["models"].clear()
    result.report(tmp_path / "page.html", "A <town>")
    assert "A &lt;town&gt;" in (tmp_path / "page.html").read_text(encoding="utf-8")
    assert len(result.table()) == 2


def test_a_study_in_python_holds_what_was_given(town_checkins):
    result = evaluation.study(
        town_checkins, "factors", values=np.array([3, 9]), settings={"l2": 0.05}, trials=0
    )
    assert result.table().select("setting", "value").rows() == [("n_factors", 3), ("n_factors", 9)]
    assert result.to_dict()["study"]["settings"]["l2"] == 0.05


def test_tuning_in_python_chooses_as_the_command_does(cli, town_checkins, town_files, tmp_path):
    chosen = evaluation.tune(town_checkins, "ease", split="random", l2=77)
    flags = "--model", "ease", "--split", "random", "--l2", 77, "--tune", "--json"
    saved = cli("poi", "fit", town_files / "checkins.csv", "-o", tmp_path / "model", *flags).json[
        "settings"
    ]
    assert {"l2", "hour_power"} <= chosen.keys()
    assert chosen.items() <= saved.items()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"cuts": 0}, "`cuts` takes"),
        ({"trials": -1}, "`trials` takes"),
        ({"since": "June"}, "`since` takes a date"),
        ({"min_user_places": "3"}, "`min_user_places` takes"),
        ({"cuts": 2, "test": "test.csv"}, "`cuts` makes its own test rows; drop it or `test`"),
        ({"cut": 2}, "called cut"),
        ({"against": "best"}, "no place model 'best'"),
    ],
)
def test_an_error_names_the_argument(town_checkins, arguments, message):
    with pytest.raises(InputError, match=message):
        evaluation.compare(town_checkins, "popular", **arguments)


def test_the_command_names_the_flag(cli, town_arguments):
    refusal = cli(
        "poi", "compare", *town_arguments, "--cuts", 2, "--test", town_arguments[0], status=2
    )
    assert "--cuts makes its own test rows; drop it or --test" in refusal.err
