"""What every source of rows has in common."""

import abc
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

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

    name: str
    unit: str
    numbers: range | np.ndarray

    def __call__(self, row: int) -> str:
        return f"{self.name}, {self.unit} {self.numbers[int(row)]}"


@dataclass(frozen=True, eq=False)
class Batch:
    """Some rows of a table. `where(row)` gives a place for a message, such as `train.csv, line 17`."""

    cells: pl.DataFrame
    where: Origin
    table: "Table"

    @property
    def decimal(self) -> str:
        return self.table.decimal

    def filter(self, keep: np.ndarray) -> "Batch":
        """The rows for which `keep` is true."""
        where = Origin(self.where.name, self.where.unit, _as_array(self.where.numbers)[keep])
        return Batch(self.cells.filter(keep), where, self.table)

    def refuse(self, row: int, column: str, reason: str) -> InputError:
        """The error for one cell."""
        value = self.cells[column][int(row)]
        shown = "an empty cell" if value is None else repr(str(value)[:60])
        return InputError(f"{self.where(row)}: {shown} in column {column!r} {reason}")


class Table(abc.ABC):
    """Rows under named columns, which can be read any number of times."""

    _unit = "row"
    has_header = True  # False where the columns' names did not come from the source.

    def __init__(self, name: str, columns: Sequence[str], options: ReadOptions) -> None:
        self.name, self.options = name, options
        self.columns = [column.strip() or f"column {at + 1}" for at, column in enumerate(columns)]
        self.fraction_read: float | None = None
        check_width(len(self.columns), name)
        if repeated := [column for column, count in Counter(self.columns).items() if count > 1]:
            raise InputError(
                f"{name}: more than one column is named {repeated[0]!r}; each needs its own name"
            )
        if patterns := [
            column for column in self.columns if column.startswith("^") and column.endswith("$")
        ]:
            raise InputError(
                f"{name}: rename the column {patterns[0]!r}, which Polars would take for a pattern"
            )
        self._names = set(self.columns)

    @property
    def decimal(self) -> str:
        """The decimal mark of numbers held as text."""
        return self.options.decimal or "."

    def find(self, name: str) -> str | None:
        """The column of this name, or else the one that differs only in case, spaces or underscores."""
        if name in self._names:
            return name
        key = name_key(name)
        matches = [column for column in self.columns if name_key(column) == key]
        if len(matches) > 1:
            raise InputError(
                f"{self.name}: {name!r} could be any of the columns {_listed(matches)}"
            )
        return matches[0] if matches else None

    def require(self, names: Sequence[str]) -> list[str]:
        """This table's own spelling of each name."""
        found = [self.find(name) for name in names]
        if missing := [name for name, column in zip(names, found, strict=True) if column is None]:
            raise InputError(
                f"{self.name} has no column {_listed(missing)}; {self.describe_columns()}"
            )
        return [column for column in found if column is not None]

    def describe_columns(self) -> str:
        if not self.has_header:
            return f"it has no header, so its columns are {_listed(self.columns)}"
        return f"its columns are {_listed(self.columns)}" if self.columns else "it has no columns"

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[Batch]:
        """The rows in order, in bounded memory. No batch is empty."""
        self.fraction_read = 0.0
        for batch in self._batches(self._chosen(columns)):
            if batch.cells.height:
                yield batch
        self.fraction_read = 1.0

    def read(self, columns: Sequence[str] | None = None) -> Batch:
        """All the rows at once."""
        parts = list(self.batches(columns))
        if not parts:
            return self._batch(
                pl.DataFrame(schema=dict.fromkeys(self._chosen(columns), pl.String)), range(0)
            )
        return join_batches(parts)

    @abc.abstractmethod
    def _batches(self, columns: list[str]) -> Iterator[Batch]: ...

    def _chosen(self, columns: Sequence[str] | None) -> list[str]:
        return self.columns if columns is None else list(dict.fromkeys(self.require(columns)))

    def _batch(self, cells: pl.DataFrame, numbers: range | np.ndarray) -> Batch:
        return Batch(cells, Origin(self.name, self._unit, numbers), self)


def join_batches(parts: Sequence[Batch]) -> Batch:
    if len(parts) == 1:
        return parts[0]
    first, numbers = parts[0], np.concatenate([_as_array(part.where.numbers) for part in parts])
    return Batch(
        pl.concat(part.cells for part in parts),
        Origin(first.where.name, first.where.unit, numbers),
        first.table,
    )


def batch_rows(width: int) -> int:
    """How many rows of this many cells make a batch."""
    return max(1, min(_BATCH_ROWS, _BATCH_CELLS // max(width, 1)))


def pick(cells: pl.DataFrame, columns: Sequence[str]) -> pl.DataFrame:
    """These columns. Unlike `select`, it does not read a name such as `*` as a pattern."""
    return pl.DataFrame([cells.get_column(column) for column in columns], height=cells.height)


def check_width(width: int, name: str) -> None:
    if width > MAX_COLUMNS:
        raise InputError(f"{name} has {width:,} columns, and the limit is {MAX_COLUMNS:,}")


def name_key(name: str) -> str:
    """A column's name without its case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_\-\ufeff]+", "", unicodedata.normalize("NFKC", name)).casefold()


def _as_array(numbers: range | np.ndarray) -> np.ndarray:
    return np.arange(numbers.start, numbers.stop) if isinstance(numbers, range) else numbers


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(repr(name[:60]) for name in names[:_NAMES_SHOWN]) + more
