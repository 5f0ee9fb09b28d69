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
    """A path to read. A pipe, or `-`, is copied at first use to a temporary file that lasts as long as this object.

    `str` gives the name for messages, and `os.fspath` the file to open, which can be read any number of times.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._given = os.fspath(path)
        self._is_pipe = self._given in _STANDARD_INPUT or Path(path).is_fifo()
        self._copy: Path | None = None

    @classmethod
    def of(cls, path: str | os.PathLike[str]) -> "InputFile":
        return path if isinstance(path, cls) else cls(path)

    @property
    def name(self) -> str:
        return Path(str(self)).name

    def resolve(self) -> Path:
        """NumPy expects this of any path object."""
        return Path(self).resolve()

    def __str__(self) -> str:
        return "standard input" if self._given == "-" else self._given

    def __fspath__(self) -> str:
        if self._is_pipe and self._copy is None:
            try:
                self._copy = self._drain()
            except OSError as error:
                raise InputError(
                    f"cannot copy {self} to {tempfile.gettempdir()}: {error.strerror}"
                ) from error
        return str(self._copy or self._given)

    def _drain(self) -> Path:
        folder = tempfile.mkdtemp(prefix="factorloom-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        copy = Path(folder, "input" + "".join(Path(self._given).suffixes))
        with copy.open("wb") as file:
            if self._given not in _STANDARD_INPUT:
                with Path(self._given).open("rb") as pipe:
                    shutil.copyfileobj(pipe, file)
            elif sys.stdin:
                shutil.copyfileobj(sys.stdin.buffer, file)
        return copy
