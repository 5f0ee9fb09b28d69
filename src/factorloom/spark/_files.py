"""Fitting from a command's files, which the executors read."""

import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

from pyspark.sql import SparkSession

from factorloom._click.record import Fit
from factorloom._fm.params import ClickColumns, Sharding, TrainingSettings
from factorloom._runtime.run import Run
from factorloom._tables import ReadOptions, detect_format
from factorloom._tables.parquet import parquet_parts
from factorloom.errors import InputError
from factorloom.spark._batches import FrameSource
from factorloom.spark._csv import read_csv
from factorloom.spark._fitting import check_settings, fit
from factorloom.spark._parquet import read_local_parquet, read_remote_parquet
from factorloom.spark._session import session

_FILE_URL = re.compile(r"(?is)file:(?://(?:localhost)?)?(/.*)")
_URL = re.compile(r"(?i)[a-z][a-z0-9+.-]+:/")  # A single letter is a drive on Windows.


def fit_files(
    master: str,
    train: str,
    valid: str | None,
    options: ReadOptions,
    roles: ClickColumns,
    settings: TrainingSettings,
    run: Run,
    sharding: Sharding,
) -> Fit:
    check_settings(roles, settings)
    with session(master) as spark:
        source = open_source(spark, train, options, roles.needs)
        validation = open_source(spark, valid, options, roles.needs) if valid else None
        return fit(source, roles, settings, run, sharding, validation)


def open_source(
    spark: SparkSession, path: str, options: ReadOptions, needs: Sequence[str]
) -> FrameSource:
    """A remote URL is Parquet. A local path may also be CSV, or a folder of CSV parts."""
    local = _local_path(path)
    if local is None:
        if options.format not in (None, "parquet"):
            raise InputError(
                f"{path}: `spark` reads only Parquet from a URL; convert the data, or give a local path"
            )
        return read_remote_parquet(spark, path, options)
    is_parquet = (
        bool(parquet_parts(local)) if local.is_dir() else detect_format(local, options) == "parquet"
    )
    return (
        read_local_parquet(spark, local, options)
        if is_parquet
        else read_csv(spark, local, options, needs)
    )


def _local_path(path: str) -> Path | None:
    """None for a URL that is Spark's to resolve, such as `s3a://bucket/x` or `dbfs:/data/x`."""
    file_url = _FILE_URL.fullmatch(path)
    if file_url:
        written = Path(file_url[1])
        return written if written.exists() else Path(unquote(file_url[1]))
    return None if _URL.match(path) and not Path(path).exists() else Path(path)
