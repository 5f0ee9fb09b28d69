"""Tables that are already in memory, whose columns have types of their own."""

import contextlib
import itertools
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

import numpy as np
import polars as pl

from factorloom._tables.options import ReadOptions
from factorloom._tables.table import Batch, Table, batch_rows
from factorloom._tables.text import FEW_CELLS, text_of
from factorloom.errors import InputError

_CONVERSION_ERRORS = (
    NotImplementedError,
    OverflowError,
    TypeError,
    ValueError,
    pl.exceptions.PolarsError,
)
_MAX_EXACT_FLOAT = 2**53


class MemoryTable(Table):
    """A pandas, Polars or Arrow table, a 2-D array, a dict of columns or a list of dicts.

    Messages count its rows from 0. A column is converted to Polars when it is first read.
    """

    def __init__(self, source: Any, options: ReadOptions) -> None:
        named_columns = _columns_of(source)
        super().__init__("the table", [str(name) for name, _ in named_columns], options)
        columns = [values for _, values in named_columns]
        self._values = dict(zip(self.columns, columns, strict=True))
        if not isinstance(source, pl.DataFrame):
            for name, values in self._values.items():
                _check_is_column(name, values)

        lengths = {len(values) for values in columns}
        if len(lengths) > 1:
            raise InputError(
                f"the table's columns differ in length: from {min(lengths):,} to {max(lengths):,}"
            )
        # A list of empty dicts has rows, although it has no columns.
        height_without_columns = len(source) if isinstance(source, list) else 0
        self.height = max(lengths, default=height_without_columns)

    def read(self, columns: Sequence[str] | None = None) -> Batch:
        names = self._resolve_columns(columns)
        for name in names:
            series = _as_series(self._values[name])
            self._values[name] = series if series.name == name else series.alias(name)
        cells = pl.DataFrame([self._values[name] for name in names], height=self.height)
        return self._batch(cells, range(self.height))

    def _batches(self, columns: list[str]) -> Iterator[Batch]:
        all_cells = self.read(columns).cells
        size = batch_rows(len(columns))
        for start in range(0, self.height, size):
            stop = min(start + size, self.height)
            self.fraction_read = stop / self.height
            cells = all_cells if size >= self.height else all_cells.slice(start, size)
            yield self._batch(cells, range(start, stop))


def _check_is_column(name: str, values: Any) -> None:
    is_sequence = hasattr(values, "__len__") and not isinstance(values, str | bytes)
    if not is_sequence or getattr(values, "ndim", 1) != 1:
        raise InputError(f"column {name!r} must be a list of values, one for each row")


def _is_pandas(value: Any, class_name: str) -> bool:
    """Whether a value is of this pandas class. It does not import pandas."""
    return "pandas" in sys.modules and isinstance(value, getattr(sys.modules["pandas"], class_name))


def _columns_of(source: Any) -> list[tuple[Any, Any]]:
    """Return the name and the values of each column."""
    if isinstance(source, pl.LazyFrame):
        source = source.collect()
    if isinstance(source, pl.DataFrame):
        return [(series.name, series) for series in source]
    if isinstance(source, Mapping) or _is_pandas(source, "DataFrame"):
        return list(source.items())
    is_sequence = isinstance(source, list | tuple)
    if is_sequence and all(isinstance(row, Mapping) for row in source):
        return _columns_of_records(source)
    if hasattr(source, "__arrow_c_stream__") and hasattr(source, "schema"):
        return _columns_of(pl.DataFrame(source))

    array = np.asarray(source, dtype=object if is_sequence else None)
    if array.dtype.names:
        return [(name, array[name]) for name in array.dtype.names]
    if array.ndim != 2:
        raise InputError(
            "expected a path, a data frame, a 2-D array, a dict of columns or a list of dicts, "
            f"not a {array.ndim}-D {type(source).__name__}"
        )
    return [(f"x{index}", array[:, index]) for index in range(array.shape[1])]


def _columns_of_records(rows: Sequence[Mapping[Any, Any]]) -> list[tuple[Any, Any]]:
    columns = []
    for name in dict.fromkeys(itertools.chain.from_iterable(rows)):
        values = [row.get(name) for row in rows]
        columns.append((name, values))
    return columns


def _as_series(values: Any) -> pl.Series:
    """Return a column with its own type, or as text if Polars has no type that fits it."""
    if isinstance(values, pl.Series):
        return values
    with contextlib.suppress(*_CONVERSION_ERRORS):
        if _is_pandas(values, "Series"):
            series = _from_pandas(values)
        elif isinstance(values, np.ndarray):
            series = _from_numpy(values)
        else:
            series = _from_list(list(values))
        if series.dtype != pl.Object:
            return series
    return _as_text(values)


def _as_text(values: Any) -> pl.Series:
    return pl.Series([text_of(value) for value in values], dtype=pl.String)


def _from_pandas(values: Any) -> pl.Series:
    if len(values) <= FEW_CELLS:
        series = _from_small_pandas(values)
        if series is not None:
            return series
    is_unknown_to_polars = re.search(r"interval\[|period\[", repr(values.dtype))
    if is_unknown_to_polars:
        return _from_list(list(values))
    return pl.Series(pl.from_pandas(values.rename("")))


def _from_small_pandas(values: Any) -> pl.Series | None:
    """Convert plain numbers or texts, without the fixed cost of going through Arrow."""
    if not isinstance(values.dtype, np.dtype):
        return None
    if values.dtype in (np.float64, np.int64):
        return pl.Series(values.to_numpy(), nan_to_null=True)
    if values.dtype == object:
        missing = np.nan
        cells = [None if cell is missing else cell for cell in values.tolist()]
        if set(map(type, cells)) <= {str, type(None)}:
            return pl.Series(cells, dtype=pl.String)
    return None


def _from_numpy(values: np.ndarray) -> pl.Series:
    if values.dtype.kind in "biuf":
        return pl.Series(values)
    if values.dtype.kind == "M":
        return pl.Series(values.astype("datetime64[us]"))
    return _from_list(values.tolist())


def _from_list(values: list[Any]) -> pl.Series:
    types = set(map(type, values)) - {type(None)}
    if len(types) == 1 and types <= {str, int, float, bool}:
        return pl.Series(values)
    if types == {int, float} and _integers_fit_floats(values):
        return pl.Series(values, dtype=pl.Float64)
    if types and types <= {list, tuple}:
        lists = [None if items is None else list(map(text_of, items)) for items in values]
        return pl.Series(lists, dtype=pl.List(pl.String))
    if types == {datetime} and _share_one_named_zone(values):
        return pl.Series(values)
    return _as_text(values)


def _integers_fit_floats(values: list[Any]) -> bool:
    return all(abs(value) < _MAX_EXACT_FLOAT for value in values if type(value) is int)


def _share_one_named_zone(times: list[datetime | None]) -> bool:
    zones = {time.tzinfo for time in times if time}
    return len(zones) == 1 and hasattr(zones.pop(), "key")  # Only a `ZoneInfo` has a key.
