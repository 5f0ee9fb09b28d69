"""Fitting from a command's files, which the executors read."""

import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

from pyspark.sql import DataFrame, SparkSession, types

from factorloom._click.params import Roles, Settings, Sharding
from factorloom._click.record import Fit
from factorloom._runtime.run import Run
from factorloom._tables import ReadOptions, open_table
from factorloom._tables.delimited import DelimitedTable
from factorloom._tables.parquet import ParquetTable, parquet_parts
from factorloom.errors import InputError
from factorloom.spark._batches import FrameReader
from factorloom.spark._fitting import check_settings, fit
from factorloom.spark._session import session

_GUESS_TYPES = "spark.sql.sources.partitionColumnTypeInference.enabled"


def fit_files(
    master: str,
    train: str,
    valid: str | None,
    options: ReadOptions,
    roles: Roles,
    settings: Settings,
    run: Run,
    sharding: Sharding,
) -> Fit:
    check_settings(roles, settings)
    with session(master) as spark:
        frame, reading = _read_frame(spark, train, options, roles.needs)
        validation = _read_frame(spark, valid, options, roles.needs)[0] if valid else None
        return fit(frame, roles, settings, run, sharding, validation, reading)


def _read_frame(
    spark: SparkSession, path: str, options: ReadOptions, needs: Sequence[str]
) -> tuple[DataFrame, FrameReader]:
    """A remote URL is Parquet. A local path may also be CSV, or a folder of CSV parts, whose first gives the layout."""
    if local := re.fullmatch(r"(?is)file:(?://(?:localhost)?)?(/.*)", path):
        path = local[1] if Path(local[1]).exists() else unquote(local[1])
    table = None if "://" in path else open_table(_first_part(Path(path)), options, needs=needs)
    location = "".join(f"\\{letter}" if letter in "*?[]{}\\" else letter for letter in str(Path(path).absolute()))
    if isinstance(table, ParquetTable) or (table is None and options.format in (None, "parquet")):
        return _read_parquet(spark, path if table is None else f"file://{location}"), FrameReader(path, options)
    layout = table.plain_layout() if isinstance(table, DelimitedTable) else None
    if table is None or layout is None or options.encoding.lower() not in ("utf-8", "utf8"):
        raise InputError(
            f"{path}: `spark` reads Parquet, or a local path of plain CSV: UTF-8, with its header on the first line "
            "and a name for every column; convert the data, or fit without `spark`"
        )
    separator, quoted, header = layout
    schema = types.StructType([types.StructField(name, types.StringType()) for name in table.columns])
    quote = '"' if quoted else "\0"
    frame = spark.read.csv(f"file://{location}", schema, separator, None, quote, quote, header=header, mode="FAILFAST")
    return frame.dropna(how="all"), FrameReader(path, dataclasses.replace(options, decimal=table.decimal))


def _read_parquet(spark: SparkSession, url: str) -> DataFrame:
    """The values in folders' names stay text, so that `zip=00123` keeps its zeros."""
    before = spark.conf.get(_GUESS_TYPES)
    spark.conf.set(_GUESS_TYPES, False)
    try:
        return spark.read.option("parquet.page.verify-checksum.enabled", True).parquet(url)
    finally:
        spark.conf.set(_GUESS_TYPES, str(before))


def _first_part(path: Path) -> Path:
    if not path.is_dir() or parquet_parts(path):
        return path
    parts = (part for part in path.iterdir() if part.is_file() and part.name[0] not in "._" and part.stat().st_size)
    return min(parts, default=path)
