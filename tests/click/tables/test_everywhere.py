"""Each kind of label, on a table with each kind of column, wherever a model goes."""

import pickle

import numpy as np
import polars as pl
import pytest

import factorloom as fl
from factorloom import evaluation
from tests.click.interop.graphs import run
from tests.click.tables.listings import FEATURES, listings

ESTIMATORS = {
    "price": (fl.AutoRegressor, {}, "rmse"),
    "booked": (fl.AutoClassifier, {}, "log_loss"),
    "grade": (fl.AutoClassifier, {}, "log_loss"),
    "calls": (fl.AutoRegressor, {"loss": "poisson", "exposure": "nights"}, "poisson_deviance"),
    "cost": (fl.AutoRegressor, {"loss": "tweedie", "exposure": "nights"}, "tweedie_deviance"),
}


def rows_for(label, n_rows, seed):
    exposure = ["nights"] if "exposure" in ESTIMATORS[label][1] else []
    return listings(n_rows, seed).select(label, *FEATURES, *exposure)


@pytest.fixture(scope="module", params=ESTIMATORS)
def label(request):
    return request.param


@pytest.fixture(scope="module")
def model(label):
    estimator, parameters, _ = ESTIMATORS[label]
    quick = {"time_budget": 8, "deterministic": True}
    return estimator(label=label, **quick, **parameters).fit(rows_for(label, 5000, 0))


@pytest.fixture(scope="module")
def rows(label):
    """Test rows, of which the first have empty cells, new values and a date after training."""
    table = rows_for(label, 300, 1)
    for row, column in enumerate(["title", "listed", "lat", "host"]):
        table[row, column] = None
    table[4, "listed"] = "2031-02-28 23:00:00"
    table[5, "guest"] = "a stranger"
    table[6, "title"] = "DaČa… «дача» ДАЧА дАча STRASSE\tcafÉ -- loft loft"
    table[7, "title"] = "!!"
    return table


def numbers(model, table):
    if not hasattr(model, "predict_proba"):
        return model.predict(table)
    probabilities = model.predict_proba(table)
    return probabilities[:, 1] if len(model.classes_) == 2 else probabilities


def loss(model, label, table):
    return evaluation.evaluate(model, table).to_dict()[ESTIMATORS[label][2]]


def test_the_default_finds_what_the_table_holds(model, label):
    roles = {field["field"]: field["role"] for field in model.describe()["fields"]}
    assert {"title.words", "listed.elapsed", "listed.day_of_year", "photo"} <= roles.keys()
    assert any(name.startswith("lat & lon") for name in roles)
    if label in ("price", "booked"):
        assert roles["host & guest (statistics)"] == "statistics"
    estimator, parameters, _ = ESTIMATORS[label]
    single = estimator(label=label, model="ffm", threads=1, **parameters)
    test = rows_for(label, 3000, 2)
    assert loss(model, label, test) < 0.98 * loss(single.fit(rows_for(label, 5000, 0)), label, test)


def test_one_row_a_saved_model_and_a_graph_give_the_same_numbers(model, rows, model_file):
    expected = numbers(model, rows)
    model.save(model_file)
    loaded = pickle.loads(pickle.dumps(fl.load(model_file)))
    assert loaded.get_params() == model.get_params()
    np.testing.assert_array_equal(numbers(loaded, rows), expected)

    one_by_one = [loaded.predict_row(row) for row in rows.to_dicts()]
    graph = loaded.to_onnx()
    if expected.ndim == 2:
        one_by_one = [[row[label] for label in model.classes_] for row in one_by_one]
        assert run(graph, rows).tolist() == model.predict(rows).tolist()
    np.testing.assert_allclose(one_by_one, expected, rtol=1e-4, atol=1e-5)
    output = "probabilities" if expected.ndim == 2 else "prediction"
    for n_rows in (1, 8, len(rows)):
        of_graph = run(graph, rows[:n_rows], output)
        np.testing.assert_allclose(of_graph, expected[:n_rows], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("own", [["lat", "guest"], ["title", "photo", "listed"]])
def test_a_ranking_has_the_predictions_of_the_joined_rows(model, label, rows, own):
    context = rows.drop(label, *own)[10]
    expected = numbers(model, rows.select(own).join(context, how="cross"))
    choice = {"positive": "low"} if label == "grade" else {}
    if choice:
        expected = expected[:, list(model.classes_).index("low")]
    ranked = model.rank(context.row(0, named=True), rows.select(own), len(rows), **choice)
    np.testing.assert_allclose(ranked.sort("candidate")["prediction"], expected, 1e-4, 1e-5)


def test_explanations_add_up_and_name_the_users_columns(model, label, rows):
    terms = model.explain(rows, 0, by_field=True)
    assert {field.split(".")[0] for field in terms["field"].drop_nulls()} == set(FEATURES)
    by_row = terms.group_by("row", maintain_order=True).agg(
        pl.sum("contribution"), pl.all().exclude("contribution").first()
    )
    np.testing.assert_allclose(by_row["contribution"], by_row["score"], atol=1e-4)
    expected = numbers(model, rows)
    if label == "grade":
        assert by_row["class"].to_list() == model.predict(rows).tolist()
        expected = expected.max(axis=1)
    elif label in ("calls", "cost"):
        np.testing.assert_allclose(by_row["score"].exp(), expected, rtol=1e-4)
    np.testing.assert_allclose(by_row["prediction"], expected, rtol=1e-4)

    importance = dict(model.field_importance(rows_for(label, 2000, 3))[:, :2].rows())
    assert {field.split(".")[0] for field in importance} == set(FEATURES)
    assert importance["lat"] > 3 * abs(importance["listed.weekday"])
    assert len(model.explain(top=5)) == 5
    assert "loft" in model.embeddings("title.words")["value"]


def test_a_smaller_model_predicts_alike(model, rows):
    expected = numbers(model, rows)
    np.testing.assert_allclose(numbers(model.shrink(16), rows), expected, rtol=5e-3, atol=5e-3)
    pruned = numbers(model.shrink(16, min_count=35), rows)
    assert 0.8 < np.corrcoef(pruned.ravel(), expected.ravel())[0, 1] < 0.9999


@pytest.mark.parametrize("epochs", [None, 2])
def test_resuming_learns_new_words_and_keeps_what_was_known(model, label, epochs):
    def later(n_rows, seed):
        table = rows_for(label, n_rows, seed)
        is_high = pl.col(label) == "high" if label == "grade" else pl.col(label) > pl.mean(label)
        hint = pl.when(is_high).then(pl.lit(" penthouse")).otherwise(pl.lit(""))
        return table.with_columns(pl.col("title") + hint, pl.col("guest").replace("g1", "new"))

    resumed = pickle.loads(pickle.dumps(model)).set_params(time_budget=None, epochs=epochs)
    resumed.fit(later(3000, 4), resume=True)
    assert "penthouse" in resumed.embeddings("title.words")["value"]
    assert loss(resumed, label, later(2000, 5)) < 0.98 * loss(model, label, later(2000, 5))
    rows = later(50, 6)
    reloaded = pickle.loads(pickle.dumps(resumed))
    np.testing.assert_array_equal(numbers(reloaded, rows), numbers(resumed, rows))


def test_the_report_names_the_measure(model, label, tmp_path):
    result = evaluation.evaluate(model, rows_for(label, 1000, 2), by="size")
    result.report(tmp_path / "report.html")
    measure = ESTIMATORS[label][2].replace("_", " ")
    assert f"the {measure} is" in (tmp_path / "report.html").read_text().lower()
    assert result.table()["rows"].to_list() == pytest.approx([100] * 10, abs=3)
