"""Which column plays which role: as the user says, by its name, or, with no header, by its values."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from factorloom._poi.data.reading.wkt import point_column
from factorloom._tables import (
    ReadOptions,
    Table,
    name_key,
    number_of,
    open_table,
    to_text,
    try_times,
)
from factorloom._tables.times import is_time_name
from factorloom.errors import InputError

Roles = dict[str, str]


def _with_ids(kinds: str) -> list[str]:
    return [kind + suffix for kind in kinds.split() for suffix in ("id", "idx", "index", "")]


_PLACES = "place venue poi location loc spot business store item"
# The likeliest name first, spelled as `name_key` leaves it.
_NAMES = {
    "user": [*_with_ids("user customer member visitor person"), "uid", "userpseudoid", "username"],
    "place": [*_with_ids(_PLACES), "vid", "pid", "lid", "placename", "venuename", "poiname"],
    "lat": [
        "lat",
        "latitude",
        *(f"{kind}{name}" for kind in _PLACES.split() for name in ("lat", "latitude")),
    ],
    "lon": ["lon", "lng", "long", "longitude"]
    + [f"{kind}{name}" for kind in _PLACES.split() for name in ("lon", "lng", "longitude")],
    "time": """time timestamp utctime utctimestamp timeutc timestamputc datetime checkintime checkinat checkedinat
        createdat visitedat visittime eventtime localtime unixtime unixtimestamp unixs unixms epoch epochs epochms
        timestampms ts at when""".split(),  # noqa: SIM905
    "date": ["date", "checkindate", "visitdate", "localdate"],
    "hour": ["hour", "hourofday", "localhour", "hr"],
    "weekday": ["weekday", "dayofweek", "dow"],
    "offset": """offset timezoneoffset tzoffset utcoffset offsetminutes offsetmin utcoffsetminutes tzoffsetminutes
        tzoffsetmin timezoneoffsetminutes timezone tz zone""".split(),  # noqa: SIM905
    "name": ["placename", "venuename", "poiname", "locationname", "spotname", "name", "title"],
    "category": [
        "categoryname",
        "poicatname",
        "catname",
        "venuecategory",
        "placecategory",
        "category",
        "cat",
    ],
}
# Times that count only where no column has one of the names above.
_STARTS = "startedat starttime startat starttimestamp datetaken takenat trackedat arrivedat arrivaltime".split()  # noqa: SIM905
_PLACE_FILE_NAMES = {role: _NAMES[role] for role in ("place", "lat", "lon", "name", "category")}
_PLACE_FILE_NAMES["place"] = [*_NAMES["place"][:-3], "id"]
_PLACE_FILE_NAMES["public"] = ["public", "ispublic"]
_ROLES = [*_NAMES, "public"]
_SAMPLE = 10_000
_ALL_NAMES = {name for names in _NAMES.values() for name in names} | {*_STARTS}


def open_events(source: Any, options: ReadOptions, given: Mapping[str, str]) -> tuple[Table, Roles]:
    """A table of check-ins or queries, and its roles. A role that the user named may be missing from it."""
    table, roles = _open(source, options, given, _NAMES, _guess_events)
    if "time" not in roles and "time" not in given and "hour" not in roles:
        roles |= _other_time_column(table, roles)
    return table, roles


def _other_time_column(table: Table, roles: Roles) -> Roles:
    """The time, where no column has one of its usual names. Of `event_date` and `event_timestamp`, it is the finer."""
    free = sorted(column for column in table.columns if column not in roles.values())
    starts = [column for key in _STARTS for column in free if name_key(column) == key]
    found = starts[:1] or [column for column in free if is_time_name(column)]
    if len(found) > 1 or (found and "date" in roles and not starts):
        found = [cells.name for cells in _first_cells(table, found) if _have_date_and_clock(cells)]
    return {"time": found[0]} if len(found) == 1 else {}


def _have_date_and_clock(cells: pl.Series) -> bool:
    for order in ("dmy", "mdy"):
        seconds = try_times(cells.head(200), order).wall
        if len(seconds) and not np.isnan(seconds).any() and (seconds % 86_400).any():
            return True
    return False


def require_finest_ids(table: Table, roles: Roles, given: Mapping[str, str]) -> None:
    """Ask which column is meant, where a guess such as `location` stands beside a finer one such as `store_id`."""
    for role in ("user", "place"):
        if role in given or role not in roles or _is_specific_id(roles[role]):
            continue
        id_names = {name for name in _NAMES[role] if name.endswith("id") and name != "itemid"}
        others = [
            column
            for column in table.columns
            if name_key(column) in id_names and column not in roles.values()
        ]
        if not others:
            continue
        distinct = {
            cells.name: cells.n_unique() for cells in _first_cells(table, [roles[role], *others])
        }
        finest = max(distinct, key=distinct.__getitem__, default=roles[role])
        if finest != roles[role]:
            raise InputError(
                f"{table.name}: the {role} could be {roles[role]!r}, or {finest!r}, which has more values; "
                f"say which, as in `columns={{{role!r}: {finest!r}}}`"
            )


def _is_specific_id(column: str) -> bool:
    """`venue_id` is. A bare `store` may be a chain's name, and `location_id` may be a town's."""
    key = name_key(column)
    return key.endswith(("id", "idx", "index")) and not key.startswith("loc")


def _first_cells(table: Table, columns: list[str]) -> list[pl.Series]:
    first = next(table.batches(columns), None)
    if first is None:
        return []
    return [
        to_text(first.cells[column].head(_SAMPLE)).drop_nulls().alias(column) for column in columns
    ]


def open_places(source: Any, options: ReadOptions, given: Mapping[str, str]) -> tuple[Table, Roles]:
    """A table of places, and its roles."""
    given = {
        role: name
        for role, name in given.items()
        if role in _PLACE_FILE_NAMES and not name.isdigit()
    }
    if (
        given.get("place") == ""
    ):  # That is for the check-ins: this table is nothing without its ids.
        del given["place"]
    return _open(source, options, given, _PLACE_FILE_NAMES, _guess_places)


def open_place_list(
    source: Any, options: ReadOptions, given: Mapping[str, str]
) -> tuple[Table, Roles]:
    """Places with no user, and perhaps their times. A file of one column needs no header."""
    names = _NAMES | {"place": [*_NAMES["place"], "id"]}
    return _open(source, options, given, names, _guess_place_list, bare_ids=True)


def checked_columns(columns: Mapping[str, Any] | None) -> Roles:
    """The user's `role: column` pairs. A role that is turned off has the empty name."""
    given = {
        name_key(role): "" if name is None else str(name).strip()
        for role, name in (columns or {}).items()
    }
    if unknown := [role for role in given if role not in _ROLES]:
        raise InputError(
            f"`columns` names a column for each role, and {unknown[0]!r} is not a role: {', '.join(_ROLES)}"
        )
    if "" in (given.get("lat"), given.get("lon")):  # One coordinate is of no use alone.
        given |= {"lat": "", "lon": ""}
    return given


def require_given(table: Table, roles: Roles, given: Mapping[str, str]) -> None:
    """Refuse a name from the user that matched no column."""
    for role, name in given.items():
        if name and (role not in roles or roles[role] != _named_column(table, name)):
            raise InputError(
                f"{table.name} has no column {name!r}, named for {role}; {table.describe_columns()}"
            )


def missing_role(table: Table, role: str, other_way: str = "") -> InputError:
    return InputError(
        f"{table.name} has no column for the {role}; {table.describe_columns()}. "
        f"Name one with `columns={{{role!r}: 'NAME'}}`{other_way}"
    )


def numbered(width: int) -> list[str]:
    """The names of columns that have no header."""
    return [str(at + 1) for at in range(width)]


def _open(
    source: Any,
    options: ReadOptions,
    given: Mapping[str, str],
    names: Mapping[str, Sequence[str]],
    guess: Callable[[list[list[str]]], dict[str, int]],
    *,
    bare_ids: bool = False,
) -> tuple[Table, Roles]:
    guessed: dict[str, int] = {}
    needs = {
        *_ALL_NAMES,
        *(name_key(name) for name in given.values() if name and not name.isdigit()),
    }

    def name_columns(rows: list[list[str]]) -> list[str] | None:
        first = rows[0]
        names_roles = len(needs.intersection(map(name_key, first))) > 1
        if bare_ids and all(len(row) == 1 for row in rows):
            if name_key(first[0]) in names["place"]:
                return None
        elif (
            names_roles
            or not any(_is_value(cell) for cell in first)
            or first == ["0", *numbered(len(first) - 1)]
        ):
            return None
        guessed.update(
            guess(
                [[row[at] for row in rows if len(row) > at and row[at]] for at in range(len(first))]
            )
        )
        return numbered(len(first))

    table = open_table(source, options, needs=list(needs), name_columns=name_columns)
    roles = {
        role: column
        for role, name in given.items()
        if name and (column := _named_column(table, name))
    }
    turned_off = {role for role, name in given.items() if not name}
    shared = sum(
        roles.get(one, 0) == roles.get(other, 1)
        for one, other in (("name", "place"), ("lat", "lon"))
    )
    if len(set(roles.values())) < len(roles) - shared:
        raise InputError(f"`columns` gives two roles to one column of {table.name}")
    by_key = {name_key(column): column for column in sorted(table.columns)}
    for role, candidates in names.items():
        if role in turned_off:
            continue
        found = (
            [str(guessed[role] + 1)]
            if role in guessed
            else [by_key[key] for key in candidates if key in by_key]
        )
        if role not in roles and (
            free := [column for column in found if column not in roles.values()]
        ):
            roles[role] = free[0]
    if not {"lat", "lon"} & (roles.keys() | turned_off) and (
        points := point_column(table, roles.values())
    ):
        roles["lat"] = roles["lon"] = points
    return table, {role: roles[role] for role in names if role in roles}


def _named_column(table: Table, name: str) -> str | None:
    """The column of this name, or at this position, counting from 1."""
    position = int(name) if name.isdecimal() and len(name) < 9 else 0
    return table.find(name) or (
        table.columns[position - 1] if 0 < position <= len(table.columns) else None
    )


def _is_value(cell: str) -> bool:
    return any(number_of(cell, mark) is not None for mark in ".,") or _are_times([cell])


def _are_times(cells: list[str]) -> bool:
    series = pl.Series(cells[:20], dtype=pl.String)
    return bool(cells) and any(
        np.isnan(try_times(series, order).wall).mean() < 0.5 for order in ("dmy", "mdy")
    )


def _coordinate_roles(columns: list[list[str]]) -> dict[str, int]:
    """The first two neighbouring columns of fractional degrees."""

    def degrees(cells: list[str]) -> bool:
        numbers = [
            number for cell in cells if (number := number_of(cell.replace(",", "."))) is not None
        ]
        return 2 * sum(abs(number) <= 180 for number in numbers) > len(cells) and any(
            number % 1 for number in numbers
        )

    fits = list(map(degrees, columns))
    return next(
        ({"lat": at, "lon": at + 1} for at in range(len(fits) - 1) if fits[at] and fits[at + 1]), {}
    )


def _guess_events(columns: list[list[str]]) -> dict[str, int]:
    """The time and coordinates show by their values. Of what is left, the user comes before the place."""
    roles = _coordinate_roles(columns)
    times = [
        at
        for at, cells in enumerate(columns[:20])
        if at not in roles.values() and _are_times(cells)
    ]
    if len(times) > 1:  # Long ids can pass for epoch times.
        times = [at for at in times if ":" in columns[at][0]]
    if len(times) != 1:
        return roles
    roles["time"] = times[0]
    rest = [at for at, cells in enumerate(columns) if cells and at not in roles.values()]
    if len(rest) == 3 and rest[2] == times[0] + 1:  # As in Foursquare's global check-ins.
        roles["offset"] = rest.pop()
    return roles | (dict(zip(("user", "place"), rest, strict=False)) if len(rest) <= 2 else {})


def _guess_place_list(columns: list[list[str]]) -> dict[str, int]:
    """As for check-ins, but a lone id is the place's."""
    roles = _guess_events(columns) if len(columns) > 1 else {"place": 0}
    return (
        roles
        if "place" in roles
        else {"place" if role == "user" else role: at for role, at in roles.items()}
    )


def _guess_places(columns: list[list[str]]) -> dict[str, int]:
    """The id comes first, and the name is the first column of words."""
    roles = {"place": 0} | _coordinate_roles([[], *columns[1:]])
    words = [
        at
        for at, cells in enumerate(columns)
        if at and any(number_of(cell) is None for cell in cells[:20])
    ]
    return roles | dict(
        zip(["name"], [at for at in words if at not in roles.values()], strict=False)
    )
