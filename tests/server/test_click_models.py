import pytest

import factorloom as fl
from factorloom._click.models.base import architecture
from factorloom._click.registry import MODELS
from factorloom._simulate.clicks import simulate_ads


@pytest.mark.slow
def test_every_click_model_is_served_and_explained(serve, tmp_path):
    ads, expected = simulate_ads(1000), {}
    for name in MODELS:
        model = getattr(fl, f"{architecture(name).estimator}Classifier")(2, model=name, l2=0.01, label="clicked").fit(
            ads
        )
        model.save(tmp_path / f"{name}.safetensors")
        expected[name] = model.predict_proba(ads[:3])[:, 1]
    server, rows = serve(*tmp_path.glob("*.safetensors")), ads[:3].to_dicts()
    for name in MODELS:
        assert server.post(f"{name}/predict", rows=rows)["predictions"] == pytest.approx(expected[name], abs=1e-6)
        explained = server.post(f"{name}/explain", rows=rows)["rows"]
        assert [row["prediction"] for row in explained] == pytest.approx(expected[name], abs=1e-6)
