"""Flags that the commands of both kinds of recommender take, and the files that they name."""

from pathlib import Path
from typing import Annotated, Any

import typer

from factorloom._cli.options import READING, input_option, split_pairs
from factorloom._recommend.options import IDS_METAVAR
from factorloom._runtime.files import check_output
from factorloom._runtime.pipes import InputFile
from factorloom.errors import InputError

_NOUNS = {"items": "item", "poi": "place"}

Allow = Annotated[str | None, typer.Option(metavar=IDS_METAVAR, help="List only these items.")]
AllUsers = Annotated[bool, typer.Option("--all-users", help="Make a query for every user.")]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="ROLE=NAME",
        help="The column for a role, such as user or time. No name turns the role off. "
        "May be repeated.",
        rich_help_panel=READING,
    ),
]
ListLength = Annotated[int, typer.Option("-k", metavar="N", help="The length of each list.")]
QueriesFile = Annotated[
    InputFile | None, input_option("A query in each row: a user or a history, and any context.")
]


def named_columns(columns: list[str] | None) -> dict[str, str]:
    """Return the column of each role, from the values of --column."""
    return split_pairs(columns, "--column", "ROLE=NAME")


def check_any_output(output: Path | None, *inputs: Any) -> None:
    """Refuse an output that cannot be written, or that is one of the files among `inputs`."""
    if output is not None:
        check_output(output, *[file for file in inputs if isinstance(file, InputFile)])


def open_recommender(path: InputFile, kind: str, threads: int | None = None) -> Any:
    """Load a recommender of the kind `items` or `poi`, which will answer on this many threads."""
    from factorloom._loading import open_model

    model = open_model(path)
    found_kind = model._kind.name if hasattr(model, "_kind") else "click"
    if found_kind != kind:
        raise InputError(
            f"{path} is no {_NOUNS[kind]} model; use it with `factorloom {found_kind}`"
        )
    return model.set_params(threads=threads)
