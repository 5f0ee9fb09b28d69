"""The public `Checkins` class, and the function that reads it."""

from collections.abc import Mapping
from dataclasses import fields
from datetime import date
from typing import Any

from factorloom._poi.data.preparation import Filters, announce, prepare
from factorloom._poi.data.reading.checkins import read_visits
from factorloom._poi.data.reading.roles import checked_place_columns
from factorloom._poi.data.visits import Visits
from factorloom._runtime.forks import ForkSafe, fork_safe
from factorloom._tables import ReadOptions


class Checkins(ForkSafe):
    """Check-ins for a place recommender. Make them with `read_checkins` or `from_frame`."""

    __module__ = "factorloom"
    _runs_in_process = ("describe",)

    def __init__(self, visits: Visits) -> None:
        self._visits = visits

    @classmethod
    def from_frame(cls, frame: Any, **options: Any) -> "Checkins":
        """Read a pandas, Polars or Arrow table. The options are those of `read_checkins`."""
        return read_checkins(frame, **options)

    def filter(
        self,
        *,
        since: date | str | None = None,
        until: date | str | None = None,
        min_place_checkins: int = 0,
        min_user_places: int = 0,
    ) -> "Checkins":
        """Return the check-ins that pass some filters, which are applied once each, in this order.

        Args:
            since: The first local day to keep.
            until: The last local day to keep.
            min_place_checkins: Drop the places that have fewer check-ins.
            min_user_places: Drop the users who have been to fewer places.
        """
        filters = Filters(since, until, min_place_checkins, min_user_places)
        visits, steps = prepare(self._visits, filters)
        announce(steps)
        return Checkins(visits)

    def describe(self) -> dict[str, Any]:
        """Return the counts, the column of each role, the time zone rule and what was dropped."""
        visits = self._visits
        return {
            "checkins": len(visits),
            "users": visits.n_users,
            "places": visits.n_places,
            "friendships": len(visits.friends),
            "timezone": visits.timezone,
            "roles": dict(visits.roles),
            "dropped": dict(visits.dropped),
        }

    def __len__(self) -> int:
        return len(self._visits)

    def __repr__(self) -> str:
        visits = self._visits
        sizes = f"{len(visits):,} by {visits.n_users:,} users at {visits.n_places:,} places"
        return f"<Checkins: {sizes}>"

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the fields of `Visits`, so that it names no private class."""
        values = {field.name: getattr(self._visits, field.name) for field in fields(Visits)}
        return vars(self) | {"_visits": values}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _visits=Visits(**state["_visits"]))


@fork_safe
def read_checkins(
    source: Any,
    *,
    friends: Any = None,
    places: Any = None,
    columns: Mapping[str, str | None] | None = None,
    timezone: str = "auto",
    h3_resolution: int | None = None,
    encoding: str = "utf-8",
    format: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    sheet: str | int | None = None,
    header: bool | None = None,
) -> Checkins:
    """Read check-ins from a file or a data frame.

    Args:
        source: A table with a user, a place, and a time or an hour in each row. Coordinates are
            optional.
        friends: A table with two columns of user ids.
        places: A table of place ids with any of name, category, lat and lon.
        columns: The column for a role, such as `{"user": "member_no"}`, where its name is not
            recognised. None turns a role off.
        timezone: The clock on which UTC times are shown: `auto` (each place's own), `UTC` or
            `Area/City`.
        h3_resolution: Use H3 hexagons of this resolution, from 0 to 15, as the places. At 9 they
            are 350 m across.
        encoding: The encoding of text files.
        format: The format of `source`, if it is not recognised.
        decimal: The decimal mark, if the file leaves it open.
        date_order: `dmy`, `mdy` or `ymd`, if the dates leave it open.
        sheet: The sheet of `source`, by name or by number from 1, if it is a workbook.
        header: Whether `source` has one, if that is not recognised. With none, the columns are
            `1`, `2` and so on.
    """
    options = ReadOptions(
        encoding=encoding,
        format=format,
        decimal=decimal,
        date_order=date_order,
        sheet=sheet,
        header=header,
    )
    visits = read_visits(
        source,
        friends=friends,
        places=places,
        given=checked_place_columns(columns),
        timezone=timezone,
        h3_resolution=h3_resolution,
        options=options,
    )
    return Checkins(visits)
