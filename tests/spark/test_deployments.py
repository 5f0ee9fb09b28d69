"""Spark as it is deployed: by `spark-submit` with small executors, and behind Spark Connect."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import log_loss

import factorloom as fl
from factorloom._simulate.clicks import simulate_ads
from factorloom.spark._session import has_java

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not has_java(), reason="Spark needs Java 17 or later"),
]

EXECUTOR_MEGABYTES = 512
REQUEST_MEGABYTES = 128  # the most that Spark Connect takes
TRAIN = """
import json, sys
from pyspark.sql import SparkSession
from factorloom.spark import FFMClassifier

builder = SparkSession.builder
if sys.argv[2] == "connect":
    builder = builder.remote("local[2]")
settings = {"spark.driver.memory": "4g", "spark.sql.shuffle.partitions": 2}
spark = builder.config(map=settings).getOrCreate()
model = FFMClassifier(**json.loads(sys.argv[1])).fit(spark.read.parquet("train.parquet"))
model.to_local().save("model.safetensors", optimiser=False)
if sys.argv[2] == "connect":
    scored = model.transform(spark.read.parquet("train.parquet").limit(50)).collect()
    json.dump([row.probability[1] for row in scored], open("scores.json", "w"))
"""


def trained(folder, command, settings, mode):
    (folder / "train.py").write_text(TRAIN)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {
        "PYSPARK_PYTHON": sys.executable,
        "SPARK_LOCAL_IP": "127.0.0.1",
        "PATH": path,
    }
    done = subprocess.run(
        [*command, "train.py", json.dumps(settings), mode],
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return fl.load(folder / "model.safetensors")


@pytest.mark.filterwarnings("ignore:.*not seen in training")
def test_weights_larger_than_an_executor_train_as_they_do_locally(tmp_path):
    train, test = (
        simulate_ads(rows, seed=seed).with_columns(
            visitor=(pl.int_range(pl.len()) + first).cast(pl.String) + "v"
        )
        for rows, seed, first in ((20_000, 0, 0), (5000, 1, 20_000))
    )
    train.write_parquet(tmp_path / "train.parquet")
    settings = {
        "n_factors": 800,
        "min_count": 1,
        "categorical": ["visitor"],
        "epochs": 3,
        "early_stop": False,
    }
    settings |= {"label": "clicked", "learning_rate": 0.03, "l2": 0.002}
    submit = [
        "spark-submit",
        "--master",
        f"local-cluster[2,1,{EXECUTOR_MEGABYTES}]",
        "--driver-memory",
        "4g",
    ]
    submit += [
        "--conf",
        f"spark.executor.memory={EXECUTOR_MEGABYTES}m",
        "--conf",
        "spark.driver.maxResultSize=0",
    ]
    submit += ["--conf", "spark.task.maxFailures=1", "--conf", "spark.log.level=WARN"]
    model = trained(tmp_path, submit, settings | {"partitions": 4}, "classic")
    assert (tmp_path / "model.safetensors").stat().st_size > EXECUTOR_MEGABYTES * 2**20
    local = fl.FFMClassifier(**settings).fit(train)
    losses = [log_loss(test["clicked"], each.predict_proba(test)) for each in (model, local)]
    assert (
        losses[0]
        < 1.02 * losses[1]
        < log_loss(test["clicked"], np.full(len(test), train["clicked"].mean()))
    )


def test_a_model_larger_than_a_request_trains_and_scores_under_spark_connect(tmp_path):
    train = simulate_ads(4000).with_columns(visitor=pl.int_range(pl.len()).cast(pl.String) + "v")
    train.write_parquet(tmp_path / "train.parquet")
    settings = {
        "n_factors": 1000,
        "min_count": 1,
        "categorical": ["visitor"],
        "epochs": 2,
        "early_stop": False,
    }
    settings |= {"label": "clicked", "learning_rate": 0.03, "l2": 0.002, "partitions": 2}
    model = trained(tmp_path, [sys.executable], settings, "connect")
    assert (tmp_path / "model.safetensors").stat().st_size > REQUEST_MEGABYTES * 2**20
    scores = model.predict_proba(train)[:, 1]
    np.testing.assert_allclose(
        json.loads((tmp_path / "scores.json").read_text()), scores[:50], atol=1e-6
    )
    assert log_loss(train["clicked"], scores) < 0.95 * log_loss(
        train["clicked"], np.full(len(train), 0.2)
    )
