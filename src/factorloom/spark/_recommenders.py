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
from factorloom.spark._batches import FrameReader, FrameSource, column_named, numbered
from factorloom.spark._problem import SparkProblem
from factorloom.spark._session import own_errors, require_classic
from factorloom.spark._times import with_offset
from factorloom.spark._values import shipped_for_good

_TRIAL_QUERIES = 200


def fit_tenmf(
    model: Recommender, checkins: Checkins, spark: SparkSession | None = None
) -> Recommender:
    """Fit a form of TenMF as its `fit` would, with the sweeps on the executors of this session or the active one."""
    check_spreadable(model)
    require_classic(
        spark := spark or SparkSession.active(), "fitting TenMF", "fit it on one machine"
    )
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
        raise InputError(Message("Spark fits the forms of TenMF only; pass `model='tenmf'`"))
    if model.get_params().get("solver") == "gradient":
        raise InputError("Spark runs the solvers als and admm, and not gradient")


def recommend(model: Any, queries: DataFrame, k: int = 10, **options: Any) -> DataFrame:
    """The table of `recommend_batch`, whose options these are, for a DataFrame with `user` and any time or context.

    `model` is any fitted place or item model, or the path of its file.
    """
    model = open_model(model) if isinstance(model, str | os.PathLike) else model
    if not isinstance(model, Recommender | ItemRecommender):
        raise InputError("recommend takes a place or item model, or the path of its file")
    source = FrameSource(queries)
    names = source.header.columns
    source.announce_zones(names)
    queries = queries.select(
        *numbered([_readable(source, field) for field in source.fields(names)])
    )
    # A few queries on the driver check the options, give any warnings, and show the columns.
    trial = queries.limit(_TRIAL_QUERIES).toArrow().rename_columns(names)
    sample = model.recommend_batch(pl.DataFrame(trial), k, **options)
    schema = from_arrow_schema(sample.to_arrow().schema)
    arrow_schema = to_arrow_schema(schema)
    own = shipped_for_good(queries.sparkSession, copy.copy(model).set_params(threads=1))

    def answer(records: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in FrameReader().batches(records, names):
            lists = own.value.recommend_batch(batch.cells, k, **options)
            yield from lists.to_arrow().cast(arrow_schema).to_batches()

    return queries.mapInArrow(answer, schema)


def _readable(source: FrameSource, field: types.StructField) -> Column:
    """A column as a local query would hold it: a timestamp with its offset written out, and a vector as a list."""
    column = column_named(field.name)
    if isinstance(field.dataType, types.TimestampType):
        return with_offset(column, source.zone(field.name))
    return vector_to_array(column) if isinstance(field.dataType, VectorUDT) else column
