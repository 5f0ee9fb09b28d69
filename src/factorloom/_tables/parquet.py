"""Parquet files and folders.

Polars reads them. PyArrow first verifies the pages' checksums, which Polars ignores.
"""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from factorloom._runtime.files import PathLike
from factorloom._tables.options import ReadOptions
from factorloom._tables.table import Batch, Table, batch_rows
from factorloom.errors import InputError

_READ_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)
# The first page's header, in Thrift's compact form, has three integers: the page's kind and two
# sizes. A fourth is its checksum.
_FIRST_PAGE_HAS_CHECKSUM = re.compile(rb"PAR1(\x15[\x80-\xff]*[\x00-\x7f]){3}\x15")


class ParquetTable(Table):
    """A Parquet file, or a folder of them. Subfolders named `key=value` add columns of text."""

    def __init__(self, path: PathLike, options: ReadOptions) -> None:
        self.name = str(path)
        self._path = path  # The copy of a pipe lasts only as long as this object.
        root = Path(path).absolute()
        self._folder = root if root.is_dir() else None
        self._parts = parquet_parts(root) if self._folder else [root]
        with self._explaining_errors():
            self._frame = self._scan(self._parts)
            self._stored_names = self._frame.collect_schema().names()
            self._height = self._frame.select(pl.len()).collect().item()
        super().__init__(self.name, self._stored_names, options)
        self._verified_columns: set[str] = set()

    def _scan(self, parts: list[Path]) -> pl.LazyFrame:
        folders = parts[0].parent.parts if self._folder else ()
        keys = [folder.partition("=")[0] for folder in folders if folder.count("=") == 1]
        hive_schema = dict.fromkeys(keys, pl.String) if keys else None
        return pl.scan_parquet(
            parts, glob=False, hive_partitioning=bool(keys), hive_schema=hive_schema
        )

    def _batches(self, columns: list[str]) -> Iterator[Batch]:
        indices = {column: self.columns.index(column) for column in columns}
        stored_names = {self._stored_names[index] for index in indices.values()}
        self._verify_checksums(stored_names - self._verified_columns)
        frame = self._frame.select(pl.nth(index).alias(name) for name, index in indices.items())
        n_read = 0
        with self._explaining_errors():
            for cells in frame.collect_batches(chunk_size=batch_rows(len(columns))):
                first_row = n_read + 1
                n_read += cells.height
                self.fraction_read = n_read / max(self._height, 1)
                yield self._batch(cells, range(first_row, n_read + 1))

    def _verify_checksums(self, columns: set[str]) -> None:
        """Refuse a part in which a page of these columns does not match its checksum."""
        if not columns:
            return
        for part in self._parts:
            if _has_checksums(part):
                self._verify_part(part, list(columns))
        self._verified_columns |= columns

    def _verify_part(self, part: Path, columns: list[str]) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        try:
            with pq.ParquetFile(part, page_checksum_verification=True, pre_buffer=False) as file:
                for _ in file.iter_batches(batch_rows(len(columns)), columns=columns):
                    pass
        except (pa.ArrowException, OSError, ValueError) as error:
            raise self._unreadable(part, error) from error

    @contextlib.contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except _READ_ERRORS as error:
            raise self._unreadable(self._first_bad_part(), error) from error

    def _first_bad_part(self) -> Path | None:
        """Return the first file of a folder that cannot be read with the first file's columns."""
        if self._folder is None:
            return None
        for part in self._parts:
            try:
                for _ in self._scan([self._parts[0], part]).collect_batches():
                    pass
            except _READ_ERRORS:
                return part
        return None

    def _unreadable(self, part: Path | None, error: BaseException) -> InputError:
        name = self.name
        if part and self._folder:
            name = str(Path(self.name, part.relative_to(self._folder)))
        lines = str(error).splitlines()
        cause = lines[0] if lines else "it is damaged"
        return InputError(f"{name} is not readable Parquet: {cause}")


def _has_checksums(part: Path) -> bool:
    with part.open("rb") as file:
        return bool(_FIRST_PAGE_HAS_CHECKSUM.match(file.read(32)))


def parquet_parts(folder: Path) -> list[Path]:
    """Return the data files in a folder, without the markers and checksums that Spark leaves."""
    parts = []
    for file in folder.rglob("*"):
        is_hidden = any(name.startswith((".", "_")) for name in file.relative_to(folder).parts)
        if file.suffix.lower() in (".parquet", ".pq") and file.is_file() and not is_hidden:
            parts.append(file)
    return sorted(parts)
