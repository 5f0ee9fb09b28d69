"""A value gives the same features however it is written, and in whatever unit.

All the data is simulated, except the recipes.
"""

import datetime

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array
from scipy.special import expit
from sklearn.metrics import log_loss, roc_auc_score

import factorloom as fl
from factorloom._fm.encoding import vocabulary
from factorloom._fm.encoding.fields import FIRST, OTHER, CategoryField
from factorloom._fm.encoding.vocabulary import Vocabulary
from factorloom._tables import time_of, try_times
from factorloom.errors import FactorloomWarning, InputError

QUICK = {"n_factors": 4, "l2": 0.002, "learning_rate": 0.1, "threads": 1}


def chances(model, table):
    """By the batch, having checked that single rows agree."""
    whole = model.predict_proba(table)[:, 1]
    rows = pl.DataFrame(table).head(8).to_dicts()
    np.testing.assert_allclose([model.predict_row(row) for row in rows], whole[:8], atol=1e-5)
    return whole


def reloaded(model, path):
    model.save(path)
    return fl.load(path)


@pytest.mark.parametrize("scale", [1e-3, 1e-20, 1e3])
@pytest.mark.parametrize("stray", [1, 1e7])
def test_a_sparse_features_unit_does_not_matter(scale, stray):
    random = np.random.default_rng(0)
    values = random.normal(size=(1000, 3))
    labels = values[:, 1] + random.normal(0, 0.5, 1000) > 0
    values[0, 1] *= stray
    plain, scaled = (
        fl.FMClassifier(**QUICK).fit(matrix, labels).predict_proba(matrix)[:, 1]
        for matrix in (csr_array(values), csr_array(values * [1, scale, 1]))
    )
    np.testing.assert_allclose(scaled, plain, atol=1e-3)
    assert roc_auc_score(labels, scaled) > 0.9


@pytest.mark.parametrize("trained", [[True, False], ["Yes", "No"], ["1", "0"]])
def test_a_boolean_may_be_asked_in_any_spelling(trained):
    model = fl.FMClassifier(**QUICK, categorical=["new"]).fit({"new": trained * 200}, [1, 0] * 200)
    expected = chances(model, {"new": trained})
    assert expected[0] > 0.8 > 0.2 > expected[1]
    for asked in ([1, 0], [1.0, 0.0], ["1", "0"], [True, False], ["TRUE", "FALSE"], ["yes", "no"]):
        np.testing.assert_array_equal(chances(model, {"new": asked}), expected)


def test_another_letter_case_is_the_trained_value_unless_it_has_a_twin():
    known = ["Alpha", "ÉTÉ", "beta", "ab", "AB"]
    model = fl.FMClassifier(**QUICK).fit({"site": known * 40}, [1, 0, 1, 1, 0] * 40)
    with pytest.warns(FactorloomWarning, match="17% .* letter case"):
        asked = chances(model, {"site": [" ALPHA", "été", "Beta", "ab", "AB", "Ab"]})
    np.testing.assert_array_equal(asked, chances(model, {"site": [*known, "unseen"]}))
    features = model.describe()["features"]
    assert (
        model.partial_fit({"site": ["BETA", "alpha"] * 5}, [1] * 10).describe()["features"]
        == features
    )


def test_twins_are_found_in_a_large_vocabulary_and_never_pruned():
    values = ["ab", "AB", *(f"V{number}" for number in range(vocabulary._MAX_DICT_SIZE))]
    field, asked = CategoryField("x", Vocabulary(values)), ["Ab", "v0", "w"]
    assert field.encode_texts(pl.Series(asked)).tolist() == [OTHER, FIRST + 2, OTHER]
    assert list(map(field.encode_one, asked)) == [OTHER, FIRST + 2, OTHER]
    assert field.fallback_features()[FIRST : FIRST + 3].tolist() == [FIRST, FIRST + 1, OTHER]


def test_a_float_category_may_be_written_without_an_exponent():
    model = fl.FMClassifier(**QUICK, categorical=["bid"]).fit(
        {"bid": [1e-5, 1e-7] * 50}, [1, 0] * 50
    )
    np.testing.assert_array_equal(
        chances(model, {"bid": ["0.00001", "1e-7"]}), chances(model, {"bid": [1e-5, 1e-7]})
    )


def tagged(rows):
    random = np.random.default_rng(0)
    lists = [
        [f"t{tag}" for tag in random.choice(40, random.integers(1, 12), replace=False)]
        for _ in range(rows)
    ]
    return lists, np.array([bool({"t0", "t1", "t2"} & set(tags)) for tags in lists])


@pytest.mark.parametrize(
    ("name", "spell"), [("words", ", ".join), ("words", repr), ("words:token_seq", " ".join)]
)
def test_tags_are_split_however_they_are_written(name, spell, model_file):
    lists, labels = tagged(400)
    typed, written = {name: lists}, {name: list(map(spell, lists))}
    typed = pl.DataFrame(typed)
    model = reloaded(fl.FMClassifier(**QUICK).fit(written, labels), model_file)
    expected = chances(fl.FMClassifier(**QUICK).fit(typed, labels), typed)
    np.testing.assert_array_equal(chances(model, written), expected)
    np.testing.assert_array_equal(chances(model, typed), expected)


def test_cells_that_may_be_lists_are_named():
    cells = [", ".join(f"w{row}x{at}" for at in range(1 + row % 4)) for row in range(30)] * 2
    with pytest.warns(FactorloomWarning, match="column 'notes'.*`multi="):
        fl.FMClassifier(**QUICK).fit({"notes": cells}, [0, 1] * 30)


@pytest.mark.parametrize("settings", [{"model": "linear"}, {"n_factors": 0}])
def test_a_linear_model_learns_a_list_as_well_as_a_matrix(settings, model_file):
    lists, labels = tagged(1500)
    table = pl.DataFrame({"tags": lists, "site": ["a", "b"] * 750})
    matrix = csr_array([[float(f"t{tag}" in tags) for tag in range(40)] for tags in lists])
    right = log_loss(labels, fl.FMClassifier(**settings).fit(matrix, labels).predict_proba(matrix))
    model = reloaded(fl.FMClassifier(**settings).fit(table, labels), model_file)
    assert log_loss(labels, chances(model, table)) < 1.05 * right
    best = model.rank({"site": "a"}, table[:1].select("tags"))["prediction"][0]
    assert best == pytest.approx(chances(model, table)[0], abs=1e-5)


def test_a_linear_model_tells_italian_recipes(real_data):
    train, test = (
        pl.read_csv(real_data / "tables" / "cooking" / f"{part}.csv.gz")
        for part in ("train", "test")
    )
    model = fl.FMClassifier(model="linear", threads=1).fit(
        train.drop("cuisine"), train["cuisine"] == "italian"
    )
    assert log_loss(test["cuisine"] == "italian", model.predict_proba(test)) < 0.18


def embedded(rows, length):
    random = np.random.default_rng(0)
    vectors = random.normal(size=(rows, length)).round(5)
    return vectors, random.random(rows) < expit(3 * vectors[:, 2] - 3 * vectors[:, -1])


@pytest.mark.parametrize("spell", [list, repr, lambda cell: "|".join(map(str, cell))])
def test_a_vector_is_used_as_numbers(spell, model_file):
    vectors, labels = embedded(3500, 8)
    table = pl.DataFrame({"embedding": [None, *map(spell, vectors[1:].tolist())]})
    model = reloaded(fl.FMClassifier(**QUICK).fit(table[:2500], labels[:2500]), model_file)
    model.partial_fit(table[2500:3000], labels[2500:3000])
    assert roc_auc_score(labels[3000:], chances(model, table)[3000:]) > 0.9
    for route in (model.predict_row, lambda row: model.predict([row])):
        with pytest.raises(InputError, match="'embedding' is not a vector of 8"):
            route({"embedding": "0.5|0.25"})


def test_vectors_of_different_lengths_are_refused_by_name():
    vectors, labels = embedded(100, 16)
    cells = [vector[: 8 + 8 * (row % 2)] for row, vector in enumerate(vectors.tolist())]
    with pytest.raises(InputError, match=r"'embedding'.*differ in length"):
        fl.FMClassifier(**QUICK).fit(pl.DataFrame({"embedding": cells}), labels)


@pytest.mark.parametrize(
    "date",
    [
        *(
            "2024-03-31",
            "2024/3/31",
            "31.03.2024",
            "03/31/2024",
            "Mar 31, 2024",
            "Sunday, 31 March 2024",
        ),
        *(
            20240331,
            "2024033119",
            "20240331T193000Z",
            45382.8125,
            "45382,8125",
            1711913400,
            1711913400123,
        ),
        datetime.date(2024, 3, 31),
    ],
)
def test_one_date_is_read_as_in_a_column_but_without_polars(date, monkeypatch):
    expected = np.concatenate(try_times(pl.Series([str(date)]), serials=True))
    model = fl.FMClassifier(**QUICK, dates=["day"]).fit(
        {"day": ["2024-03-31", "2024-04-01"] * 20}, [1, 0] * 20
    )
    whole = model.predict_proba({"day": [str(date)]})[0, 1]
    monkeypatch.delattr(
        pl.Series, "_from_pyseries"
    )  # Every step on a series needs it, and each is slow.
    np.testing.assert_array_equal(time_of(date), expected)
    assert model.predict_row({"day": date}) == pytest.approx(whole, abs=1e-6)
