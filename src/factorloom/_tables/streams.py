"""A text file as a stream of UTF-8 bytes, whatever its compression, encoding and line ends."""

import codecs
import contextlib
import gzip
import io
import os
import zlib
from collections.abc import Iterator
from typing import Any

from factorloom._runtime.files import PathLike
from factorloom._tables.options import MAX_LINE_BYTES, ReadOptions
from factorloom.errors import InputError

_GZIP = b"\x1f\x8b"
_BUFFER_BYTES = 2**16
ENCODING_ADVICE = "name its encoding, such as `encoding='cp1252'`, latin-1 or utf-16"


class ByteStream(io.BufferedReader):
    """UTF-8 bytes with `\\n` or `\\r\\n` line ends and no byte-order mark."""

    def __init__(self, source: Any, file: io.FileIO, name: str) -> None:
        super().__init__(source, _BUFFER_BYTES)
        self._file, self._name = file, name
        self._size = max(os.fstat(file.fileno()).st_size, 1)

    @property
    def fraction_read(self) -> float:
        return min(self._file.tell() / self._size, 1.0)

    def read_lines(self, size: int, first_line: int) -> bytes:
        """About `size` bytes, up to a line end. `first_line` numbers them, for the message on a line too long."""
        lines = self.read(size) + self.readline(MAX_LINE_BYTES + 1)
        start = 0
        while len(lines) - start > MAX_LINE_BYTES:
            end = lines.rfind(b"\n", start, start + MAX_LINE_BYTES + 1)
            if end < 0:
                line = first_line + lines.count(b"\n", 0, start)
                raise InputError(
                    f"{self._name}, line {line}: longer than the limit of {MAX_LINE_BYTES >> 20} MiB"
                )
            start = end + 1
        return lines


class _Transcoder(io.RawIOBase):
    def __init__(self, source: Any, encoding: str) -> None:
        self._text = io.TextIOWrapper(source, encoding)
        self._pending = b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._pending = self._pending or self._text.read(_BUFFER_BYTES).encode()
        size = min(len(buffer), len(self._pending))
        buffer[:size], self._pending = self._pending[:size], self._pending[size:]
        return size


@contextlib.contextmanager
def open_bytes(path: PathLike, options: ReadOptions) -> Iterator[ByteStream]:
    """Open a text file, plain or gzip. A failure to read it becomes an InputError."""
    try:
        file = io.FileIO(path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    with file:
        packed = file.read(2) == _GZIP
        file.seek(0)
        source: Any = gzip.GzipFile(fileobj=file) if packed else file
        try:
            start = source.read(_BUFFER_BYTES)
            source.seek(0)
            mac_line_ends = b"\r" in start[:-1] and b"\n" not in start.rstrip(b"\n")
            if mac_line_ends or codecs.lookup(options.encoding).name not in ("utf-8", "utf-8-sig"):
                source = _Transcoder(source, options.encoding)
            stream = ByteStream(source, file, str(path))
            if stream.peek(3).startswith(codecs.BOM_UTF8):
                stream.read(3)
            yield stream
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InputError(f"{path} is a damaged or incomplete gzip file: {error}") from error
        except UnicodeError as error:
            raise InputError(f"{path} is not {options.encoding} text; {ENCODING_ADVICE}") from error


def decode(lines: bytes, name: str, first_line: int) -> str:
    """The text of some lines, or an error that names the one that is not UTF-8."""
    try:
        return lines.decode()
    except UnicodeDecodeError as error:
        line = first_line + lines.count(b"\n", 0, error.start)
        raise InputError(f"{name}, line {line}: not UTF-8 text; {ENCODING_ADVICE}") from None
