"""Writing rows in the format that a file's name asks for."""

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
from factorloom._runtime.wording import Message
from factorloom._tables.formulas import escape
from factorloom._tables.text import to_text
from factorloom.errors import InputError

_COMPRESSORS: dict[str, Callable[[Any], Any]] = {
    ".gz": lambda file: gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0),
    ".bz2": functools.partial(bz2.BZ2File, mode="wb"),
    ".xz": functools.partial(lzma.LZMAFile, mode="wb"),
}

# Suffixes that promise a format that we do not write. CSV under such a name would mislead.
_DOCUMENTS = {".xlsx", ".xls", ".ods", ".html", ".xml", ".pdf"}
_ARCHIVES = {".zip", ".zst", ".lz4", ".7z", ".tar", ".tgz"}
_DATABASES = {".db", ".sqlite", ".sqlite3", ".duckdb", ".avro", ".orc"}
_ARRAYS = {".h5", ".hdf5", ".npy", ".npz", ".pkl", ".pickle", ".safetensors"}
_UNSUPPORTED_SUFFIXES = _DOCUMENTS | _ARCHIVES | _DATABASES | _ARRAYS


def write_rows(
    frames: Iterable[pl.DataFrame], path: PathLike | None, *, exact: bool = False
) -> None:
    """Write the frames as one table. Standard output, and a name with no known suffix, get CSV."""
    suffix = "" if path is None else _format_suffix(path)
    if suffix in _UNSUPPORTED_SUFFIXES:
        raise InputError(
            f"cannot write {path}: rows are not written as {suffix}; "
            "end the name in .csv, .tsv, .json, .jsonl, .parquet or .arrow"
        )
    match suffix:
        case ".parquet" | ".pq":
            _write_columnar(frames, path, as_parquet=True)
        case ".arrow" | ".feather" | ".ipc":
            _write_columnar(frames, path, as_parquet=False)
        case ".jsonl" | ".ndjson":
            _write_json_lines(frames, path)
        case ".json":
            _write_json_array(frames, path)
        case ".tsv" | ".tab":
            write_csv(frames, path, exact=exact, separator="\t")
        case _:
            write_csv(frames, path, exact=exact)


def write_csv(
    frames: Iterable[pl.DataFrame],
    path: PathLike | None,
    *,
    exact: bool = False,
    separator: str = ",",
) -> None:
    """Write the frames under one header, to `path` or to standard output.

    Unless `exact` is set, text that a spreadsheet would run as a formula is escaped.
    """
    n_escaped = 0
    with open_output(path) as file:
        for columns in _header_and_rows(frames):
            cells = {}
            for index, series in enumerate(columns):
                if not exact:
                    series, n_formulas = escape(series)
                    n_escaped += n_formulas
                cells[str(index)] = series
            text = pl.DataFrame(cells).write_csv(include_header=False, separator=separator)
            _write_text(text, file)
    if n_escaped:
        action = f"Put ' before {n_escaped:,} cell(s) that a spreadsheet would run as a formula; "
        notice(action + Message("`exact=True` turns this off"))


def _header_and_rows(frames: Iterable[pl.DataFrame]) -> Iterator[list[pl.Series]]:
    """Yield the header as a row of text, so that it is escaped too, and then each frame."""
    for index, frame in enumerate(frames):
        if index == 0:
            yield [pl.Series([name]) for name in frame.columns]
        yield [_to_csv_type(series) for series in frame]


def _to_csv_type(series: pl.Series) -> pl.Series:
    if series.dtype in (pl.Categorical, pl.Enum):
        return series.cast(pl.String)
    if series.dtype.is_nested() or series.dtype in (pl.Binary, pl.Duration):
        return to_text(series)
    return series


def _write_json_lines(frames: Iterable[pl.DataFrame], path: PathLike | None) -> None:
    with open_output(path) as file:
        for frame in frames:
            _write_text(frame.write_ndjson(), file)


def _write_json_array(frames: Iterable[pl.DataFrame], path: PathLike | None) -> None:
    with open_output(path) as file:
        _write_text("[", file)
        separator = ""
        for frame in frames:
            if frame.height:
                objects_without_brackets = frame.write_json()[1:-1]
                _write_text(separator + objects_without_brackets, file)
                separator = ","
        _write_text("]\n", file)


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
    """Return `.csv` for both `a.csv` and `a.csv.gz`."""
    name = Path(Path(path).name.lower())
    return Path(name.stem).suffix if name.suffix in _COMPRESSORS else name.suffix


@contextlib.contextmanager
def open_output(path: PathLike | None) -> Iterator[Any]:
    """Open a file to write, compressed as its name says. None stands for standard output."""
    if path is None:
        yield None
        return
    compressor = _COMPRESSORS.get(Path(path).suffix.lower(), contextlib.nullcontext)
    with atomic_write(path) as file, compressor(file) as stream:
        yield stream


def _write_text(text: str, file: Any) -> None:
    """Write UTF-8 to a file from `open_output`. Standard output gets it too, in any locale."""
    if file is not None:
        file.write(text.encode())
    elif hasattr(sys.stdout, "buffer"):
        sys.stdout.flush()
        sys.stdout.buffer.write(text.encode())
        sys.stdout.buffer.flush()
    else:
        sys.stdout.write(text)
