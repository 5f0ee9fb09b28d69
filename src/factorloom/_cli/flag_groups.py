"""Flags that several commands share, written once as the fields of a dataclass."""

import functools
import inspect
from collections.abc import Callable, Iterator
from dataclasses import is_dataclass
from typing import Any


def with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Turn each of a command's arguments that is a dataclass into a flag for each of its fields. Groups may nest."""

    @functools.wraps(command)
    def flagged(**flags: Any) -> None:
        _call(command, flags)

    parameters = list(_flags_of(command))
    flagged.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    flagged.__annotations__ = {each.name: each.annotation for each in parameters}
    return flagged


def _flags_of(taker: Any) -> Iterator[inspect.Parameter]:
    for each in inspect.signature(taker).parameters.values():
        yield from (
            _flags_of(each.annotation) if is_dataclass(each.annotation) else [each.replace(kind=each.KEYWORD_ONLY)]
        )


def _call(taker: Any, flags: dict[str, Any]) -> Any:
    kinds = {name: each.annotation for name, each in inspect.signature(taker).parameters.items()}
    return taker(**{name: _call(kind, flags) if is_dataclass(kind) else flags[name] for name, kind in kinds.items()})
