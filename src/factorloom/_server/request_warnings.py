"""Putting the warnings that a request causes into its reply.

By default, Python prints each distinct warning and remembers it for ever. Callers could then fill
the log and the memory, and the caller who needs a warning would not see it.
"""

import warnings
from contextvars import ContextVar
from typing import Any

from factorloom.errors import FactorloomWarning

_MOST_WARNINGS = 10
_LONGEST_WARNING = 1000

_of_request: ContextVar[list[str] | None] = ContextVar("warnings_of_request", default=None)


def divert_warnings() -> None:
    """Send this process's Factorloom warnings to the current request. Call it once in a worker.

    A warning outside a request is dropped, because the loader has already shown it.
    """
    show_other = warnings.showwarning

    def show(
        message: Warning | str, category: type[Warning], *arguments: Any, **keywords: Any
    ) -> None:
        if issubclass(category, FactorloomWarning):
            _add(str(message)[:_LONGEST_WARNING])
        else:
            show_other(message, category, *arguments, **keywords)

    # With "always", Python keeps no record of the warnings.
    warnings.simplefilter("always", FactorloomWarning)
    warnings.showwarning = show


def begin_request() -> None:
    _of_request.set([])


def warnings_of_request() -> list[str]:
    return _of_request.get() or []


def _add(message: str) -> None:
    messages = _of_request.get()
    if messages is not None and message not in messages and len(messages) < _MOST_WARNINGS:
        messages.append(message)
