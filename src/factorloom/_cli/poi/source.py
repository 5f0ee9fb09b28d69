"""The check-ins that a command works on: their files, how to read them and which to keep."""

from dataclasses import dataclass, field, replace
from datetime import date
from typing import TYPE_CHECKING, Annotated, Any

import typer

from factorloom._cli.poi.options import (
    CheckinsFile,
    Columns,
    Friends,
    H3Resolution,
    Places,
    Timezone,
    named_columns,
    open_checkins,
)
from factorloom._cli.reading import Reading
from factorloom._runtime.pipes import InputFile
from factorloom.errors import InputError

if TYPE_CHECKING:
    from factorloom._evaluation.place_protocol import Protocol
    from factorloom._poi.data.checkins import Visits

_OF_PLACES = ("lat", "lon", "name", "category")  # Roles that a test file need not have.


def _day_flag(summary: str) -> Any:
    return typer.Option(metavar="YYYY-MM-DD", help=summary, rich_help_panel="Filters")


def _least(summary: str) -> Any:
    usual = "10, but 0 in fit and with --test"
    return typer.Option(min=0, metavar="N", help=summary, show_default=usual, rich_help_panel="Filters")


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

    def read(self, *, filtered: bool) -> tuple["Visits", list[dict[str, Any]]]:
        """The check-ins, and their counts after each filter. If `filtered`, the paper's filters are the default."""
        from factorloom._poi.data.preparation import PAPER_MINIMUM, Filters, prepare

        asked = self.min_place_checkins, self.min_user_places
        places, users = (PAPER_MINIMUM * filtered if least is None else least for least in asked)
        filters = Filters(_day(self.since, "--since"), _day(self.until, "--until"), places, users)
        plain = {name: getattr(self, name) for name in ("friends", "places", "timezone", "h3_resolution")}
        checkins = open_checkins(self.checkins, self.columns, self.reading.options, **plain)
        return prepare(checkins._visits, filters)

    def protocol(
        self, split: str | None, cuts: int, test: InputFile | None, trials: int, seed: int, threads: int | None
    ) -> "Protocol":
        """The check-ins with their hold-outs: cut from them, or read from a test file."""
        from factorloom._evaluation.place_protocol import Protocol
        from factorloom._evaluation.place_splits import hold_outs, read_hold_out
        from factorloom._poi.data.preparation import announce
        from factorloom._poi.data.splits import split_kind
        from factorloom._poi.models.base import FitContext
        from factorloom._runtime.threads import thread_count

        if test and cuts > 1:
            raise InputError("--cuts makes its own test rows; drop it or --test")
        thread_count(threads)
        visits, steps = self.read(filtered=test is None)
        announce(steps)
        run = FitContext(split_kind(visits, split), seed, threads)
        if test is None:
            return Protocol(visits, steps, hold_outs(visits, run.split, cuts, seed), run, trials)
        options = replace(self.reading.options, format=None)
        columns = {role: name for role, name in named_columns(self.columns).items() if role not in _OF_PLACES}
        held_out, rows = read_hold_out(visits, test, columns, options)
        return Protocol(visits, steps, [held_out], run, trials, rows)


def _day(text: str | None, flag: str) -> date | None:
    try:
        return None if text is None else date.fromisoformat(text.strip())
    except ValueError:
        raise InputError(f"{flag} takes a date such as 2010-06-01, not {text!r}") from None
