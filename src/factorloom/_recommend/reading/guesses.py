"""Guess the user and the time where a column's name does not settle it, or else ask the user."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import polars as pl

from factorloom._recommend.reading.names import NAMES, PEOPLE, SESSION_NAMES
from factorloom._tables import Table, to_text, try_numbers, try_times
from factorloom._tables.roles import columns_named, first_cells, how_to_name, role_key
from factorloom._tables.times import is_time_name
from factorloom.errors import InputError

_DAY = 86_400
_SAMPLE_ROWS = 2000
_ROWS_TO_COUNT_IDS = 10_000
_PERSON_ID = re.compile(rf"({'|'.join(PEOPLE)}).*(id|key|no|number|code|hash|email)$")
_EVENT_WORD = re.compile(
    r"event|order|purchase|invoice|transaction|click|view|rat(ed|ing)|play|watch|start|creat"
)
_UNRELATED_DATE_WORD = re.compile(r"birth|release|publi|signup|regist|join|expir|launch")


def is_session(column: str) -> bool:
    return role_key(column) in SESSION_NAMES


def guess_user(table: Table, names: Sequence[str], free_columns: Sequence[str]) -> str | None:
    """Return the user's column. If it is a session beside what may be a person's id, ask."""
    named = columns_named(names, free_columns)
    if not named:
        return None
    if is_session(named[0]):
        for column in sorted(free_columns):
            if _PERSON_ID.search(role_key(column)):
                raise _ambiguous(table, "user", named[0], column)
    return named[0]


def require_finest_id(table: Table, role: str, guess: str, others: Sequence[str]) -> None:
    """Ask which column is meant, if another has more distinct ids than the guessed one."""
    if not others:
        return
    n_ids = {}
    for cells in first_cells(table, [guess, *others]).head(_ROWS_TO_COUNT_IDS):
        n_ids[cells.name] = to_text(cells).drop_nulls().n_unique()
    finest = max(n_ids, key=n_ids.__getitem__)
    if finest != guess:
        raise InputError(
            f"{table.name}: the {role} could be {guess!r}, or {finest!r}, which has more values; "
            "say which, as in " + how_to_name(role, finest)
        )


def guess_time(table: Table, free_columns: Sequence[str]) -> str | None:
    """Return the likeliest time column that can be read, or one with the same times but finer."""
    named = columns_named([*NAMES["time"], "date"], free_columns)
    unnamed = sorted(set(free_columns) - set(named))
    timelike = [column for column in unnamed if _may_be_event_time(column)]
    of_events = [column for column in timelike if _EVENT_WORD.search(role_key(column))]
    candidates = list(dict.fromkeys(named + of_events + timelike))
    if len(candidates) < 2:
        return candidates[0] if candidates else None

    seconds = _readable_times(table, candidates, may_be_positions=named)
    if not seconds:
        return candidates[0]  # Reading it will say what is wrong with it.
    best = next(iter(seconds))
    agreeing = [name for name in seconds if mostly(abs(seconds[name] - seconds[best]) < 2 * _DAY)]
    if best not in named:
        for column in seconds:
            is_as_likely = (column in of_events) == (best in of_events)
            if is_as_likely and column not in agreeing:
                raise _ambiguous(table, "time", best, column)
    with_clock = [column for column in agreeing if mostly(seconds[column] % _DAY > 0)]
    return with_clock[0] if with_clock else best


def guess_time_by_values(table: Table, free_columns: Sequence[str]) -> str | None:
    """Return the column that holds dates, if exactly one does."""
    dated = list(_readable_times(table, free_columns, may_be_positions=()))
    return dated[0] if len(dated) == 1 else None


def sample_cells(table: Table, columns: Sequence[str]) -> pl.DataFrame:
    """Return some rows that are spread evenly over the table's first batch."""
    cells = first_cells(table, columns)
    return cells.gather_every(1 + cells.height // _SAMPLE_ROWS)


def mostly(holds: np.ndarray) -> bool:
    """Return whether more than half of the values are true."""
    return 2 * int(np.count_nonzero(holds)) > len(holds)


def _may_be_event_time(column: str) -> bool:
    return is_time_name(column) and not _UNRELATED_DATE_WORD.search(role_key(column))


def _readable_times(
    table: Table, columns: Sequence[str], may_be_positions: Collection[str]
) -> dict[str, np.ndarray]:
    """Return a sample of seconds for each column of dates. A column of positions gives NaN."""
    readable = {}
    for cells in sample_cells(table, columns):
        try:
            seconds = try_times(cells, table.options.date_order).wall
        except InputError:
            seconds = np.full(len(cells), np.nan)
        is_readable = mostly(np.isfinite(seconds))
        if not is_readable and cells.name in may_be_positions:
            is_readable = mostly(try_numbers(cells, table.decimal).to_numpy() >= 0)
        if is_readable:
            readable[cells.name] = seconds
    return readable


def _ambiguous(table: Table, role: str, one: str, other: str) -> InputError:
    problem = f"{table.name}: either {one!r} or {other!r} could be the {role}; "
    return InputError(problem + "choose with " + how_to_name(role))
