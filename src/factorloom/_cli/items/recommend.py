"""`factorloom items recommend`, `similar` and `embeddings`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from factorloom._cli.flag_groups import with_flag_groups
from factorloom._cli.items.options import (
    WHICH,
    Allow,
    Columns,
    Exclude,
    check_any_output,
    named_columns,
    open_item_model,
)
from factorloom._cli.lists import ids_or_file, show_lists
from factorloom._cli.options import (
    CsvOutput,
    Exact,
    Json,
    ModelFile,
    Quiet,
    Threads,
    input_option,
    split_pairs,
)
from factorloom._cli.reading import Reading
from factorloom._cli.results import print_frames
from factorloom._runtime.messages import showing
from factorloom._runtime.pipes import InputFile
from factorloom.errors import InputError

_PAIR = "COLUMN=VALUE"
_FILE_ENDINGS = (".csv", ".tsv", ".txt", ".gz", ".parquet", ".xlsx", ".json", ".jsonl")
_ROWS_A_FRAME = 50_000

K = Annotated[int, typer.Option("-k", metavar="N", help="Items in each list.")]
Queries = Annotated[InputFile | None, input_option("Many queries: user, and any context columns.")]
AllUsers = Annotated[bool, typer.Option("--all-users", help="A query for every user.")]


@with_flag_groups
def recommend(
    model_file: ModelFile,
    user: Annotated[
        str | None, typer.Option(metavar="ID", help="The user to recommend for.")
    ] = None,
    history: Annotated[
        str | None, typer.Option(metavar="FILE|A,B", help="A new user's items, the latest last.")
    ] = None,
    features: Annotated[
        list[str] | None,
        typer.Option("--feature", metavar=_PAIR, help="A new user's feature. May be repeated."),
    ] = None,
    context: Annotated[
        list[str] | None, typer.Option(metavar=_PAIR, help="The context. May be repeated.")
    ] = None,
    queries: Queries = None,
    all_users: AllUsers = False,
    k: K = 10,
    explain: Annotated[
        bool, typer.Option("--explain", help="Give the main reasons for each item.")
    ] = False,
    allow: Allow = None,
    exclude: Exclude = None,
    include_seen: Annotated[
        bool,
        typer.Option(
            "--include-seen", help="Also list the user's own items.", rich_help_panel=WHICH
        ),
    ] = False,
    output: CsvOutput = None,
    exact: Exact = False,
    columns: Columns = None,
    *,
    reading: Reading,
    threads: Threads = None,
    quiet: Quiet = False,
    as_json: Json = False,
) -> None:
    """List the best items for a user, or for each row of a file."""
    one = user is not None or history is not None or bool(features or context)
    if one + (queries is not None) + all_users != 1:
        raise InputError(
            "give one of --user (or --history or --feature, with any --context), --queries and --all-users"
        )
    options: dict[str, Any] = {"allow": ids_or_file(allow), "exclude": ids_or_file(exclude)}
    liked = InputFile(history) if history and _names_file(history) else ids_or_file(history)
    check_any_output(output, model_file, queries, liked, *options.values())
    options |= asdict(reading.options) | {"include_seen": include_seen, "explain": explain}
    with showing(not quiet):
        model = open_item_model(model_file, threads)
        if one:
            own, given = (
                split_pairs(features, "--feature", _PAIR),
                split_pairs(context, "--context", _PAIR),
            )
            table = model.recommend(
                user, k, history=liked, features=own or None, context=given, **options
            )
        else:
            table = model.recommend_batch(queries, k, columns=named_columns(columns), **options)
        show_lists(table, "item", output, exact, as_json)


@with_flag_groups
def similar(
    model_file: ModelFile,
    item: Annotated[str, typer.Option(metavar="ID", help="The item to find others like.")],
    k: K = 10,
    allow: Allow = None,
    exclude: Exclude = None,
    output: CsvOutput = None,
    exact: Exact = False,
    *,
    reading: Reading,
    quiet: Quiet = False,
    as_json: Json = False,
) -> None:
    """List the items most like a given one."""
    filters: dict[str, Any] = {"allow": ids_or_file(allow), "exclude": ids_or_file(exclude)}
    check_any_output(output, model_file, *filters.values())
    with showing(not quiet):
        table = open_item_model(model_file).similar_items(
            item, k, **filters, **asdict(reading.options)
        )
        show_lists(table, "item", output, exact, as_json)


@with_flag_groups
def embeddings(
    model_file: ModelFile,
    queries: Queries = None,
    all_users: AllUsers = False,
    output: CsvOutput = None,
    exact: Exact = False,
    columns: Columns = None,
    *,
    reading: Reading,
    quiet: Quiet = False,
    as_json: Json = False,
) -> None:
    """Write the items' vectors, or the queries'. The inner product of two is the FM's score."""
    import polars as pl

    if queries is not None and all_users:
        raise InputError("give one of --queries and --all-users")
    check_any_output(output, model_file, queries)
    with showing(not quiet):
        model = open_item_model(model_file)
        if queries is None and not all_users:
            table = model.item_embeddings()
        else:
            table = model.user_embeddings(
                queries, columns=named_columns(columns), **asdict(reading.options)
            )
        names = [f"v{number + 1}" for number in range(table["vector"].dtype.size)]  # type: ignore[attr-defined]
        parts = (
            table.slice(start, _ROWS_A_FRAME)
            for start in range(0, max(len(table), 1), _ROWS_A_FRAME)
        )
        frames = (
            part.with_columns(pl.col("vector").arr.to_struct(names)).unnest("vector")
            for part in parts
        )
        print_frames(frames, output, exact, as_json)


def _names_file(text: str) -> bool:
    looks_it = text == "-" or text.startswith("/") or text.lower().endswith(_FILE_ENDINGS)
    return not text.startswith("@") and (looks_it or (len(text) < 200 and Path(text).is_file()))
