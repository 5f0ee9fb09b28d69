"""`click compare`, and the ranges of a numeric `--by`, on simulated rows."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import factorloom as fl
from factorloom import evaluation
from factorloom.errors import InputError


def rows(n_rows, seed):
    random = np.random.default_rng(seed)
    kind, spot = random.integers(4, size=(2, n_rows))
    age = random.integers(18, 80, n_rows)
    # Only for the young does the cross of kind and spot matter.
    score = np.where(age < 49, 3.0 * (kind == spot) - 1, 0) + random.logistic(size=n_rows)
    table = {"kind": kind, "spot": spot, "age": age, "user_id": age, "amount": score}
    return pl.DataFrame(table).with_columns(label=(pl.col("amount") > 0).cast(int))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compare")
    train = rows(8000, 0)
    features = train["kind", "spot", "age"]
    for model in ("linear", "ffm"):
        fl.AutoClassifier(model=model).fit(features, train["label"]).save(folder / model)
        fl.AutoRegressor(model=model).fit(features, train["amount"]).save(folder / f"{model}.r")
    rows(3000, 1).write_csv(folder / "test.csv")
    return folder


def test_the_interval_is_that_of_the_paired_rows(cli, files):
    test = rows(3000, 1)
    models = [files / "linear", files / "ffm", files / "linear"]
    figures = cli("click", "compare", *models, "--test", files / "test.csv", "--json").json
    first, better, same = figures["models"]
    losses = [
        -np.log(fl.load(path).predict_proba(test)[np.arange(3000), test["label"]])
        for path in models[:2]
    ]
    interval = stats.ttest_rel(losses[1], losses[0]).confidence_interval()
    assert (first["log_loss"], first["difference"]) == (pytest.approx(losses[0].mean()), None)
    assert (better["low"], better["high"]) == pytest.approx(interval, abs=1e-5)
    assert (better["verdict"], same["verdict"], same["difference"]) == ("better", "within noise", 0)


def test_a_difference_of_rmse_has_the_interval_of_a_bootstrap(files):
    test = rows(3000, 1)
    models = {name: fl.load(files / f"{name}.r") for name in ("ffm", "linear")}
    worse = evaluation.compare_clicks(models, test).table().row(1, named=True)
    errors = np.array([(model.predict(test) - test["amount"]) ** 2 for model in models.values()])
    draws = np.random.default_rng(0).integers(3000, size=(3000, 3000))
    differences = np.diff(np.sqrt(errors[:, draws].mean(axis=2)), axis=0)
    interval = np.quantile(differences, [0.025, 0.975])
    assert (worse["low"], worse["high"]) == pytest.approx(interval, abs=0.002)
    assert worse["verdict"] == "worse"


def test_segments_show_where_a_model_wins(cli, files, tmp_path, browse):
    command = ["click", "compare", files / "linear", files / "ffm", "--test", files / "test.csv"]
    report = tmp_path / "report.html"
    figures = cli(*command, "--by", "age", "--bins", 2, "--report", report, "--json").json
    young, old = (own for own in figures["segments"] if own["difference"] is not None)
    assert young["segment"].startswith("18 to ") and old["segment"].endswith(" to 79")
    assert young["rows"] + old["rows"] == 3000
    assert young["verdict"] == "better" and old["verdict"] != "better"
    page = browse(report.as_uri()).page
    page.wait_for_selector(".chart .point")
    assert young["segment"] in page.inner_text("main")


@pytest.mark.parametrize(
    ("by", "bins", "n_segments"),
    [("age", None, 10), ("age", 0, 62), ("user_id", None, 62), ("kind", None, 4), ("kind", 2, 2)],
)
def test_only_a_quantity_is_cut_into_ranges_unasked(files, by, bins, n_segments):
    table = evaluation.evaluate(files / "ffm", rows(3000, 1), by=by, bins=bins).table()
    assert (len(table), table["rows"].sum()) == (n_segments, 3000)


def test_ranges_rise_hold_their_rows_and_leave_missing_numbers_apart(files):
    test = rows(1000, 1).with_columns(
        spend=pl.when(pl.col("kind") > 0).then(pl.col("amount").round(2))
    )
    *ranges, missing = evaluation.evaluate(files / "ffm", test, by="spend").table().to_dicts()
    assert (missing["segment"], missing["rows"]) == (None, test["spend"].null_count())
    ends = [list(map(float, own["segment"].split(" to "))) for own in ranges]
    assert ends == sorted(ends)
    assert [own["rows"] for own in ranges] == [test["spend"].is_between(*own).sum() for own in ends]


def test_models_of_different_labels_are_not_compared(files):
    with pytest.raises(InputError, match="cannot be compared"):
        evaluation.compare_clicks([files / "ffm", files / "ffm.r"], files / "test.csv")
    with pytest.raises(InputError, match="two or more"):
        evaluation.compare_clicks([files / "ffm"], files / "test.csv")


def test_ranges_follow_the_files_decimal_mark(files, tmp_path):
    test = rows(40, 1).with_columns(spend=pl.Series(["2,5", "30", "1.006", "2.000,5"] * 10))
    test.drop("amount").write_csv(tmp_path / "rows.csv", separator=";")
    measured = evaluation.evaluate(files / "ffm", tmp_path / "rows.csv", by="spend", bins=2)
    assert measured.table()["segment"].to_list() == ["2.5 to 30", "1006 to 2000.5"]
