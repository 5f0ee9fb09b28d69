"""Flags that the item commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from factorloom._cli.lists import IDS
from factorloom._cli.options import READING, input_option, split_pairs
from factorloom._runtime.files import check_output
from factorloom._runtime.pipes import InputFile
from factorloom.errors import InputError

if TYPE_CHECKING:
    from factorloom._items.recommender import ItemRecommender

WHICH = "Which items"

Items = Annotated[InputFile | None, input_option("An item in each row: its id, features and name.")]
Users = Annotated[InputFile | None, input_option("A user in each row: their id and features.")]
Allow = Annotated[
    str | None, typer.Option(metavar=IDS, help="List only these items.", rich_help_panel=WHICH)
]
Exclude = Annotated[
    str | None, typer.Option(metavar=IDS, help="Never list these items.", rich_help_panel=WHICH)
]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="ROLE=NAME",
        help="The column for a role. No name turns the role off.",
        rich_help_panel=READING,
    ),
]


def named_columns(columns: list[str] | None) -> dict[str, str]:
    return split_pairs(columns, "--column", "ROLE=NAME")


def check_any_output(output: Path | None, *inputs: Any) -> None:
    """Those of the inputs that are files must not be replaced."""
    if output is not None:
        check_output(output, *(each for each in inputs if isinstance(each, InputFile)))


def open_item_model(
    path: InputFile, threads: int | None = None, quiet: bool = True
) -> "ItemRecommender":
    from factorloom._items.recommender import ItemRecommender
    from factorloom._loading import open_model

    if not isinstance(model := open_model(path), ItemRecommender):
        raise InputError(
            f"{path} is no item model; use it with `factorloom {model.describe()['kind']}`"
        )
    return model.set_params(threads=threads, verbose=not quiet)
