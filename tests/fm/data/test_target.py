"""Which column holds the labels, which class is positive, and that no role is also a feature."""

import io
import pickle

import numpy as np
import polars as pl
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import get_scorer, roc_auc_score
from sklearn.model_selection import cross_val_score

import factorloom as fl
from factorloom.errors import FactorloomWarning, InputError

QUICK = {"n_factors": 2, "epochs": 3, "l2": 0.001, "learning_rate": 0.1, "threads": 1}
FLAGS = ("--model", "fm", "--factors", 2, "--epochs", 3, "--threads", 1)


def rows(negative=0, positive=1, size=600, seed=0):
    """Simulated: the red ad is clicked nine times in ten, and the blue one once."""
    random = np.random.default_rng(seed)
    red = random.random(size) < 0.5
    clicked = random.random(size) < np.where(red, 0.9, 0.1)
    features = {"ad": np.where(red, "red", "blue"), "site": random.choice(list("abc"), size)}
    return pl.DataFrame({"y": np.where(clicked, positive, negative), **features})


RED = {"ad": "red", "site": "a"}


def fields_of(estimator):
    return [field["field"] for field in estimator.describe()["fields"]]


def test_cross_validation_with_the_label_inside_the_table_scores_as_without():
    table = rows().to_pandas()
    inside = cross_val_score(
        fl.FMClassifier(**QUICK, label="Y"), table, table.y, scoring="roc_auc", cv=2
    )
    outside = cross_val_score(
        fl.FMClassifier(**QUICK), table[["ad", "site"]], table.y, scoring="roc_auc", cv=2
    )
    np.testing.assert_allclose(inside, outside)
    assert 0.8 < inside.mean() < 0.95


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("kind", [fl.FMClassifier, fl.FFMRegressor])
def test_an_argument_replaces_the_column_of_its_role(kind, method):
    table = rows()
    y, weights = table["y"].to_numpy(), 1.0 + np.arange(600) % 3
    misleading = table.with_columns(y=1 - pl.col("y"), w=pl.col("y") + 1)
    named, plain = kind(**QUICK, label="y", weight="w"), kind(**QUICK)
    for _ in range(2):
        getattr(named, method)(misleading, y, sample_weight=weights)
        getattr(plain, method)(table.drop("y"), y, sample_weight=weights)
    assert fields_of(named) == list(named.feature_names_in_) == ["ad", "site"]
    assert named.predict_row(RED) == plain.predict_row(RED) > 0.7


def test_groups_and_impressions_are_no_features():
    table = rows().with_columns(query=pl.int_range(600) // 5, shown=2)
    ranker = fl.FMClassifier(**QUICK, label="y", group="query")
    assert fields_of(ranker.fit(table.drop("shown"), table["y"], groups=table["query"])) == [
        "ad",
        "site",
    ]
    counter = fl.FMClassifier(**QUICK, label="y", impressions="shown").fit(
        table.drop("query"), table["y"]
    )
    assert fields_of(counter) == list(counter.feature_names_in_) == ["ad", "site"]


def test_a_column_that_is_y_itself_is_left_out_but_a_namesake_stays():
    table = rows()
    with pytest.warns(FactorloomWarning, match="'y' of X is y itself"):
        assert fields_of(fl.FMClassifier(**QUICK).fit(table, table["y"])) == ["ad", "site"]
    assert "y" in fields_of(fl.FMClassifier(**QUICK).fit(table, table["y"].reverse()))


def test_every_form_of_valid_gives_one_loss():
    table, held = rows("skip", "click"), rows("skip", "click", seed=1)
    wrong = held.with_columns(pl.col("y").reverse())
    forms = [
        held,
        (wrong, held["y"]),
        (held.drop("y"), held["y"]),
        (held.drop("y").to_numpy(), held["y"]),
    ]
    fits = [
        fl.FMClassifier(**QUICK, label="y").fit(table, y, valid=form)
        for form in forms
        for y in (None, table["y"])
    ]
    (loss,) = {round(fitted.describe()["valid_log_loss"], 5) for fitted in fits}
    assert loss < 0.45


CLASSES = [
    ("skip", "click", None),
    ("click", "skip", "skip"),
    (1, 0, 0),
    (True, False, False),
    ("no", "Yes", None),
    (-1, 1, None),
]


@pytest.mark.parametrize("route", ["y", "label", "csv", "parquet"])
@pytest.mark.parametrize(("negative", "positive", "asked"), CLASSES)
def test_every_route_has_sorted_classes_and_one_positive(
    cli, tmp_path, model_file, route, negative, positive, asked
):
    table, file = (
        rows(negative, positive),
        tmp_path / ("rows.csv" if route == "csv" else "rows.parquet"),
    )
    table.write_csv(file) if route == "csv" else table.write_parquet(file)
    X, y = table.drop("y").to_pandas(), table["y"].to_numpy()
    if route == "y":
        fl.FMClassifier(**QUICK, positive=asked).fit(X, y).save(model_file)
    elif route == "label":
        fl.FMClassifier(**QUICK, positive=asked, label="y").fit(table).save(model_file)
    else:
        cli(
            "click",
            "fit",
            file,
            "-o",
            model_file,
            *FLAGS,
            *(() if asked is None else ("--positive", asked)),
        )
    model = fl.load(model_file)
    assert model.classes_.tolist() == sorted([negative, positive])
    assert model.describe()["positive_class"] == positive
    chances = model.predict_proba(X)[:, model.classes_.tolist().index(positive)]
    area = roc_auc_score(y == positive, chances)
    assert (
        get_scorer("roc_auc")(model, X, y) == pytest.approx(area)
        and area > 0.85
        and model.score(X, y) > 0.85
    )
    calibrated = CalibratedClassifierCV(FrozenEstimator(model), cv=2).fit(X, y)
    assert calibrated.score(X, y) > 0.85

    assert model.predict_row(table.row(0, named=True)) == pytest.approx(chances[0], abs=1e-6)
    printed = pl.read_csv(io.StringIO(cli("click", "predict", model_file, file).out))["prediction"]
    np.testing.assert_allclose(printed, chances, atol=1e-5)
    score = model.explain(X[:1], top=0)["contribution"].sum()
    assert 1 / (1 + np.exp(-score)) == pytest.approx(chances[0], abs=1e-4)
    assert cli("click", "evaluate", model_file, file, "--label", "y", "--json").json[
        "auc"
    ] == pytest.approx(area)
    assert model.partial_fit(X, y).predict_row(RED) > 0.7


@pytest.mark.parametrize("classes", [("0", "1"), ("False", "True"), ("9", "10"), ("0.0", "1.0")])
@pytest.mark.parametrize("dtype", [object, "category"])
def test_labels_held_as_text_stay_as_given(model_file, classes, dtype):
    table = rows(*classes).to_pandas().astype({"y": dtype})
    fl.FMClassifier(**QUICK, label="y").fit(table).save(model_file)
    model = fl.load(model_file)
    assert model.classes_.tolist() == sorted(classes)
    assert model.partial_fit(table).partial_fit(table, table.y).score(table, table.y) > 0.85
    assert model.predict_row(RED) > 0.7


@pytest.mark.parametrize("classes", [("", "NA"), ("Yes", "yes"), ("01", "1")])
def test_any_two_texts_can_be_classes(classes):
    table = rows(*classes)
    assert fl.FMClassifier(**QUICK).fit(table.drop("y"), table["y"]).score(table, table["y"]) > 0.85


def test_the_order_of_the_classes_given_to_partial_fit_means_nothing():
    table = rows("skip", "click")
    for classes in (["skip", "click"], ["click", "skip"]):
        model = fl.FMClassifier(**QUICK).partial_fit(table.drop("y"), table["y"], classes)
        assert model.classes_.tolist() == ["click", "skip"] and model.predict_row(RED) > 0.7
    with pytest.raises(InputError, match="third class"):
        model.partial_fit(table.drop("y"), ["buy"] * 600)
    with pytest.raises(InputError, match="cannot change"):
        model.set_params(positive="skip").partial_fit(table.drop("y"), table["y"])


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (fl.FMClassifier(positive=2), "classes are 0 and 1"),
        (fl.FMRegressor(positive=0), "for classification"),
        (fl.FMClassifier(positive=0, impressions="shown"), "does not apply"),
    ],
)
def test_a_positive_class_that_cannot_be_is_refused(estimator, message):
    table = rows().with_columns(shown=2)
    with pytest.raises(InputError, match=message):
        estimator.fit(table.drop("y"), table["y"])


def test_a_pickle_of_the_first_release_gains_sorted_classes_and_positive():
    table = rows("skip", "click")
    old = fl.FMClassifier(**QUICK, label="y").fit(table)
    del old.positive
    old.classes_, old.feature_names_in_, old.n_features_in_ = (
        np.array(["skip", "click"]),
        np.array(table.columns),
        3,
    )
    model = pickle.loads(pickle.dumps(old))
    assert model.get_params()["positive"] is None and list(model.feature_names_in_) == [
        "ad",
        "site",
    ]
    assert get_scorer("roc_auc")(model.partial_fit(table), table, table["y"]) > 0.85


def ratings(write, header):
    lines = (f"{row % 30}\t{row % 7}\t{1 + row % 5}\n" for row in range(300))
    return write("ratings.tsv", header.replace(" ", "\t") + "\n" + "".join(lines))


def test_the_label_of_a_recbole_header_is_found(cli, write, model_file):
    file = ratings(write, "user_id:token item_id:token rating:float")
    flags = (file, "--task", "regression", "--json")
    assert cli("click", "fit", *flags, "-o", model_file, *FLAGS).json["label"] == "rating:float"
    assert cli("check", *flags).json["label"] == "rating:float"


@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.parametrize(
    "first", ["user_id", "userId", "shopper:token", "customer", "movieid", "timestamp:float"]
)
def test_an_id_is_not_taken_for_the_label(cli, write, model_file, task, first):
    file = ratings(write, f"{first} genre stars")
    for command in (("click", "fit", file, "-o", model_file), ("check", file)):
        assert "--label" in cli(*command, "--task", task, status=2).err


def test_a_first_column_that_numbers_the_rows_is_no_label(cli, write, model_file):
    counted = write("counted.csv", "".join(f"{row},{row % 5}\n" for row in range(50)))
    flags = ("-o", model_file, "--task", "regression", "--no-header", *FLAGS)
    assert "looks like an id" in cli("click", "fit", counted, *flags, status=2).err


def test_with_no_header_a_first_column_of_ids_is_no_label_but_one_of_grades_is(cli, write):
    flags = ("--no-header", "--task", "regression", "--json")
    assert "--label" in cli("check", ratings(write, "7 3 5"), *flags, status=2).err
    grades = write("grades.csv", "".join(f"{1 + row % 5},{row % 30}\n" for row in range(300)))
    assert cli("check", grades, *flags).json["label"] == "1"
