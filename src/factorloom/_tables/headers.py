"""Finding the header among a table's first rows, or finding that there is none."""

import functools
import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from factorloom._tables.numbers import MISSING_WORDS, number_of
from factorloom._tables.table import name_key

Row = list[str]
NameColumns = Callable[[list[Row]], list[str] | None]
_TITLE_ROWS = 50
_DATED = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}([ T]\d.*)?")


@dataclass(frozen=True)
class HeaderHints:
    """Names that the header may hold, and a function that names the columns if the first rows show no header."""

    needs: Sequence[str] = ()
    name_columns: NameColumns | None = None
    titles: bool = True

    def matches(self, row: Row) -> int:
        return len(self._keys.intersection(map(name_key, row))) if self._keys else 0

    @functools.cached_property
    def _keys(self) -> set[str]:
        """Without the names that are numbers, which any row of data may spell."""
        return {name_key(name) for name in self.needs if not name.isdigit()}


def positions(width: int) -> list[str]:
    """The names of columns that have no header."""
    return [str(at + 1) for at in range(width)]


def used_columns(rows: list[Row]) -> set[int]:
    return {at for row in rows for at, cell in enumerate(row) if cell}


def first_table_row(rows: list[Row], hints: HeaderHints) -> int:
    """The first row that names most of the needed columns, or else the first that is too full to be a title."""
    filled = [at for at, row in enumerate(rows) if any(row)]
    body = [rows[at] for at in filled[len(filled) // 2 :][:_TITLE_ROWS]]
    width = min(len(used_columns(body)), sorted(map(len, body))[len(body) // 2])
    counts = {at: sum(map(bool, rows[at])) for at in filled[:_TITLE_ROWS]}
    wide = [
        at
        for at, count in counts.items()
        if 2 * count > width and (rows[at][0] != "#" or count == width)
    ]
    # Export details, such as `Date,2024-01-31`, are narrower than the table and end in an empty row.
    full = next((at for at in wide if counts[at] >= width), 0)
    details = (
        full > 0 and not any(rows[full - 1]) and all(counts[at] <= 2 for at in wide if at < full)
    )
    if details and not any(hints.matches(rows[at]) > hints.matches(rows[full]) for at in wide):
        return full
    # One cell of data may happen to spell a needed name, so one match does not outweigh a full row above it.
    first = (wide or filled)[0]
    enough = (
        2 if counts[first] >= width and (len(hints.needs) > 1 or rows[first][0].isdigit()) else 1
    )
    named = [at for at in wide if hints.matches(rows[at]) >= enough]
    return max([first, *named], key=lambda at: hints.matches(rows[at]))


def looks_like_names(first: Row, below: list[Row]) -> bool:
    """Whether a word in this row stands over a column of numbers."""
    return any(
        not (_is_value(cell) or cell[0].isdigit())
        and column
        and sum(map(_is_value, column)) > 0.9 * len(column)
        for cell, column in _columns_under(first, below[:_TITLE_ROWS])
    )


def looks_like_data(first: Row, below: list[Row], hints: HeaderHints) -> bool:
    """Whether this row names nothing, and either holds a number or mostly holds values that recur below it."""
    below = [row for row in below if row != first]
    names_all = len(hints.needs) > 1 and set(hints.needs) <= set(first)
    if names_all or hints.matches(first) or looks_like_names(first, below):
        return False
    recurring = [cell for cell, column in _columns_under(first, below) if cell in column]
    values = list(filter(_is_value, first))
    # Columns may be numbered: from 0 or 1, as pandas writes them, or by years or hours.
    if len(values) > 1 and all(cell.isdecimal() and len(cell) < 9 for cell in values):
        counting = all(
            int(after) == int(before) + 1 for before, after in itertools.pairwise(values)
        )
        if counting and (
            not recurring or (values == list(filter(None, first)) and int(values[0]) <= 1)
        ):
            return False
    return bool(values) or 2 * len(recurring) > len(first)


def _columns_under(first: Row, below: list[Row]) -> list[tuple[str, list[str]]]:
    """Each filled cell of the first row, with the filled cells below it."""
    return [
        (cell, [row[at] for row in below if at < len(row) and row[at].lower() not in MISSING_WORDS])
        for at, cell in enumerate(first)
        if cell.lower() not in MISSING_WORDS
    ]


def _is_value(cell: str) -> bool:
    return any(number_of(cell, mark) is not None for mark in ".,") or bool(_DATED.fullmatch(cell))
