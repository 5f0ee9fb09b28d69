"""Write reference.md's tables from the command and the docstrings. `make docs` runs this."""

import ast
import importlib
import inspect
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import typer

import factorloom
from factorloom._cli.main import build_app

PAGE = Path(__file__).with_name("reference.md")
IMPORTED_MODULES = (
    "factorloom",
    "factorloom.evaluation",
    "factorloom.tensor",
    "factorloom.spark",
    "factorloom.errors",
)
_START = "<!-- Made by `make docs` from here -->"
_END = "<!-- to here -->"
_MOST_LABELS = 3  # A meaning that more commands share is listed last, as "Otherwise".

Uses = dict[str, Any]  # One flag's option in each command that takes it, by the command's name.


def page() -> str:
    """Return the text of reference.md, with its generated part brought up to date."""
    text = PAGE.read_text(encoding="utf-8")
    before = text.partition(_START)[0]
    after = text.partition(_END)[2]
    generated = "\n\n".join([_START, *_command_paragraphs(), *_python_paragraphs(), _END])
    return before + generated + after


def _table(heading: list[str], rows: Iterable[list[str]]) -> str:
    lines = [heading, ["---"] * len(heading), *rows]
    escaped = [[cell.replace("|", "\\|") for cell in line] for line in lines]
    return "\n".join("| " + " | ".join(cells) + " |" for cells in escaped)


def _code_list(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _summary(docstring: str | None) -> str:
    """Return the first paragraph, on one line."""
    return " ".join(inspect.cleandoc(docstring or "").partition("\n\n")[0].split())


# Commands.


def _command_paragraphs() -> Iterator[str]:
    """Yield a section for each command, and then one for the flags that several of them take."""
    commands = dict(_leaf_commands(typer.main.get_command(build_app())))
    flags: dict[str, Uses] = defaultdict(dict)
    for name, command in commands.items():
        for option in _options(command):
            flags[_flag(option)][name] = option
    shared = {flag: uses for flag, uses in flags.items() if len(uses) > 1}

    yield "## Commands"
    for name, command in commands.items():
        options = _options(command)
        arguments = [str(each.metavar) for each in command.params if each not in options]
        yield f"### `{' '.join([name, *arguments])}`"
        yield _summary(command.help)
        own = [option for option in options if _flag(option) not in shared]
        if own:
            yield _table(["Flag", "Meaning"], [_flag_row({name: option}) for option in own])
        others = [_flag(option) for option in options if option not in own]
        if others:
            yield f"[Shared flags](#shared-flags): {_code_list(others)}."

    yield "## Shared flags"
    yield 'In the `poi` commands, read "place" for "item".'
    in_order = sorted(shared, key=lambda flag: flag.lstrip("-"))
    yield _table(["Flag", "Meaning"], [_flag_row(shared[flag]) for flag in in_order])


def _leaf_commands(command: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each command that has no subcommands, with its full name, such as `click fit`."""
    children = getattr(command, "commands", {})
    if not children:
        yield name.strip(), command
    for child_name, child in children.items():
        yield from _leaf_commands(child, f"{name} {child_name}")


def _options(command: Any) -> list[Any]:
    return [parameter for parameter in command.params if parameter.opts[0].startswith("-")]


def _flag(option: Any) -> str:
    """Return the spelling that an option is listed under, whatever order its aliases are in."""
    return str(min(option.opts))


def _flag_row(uses: Uses) -> list[str]:
    """Return a flag's cells. If its meaning depends on the command, each meaning has a line."""
    spellings: dict[str, None] = {}
    metavars: dict[str, None] = {}
    commands_by_meaning: dict[str, list[str]] = defaultdict(list)
    for command, option in uses.items():
        spellings |= dict.fromkeys([*option.opts, *option.secondary_opts])
        if option.metavar and not option.is_flag:
            metavars[option.metavar] = None
        meaning = _meaning(option)
        as_for_items = meaning.replace("place", "item").replace("Place", "Item")
        if as_for_items in commands_by_meaning:
            meaning = as_for_items
        commands_by_meaning[meaning].append(command)

    flag = f"`{', '.join(spellings)} {' or '.join(metavars)}".rstrip() + "`"
    if len(commands_by_meaning) == 1:
        return [flag, *commands_by_meaning]
    labels = {text: _shortest_labels(names, uses) for text, names in commands_by_meaning.items()}
    usual = max(labels, key=lambda meaning: len(labels[meaning]))
    if len(labels[usual]) > _MOST_LABELS:
        del labels[usual]
        labels[usual] = ["Otherwise"]
    return [flag, "<br>".join(f"**{', '.join(names)}:** {text}" for text, names in labels.items())]


def _shortest_labels(commands: list[str], uses: Uses) -> list[str]:
    """Name these commands by their group, such as `poi`, where no other in it takes the flag."""
    others = [command for command in uses if command not in commands]
    labels: dict[str, None] = {}
    for command in commands:
        label = command
        while group := label.rpartition(" ")[0]:
            if any(other.startswith(f"{group} ") for other in others):
                break
            label = group
        labels[label] = None
    return list(labels)


def _meaning(option: Any) -> str:
    if isinstance(option.show_default, str):
        return f"{option.help} Default: {option.show_default}."
    if option.default is None or option.is_flag or option.required or not option.show_default:
        return str(option.help)
    return f"{option.help} Default: {option.default}."


# Python.


def _python_paragraphs() -> Iterator[str]:
    yield "## Python"
    for module_name in IMPORTED_MODULES:
        module = importlib.import_module(module_name)
        rows = []
        first_with: dict[tuple[str, ...], str] = {}  # The first class with each list of members.
        for name in sorted(module.__all__, key=str.lower):
            value = getattr(module, name)
            if isinstance(value, ModuleType):
                continue
            members = tuple(_members(value))
            listed = _code_list(members)
            if len(members) > 3 and first_with.setdefault(members, name) != name:
                listed = f"As `{first_with[members]}`"
            rows.append([f"`{name}`", _summary(value.__doc__), listed])
        yield f"### `{module_name}`"
        n_columns = 3 if any(members for _, _, members in rows) else 2
        heading = ["Name", "Purpose", "Methods and attributes"]
        yield _table(heading[:n_columns], [row[:n_columns] for row in rows])
    yield "### `factorloom.keras`"
    yield _table(["Name", "Purpose"], _keras_rows())


def _keras_rows() -> list[list[str]]:
    """Read the Keras module's source, since importing it is slow and needs a backend."""
    folder = Path(factorloom.__file__).with_name("keras")
    docstrings = {}
    public_names = []
    for path in folder.glob("*.py"):
        for node in ast.parse(path.read_text(encoding="utf-8")).body:
            if isinstance(node, ast.ClassDef | ast.FunctionDef):
                docstrings[node.name] = _docstring_in_source(node)
            elif isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__":
                public_names += ast.literal_eval(node.value)
    return [
        [f"`{name}`", _summary(docstrings[name])] for name in sorted(public_names, key=str.lower)
    ]


def _docstring_in_source(node: ast.ClassDef | ast.FunctionDef) -> str | None:
    """A layer builds its `__doc__` from a summary and a shared text. Return the summary then."""
    for statement in node.body:
        if isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]) == "__doc__":
            parts = [part for part in ast.walk(statement) if isinstance(part, ast.Constant)]
            return str(min(parts, key=lambda part: (part.lineno, part.col_offset)).value)
    return ast.get_docstring(node)


def _members(value: Any) -> Iterator[str]:
    """Yield a class's public methods, properties and fields, but not those of other libraries."""
    if not inspect.isclass(value):
        return
    fields = getattr(value, "__dataclass_fields__", None) or getattr(value, "_fields", ())
    for name in sorted({*dir(value), *fields}):
        member = inspect.getattr_static(value, name, None)
        function = getattr(member, "fget", getattr(member, "__func__", member))
        is_ours = (getattr(function, "__module__", None) or "").startswith("factorloom")
        if not name.startswith("_") and (is_ours or name in fields):
            yield name


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
