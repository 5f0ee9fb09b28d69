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

from benchmarks.features import Features, numeric_columns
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

MASTER = "local[2]"
FACTORS = 16
MIN_COUNT = 5
_PARTS = ("train", "valid", "held_out")
_MLLIB_GRID = [
    {"stepSize": step, "miniBatchFraction": share}
    for step, share in product((0.0003, 0.001, 0.003, 0.01), (0.02, 0.1))
]
_TUNING_ITERATIONS = 25
_ITERATIONS = (25, 50, 100)
_ROUNDS = (1, 2, 4)


class _TimedFit(NamedTuple):
    passes: int  # our rounds, or MLlib's iterations
    seconds: float
    loss: float


def run(options: Options) -> Report:
    rows = 100_000 if options.quick else 1_000_000
    with session(MASTER) as spark, scratch() as folder:
        small = _encoded(spark, rows // 10, folder)
        encoded = _encoded(spark, rows, folder)
        losses = [_mllib(small, "valid", point, _TUNING_ITERATIONS).loss for point in _MLLIB_GRID]
        best = _MLLIB_GRID[losses.index(min(losses))]
        # Tuning has warmed the JVM up. This does the same for the Python workers.
        _ours(_raw(spark, rows // 10, folder), rounds=1)
        raw = _raw(spark, rows, folder)
        fits = {
            "Factorloom": [_ours(raw, rounds) for rounds in _ROUNDS],
            "MLlib": [_mllib(encoded, "held_out", best, iterations) for iterations in _ITERATIONS],
        }
        costs = list(_round_costs(raw["train"]))

    tuning = [
        point | {"Validation loss": loss} for point, loss in zip(_MLLIB_GRID, losses, strict=True)
    ]
    tables = [
        _table_of_fits(fits),
        Table("MLlib's tuning", tuning),
        Table("One round on two partitions", costs),
    ]
    note = (
        f"{rows:,} simulated rows on {MASTER}. MLlib starts from cached feature vectors, with the "
        f"best of {len(_MLLIB_GRID)} settings on a tenth of the rows. Factorloom starts from a "
        f"cached raw DataFrame. Both pool values seen under {MIN_COUNT} times."
    )
    return Report([_time_to_same_loss(fits)], tables, [note])


def _time_to_same_loss(fits_by_tool: dict[str, list[_TimedFit]]) -> Comparison:
    """Compare each tool's shortest fit that reaches the lowest loss that both tools reach."""
    lowest_losses = [min(fits, key=lambda fit: fit.loss).loss for fits in fits_by_tool.values()]
    measured = []
    for tool, fits in fits_by_tool.items():
        shortest = next(fit for fit in fits if fit.loss <= max(lowest_losses))
        measured.append(Measured(tool, [shortest.seconds], shortest.loss))
    ours, *peers = measured
    title = f"FM on Spark, k = {FACTORS}; time to the same loss"
    return Comparison("spark", title, "s", ours, peers)


def _table_of_fits(fits_by_tool: dict[str, list[_TimedFit]]) -> Table:
    rows = []
    for tool, fits in fits_by_tool.items():
        for fit in fits:
            rows.append(
                {
                    "Tool": tool,
                    "Rounds or iterations": fit.passes,
                    "Time": quantity(fit.seconds, "s"),
                    "Held-out loss": fit.loss,
                }
            )
    return Table("Every run", rows)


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
        path = folder / f"{rows}_{part}.parquet"
        table.write_parquet(path, row_group_size=50_000)
        frames[part] = _cached(spark.read.parquet(str(path)))
    return frames


def _encoded(spark: SparkSession, rows: int, folder: Path) -> dict[str, DataFrame]:
    train = _tables(rows)["train"].drop(LABEL)
    features = Features(train, numeric=numeric_columns(train), min_count=MIN_COUNT)
    frames = {}
    for part, table in _tables(rows).items():
        # Spark counts indices from 1.
        tokens = features.indices(table).select(
            pl.format("{}:1", pl.col(name) + 1).alias(name) for name in train.columns
        )
        path = folder / f"{rows}_{part}.svm"
        tokens.insert_column(0, table[LABEL]).write_csv(path, separator=" ", include_header=False)
        reader = spark.read.format("libsvm").option("numFeatures", len(features.fields))
        frames[part] = _cached(reader.load(str(path)).coalesce(2))
    return frames


def _time_fit(passes: int, fit: Callable[[], Any], test: DataFrame, label: str) -> _TimedFit:
    began = time.perf_counter()
    model = fit()
    seconds = time.perf_counter() - began
    scored = model.transform(test).select(label, vector_to_array("probability")[1]).toArrow()
    labels, probabilities = scored.columns
    timed = _TimedFit(passes, seconds, loss_of(labels.to_numpy(), probabilities.to_numpy()))
    say(f"{type(model).__name__}: {timed}")
    return timed


def _mllib(
    frames: dict[str, DataFrame], scored_part: str, settings: dict[str, float], iterations: int
) -> _TimedFit:
    estimator = classification.FMClassifier(
        factorSize=FACTORS, maxIter=iterations, seed=0, **settings
    )
    fit = functools.partial(estimator.fit, frames["train"])
    return _time_fit(iterations, fit, frames[scored_part], "label")


def _ours(frames: dict[str, DataFrame], rounds: int) -> _TimedFit:
    estimator = FMClassifier(
        label=LABEL, n_factors=FACTORS, min_count=MIN_COUNT, epochs=rounds, early_stop=False
    )
    fit = functools.partial(estimator.fit, frames["train"])
    return _time_fit(rounds, fit, frames["held_out"], LABEL)


def _round_costs(train: DataFrame) -> Iterator[dict[str, str]]:
    """Yield a round's time and the size of the weights, which bounds what a shard sends back."""
    for model, factors in (("fm", FACTORS), ("ffm", 4)):
        settings = TrainingSettings(model=model, n_factors=factors, epochs=4, early_stop=False)
        fit = _fitting.fit(
            FrameSource(train),
            valid=None,
            columns=ClickColumns(label=LABEL, min_count=MIN_COUNT),
            asked=settings,
            run=Run(),
            sharding=Sharding(partitions=2),
        )
        yield {
            "Model": f"{model.upper()}, k = {factors}",
            "Features": f"{fit.model.encoder.n_features:,}",
            "Weights sent out": quantity(len(pickle.dumps(fit.model.members[0], 5)), "bytes"),
            "Time": quantity(median(epoch["seconds"] for epoch in fit.history[:-1]), "s"),
        }
