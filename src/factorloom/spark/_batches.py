"""Between Spark's DataFrames and the batches that the encoder reads."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import polars as pl
import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import Column, DataFrame, functions, types

from factorloom._tables import Batch, Origin, ReadOptions, Table, open_table
from factorloom._tables.table import batch_rows
from factorloom.errors import InputError
from factorloom.spark._times import wall_clock, zone_of


@dataclass(frozen=True)
class FrameReader:
    """What messages call a DataFrame, and how its text is read."""

    name: str = "the DataFrame"
    options: ReadOptions = ReadOptions()  # noqa: RUF009

    def table(self, cells: pl.DataFrame, part: str = "") -> Table:
        table = open_table(cells, self.options)
        table.name = self.name + part
        return table

    def header(self, frame: DataFrame) -> Table:
        """A table with no rows, in which names are found as in any other."""
        return self.table(pl.DataFrame(schema=dict.fromkeys(frame.columns, pl.String)))

    def cells(self, frame: DataFrame, names: Sequence[str]) -> list[Column]:
        """These columns, in types that the encoder reads. A timestamp becomes its zone's wall clock."""
        header, columns = self.header(frame), []
        for name, found in zip(names, header.require(names), strict=True):
            field = frame.schema[position := header.columns.index(found)]
            column = functions.col("`" + field.name.replace("`", "``") + "`")
            item = field.dataType.elementType if isinstance(field.dataType, types.ArrayType) else field.dataType
            if not isinstance(item, types.AtomicType | types.NullType):
                raise InputError(
                    f"{self.name}: column {name!r} is of type {field.dataType.simpleString()[:40]}; give raw text, "
                    "numbers, dates or arrays of them, or leave the column out with ignore"
                )
            if isinstance(field.dataType, types.TimestampType):
                column = wall_clock(column, zone_of(frame, position))
            columns.append(column.alias(name))
        return columns

    def batches(self, records: Iterable[pa.RecordBatch]) -> Iterator[Batch]:
        """On an executor: Arrow's small batches, joined into ones of the usual size."""
        task, done = TaskContext.get(), 0
        for cells in _joined(records):
            table = self.table(cells, f", partition {task.partitionId()}" if task else "")
            yield Batch(cells, Origin(table.name, "row", range(done + 1, done + cells.height + 1)), table)
            done += cells.height


def _joined(records: Iterable[pa.RecordBatch]) -> Iterator[pl.DataFrame]:
    waiting, rows = [], 0
    for record in records:
        waiting.append(record)
        if (rows := rows + record.num_rows) >= batch_rows(record.num_columns):
            yield pl.DataFrame(pa.Table.from_batches(waiting)).rechunk()
            waiting, rows = [], 0
    if rows:
        yield pl.DataFrame(pa.Table.from_batches(waiting)).rechunk()
