"""A command's CSV as a DataFrame. The executors run the local reader, so every cell is read as it is locally."""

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
from factorloom.spark._session import cores

_BYTES_FOR_A_TASK = 2**24
_MOST_TASKS_FOR_A_FILE = 16  # Each parses the whole file, so more would gain little.
_RECORD_ROWS = 10_000
_POINT_NUMBER = (
    r"^\s*-?[0-9]*\.[0-9]{1,2}\s*$"  # With three digits, the point might separate thousands.
)


class _Task(NamedTuple):
    """Some of a file's batches. A file cannot be cut at a byte, which might lie inside a quoted cell."""

    path: Path
    first: int
    step: int


def read_csv(
    spark: SparkSession, path: Path, options: ReadOptions, needs: Sequence[str]
) -> FrameSource:
    """A file, or a folder of parts whose columns are matched by name."""
    parts = _parts_of(path) if path.is_dir() else [path]
    first = _open(parts[0], options, needs)
    options = dataclasses.replace(options, decimal=_check_parts(first, parts[1:], options, needs))
    columns, tasks = first.columns, _tasks(parts, cores(spark))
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
    """The files of a folder, without hidden ones and markers such as `_SUCCESS`."""
    parts = []
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith(".") or (entry.name.startswith("_") and not entry.suffix):
            continue
        if entry.is_dir():
            raise InputError(
                f"{folder} holds the folder {entry.name!r}; put all CSV parts in one, or use Parquet"
            )
        if entry.stat().st_size:
            parts.append(entry)
    if not parts:
        raise InputError(f"{folder} is a folder with no Parquet or CSV files")
    return parts


def _open(path: Path, options: ReadOptions, needs: Sequence[str]) -> Table:
    found = detect_format(path, options)
    table = None if found in ("libffm", "libsvm") else open_table(path, options, needs=needs)
    if not isinstance(table, DelimitedTable):
        raise InputError(
            Message(
                "{path} is {found}, and `spark` reads Parquet or CSV; convert it, or fit "
                "without `spark`",
                path=path,
                found=found,
            )
        )
    return table


def _check_parts(
    first: Table, others: Sequence[Path], options: ReadOptions, needs: Sequence[str]
) -> str:
    """Refuse parts that are not of one table, and give the table's decimal mark."""
    by_decimal = {first.decimal: [first.name]}
    with showing(False):  # The notices of the first part are enough.
        for path in others:
            part = _open(path, options, needs)
            part.require(first.columns)
            first.require(part.columns)
            by_decimal.setdefault(part.decimal, []).append(part.name)
        if len(by_decimal) == 1:
            return first.decimal
        for name in by_decimal[
            "."
        ]:  # A part with no fractions shows no mark, and counts as one with points.
            if _has_decimal_points(_open(Path(name), options, needs)):
                raise InputError(
                    f"{name} has decimal points and {by_decimal[','][0]} has decimal commas; save all parts alike"
                )
    return ","


def _has_decimal_points(table: Table) -> bool:
    for batch in itertools.islice(table.batches(), 1):
        return any(batch.cells.select(pl.all().str.contains(_POINT_NUMBER).any()).row(0))
    return False


def _tasks(parts: Sequence[Path], n_cores: int) -> list[_Task]:
    """One task for each file, or several for a large one while cores are to spare."""
    most = min(n_cores // len(parts), _MOST_TASKS_FOR_A_FILE)
    tasks = []
    for part in parts:
        step = max(1, min(most, part.stat().st_size // _BYTES_FOR_A_TASK))
        tasks += [_Task(part.absolute(), first, step) for first in range(step)]
    return tasks
