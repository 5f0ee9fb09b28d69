"""Parquet files and folders. Polars reads them; PyArrow checks the page checksums, which Polars ignores."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from factorloom._runtime.files import PathLike
from factorloom._tables.options import ReadOptions
from factorloom._tables.table import Batch, Table, batch_rows
from factorloom.errors import InputError

_FAILURES = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)
# A page's header, in Thrift's compact form: its kind and two sizes, then a fourth integer if it has a checksum.
_CHECKSUMMED = re.compile(rb"PAR1(\x15[\x80-\xff]*[\x00-\x7f]){3}\x15")


class ParquetTable(Table):
    """A Parquet file, or a folder of them, whose `name=value` subfolders give columns of text too."""

    def __init__(self, path: PathLike, options: ReadOptions) -> None:
        self.name, self._path = str(path), path  # A pipe's copy lasts only as long as its path.
        root = Path(path).absolute()
        self._folder = root if root.is_dir() else None
        self._parts = parquet_parts(root) if self._folder else [root]
        with self._reading():
            self._frame = self._scan(self._parts)
            self._stored_names = self._frame.collect_schema().names()
            self._height = self._frame.select(pl.len()).collect().item()
        super().__init__(self.name, self._stored_names, options)
        self._verified: set[str] = set()

    def _scan(self, parts: list[Path]) -> pl.LazyFrame:
        folders = parts[0].parent.parts if self._folder else ()
        keys = {folder.partition("=")[0]: pl.String for folder in folders if folder.count("=") == 1}
        return pl.scan_parquet(
            parts, glob=False, hive_partitioning=bool(keys), hive_schema=keys or None
        )

    def _batches(self, columns: list[str]) -> Iterator[Batch]:
        chosen = {column: self.columns.index(column) for column in columns}
        self._verify({self._stored_names[at] for at in chosen.values()} - self._verified)
        frame, done = (
            self._frame.select(pl.nth(at).alias(column) for column, at in chosen.items()),
            0,
        )
        with self._reading():
            for cells in frame.collect_batches(chunk_size=batch_rows(len(columns))):
                done += cells.height
                self.fraction_read = done / max(self._height, 1)
                yield self._batch(cells, range(done - cells.height + 1, done + 1))

    def _verify(self, columns: set[str]) -> None:
        """Refuse a part in which a page of these columns does not match its checksum."""
        for part in filter(_has_checksums, self._parts if columns else []):
            import pyarrow as pa
            import pyarrow.parquet as pq

            try:
                with pq.ParquetFile(
                    part, page_checksum_verification=True, pre_buffer=False
                ) as file:
                    for _ in file.iter_batches(batch_rows(len(columns)), columns=list(columns)):
                        pass
            except (pa.ArrowException, OSError, ValueError) as error:
                raise self._refusal(part, error) from error
        self._verified |= columns

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except _FAILURES as error:
            raise self._refusal(
                next(filter(self._fails, self._parts if self._folder else []), None), error
            ) from error

    def _fails(self, part: Path) -> bool:
        """Whether this part cannot be read, or not with the first part's columns."""
        try:
            for _ in self._scan([self._parts[0], part]).collect_batches():
                pass
        except _FAILURES:
            return True
        return False

    def _refusal(self, part: Path | None, error: BaseException) -> InputError:
        name = (
            Path(self.name, part.relative_to(self._folder)) if part and self._folder else self.name
        )
        return InputError(
            f"{name} is not readable Parquet: {next(iter(str(error).splitlines()), 'it is damaged')}"
        )


def _has_checksums(part: Path) -> bool:
    with part.open("rb") as file:
        return bool(_CHECKSUMMED.match(file.read(32)))


def parquet_parts(folder: Path) -> list[Path]:
    """The data files of a folder, without the markers and checksums that Spark leaves."""
    files = (
        file
        for file in folder.rglob("*")
        if file.suffix.lower() in (".parquet", ".pq") and file.is_file()
    )
    return sorted(
        file
        for file in files
        if not any(part[0] in "._" for part in file.relative_to(folder).parts)
    )
