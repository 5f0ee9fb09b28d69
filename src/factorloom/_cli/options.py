"""Flags that mean the same in every command."""

from pathlib import Path
from typing import Annotated, Any

import typer

from factorloom._runtime.extras import require_extra
from factorloom._runtime.files import check_output
from factorloom._runtime.inputs import InputFile
from factorloom._runtime.run import RUNNING
from factorloom.errors import InputError

READING = "Reading files"  # The title of a panel in the help.


def input_argument(metavar: str, summary: str) -> Any:
    """Declare an argument that names a file to read, which may be a pipe or `-`."""
    return typer.Argument(metavar=metavar, help=summary, show_default=False, parser=InputFile)


def input_option(summary: str, metavar: str, panel: str | None = None) -> Any:
    """Declare a flag that names a file to read, which may be a pipe or `-`."""
    return typer.Option(metavar=metavar, help=summary, parser=InputFile, rich_help_panel=panel)


def rows_argument(metavar: str, summary: str) -> Any:
    """Declare an argument that takes any number of files, folders or patterns, as one input."""
    return typer.Argument(metavar=metavar, help=summary, show_default=False, parser=rows_path)


def rows_option(summary: str, panel: str | None = None) -> Any:
    """Declare a flag that takes a file, a folder or a pattern, and may be repeated."""
    return typer.Option(metavar="FILE", help=summary, parser=rows_path, rich_help_panel=panel)


def rows_path(text: str) -> str:
    """The parser that marks an input of rows. `with_flag_groups` joins its paths."""
    return text


ModelFile = Annotated[InputFile, input_argument("MODEL", "A saved model.")]
ModelOutput = Annotated[
    Path, typer.Option("--output", "-o", metavar="MODEL", help="Where to save the model.")
]
CsvOutput = Annotated[
    Path | None,
    typer.Option(
        "--output",
        "-o",
        metavar="FILE",
        help="Write to this file: CSV, or the format that its name says.",
    ),
]
Report = Annotated[
    Path | None, typer.Option(metavar="FILE.html", help="Also write a self-contained HTML report.")
]
Json = Annotated[bool, typer.Option("--json", help="Give the result as one JSON object.")]
Exact = Annotated[
    bool,
    typer.Option("--exact", help="Do not escape text that a spreadsheet would run as a formula."),
]
Seed = Annotated[
    int,
    typer.Option(min=0, max=2**32 - 1, metavar="N", help="Random seed.", rich_help_panel=RUNNING),
]
Threads = Annotated[
    int | None,
    typer.Option(
        metavar="N", help="Threads to use.", show_default="all cores", rich_help_panel=RUNNING
    ),
]
Spark = Annotated[
    str | None,
    typer.Option(
        metavar="MASTER", help="Train on Spark, as in 'local[2]'.", rich_help_panel=RUNNING
    ),
]
Quiet = Annotated[
    bool, typer.Option("--quiet", "-q", help="No progress or notices.", rich_help_panel=RUNNING)
]


def command_group(summary: str) -> typer.Typer:
    """Return a new group of commands, with the settings that all groups share."""
    return typer.Typer(
        help=summary,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


def check_report(report: Path | None, *inputs: InputFile | None) -> None:
    """Refuse, before any work is done, a report that could not be written."""
    if report:
        require_extra("report")
        check_output(report, *inputs)


def split_names(lists: list[str] | None) -> list[str]:
    """Return the names that were given to a repeatable flag of the form `A,B`."""
    names = ",".join(lists or []).split(",")
    return [name.strip() for name in names if name.strip()]


def split_pairs(pairs: list[str] | None, flag: str, form: str) -> dict[str, str]:
    """Return the pairs that were given to a repeatable flag whose `form` is like `KEY=VALUE`.

    Only a role may have an empty value, which turns that role off.
    """
    values = {}
    for pair in pairs or []:
        key, equals_sign, value = pair.partition("=")
        turns_role_off = bool(equals_sign) and form.startswith("ROLE=")
        if not key or not (value or turns_role_off):
            raise InputError(f"{flag} takes {form}, not {pair!r}")
        values[key.strip()] = value
    return values
