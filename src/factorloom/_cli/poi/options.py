"""Flags that only the place commands take."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

from factorloom._cli.options import (
    READING,
    rows_argument,
    rows_option,
)
from factorloom._cli.recommenders.flags import named_columns
from factorloom._poi.params import PlaceFit
from factorloom._runtime.inputs import InputFile
from factorloom.errors import InputError

if TYPE_CHECKING:
    from factorloom._poi.data.checkins import Checkins
    from factorloom._tables import ReadOptions

_CHECKINS_HELP = "A user, a place and a time in each row."
_SPLIT = next(entry.about for entry in PlaceFit.entries() if entry.name == "split")

CheckinsFile = Annotated[InputFile, rows_argument("CHECKINS...", _CHECKINS_HELP)]
Friends = Annotated[InputFile | None, rows_option("Two columns of user ids.")]
Places = Annotated[
    InputFile | None, rows_option("Places' names, categories, coordinates and any other columns.")
]
Split = Annotated[
    str | None,
    typer.Option(metavar=_SPLIT.metavar, help=_SPLIT.summary, show_default=_SPLIT.unset or ""),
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
_MinVisitors = Annotated[
    int | None,
    typer.Option(
        metavar="N",
        help="Change how many visitors a place needs to be shown to others.",
        show_default=False,
    ),
]


@dataclass(frozen=True)
class PlaceUpdateFlags:
    """What `poi update` brings: check-ins, new or changed places, or a threshold for privacy."""

    checkins: Annotated[InputFile | None, rows_argument("[CHECKINS]...", _CHECKINS_HELP)] = None
    places: Places = None
    min_visitors: _MinVisitors = None

    def __post_init__(self) -> None:
        if self.checkins is None and self.places is None and self.min_visitors is None:
            raise InputError("give a file of check-ins, --places, or --min-visitors")

    def apply(self, model: Any, **reading: Any) -> None:
        if self.min_visitors is not None:
            model.set_params(min_visitors=self.min_visitors)
        if self.checkins or self.places:
            model.update(self.checkins, self.places, **reading)


def open_checkins(
    source: InputFile, columns: list[str] | None, options: "ReadOptions", **others: Any
) -> "Checkins":
    """Read check-ins as the flags say. `others` go to `read_checkins` unchanged."""
    from factorloom._poi.data.checkins import read_checkins

    return read_checkins(source, columns=named_columns(columns), **asdict(options), **others)
