"""The supervisor's child processes. A child answers each command with a result or an error.

Children are spawned, because Polars does not survive a fork. Each imports the modules that it
needs, so the supervisor stays small.
"""

import contextlib
import multiprocessing
import os
import pkgutil
import signal
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import wait
from typing import Any

from factorloom._server.copies import receive, send
from factorloom.errors import FactorloomError

SECONDS_TO_FINISH = 7  # A container is killed 10 s after it is told to stop.


class ChildEnded(FactorloomError):
    """A child process ended before it answered."""


class Child:
    """The supervisor's handle on a child process."""

    def __init__(self, role: str, function: str, *arguments: Any) -> None:
        """Start a process that calls `function` with a pipe of commands, and then `arguments`.

        `function` is written as `module:name`. `role` is what messages call the process.
        """
        self._role = role
        self._commands, child_end = multiprocessing.Pipe()
        context = multiprocessing.get_context("spawn")
        self.process = context.Process(
            target=_run_child, args=(function, child_end, *arguments), daemon=True
        )
        with child_end:
            self.process.start()

    def send(self, command: object) -> None:
        """Send a command. If the process has ended, `result` reports that."""
        with contextlib.suppress(ConnectionError):
            send(self._commands, command, self.process.pid)

    def result(self) -> Any:
        """Wait for the result of the last command, or raise its error."""
        try:
            result = receive(self._commands)
        except (EOFError, ConnectionError):
            raise ChildEnded(self.describe_end()) from None
        if isinstance(result, FactorloomError):
            raise result
        return result

    def has_ended(self, within_seconds: float = 0) -> bool:
        return bool(wait([self.process.sentinel], within_seconds))

    def describe_end(self) -> str:
        """Wait for the process to end, and say how it did."""
        self.process.join()
        status = self.process.exitcode
        if status is not None and status < 0:
            name = signal.strsignal(-status)
            return f"a {self._role} process was ended by signal {-status} ({name})"
        return f"a {self._role} process ended with status {status}"


def handle_command(commands: Any, handle: Callable[[Any], object]) -> None:
    """In a child, wait for one command, and send back what `handle` returns or raises."""
    command = receive(commands)
    try:
        result = handle(command)
    except FactorloomError as error:
        result = error
    except Exception as error:
        result = FactorloomError(f"{type(error).__name__}: {error}")
    send(commands, result, _supervisor().pid)


def until_supervisor_ends() -> contextlib.suppress:
    """In a child, leave the `with` block quietly when a pipe to the supervisor closes."""
    return contextlib.suppress(EOFError, ConnectionError)


def _run_child(function: str, *arguments: Any) -> None:
    # A terminal sends Ctrl-C to every process, but only the supervisor should act on it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_supervisor, daemon=True).start()
    with until_supervisor_ends():
        pkgutil.resolve_name(function)(*arguments)


def _end_with_supervisor() -> None:
    """Stop this process when the supervisor ends. A supervisor that was killed could not do it."""
    _supervisor().join()
    signal.raise_signal(signal.SIGTERM)
    time.sleep(SECONDS_TO_FINISH)
    os._exit(1)


def _supervisor() -> multiprocessing.process.BaseProcess:
    parent = multiprocessing.parent_process()
    assert parent is not None
    return parent
