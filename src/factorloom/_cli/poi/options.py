"""Flags that the place commands share."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from factorloom._cli.options import READING, input_argument, input_option, split_pairs
from factorloom._poi.params import PlaceFit
from factorloom._runtime.pipes import InputFile
from factorloom.errors import InputError

if TYPE_CHECKING:
    from factorloom._poi.data.checkins import Checkins
    from factorloom._poi.recommender import Recommender
    from factorloom._tables import ReadOptions

CheckinsFile = Annotated[
    InputFile, input_argument("CHECKINS", "A user, a place and a time in each row.")
]
Friends = Annotated[InputFile | None, input_option("Two columns of user ids.")]
Places = Annotated[InputFile | None, input_option("Places' names, categories or coordinates.")]
_SPLIT = next(entry.about for entry in PlaceFit.entries() if entry.name == "split")
Split = Annotated[
    str | None,
    typer.Option(metavar=_SPLIT.metavar, help=_SPLIT.summary, show_default=_SPLIT.unset or ""),
]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="ROLE=NAME",
        help="The column for user, place, lat, lon, time, hour or weekday; ROLE= turns a role off. May be repeated.",
        rich_help_panel=READING,
    ),
]
Timezone = Annotated[
    str,
    typer.Option(
        metavar="ZONE",
        help="The clock for UTC times: auto (each place's own), UTC or Area/City.",
        rich_help_panel=READING,
    ),
]
H3Resolution = Annotated[
    int | None,
    typer.Option(
        metavar="0-15",
        help="Use H3 hexagons as the places; 9 is 350 m across.",
        rich_help_panel=READING,
    ),
]


def named_columns(columns: list[str] | None) -> dict[str, str]:
    return split_pairs(columns, "--column", "ROLE=NAME")


def open_checkins(
    source: InputFile, columns: list[str] | None, options: "ReadOptions", **others: Any
) -> "Checkins":
    """Check-ins from the reading flags. `others` are the arguments of `read_checkins` that need no change."""
    from factorloom._poi.data.checkins import read_checkins

    return read_checkins(source, columns=named_columns(columns), **asdict(options), **others)


def open_recommender(path: InputFile, threads: int | None = None) -> "Recommender":
    """A saved place model, which will answer on this many threads."""
    from factorloom._loading import open_model
    from factorloom._poi.recommender import Recommender

    if not isinstance(model := open_model(path), Recommender):
        raise InputError(f"{path} is no place model; use the {model.describe()['kind']} commands")
    return model.set_params(threads=threads)
