"""Models of many classes and of counts, on simulated rows, behind the server and its page."""

import numpy as np
import pytest

import factorloom as fl
from tests.click.tables.listings import FEATURES, listings


@pytest.fixture(scope="module")
def fits(tmp_path_factory):
    folder, table = tmp_path_factory.mktemp("labels"), listings(3000)
    quick = {"time_budget": 3, "deterministic": True}
    grades = fl.AutoClassifier(**quick).fit(table.select(FEATURES), table["grade"])
    calls = fl.AutoRegressor(loss="poisson", exposure="nights", **quick)
    calls.fit(table.select(*FEATURES, "nights"), table["calls"])
    grades.save(folder / "grades.safetensors")
    calls.save(folder / "calls.safetensors")
    return grades, calls, sorted(folder.glob("*.safetensors"))


def test_the_server_and_its_page_give_the_librarys_numbers(serve, browse, fits):
    grades, calls, files = fits
    server = serve(*files)
    table = listings(20, 1).select(*FEATURES, "nights")
    rows = table.to_dicts()
    counts = server.post("calls/predict", rows=rows)["predictions"]
    assert counts == pytest.approx(calls.predict(table), 1e-4)

    table = table.drop("nights")
    answer = server.post("grades/predict", rows=table.to_dicts())
    expected = grades.predict_proba(table)
    assert server.client.get("/models/grades").json()["classes"] == grades.classes_.tolist()
    assert answer["predictions"] == grades.predict(table).tolist()
    np.testing.assert_allclose(answer["probabilities"], expected, atol=1e-5)
    request = {"context": {}, "candidates": table.to_dicts(), "k": 1}
    assert "positive" in server.post("grades/rank", status=422, **request)["detail"]
    [best] = server.post("grades/rank", positive="high", **request)["candidates"]
    assert best["candidate"] == expected[:, 0].argmax()

    example = server.client.get("/models/grades").json()["example"]["rows"][0]
    likeliest, chance = max(grades.predict_row(example).items(), key=lambda pair: pair[1])
    page = browse(f"{server.address}/#model=grades").page
    page.wait_for_selector("#what-if .now")
    shown_class, shown_chance = page.inner_text("#prediction").split(", ")
    assert shown_class == likeliest
    assert float(shown_chance.rstrip("%")) == pytest.approx(100 * chance, abs=0.06)
    assert shown_chance in page.inner_text("#what-if")
