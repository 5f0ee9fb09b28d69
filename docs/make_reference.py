"""Write the tables of flags in reference.md from the command itself: `make docs`."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer

from factorloom._cli.main import app

PAGE = Path(__file__).with_name("reference.md")
_START, _END = "<!-- Made by `make docs` from here -->", "<!-- to here -->"


def _commands(command: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    children = getattr(command, "commands", {})
    if not children:
        yield path.strip(), command
    for name, child in children.items():
        yield from _commands(child, f"{path} {name}")


def _row(option: Any) -> str:
    flag = ", ".join([*option.opts, *option.secondary_opts]) + f" {option.metavar or ''}" * (
        not option.is_flag
    )
    unset = option.default is None or option.is_flag or option.required or not option.show_default
    default = (
        option.show_default
        if isinstance(option.show_default, str)
        else ""
        if unset
        else option.default
    )
    return (
        "| "
        + " | ".join(
            str(cell).replace("|", "\\|") for cell in (f"`{flag.strip()}`", option.help, default)
        )
        + " |"
    )


def _table(rows: list[str]) -> str:
    return (
        "\n".join(["| Flag | Meaning | Default |", "|---|---|---|", *rows]) + "\n" if rows else ""
    )


def tables() -> str:
    """A flag that means the same in three commands or more is listed once."""
    commands, takers = dict(_commands(typer.main.get_command(app))), defaultdict(list)
    options = {
        name: [each for each in command.params if each.opts[0][0] == "-"]
        for name, command in commands.items()
    }
    for name, own in options.items():
        for option in own:
            takers[_row(option)].append(name)
    common, parts = [row for row, names in takers.items() if len(names) > 2], []
    for name, command in commands.items():
        arguments = "".join(
            f" {each.metavar}" for each in command.params if each not in options[name]
        )
        shared = ", ".join(
            f"`{option.opts[0]}`" for option in options[name] if _row(option) in common
        )
        own = _table([row for row in map(_row, options[name]) if row not in common])
        parts += [f"### `{name}{arguments}`\n", f"{command.help.splitlines()[0]}\n", own]
        parts += [f"[Common flags](#common-flags): {shared}.\n"] if shared else []
    return "\n".join(filter(None, [*parts, "### Common flags\n", _table(common)]))


def page() -> str:
    text = PAGE.read_text()
    return f"{text.partition(_START)[0]}{_START}\n\n{tables()}\n{_END}{text.partition(_END)[2]}"


if __name__ == "__main__":
    PAGE.write_text(page())
