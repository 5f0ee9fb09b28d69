"""What is guessed about a table, and what is advised when it is refused. All simulated."""

import numpy as np
import polars as pl
import pytest
import sklearn
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import factorloom as fl
from factorloom.errors import FactorloomWarning, InputError

QUICK = {"n_factors": 2, "l2": 0.002, "learning_rate": 0.1, "threads": 1}


def test_a_first_column_is_not_taken_for_the_label(cli, write, model_file):
    path = write("shop.csv", "gender,site,purchased\n" + "f,a,1\nm,b,0\nm,a,1\n" * 10)
    assert "--label" in cli("click", "fit", path, "-o", model_file, status=2).err
    assert (
        cli("click", "fit", path, "-o", model_file, "--label", "purchased", "--json").json["label"]
        == "purchased"
    )


@pytest.mark.filterwarnings("ignore:left out as unique")
@pytest.mark.parametrize("first", [range(300), [0, 1, 2] * 100])
def test_a_frame_with_a_nameless_column_is_read_as_its_file_is(first, write):
    lines = (f"{number},s{row % 5},{int(row % 5 > 2)}\n" for row, number in enumerate(first))
    path = write("pandas.csv", ",site,y\n" + "".join(lines))
    frame = pl.read_csv(path)
    from_path, from_frame = (
        fl.FMClassifier(**QUICK, label="y").fit(rows) for rows in (path, frame)
    )
    np.testing.assert_array_equal(from_frame.predict_proba(frame), from_path.predict_proba(path))
    assert from_frame.partial_fit(frame).partial_fit(frame).describe()["rows"] == 900


def test_a_column_that_is_left_out_is_named_in_a_warning():
    with pytest.warns(FactorloomWarning, match="unique for each row: 'note'"):
        fl.FMClassifier(**QUICK).fit(
            {"note": [f"n{row}" for row in range(40)], "site": ["a", "b"] * 20}, [0, 1] * 20
        )


def test_a_pipeline_transforms_the_validation_rows():
    X = np.random.default_rng(0).normal(50, 9, (400, 2))
    y = X[:, 0] > 50
    with sklearn.config_context(enable_metadata_routing=True):
        last = fl.FMClassifier(**QUICK).set_fit_request(X_val=True, y_val=True)
        make_pipeline(StandardScaler(), last, transform_input=["X_val"]).fit(
            X[:300], y[:300], X_val=X[300:], y_val=y[300:]
        )
    scaled = StandardScaler().fit(X[:300]).transform(X)
    by_hand = fl.FMClassifier(**QUICK).fit(scaled[:300], y[:300], valid=(scaled[300:], y[300:]))
    assert last.history_ == by_hand.history_
    with pytest.raises(InputError, match="go with X_val"):
        by_hand.fit(X, y, y_val=y)
