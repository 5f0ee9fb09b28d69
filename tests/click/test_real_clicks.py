import json

import pytest

from benchmarks.real_tables import RealTable

pytestmark = pytest.mark.slow
RATINGS = ("--task", "regression", "--categorical", "user,movie", "--multi", "genres=|")


def _test_loss(cli, folder, model_file, flags):
    cli(
        "click",
        "fit",
        folder / "train.csv.gz",
        "--valid",
        folder / "valid.csv.gz",
        "-o",
        model_file,
        *flags,
    )
    scores = cli("click", "evaluate", model_file, folder / "test.csv.gz", "--json").json
    return scores.get("log_loss") or scores["rmse"]


@pytest.mark.parametrize(
    ("name", "flags", "most"),
    [
        ("criteo_10k", (), 0.445),  # The seed alone moves the two small ad sets by 0.005.
        ("avazu_30k", (), 0.438),
        ("adult", (), 0.273),
        ("visits_nyc", (), 0.22),
        ("movielens_small", RATINGS, 0.832),
    ],
)
def test_default_settings_are_accurate(cli, real_data, model_file, name, flags, most):
    assert _test_loss(cli, real_data / "click" / name, model_file, flags) <= most


@pytest.mark.parametrize(
    ("name", "most"),
    [("california", 0.44), ("amazon", 0.145), ("cooking", 0.85), ("motor_claims", 0.3118)],
)
def test_default_settings_are_accurate_on_tables(cli, real_data, tmp_path, model_file, name, most):
    task = json.loads((real_data / "tables" / name / "task.json").read_text())
    table = RealTable(name, task)
    train, test = table.write(tmp_path)
    cli("click", "fit", train, *table.flags, "-o", model_file)
    scores = cli("click", "evaluate", model_file, test, "--json").json
    assert (scores.get("log_loss") or scores.get("rmse") or scores["poisson_deviance"]) <= most


@pytest.mark.parametrize(
    ("train", "test", "model", "least_auc"),
    [
        ("agaricus_train.libsvm.gz", "agaricus_test.libsvm.gz", "fm", 0.999),
        ("criteo_small_train.ffm.gz", "criteo_small_train.ffm.gz", "ffm", 0.7),
        ("multivalued.ffm.gz", "multivalued.ffm.gz", "ffm", 0.6),
    ],
)
def test_real_sparse_text_is_learnt(cli, real_data, model_file, train, test, model, least_auc):
    folder = real_data / "click" / "sparse_text"
    assert cli("click", "fit", folder / train, "-o", model_file, "--json").json["model"] == model
    assert cli("click", "evaluate", model_file, folder / test, "--json").json["auc"] > least_auc


def test_gibbs_is_accurate_on_ratings(cli, real_data, model_file):
    folder = real_data / "click" / "movielens_small"
    flags = "--model", "fm", "--solver", "gibbs", *RATINGS
    assert _test_loss(cli, folder, model_file, flags) <= 0.838


@pytest.mark.parametrize(
    ("model", "most"),
    [
        ("ffm", 0.30),
        ("fm", 0.385),
        ("fwfm", 0.35),
        ("fmfm", 0.375),
        ("hofm", 0.375),
        ("poly2", 0.455),  # A linear model gives 0.64.
    ],
)
def test_every_model_with_crosses_finds_them_in_visits(cli, real_data, model_file, model, most):
    assert (
        _test_loss(cli, real_data / "click" / "visits_nyc", model_file, ("--model", model)) < most
    )
