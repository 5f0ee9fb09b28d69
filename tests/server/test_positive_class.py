import polars as pl
import pytest

import factorloom as fl


def test_the_server_speaks_of_the_estimators_positive_class(serve, tmp_path):
    rows, labels = pl.DataFrame({"ad": ["red", "blue"] * 300}), ["click", "skip"] * 300
    fits = {
        name: fl.FMClassifier(0, positive=positive).fit(rows, labels)
        for name, positive in (("usual", None), ("skips", "skip"))
    }
    for name, fitted in fits.items():
        fitted.save(tmp_path / f"{name}.safetensors")
    server = serve(*tmp_path.glob("*.safetensors"))
    for name, column in (("usual", 0), ("skips", 1)):
        expected = fits[name].predict_proba(rows[:2])[:, column]
        assert expected[column] > 0.6
        assert server.post(f"{name}/predict", rows=rows[:2].to_dicts())[
            "predictions"
        ] == pytest.approx(expected, 1e-5)
