"""A warning that a request causes goes into its reply.

By default Python would print each distinct warning and remember it for ever. Callers could then fill the log and the
memory, and the one who needs the warning would not see it.
"""

import warnings
from contextvars import ContextVar
from typing import Any

from factorloom.errors import FactorloomWarning

_MOST_WARNINGS = 10
_LONGEST_WARNING = 1000

_of_request: ContextVar[list[str] | None] = ContextVar("warnings_of_request", default=None)


def divert_warnings() -> None:
    """Call it once in a worker. Outside a request, a warning repeats one that the loader has shown, and is dropped."""
    show_other = warnings.showwarning

    def show(
        message: Warning | str, category: type[Warning], *arguments: Any, **keywords: Any
    ) -> None:
        if issubclass(category, FactorloomWarning):
            _add(str(message)[:_LONGEST_WARNING])
        else:
            show_other(message, category, *arguments, **keywords)

    warnings.simplefilter(
        "always", FactorloomWarning
    )  # With "always", Python keeps no record of them.
    warnings.showwarning = show


def begin_request() -> None:
    _of_request.set([])


def warnings_of_request() -> list[str]:
    return _of_request.get() or []


def _add(message: str) -> None:
    messages = _of_request.get()
    if messages is not None and message not in messages and len(messages) < _MOST_WARNINGS:
        messages.append(message)
