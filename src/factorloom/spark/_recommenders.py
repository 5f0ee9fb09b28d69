"""Recommenders on Spark."""

import copy
import os
from collections.abc import Iterator
from typing import Any

import polars as pl
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession, functions, types
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

from factorloom._items.recommender import ItemRecommender
from factorloom._loading import open_model
from factorloom._poi.data.checkins import Checkins
from factorloom._poi.recommender import Recommender, fit_recommender
from factorloom.errors import InputError
from factorloom.spark._batches import FrameReader
from factorloom.spark._problem import SparkProblem
from factorloom.spark._session import own_errors, require_classic, shipped
from factorloom.spark._times import with_offset, zone_of


def fit_tenmf(model: Recommender, checkins: Checkins, spark: SparkSession | None = None) -> Recommender:
    """Fit a form of TenMF as its `fit` would, with the sweeps on the executors of this session or the active one."""
    check_spreadable(model)
    require_classic(spark := spark or SparkSession.active(), "fitting TenMF", "fit it on one machine")
    context, problems = spark.sparkContext, list[SparkProblem]()

    def problem(*arguments: Any) -> SparkProblem:
        problems.append(SparkProblem(context, *arguments))
        return problems[-1]

    try:
        with own_errors():
            fit_recommender(model, checkins, problem)
    finally:
        for finished in problems:
            finished.close()
    return model


def check_spreadable(model: Recommender) -> None:
    if not (isinstance(model, Recommender) and model.get_params()["model"].startswith("tenmf")):
        raise InputError("Spark fits the forms of TenMF only; pass `model='tenmf'`")
    if model.get_params().get("solver") == "gradient":
        raise InputError("Spark runs the solvers als and admm, and not gradient")


def recommend(model: Any, queries: DataFrame, k: int = 10, **options: Any) -> DataFrame:
    """The table of `recommend_batch`, whose options these are, for a DataFrame with `user` and any time or context.

    `model` is any fitted place or item model, or the path of its file.
    """
    model = open_model(model) if isinstance(model, str | os.PathLike) else model
    if not isinstance(model, Recommender | ItemRecommender):
        raise InputError("recommend takes a place or item model, or the path of its file")
    queries = _readable(queries)
    # One query here checks the options, and shows the columns.
    sample = model.recommend_batch(pl.DataFrame(queries.limit(1).toArrow()), k, **options)
    schema = from_arrow_schema(sample.to_arrow().schema)
    arrow_schema = to_arrow_schema(schema)
    own = shipped(queries.sparkSession, copy.copy(model).set_params(threads=1))

    def answer(records: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in FrameReader().batches(records):
            lists = own.value.recommend_batch(batch.cells, k, **options)
            yield from lists.to_arrow().cast(arrow_schema).to_batches()

    return queries.mapInArrow(answer, schema)


def _readable(queries: DataFrame) -> DataFrame:
    """The columns that a query may use, with each timestamp's offset written out."""
    columns = []
    for position, field in enumerate(queries.schema):
        column = functions.col(f"`{field.name.replace('`', '``')}`")
        if isinstance(field.dataType, types.TimestampType):
            columns.append(with_offset(column, zone_of(queries, position)).alias(field.name))
        elif isinstance(field.dataType, types.AtomicType):
            columns.append(column)
    return queries.select(*columns)
