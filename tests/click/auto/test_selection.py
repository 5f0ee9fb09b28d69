"""The default model, on simulated ads."""

import pickle

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.metrics import log_loss

import factorloom as fl
from factorloom._fm.solvers import defaults
from factorloom._simulate.clicks import simulate_ads
from factorloom.errors import InputError


def loss(model, table):
    return log_loss(table["clicked"], model.predict_proba(table)[:, 1])


@pytest.fixture(scope="module")
def model(ads):
    return fl.AutoClassifier(label="clicked", threads=1).fit(ads[0])


def test_a_blend_beats_the_usual_model_and_says_what_is_in_it(model, ads):
    fresh, facts = simulate_ads(20_000, seed=2), model.describe()
    assert (
        loss(model, fresh)
        < loss(fl.FFMClassifier(label="clicked", threads=1).fit(ads[0]), fresh) - 0.001
    )
    kept = [each for each in facts["tried"] if each["weight"]]
    assert {each["solver"] for each in kept} == {"adagrad", "gibbs"}
    assert sum(each["weight"] for each in kept) == pytest.approx(1, abs=0.15)
    assert facts["model"] == "ffm"


def test_it_does_all_that_an_ffm_does(model, ads, model_file, tmp_path):
    model.save(model_file)
    loaded, rows = fl.load(model_file), ads[1].head(20)
    assert type(loaded) is fl.AutoClassifier and isinstance(loaded, fl.FFMClassifier)
    assert loaded.get_params() == model.get_params()
    expected = model.predict_proba(rows)[:, 1]
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(loaded)).predict_proba(rows)[:, 1], expected
    )
    np.testing.assert_allclose(
        [loaded.predict_row(row) for row in rows.to_dicts()], expected, atol=1e-6
    )
    np.testing.assert_allclose(
        loaded.rank({}, rows, 20).sort("candidate")["prediction"], expected, atol=1e-6
    )
    scores = (
        loaded.explain(rows, 0)
        .group_by("row", maintain_order=True)
        .agg(pl.sum("contribution"))["contribution"]
    )
    np.testing.assert_allclose(scores, loaded.decision_function(rows), atol=1e-4)
    assert "device.v1" in loaded.embeddings().columns
    assert loaded.export(rows, tmp_path / "rows.ffm") == 20
    fresh, before = simulate_ads(5000, seed=2), loss(loaded, simulate_ads(5000, seed=2))
    loaded.partial_fit(simulate_ads(10_000, seed=3)).save(model_file)
    assert loss(fl.load(model_file), fresh) < before
    assert type(fl.load(model_file)) is fl.AutoClassifier


def test_a_seed_gives_one_model(ads):
    estimator = fl.AutoClassifier(label="clicked", threads=1)
    first, second = (clone(estimator).fit(ads[1][:600]).predict_proba(ads[1]) for _ in range(2))
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize(
    "flags",
    [("--model", "fm"), ("--factors", 4), ("--epochs", 2), ("--l2", 0.01), ("--no-early-stop",)],
)
def test_a_setting_of_a_model_gives_one_fit(cli, ad_files, model_file, flags):
    assert "tried" not in cli("click", "fit", ad_files[1], "-o", model_file, "--json", *flags).json
    assert (
        "time-budget"
        in cli(
            "click", "fit", ad_files[1], "-o", model_file, "--time-budget", 5, *flags, status=2
        ).err
    )


def test_the_budget_bounds_what_is_tried(cli, ad_files, model_file):
    outcome = cli(
        "click",
        "fit",
        ad_files[1],
        "-o",
        model_file,
        "--model",
        "auto",
        "--time-budget",
        1e-6,
        "--json",
    )
    assert [(each["model"], each["weight"]) for each in outcome.json["tried"]] == [("ffm", 1)]
    assert "ffm by adagrad" in outcome.err


def test_the_command_resumes_and_checkpoints_it(cli, ad_files, model_file, tmp_path):
    cli("click", "fit", ad_files[1], "-o", model_file, "--checkpoint", tmp_path / "early")
    for start in (model_file, tmp_path / "early"):
        assert (
            cli(
                "click", "fit", ad_files[0], "--resume", start, "-o", tmp_path / "later", "--json"
            ).json["rows"]
            == 7500
        )


def test_tuning_starts_from_the_blend_and_never_loses_on_validation_rows(ads):
    plain, tuned = (
        fl.AutoClassifier(label="clicked", threads=1, **more)
        .fit(ads[1], valid=ads[0][:1000])
        .describe()["valid_log_loss"]
        for more in ({}, {"tune": True, "trials": 3})
    )
    assert tuned <= plain + 1e-9


def test_large_data_gets_one_model_chosen_on_a_sample(ads, monkeypatch):
    monkeypatch.setattr(defaults, "CHEAP_WORK", 1)
    model = fl.AutoClassifier(label="clicked").fit(ads[0])
    tried = model.describe()["tried"]
    assert [each["model"] for each in tried] == ["ffm", "fm"]
    assert [each["model"] for each in tried if each["weight"]] == [model.describe()["model"]]


def test_ratings_stay_within_the_range_of_training(model_file):
    random = np.random.default_rng(0)
    table = pl.DataFrame({name: random.integers(0, 12, 1500) for name in ("user_id", "item_id")})
    ratings = np.clip(np.round((table["user_id"] + table["item_id"]).to_numpy() / 2 - 2), 1, 5)
    fl.AutoRegressor().fit(table, ratings).save(model_file)
    model = fl.load(model_file)
    predictions = model.predict(table)
    assert (predictions.min(), predictions.max()) == (1, 5)
    assert model.predict_row(table.row(int(predictions.argmax()), named=True)) == 5
    assert model.score(table, ratings) > 0.9


def test_importance_is_the_loss_of_the_mean_score_over_a_fields_values(cli, tmp_path, model_file):
    random = np.random.default_rng(0)
    table = pl.DataFrame(
        {name: random.choice(list("pqr"), 3000) for name in ("noise", "kind", "spot")}
    )
    clicked = random.random(3000) < np.where(table["kind"] == table["spot"], 0.8, 0.1) * np.where(
        table["kind"] == "p", 0.3, 1
    )
    model = fl.FFMClassifier(4).fit(table[:2000], clicked[:2000])
    table, clicked = table[2000:], clicked[2000:]
    importance = model.field_importance(table, clicked)
    assert importance["field"].to_list() == ["kind", "spot", "noise"]
    shares = table["spot"].value_counts(normalize=True).rows()
    scores = sum(
        share * model.decision_function(table.with_columns(spot=pl.lit(value)))
        for value, share in shares
    )
    rise = log_loss(clicked, 1 / (1 + np.exp(-scores))) - log_loss(
        clicked, model.predict_proba(table)
    )
    assert importance["importance"][1] == pytest.approx(rise, abs=1e-5)
    assert abs(importance["importance"][2]) < 0.01
    model.save(model_file)
    table.with_columns(label=clicked).write_csv(tmp_path / "rows.csv")
    shown = cli(
        "click", "explain", model_file, tmp_path / "rows.csv", "--importance", "--json"
    ).json["fields"]
    assert [each["importance"] for each in shown] == pytest.approx(
        importance["importance"].to_list()
    )
    with pytest.raises(InputError, match="no column 'label'"):
        model.field_importance(table)
