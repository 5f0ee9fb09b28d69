"""The paths that an input names: files, folders, patterns, pipes or standard input."""

import io
import os
import shutil
import sys
import tempfile
import weakref
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from factorloom._runtime.folders import expand
from factorloom.errors import InputError

_STANDARD_INPUT = ("-", "/dev/stdin")

AnyPath = str | os.PathLike[str]


def names_files(source: Any) -> bool:
    """Return whether a source of rows is a path, or a list of paths."""
    if isinstance(source, list | tuple):
        return bool(source) and all(isinstance(path, str | os.PathLike) for path in source)
    return isinstance(source, str | os.PathLike)


class InputFile(os.PathLike[str]):
    """A path to read, which may be a pipe or `-` for standard input.

    `str` gives the name for messages. `os.fspath` gives a file that can be read any number of
    times: a pipe is copied, on first use, to a temporary file that lasts as long as this object.

    An input of rows may have further paths, and any of them may be a folder or a pattern. Readers
    of rows therefore go through `files`.
    """

    def __init__(self, path: AnyPath, *other_paths: AnyPath) -> None:
        self._path = os.fspath(path)
        self.paths = [os.fspath(one) for one in (path, *other_paths)]
        self._is_pipe = self._path in _STANDARD_INPUT or Path(path).is_fifo()
        self._copy: Path | None = None
        self._name = "standard input" if self._path == "-" else self._path
        self._content: io.BytesIO | None = None  # It stands in for standard input.

    @classmethod
    def of(cls, source: AnyPath | Sequence[AnyPath]) -> "InputFile":
        if isinstance(source, cls):
            return source
        return cls(source) if isinstance(source, str | os.PathLike) else cls(*source)

    @classmethod
    def holding(cls, text: str, name: str) -> "InputFile":
        """Return a file of this text, which messages call by `name`."""
        file = cls("-")
        file._name = name
        file._content = io.BytesIO(text.encode(errors="replace"))
        return file

    @property
    def files(self) -> list["InputFile"]:
        """The single files that the paths stand for. A folder of Parquet counts as one."""
        return self._expanded or [self]

    @cached_property
    def _expanded(self) -> list["InputFile"]:
        """Empty for a plain file, which would otherwise keep itself and its copy alive."""
        paths = expand(self.paths)
        return [] if paths == [self._path] else [InputFile(path) for path in paths]

    @property
    def name(self) -> str:
        return Path(str(self)).name

    def resolve(self) -> Path:
        """Return the absolute path. NumPy expects this method of any path object."""
        return Path(self).resolve()

    def __str__(self) -> str:
        n_more = len(self.paths) - 1
        return f"{self._name} and {n_more:,} more" if n_more else self._name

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
            if self._content:
                shutil.copyfileobj(self._content, file)
            elif self._path not in _STANDARD_INPUT:
                with Path(self._path).open("rb") as pipe:
                    shutil.copyfileobj(pipe, file)
            elif sys.stdin:
                shutil.copyfileobj(sys.stdin.buffer, file)
        return copy
