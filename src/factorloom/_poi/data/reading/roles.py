"""The kinds of table that the place job reads, and the roles that only they have."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from factorloom._poi.data.reading import headerless
from factorloom._poi.data.reading.wkt import point_column
from factorloom._recommend.reading.guesses import guess_user, require_finest_id
from factorloom._recommend.reading.names import (
    NAMES,
    PLACE_NAMES,
    PLACES,
    all_names,
    checked_columns,
    split_words,
)
from factorloom._tables import ReadOptions, Table, to_text, try_times
from factorloom._tables.headers import Row, positions
from factorloom._tables.roles import (
    ColumnRoles,
    TableSchema,
    columns_named,
    first_cells,
    role_key,
    unused_columns,
)
from factorloom._tables.times import is_time_name

_DAY = 86_400
_TIMES_TO_TRY = 200


def _with_place_prefixes(names: Sequence[str]) -> list[str]:
    """Return names such as `venuelat`."""
    prefixed = []
    for noun in [*PLACES, "item"]:
        prefixed += [noun + name for name in names]
    return prefixed


def _may_not_be_person(name: str) -> bool:
    """Beside a visitor's id, a client or an account is the venue's, or else is only a browser."""
    return name.startswith(("client", "account", "session", "anonymous", "distinct", "fullvisitor"))


# The likeliest name comes first, spelled as `role_key` spells it.
_CHECKIN_NAMES = {
    "user": sorted(NAMES["user"], key=_may_not_be_person),
    "place": PLACE_NAMES,
    "lat": ["lat", "latitude", *_with_place_prefixes(["lat", "latitude"])],
    "lon": ["lon", "lng", "long", "longitude", *_with_place_prefixes(["lon", "lng", "longitude"])],
    "time": [*NAMES["time"], "at"],
    "date": split_words("date checkindate visitdate localdate"),
    "hour": split_words("hour hourofday localhour hr"),
    "weekday": split_words("weekday dayofweek dow"),
    "offset": split_words(
        "offset timezoneoffset tzoffset utcoffset offsetminutes offsetmin utcoffsetminutes "
        "tzoffsetminutes tzoffsetmin timezoneoffsetminutes timezone tz zone"
    ),
    "name": split_words("placename venuename poiname locationname spotname name title"),
    "category": split_words(
        "categoryname poicatname catname venuecategory placecategory category cat"
    ),
}
_PLACE_TABLE_NAMES = {
    "place": [*(name for name in PLACE_NAMES if not name.endswith("name")), "id"],
    "lat": _CHECKIN_NAMES["lat"],
    "lon": _CHECKIN_NAMES["lon"],
    "name": _CHECKIN_NAMES["name"],
    "category": _CHECKIN_NAMES["category"],
    "public": ["public", "ispublic"],
}
# These are the time only if no column has one of its usual names.
_START_TIME_NAMES = split_words(
    "startedat starttime startat starttimestamp datetaken takenat trackedat arrivedat arrivaltime"
)
_HEADER_NAMES = all_names(_CHECKIN_NAMES) | set(_START_TIME_NAMES)
_ROLES = [*_CHECKIN_NAMES, "public"]


class PlaceSchema(TableSchema):
    """A table of the place job. `guess_by_values` finds the roles if it has no header."""

    def __init__(
        self,
        names: Mapping[str, Sequence[str]],
        guess_by_values: Callable[[headerless.Samples], ColumnRoles],
    ) -> None:
        # A place's name may be its id, and one column of points holds both coordinates.
        distinct_roles = [role for role in names if role not in ("name", "lon")]
        super().__init__(names, _HEADER_NAMES, distinct_roles)
        self._guess_by_values = guess_by_values

    def open_roles(
        self, source: Any, options: ReadOptions, given: Mapping[str, str]
    ) -> tuple[Table, ColumnRoles]:
        """Return a table for a fit, and its roles. A role that the user named may be missing."""
        table = self.open(source, options, given.values())
        return table, self.resolve(table, given, self.roles_by_values(table))

    def roles_by_values(self, table: Table) -> ColumnRoles:
        """Return the roles that the values suggest, if the columns are only numbered."""
        if table.has_header or table.columns != positions(len(table.columns)):
            return {}
        return self._guess_by_values(headerless.sample_columns(table))

    def lacks_header(self, rows: list[Row], header_names: Collection[str]) -> bool:
        first = rows[0]
        n_names = len({role_key(cell) for cell in first if role_key(cell) in header_names})
        is_numbered_by_pandas = first == [str(position) for position in range(len(first))]
        if n_names > 1 or is_numbered_by_pandas:
            return False
        return any(headerless.is_value(cell) for cell in first)

    def guess(self, table: Table, role: str, free_columns: Sequence[str]) -> str | None:
        if role == "user":
            return guess_user(table, self.names[role], free_columns)
        return super().guess(table, role, free_columns)

    def resolve(
        self,
        table: Table,
        given: Mapping[str, str],
        expected: Mapping[str, str],
        never_guessed: Collection[str] = (),
    ) -> ColumnRoles:
        """With no columns of degrees, a column of WKT points gives both coordinates."""
        roles = super().resolve(table, given, expected, never_guessed)
        if "lat" in roles or "lon" in roles or given.get("lat") == "":
            return roles
        points = point_column(table, [*roles.values(), *never_guessed])
        if points:
            roles |= {"lat": points, "lon": points}
        return {role: roles[role] for role in self.names if role in roles}


class CheckinSchema(PlaceSchema):
    """A table of check-ins or queries, whose time may have an unusual name."""

    def resolve(
        self,
        table: Table,
        given: Mapping[str, str],
        expected: Mapping[str, str],
        never_guessed: Collection[str] = (),
    ) -> ColumnRoles:
        roles = super().resolve(table, given, expected, never_guessed)
        if "time" in roles or "hour" in roles or "time" in given:
            return roles
        free_columns = unused_columns(table, [*roles.values(), *never_guessed])
        column = _guess_unusual_time(table, free_columns, has_date="date" in roles)
        return roles | {"time": column} if column else roles


class PlaceListSchema(PlaceSchema):
    """A list of places with no user, and perhaps with times. One column needs no header."""

    def lacks_header(self, rows: list[Row], header_names: Collection[str]) -> bool:
        if all(len(row) == 1 for row in rows):
            return role_key(rows[0][0]) not in self.names["place"]
        return super().lacks_header(rows, header_names)


CHECKIN_TABLE = CheckinSchema(_CHECKIN_NAMES, headerless.guess_checkin_roles)
PLACE_LIST = PlaceListSchema(
    _CHECKIN_NAMES | {"place": [*PLACE_NAMES, "id"]}, headerless.guess_place_list_roles
)
PLACE_TABLE = PlaceSchema(_PLACE_TABLE_NAMES, headerless.guess_place_table_roles)


def checked_place_columns(columns: Mapping[str, Any] | None) -> ColumnRoles:
    """Check the user's `columns`. Turning off one coordinate turns off the other too."""
    given = checked_columns(columns, _ROLES)
    if "" in (given.get("lat"), given.get("lon")):
        given |= {"lat": "", "lon": ""}
    return given


def without_place_roles(roles: ColumnRoles) -> ColumnRoles:
    """Return the roles that are still of use when hexagons stand in for the places."""
    return {role: name for role, name in roles.items() if role not in ("place", "name", "category")}


def require_finest_ids(table: Table, roles: ColumnRoles, given: Mapping[str, str]) -> None:
    """Ask which is meant where a vague guess, such as `location`, stands beside `store_id`."""
    free_columns = unused_columns(table, roles.values())
    for role in ("user", "place"):
        if role in given or role not in roles or _is_specific_id(roles[role]):
            continue
        id_names = [
            name
            for name in _CHECKIN_NAMES[role]
            if name.endswith("id") and name != "itemid" and not _may_not_be_person(name)
        ]
        require_finest_id(table, role, roles[role], columns_named(id_names, free_columns))


def _is_specific_id(column: str) -> bool:
    """`venue_id` is specific. A `store` may be a chain, and a `location_id` may be a town."""
    key = role_key(column)
    return key.endswith(("id", "idx", "index")) and not key.startswith("loc")


def _guess_unusual_time(table: Table, free_columns: Sequence[str], has_date: bool) -> str | None:
    """Return the time's column. Beside a date or other times, it needs a date and a clock."""
    start_times = columns_named(_START_TIME_NAMES, free_columns)
    if start_times:
        return start_times[0]
    candidates = [column for column in sorted(free_columns) if is_time_name(column)]
    if len(candidates) > 1 or (candidates and has_date):
        sample = first_cells(table, candidates)
        candidates = [cells.name for cells in sample if _have_date_and_clock(cells)]
    return candidates[0] if len(candidates) == 1 else None


def _have_date_and_clock(cells: pl.Series) -> bool:
    texts = to_text(cells.drop_nulls().head(_TIMES_TO_TRY)).drop_nulls().alias(cells.name)
    for date_order in ("dmy", "mdy"):
        seconds = try_times(texts, date_order).wall
        if not np.isnan(seconds).any() and (seconds % _DAY).any():
            return True
    return False
