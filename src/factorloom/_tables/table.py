"""The interface that every source of rows has: a `Table`, which is read in `Batch`es."""

import abc
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from factorloom._tables.options import MAX_COLUMNS, ReadOptions
from factorloom.errors import InputError

_BATCH_ROWS = 100_000
_BATCH_CELLS = 4_000_000
_NAMES_SHOWN = 30


@dataclass(frozen=True, eq=False)
class Origin:
    """Where each row of a batch came from. It holds no cells, so it is cheap to keep."""

    name: str  # The source's name.
    unit: str  # What `numbers` counts, such as lines.
    numbers: range | np.ndarray

    def __call__(self, row: int) -> str:
        """Return a row's location for a message, such as `train.csv, line 17`."""
        return f"{self.name}, {self.unit} {self.numbers[int(row)]}"

    def take(self, rows: np.ndarray) -> Self:
        """Return the origin of the rows at these positions."""
        numbers = self.numbers
        taken = rows + numbers.start if isinstance(numbers, range) else numbers[rows]
        return replace(self, numbers=taken)


@dataclass(frozen=True, eq=False)
class Batch:
    """Some rows of a table. `where(row)` gives a row's location in the source."""

    cells: pl.DataFrame
    where: Origin
    table: "Table"

    @property
    def decimal(self) -> str:
        return self.table.decimal

    def filter(self, keep: np.ndarray) -> "Batch":
        """Return the rows for which `keep` is true."""
        return Batch(self.cells.filter(keep), self.where.take(np.flatnonzero(keep)), self.table)

    def refuse(self, row: int, column: str, reason: str) -> InputError:
        """Return the error to raise for one cell. `reason` goes on from "'x' in column 'y'"."""
        value = self.cells[column][int(row)]
        shown = "an empty cell" if value is None else repr(str(value)[:60])
        return InputError(f"{self.where(row)}: {shown} in column {column!r} " + reason)


class Table(abc.ABC):
    """Rows under named columns, which can be read any number of times.

    A subclass implements `_batches`, and keeps `fraction_read` up to date for progress bars.
    """

    unit = "row"  # What the locations in messages count.
    has_header = True  # False if the columns' names did not come from the source.
    omits_empty_columns = False  # True if a column with no values leaves no trace, as in JSON.

    def __init__(self, name: str, columns: Sequence[str], options: ReadOptions) -> None:
        self.name = name
        self.options = options
        self.columns = [
            column.strip() or f"column {number}" for number, column in enumerate(columns, 1)
        ]
        self.fraction_read: float | None = None
        _check_column_names(self.columns, name)
        self._column_set = set(self.columns)

    @property
    def decimal(self) -> str:
        """The decimal mark of numbers that are held as text."""
        return self.options.decimal or "."

    def dtype(self, column: str) -> pl.DataType:
        """Return the type of a column of a file, without reading it."""
        return pl.String()

    @property
    def n_files(self) -> int:
        return 1

    def file_tables(self) -> Iterator["Table"]:
        """Yield the table of each single file."""
        yield self

    def only(self, is_kept: Sequence[bool]) -> "Table":
        """Return the table of some of the `file_tables`, at least one."""
        return self

    def complete_columns(self) -> list[str]:
        """Return the columns that can be read. Of several files, some may lack others."""
        return self.columns

    def find(self, name: str) -> str | None:
        """Return the column of this name, or else the one that has the same `name_key`."""
        if name in self._column_set:
            return name
        key = name_key(name)
        matches = [column for column in self.columns if name_key(column) == key]
        if len(matches) > 1:
            listed = _list_names(matches)
            raise InputError(f"{self.name}: {name!r} could be any of the columns {listed}")
        return matches[0] if matches else None

    def require(self, names: Sequence[str]) -> list[str]:
        """Return this table's spelling of each name, or raise an error that lists those missing."""
        found = []
        missing = []
        for name in names:
            column = self.find(name)
            if column is None:
                missing.append(name)
            else:
                found.append(column)
        if missing:
            listed = _list_names(missing)
            raise InputError(f"{self.name} has no column {listed}; {self.describe_columns()}")
        return found

    def describe_columns(self) -> str:
        """Return a clause for a message, such as "its columns are 'a', 'b'"."""
        if not self.has_header:
            return f"it has no header, so its columns are {_list_names(self.columns)}"
        if not self.columns:
            return "it has no columns"
        return f"its columns are {_list_names(self.columns)}"

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[Batch]:
        """Yield the rows in order, in bounded memory. No batch is empty."""
        self.fraction_read = 0.0
        for batch in self._batches(self._resolve_columns(columns)):
            if batch.cells.height:
                yield batch
        self.fraction_read = 1.0

    def read(self, columns: Sequence[str] | None = None) -> Batch:
        """Return all the rows at once."""
        batches = list(self.batches(columns))
        if batches:
            return join_batches(batches)
        schema = dict.fromkeys(self._resolve_columns(columns), pl.String)
        return self._batch(pl.DataFrame(schema=schema), range(0))

    @abc.abstractmethod
    def _batches(self, columns: list[str]) -> Iterator[Batch]:
        """Yield the rows of these columns, which exist and are distinct."""

    def _resolve_columns(self, columns: Sequence[str] | None) -> list[str]:
        if columns is None:
            return self.columns
        return list(dict.fromkeys(self.require(columns)))

    def _batch(self, cells: pl.DataFrame, numbers: range | np.ndarray) -> Batch:
        return Batch(cells, Origin(self.name, self.unit, numbers), self)


def join_batches(batches: Sequence[Batch]) -> Batch:
    """Return batches of one table as a single batch."""
    first = batches[0]
    if len(batches) == 1:
        return first
    cells = pl.concat(batch.cells for batch in batches)
    numbers = np.concatenate([_as_array(batch.where.numbers) for batch in batches])
    return Batch(cells, replace(first.where, numbers=numbers), first.table)


def batch_rows(width: int) -> int:
    """Return how many rows of this width make a batch."""
    return max(1, min(_BATCH_ROWS, _BATCH_CELLS // max(width, 1)))


def select_columns(cells: pl.DataFrame, columns: Sequence[str]) -> pl.DataFrame:
    """Like `DataFrame.select`, but a name such as `*` is not taken for a pattern."""
    return pl.DataFrame([cells.get_column(column) for column in columns], height=cells.height)


def check_width(width: int, source: str) -> None:
    if width > MAX_COLUMNS:
        raise InputError(f"{source} has {width:,} columns, and the limit is {MAX_COLUMNS:,}")


def name_key(name: str) -> str:
    """Return a column's name in lower case, without spaces, hyphens and underscores."""
    return re.sub(r"[\s_\-\ufeff]+", "", unicodedata.normalize("NFKC", name)).casefold()


def name_words(name: str) -> list[str]:
    """Return the words of a name such as `created_at` or `dateTaken`, in lower case."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def _check_column_names(columns: list[str], source: str) -> None:
    check_width(len(columns), source)
    for column, count in Counter(columns).items():
        if count > 1:
            raise InputError(
                f"{source}: more than one column is named {column!r}; each needs its own name"
            )
        if column.startswith("^") and column.endswith("$"):
            raise InputError(
                f"{source}: rename the column {column!r}, which Polars would take for a pattern"
            )


def _as_array(numbers: range | np.ndarray) -> np.ndarray:
    return np.arange(numbers.start, numbers.stop) if isinstance(numbers, range) else numbers


def _list_names(names: Sequence[str]) -> str:
    listed = ", ".join(repr(name[:60]) for name in names[:_NAMES_SHOWN])
    if len(names) > _NAMES_SHOWN:
        listed += f" and {len(names) - _NAMES_SHOWN:,} more"
    return listed
