"""Flags that the commands of both kinds of recommender take, and the files that they name."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from factorloom._cli.options import READING, rows_option, split_pairs
from factorloom._recommend.options import IDS_METAVAR, RecommenderKind
from factorloom._runtime.files import check_output
from factorloom._runtime.inputs import InputFile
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
    InputFile | None, rows_option("A query in each row: a user or a history, and any context.")
]


@dataclass(frozen=True)
class StoreFlags:
    """The store of a live server, which a fit reads beside its files."""

    store: Annotated[
        Path | None,
        typer.Option(metavar="FILE.sqlite", help="Also learn what `serve --store` has taken."),
    ] = None
    store_model: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The served model whose events to take.",
            show_default="the output's name, or the only one",
        ),
    ] = None

    def model_name(self, kind: RecommenderKind, output: Path) -> str | None:
        from factorloom._recommend.live.changes import name_if_served

        if self.store is None and self.store_model:
            raise InputError("--store-model goes with --store")
        if self.store and self.store.resolve() == output.resolve():
            raise InputError(f"{output} is the store; choose another name for the output")
        return self.store_model or name_if_served(self.store, kind, output)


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
