"""What an estimator tells of itself, before and after it is saved."""

import dataclasses

import numpy as np
import polars as pl
import pytest
import scipy.sparse
from sklearn.base import clone

import factorloom as fl

QUICK = {"n_factors": 2, "epochs": 3, "threads": 1}
ROLES = {
    "hash_buckets": 16,
    "multi": {"tags": ";"},
    "ignore": ["note"],
    "categorical": ["shelf"],
    "numeric": ["age"],
}


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    numbers = {
        name: random.integers(1, top, 400) for name, top in (("shelf", 30), ("age", 60), ("w", 4))
    }
    texts = {
        "tags": random.choice(["p;q", "q", "r;p"], 400),
        "note": random.choice(["u", "v"], 400),
    }
    return pl.DataFrame(
        {"y": (random.random(400) < numbers["shelf"] / 30).astype(int), **numbers, **texts}
    )


@pytest.mark.parametrize(
    "estimator",
    [
        fl.FFMClassifier(threads=1),
        fl.FMClassifier(
            **QUICK,
            **ROLES,
            weight="w",
            positive=0,
            negative_rate=0.5,
            holdout="last",
            random_state=7,
        ),
        fl.FMRegressor(
            **QUICK,
            model="hofm",
            order=4,
            categorical=[0],
            multi={3: ";"},
            ignore="note",
            max_features=20,
        ),
        fl.FMClassifier(
            np.int64(2), solver="gibbs", epochs=12, early_stop=False, min_count=3, threads=1
        ),
    ],
)
def test_a_loaded_estimator_has_its_parameters_and_refits_alike(table, model_file, estimator):
    X, y = table.drop("y"), table["y"].to_numpy()
    estimator.fit(X, y).save(model_file)
    loaded = fl.load(model_file)
    assert loaded.get_params() == estimator.get_params()
    clone(loaded).fit(X, y).save(again := model_file.with_name("again"))
    assert again.read_bytes() == model_file.read_bytes()


def test_the_fields_of_a_matrix_and_a_generators_seed_are_kept(model_file):
    matrix = scipy.sparse.random(400, 6, 0.5, "csr", random_state=0)
    y = matrix.toarray()[:, 0] > 0
    fitted = fl.FFMClassifier(
        **QUICK, fields=np.arange(6) // 2, random_state=np.random.RandomState(3)
    ).fit(matrix, y)
    fitted.save(model_file)
    assert fl.load(model_file).fields == [0, 0, 1, 1, 2, 2]
    again = clone(fl.load(model_file)).fit(matrix, y)
    np.testing.assert_array_equal(again.predict_proba(matrix), fitted.predict_proba(matrix))
    wider = scipy.sparse.hstack([matrix, matrix], "csr")
    np.testing.assert_allclose(
        fl.load(model_file).predict_proba(wider), fitted.predict_proba(matrix), atol=1e-6
    )


def test_the_commands_flags_become_parameters(cli, table, tmp_path, model_file):
    table.write_csv(file := tmp_path / "rows.csv")
    roles = "--hash-buckets 16 --multi tags=; --ignore note --categorical shelf"
    roles += " --numeric age --weight w"
    cli(
        "click",
        "fit",
        file,
        "-o",
        model_file,
        *f"{roles} --factors 2 --epochs 3 --threads 1 --seed 5".split(),
    )
    loaded = fl.load(model_file)
    expected = fl.FFMClassifier(
        **QUICK, **ROLES, model="ffm", label="y", weight="w", random_state=5
    )
    assert loaded.get_params() == expected.get_params()
    np.testing.assert_array_equal(
        clone(loaded).fit(file).predict_proba(file), loaded.predict_proba(file)
    )
    assert loaded.partial_fit(table.drop("y", "note"), table["y"]).describe()["rows"] == 800


def test_a_file_with_no_record_of_its_parameters_gives_those_that_it_shows(table, model_file):
    given = ROLES | {
        "label": "y",
        "weight": "w",
        "positive": 0,
        "negative_rate": 0.5,
        "random_state": 7,
        "l2": 0.01,
    }
    fitted = fl.FMClassifier(**QUICK, **given).fit(table)
    fitted._model.training = dataclasses.replace(fitted._model.training, asked=None)
    fitted.save(model_file)
    assert fl.load(model_file).get_params().items() >= given.items()


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_feature_names_leave_out_the_roles_and_arrays_match_them(table, tmp_path, model_file):
    table.write_parquet(file := tmp_path / "rows.parquet")
    features = table.drop("y", "w")
    for rows in (table, file):
        fitted = fl.FMClassifier(**QUICK, label="y", weight="w").fit(rows)
        fitted.save(model_file)
        for model in (fitted, fl.load(model_file)):
            assert list(model.feature_names_in_) == features.columns and model.n_features_in_ == 4
            for array in (features.to_numpy(), table.to_numpy()):
                np.testing.assert_array_equal(
                    model.predict_proba(array), model.predict_proba(table)
                )
            with pytest.raises(ValueError, match="expecting 4 features"):
                model.predict(features.to_numpy()[:, :3])
    assert not hasattr(
        fitted.set_params(weight=None).fit(features.to_numpy(), table["y"]), "feature_names_in_"
    )
