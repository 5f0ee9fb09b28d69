import numpy as np
import pytest

import factorloom as fl


@pytest.mark.slow
def test_a_model_is_logged_and_loaded_as_any_estimator_is(ads, tmp_path, monkeypatch):
    for name, value in (
        ("DISABLE_TELEMETRY", "true"),
        ("ALLOW_FILE_STORE", "true"),
        ("TRACKING_URI", tmp_path.as_uri()),
    ):
        monkeypatch.setenv(f"MLFLOW_{name}", value)
    import mlflow.sklearn

    rows = ads[1].drop("clicked").to_pandas()
    model = fl.FFMClassifier(4, epochs=2).fit(rows, ads[1]["clicked"])
    mlflow.set_experiment("ads")
    with mlflow.start_run():
        options = {"skops_trusted_types": ["factorloom.FFMClassifier"], "pyfunc_predict_fn": "predict_proba"}
        logged = mlflow.sklearn.log_model(model, name="model", pip_requirements=["factorloom"], **options)
    np.testing.assert_array_equal(mlflow.sklearn.load_model(logged.model_uri).predict(rows), model.predict(rows))
    np.testing.assert_array_equal(mlflow.pyfunc.load_model(logged.model_uri).predict(rows), model.predict_proba(rows))
