import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array
from sklearn.metrics import log_loss

import factorloom as fl
from factorloom import evaluation
from factorloom._simulate.clicks import simulate_ads
from factorloom.errors import InputError

ADS = simulate_ads(1000, seed=1).select("country", "ad_type", "device", "clicked")
X, Y = ADS.drop("clicked"), ADS["clicked"]


@pytest.fixture(scope="module")
def estimator():
    return fl.FMClassifier(epochs=2, early_stop=False).fit(X, Y)


def test_every_route_gives_a_click_models_figures(cli, estimator, tmp_path):
    estimator.save(model := tmp_path / "model")
    ADS.write_csv(data := tmp_path / "ads.csv")
    expected = cli("click", "evaluate", model, data, "--json").json
    assert expected["log_loss"] == pytest.approx(log_loss(Y, estimator.predict_proba(X)))
    for arguments in [
        (model, data),
        (model, ADS),
        (estimator, X, Y),
        (estimator, X.to_numpy(), Y.to_list()),
    ]:
        assert evaluation.evaluate(*arguments).to_dict() == pytest.approx(expected)
    ADS.rename({"clicked": "won"}).write_csv(data)
    data.write_text(data.read_text(), encoding="utf-16")
    assert (
        evaluation.evaluate(estimator, data, label="won", encoding="utf-16").to_dict() == expected
    )


def test_a_sparse_matrix_is_evaluated_with_its_labels():
    matrix = csr_array(X.to_dummies().to_numpy().astype(np.float32))
    model = fl.FMClassifier(epochs=2, early_stop=False).fit(matrix, Y)
    (loss,) = evaluation.evaluate(model, matrix, Y).table()["log_loss"]
    assert loss == pytest.approx(log_loss(Y, model.predict_proba(matrix)))


def test_segments_are_a_table_and_part_of_the_report(estimator, tmp_path):
    result = evaluation.evaluate(estimator, ADS, by="device")
    for segment in result.table().to_dicts():
        rows = ADS.filter(device=segment["segment"])
        assert segment["log_loss"] == pytest.approx(
            log_loss(rows["clicked"], estimator.predict_proba(rows))
        )
    assert result.table()["rows"].sum() == len(ADS)
    result.report(tmp_path / "page.html")
    assert "By device" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_every_route_gives_a_recommenders_figures(cli, town, tmp_path):
    rows = town.checkins.sort("time")
    recommender = fl.Recommender("popular").fit(fl.read_checkins(rows[:4000]))
    recommender.save(model := tmp_path / "model")
    rows[4000:].write_csv(data := tmp_path / "test.csv")
    expected = cli("poi", "evaluate", model, data, "--json").json
    for test in (data, rows[4000:], fl.read_checkins(rows[4000:])):
        result = evaluation.evaluate(recommender, test)
        assert (
            result.table().filter(pl.col("k") == 10)["recall"].item() == expected["recall@10"] > 0
        )
    with pytest.raises(InputError, match=r"^the test rows: .* part of the training data"):
        evaluation.evaluate(recommender, rows[:4000])
    with pytest.raises(InputError, match="for a click model"):
        evaluation.evaluate(recommender, data, by="user")
