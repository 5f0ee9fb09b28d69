"""A text file as a stream of UTF-8 bytes, whatever its compression, encoding and line ends."""

import codecs
import contextlib
import gzip
import io
import os
import re
import zlib
from collections.abc import Iterator
from typing import Any

from factorloom._runtime.files import PathLike
from factorloom._runtime.wording import Message
from factorloom._tables.options import MAX_LINE_BYTES, ReadOptions
from factorloom.errors import InputError

ENCODING_ADVICE = Message("name its encoding, such as `encoding='cp1252'`, latin-1 or utf-16")

_GZIP_SIGNATURE = b"\x1f\x8b"
_ZSTD_SIGNATURE = re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")  # Or a skippable frame.
_BUFFER_BYTES = 2**16


class ByteStream(io.BufferedReader):
    """UTF-8 bytes, with LF or CRLF line ends and no byte-order mark."""

    def __init__(self, source: Any, file: io.FileIO, name: str) -> None:
        """Read from `source`, which is `file` itself or a decoder on top of it."""
        super().__init__(source, _BUFFER_BYTES)
        self._file = file
        self._name = name
        self._file_size = max(os.fstat(file.fileno()).st_size, 1)

    @property
    def fraction_read(self) -> float:
        return min(self._file.tell() / self._file_size, 1.0)

    def read_lines(self, size: int, first_line: int) -> bytes:
        """Read `size` bytes, and on to the end of the line.

        `first_line` is the number of the first line read, for the error about a line too long.
        """
        lines = self.read(size) + self.readline(MAX_LINE_BYTES + 1)
        start = 0
        while len(lines) - start > MAX_LINE_BYTES:
            end = lines.rfind(b"\n", start, start + MAX_LINE_BYTES + 1)
            if end < 0:
                line = first_line + lines.count(b"\n", 0, start)
                limit = f"{MAX_LINE_BYTES >> 20} MiB"
                raise InputError(f"{self._name}, line {line}: longer than the limit of {limit}")
            start = end + 1
        return lines


class _Transcoder(io.RawIOBase):
    """Converts a stream of text in any encoding to UTF-8, with LF line ends."""

    def __init__(self, source: Any, encoding: str) -> None:
        self._text = io.TextIOWrapper(source, encoding)
        self._pending = b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._pending:
            self._pending = self._text.read(_BUFFER_BYTES).encode()
        size = min(len(buffer), len(self._pending))
        buffer[:size] = self._pending[:size]
        self._pending = self._pending[size:]
        return size


@contextlib.contextmanager
def open_bytes(path: PathLike, options: ReadOptions) -> Iterator[ByteStream]:
    """Open a text file, plain or compressed. Any failure to read it becomes an `InputError`."""
    try:
        file = io.FileIO(path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    with file:
        try:
            stream = ByteStream(_as_utf8(file, options.encoding), file, str(path))
            if stream.peek(3).startswith(codecs.BOM_UTF8):
                stream.read(3)
            yield stream
        except (EOFError, zlib.error, OSError) as error:
            raise InputError(f"{path} is damaged or incomplete: {error}") from error
        except UnicodeError as error:
            problem = f"{path} is not {options.encoding} text; "
            raise InputError(problem + ENCODING_ADVICE) from error


def _as_utf8(file: io.FileIO, encoding: str) -> Any:
    """Put a decompressor and a transcoder on top of a file, each only if it is needed."""
    source = io.BufferedReader(_decompressed(file), _BUFFER_BYTES)
    start = source.peek(_BUFFER_BYTES)
    has_cr_line_ends = b"\r" in start[:-1] and b"\n" not in start.rstrip(b"\n")
    is_named_utf8 = codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")
    if has_cr_line_ends or not is_named_utf8:
        return _Transcoder(source, encoding)
    return source


def _decompressed(file: io.FileIO) -> Any:
    signature = file.read(4)
    file.seek(0)
    if signature.startswith(_GZIP_SIGNATURE):
        return gzip.GzipFile(fileobj=file)
    if _ZSTD_SIGNATURE.match(signature):
        import pyarrow as pa

        return pa.CompressedInputStream(file, "zstd")
    return file


def is_utf8(path: PathLike) -> bool:
    """Return whether the whole of a text file is valid UTF-8."""
    with open_bytes(path, ReadOptions()) as stream:
        try:
            while lines := stream.read(2**20) + stream.readline(MAX_LINE_BYTES):
                lines.decode()
        except UnicodeDecodeError:
            return False
    return True


def decode(lines: bytes, source: str, first_line: int) -> str:
    """Return the text of some lines, or raise an error that names the line that is not UTF-8."""
    try:
        return lines.decode()
    except UnicodeDecodeError as error:
        line = first_line + lines.count(b"\n", 0, error.start)
        raise InputError(f"{source}, line {line}: not UTF-8 text; " + ENCODING_ADVICE) from None
