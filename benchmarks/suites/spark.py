"""FM on Spark beside MLlib's FMClassifier, in one session, and what a round of ours costs."""

import functools
import pickle
import time
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import polars as pl
from pyspark.ml import classification
from pyspark.ml.functions import vector_to_array
from pyspark.sql import DataFrame, SparkSession

from benchmarks.features import Features
from benchmarks.losses import loss_of
from benchmarks.markdown import quantity
from benchmarks.processes import say, scratch
from benchmarks.results import Comparison, Measured, Options, Report, Table
from benchmarks.workloads import LABEL, click_workload
from factorloom._fm.params import ClickColumns, Sharding, TrainingSettings
from factorloom._runtime.run import Run
from factorloom.spark import FMClassifier, _fitting
from factorloom.spark._batches import FrameSource
from factorloom.spark._session import session

MASTER, FACTORS, MIN_COUNT = "local[2]", 16, 5
_PARTS = ("train", "valid", "held_out")
_STEPS, _BATCH_SHARES, _TUNING_ITERATIONS = (0.0003, 0.001, 0.003, 0.01), (0.02, 0.1), 25
_ITERATIONS, _ROUNDS = (25, 50, 100), (1, 2, 4)


class _Rung(NamedTuple):
    passes: int
    seconds: float
    loss: float


def run(options: Options) -> Report:
    rows = 100_000 if options.quick else 1_000_000
    with session(MASTER) as spark, scratch() as folder:
        small, encoded = (_encoded(spark, size, folder) for size in (rows // 10, rows))
        tuning = [
            {"stepSize": step, "miniBatchFraction": share}
            for step, share in product(_STEPS, _BATCH_SHARES)
        ]
        losses = [_mllib(small, "valid", settings, _TUNING_ITERATIONS).loss for settings in tuning]
        best = tuning[losses.index(min(losses))]
        _ours(
            _raw(spark, rows // 10, folder), 1
        )  # Starts the Python workers, as tuning has warmed the JVM.
        raw = _raw(spark, rows, folder)
        ladders = {
            "Factorloom": [_ours(raw, rounds) for rounds in _ROUNDS],
            "MLlib": [_mllib(encoded, "held_out", best, iterations) for iterations in _ITERATIONS],
        }
        costs = list(_round_costs(raw["train"]))
    common_loss = max(min(rung.loss for rung in ladder) for ladder in ladders.values())
    reached = {
        name: next(rung for rung in ladder if rung.loss <= common_loss)
        for name, ladder in ladders.items()
    }
    ours, theirs = (Measured(name, [rung.seconds], rung.loss) for name, rung in reached.items())
    runs = [
        {
            "Tool": name,
            "Rounds or iterations": passes,
            "Time": quantity(seconds, "s"),
            "Held-out loss": loss,
        }
        for name, ladder in ladders.items()
        for passes, seconds, loss in ladder
    ]
    return Report(
        [
            Comparison(
                "spark", f"FM on Spark, k = {FACTORS}; time to the same loss", "s", ours, [theirs]
            )
        ],
        [
            Table("Every run", runs),
            Table(
                "MLlib's tuning",
                [
                    settings | {"Validation loss": loss}
                    for settings, loss in zip(tuning, losses, strict=True)
                ],
            ),
            Table("One round on two partitions", costs),
        ],
        [
            f"{rows:,} simulated rows on {MASTER}. MLlib starts from cached feature vectors, with the best of"
            f" {len(tuning)} settings on a tenth of the rows. Factorloom starts from a cached raw DataFrame."
            f" Both pool values seen under {MIN_COUNT} times."
        ],
    )


@functools.cache
def _tables(rows: int) -> dict[str, pl.DataFrame]:
    return {
        part: pl.read_csv(click_workload(rows).folder / f"{part}.csv", infer_schema_length=None)
        for part in _PARTS
    }


def _cached(frame: DataFrame) -> DataFrame:
    frame.cache().count()
    return frame


def _raw(spark: SparkSession, rows: int, folder: Path) -> dict[str, DataFrame]:
    frames = {}
    for part, table in _tables(rows).items():
        table.write_parquet(path := folder / f"{rows}_{part}.parquet", row_group_size=50_000)
        frames[part] = _cached(spark.read.parquet(str(path)))
    return frames


def _encoded(spark: SparkSession, rows: int, folder: Path) -> dict[str, DataFrame]:
    train = _tables(rows)["train"].drop(LABEL)
    numeric = [name for name, kind in train.schema.items() if kind.is_numeric()]
    features, frames = Features(train, numeric=numeric, min_count=MIN_COUNT), {}
    for part, table in _tables(rows).items():
        tokens = features.indices(table).select(
            pl.format("{}:1", pl.col(name) + 1).alias(name) for name in train.columns
        )
        path = folder / f"{rows}_{part}.svm"  # Spark counts indices from 1.
        tokens.insert_column(0, table[LABEL]).write_csv(path, separator=" ", include_header=False)
        reader = spark.read.format("libsvm").option("numFeatures", len(features.fields))
        frames[part] = _cached(reader.load(str(path)).coalesce(2))
    return frames


def _rung(passes: int, fit: Callable[[], Any], exam: DataFrame, label: str) -> _Rung:
    began = time.perf_counter()
    model = fit()
    seconds = time.perf_counter() - began
    scored = model.transform(exam).select(label, vector_to_array("probability")[1]).toArrow()
    rung = _Rung(passes, seconds, loss_of(*(column.to_numpy() for column in scored.columns)))
    say(f"{type(model).__name__}: {rung}")
    return rung


def _mllib(
    frames: dict[str, DataFrame], exam: str, settings: dict[str, float], iterations: int
) -> _Rung:
    machine = classification.FMClassifier(
        factorSize=FACTORS, maxIter=iterations, seed=0, **settings
    )
    return _rung(iterations, lambda: machine.fit(frames["train"]), frames[exam], "label")


def _ours(frames: dict[str, DataFrame], rounds: int) -> _Rung:
    machine = FMClassifier(
        label=LABEL, n_factors=FACTORS, min_count=MIN_COUNT, epochs=rounds, early_stop=False
    )
    return _rung(rounds, lambda: machine.fit(frames["train"]), frames["held_out"], LABEL)


def _round_costs(train: DataFrame) -> Iterator[dict[str, str]]:
    """A shard sends back only the rows that it touched, so the weights' size bounds each message."""
    for model, factors in (("fm", FACTORS), ("ffm", 4)):
        settings = TrainingSettings(model=model, n_factors=factors, epochs=4, early_stop=False)
        roles = ClickColumns(label=LABEL, min_count=MIN_COUNT)
        fit = _fitting.fit(FrameSource(train), roles, settings, Run(), Sharding(partitions=2))
        yield {
            "Model": f"{model.upper()}, k = {factors}",
            "Features": f"{fit.model.encoder.n_features:,}",
            "Weights sent out": quantity(len(pickle.dumps(fit.model.members[0], 5)), "bytes"),
            "Time": quantity(median(epoch["seconds"] for epoch in fit.history[:-1]), "s"),
        }
