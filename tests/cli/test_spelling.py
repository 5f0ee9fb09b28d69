"""The library names parameters as Python does, and the command shows them as flags."""

import ast
import pickle
import re
from pathlib import Path

import pytest
import typer

import factorloom
from factorloom._cli.main import build_app
from factorloom._cli.spelling import with_flags
from factorloom._runtime.wording import Message
from factorloom.errors import InputError

SOURCE = Path(factorloom.__file__).parent
MENTION = re.compile(r"`([a-z][a-z0-9_]*|\{[^`]*\})(=[^`]*)?`")


def library_trees():
    """Yield the path and the syntax tree of each module outside the command's own package."""
    for path in sorted(SOURCE.rglob("*.py")):
        if "_cli" not in path.relative_to(SOURCE).parts:
            yield path.relative_to(SOURCE).as_posix(), ast.parse(path.read_text())


def templates_in(tree):
    """Yield the nodes that are passed to `Message`, directly or by the name `template`."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "Message":
            yield node.args[0]
        elif isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "template":
            yield node.value


def summaries_in(tree):
    """Yield the nodes inside the declarations of dataclass fields, which document parameters."""
    for node in ast.walk(tree):
        if isinstance(node, ast.AnnAssign) and isinstance(node.value, ast.Call):
            yield from node.value.args


def texts_in(node):
    """Yield the string literals and f-strings under a node, without docstrings."""
    if isinstance(node, ast.JoinedStr):
        yield node, ast.unparse(node)
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node, node.value
    elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
        for child in ast.iter_child_nodes(node):
            yield from texts_in(child)


def flags_of(command):
    flags = set()
    for option in command.params:
        flags.update(option.opts, option.secondary_opts)
    for subcommand in getattr(command, "commands", {}).values():
        flags |= flags_of(subcommand)
    return flags


@pytest.mark.parametrize(
    ("template", "shown"),
    [
        ("lower `learning_rate` or `n_factors`", "lower --learning-rate or --factors"),
        (
            'use `model="fm"`, `early_stop=False` or `exact=True`',
            "use --model fm, --no-early-stop or --exact",
        ),
        ("pass `columns={'lat': 'y', 'lon': 'x 1'}`", "pass --column lat=y --column 'lon=x 1'"),
        ("`sample=0` scores all", "--sample 0 scores all"),
        ("run `git lfs pull`", "run `git lfs pull`"),
    ],
)
def test_the_command_shows_a_parameter_as_its_flag(template, shown):
    assert Message(template) == template
    assert with_flags(Message(template)) == shown


def test_a_message_keeps_its_parameters_when_it_is_combined_and_pickled():
    cause = InputError(Message("no `{name}` in {file}", name="n_factors", file="`l2` {x}.csv"))
    message = "failed: " + Message("{cause}; try `multi={example}`", cause=cause, example={"a": 1})
    message = pickle.loads(pickle.dumps(message + " `k`"))
    assert message == "failed: no `n_factors` in `l2` {x}.csv; try `multi={'a': 1}` `k`"
    assert with_flags(message) == "failed: no --factors in `l2` {x}.csv; try --multi a=1 `k`"


def test_the_command_leaves_the_users_own_backticks_alone(cli, tmp_path):
    path = tmp_path / "`seed`.csv"
    path.write_text("`price`,site\n1,a\n2,b\n")
    refusal = cli("click", "fit", path, "-o", tmp_path / "model", status=2).err
    assert "--label" in refusal
    assert "'`price`'" in refusal
    missing = cli("info", tmp_path / "`model`", status=2).err
    assert "`model`" in missing


def test_the_library_spells_no_flag_in_a_message():
    spelled = []
    for path, tree in library_trees():
        for _, text in texts_in(tree):
            if re.search(r"\s--[a-z]|^--[a-z0-9-]+\s", text):
                spelled.append((path, text))
    assert spelled == []


def test_a_text_that_names_a_parameter_is_the_template_of_a_message():
    plain = []
    for path, tree in library_trees():
        templates = list(templates_in(tree))
        summaries = list(summaries_in(tree))
        plain += [(path, node.lineno) for node in templates if isinstance(node, ast.JoinedStr)]
        if path == "_runtime/wording.py":
            continue
        for node, text in texts_in(tree):
            is_documentation = node in summaries or re.search(r"\n|\\n", text)
            if MENTION.search(text) and node not in templates and not is_documentation:
                plain.append((path, node.lineno))
    assert plain == []


def test_each_parameter_that_a_message_names_has_a_flag():
    named = set()
    for _, tree in library_trees():
        for node in [*templates_in(tree), *summaries_in(tree)]:
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                shown = with_flags(Message(node.value))
                named.update(re.findall(r"(?<!\S)--[a-z0-9-]+", shown))
    assert named - flags_of(typer.main.get_command(build_app())) == set()
