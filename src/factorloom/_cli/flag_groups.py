"""Flags that are written once, as the fields of a dataclass or of a table of parameters."""

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import is_dataclass
from typing import Annotated, Any, get_origin

import typer

from factorloom._cli.options import split_names, split_pairs
from factorloom._cli.spelling import with_flags
from factorloom._runtime.parameters import COMMAND, Entry, ParameterTable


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
    if _is_table(taker):
        yield from map(_flag, taker.entries(COMMAND))
        return
    for each in inspect.signature(taker).parameters.values():
        yield from (
            _flags_of(each.annotation)
            if is_dataclass(each.annotation)
            else [each.replace(kind=each.KEYWORD_ONLY)]
        )


def _call(taker: Any, flags: dict[str, Any]) -> Any:
    if _is_table(taker):
        return taker(
            **{entry.name: _value(entry, flags[entry.name]) for entry in taker.entries(COMMAND)}
        )
    kinds = {name: each.annotation for name, each in inspect.signature(taker).parameters.items()}
    return taker(
        **{
            name: _call(kind, flags) if is_dataclass(kind) else flags[name]
            for name, kind in kinds.items()
        }
    )


def _is_table(taker: Any) -> bool:
    return isinstance(taker, type) and issubclass(taker, ParameterTable)


def _flag(entry: Entry) -> inspect.Parameter:
    about, repeats = entry.about, get_origin(entry.kind) in (Sequence, Mapping)
    kind = list[str] | None if repeats else str | None if entry.kind is Any else entry.kind
    default = None if repeats else False if kind is bool else entry.default
    option = typer.Option(
        entry.flag,
        metavar=about.metavar,
        help=("Do not " + about.summary[0].lower() + about.summary[1:])
        if entry.default is True
        else with_flags(about.description),
        show_default=about.unset or (kind is not bool and default is not None),
        rich_help_panel=about.panel,
    )
    return inspect.Parameter(
        entry.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=default,
        annotation=Annotated[kind, option],
    )


def _value(entry: Entry, given: Any) -> Any:
    if get_origin(entry.kind) is Sequence:
        return tuple(split_names(given))
    if get_origin(entry.kind) is Mapping:
        return split_pairs(given, entry.flag, str(entry.about.metavar))
    return not given if entry.default is True else given
