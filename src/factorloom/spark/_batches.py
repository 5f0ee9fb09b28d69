"""Reading Spark's DataFrames as the batches that the encoder takes."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl
import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import Column, DataFrame, functions, types

from factorloom._runtime.messages import notice
from factorloom._tables import Batch, Origin, ReadOptions, Table, open_table
from factorloom._tables.table import batch_rows
from factorloom.errors import InputError
from factorloom.spark._packets import Packet, map_rows
from factorloom.spark._times import wall_clock, zone_of


@dataclass(frozen=True)
class FrameReader:
    """A DataFrame's name in messages, and how to read its text. It can be sent to a task."""

    name: str = "the DataFrame"
    options: ReadOptions = field(default_factory=ReadOptions)
    has_header: bool = True

    def table(self, cells: pl.DataFrame, name_suffix: str = "") -> Table:
        table = open_table(cells, self.options)
        table.name = self.name + name_suffix
        table.has_header = self.has_header
        return table

    def batches(self, records: Iterable[pa.RecordBatch], names: Sequence[str]) -> Iterator[Batch]:
        """Join Arrow's small batches into ones of the usual size, with these column names."""
        task = TaskContext.get()
        name_suffix = f", partition {task.partitionId()}" if task else ""
        first_row = 1
        for cells in _rebatch(record.rename_columns(names) for record in records):
            table = self.table(cells, name_suffix)
            row_numbers = range(first_row, first_row + cells.height)
            yield Batch(cells, Origin(table.name, "row", row_numbers), table)
            first_row += cells.height


@dataclass(frozen=True)
class FrameSource:
    """A DataFrame whose columns are found by name, as in any other table."""

    frame: DataFrame
    reader: FrameReader = field(default_factory=FrameReader)
    # The time zones of those timestamp columns for which they are already known.
    zones: Mapping[str, str] = field(default_factory=dict)

    @property
    def header(self) -> Table:
        """A table with these columns and no rows."""
        return self.reader.table(pl.DataFrame(schema=dict.fromkeys(self.frame.columns, pl.String)))

    def fields(self, names: Sequence[str]) -> list[types.StructField]:
        """Return Spark's own name and type for each of these columns."""
        header = self.header
        columns = self.frame.columns
        spark_names = dict(zip(header.columns, dict.fromkeys(columns), strict=True))
        found = [spark_names[name] for name in header.require(names)]
        for name in found:
            if columns.count(name) > 1:
                raise InputError(
                    f"{header.name}: more than one column is named {name!r}; "
                    "each needs its own name"
                )
        return [self.frame.schema[name] for name in found]

    def cells(self, names: Sequence[str]) -> list[Column]:
        """Return these columns in types that the encoder reads. Timestamps become local times."""
        columns = []
        for spark_field in self.fields(names):
            self._check_type(spark_field)
            column = column_named(spark_field.name)
            if isinstance(spark_field.dataType, types.TimestampType):
                column = wall_clock(column, self.zone(spark_field.name))
            columns.append(column)
        return with_plain_names(columns)

    def zone(self, name: str) -> str:
        return self.zones.get(name) or zone_of(self.frame, name)

    def announce_zones(self, names: Sequence[str]) -> None:
        for spark_field in self.fields(names):
            if isinstance(spark_field.dataType, types.TimestampType):
                name = spark_field.name
                zone = self.zone(name)
                notice(f"{self.reader.name}: column {name!r} is read on the clock of {zone}")

    def map_batches(
        self, names: Sequence[str], function: Callable[[Iterator[Batch]], Iterable[Packet]]
    ) -> DataFrame:
        """Apply a function to each partition's batches of these columns, and return its packets."""
        reader = self.reader  # A task cannot take `self`, which holds a DataFrame.
        selected = self.frame.select(*self.cells(names))
        return map_rows(selected, lambda records: function(reader.batches(records, names)))

    def head(self, names: Sequence[str], rows: int) -> Iterator[Batch]:
        """Bring the first rows of these columns to the driver."""
        first = self.frame.select(*self.cells(names)).limit(rows).toArrow()
        return self.reader.batches(first.to_batches(), names)

    def _check_type(self, spark_field: types.StructField) -> None:
        data_type = spark_field.dataType
        item_type = data_type.elementType if isinstance(data_type, types.ArrayType) else data_type
        if not isinstance(item_type, types.AtomicType | types.NullType):
            raise InputError(
                f"{self.reader.name}: column {spark_field.name!r} is of type "
                f"{data_type.simpleString()[:40]}; give raw text, numbers, dates or arrays of "
                "them, or leave the column out with ignore"
            )


def column_named(name: str) -> Column:
    """Return a column by its exact name. Unless quoted, a dot would mean a field of a struct."""
    return functions.col("`" + name.replace("`", "``") + "`")


def with_plain_names(columns: Sequence[Column]) -> list[Column]:
    """Name the columns c0, c1..., because `mapInArrow` fails on some names.

    `FrameReader.batches` gives them their real names back.
    """
    return [column.alias(f"c{position}") for position, column in enumerate(columns)]


def partition_number() -> int:
    task = TaskContext.get()
    return task.partitionId() if task else 0


def _rebatch(records: Iterable[pa.RecordBatch]) -> Iterator[pl.DataFrame]:
    pending = []
    n_rows = 0
    for record in records:
        pending.append(record)
        n_rows += record.num_rows
        if n_rows >= batch_rows(record.num_columns):
            yield pl.DataFrame(pa.Table.from_batches(pending)).rechunk()
            pending = []
            n_rows = 0
    if n_rows:
        yield pl.DataFrame(pa.Table.from_batches(pending)).rechunk()
