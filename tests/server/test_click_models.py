import pytest

import factorloom as fl
from factorloom._fm.models.base import architecture
from factorloom._fm.registry import MODELS
from factorloom._simulate.clicks import simulate_ads


@pytest.mark.slow
def test_every_click_model_is_served_and_explained(serve, tmp_path):
    ads, expected = simulate_ads(1000), {}
    for name in MODELS:
        model = getattr(fl, f"{architecture(name).estimator}Classifier")(
            2, model=name, l2=0.01, label="clicked"
        ).fit(ads)
        model.save(tmp_path / f"{name}.safetensors")
        expected[name] = model.predict_proba(ads[:3])[:, 1]
    server, rows = serve(*tmp_path.glob("*.safetensors")), ads[:3].to_dicts()
    for name in MODELS:
        assert server.post(f"{name}/predict", rows=rows)["predictions"] == pytest.approx(
            expected[name], abs=1e-6
        )
        context, prices = ads.drop("price").row(0, named=True), ads[:3].select("price").to_dicts()
        ranked = server.post(f"{name}/rank", context=context, candidates=prices, k=3)["candidates"]
        assert {each["candidate"]: each["prediction"] for each in ranked}[0] == pytest.approx(
            expected[name][0], abs=1e-6
        )
        explained = server.post(f"{name}/explain", rows=rows)["rows"]
        assert [row["prediction"] for row in explained] == pytest.approx(expected[name], abs=1e-6)
    refusal = server.post(
        "fm/rank", 422, context=context, candidates=[{"price": 1}, {"price": "abc"}]
    )
    assert refusal["detail"].startswith("candidates[1]: 'abc' in column 'price'")
