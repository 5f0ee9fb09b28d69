"""Reading the command's CSV files as a DataFrame.

The executors run the local reader, so every cell is read just as it would be without Spark.
"""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
from pyspark.sql import SparkSession, types

from factorloom._runtime.files import PathLike
from factorloom._runtime.inputs import InputFile
from factorloom._runtime.wording import Message
from factorloom._tables import ReadOptions, Table, detect_format, open_table
from factorloom._tables.delimited import DelimitedTable
from factorloom._tables.detection import files_with_rows
from factorloom._tables.joined import JoinedTable
from factorloom.errors import InputError
from factorloom.spark._batches import FrameReader, FrameSource
from factorloom.spark._session import count_cores

_BYTES_PER_TASK = 2**24
_MAX_TASKS_PER_FILE = 16  # Each task parses the whole file, so more would gain little.
_RECORD_ROWS = 10_000


class _ReadTask(NamedTuple):
    """Every `step`-th batch of a file. A byte range would not do: it might split a quoted cell."""

    path: Path
    first: int
    step: int


def read_csv(
    spark: SparkSession, path: InputFile, options: ReadOptions, needs: Sequence[str]
) -> FrameSource:
    """Read one or more files, whose columns are matched by name."""
    files = files_with_rows(path)
    whole = JoinedTable(str(path), files, options, lambda file: _open(file, options, needs))
    whole.require_complete(whole.columns)
    options = dataclasses.replace(options, decimal=whole.decimal)
    columns = whole.columns
    parts = [Path(file) for file in files]
    tasks = _plan_tasks(parts, count_cores(spark))
    arrow_schema = pa.schema(dict.fromkeys(columns, pa.string()))

    def read(numbers: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for number in pa.Table.from_batches(list(numbers))["id"].to_pylist():
            task = tasks[number]
            batches = _open(task.path, options, needs).batches(columns)
            for batch in itertools.islice(batches, task.first, None, task.step):
                cells = batch.cells.to_arrow().rename_columns(columns)
                yield from cells.cast(arrow_schema).to_batches(_RECORD_ROWS)

    schema = types.StructType([types.StructField(name, types.StringType()) for name in columns])
    frame = spark.range(len(tasks), numPartitions=len(tasks)).mapInArrow(read, schema)
    return FrameSource(frame, FrameReader(str(path), options, whole.has_header))


def _open(path: PathLike, options: ReadOptions, needs: Sequence[str]) -> Table:
    file_format = detect_format(path, options)
    if file_format not in ("libffm", "libsvm"):
        table = open_table(path, options, needs=needs)
        if isinstance(table, DelimitedTable):
            return table
    raise InputError(
        Message(
            "{path} is {file_format}, and `spark` reads Parquet or CSV; "
            "convert it, or fit without `spark`",
            path=path,
            file_format=file_format,
        )
    )


def _plan_tasks(parts: Sequence[Path], n_cores: int) -> list[_ReadTask]:
    """Return one task for each file, or several for a large file if there are cores to spare."""
    max_tasks = min(n_cores // len(parts), _MAX_TASKS_PER_FILE)
    tasks = []
    for part in parts:
        n_tasks = max(1, min(max_tasks, part.stat().st_size // _BYTES_PER_TASK))
        tasks += [_ReadTask(part.absolute(), first, n_tasks) for first in range(n_tasks)]
    return tasks
