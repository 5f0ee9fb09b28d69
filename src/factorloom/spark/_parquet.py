"""Reading the command's Parquet as a DataFrame, from the same files that a local fit would read."""

import os
import re
from pathlib import Path

import polars as pl
from pyspark.sql import DataFrame, SparkSession

from factorloom._runtime.folders import data_files
from factorloom._runtime.inputs import InputFile
from factorloom._tables import ReadOptions
from factorloom._tables.detection import files_with_rows
from factorloom._tables.parquet import ParquetTable
from factorloom.errors import InputError
from factorloom.spark._batches import FrameReader, FrameSource

_GUESS_TYPES = "spark.sql.sources.partitionColumnTypeInference.enabled"
_GLOB_MARK = re.compile(r"[*?\[\]{}\\]")


def read_remote_parquet(spark: SparkSession, url: str, options: ReadOptions) -> FrameSource:
    _check_name(url, url.rpartition("/")[2])
    return FrameSource(_read(spark, [url]), FrameReader(url, options))


def read_local_parquet(spark: SparkSession, path: InputFile, options: ReadOptions) -> FrameSource:
    """Read files or folders. Each part is listed, as Spark would skip plain subfolders."""
    sources = [Path(file).absolute() for file in files_with_rows(path)]
    parts = []
    for source in sources:
        ParquetTable(source, options)  # It refuses a damaged part by name.
        parts += data_files(source) if source.is_dir() else [source]
    schema = _schema_of(parts[0])
    for part in parts:
        _check_name(str(part), part.name)
        _check_columns(part, parts[0], set(schema))
    urls = ["file://" + _GLOB_MARK.sub(r"\\\g<0>", str(part.absolute())) for part in parts]
    has_folders = any(source.is_dir() for source in sources)
    frame = _read(spark, urls, f"file://{os.path.commonpath(sources)}" if has_folders else None)
    zones = {
        name: dtype.time_zone or "UTC"
        for name, dtype in schema.items()
        if isinstance(dtype, pl.Datetime)
    }
    return FrameSource(frame, FrameReader(str(path), options), zones)


def _check_name(path: str, name: str) -> None:
    if name.startswith(("_", ".")) or ":" in name:
        raise InputError(
            f"{path}: Spark skips a file whose name starts with _ or . or holds a colon; rename it"
        )


def _check_columns(part: Path, first: Path, columns: set[str]) -> None:
    """Refuse a part with other columns. Spark would silently drop them, or fill in nulls."""
    differing = columns.symmetric_difference(_schema_of(part))
    if differing:
        raise InputError(
            f"only one of {first} and {part} has a column {min(differing)!r}; "
            "all parts need the same"
        )


def _schema_of(part: Path) -> pl.Schema:
    return pl.scan_parquet(part, glob=False, hive_partitioning=False).collect_schema()


def _read(spark: SparkSession, urls: list[str], folder: str | None = None) -> DataFrame:
    """Read files. A subfolder of `folder`, such as `zip=00123`, gives a column of text."""
    reader = spark.read.option("parquet.page.verify-checksum.enabled", True)
    if folder:
        reader = reader.option("basePath", folder)
    before = spark.conf.get(_GUESS_TYPES)
    spark.conf.set(_GUESS_TYPES, False)
    try:
        schema = reader.parquet(*urls).schema
    finally:
        spark.conf.set(_GUESS_TYPES, str(before))
    # Without the schema, Spark Connect would guess the types again for each job.
    return reader.schema(schema).parquet(*urls)
