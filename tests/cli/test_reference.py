import re
from collections import Counter

import typer

import factorloom as fl
from docs import make_reference
from factorloom._cli.main import build_app

TEXT = make_reference.PAGE.read_text(encoding="utf-8")


def flags_of(command):
    for parameter in command.params:
        spellings = [*parameter.opts, *parameter.secondary_opts]
        yield from (flag for flag in spellings if flag.startswith("-"))
    for inner in getattr(command, "commands", {}).values():
        yield from flags_of(inner)


def test_the_reference_is_up_to_date():
    assert make_reference.page() == TEXT, "run `make docs`"


def test_each_flag_has_exactly_one_row():
    first_cells = " ".join(re.findall(r"^\| `(-[^`]*)`", TEXT, re.MULTILINE))
    rows = Counter(re.findall(r"(?<!\S)-[-\w]+", first_cells))
    flags = set(flags_of(typer.main.get_command(build_app()))) - {"--version"}
    assert rows == Counter(flags)


def test_each_public_name_has_a_row_that_says_what_it_is_for():
    described = set(re.findall(r"^\| `(\w+)` \| [^ |]", TEXT, re.MULTILINE))
    for module in (fl, fl.errors, fl.evaluation, fl.spark, fl.tensor):
        missing = [name for name in module.__all__ if name not in described]
        assert [name for name in missing if f"### `factorloom.{name}`" not in TEXT] == []
    assert {"FMLayer", "from_model"} <= described
