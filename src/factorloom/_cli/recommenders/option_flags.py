"""Flags for the options of a list, made from the tables in `_recommend/options.py`."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from factorloom._cli.lists import ids_or_file
from factorloom._cli.options import split_names, split_pairs
from factorloom._cli.spelling import with_flags
from factorloom._recommend import options
from factorloom._recommend.options import OptionTable, RecommenderKind
from factorloom._runtime.inputs import InputFile
from factorloom._runtime.parameters import Entry
from factorloom._runtime.wording import Message
from factorloom.errors import InputError

Command = Callable[..., None]

_FILE_ENDINGS = (".csv", ".tsv", ".txt", ".gz", ".zst", ".parquet", ".xlsx", ".json", ".jsonl")
_LONGEST_PATH = 200


def _as_given(value: Any, flag: str) -> Any:
    return value


def _ids(text: str, flag: str) -> InputFile | list[str] | None:
    return ids_or_file(text)


def _history(text: str, flag: str) -> InputFile | list[str] | None:
    """Read `A,B` or `@FILE`. The name of a file is also recognised without its @."""
    if text.startswith("@"):
        return ids_or_file(text)
    looks_like_a_file = text == "-" or text.startswith("/") or text.lower().endswith(_FILE_ENDINGS)
    if looks_like_a_file or (len(text) < _LONGEST_PATH and Path(text).is_file()):
        return InputFile(text)
    return ids_or_file(text)


def _names(text: str, flag: str) -> list[str]:
    return split_names([text])


def _position(text: str, flag: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f"{flag} takes LAT,LON, such as 40.75,-73.99, not {text!r}") from None


def _column_values(pairs: list[str], flag: str) -> dict[str, str]:
    return split_pairs(pairs, flag, "COLUMN=VALUE")


def _limits(texts: list[str], flag: str) -> dict[str, int]:
    return _numbers_by_key(texts, "=", int, f"{flag} takes COLUMN=N, such as brand=2")


def _boosts(texts: list[str], flag: str) -> dict[str, float]:
    return _numbers_by_key(
        texts, ":", float, f"{flag} takes CONDITION:FACTOR, such as new=true:1.5"
    )


def _numbers_by_key(
    texts: list[str], mark: str, convert: Callable[[str], Any], usage: str
) -> dict[str, Any]:
    numbers = {}
    for text in texts:
        key, _, number = text.rpartition(mark)
        try:
            numbers[key.strip()] = convert(number if key else "")
        except ValueError:
            raise InputError(f"{usage}, not {text!r}") from None
    return numbers


class _FlagForm(NamedTuple):
    """How the command takes one type of option."""

    annotation: Any
    parse: Callable[[Any, str], Any]  # Given the flag's value and name, returns Python's argument.


_FORMS = {
    bool: _FlagForm(bool, _as_given),
    int: _FlagForm(int, _as_given),
    float | None: _FlagForm(float | None, _as_given),
    options.Id: _FlagForm(str | None, _as_given),
    options.Ids: _FlagForm(str | None, _ids),
    options.History: _FlagForm(str | None, _history),
    options.Session: _FlagForm(str | None, _ids),
    options.Names: _FlagForm(str | None, _names),
    options.Time: _FlagForm(str | None, _as_given),
    options.Position: _FlagForm(str | None, _position),
    options.ColumnValues: _FlagForm(list[str] | None, _column_values),
    options.Conditions: _FlagForm(list[str] | None, _as_given),
    options.Limits: _FlagForm(list[str] | None, _limits),
    options.Boosts: _FlagForm(list[str] | None, _boosts),
}


def with_option_flags(
    kind: RecommenderKind, **tables: type[OptionTable]
) -> Callable[[Command], Command]:
    """Replace each named argument of a command by the flags of a table of options.

    The command receives that argument as a dict: the options that were given, in Python's form.
    """

    def add_flags(command: Command) -> Command:
        @functools.wraps(command)
        def with_parsed_options(**flags: Any) -> None:
            parsed = {argument: _pop_options(table, flags) for argument, table in tables.items()}
            command(**flags, **parsed)

        parameters = []
        for name, parameter in inspect.signature(command).parameters.items():
            if name in tables:
                parameters += [_flag_for(kind, entry) for entry in tables[name].entries()]
            else:
                parameters.append(parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY))
        with_parsed_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        return with_parsed_options

    return add_flags


def _flag_for(kind: RecommenderKind, entry: Entry) -> inspect.Parameter:
    about = entry.about
    option = typer.Option(
        entry.flag,
        metavar=about.metavar,
        help=with_flags(Message(kind.reword(about.description))),
        rich_help_panel=about.panel and kind.reword(about.panel),
    )
    return inspect.Parameter(
        entry.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=entry.default,
        annotation=Annotated[_FORMS[entry.annotation].annotation, option],
    )


def _pop_options(table: type[OptionTable], flags: dict[str, Any]) -> dict[str, Any]:
    given = {}
    for entry in table.entries():
        value = flags.pop(entry.name)
        if value != entry.default:
            given[entry.name] = _FORMS[entry.annotation].parse(value, entry.flag)
    return given
