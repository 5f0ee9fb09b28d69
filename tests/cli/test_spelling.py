import ast
import re
from pathlib import Path

import pytest
import typer

import factorloom
from factorloom._cli.main import app
from factorloom._cli.spelling import with_flags

SOURCE = Path(factorloom.__file__).parent


def library_texts():
    """Every text outside the command's own package, docstrings apart."""
    for path in sorted(set(SOURCE.rglob("*.py")) - set((SOURCE / "_cli").rglob("*.py"))):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        docstrings = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
        texts = (
            node for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)
        )
        yield from ((path.name, node.value) for node in texts if id(node) not in docstrings)


def flags_of(command):
    own = {flag for option in command.params for flag in (*option.opts, *option.secondary_opts)}
    return own.union(*map(flags_of, getattr(command, "commands", {}).values()))


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("lower `learning_rate` or `n_factors`", "lower --learning-rate or --factors"),
        (
            'use `model="fm"`, `early_stop=False` or `exact=True`',
            "use --model fm, --no-early-stop or --exact",
        ),
        ("pass `columns={'lat': 'y', 'lon': 'x 1'}`", "pass --column lat=y --column 'lon=x 1'"),
        ("run `git lfs pull`", "run `git lfs pull`"),
    ],
)
def test_the_command_shows_a_parameter_as_its_flag(message, shown):
    assert with_flags(message) == shown


def test_the_library_spells_no_flag_in_a_message():
    assert [
        (name, text)
        for name, text in library_texts()
        if re.search(r"\s--[a-z]|^--[a-z0-9-]+\s", text)
    ] == []


def test_each_parameter_that_a_message_names_has_a_flag():
    messages = (
        with_flags(text) for _, text in library_texts() if "\n" not in text
    )  # The longer ones document classes.
    named = {flag for message in messages for flag in re.findall(r"(?<!\S)--[a-z0-9-]+", message)}
    assert named - flags_of(typer.main.get_command(app)) <= {"--no-"}
