"""`factorloom check`, which previews how a fit would read a file."""

from dataclasses import asdict
from typing import Annotated

import typer

from factorloom._cli.flag_groups import with_flag_groups
from factorloom._cli.items.options import Items, Users
from factorloom._cli.options import (
    Json,
    Quiet,
    Threads,
    rows_argument,
    split_names,
    split_pairs,
)
from factorloom._cli.poi import options as poi
from factorloom._cli.reading import Reading
from factorloom._cli.recommenders.flags import Columns, named_columns
from factorloom._cli.results import print_result
from factorloom._fm.params import ClickColumns
from factorloom._runtime.inputs import InputFile


@with_flag_groups
def check(
    file: Annotated[
        InputFile, rows_argument("FILE...", "Click data, check-ins or events with items.")
    ],
    roles: ClickColumns,
    job: Annotated[
        str | None,
        typer.Option(
            metavar="click|poi|items",
            help="Which fit to read it for.",
            show_default="from the file",
        ),
    ] = None,
    friends: poi.Friends = None,
    places: poi.Places = None,
    columns: Columns = None,
    timezone: poi.Timezone = "auto",
    h3_resolution: poi.H3Resolution = None,
    items: Items = None,
    users: Users = None,
    context: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="The events' context columns.")
    ] = None,
    min_rating: Annotated[
        float | None, typer.Option(metavar="X", help="The least rating of a liked item.")
    ] = None,
    event: Annotated[
        list[str] | None,
        typer.Option(metavar="TYPE=WEIGHT", help="The weight of each type of item event."),
    ] = None,
    until: Annotated[
        str | None,
        typer.Option(metavar="DATE", help="The last day of events or check-ins to keep."),
    ] = None,
    *,
    reading: Reading,
    threads: Threads = None,
    quiet: Quiet = False,
    as_json: Json = False,
) -> None:
    """Show how a file will be read, and the memory that a model will need, without training."""
    from factorloom import evaluation

    options = roles.changed() | asdict(reading.options)
    result = evaluation.check(
        file,
        job=job,
        friends=friends,
        places=places,
        columns=named_columns(columns) or None,
        timezone=None if timezone == "auto" else timezone,
        h3_resolution=h3_resolution,
        items=items,
        users=users,
        context=split_names(context) or None,
        min_rating=min_rating,
        event=split_pairs(event, "--event", "TYPE=WEIGHT") or None,
        until=until,
        threads=threads,
        verbose=not quiet,
        **options,
    )
    print_result(result, as_json)
