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

_ROWS_EXAMINED = 50
_DATE = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}([ T]\d.*)?")


@dataclass(frozen=True)
class HeaderHints:
    """What the caller knows that helps to find a header."""

    # Names that the header may hold.
    needs: Sequence[str] = ()
    # A function of the first rows, which returns names for the columns if they show no header.
    name_columns: NameColumns | None = None
    # Whether titles may stand above the table.
    titles: bool = True

    def matches(self, row: Row) -> int:
        """Return how many of the needed names this row holds."""
        if not self._name_keys:
            return 0
        return len(self._name_keys.intersection(map(name_key, row)))

    @functools.cached_property
    def _name_keys(self) -> set[str]:
        # A name that is a number proves nothing, since any row of data may spell it.
        return {name_key(name) for name in self.needs if not name.isdigit()}


def positions(width: int) -> list[str]:
    """Return the names of columns that have no header: 1, 2, 3 and so on."""
    return [str(number) for number in range(1, width + 1)]


def used_columns(rows: list[Row]) -> set[int]:
    """Return the positions at which some row has a value."""
    used: set[int] = set()
    for row in rows:
        used.update(index for index, cell in enumerate(row) if cell)
    return used


def first_table_row(rows: list[Row], hints: HeaderHints) -> int:
    """Return the index of the row at which the table starts, below any titles.

    That is the first row that holds the most needed names, or else the first that is too full to
    be a title.
    """
    filled = [index for index, row in enumerate(rows) if any(row)]
    width = _body_width([rows[index] for index in filled])
    n_cells = {index: sum(map(bool, rows[index])) for index in filled[:_ROWS_EXAMINED]}
    candidates = []
    for index, count in n_cells.items():
        is_comment = rows[index][0] == "#" and count != width
        if 2 * count > width and not is_comment:
            candidates.append(index)

    def n_names(index: int) -> int:
        return hints.matches(rows[index])

    # An export may start with details such as `Date,2024-01-31`, and then an empty row.
    first_full = next((index for index in candidates if n_cells[index] >= width), 0)
    follows_empty_row = first_full > 0 and not any(rows[first_full - 1])
    only_details_above = all(n_cells[index] <= 2 for index in candidates if index < first_full)
    if follows_empty_row and only_details_above:
        most_names = max(n_names(index) for index in candidates)
        if n_names(first_full) == most_names:
            return first_full

    # One cell of data may happen to spell a needed name, so it does not outweigh a full first row.
    first = candidates[0] if candidates else filled[0]
    is_full = n_cells[first] >= width
    needs_two_names = is_full and (len(hints.needs) > 1 or rows[first][0].isdigit())
    min_names = 2 if needs_two_names else 1
    named = [index for index in candidates if n_names(index) >= min_names]
    return max([first, *named], key=n_names)


def _body_width(filled_rows: list[Row]) -> int:
    """Estimate the table's width from the later rows, which lie below any titles."""
    middle = len(filled_rows) // 2
    body = filled_rows[middle : middle + _ROWS_EXAMINED]
    median_length = sorted(map(len, body))[len(body) // 2]
    return min(len(used_columns(body)), median_length)


def looks_like_names(first: Row, below: list[Row]) -> bool:
    """Whether a word in the first row stands above a column of numbers or dates."""
    for cell, column in _cells_with_columns(first, below[:_ROWS_EXAMINED]):
        is_word = not _is_number_or_date(cell) and not cell[0].isdigit()
        if is_word and sum(map(_is_number_or_date, column)) > 0.9 * len(column):
            return True
    return False


def looks_like_data(first: Row, below: list[Row], hints: HeaderHints) -> bool:
    """Whether the first row is data, and not a header.

    It is if it names nothing, and either holds a number or mostly holds values that recur below.
    """
    below = [row for row in below if row != first]
    has_all_names = len(hints.needs) > 1 and set(hints.needs) <= set(first)
    if has_all_names or hints.matches(first) or looks_like_names(first, below):
        return False
    recurring = [cell for cell, column in _cells_with_columns(first, below) if cell in column]
    numbers = [cell for cell in first if _is_number_or_date(cell)]

    # Columns may be numbered: by years or hours, or from 0 or 1 as pandas writes them.
    if _are_consecutive(numbers):
        is_only_numbers = numbers == [cell for cell in first if cell]
        if not recurring or (is_only_numbers and int(numbers[0]) <= 1):
            return False
    return bool(numbers) or 2 * len(recurring) > len(first)


def _are_consecutive(cells: list[str]) -> bool:
    if len(cells) < 2 or not all(cell.isdecimal() and len(cell) < 9 for cell in cells):
        return False
    return all(int(after) == int(before) + 1 for before, after in itertools.pairwise(cells))


def _cells_with_columns(first: Row, below: list[Row]) -> list[tuple[str, list[str]]]:
    """Pair each cell of the first row with the cells below it. Missing values are left out."""
    pairs = []
    for index, cell in enumerate(first):
        if cell.lower() not in MISSING_WORDS:
            column = [row[index] for row in below if index < len(row)]
            values = [value for value in column if value.lower() not in MISSING_WORDS]
            pairs.append((cell, values))
    return pairs


def _is_number_or_date(cell: str) -> bool:
    is_number = any(number_of(cell, mark) is not None for mark in ".,")
    return is_number or bool(_DATE.fullmatch(cell))
