import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import factorloom as fl

HERE = Path(__file__).parent
MANUAL = HERE.parents[2] / "docs" / "shipping.md"


@pytest.mark.slow
def test_the_documented_lines_give_a_model_that_reads_ids_as_written(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.chdir(tmp_path)
    import mlflow.sklearn
    from mlflow.pyfunc.scoring_server import invocations

    table = pd.DataFrame({"zip": ["007", "7", "010", None] * 50, "price": [1.5, 2.5, None, 4] * 50})
    model = fl.AutoClassifier(2, model="ffm", epochs=9).fit(table, table["zip"] == "007")
    model.save("ads.safetensors")
    exec(re.search(r"## MLflow.*?```python\n(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL)[1], {})

    rows = table.head(4)
    expected = model.predict_proba(rows)
    assert expected[0, 1] > 0.5 > expected[1, 1]
    np.testing.assert_array_equal(
        mlflow.sklearn.load_model("ads_mlflow").predict_proba(rows), expected
    )
    served = mlflow.pyfunc.load_model("ads_mlflow")
    requests = {
        "text/csv": rows.to_csv(index=False),
        "application/json": f'{{"dataframe_records": {rows.to_json(orient="records")}}}',
    }
    for content_type, body in requests.items():
        answer = invocations(body, content_type, served, served.metadata.get_input_schema())
        np.testing.assert_allclose(json.loads(answer.response)["predictions"], expected)
    assert (
        f"factorloom=={fl.__version__}" in Path("ads_mlflow/requirements.txt").read_text().split()
    )


def test_what_a_release_stored_through_skops_still_loads():
    import skops.io

    model = skops.io.load(HERE / "released.skops", trusted=["factorloom.FFMClassifier"])
    rows = {
        "zip": ["007", "7", "010"],
        "tags": ["a|b", "b", "a"],
        "day": ["2024-03-31 19:30", "2024-04-01 08:00", "2024-03-31 19:30"],
    }
    np.testing.assert_allclose(
        model.predict_proba(rows)[:, 1], [0.366765, 0.314955, 0.318249], atol=1e-5
    )
