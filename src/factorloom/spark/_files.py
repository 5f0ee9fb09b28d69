"""Fitting from the command's files, which the executors read."""

import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

from pyspark.sql import SparkSession

from factorloom._click.record import FitResult
from factorloom._fm.params import ClickColumns, Sharding, TrainingSettings
from factorloom._runtime.inputs import InputFile
from factorloom._runtime.run import Run
from factorloom._runtime.wording import Message
from factorloom._tables import ReadOptions, detect_format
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
    train: InputFile,
    valid: InputFile | None,
    options: ReadOptions,
    columns: ClickColumns,
    settings: TrainingSettings,
    run: Run,
    sharding: Sharding,
) -> FitResult:
    """Start a session on `master`, and fit a click model on the files `train`."""
    check_settings(columns, settings)  # Starting Spark is slow, so mistakes are reported first.
    with session(master) as spark:
        training = open_source(spark, train, options, columns.needs)
        validation = open_source(spark, valid, options, columns.needs) if valid else None
        return fit(
            training, validation, columns=columns, asked=settings, run=run, sharding=sharding
        )


def open_source(
    spark: SparkSession, source: InputFile, options: ReadOptions, needs: Sequence[str]
) -> FrameSource:
    """Open Parquet at one URL, or local files, folders or patterns of Parquet or CSV."""
    local_paths = [_local_path(path) for path in source.paths]
    if None in local_paths:
        if options.format not in (None, "parquet") or len(local_paths) > 1:
            raise InputError(
                Message(
                    "{source}: `spark` reads only Parquet from a URL, and only one URL; "
                    "convert the data, or give a local path",
                    source=source,
                )
            )
        return read_remote_parquet(spark, source.paths[0], options)
    if any(map(_FILE_URL.fullmatch, source.paths)):
        source = InputFile(*filter(None, local_paths))
    if detect_format(source, options) == "parquet":
        return read_local_parquet(spark, source, options)
    return read_csv(spark, source, options, needs)


def _local_path(path: str) -> Path | None:
    """Return the local path, or None for a URL that Spark resolves, such as `s3a://bucket/x`."""
    file_url = _FILE_URL.fullmatch(path)
    if file_url:
        as_written = Path(file_url[1])
        return as_written if as_written.exists() else Path(unquote(file_url[1]))
    if _URL.match(path) and not Path(path).exists():
        return None
    return Path(path)
