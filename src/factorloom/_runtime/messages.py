"""Notices, warnings and progress bars.

They go to standard error. Notices and progress are hidden unless the caller asks for them.
"""

import contextlib
import functools
import logging
import time
import warnings
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, Protocol

from factorloom.errors import FactorloomWarning

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress

_SECONDS_BETWEEN_LINES = 5.0

_logger = logging.getLogger("factorloom")
_is_shown: ContextVar[bool] = ContextVar("is_shown", default=False)
_render: ContextVar[Callable[[str], str]] = ContextVar("render", default=str)
_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)
_display: ContextVar["Progress | None"] = ContextVar("display", default=None)


class Advance(Protocol):
    """Reports that `amount` more of a task is done, and optionally a new status text."""

    def __call__(self, amount: float = 1, status: str | None = None) -> None: ...


@contextlib.contextmanager
def showing(shown: bool = True) -> Iterator[None]:
    """Show or hide notices and progress within the block."""
    token = _is_shown.set(shown)
    try:
        yield
    finally:
        _is_shown.reset(token)


@contextlib.contextmanager
def rendering_notices(render: Callable[[str], str]) -> Iterator[None]:
    """Within the block, turn each notice into text with `render`. The command shows flags so."""
    token = _render.set(render)
    try:
        yield
    finally:
        _render.reset(token)


@contextlib.contextmanager
def collecting_notices() -> Iterator[list[str]]:
    """Within the block, add each notice to a list, and do not show it."""
    notices: list[str] = []
    token = _collected.set(notices)
    try:
        yield notices
    finally:
        _collected.reset(token)


def notice(message: str) -> None:
    """Say what was decided or dropped. A hidden notice is logged to `factorloom` at level INFO."""
    collected = _collected.get()
    if collected is not None:
        collected.append(message)
    elif _is_shown.get():
        render = _render.get()
        _console().print(render(message))
    else:
        _logger.info(message)


def warn(message: str) -> None:
    """Say that the result is probably not what the user meant. A warning is always shown."""
    warnings.warn(FactorloomWarning(message), stacklevel=3)


@contextlib.contextmanager
def progress(task: str, total: float | None = None) -> Iterator[Advance]:
    """Report a task's progress: with a bar in a terminal, or a line every few seconds in a log."""
    if not _is_shown.get():
        yield lambda amount=1, status=None: None
    elif _console().is_terminal:
        with _progress_bar(task, total) as advance:
            yield advance
    else:
        yield _ProgressLines(task, total).advance


@functools.cache
def _console() -> "Console":
    from rich.console import Console

    return Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


@contextlib.contextmanager
def _progress_bar(task: str, total: float | None) -> Iterator[Advance]:
    with _shared_display() as display:
        bar = display.add_task(task, total=total, status="")

        def advance(amount: float = 1, status: str | None = None) -> None:
            display.update(bar, advance=amount)
            if status is not None:
                display.update(bar, status=status)

        try:
            yield advance
        finally:
            display.remove_task(bar)


@contextlib.contextmanager
def _shared_display() -> Iterator["Progress"]:
    """Open the display of progress bars, or reuse that of an enclosing task."""
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    enclosing = _display.get()
    if enclosing is not None:
        yield enclosing
        return
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(24),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[status]}", markup=False),
    )
    with Progress(*columns, console=_console(), transient=True, redirect_stdout=False) as display:
        token = _display.set(display)
        try:
            yield display
        finally:
            _display.reset(token)


class _ProgressLines:
    """Progress as a line every few seconds, for when standard error is not a terminal."""

    def __init__(self, task: str, total: float | None) -> None:
        self._task = task
        self._total = total
        self._done = 0.0
        self._status = ""
        self._printed_at = time.monotonic()

    def advance(self, amount: float = 1, status: str | None = None) -> None:
        self._done += amount
        self._status = status or self._status
        if time.monotonic() - self._printed_at < _SECONDS_BETWEEN_LINES:
            return
        self._printed_at = time.monotonic()
        done = f"{self._done / self._total:.0%}" if self._total else f"{self._done:,.0f}"
        _console().print(f"{self._task}: {done} {self._status}".rstrip())
