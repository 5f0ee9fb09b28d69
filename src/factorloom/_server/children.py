"""The supervisor's child processes. Each answers an order once: with a result, or with an error.

They are spawned, since Polars does not survive a fork. They import what they need, so the supervisor stays small.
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
    """The supervisor's side of a child process."""

    def __init__(self, role: str, function: str, *arguments: Any) -> None:
        """Start `function`, given as `module:name`, with the pipe of its orders and then `arguments`."""
        self._role = role
        self._orders, child_end = multiprocessing.Pipe()
        context = multiprocessing.get_context("spawn")
        self.process = context.Process(
            target=_run, args=(function, child_end, *arguments), daemon=True
        )
        with child_end:
            self.process.start()

    def order(self, message: object) -> None:
        with contextlib.suppress(ConnectionError):  # `answer` reports that it has ended.
            send(self._orders, message, self.process.pid)

    def answer(self) -> Any:
        """Wait for the result of the last order, or raise its error."""
        try:
            result = receive(self._orders)
        except (EOFError, ConnectionError):
            raise ChildEnded(self.describe_end()) from None
        if isinstance(result, FactorloomError):
            raise result
        return result

    def has_ended(self, within_seconds: float = 0) -> bool:
        return bool(wait([self.process.sentinel], within_seconds))

    def describe_end(self) -> str:
        self.process.join()
        status = self.process.exitcode
        if status is not None and status < 0:
            return f"a {self._role} process was ended by signal {-status} ({signal.strsignal(-status)})"
        return f"a {self._role} process ended with status {status}"


def answer_order(orders: Any, handle: Callable[[Any], object]) -> None:
    """In a child: wait for one order, and send back what `handle` returns or raises."""
    order = receive(orders)
    try:
        result = handle(order)
    except FactorloomError as error:
        result = error
    except Exception as error:
        result = FactorloomError(f"{type(error).__name__}: {error}")
    send(orders, result, _supervisor().pid)


def until_supervisor_ends() -> contextlib.suppress:
    """In a child: leave the block quietly when a pipe to the supervisor closes."""
    return contextlib.suppress(EOFError, ConnectionError)


def _run(function: str, *arguments: Any) -> None:
    signal.signal(
        signal.SIGINT, signal.SIG_IGN
    )  # A terminal sends it to all, and the supervisor decides.
    threading.Thread(target=_end_with_supervisor, daemon=True).start()
    with until_supervisor_ends():
        pkgutil.resolve_name(function)(*arguments)


def _end_with_supervisor() -> None:
    """A supervisor that is killed cannot stop its children, so each stops itself in the same way."""
    _supervisor().join()
    signal.raise_signal(signal.SIGTERM)
    time.sleep(SECONDS_TO_FINISH)
    os._exit(1)


def _supervisor() -> multiprocessing.process.BaseProcess:
    parent = multiprocessing.parent_process()
    assert parent is not None
    return parent
