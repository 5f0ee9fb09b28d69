"""Reading the command's CSV files as a DataFrame.

The executors run the local reader, so every cell is read just as it would be without Spark.
"""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl
import pyarrow as pa
from pyspark.sql import SparkSession, types

from factorloom._runtime.messages import showing
from factorloom._runtime.wording import Message
from factorloom._tables import ReadOptions, Table, detect_format, open_table
from factorloom._tables.delimited import DelimitedTable
from factorloom.errors import InputError
from factorloom.spark._batches import FrameReader, FrameSource
from factorloom.spark._session import count_cores

_BYTES_PER_TASK = 2**24
_MAX_TASKS_PER_FILE = 16  # Each task parses the whole file, so more would gain little.
_RECORD_ROWS = 10_000
# With three digits after it, the point might be separating thousands.
_NUMBER_WITH_POINT = r"^\s*-?[0-9]*\.[0-9]{1,2}\s*$"


class _ReadTask(NamedTuple):
    """Every `step`-th batch of a file. A byte range would not do: it might split a quoted cell."""

    path: Path
    first: int
    step: int


def read_csv(
    spark: SparkSession, path: Path, options: ReadOptions, needs: Sequence[str]
) -> FrameSource:
    """Read a file, or a folder of parts whose columns are matched by name."""
    parts = _parts_of(path) if path.is_dir() else [path]
    first = _open(parts[0], options, needs)
    options = dataclasses.replace(options, decimal=_check_parts(first, parts[1:], options, needs))
    columns = first.columns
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
    return FrameSource(frame, FrameReader(str(path), options, first.has_header))


def _parts_of(folder: Path) -> list[Path]:
    """Return the files of a folder, without hidden ones and markers such as `_SUCCESS`."""
    parts = []
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith(".") or (entry.name.startswith("_") and not entry.suffix):
            continue
        if entry.is_dir():
            raise InputError(
                f"{folder} holds the folder {entry.name!r}; "
                "put all CSV parts in one, or use Parquet"
            )
        if entry.stat().st_size:
            parts.append(entry)
    if not parts:
        raise InputError(f"{folder} is a folder with no Parquet or CSV files")
    return parts


def _open(path: Path, options: ReadOptions, needs: Sequence[str]) -> Table:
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


def _check_parts(
    first: Table, others: Sequence[Path], options: ReadOptions, needs: Sequence[str]
) -> str:
    """Check that the parts belong to one table, and return that table's decimal mark."""
    names_by_mark = {first.decimal: [first.name]}
    with showing(False):  # The notices of the first part are enough.
        for path in others:
            part = _open(path, options, needs)
            part.require(first.columns)
            first.require(part.columns)
            names_by_mark.setdefault(part.decimal, []).append(part.name)
        if len(names_by_mark) == 1:
            return first.decimal
        # A part with no fractions at all is also listed under the point. It is no conflict.
        for name in names_by_mark["."]:
            if _has_decimal_points(_open(Path(name), options, needs)):
                raise InputError(
                    f"{name} has decimal points and {names_by_mark[','][0]} has decimal commas; "
                    "save all parts alike"
                )
    return ","


def _has_decimal_points(table: Table) -> bool:
    for batch in itertools.islice(table.batches(), 1):
        return any(batch.cells.select(pl.all().str.contains(_NUMBER_WITH_POINT).any()).row(0))
    return False


def _plan_tasks(parts: Sequence[Path], n_cores: int) -> list[_ReadTask]:
    """Return one task for each file, or several for a large file if there are cores to spare."""
    max_tasks = min(n_cores // len(parts), _MAX_TASKS_PER_FILE)
    tasks = []
    for part in parts:
        n_tasks = max(1, min(max_tasks, part.stat().st_size // _BYTES_PER_TASK))
        tasks += [_ReadTask(part.absolute(), first, n_tasks) for first in range(n_tasks)]
    return tasks
