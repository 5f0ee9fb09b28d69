"""The check-ins that a command works on: their files, how to read them and which to keep."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from factorloom._cli.poi.options import CheckinsFile, Columns, Friends, H3Resolution, Places, Timezone, open_checkins
from factorloom._cli.reading import DateOrder, Decimal, Encoding, Format
from factorloom.errors import InputError

if TYPE_CHECKING:
    from factorloom._poi.checkins import Visits


def _filter(metavar: str, summary: str, default: str | bool = False) -> Any:
    return typer.Option(metavar=metavar, help=summary, show_default=default, min=0, rich_help_panel="Filters")


_MINIMUM = "10; 0 in fit, and with --test"


@dataclass(frozen=True)
class Source:
    checkins: CheckinsFile
    friends: Friends = None
    places: Places = None
    since: Annotated[str | None, _filter("YYYY-MM-DD", "The first local day to keep.")] = None
    until: Annotated[str | None, _filter("YYYY-MM-DD", "The last local day to keep.")] = None
    min_place_checkins: Annotated[int | None, _filter("N", "Drop places with fewer check-ins.", _MINIMUM)] = None
    min_user_places: Annotated[int | None, _filter("N", "Then drop users with fewer places.", _MINIMUM)] = None
    columns: Columns = None
    timezone: Timezone = "auto"
    h3_resolution: H3Resolution = None
    encoding: Encoding = "utf-8"
    file_format: Format = None
    decimal: Decimal = None
    date_order: DateOrder = None

    @property
    def files(self) -> tuple[Path | None, ...]:
        return self.checkins, self.friends, self.places

    def read(self, *, filtered: bool) -> tuple["Visits", list[dict[str, Any]]]:
        """The check-ins, and their counts after each filter. If `filtered`, the paper's filters are the default."""
        from factorloom._poi.preparation import PAPER_MINIMUM, Filters, prepare

        asked = self.min_place_checkins, self.min_user_places
        places, users = (PAPER_MINIMUM * filtered if least is None else least for least in asked)
        filters = Filters(_day(self.since, "--since"), _day(self.until, "--until"), places, users)
        plain = ("friends", "places", "timezone", "h3_resolution", "encoding", "decimal")
        options = {name: getattr(self, name) for name in plain}
        checkins = open_checkins(self.checkins, self.columns, self.file_format, self.date_order, **options)
        return prepare(checkins._visits, filters)


def with_source(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the flags of `Source`, and pass them to it as its first argument."""

    @functools.wraps(command)
    def flagged(**flags: Any) -> None:
        command(Source(**{field.name: flags.pop(field.name) for field in fields(Source)}), **flags)

    shared, own = (
        list(inspect.signature(Source).parameters.values()),
        list(inspect.signature(command).parameters.values()),
    )
    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in [*shared[:3], *own[1:], *shared[3:]]]
    flagged.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    flagged.__annotations__ = {each.name: each.annotation for each in parameters}
    return flagged


def _day(text: str | None, flag: str) -> date | None:
    try:
        return None if text is None else date.fromisoformat(text.strip())
    except ValueError:
        raise InputError(f"{flag} takes a date such as 2010-06-01, not {text!r}") from None
