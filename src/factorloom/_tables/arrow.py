"""Arrow IPC, as a file (which Feather 2 is too) or as a stream."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from factorloom._runtime.files import PathLike
from factorloom._tables.options import ReadOptions
from factorloom._tables.scanned import READ_ERRORS, ScannedTable, first_line_of
from factorloom._tables.signatures import first_bytes
from factorloom.errors import InputError

FILE_SIGNATURE = b"ARROW1\0"
STREAM_SIGNATURE = b"\xff\xff\xff\xff"


class ArrowTable(ScannedTable):
    """A stream has no index of its batches, so it is held in memory."""

    def __init__(self, path: PathLike, options: ReadOptions) -> None:
        self._path = path  # The copy of a pipe lasts only as long as this object.
        super().__init__(str(path), options)

    def _scan_all(self) -> pl.LazyFrame:
        location = Path(self._path).absolute()
        if first_bytes(self._path).startswith(STREAM_SIGNATURE):
            return pl.concat(_streams_in(location)).lazy()
        return pl.scan_ipc(location, glob=False, hive_partitioning=False)

    @contextlib.contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except READ_ERRORS as error:
            raise InputError(
                f"{self.name} is not readable Arrow: {first_line_of(error)}"
            ) from error


def _streams_in(path: Path) -> Iterator[pl.DataFrame]:
    """Streams may have been joined end to end, and a reader stops at the end of one."""
    import pyarrow as pa

    with pa.OSFile(str(path)) as file:
        while file.tell() < file.size():
            try:
                yield pl.DataFrame(pa.ipc.open_stream(file).read_all())
            except pa.ArrowException as error:
                raise OSError(error) from error
