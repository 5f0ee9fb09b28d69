"""Several files as one table. Their columns are matched by name."""

import copy
import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from factorloom._runtime.inputs import InputFile
from factorloom._runtime.messages import showing
from factorloom._tables.options import ReadOptions
from factorloom._tables.table import Batch, Origin, Table, batch_rows, join_batches, name_key
from factorloom._tables.text import to_text
from factorloom.errors import InputError

_PART_SHIFT = 40  # A row's number holds its file's position above these bits.
_MOST_KEPT_OPEN = 64  # An open table holds a sample of its rows. Any others are opened in turn.
# Where the decimal mark is a point, these would be read as other numbers under a decimal comma.
_NUMBER_WITH_MARK = r"^\s*-?([0-9,]*\.[0-9]+|[0-9]{1,3}(,[0-9]{3})+)\s*$"


class _Part(NamedTuple):
    """What is remembered of one file. Its columns are under the names of the whole table."""

    file: InputFile
    unit: str
    dtypes: dict[str, pl.DataType]
    spellings: dict[str, str]  # The file's own name for each column.
    omits_empty_columns: bool
    n_files: int  # A folder of Parquet has several.


@dataclasses.dataclass(frozen=True, eq=False)
class _JoinedOrigin(Origin):
    parts: Sequence[_Part]

    def __call__(self, row: int) -> str:
        position, number = divmod(int(self.numbers[int(row)]), 1 << _PART_SHIFT)
        part = self.parts[position]
        return f"{part.file}, {part.unit} {number}"


class JoinedTable(Table):
    """It has every column of any file. To read one that some file lacks is an error."""

    def __init__(
        self,
        name: str,
        files: Sequence[InputFile],
        options: ReadOptions,
        open_file: Callable[[InputFile], Table],
    ) -> None:
        self._open_file = open_file
        self._parts: list[_Part] = []
        self._open_tables: list[Table] = []
        self._first_with_mark: dict[str, str] = {}
        self._names_by_key: dict[str, str] = {}
        self._first_with: dict[str, InputFile] = {}  # The first file that has each column.
        for file in files:
            self._add(file, open_file(file), options)
        super().__init__(name, list(self._first_with), options)
        self.has_header = self._open_tables[0].has_header

    @property
    def decimal(self) -> str:
        return self.options.decimal or next(iter(self._first_with_mark), ".")

    @property
    def n_files(self) -> int:
        return sum(part.n_files for part in self._parts)

    def tables(self) -> Iterator[Table]:
        """Yield the table of each file."""
        yield from self._open_tables
        for part in self._parts[len(self._open_tables) :]:
            with showing(False):  # Its notices were given when it was first opened.
                table = self._open_file(part.file)
            yield table

    def file_tables(self) -> Iterator[Table]:
        for table in self.tables():
            yield from table.file_tables()

    def only(self, is_kept: Sequence[bool]) -> Table:
        """It opens the files anew, since a folder among them may lose only some of its own."""
        flags = iter(is_kept)
        files = []
        kept_of_file = {}
        for part, table in zip(self._parts, self.tables(), strict=True):
            kept_of_file[part.file] = list(itertools.islice(flags, table.n_files))
            if any(kept_of_file[part.file]):
                files.append(part.file)

        def open_file(file: InputFile) -> Table:
            with showing(False):
                table = self._open_file(file)
            return table if all(kept_of_file[file]) else table.only(kept_of_file[file])

        table = copy.copy(self)  # It keeps what a subclass has added.
        JoinedTable.__init__(
            table, str(InputFile(*map(str, files))), files, self.options, open_file
        )
        return table

    def complete_columns(self) -> list[str]:
        return [column for column in self.columns if self._part_without(column) is None]

    def dtype(self, column: str) -> pl.DataType:
        """Integers of different sizes are widened. Any other mixture becomes text."""
        dtypes = {part.dtypes[column] for part in self._parts if column in part.dtypes}
        dtypes = dtypes - {pl.Null()} or dtypes
        if len(dtypes) == 1:
            return dtypes.pop()
        if all(dtype.is_signed_integer() for dtype in dtypes):
            return pl.Int64()
        return pl.String()

    def require_complete(self, columns: Sequence[str]) -> None:
        """Refuse a column that some file lacks."""
        for column in columns:
            lacking = self._part_without(column)
            if lacking is not None:
                having = self._first_with[column]
                raise InputError(
                    f"{lacking.file} has no column {column!r}, which {having} has; "
                    "give every file the same columns, or ignore this one"
                )

    def _add(self, file: InputFile, table: Table, options: ReadOptions) -> None:
        spellings = {}
        for column in table.columns:
            name = self._names_by_key.setdefault(name_key(column), column)
            is_twin = name != column and name in table.columns
            spellings[column if is_twin else name] = column
        for name in spellings:
            self._first_with.setdefault(name, file)
        dtypes = {name: table.dtype(column) for name, column in spellings.items()}
        self._parts.append(
            _Part(file, table.unit, dtypes, spellings, table.omits_empty_columns, table.n_files)
        )
        if len(self._open_tables) < _MOST_KEPT_OPEN:
            self._open_tables.append(table)
        if options.decimal is None:
            self._note_decimal_mark(table)

    def _note_decimal_mark(self, table: Table) -> None:
        """A file with no fractions at all goes with either mark."""
        marks = self._first_with_mark
        if table.decimal not in marks and (table.decimal == "," or _has_decimal_points(table)):
            marks[table.decimal] = table.name
        if len(marks) > 1:
            raise InputError(
                f"{marks['.']} has decimal points and {marks[',']} has decimal commas; "
                "save all the files alike"
            )

    def _part_without(self, column: str) -> _Part | None:
        lacking = (part for part in self._parts if column not in part.dtypes)
        return next((part for part in lacking if not part.omits_empty_columns), None)

    def _batches(self, columns: list[str]) -> Iterator[Batch]:
        """Small files share a batch, since much is inferred from the first batch alone."""
        waiting: list[Batch] = []
        n_rows = 0
        for batch in self._batches_of_files(columns):
            waiting.append(batch)
            n_rows += batch.cells.height
            if 2 * n_rows >= batch_rows(len(columns)):
                yield join_batches(waiting)
                waiting, n_rows = [], 0
        if waiting:
            yield join_batches(waiting)

    def _batches_of_files(self, columns: list[str]) -> Iterator[Batch]:
        self.require_complete(columns)
        dtypes = {column: self.dtype(column) for column in columns}
        for position, (part, table) in enumerate(zip(self._parts, self.tables(), strict=True)):
            wanted = [part.spellings[column] for column in columns if column in part.spellings]
            for batch in table.batches(wanted or table.columns[:1]):
                self.fraction_read = (position + (table.fraction_read or 0)) / len(self._parts)
                where = _JoinedOrigin(self.name, part.unit, _in_part(batch, position), self._parts)
                cells = _conformed(batch.cells, part, dtypes)
                yield dataclasses.replace(batch, cells=cells, where=where, table=self)


def _in_part(batch: Batch, position: int) -> range | np.ndarray:
    numbers = batch.where.numbers
    shift = position << _PART_SHIFT
    if isinstance(numbers, range):
        return range(numbers.start + shift, numbers.stop + shift)
    return numbers.astype(np.int64) + shift


def _conformed(cells: pl.DataFrame, part: _Part, dtypes: dict[str, pl.DataType]) -> pl.DataFrame:
    """Return one file's cells under the names and types of the whole table."""
    columns = []
    for name, dtype in dtypes.items():
        if name not in part.spellings:
            series = pl.repeat(None, cells.height, dtype=dtype, eager=True)
        else:
            series = cells.get_column(part.spellings[name])
        if series.dtype != dtype:
            series = to_text(series) if dtype == pl.String else series.cast(dtype)
        columns.append(series.alias(name))
    return pl.DataFrame(columns or None, height=cells.height)


def _has_decimal_points(table: Table) -> bool:
    if any(table.dtype(column).is_float() for column in table.columns):
        return True
    for batch in itertools.islice(table.batches(), 1):
        texts = [series for series in batch.cells if series.dtype == pl.String]
        return any(series.head(10_000).str.contains(_NUMBER_WITH_MARK).any() for series in texts)
    return False
