"""Writing rows, in the format that the file's name says. CSV output is safe to open in a spreadsheet."""

import bz2
import contextlib
import functools
import gzip
import lzma
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import polars as pl

from factorloom._runtime.files import PathLike, atomic_write
from factorloom._runtime.messages import notice
from factorloom._tables.formulas import escape
from factorloom._tables.text import to_text
from factorloom.errors import InputError

_COMPRESSORS: dict[str, Callable[[Any], Any]] = {
    ".gz": lambda file: gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0),
    ".bz2": functools.partial(bz2.BZ2File, mode="wb"),
    ".xz": functools.partial(lzma.LZMAFile, mode="wb"),
}
_PARQUET = (".parquet", ".pq")
_ARROW = (".arrow", ".feather", ".ipc")
_NOT_WRITTEN = (
    *(".xlsx", ".xls", ".ods", ".html", ".xml", ".pdf"),
    *(".zip", ".zst", ".lz4", ".7z", ".tar", ".tgz"),
    *(
        ".db",
        ".sqlite",
        ".sqlite3",
        ".duckdb",
        ".avro",
        ".orc",
        ".h5",
        ".hdf5",
        ".npy",
        ".npz",
        ".pkl",
        ".pickle",
    ),
    ".safetensors",
)


def write_rows(
    frames: Iterable[pl.DataFrame], path: PathLike | None, *, exact: bool = False
) -> None:
    """Write the frames as one table. Standard output, and a name that says no format, get CSV."""
    suffix = "" if path is None else _format_suffix(path)
    if suffix in _NOT_WRITTEN:
        raise InputError(
            f"cannot write {path}: rows are not written as {suffix}; end the name in .csv, .tsv, .json, .jsonl, "
            ".parquet or .arrow"
        )
    if suffix in (*_PARQUET, *_ARROW):
        _write_columnar(frames, path, as_parquet=suffix in _PARQUET)
    elif suffix in (".jsonl", ".ndjson"):
        _write_json_lines(frames, path)
    elif suffix == ".json":
        _write_json_array(frames, path)
    else:
        write_csv(frames, path, exact=exact, separator="\t" if suffix in (".tsv", ".tab") else ",")


def write_csv(
    frames: Iterable[pl.DataFrame],
    path: PathLike | None,
    *,
    exact: bool = False,
    separator: str = ",",
) -> None:
    """Write the frames under one header, to `path` or to standard output.

    Unless `exact`, an apostrophe goes before each text that a spreadsheet would run as a formula.
    """
    escaped = 0
    with open_output(path) as file:
        for index, frame in enumerate(frames):
            parts = [[_writable(series) for series in frame]]
            if index == 0:
                parts.insert(0, [pl.Series([name]) for name in frame.columns])
            for columns in parts:
                safe = [(series, 0) if exact else escape(series) for series in columns]
                escaped += sum(count for _, count in safe)
                cells = pl.DataFrame([series.alias(str(at)) for at, (series, _) in enumerate(safe)])
                _put(cells.write_csv(include_header=False, separator=separator), file)
    if escaped:
        notice(
            f"Put ' before {escaped:,} cell(s) that a spreadsheet would run as a formula; `exact=True` turns this off"
        )


def _write_json_lines(frames: Iterable[pl.DataFrame], path: PathLike | None) -> None:
    with open_output(path) as file:
        for frame in frames:
            _put(frame.write_ndjson(), file)


def _write_json_array(frames: Iterable[pl.DataFrame], path: PathLike | None) -> None:
    with open_output(path) as file:
        _put("[", file)
        for index, frame in enumerate(frame for frame in frames if frame.height):
            objects = frame.write_json()[1:-1]
            _put(f",{objects}" if index else objects, file)
        _put("]\n", file)


def _write_columnar(
    frames: Iterable[pl.DataFrame], path: PathLike | None, as_parquet: bool
) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    tables = (frame.to_arrow(compat_level=pl.CompatLevel.oldest()) for frame in frames)
    first = next(tables, pa.table({}))
    open_writer = pq.ParquetWriter if as_parquet else pa.ipc.new_file
    with open_output(path) as file, open_writer(file, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table.cast(first.schema))


def _format_suffix(path: PathLike) -> str:
    """`.csv` for both `a.csv` and `a.csv.gz`."""
    name = Path(Path(path).name.lower())
    return Path(name.stem).suffix if name.suffix in _COMPRESSORS else name.suffix


@contextlib.contextmanager
def open_output(path: PathLike | None) -> Iterator[Any]:
    """The file to write, compressed as its name says; None for standard output."""
    if path is None:
        yield None
        return
    compressor = _COMPRESSORS.get(Path(path).suffix.lower(), contextlib.nullcontext)
    with atomic_write(path) as file, compressor(file) as stream:
        yield stream


def _put(text: str, file: Any) -> None:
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
    return (
        to_text(series)
        if series.dtype.is_nested() or series.dtype in (pl.Binary, pl.Duration)
        else series
    )
