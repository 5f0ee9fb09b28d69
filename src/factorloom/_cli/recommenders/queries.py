"""The commands `recommend` and `similar`, for either kind of recommender."""

from dataclasses import asdict
from typing import Annotated, Any

import typer

from factorloom._cli.flag_groups import with_flag_groups
from factorloom._cli.lists import show_lists
from factorloom._cli.options import CsvOutput, Exact, Json, ModelFile, Quiet, Threads
from factorloom._cli.reading import Reading
from factorloom._cli.recommenders.flags import (
    AllUsers,
    Columns,
    ListLength,
    QueriesFile,
    check_any_output,
    named_columns,
    open_recommender,
)
from factorloom._cli.recommenders.option_flags import with_option_flags
from factorloom._recommend.options import RecommenderKind
from factorloom._runtime.messages import showing
from factorloom.errors import InputError


def add_recommend(app: typer.Typer, kind: RecommenderKind) -> None:
    @app.command(help=f"List the best {kind.noun}s for a user, or for each row of a file.")
    @with_flag_groups
    @with_option_flags(kind, query=kind.query, options=kind.options)
    def recommend(
        model_file: ModelFile,
        *,
        query: dict[str, Any],
        queries: QueriesFile = None,
        all_users: AllUsers = False,
        k: ListLength = 10,
        options: dict[str, Any],
        output: CsvOutput = None,
        exact: Exact = False,
        columns: Columns = None,
        reading: Reading,
        threads: Threads = None,
        quiet: Quiet = False,
        as_json: Json = False,
    ) -> None:
        _check_one_source(kind, query, has_file=queries is not None, all_users=all_users)
        check_any_output(output, model_file, queries, *query.values(), *options.values())
        arguments = options | asdict(reading.options)
        with showing(not quiet):
            model = open_recommender(model_file, kind.name, threads)
            if query:
                table = model.recommend(k=k, **query, **arguments)
            else:
                arguments["columns"] = named_columns(columns)
                table = model.recommend_batch(queries, k, **arguments)
            show_lists(table, kind.noun, output, exact, as_json)


def add_similar(app: typer.Typer, kind: RecommenderKind) -> None:
    spellings = dict.fromkeys([f"--{kind.noun}", "--item"])
    item_flag = typer.Option(*spellings, metavar="ID", help=f"The {kind.noun} to find others like.")

    @app.command(help=f"List the {kind.noun}s most like a given one.")
    @with_flag_groups
    @with_option_flags(kind, filters=kind.filters)
    def similar(
        model_file: ModelFile,
        *,
        item: Annotated[str, item_flag],
        k: ListLength = 10,
        filters: dict[str, Any],
        output: CsvOutput = None,
        exact: Exact = False,
        reading: Reading,
        quiet: Quiet = False,
        as_json: Json = False,
    ) -> None:
        check_any_output(output, model_file, *filters.values())
        with showing(not quiet):
            model = open_recommender(model_file, kind.name)
            table = model.similar_items(item, k, **filters, **asdict(reading.options))
            show_lists(table, kind.noun, output, exact, as_json)


def _check_one_source(
    kind: RecommenderKind, query: dict[str, Any], *, has_file: bool, all_users: bool
) -> None:
    """Require exactly one of a single query, a file of queries, and all users."""
    if bool(query) + has_file + all_users == 1:
        return
    message = "give one of --user (or --history), --queries and --all-users"
    if query:
        flags = [entry.flag for entry in kind.query.entries() if entry.name in query]
        message += f"; for many lists, drop {', '.join(flags)}"
    raise InputError(message)
