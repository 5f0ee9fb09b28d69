"""Reading standard input and pipes as files."""

import os
import shutil
import sys
import tempfile
import weakref
from pathlib import Path

from factorloom.errors import InputError

_STANDARD_INPUT = ("-", "/dev/stdin")


class InputFile(os.PathLike[str]):
    """A path to read, which may be a pipe or `-` for standard input.

    `str` gives the name for messages. `os.fspath` gives a file that can be read any number of
    times: a pipe is copied, on first use, to a temporary file that lasts as long as this object.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = os.fspath(path)
        self._is_pipe = self._path in _STANDARD_INPUT or Path(path).is_fifo()
        self._copy: Path | None = None

    @classmethod
    def of(cls, path: str | os.PathLike[str]) -> "InputFile":
        return path if isinstance(path, cls) else cls(path)

    @property
    def name(self) -> str:
        return Path(str(self)).name

    def resolve(self) -> Path:
        """Return the absolute path. NumPy expects this method of any path object."""
        return Path(self).resolve()

    def __str__(self) -> str:
        return "standard input" if self._path == "-" else self._path

    def __fspath__(self) -> str:
        if self._is_pipe and self._copy is None:
            try:
                self._copy = self._copy_to_file()
            except OSError as error:
                raise InputError(
                    f"cannot copy {self} to {tempfile.gettempdir()}: {error.strerror}"
                ) from error
        return str(self._copy or self._path)

    def _copy_to_file(self) -> Path:
        folder = tempfile.mkdtemp(prefix="factorloom-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        suffixes = "".join(Path(self._path).suffixes)  # They may tell the format.
        copy = Path(folder, f"input{suffixes}")
        with copy.open("wb") as file:
            if self._path not in _STANDARD_INPUT:
                with Path(self._path).open("rb") as pipe:
                    shutil.copyfileobj(pipe, file)
            elif sys.stdin:
                shutil.copyfileobj(sys.stdin.buffer, file)
        return copy
