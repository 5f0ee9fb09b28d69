"""Keeping the public API working in a forked child process.

A fork copies Polars' thread pool but not its threads. A child of a process that has used Polars
therefore hangs as soon as it works on a table, and forking is what `multiprocessing` does by
default on Linux before Python 3.14. So in such a child, public calls are sent to a helper: a fresh
interpreter that lives as long as the child does. In every other process they run as usual.

A public class inherits from `ForkSafe`, and a public function is decorated with `fork_safe`.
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
from types import FunctionType
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeVar, cast

if TYPE_CHECKING:  # `import factorloom` loads this module, so it imports little.
    from multiprocessing.connection import Connection

Function = TypeVar("Function", bound=Callable[..., Any])

_POLARS_THREAD_NAME = re.compile(r"polars-\d|async-executor")
_FORKED_WITHOUT_EXEC = 0x40  # PF_FORKNOEXEC, one of the flags in /proc/self/stat.


class ForkSafe:
    """A base class that applies `fork_safe` to the public methods of each of its subclasses."""

    # The methods to leave alone: those that need no Polars threads and must be quick.
    _runs_in_process: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name, member in list(vars(cls).items()):
            is_public_method = isinstance(member, FunctionType) and not name.startswith("_")
            if is_public_method and name not in cls._runs_in_process:
                setattr(cls, name, fork_safe(member))


def fork_safe(function: Function) -> Function:
    """Make a function run in the helper process when there is one.

    Its arguments and result are then pickled. So a method that changes its object must return that
    object, or else the change stays in the helper.
    """

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if _ThisProcess.forked_before_import:
            _check_inherited_polars()
        if _ThisProcess.helper is None:
            return function(*args, **kwargs)
        return _ThisProcess.helper.call(wrapper, args, kwargs)

    return cast(Function, wrapper)


class _ThisProcess:
    """What is known about the current process."""

    # Whether Polars had started its threads, here or in an ancestor, by the latest fork.
    polars_was_started = False
    # Whether this may be such a child, forked before this module could watch for forks.
    forked_before_import = False
    helper: "_HelperProcess | None" = None


class _Reply(NamedTuple):
    """What the helper sends back from one call."""

    result: Any
    error: Exception | None
    warnings: list[Any]
    returned_self: bool


class _HelperProcess:
    """The child's side of the helper. The process starts at the first call."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._connection: Connection | None = None

    def call(
        self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        with self._lock:
            connection = self._connection or self._start()
            # If this call is interrupted, its reply stays unread, so the next needs a new helper.
            self._connection = None
            connection.send((Path.cwd(), function, args, kwargs))
            reply: _Reply = connection.recv()
            self._connection = connection
            if reply.returned_self:
                # This is under the lock, so that the next thread sends the changed object.
                vars(args[0]).update(vars(reply.result))
        for warning in reply.warnings:
            warnings.warn(warning, stacklevel=3)
        if reply.error:
            raise reply.error
        return args[0] if reply.returned_self else reply.result

    @staticmethod
    def _start() -> "Connection":
        import multiprocessing
        import subprocess

        our_end, helper_end = multiprocessing.Pipe()
        with helper_end:
            descriptor = helper_end.fileno()
            program = f"import {__name__} as forks; forks.serve({descriptor})"
            environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
            command = [sys.executable, "-c", program]
            subprocess.Popen(command, pass_fds=[descriptor], env=environment)
        return our_end


def serve(descriptor: int) -> None:
    """Run the helper process: answer calls until the child has gone."""
    from multiprocessing.connection import Connection

    connection = Connection(descriptor)
    with contextlib.suppress(EOFError, ConnectionError, KeyboardInterrupt):
        while True:
            folder, function, args, kwargs = connection.recv()
            os.chdir(folder)
            connection.send(_answer(function, args, kwargs))


def _answer(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Reply:
    result = None
    error = None
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            result = function(*args, **kwargs)
        except Exception as raised:
            error = raised
    returned_self = error is None and bool(args) and result is args[0]
    return _Reply(result, error, [warning.message for warning in caught], returned_self)


def _has_polars_threads() -> bool:
    for name_file in Path("/proc/self/task").glob("*/comm"):
        with contextlib.suppress(OSError):  # The thread has just ended.
            if _POLARS_THREAD_NAME.match(name_file.read_text()):
                return True
    return False


def _polars_starts_threads() -> bool:
    """Ask for Polars' thread pool. That starts its threads, unless the pool is a fork's copy."""
    sys.modules["polars"].thread_pool_size()
    for _ in range(100):  # A new thread takes a moment to name itself.
        if _has_polars_threads():
            return True
        time.sleep(0.01)
    return False


def _check_inherited_polars() -> None:
    """Decide whether a child that imported Factorloom after its fork needs a helper."""
    if not _polars_starts_threads():
        _ThisProcess.polars_was_started = True
        _ThisProcess.helper = _ThisProcess.helper or _HelperProcess()
    _ThisProcess.forked_before_import = False


def _is_forked_child() -> bool:
    try:
        status = Path("/proc/self/stat").read_bytes()
    except OSError:
        return False
    fields_after_name = status.rpartition(b")")[2].split()
    return bool(int(fields_after_name[6]) & _FORKED_WITHOUT_EXEC)


def _before_fork() -> None:
    _ThisProcess.polars_was_started |= _has_polars_threads()


def _after_fork_in_child() -> None:
    _ThisProcess.helper = _HelperProcess() if _ThisProcess.polars_was_started else None


if sys.platform == "linux":
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork_in_child)
    _ThisProcess.forked_before_import = "polars" in sys.modules and _is_forked_child()
