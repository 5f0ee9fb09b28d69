"""CSV output that is safe to open in a spreadsheet."""

import contextlib
import sys
from collections.abc import Iterable
from typing import BinaryIO

import polars as pl

from factorloom._runtime.files import PathLike, atomic_write
from factorloom._runtime.messages import notice
from factorloom._tables.formulas import escape
from factorloom._tables.text import to_text


def write_csv(frames: Iterable[pl.DataFrame], path: PathLike | None, *, exact: bool = False) -> None:
    """Write the frames under one header, to `path` or to standard output.

    Unless `exact`, an apostrophe goes before each text that a spreadsheet would run as a formula.
    """
    escaped = 0
    with contextlib.nullcontext() if path is None else atomic_write(path) as file:
        for index, frame in enumerate(frames):
            parts = [[_writable(series) for series in frame]]
            if index == 0:
                parts.insert(0, [pl.Series([name]) for name in frame.columns])
            for columns in parts:
                safe = [(series, 0) if exact else escape(series) for series in columns]
                escaped += sum(count for _, count in safe)
                cells = pl.DataFrame([series.alias(str(at)) for at, (series, _) in enumerate(safe)])
                _put(cells.write_csv(include_header=False), file)
    if escaped:
        notice(
            f"Put ' before {escaped:,} cell(s) that a spreadsheet would run as a formula; `exact=True` turns this off"
        )


def _put(text: str, file: BinaryIO | None) -> None:
    if file is not None:
        file.write(text.encode())
    elif hasattr(sys.stdout, "buffer"):  # UTF-8 whatever the locale, as in a file.
        sys.stdout.flush()
        sys.stdout.buffer.write(text.encode())
        sys.stdout.buffer.flush()
    else:
        sys.stdout.write(text)


def _writable(series: pl.Series) -> pl.Series:
    if series.dtype in (pl.Categorical, pl.Enum):
        return series.cast(pl.String)
    return to_text(series) if series.dtype.is_nested() or series.dtype in (pl.Binary, pl.Duration) else series
