"""Flags that several commands share, written once as the fields of a dataclass."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from typing import Any


def with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Turn each of a command's arguments that is a dataclass into a flag for each of its fields."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {name: each.annotation for name, each in own.items() if is_dataclass(each.annotation)}

    @functools.wraps(command)
    def flagged(**flags: Any) -> None:
        for name, group in groups.items():
            flags[name] = group(**{field.name: flags.pop(field.name) for field in fields(group)})
        command(**flags)

    parameters = [
        parameter.replace(kind=parameter.KEYWORD_ONLY)
        for name, each in own.items()
        for parameter in (inspect.signature(groups[name]).parameters.values() if name in groups else [each])
    ]
    flagged.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    flagged.__annotations__ = {each.name: each.annotation for each in parameters}
    return flagged
