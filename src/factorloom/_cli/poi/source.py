"""The check-ins that a command works on: their files, how to read them and which to keep."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any

import typer

from factorloom._cli.poi.options import (
    CheckinsFile,
    Friends,
    H3Resolution,
    Places,
    Timezone,
    open_checkins,
)
from factorloom._cli.reading import Reading
from factorloom._cli.recommenders.flags import Columns, named_columns
from factorloom._runtime.inputs import InputFile

if TYPE_CHECKING:
    from factorloom._poi.data.checkins import Checkins
    from factorloom._poi.data.preparation import FilterStep
    from factorloom._poi.data.visits import Visits

# The roles that describe a place. A test file need not have their columns.
_PLACE_ROLES = ("lat", "lon", "name", "category")


def _day_option(summary: str) -> Any:
    return typer.Option(metavar="YYYY-MM-DD", help=summary, rich_help_panel="Filters")


def _minimum_option(summary: str) -> Any:
    default = "10, but 0 in fit and with --test"
    return typer.Option(
        min=0, metavar="N", help=summary, show_default=default, rich_help_panel="Filters"
    )


_Since = Annotated[str | None, _day_option("The first local day to keep.")]
_Until = Annotated[str | None, _day_option("The last local day to keep.")]
_MinPlaceCheckins = Annotated[int | None, _minimum_option("Drop places with fewer check-ins.")]
_MinUserPlaces = Annotated[int | None, _minimum_option("Then drop users with fewer places.")]


@dataclass(frozen=True)
class CheckinSource:
    checkins: CheckinsFile
    friends: Friends = None
    places: Places = None
    since: _Since = None
    until: _Until = None
    min_place_checkins: _MinPlaceCheckins = None
    min_user_places: _MinUserPlaces = None
    columns: Columns = None
    timezone: Timezone = "auto"
    h3_resolution: H3Resolution = None
    reading: Reading = field(kw_only=True)

    @property
    def files(self) -> tuple[InputFile | None, ...]:
        return self.checkins, self.friends, self.places

    @property
    def filters(self) -> dict[str, Any]:
        """The filters, as `evaluation.prepare` takes them."""
        return {
            "since": self.since,
            "until": self.until,
            "min_place_checkins": self.min_place_checkins,
            "min_user_places": self.min_user_places,
        }

    @property
    def test_columns(self) -> dict[str, str]:
        """The values of --column that apply to a test file too."""
        columns = named_columns(self.columns)
        return {role: name for role, name in columns.items() if role not in _PLACE_ROLES}

    def open(self) -> "Checkins":
        """Read all the check-ins, with no filter."""
        return open_checkins(
            self.checkins,
            self.columns,
            self.reading.options,
            friends=self.friends,
            places=self.places,
            timezone=self.timezone,
            h3_resolution=self.h3_resolution,
        )

    def read(
        self, *, filtered: bool, checkins: "Checkins | None" = None
    ) -> tuple["Visits", list["FilterStep"]]:
        """Return the check-ins that pass the filters, and their counts after each filter.

        With `filtered`, a minimum that is not given is the TenMF paper's. `checkins` stands in for
        what `open` would give.
        """
        from factorloom.evaluation._places.holdouts import filter_checkins

        return filter_checkins(checkins or self.open(), self.filters, paper_minimums=filtered)
