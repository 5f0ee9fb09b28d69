"""Working in a forked child.

A fork copies Polars' thread pool but not its threads, so the child would wait for them for ever. In such a child, the
public calls that handle tables are made in a fresh interpreter, which lives as long as the child does.
"""

import contextlib
import functools
import os
import re
import sys
import threading
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

if TYPE_CHECKING:  # `import factorloom` loads this module, so it imports little.
    from multiprocessing.connection import Connection

Function = TypeVar("Function", bound=Callable[..., Any])
_POLARS_THREAD = re.compile(r"polars-\d|async-executor")
_FORKED_WITHOUT_EXEC = 0x40  # PF_FORKNOEXEC, among the flags in /proc/self/stat.


class _Helper:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._line: Connection | None = None

    def call(
        self, function: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Any:
        with self._lock:
            line, self._line = (
                self._line or self._start(),
                None,
            )  # An interrupted call leaves it out of step.
            line.send((Path.cwd(), function, arguments, keywords))
            result, error, caught, returned_self = line.recv()
            self._line = line
            if returned_self:  # Under the lock, so that the next thread sends the changed object.
                vars(arguments[0]).update(vars(result))
        for warning in caught:
            warnings.warn(warning, stacklevel=3)
        if error:
            raise error
        return arguments[0] if returned_self else result

    @staticmethod
    def _start() -> "Connection":
        import multiprocessing
        import subprocess

        ours, theirs = multiprocessing.Pipe()
        with theirs:
            environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
            command = [
                sys.executable,
                "-c",
                f"import {__name__} as forks; forks.serve({theirs.fileno()})",
            ]
            subprocess.Popen(command, pass_fds=[theirs.fileno()], env=environment)
        return ours


class _Process:
    has_polars_threads = False
    unseen_fork = False
    helper: _Helper | None = None


def fork_safe(function: Function) -> Function:
    """For a public function or method. One that changes its object must return that object."""

    @functools.wraps(function)
    def guarded(*arguments: Any, **keywords: Any) -> Any:
        if _Process.unseen_fork:
            _check_inherited_polars()
        helper = _Process.helper
        return (
            helper.call(guarded, arguments, keywords)
            if helper
            else function(*arguments, **keywords)
        )

    return cast(Function, guarded)


def serve(descriptor: int) -> None:
    """The helper's life: answer calls until the child has gone."""
    from multiprocessing.connection import Connection

    line = Connection(descriptor)
    with contextlib.suppress(EOFError, ConnectionError, KeyboardInterrupt):
        while True:
            folder, function, arguments, keywords = line.recv()
            os.chdir(folder)
            result = error = None
            with warnings.catch_warnings(record=True, action="always") as caught:
                try:
                    result = function(*arguments, **keywords)
                except Exception as raised:
                    error = raised
            returned_self = error is None and bool(arguments) and result is arguments[0]
            line.send((result, error, [each.message for each in caught], returned_self))


def _polars_threads_run() -> bool:
    for name in Path("/proc/self/task").glob("*/comm"):
        with contextlib.suppress(OSError):  # The thread has ended.
            if _POLARS_THREAD.match(name.read_text()):
                return True
    return False


def _check_inherited_polars() -> None:
    """For a child that imported Factorloom after the fork. Asking for Polars' pool starts it, unless it is a copy."""
    sys.modules["polars"].thread_pool_size()
    for _ in range(100):  # A new thread takes a moment to name itself.
        if _polars_threads_run():
            break
        time.sleep(0.01)
    else:
        _Process.has_polars_threads, _Process.helper = True, _Process.helper or _Helper()
    _Process.unseen_fork = False


def _before_fork() -> None:
    _Process.has_polars_threads |= _polars_threads_run()


def _in_child() -> None:
    _Process.helper = _Helper() if _Process.has_polars_threads else None


if sys.platform == "linux":
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)
    if "polars" in sys.modules:
        with contextlib.suppress(OSError):
            _flags = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6])
            _Process.unseen_fork = bool(_flags & _FORKED_WITHOUT_EXEC)
