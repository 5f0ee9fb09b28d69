"""The check-ins that a command works on: their files, how to read them and which to keep."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any

import typer

from factorloom._cli.poi.options import (
    CheckinsFile,
    Columns,
    Friends,
    H3Resolution,
    Places,
    Timezone,
    open_checkins,
)
from factorloom._cli.reading import Reading
from factorloom._runtime.pipes import InputFile

if TYPE_CHECKING:
    from factorloom._poi.data.checkins import Checkins
    from factorloom._poi.data.visits import Visits


def _day_flag(summary: str) -> Any:
    return typer.Option(metavar="YYYY-MM-DD", help=summary, rich_help_panel="Filters")


def _least(summary: str) -> Any:
    usual = "10, but 0 in fit and with --test"
    return typer.Option(
        min=0, metavar="N", help=summary, show_default=usual, rich_help_panel="Filters"
    )


@dataclass(frozen=True)
class CheckinSource:
    checkins: CheckinsFile
    friends: Friends = None
    places: Places = None
    since: Annotated[str | None, _day_flag("The first local day to keep.")] = None
    until: Annotated[str | None, _day_flag("The last local day to keep.")] = None
    min_place_checkins: Annotated[int | None, _least("Drop places with fewer check-ins.")] = None
    min_user_places: Annotated[int | None, _least("Then drop users with fewer places.")] = None
    columns: Columns = None
    timezone: Timezone = "auto"
    h3_resolution: H3Resolution = None
    reading: Reading = field(kw_only=True)

    @property
    def files(self) -> tuple[InputFile | None, ...]:
        return self.checkins, self.friends, self.places

    @property
    def filters(self) -> dict[str, Any]:
        return {
            name: getattr(self, name)
            for name in ("since", "until", "min_place_checkins", "min_user_places")
        }

    def open(self) -> "Checkins":
        """All the check-ins, before any filter."""
        plain = {
            name: getattr(self, name) for name in ("friends", "places", "timezone", "h3_resolution")
        }
        return open_checkins(self.checkins, self.columns, self.reading.options, **plain)

    def read(self, *, filtered: bool) -> tuple["Visits", list[dict[str, Any]]]:
        """The check-ins, and their counts after each filter. If `filtered`, the paper's filters are the default."""
        from factorloom.evaluation._places import holdouts

        return holdouts.filtered(self.open(), self.filters, filtered)
