import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.utils.estimator_checks import check_estimator

import factorloom as fl
from factorloom.errors import InputError

ESTIMATORS = [
    fl.FMClassifier,
    fl.FMRegressor,
    fl.FFMClassifier,
    fl.FFMRegressor,
    fl.AutoClassifier,
    fl.AutoRegressor,
]


def split(table):
    return table.drop("clicked"), table["clicked"].to_numpy()


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_scikit_learns_checks_pass(kind):
    results = check_estimator(kind(), on_fail=None, on_skip=None)
    assert len(results) > 40
    assert [
        (each["check_name"], each["exception"]) for each in results if each["status"] == "failed"
    ] == []


def test_every_kind_of_table_gives_one_model(ads):
    (table, clicked), (new, _) = map(split, ads)
    forms = [
        lambda rows: rows,
        lambda rows: rows.to_pandas(),
        lambda rows: rows.to_arrow(),
        lambda rows: rows.to_numpy(),
    ]
    first, *others = (
        fl.FFMClassifier(4, l2=0.001, epochs=3, threads=1)
        .fit(form(table), clicked)
        .predict_proba(form(new))
        for form in forms
    )
    for other in others:
        np.testing.assert_allclose(other, first, atol=1e-6)


def test_a_saved_or_pickled_estimator_predicts_and_describes_the_same(ads, model_file):
    (table, clicked), (new, _) = map(split, ads)
    fitted = fl.FMClassifier().fit(table, np.where(clicked, "yes", "no"))
    fitted.save(model_file)
    for copy in (fl.load(model_file), pickle.loads(pickle.dumps(fitted))):
        assert type(copy) is fl.FMClassifier and list(copy.classes_) == ["no", "yes"]
        np.testing.assert_array_equal(copy.predict_proba(new), fitted.predict_proba(new))
        assert copy.describe() == fitted.describe()


def test_one_row_is_scored_as_in_a_batch(ads):
    (table, clicked), (new, _) = map(split, ads)
    fitted = fl.FFMClassifier(4, epochs=2).fit(table, clicked)
    rows = new.head(50).to_dicts()
    expected = fitted.predict_proba(new.head(50))[:, 1]
    np.testing.assert_allclose([fitted.predict_row(row) for row in rows], expected, atol=1e-6)
    typed = [
        {name.upper(): "" if cell is None else str(cell) for name, cell in row.items()}
        for row in rows
    ]
    np.testing.assert_allclose([fitted.predict_row(row) for row in typed], expected, atol=1e-6)


def test_a_grid_search_over_a_pipeline_finds_that_crosses_help(ads):
    table, clicked = split(ads[0])
    pipeline = make_pipeline(FunctionTransformer(), fl.FMClassifier())
    search = GridSearchCV(
        pipeline, {"fmclassifier__n_factors": [0, 8]}, cv=2, scoring="neg_log_loss"
    )
    assert search.fit(table.to_pandas(), clicked).best_params_ == {"fmclassifier__n_factors": 8}


def test_a_scipy_matrix_needs_fields_for_ffm_alone(ads):
    (table, clicked), (new, truth) = map(split, ads)
    encoder = OneHotEncoder(handle_unknown="ignore").fit(table.drop("price"))
    matrix, new = (encoder.transform(rows.drop("price")) for rows in (table, new))
    assert scipy.sparse.issparse(matrix)
    fields = np.repeat(np.arange(7), [len(values) for values in encoder.categories_])
    for estimator in (fl.FMClassifier(), fl.FFMClassifier(4, fields=fields)):
        assert roc_auc_score(truth, estimator.fit(matrix, clicked).predict_proba(new)[:, 1]) > 0.75
    with pytest.raises(InputError, match="fields are missing"):
        fl.FFMClassifier().fit(matrix, clicked)


def test_the_same_seed_on_one_thread_gives_the_same_file(ads, tmp_path):
    files = [tmp_path / name for name in "abc"]
    for file, seed in zip(files, (7, 7, 8), strict=True):
        fl.FFMClassifier(4, threads=1, random_state=seed).fit(*split(ads[0])).save(file)
    assert files[0].read_bytes() == files[1].read_bytes() != files[2].read_bytes()


def test_an_integer_category_is_one_value_as_float_or_text():
    users = np.arange(600) % 20
    fitted = fl.FMRegressor(categorical=["user"]).fit(pd.DataFrame({"user": users}), users * 10.0)
    forms = ([12, 3], [12.0, 3.0], ["12", "3"], [12.0, 3.0, np.nan])
    predictions = [fitted.predict(pd.DataFrame({"user": form}))[:2] for form in forms]
    assert predictions[0][0] > predictions[0][1] + 50
    np.testing.assert_array_equal(predictions, [predictions[0]] * 4)


def test_zero_factors_make_a_linear_model_that_loads(ads, model_file):
    (table, clicked), (new, truth) = map(split, ads)
    fl.FFMClassifier(0).fit(table, clicked).save(model_file)
    loaded = fl.load(model_file)
    assert roc_auc_score(truth, loaded.predict_proba(new)[:, 1]) > 0.6
    base = new.row(0, named=True)
    odds = [
        np.log(1 / loaded.predict_row(base | {"country": country, "device": device}) - 1)
        for country in ("USA", "China")
        for device in ("phone", "tv")
    ]
    assert odds[0] - odds[1] == pytest.approx(odds[2] - odds[3], abs=1e-5)
