"""Parquet files and folders.

Polars reads them. PyArrow first verifies the pages' checksums, which Polars ignores.
"""

import contextlib
import re
from collections.abc import Iterator, Sequence
from itertools import compress
from pathlib import Path

import polars as pl

from factorloom._runtime.files import PathLike
from factorloom._runtime.folders import data_files
from factorloom._tables.options import ReadOptions
from factorloom._tables.scanned import READ_ERRORS, ScannedTable, first_line_of
from factorloom._tables.table import Batch, Table, batch_rows
from factorloom.errors import InputError

# The first page's header, in Thrift's compact form, has three integers: the page's kind and two
# sizes. A fourth is its checksum.
_FIRST_PAGE_HAS_CHECKSUM = re.compile(rb"PAR1(\x15[\x80-\xff]*[\x00-\x7f]){3}\x15")


class ParquetTable(ScannedTable):
    """A Parquet file, or a folder of them. Subfolders named `key=value` add columns of text."""

    def __init__(self, path: PathLike, options: ReadOptions, parts: Sequence[Path] = ()) -> None:
        """Of a folder, only the `parts` are read, if any are given."""
        self._path = path  # The copy of a pipe lasts only as long as this object.
        root = Path(path).absolute()
        self._folder = root if root.is_dir() else None
        self._parts = list(parts) or (data_files(root) if self._folder else [root])
        self._verified_columns: set[str] = set()
        super().__init__(self._name_of(parts[0] if len(parts) == 1 else None), options)

    @property
    def n_files(self) -> int:
        return len(self._parts)

    def file_tables(self) -> Iterator[Table]:
        for part in self._parts:
            yield ParquetTable(self._path, self.options, [part])

    def only(self, is_kept: Sequence[bool]) -> Table:
        return ParquetTable(self._path, self.options, list(compress(self._parts, is_kept)))

    def _name_of(self, part: Path | None) -> str:
        if part and self._folder:
            return str(Path(str(self._path), part.relative_to(self._folder)))
        return str(self._path)

    def _scan_all(self) -> pl.LazyFrame:
        return self._scan(self._parts)

    def _scan(self, parts: list[Path]) -> pl.LazyFrame:
        folders = parts[0].parent.parts if self._folder else ()
        keys = [folder.partition("=")[0] for folder in folders if folder.count("=") == 1]
        hive_schema = dict.fromkeys(keys, pl.String) if keys else None
        return pl.scan_parquet(
            parts, glob=False, hive_partitioning=bool(keys), hive_schema=hive_schema
        )

    def _batches(self, columns: list[str]) -> Iterator[Batch]:
        stored_names = {self._stored_names[column] for column in columns}
        self._verify_checksums(stored_names - self._verified_columns)
        yield from super()._batches(columns)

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
        except READ_ERRORS as error:
            raise self._unreadable(self._first_bad_part(), error) from error

    def _first_bad_part(self) -> Path | None:
        """Return the first file of a folder that cannot be read with the first file's columns."""
        if self._folder is None:
            return None
        for part in self._parts:
            try:
                for _ in self._scan([self._parts[0], part]).collect_batches():
                    pass
            except READ_ERRORS:
                return part
        return None

    def _unreadable(self, part: Path | None, error: BaseException) -> InputError:
        return InputError(f"{self._name_of(part)} is not readable Parquet: {first_line_of(error)}")


def _has_checksums(part: Path) -> bool:
    with part.open("rb") as file:
        return bool(_FIRST_PAGE_HAS_CHECKSUM.match(file.read(32)))
