"""Guessing which column plays a role: by its name, and by its values where the name does not settle it."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from factorloom._tables import Table, name_key, try_numbers, try_times
from factorloom._tables.times import is_time_name
from factorloom.errors import InputError

_PEOPLE = "user customer member visitor reader buyer client account person reviewer shopper listener viewer"
_THINGS = "item product movie film article book track song video game recipe story news content listing sku"
_SESSIONS = ["sessionid", "sessionidx", "sessionindex", "session"]
_SAMPLE_ROWS = 2000
_DAY = 86_400


def _with_ids(kinds: str) -> list[str]:
    return [kind + suffix for suffix in ("id", "idx", "index", "") for kind in kinds.split()]


# The likeliest name first, spelled as `name_key` leaves it. A session or an artist is a last resort.
NAMES = {
    "user": [
        *_with_ids("user"),
        *_with_ids(_PEOPLE),
        *(
            "uid",
            "username",
            "userpseudoid",
            "fullvisitorid",
            "customeruniqueid",
            "anonymousid",
            "distinctid",
        ),
        *_SESSIONS,
    ],
    "item": [
        *_with_ids("item"),
        *_with_ids(_THINGS),
        "iid",
        "asin",
        "isbn",
        "stockcode",
        *_with_ids("artist"),
    ],
    "time": [
        "time",
        "timestamp",
        "datetime",
        "eventtime",
        "eventtimestamp",
        "createdat",
        "unixtime",
        "ts",
        "date",
    ],
    "weight": ["weight", "count", "plays", "playcount", "quantity", "qty"],
    "rating": [
        *("rating", "ratings", "stars", "starrating", "userrating", "bookrating", "movierating"),
        *("reviewrating", "reviewscore", "ratingvalue", "overall"),
    ],
    "name": [
        "name",
        "title",
        *(kind + word for kind in [*_THINGS.split(), "artist"] for word in ("name", "title")),
    ],
}
_PERSON_ID = re.compile(rf"({'|'.join(_PEOPLE.split())}).*(id|key|no|number|code|hash|email)$")
_EVENT_WORD = re.compile(
    r"event|order|purchase|invoice|transaction|click|view|rat(ed|ing)|play|watch|start|creat"
)
_OTHER_DATE_WORD = re.compile(r"birth|release|publi|signup|regist|join|expir|launch")


def role_key(column: str) -> str:
    """A column's name as `NAMES` spells it, without the type that RecBole adds, as in `rating:float`."""
    return name_key(column).partition(":")[0]


def is_session(column: str) -> bool:
    return role_key(column) in _SESSIONS


def guess_column(table: Table, role: str, free: Sequence[str]) -> str | None:
    """The one of the `free` columns that plays this role, if any. Where two are as likely, it asks."""
    if not table.has_header:
        return _guess_by_values(table, role, free)
    by_key = {role_key(column): column for column in sorted(free)}
    named = [by_key[key] for key in NAMES[role] if key in by_key]
    if role == "time":
        return _guess_time(table, named, sorted(set(free) - set(named)))
    if role == "user" and named and is_session(named[0]):
        people = [column for key, column in by_key.items() if _PERSON_ID.search(key)]
        if people:
            raise _ambiguous(table, role, named[0], people[0])
    return named[0] if named else None


def _guess_time(table: Table, named: list[str], others: list[str]) -> str | None:
    """The likeliest column that can be read, or one that tells the same times more finely."""
    timelike = [
        column
        for column in others
        if is_time_name(column) and not _OTHER_DATE_WORD.search(role_key(column))
    ]
    of_events = [column for column in timelike if _EVENT_WORD.search(role_key(column))]
    candidates = list(dict.fromkeys(named + of_events + timelike))
    if len(candidates) < 2:
        return candidates[0] if candidates else None
    sample = _sample(table, candidates)
    seconds = {column: _seconds(sample[column], table) for column in candidates}
    readable = [
        column
        for column in candidates
        if _mostly(np.isfinite(seconds[column]))
        or (column in named and _mostly(_numbers(sample[column], table) >= 0))
    ]
    if not readable:
        return candidates[0]  # Reading it will say what is wrong.
    best = readable[0]
    agreeing = [
        column for column in readable if _mostly(np.abs(seconds[column] - seconds[best]) < 2 * _DAY)
    ]
    if best not in named:
        rivals = [column for column in readable if (column in of_events) == (best in of_events)]
        for rival in rivals:
            if rival not in agreeing:
                raise _ambiguous(table, "time", best, rival)
    with_clock = [column for column in agreeing if _mostly(seconds[column] % _DAY > 0)]
    return with_clock[0] if with_clock else best


def _guess_by_values(table: Table, role: str, free: Sequence[str]) -> str | None:
    """With no header: the one column of times, a rating in the third column, and a name in the second."""
    if role not in ("time", "rating", "name") or not free:
        return None
    sample = _sample(table, free)
    if role == "time":
        dated = [column for column in free if _mostly(np.isfinite(_seconds(sample[column], table)))]
        return dated[0] if len(dated) == 1 else None
    if role == "rating":
        return "3" if "3" in free and _look_like_ratings(_numbers(sample["3"], table)) else None
    return "2" if "2" in free and _look_like_names(sample["2"].drop_nulls()) else None


def _look_like_ratings(numbers: np.ndarray) -> bool:
    """Stars or half stars, up to 10. Counts differ in that most of them are 1."""
    numbers = numbers[~np.isnan(numbers)]
    if not len(numbers) or numbers.min() < 0 or numbers.max() > 10 or (numbers % 0.5).any():
        return False
    return bool(numbers.max() >= 4 and numbers.mean() > 0.45 * numbers.max())


def _look_like_names(cells: pl.Series) -> bool:
    texts = cells.cast(pl.String)
    has_words = texts.str.contains(r"\p{L}") & ~texts.str.contains("|", literal=True)
    return _mostly(has_words.to_numpy()) and texts.n_unique() >= 0.9 * len(texts)


def _sample(table: Table, columns: Sequence[str]) -> pl.DataFrame:
    first = next(table.batches(columns), None) or table.read(columns)
    return first.cells.gather_every(1 + first.cells.height // _SAMPLE_ROWS)


def _seconds(cells: pl.Series, table: Table) -> np.ndarray:
    """Each cell's wall clock; NaN throughout if the column is ambiguous."""
    try:
        return try_times(cells, table.options.date_order).wall
    except InputError:
        return np.full(len(cells), np.nan)


def _numbers(cells: pl.Series, table: Table) -> np.ndarray:
    return try_numbers(cells, table.decimal).to_numpy()


def _mostly(holds: np.ndarray) -> bool:
    return 2 * int(np.count_nonzero(holds)) > len(holds)


def _ambiguous(table: Table, role: str, one: str, other: str) -> InputError:
    return InputError(
        f"{table.name}: either {one!r} or {other!r} could be the {role}; choose with `columns={{{role!r}: 'NAME'}}`"
    )
