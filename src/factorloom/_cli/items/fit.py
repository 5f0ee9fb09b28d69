"""`factorloom items fit`, `update` and `forget`."""

from dataclasses import asdict
from typing import Annotated

import typer

from factorloom._cli.flag_groups import with_flag_groups
from factorloom._cli.items.options import (
    Columns,
    Items,
    Users,
    check_any_output,
    named_columns,
    open_item_model,
)
from factorloom._cli.lists import ids_or_file
from factorloom._cli.options import Json, ModelFile, ModelOutput, Quiet, Threads, input_argument
from factorloom._cli.reading import Reading
from factorloom._cli.results import print_result
from factorloom._items.params import ItemRoles, ItemSettings
from factorloom._runtime.files import locked
from factorloom._runtime.messages import showing
from factorloom._runtime.pipes import InputFile
from factorloom._runtime.run import Run

_EVENTS = "A user and an item in each row."
_COUNTS = ("events", "users", "items")


@with_flag_groups
def fit(
    events: Annotated[InputFile, input_argument("EVENTS", _EVENTS)],
    output: ModelOutput,
    items: Items = None,
    users: Users = None,
    *,
    roles: ItemRoles,
    settings: ItemSettings,
    reading: Reading,
    run: Run,
    quiet: Quiet = False,
    as_json: Json = False,
) -> None:
    """Fit an item recommender to events, and save it."""
    from factorloom._items.recommender import ItemRecommender

    check_any_output(output, events, items, users)
    model = ItemRecommender(
        **settings.changed(), **roles.changed(), **run.changed(), verbose=not quiet
    )
    model.fit(events, items, users, **asdict(reading.options)).save(output)
    print_result(model.describe() | model.fit_info_ | {"saved": str(output)}, as_json)


@with_flag_groups
def update(
    model_file: ModelFile,
    output: ModelOutput,
    events: Annotated[InputFile | None, input_argument("[EVENTS]", _EVENTS)] = None,
    items: Items = None,
    users: Users = None,
    columns: Columns = None,
    *,
    reading: Reading,
    threads: Threads = None,
    quiet: Quiet = False,
    as_json: Json = False,
) -> None:
    """Take in more events, and new or changed items and users, with no refit."""
    check_any_output(output, events, items, users)
    with showing(not quiet), locked(output):
        model = open_item_model(model_file, threads, quiet)
        before = model.describe()
        model.update(
            events, items, users, columns=named_columns(columns), **asdict(reading.options)
        )
        model.save(output)
    after = model.describe()
    print_result(
        {f"added_{name}": after[name] - before[name] for name in _COUNTS} | {"saved": str(output)},
        as_json,
    )


@with_flag_groups
def forget(
    model_file: ModelFile,
    user: Annotated[
        list[str], typer.Option(metavar="ID|@FILE", help="The user to remove. May be repeated.")
    ],
    output: ModelOutput,
    *,
    reading: Reading,
    as_json: Json = False,
) -> None:
    """Remove users' ids, events, features and vectors."""
    files = [ids_or_file(text) for text in user if text.startswith("@")]
    check_any_output(output, *files)
    with showing(), locked(output):
        model = open_item_model(model_file)
        before = model.describe()
        for users in (*files, [text for text in user if not text.startswith("@")]):
            model.forget(users, **asdict(reading.options))
        model.save(output)
    after = model.describe()
    print_result(
        {f"removed_{name}": before[name] - after[name] for name in _COUNTS[:2]}
        | {"saved": str(output)},
        as_json,
    )
