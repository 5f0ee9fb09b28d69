"""Finding the character that separates the cells of a text file."""

import re
from collections import Counter
from typing import NamedTuple

from factorloom._tables.headers import HeaderHints

# In a tie the earlier one wins, since commas and spaces are likelier to occur inside cells.
_SEPARATORS = "\t;,| "
_QUOTED_CELL = re.compile(r'"[^"]*"')


class _Evidence(NamedTuple):
    """What speaks for a separator. The first field counts for more than the second."""

    names_found: int  # The most of the needed column names that one line shows.
    consistent_lines: int  # The most lines that split into equally many cells.


def find_separator(lines: list[str], hints: HeaderHints) -> str:
    """Return the separator that fits these lines best, or a comma if none splits them."""
    lines = [_QUOTED_CELL.sub(_as_one_word, line).strip(" \r\n") for line in lines]
    lines = [line for line in lines if line.strip()]
    uncommented = [line for line in lines if not line.startswith("#")]
    lines = uncommented or lines

    evidence = {separator: _weigh(separator, lines, hints) for separator in _SEPARATORS}
    # A column of times puts one space on every line, so a space is only the last resort.
    if any(evidence[separator].consistent_lines > 1 for separator in _SEPARATORS.rstrip(" ")):
        del evidence[" "]
    best = max(evidence, key=lambda separator: evidence[separator])
    return best if any(evidence[best]) else ","


def _as_one_word(quoted_cell: re.Match[str]) -> str:
    """Remove all that could be a separator from a quoted cell."""
    return re.sub(r"\W", "", quoted_cell[0]) or "_"


def _weigh(separator: str, lines: list[str], hints: HeaderHints) -> _Evidence:
    pattern = " +" if separator == " " else re.escape(separator)
    rows = [re.split(pattern, line) for line in lines]
    rows = [row for row in rows if len(row) > 1]
    lines_by_width = Counter(len(row) for row in rows)
    consistent_lines = max(lines_by_width.values(), default=0)
    fits_every_line = consistent_lines == len(lines)

    # Spaces and bars are common inside cells, so they need more evidence than the others.
    if separator == " ":
        first_line_is_one_name = hints.matches(lines[:1]) > 0
        is_convincing = fits_every_line and len(lines) > 1 and not first_line_is_one_name
        return _Evidence(0, consistent_lines if is_convincing else 0)
    names_found = max((hints.matches(row) for row in rows[:20]), default=0)
    if separator == "|" and not names_found and not fits_every_line:
        return _Evidence(0, 0)
    return _Evidence(names_found, consistent_lines)
