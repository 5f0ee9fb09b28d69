"""Tables that are already in memory, whose columns have types of their own."""

import contextlib
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

import numpy as np
import polars as pl

from factorloom._tables.options import ReadOptions
from factorloom._tables.parquet import ParquetTable, parquet_parts  # noqa: F401
from factorloom._tables.table import Batch, Table, batch_rows
from factorloom._tables.text import FEW_CELLS, text_of
from factorloom.errors import InputError


class MemoryTable(Table):
    """A pandas, Polars or Arrow table, a 2-D array, a dict of columns or a list of dicts. Rows count from 0."""

    def __init__(self, source: Any, options: ReadOptions) -> None:
        columns = _columns_of(source)
        super().__init__("the table", [str(name) for name, _ in columns], options)
        self._values = {
            name: values for name, (_, values) in zip(self.columns, columns, strict=True)
        }
        for name, values in () if isinstance(source, pl.DataFrame) else self._values.items():
            if (
                isinstance(values, str | bytes)
                or not hasattr(values, "__len__")
                or getattr(values, "ndim", 1) != 1
            ):
                raise InputError(f"column {name!r} must be a list of values, one for each row")
        lengths = {len(values) for values in self._values.values()}
        if len(lengths) > 1:
            raise InputError(
                f"the table's columns differ in length: from {min(lengths):,} to {max(lengths):,}"
            )
        self.height = max(lengths, default=len(source) if isinstance(source, list) else 0)

    def read(self, columns: Sequence[str] | None = None) -> Batch:
        chosen = self._chosen(columns)
        for name in chosen:
            series = _as_series(self._values[name])
            self._values[name] = series if series.name == name else series.alias(name)
        cells = pl.DataFrame([self._values[name] for name in chosen], height=self.height)
        return self._batch(cells, range(self.height))

    def _batches(self, columns: list[str]) -> Iterator[Batch]:
        cells, step = self.read(columns).cells, batch_rows(len(columns))
        for start in range(0, self.height, step):
            stop = min(start + step, self.height)
            self.fraction_read = stop / self.height
            yield self._batch(
                cells if step >= self.height else cells.slice(start, step), range(start, stop)
            )


def _is_pandas(value: Any, kind: str) -> bool:
    return "pandas" in sys.modules and isinstance(value, getattr(sys.modules["pandas"], kind))


def _columns_of(source: Any) -> list[tuple[Any, Any]]:
    if isinstance(source, pl.LazyFrame):
        source = source.collect()
    if isinstance(source, pl.DataFrame):
        return [(series.name, series) for series in source]
    if isinstance(source, Mapping) or _is_pandas(source, "DataFrame"):
        return list(source.items())
    if isinstance(source, list | tuple) and all(isinstance(row, Mapping) for row in source):
        names = dict.fromkeys(name for row in source for name in row)
        return [(name, [row.get(name) for row in source]) for name in names]
    if hasattr(source, "__arrow_c_stream__") and hasattr(source, "schema"):
        return _columns_of(pl.DataFrame(source))
    array = np.asarray(source, dtype=object if isinstance(source, list | tuple) else None)
    if array.dtype.names:
        return [(name, array[name]) for name in array.dtype.names]
    if array.ndim != 2:
        raise InputError(
            f"expected a path, a data frame, a 2-D array, a dict of columns or a list of dicts, "
            f"not a {array.ndim}-D {type(source).__name__}"
        )
    return [(f"x{at}", array[:, at]) for at in range(array.shape[1])]


def _as_series(values: Any) -> pl.Series:
    """A column with its own type, or as text if its values are of mixed types."""
    if isinstance(values, pl.Series):
        return values
    with contextlib.suppress(
        TypeError, ValueError, OverflowError, NotImplementedError, pl.exceptions.PolarsError
    ):
        if (
            _is_pandas(values, "Series")
            and len(values) <= FEW_CELLS
            and (plain := _plain_pandas(values)) is not None
        ):
            series = plain
        elif _is_pandas(values, "Series") and not re.search(
            r"interval\[|period\[", repr(values.dtype)
        ):
            series = pl.Series(pl.from_pandas(values.rename("")))
        elif isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
            series = pl.Series(values)
        elif isinstance(values, np.ndarray) and values.dtype.kind == "M":
            series = pl.Series(values.astype("datetime64[us]"))
        else:
            series = _plain_series(
                values.tolist() if isinstance(values, np.ndarray) else list(values)
            )
        if series.dtype != pl.Object:
            return series
    return pl.Series([text_of(value) for value in values], dtype=pl.String)


def _plain_pandas(values: Any) -> pl.Series | None:
    """Numbers or texts, without the fixed cost of a conversion through Arrow."""
    if not isinstance(values.dtype, np.dtype):
        return None
    if values.dtype in (np.float64, np.int64):
        return pl.Series(values.to_numpy(), nan_to_null=True)
    if values.dtype == object:
        gap = np.nan
        cells = [None if cell is gap else cell for cell in values.tolist()]
        if set(map(type, cells)) <= {str, type(None)}:
            return pl.Series(cells, dtype=pl.String)
    return None


def _plain_series(values: list[Any]) -> pl.Series:
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {int, float} and all(abs(value) < 2**53 for value in values if type(value) is int):
        return pl.Series(values, dtype=pl.Float64)
    if kinds and kinds <= {list, tuple}:
        lists = [None if value is None else [text_of(item) for item in value] for value in values]
        return pl.Series(lists, dtype=pl.List(pl.String))
    zones = {value.tzinfo for value in values if value} if kinds == {datetime} else set()
    if (len(kinds) == 1 and kinds <= {str, int, float, bool}) or (
        len(zones) == 1 and hasattr(zones.pop(), "key")
    ):
        return pl.Series(values)
    return pl.Series([text_of(value) for value in values], dtype=pl.String)
