"""Between Spark's DataFrames and the batches that the encoder reads."""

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
from factorloom.spark._messages import Message, sent_from
from factorloom.spark._times import wall_clock, zone_of


@dataclass(frozen=True)
class FrameReader:
    """What messages call a DataFrame, and how its text is read. Unlike the DataFrame, it can be sent to a task."""

    name: str = "the DataFrame"
    options: ReadOptions = field(default_factory=ReadOptions)
    has_header: bool = True

    def table(self, cells: pl.DataFrame, part: str = "") -> Table:
        table = open_table(cells, self.options)
        table.name = self.name + part
        table.has_header = self.has_header
        return table

    def batches(self, records: Iterable[pa.RecordBatch], names: Sequence[str]) -> Iterator[Batch]:
        """Arrow's small batches, joined into ones of the usual size, with these names for their columns."""
        task = TaskContext.get()
        part = f", partition {task.partitionId()}" if task else ""
        done = 0
        for cells in _joined(record.rename_columns(names) for record in records):
            table = self.table(cells, part)
            yield Batch(
                cells, Origin(table.name, "row", range(done + 1, done + cells.height + 1)), table
            )
            done += cells.height


@dataclass(frozen=True)
class FrameSource:
    """A DataFrame whose columns are found by name as in any other table."""

    frame: DataFrame
    reader: FrameReader = field(default_factory=FrameReader)
    zones: Mapping[str, str] = field(
        default_factory=dict
    )  # of the timestamp columns, where they are known already

    @property
    def header(self) -> Table:
        """A table with these columns and no rows."""
        return self.reader.table(pl.DataFrame(schema=dict.fromkeys(self.frame.columns, pl.String)))

    def fields(self, names: Sequence[str]) -> list[types.StructField]:
        """Spark's own name and type for each of these columns."""
        header, columns = self.header, self.frame.columns
        spellings = dict(zip(header.columns, dict.fromkeys(columns), strict=True))
        found = [spellings[name] for name in header.require(names)]
        for name in found:
            if columns.count(name) > 1:
                raise InputError(
                    f"{header.name}: more than one column is named {name!r}; each needs its own name"
                )
        return [self.frame.schema[name] for name in found]

    def cells(self, names: Sequence[str]) -> list[Column]:
        """These columns, in types that the encoder reads. A timestamp becomes its zone's wall clock."""
        columns = []
        for found in self.fields(names):
            self._check_type(found)
            column = column_named(found.name)
            if isinstance(found.dataType, types.TimestampType):
                column = wall_clock(column, self.zone(found.name))
            columns.append(column)
        return numbered(columns)

    def zone(self, name: str) -> str:
        return self.zones.get(name) or zone_of(self.frame, name)

    def announce_zones(self, names: Sequence[str]) -> None:
        for found in self.fields(names):
            if isinstance(found.dataType, types.TimestampType):
                notice(
                    f"{self.reader.name}: column {found.name!r} is read on the clock of {self.zone(found.name)}"
                )

    def messages(
        self, names: Sequence[str], send: Callable[[Iterator[Batch]], Iterable[Message]]
    ) -> DataFrame:
        """What a function makes of each partition's batches of these columns."""
        reader = self.reader
        return sent_from(
            self.frame.select(*self.cells(names)),
            lambda records: send(reader.batches(records, names)),
        )

    def head(self, names: Sequence[str], rows: int) -> Iterator[Batch]:
        """The first rows of these columns, brought to the driver."""
        first = self.frame.select(*self.cells(names)).limit(rows).toArrow()
        return self.reader.batches(first.to_batches(), names)

    def _check_type(self, found: types.StructField) -> None:
        kind = found.dataType
        item = kind.elementType if isinstance(kind, types.ArrayType) else kind
        if not isinstance(item, types.AtomicType | types.NullType):
            raise InputError(
                f"{self.reader.name}: column {found.name!r} is of type {kind.simpleString()[:40]}; give raw text, "
                "numbers, dates or arrays of them, or leave the column out with ignore"
            )


def column_named(name: str) -> Column:
    """Unquoted, a name with a dot would be taken for a field of a struct."""
    return functions.col("`" + name.replace("`", "``") + "`")


def numbered(columns: Sequence[Column]) -> list[Column]:
    """The columns under plain names, since `mapInArrow` fails on some. `FrameReader.batches` restores their own."""
    return [column.alias(f"c{position}") for position, column in enumerate(columns)]


def partition_number() -> int:
    task = TaskContext.get()
    return task.partitionId() if task else 0


def _joined(records: Iterable[pa.RecordBatch]) -> Iterator[pl.DataFrame]:
    waiting, rows = [], 0
    for record in records:
        waiting.append(record)
        rows += record.num_rows
        if rows >= batch_rows(record.num_columns):
            yield pl.DataFrame(pa.Table.from_batches(waiting)).rechunk()
            waiting, rows = [], 0
    if rows:
        yield pl.DataFrame(pa.Table.from_batches(waiting)).rechunk()
