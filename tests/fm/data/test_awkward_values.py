"""Values that trip other tools. A stray one must not change what the other rows get."""

import warnings

import numpy as np
import polars as pl
import pytest
import scipy.sparse
from sklearn.metrics import log_loss, roc_auc_score

import factorloom as fl
from factorloom.errors import FactorloomWarning, InputError

QUICK = {"n_factors": 4, "l2": 0.002, "learning_rate": 0.1, "threads": 1}
BIDS = [0.1, 0.2, 0.3, 0.7, 1.1, 2.3]


def chances(model, table):
    return model.predict_proba(table)[:, 1]


def people(rows, seed=0):
    random = np.random.default_rng(seed)
    table = pl.DataFrame(
        {
            "age": random.normal(40, 9, rows).round().astype(int),
            "price": random.lognormal(0, 1, rows).round(2),
            "site": random.choice(["Alpha", "Beta", "Gamma"], rows),
        }
    )
    signal = (table["age"].to_numpy() - 40) / 5 + (table["site"] == "Beta").to_numpy()
    return table, signal + random.normal(0, 0.5, rows)


def with_cell(table, column, text):
    return table.with_columns(table[column].cast(pl.String).scatter(7, text))


@pytest.mark.parametrize(("fitted", "asked"), [(pl.Float64, pl.Float32), (pl.Float32, pl.Float64)])
def test_a_float32_cast_changes_no_prediction(fitted, asked):
    table = pl.DataFrame({"bid": np.random.default_rng(0).choice(BIDS, 3000)})
    model = fl.FMClassifier(**QUICK).fit(table.cast(fitted), table["bid"] > 0.5)
    expected = chances(model, table.cast(fitted))
    assert roc_auc_score(table["bid"] > 0.5, expected) == 1
    np.testing.assert_array_equal(chances(model, table.cast(asked)), expected)
    singly = [model.predict_row(row) for row in table.cast(asked).head(20).to_dicts()]
    np.testing.assert_allclose(singly, expected[:20], atol=1e-6)


@pytest.mark.parametrize("strays", [[], [9999.0]])
def test_a_new_value_among_frequent_ones_acts_as_the_nearest(strays):
    bids = np.append(np.tile(BIDS, 500), strays)
    model = fl.FMClassifier(**QUICK).fit({"bid": bids}, bids > 0.5)
    new, nearest = [-4, 0.21, 0.8, 50], [0.1, 0.2, 0.7, 2.3]
    np.testing.assert_array_equal(chances(model, {"bid": new}), chances(model, {"bid": nearest}))
    assert [model.predict_row({"bid": bid}) for bid in new] == [
        model.predict_row({"bid": bid}) for bid in nearest
    ]


@pytest.mark.parametrize(
    ("rows", "strays"), [(200, [9999]), (3000, [9999]), (3000, [-1e30]), (3000, [9999] * 5)]
)
@pytest.mark.parametrize("seed", range(2))
def test_a_stray_sparse_value_sets_no_scale(rows, strays, seed):
    random = np.random.default_rng(seed)
    values = random.normal(0, 1, (rows, 3))
    labels = values[:, 1] + random.normal(0, 0.5, rows) > 0
    clean = scipy.sparse.csr_array(values)
    values[: len(strays), 1] = strays
    right, got = (
        roc_auc_score(labels, chances(fl.FMClassifier(**QUICK).fit(matrix, labels), clean))
        for matrix in (clean, scipy.sparse.csr_array(values))
    )
    assert got > right - 0.015 > 0.85


@pytest.mark.parametrize("stray", ["9999", "-1e30", "9999999999999999", "40.5", "007"])
@pytest.mark.parametrize(("rows", "seed"), [(200, 0), (200, 1), (3000, 2)])
def test_a_stray_cell_changes_neither_a_role_nor_the_other_rows(stray, rows, seed):
    table, values = people(rows, seed)
    clean, strayed = (
        fl.FMRegressor(**QUICK, early_stop=False, epochs=5).fit(each, values)
        for each in (table, with_cell(table, "age", stray))
    )
    assert [field["role"] for field in strayed.describe()["fields"]] == [
        "integer",
        "number",
        "category",
    ]
    errors = [np.std(model.predict(table) - values) for model in (clean, strayed)]
    assert errors[1] == pytest.approx(errors[0], abs=0.05 * values.std())


@pytest.mark.parametrize("stray", [9999, -1e30])
@pytest.mark.parametrize(("rows", "seed"), [(50, 0), (200, 1), (3000, 2)])
@pytest.mark.parametrize("settings", [QUICK, {"solver": "gibbs", "epochs": 20}])
def test_a_stray_label_is_cut_to_the_others_range_with_a_warning(stray, rows, seed, settings):
    table, values = people(rows, seed)
    strayed, cut = values.copy(), values.copy()
    strayed[7], cut[7] = (
        stray,
        np.clip(stray, np.delete(values, 7).min(), np.delete(values, 7).max()),
    )
    with pytest.warns(FactorloomWarning, match="1 label"):
        model = fl.FMRegressor(**settings).fit(table, strayed)
    np.testing.assert_allclose(
        model.predict(table), fl.FMRegressor(**settings).fit(table, cut).predict(table), atol=0.01
    )


def test_a_long_tail_of_labels_is_kept():
    table, values = people(3000)
    with warnings.catch_warnings(action="error", category=FactorloomWarning):
        model = fl.FMRegressor(**QUICK).fit(table, np.exp(values))
    assert model.predict(table).mean() == pytest.approx(np.exp(values).mean(), rel=0.25)


@pytest.mark.parametrize("column", ["age", "price"])
def test_a_word_among_numbers_is_refused_on_every_route(cli, tmp_path, model_file, column):
    table, values = people(500)
    bad, model = with_cell(table, column, "abc"), fl.FMRegressor(**QUICK).fit(table, values)
    for route in (model.predict, model.explain, lambda rows: model.partial_fit(rows, values)):
        with pytest.raises(InputError, match=f"row 7: 'abc' in column '{column}'"):
            route(bad)
    with pytest.raises(InputError, match=f"row 7: 'abc' in column '{column}'.*categorical"):
        fl.FMRegressor(**QUICK).fit(bad, values)
    with pytest.raises(InputError, match=f"'abc' in column '{column}'"):
        model.predict_row(bad.row(7, named=True))
    model.save(model_file)
    bad.write_csv(tmp_path / "bad.csv")
    assert (
        f"line 9: 'abc' in column '{column}'"
        in cli("click", "predict", model_file, tmp_path / "bad.csv", status=2).err
    )


@pytest.mark.parametrize(
    "spelled",
    [
        pl.col("time").dt.strftime("%Y%m%d%H").cast(pl.Int64),
        25_569 + pl.col("time").dt.epoch("s") / 86_400,
    ],
)
def test_dates_written_as_numbers_give_the_model_of_plain_dates(spelled):
    hours = np.random.default_rng(0).integers(0, 24 * 60, 500)
    table = pl.DataFrame(
        {"time": (np.datetime64("2024-03-01T00") + hours).astype("datetime64[ms]")}
    )
    plain, numbered = (
        chances(fl.FMClassifier(**QUICK).fit(each, hours % 24 > 17), each)
        for each in (table, table.select(spelled.alias("time")))
    )
    np.testing.assert_array_equal(numbered, plain)


def test_a_word_among_dates_is_refused():
    table = pl.DataFrame({"at": [f"2024-03-{1 + row % 28:02} 10:00" for row in range(100)]})
    with pytest.raises(InputError, match="row 7: 'soon' in column 'at'"):
        fl.FMClassifier(**QUICK).fit(with_cell(table, "at", "soon"), np.arange(100) % 2)


def test_values_with_a_full_stop_added_are_named_in_a_warning():
    table, values = people(500)
    model = fl.FMRegressor(**QUICK).fit(table, values)
    with pytest.warns(FactorloomWarning, match="'site'.*full stop"):
        model.predict(table.with_columns(pl.col("site").replace("Beta", "BETA.")))


@pytest.mark.parametrize("settings", [QUICK, {"solver": "gibbs", "epochs": 20}])
def test_tiny_weights_give_the_fit_for_equal_ones(settings):
    table, values = people(500)
    tiny, equal = (
        fl.FMRegressor(**settings).fit(table, values, np.full(500, each)) for each in (1e-50, 1.0)
    )
    np.testing.assert_allclose(tiny.predict(table), equal.predict(table), atol=1e-4)


@pytest.mark.parametrize(
    "estimator",
    [
        fl.FFMClassifier(threads=1),
        fl.FMClassifier(model="poly2", threads=1),
        fl.FMClassifier(solver="gibbs", epochs=10),
    ],
)
def test_the_order_of_the_columns_changes_only_how_they_are_listed(estimator):
    table, values = people(600)
    expected = chances(estimator.fit(table, values > 0), table)
    np.testing.assert_array_equal(
        chances(estimator.fit(table[:, ::-1], values > 0), table), expected
    )
    assert [field["field"] for field in estimator.describe()["fields"]] == table.columns[::-1]


@pytest.mark.filterwarnings("ignore:.*worse than always")
@pytest.mark.parametrize(
    ("rows", "seed"), [*((200, seed) for seed in range(20)), (30, 0), (199, 0), (600, 0)]
)
def test_a_default_regression_is_never_worse_than_the_mean(rows, seed):
    random = np.random.default_rng(seed)
    sizes = [3 * rows] * 5 + [4] * 4
    table = {
        f"c{at}": [f"v{value}" for value in random.integers(0, size, rows)]
        for at, size in enumerate(sizes)
    }
    ratings = random.integers(1, 6, rows)
    assert fl.FFMRegressor(random_state=seed).fit(table, ratings).score(table, ratings) > -1e-4


@pytest.mark.filterwarnings("ignore:.*worse than always")
@pytest.mark.parametrize(
    "settings", [{}, {"model": "linear"}, {"learning_rate": 0.5}, {"solver": "gibbs", "epochs": 10}]
)
@pytest.mark.parametrize(("rows", "columns", "seed"), [(300, 300, 0), (1000, 1000, 1), (300, 3, 2)])
def test_a_wide_table_is_never_worse_than_the_constant_on_validation_rows(
    settings, rows, columns, seed
):
    random = np.random.default_rng(seed)
    cells = random.integers(0, 2, (2 * rows, columns))
    labels, matrix = (
        random.random(2 * rows) < 0.35 + 0.1 * cells[:, 0],
        scipy.sparse.csr_array(cells),
    )
    model = fl.FMClassifier(**settings).fit(
        matrix[:rows], labels[:rows], valid=(matrix[rows:], labels[rows:])
    )
    constant = log_loss(labels[rows:], np.full(rows, labels[:rows].mean()))
    assert log_loss(labels[rows:], chances(model, matrix[rows:])) < constant + 1e-4
    assert model.describe()["valid_log_loss"] < constant + 1e-4


def test_a_model_that_had_to_be_shrunk_says_so():
    table, values = people(400)
    with pytest.warns(FactorloomWarning, match="worse than always predicting the mean"):
        model = fl.FMRegressor(**QUICK).fit(table, values, valid=(table, -values))
    np.testing.assert_allclose(model.predict(table), values.mean(), atol=1e-4)
