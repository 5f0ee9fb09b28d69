"""Groups of flags that several commands share.

Typer makes a flag of each argument of a command. With `with_flag_groups`, an argument may instead
be a group: a dataclass whose fields are annotated for Typer, or a `ParameterTable`. The command
line gets a flag for each field, and the command receives the filled-in object.

Typer also gives an input of rows as a list of paths. The command receives one `InputFile`.
"""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import is_dataclass
from typing import Annotated, Any, get_args, get_origin

import typer
from typer.models import ArgumentInfo

from factorloom._cli.options import rows_path, split_names, split_pairs
from factorloom._cli.spelling import with_flags
from factorloom._runtime.inputs import InputFile
from factorloom._runtime.parameters import COMMAND, Entry, ParameterTable
from factorloom._runtime.wording import Message
from factorloom.errors import InputError

_CONTEXT = inspect.Parameter(
    "typer_context", inspect.Parameter.KEYWORD_ONLY, annotation=typer.Context
)


def with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command one flag for each field of its dataclass arguments. Groups may nest."""

    parameters = _flatten(command)
    inputs = [flag for flag in parameters if _takes_rows(flag)]

    @functools.wraps(command)
    def flat_command(typer_context: typer.Context, **flags: Any) -> None:
        _refuse_stray_paths(typer_context.obj or [], inputs, flags)
        for name in (flag.name for flag in inputs):
            flags[name] = InputFile.of(flags[name]) if flags[name] else None
        _call_with_flags(command, flags)

    parameters = [_as_list_of_paths(flag) if flag in inputs else flag for flag in parameters]
    parameters.append(_CONTEXT)
    flat_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    flat_command.__annotations__ = {flag.name: flag.annotation for flag in parameters}
    return flat_command


def _takes_rows(flag: inspect.Parameter) -> bool:
    return any(getattr(part, "parser", None) is rows_path for part in get_args(flag.annotation))


def _as_list_of_paths(flag: inspect.Parameter) -> inspect.Parameter:
    declaration = get_args(flag.annotation)[1]
    paths: Any = list[str] if flag.default is flag.empty else list[str] | None
    return flag.replace(annotation=Annotated[paths, declaration])


def _refuse_stray_paths(
    words: Sequence[str], inputs: Sequence[inspect.Parameter], flags: dict[str, Any]
) -> None:
    """Refuse `TRAIN --valid a.csv b.csv`, which a shell makes of a pattern with no quotes.

    The second file would silently join those of the argument.
    """
    arguments: list[str] = []
    options = set()
    for flag in inputs:
        if isinstance(get_args(flag.annotation)[1], ArgumentInfo):
            arguments += flags[flag.name] or []
        else:
            options.add("--" + flag.name.replace("_", "-"))
    for option, following in zip(words, words[2:], strict=False):
        if option in options and following in arguments and len(arguments) > 1:
            raise InputError(
                f"it is unclear whether {following} belongs to {option}; put a pattern in quotes "
                f"or repeat {option}, and name all other files before it"
            )


def _flatten(target: Any) -> list[inspect.Parameter]:
    """Return the flags of a command or a group, with those of the groups that it takes."""
    if _is_parameter_table(target):
        return [_declare_flag(entry) for entry in target.entries(COMMAND)]
    flags = []
    for argument in inspect.signature(target).parameters.values():
        if is_dataclass(argument.annotation):
            flags += _flatten(argument.annotation)
        else:
            flags.append(argument.replace(kind=inspect.Parameter.KEYWORD_ONLY))
    return flags


def _call_with_flags(target: Any, flags: dict[str, Any]) -> Any:
    """Run a command, or construct a group, with its share of the parsed flags."""
    arguments = {}
    if _is_parameter_table(target):
        for entry in target.entries(COMMAND):
            arguments[entry.name] = _parse_value(entry, flags[entry.name])
        return target(**arguments)
    for name, argument in inspect.signature(target).parameters.items():
        if is_dataclass(argument.annotation):
            arguments[name] = _call_with_flags(argument.annotation, flags)
        else:
            arguments[name] = flags[name]
    return target(**arguments)


def _is_parameter_table(target: Any) -> bool:
    return isinstance(target, type) and issubclass(target, ParameterTable)


def _declare_flag(entry: Entry) -> inspect.Parameter:
    """Return the argument from which Typer makes the flag for a table's parameter."""
    flag_type, default = _flag_type_and_default(entry)
    has_default_to_show = flag_type is not bool and default is not None
    option = typer.Option(
        entry.flag,
        metavar=entry.about.metavar,
        help=_help_text(entry),
        show_default=entry.about.unset or has_default_to_show,
        rich_help_panel=entry.about.panel,
    )
    return inspect.Parameter(
        entry.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=default,
        annotation=Annotated[flag_type, option],
    )


def _flag_type_and_default(entry: Entry) -> tuple[Any, Any]:
    if get_origin(entry.annotation) in (Sequence, Mapping):
        return list[str] | None, None  # The flag may be repeated.
    if entry.annotation is Any:
        return str | None, entry.default
    if entry.annotation is bool:
        return bool, False
    return entry.annotation, entry.default


def _help_text(entry: Entry) -> str:
    if entry.default is True:  # Its flag turns it off.
        summary = entry.about.summary
        return f"Do not {summary[0].lower()}{summary[1:]}"
    return with_flags(Message(entry.about.description))


def _parse_value(entry: Entry, flag_value: Any) -> Any:
    """Return a parameter's value from that of its flag."""
    if get_origin(entry.annotation) is Sequence:
        return tuple(split_names(flag_value))
    if get_origin(entry.annotation) is Mapping:
        return split_pairs(flag_value, entry.flag, str(entry.about.metavar))
    if entry.default is True:
        return not flag_value
    return flag_value
