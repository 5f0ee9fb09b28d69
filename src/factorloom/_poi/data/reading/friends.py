"""Read a table of friendships."""

from typing import Any

import numpy as np
import polars as pl

from factorloom._recommend.reading.cells import codes_of
from factorloom._recommend.reading.names import split_words
from factorloom._runtime.messages import warn
from factorloom._tables import ReadOptions, Table, name_key, open_table, text_of, to_text
from factorloom._tables.headers import Row, positions
from factorloom.errors import InputError

_USUAL_NAMES = split_words(
    "user userid uid user1 userid1 usera source src from fromnodeid "
    "friend friendid fid user2 userid2 userb target dst to tonodeid"
)


def read_friends(
    source: Any, options: ReadOptions, user_ids: pl.Series
) -> tuple[np.ndarray, dict[str, int]]:
    """Return each friendship once, with the lower code first, and the counts of dropped links."""
    table = _open(source, options, user_ids)
    first, second = table.read(_id_columns(table)).cells
    links = pl.DataFrame({"a": to_text(first), "b": to_text(second)})
    complete = links.drop_nulls()
    undirected = complete.select(a=pl.min_horizontal("a", "b"), b=pl.max_horizontal("a", "b"))
    distinct = undirected.unique()
    between_two = distinct.filter(pl.col("a") != pl.col("b"))

    pairs = np.column_stack([codes_of(ids, user_ids) for ids in between_two])
    pairs = np.sort(pairs, axis=1)
    pairs = pairs[pairs[:, 0] >= 0]
    if not len(pairs):
        warn(
            f"{table.name} links no two users of the check-ins; "
            "do the two files use the same user ids?"
        )
    counts = {
        "friend links with an empty id": links.height - complete.height,
        "friend links from a user to themselves": distinct.height - between_two.height,
        "friend links to a user with no check-ins": between_two.height - len(pairs),
    }
    dropped = {reason: count for reason, count in counts.items() if count}
    return pairs[np.lexsort((pairs[:, 1], pairs[:, 0]))], dropped


def _open(source: Any, options: ReadOptions, user_ids: pl.Series) -> Table:
    """The first row is data if it starts with a number or a known user."""

    def name_columns(rows: list[Row]) -> list[str] | None:
        first = [text_of(cell) or "" for cell in rows[0]]
        is_header = sum(name_key(cell) in _USUAL_NAMES for cell in first) > 1
        is_link = any(cell.isdigit() for cell in first[:2]) or user_ids.is_in(first[:2]).any()
        return positions(len(first)) if is_link and not is_header else None

    return open_table(source, options, needs=_USUAL_NAMES, name_columns=name_columns)


def _id_columns(table: Table) -> list[str]:
    named = [column for column in table.columns if name_key(column) in _USUAL_NAMES]
    if len(named) == 2:
        return named
    # With no header, a third column is a weight or a date.
    if len(table.columns) == 2 or table.columns == positions(3):
        return table.columns[:2]
    raise InputError(
        f"{table.name} needs two columns of user ids, named user and friend if there are others; "
        f"{table.describe_columns()}"
    )
