"""`factorloom poi recommend` and `similar`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from factorloom._cli.flag_groups import with_flag_groups
from factorloom._cli.lists import IDS, ids_or_file, show_lists
from factorloom._cli.options import (
    CsvOutput,
    Exact,
    Json,
    ModelFile,
    Quiet,
    Threads,
    input_option,
    split_names,
)
from factorloom._cli.poi.options import Columns, named_columns, open_recommender
from factorloom._cli.reading import Reading
from factorloom._runtime.messages import showing
from factorloom._runtime.pipes import InputFile
from factorloom.errors import InputError

_WHICH = "Which places"

K = Annotated[int, typer.Option("-k", metavar="N", help="Places in each list.")]
Near = Annotated[
    str | None,
    typer.Option(metavar="LAT,LON", help="List only places near here.", rich_help_panel=_WHICH),
]
WithinKm = Annotated[
    float | None, typer.Option(metavar="R", help="The radius for --near.", rich_help_panel=_WHICH)
]
Allow = Annotated[
    str | None, typer.Option(metavar=IDS, help="List only these places.", rich_help_panel=_WHICH)
]
Exclude = Annotated[
    str | None, typer.Option(metavar=IDS, help="Never list these places.", rich_help_panel=_WHICH)
]
Category = Annotated[
    str | None,
    typer.Option(
        metavar="A,B", help="List only places of these categories.", rich_help_panel=_WHICH
    ),
]


@with_flag_groups
def recommend(
    model_file: ModelFile,
    user: Annotated[
        str | None, typer.Option(metavar="ID", help="The user to recommend for.")
    ] = None,
    hour: Annotated[
        str | None, typer.Option(metavar="H", help="The local hour, or a time such as 19:30.")
    ] = None,
    weekday: Annotated[
        str | None, typer.Option(metavar="DAY", help="The day that goes with --hour.")
    ] = None,
    at: Annotated[
        str | None, typer.Option(metavar="TIME|now", help="A date and time, in place of --hour.")
    ] = None,
    here: Annotated[
        str | None, typer.Option(metavar="LAT,LON", help="Where the user is now.")
    ] = None,
    recent: Annotated[
        str | None, typer.Option(metavar=IDS, help="Their latest check-ins, for this list alone.")
    ] = None,
    queries: Annotated[
        InputFile | None, input_option("Many queries: user, hour or time, and any lat and lon.")
    ] = None,
    history: Annotated[
        str | None, typer.Option(metavar=IDS, help="More places of a user, new or known.")
    ] = None,
    k: K = 10,
    explain: Annotated[
        bool, typer.Option("--explain", help="Give the main reasons for each place.")
    ] = False,
    near: Near = None,
    within_km: WithinKm = None,
    allow: Allow = None,
    exclude: Exclude = None,
    category: Category = None,
    include_visited: Annotated[
        bool,
        typer.Option(
            "--include-visited",
            help="Also list places that the user has been to.",
            rich_help_panel=_WHICH,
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
    """List the best places for a user, at a time or whenever they next go out; or for each row of a file."""
    if queries is not None and (user, hour, weekday, at, here, recent, history) != (None,) * 7:
        flags = "--user, --hour, --weekday, --at, --here, --recent and --history"
        raise InputError(f"--queries gives the users and times; drop {flags}")
    if (queries, user, history, recent) == (None,) * 4:
        raise InputError("give --user or --history, or give --queries")
    _check_output(output, model_file, queries, history, recent, allow, exclude)
    with showing(not quiet):
        model, options = open_recommender(model_file, threads), asdict(reading.options)
        options |= _filters(near, within_km, allow, exclude, category) | {
            "include_visited": include_visited,
            "explain": explain,
        }
        if queries is None:
            options |= {
                "here": _position(here, "--here"),
                "recent": ids_or_file(recent),
                "history": ids_or_file(history),
            }
            table = model.recommend(user, hour=hour, k=k, at=at, weekday=weekday, **options)
        else:
            table = model.recommend_batch(queries, k, columns=named_columns(columns), **options)
        show_lists(table, "place", output, exact, as_json)


@with_flag_groups
def similar(
    model_file: ModelFile,
    place: Annotated[str, typer.Option(metavar="ID", help="The place to find others like.")],
    k: K = 10,
    near: Near = None,
    within_km: WithinKm = None,
    allow: Allow = None,
    exclude: Exclude = None,
    category: Category = None,
    output: CsvOutput = None,
    exact: Exact = False,
    *,
    reading: Reading,
    quiet: Quiet = False,
    as_json: Json = False,
) -> None:
    """List the places most like a given one."""
    _check_output(output, model_file, None, allow, exclude)
    with showing(not quiet):
        options = asdict(reading.options) | _filters(near, within_km, allow, exclude, category)
        table = open_recommender(model_file).similar_places(place, k, **options)
        show_lists(table, "place", output, exact, as_json)


def _check_output(
    output: Path | None, model_file: InputFile, queries: InputFile | None, *lists: str | None
) -> None:
    from factorloom._runtime.files import check_output

    if output is not None:
        check_output(
            output,
            model_file,
            queries,
            *(text[1:] for text in lists if text and text.startswith("@")),
        )


def _filters(
    near: str | None,
    within_km: float | None,
    allow: str | None,
    exclude: str | None,
    category: str | None,
) -> dict[str, Any]:
    lists = {
        "allow": ids_or_file(allow),
        "exclude": ids_or_file(exclude),
        "category": category and split_names([category]),
    }
    return {"near": _position(near, "--near"), "within_km": within_km, **lists}


def _position(text: str | None, flag: str) -> list[float] | None:
    try:
        return None if text is None else [float(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f"{flag} takes LAT,LON, such as 40.75,-73.99, not {text!r}") from None
