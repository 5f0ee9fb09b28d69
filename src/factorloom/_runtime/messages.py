"""Notices, warnings and progress bars. They go to standard error, and the library is silent unless asked."""

import contextlib
import functools
import logging
import time
import warnings
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

from factorloom.errors import FactorloomWarning

_SECONDS_BETWEEN_LINES = 5.0

_log = logging.getLogger("factorloom")
_shown: ContextVar[bool] = ContextVar("shown", default=False)
_respell: ContextVar[Callable[[str], str]] = ContextVar("respell", default=str)
_bars: ContextVar[Any] = ContextVar("bars", default=None)


@functools.cache
def _console() -> Any:
    from rich.console import Console

    return Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


@contextlib.contextmanager
def showing(shown: bool = True) -> Iterator[None]:
    """Show or hide notices and progress within the block."""
    token = _shown.set(shown)
    try:
        yield
    finally:
        _shown.reset(token)


@contextlib.contextmanager
def respelling(respell: Callable[[str], str]) -> Iterator[None]:
    """Pass the notices that are shown within the block through a function."""
    token = _respell.set(respell)
    try:
        yield
    finally:
        _respell.reset(token)


def notice(message: str) -> None:
    """Say what was decided or dropped. When not shown, it is logged to `factorloom` at level INFO."""
    if _shown.get():
        _console().print(_respell.get()(message))
    else:
        _log.info(message)


def warn(message: str) -> None:
    """Say that the result is probably not what was meant. `--quiet` does not hide it."""
    warnings.warn(message, FactorloomWarning, stacklevel=3)


@contextlib.contextmanager
def progress(task: str, total: float | None = None) -> Iterator[Callable[..., None]]:
    """Yield `advance(amount=1, status=None)`. A terminal gets a bar; a log gets a line every few seconds."""
    if not _shown.get():
        yield lambda amount=1, status=None: None
    elif _console().is_terminal:
        with _bar(task, total) as advance:
            yield advance
    else:
        yield _line_printer(task, total)


@contextlib.contextmanager
def _bar(task: str, total: float | None) -> Iterator[Callable[..., None]]:
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    with contextlib.ExitStack() as stack:
        if (bars := _bars.get()) is None:  # Nested tasks share one display.
            name, state = (
                TextColumn(text, markup=False)
                for text in ("{task.description}", "{task.fields[status]}")
            )
            columns = name, BarColumn(24), TaskProgressColumn(), TimeElapsedColumn(), state
            bars = stack.enter_context(
                Progress(*columns, console=_console(), transient=True, redirect_stdout=False)
            )
            stack.callback(_bars.reset, _bars.set(bars))
        bar = bars.add_task(task, total=total, status="")
        stack.callback(bars.remove_task, bar)

        def advance(amount: float = 1, status: str | None = None) -> None:
            bars.update(bar, advance=amount, **({} if status is None else {"status": status}))

        yield advance


def _line_printer(task: str, total: float | None) -> Callable[..., None]:
    done, last_status, last_line = 0.0, "", time.monotonic()

    def advance(amount: float = 1, status: str | None = None) -> None:
        nonlocal done, last_status, last_line
        done, last_status = done + amount, status or last_status
        if time.monotonic() - last_line >= _SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            _console().print(
                f"{task}: {f'{done / total:.0%}' if total else f'{done:,.0f}'} {last_status}".rstrip()
            )

    return advance
