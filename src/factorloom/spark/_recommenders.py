"""Recommenders on Spark."""

import copy
import os
from collections.abc import Iterator
from typing import Any

import polars as pl
import pyarrow as pa
from pyspark.ml.functions import vector_to_array
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame, SparkSession, types
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

from factorloom._items.recommender import ItemRecommender
from factorloom._loading import open_model
from factorloom._poi.data.checkins import Checkins
from factorloom._poi.recommender import Recommender, fit_recommender
from factorloom._runtime.wording import Message
from factorloom.errors import InputError
from factorloom.spark._batches import FrameReader, FrameSource, column_named, with_plain_names
from factorloom.spark._broadcast import broadcast_for_session
from factorloom.spark._problem import SparkProblem
from factorloom.spark._session import require_classic, unwrapping_errors
from factorloom.spark._times import with_offset

_TRIAL_QUERIES = 200


def fit_tenmf(
    model: Recommender, checkins: Checkins, spark: SparkSession | None = None
) -> Recommender:
    """Fit a form of TenMF as its `fit` would, but with the sweeps on Spark's executors.

    `spark` defaults to the active session.
    """
    check_runs_on_spark(model)
    spark = spark or SparkSession.active()
    require_classic(spark, "fitting TenMF", "fit it on one machine")
    context = spark.sparkContext
    problems: list[SparkProblem] = []

    def make_problem(*arguments: Any) -> SparkProblem:
        problem = SparkProblem(context, *arguments)
        problems.append(problem)
        return problem

    try:
        with unwrapping_errors():
            fit_recommender(model, checkins, make_problem)
    finally:
        for problem in problems:
            problem.close()
    return model


def check_runs_on_spark(model: Recommender) -> None:
    if not (isinstance(model, Recommender) and model.get_params()["model"].startswith("tenmf")):
        raise InputError(Message("Spark fits the forms of TenMF only; pass `model='tenmf'`"))
    if model.get_params().get("solver") == "gradient":
        raise InputError("Spark runs the solvers als and admm, and not gradient")


def recommend(model: Any, queries: DataFrame, k: int = 10, **options: Any) -> DataFrame:
    """Return the table of `recommend_batch`, as a DataFrame. It takes the same options.

    `model` is a fitted place or item model, or the path of its file. `queries` has a `user`
    column, and may have a time or a context.
    """
    model = open_model(model) if isinstance(model, str | os.PathLike) else model
    if not isinstance(model, Recommender | ItemRecommender):
        raise InputError("recommend takes a place or item model, or the path of its file")
    source = FrameSource(queries)
    names = source.header.columns
    source.announce_zones(names)
    columns = [_readable(source, field) for field in source.fields(names)]
    queries = queries.select(*with_plain_names(columns))
    # A few queries on the driver check the options, give any warnings, and show the columns.
    trial = queries.limit(_TRIAL_QUERIES).toArrow().rename_columns(names)
    sample = model.recommend_batch(pl.DataFrame(trial), k, **options)
    schema = from_arrow_schema(sample.to_arrow().schema)
    arrow_schema = to_arrow_schema(schema)
    single_threaded = copy.copy(model).set_params(threads=1)
    shared_model = broadcast_for_session(queries.sparkSession, single_threaded)

    def answer(records: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in FrameReader().batches(records, names):
            lists = shared_model.value.recommend_batch(batch.cells, k, **options)
            yield from lists.to_arrow().cast(arrow_schema).to_batches()

    return queries.mapInArrow(answer, schema)


def _readable(source: FrameSource, field: types.StructField) -> Column:
    """Convert a timestamp column to text with its UTC offset, and a vector column to lists."""
    column = column_named(field.name)
    if isinstance(field.dataType, types.TimestampType):
        return with_offset(column, source.zone(field.name))
    return vector_to_array(column) if isinstance(field.dataType, VectorUDT) else column
