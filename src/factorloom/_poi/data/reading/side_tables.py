"""The files that go with check-ins: friendships, and facts about places."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from factorloom._poi.data.reading.coordinates import false_positions, read_coordinates
from factorloom._poi.data.reading.roles import Roles, missing_role, numbered, open_places
from factorloom._poi.data.reading.wkt import report_unused_positions
from factorloom._runtime.messages import notice, warn
from factorloom._tables import Batch, ReadOptions, Table, name_key, open_table, text_of, to_text
from factorloom.errors import InputError

_FRIEND_NAMES = """user userid uid user1 userid1 usera source src from fromnodeid
    friend friendid fid user2 userid2 userb target dst to tonodeid""".split()  # noqa: SIM905
_TRUE, _FALSE = (
    ["true", "t", "yes", "y", "1"],
    ["false", "f", "no", "n", "0", "na", "n/a", "null", "none", "nan"],
)


def codes_of(texts: pl.Series, ids: pl.Series) -> np.ndarray:
    """The position of each text among `ids`, or -1."""
    known = pl.DataFrame({"id": ids, "code": np.arange(len(ids), dtype=np.int32)})
    found = pl.DataFrame({"id": texts}).join(known, on="id", how="left", maintain_order="left")
    return found["code"].fill_null(-1).to_numpy(writable=True)


def read_friends(
    source: Any, options: ReadOptions, user_ids: pl.Series
) -> tuple[np.ndarray, dict[str, int]]:
    """Each friendship once, the lower code first; and the links dropped, by reason."""

    def name_columns(rows: list[list[str]]) -> list[str] | None:
        first = [text_of(cell) or "" for cell in rows[0]]
        named = sum(name_key(cell) in _FRIEND_NAMES for cell in first) > 1
        is_link = any(cell.isdigit() for cell in first[:2]) or user_ids.is_in(first[:2]).any()
        return numbered(len(first)) if is_link and not named else None

    table = open_table(source, options, needs=_FRIEND_NAMES, name_columns=name_columns)
    ends = [to_text(series) for series in table.read(_friend_columns(table)).cells]
    links = pl.DataFrame({"a": ends[0], "b": ends[1]})
    whole = links.drop_nulls()
    distinct = whole.select(a=pl.min_horizontal("a", "b"), b=pl.max_horizontal("a", "b")).unique()
    others = distinct.filter(pl.col("a") != pl.col("b"))
    pairs = np.sort(np.column_stack([codes_of(series, user_ids) for series in others]), axis=1)
    pairs = pairs[pairs[:, 0] >= 0]
    dropped = {
        "friend links with an empty id": links.height - whole.height,
        "friend links from a user to themselves": distinct.height - others.height,
        "friend links to a user with no check-ins": others.height - len(pairs),
    }
    if not len(pairs):
        warn(
            f"{table.name} links no two users of the check-ins; do the two files use the same user ids?"
        )
    return pairs[np.lexsort(pairs.T[::-1])], dropped


def _friend_columns(table: Table) -> list[str]:
    columns = table.columns
    named = [column for column in columns if name_key(column) in _FRIEND_NAMES]
    if len(named) == 2:
        return named
    if len(columns) == 2 or (
        len(columns) == 3 and columns == numbered(3)
    ):  # A third is a weight or a date.
        return columns[:2]
    raise InputError(
        f"{table.name} needs two columns of user ids, named user and friend if there are others; "
        f"{table.describe_columns()}"
    )


class PlaceList:
    """A table of places, which may give names, categories and coordinates, and say which are public."""

    def __init__(self, source: Any, options: ReadOptions, given: Mapping[str, str]) -> None:
        self.table, self.roles = open_places(source, options, given)
        self._given = given
        if "place" not in self.roles:
            raise missing_role(self.table, "place")
        report_unused_positions(self.table, self.roles, given)
        if len(self.roles) == 1:
            raise missing_role(self.table, "name", ", or give lat and lon")

    def facts(self, place_ids: pl.Series) -> pl.DataFrame:
        """A row for each of these places, and then for each other that is listed, with a column for each role."""
        batch = self.table.read(list(self.roles.values()))
        texts = to_text(batch.cells[self.roles["place"]]).alias("place")
        others = texts.filter(codes_of(texts, place_ids) < 0).drop_nulls().unique().sort()
        if not (listed := texts.drop_nulls().n_unique() - len(others)):
            warn(
                f"{self.table.name} lists none of the check-ins' places; do the two files use the same place ids?"
            )
        elif listed < len(place_ids):
            notice(
                f"{self.table.name}: {len(place_ids) - listed:,} visited place(s) are not listed; they are kept"
            )
        codes = codes_of(texts, ids := pl.concat([place_ids.alias("place"), others]))
        facts: dict[str, Any] = {"place": ids} | place_labels(
            batch.cells, self.roles, codes, len(ids)
        )
        if (
            "public" in self.roles
        ):  # A place that is listed twice is public only if both rows say so.
            public = _truths(batch, self.roles["public"])
            facts["public"] = np.isin(
                np.arange(len(ids)), np.setdiff1d(codes[public], codes[~public])
            )
        if (coordinates := read_coordinates(batch, self.roles, self._given)) is not None:
            for reason, rows in false_positions(coordinates).items():
                coordinates[rows] = np.nan
                if rows.any():
                    warn(
                        f"{self.table.name}: ignored {np.count_nonzero(rows):,} position(s) {reason}"
                    )
            rows = _first_rows(codes, ~np.isnan(coordinates[:, 0]), len(ids))
            facts["lat"], facts["lon"] = np.vstack([coordinates, [np.nan, np.nan]])[rows].T
        return pl.DataFrame(facts)


def _truths(batch: Batch, column: str) -> np.ndarray:
    """An empty cell is false."""
    words = to_text(batch.cells[column]).str.to_lowercase().fill_null("false")
    if (unclear := ~words.is_in([*_TRUE, *_FALSE])).any():
        raise batch.refuse(unclear.arg_true()[0], column, "is neither true nor false")
    return words.is_in(_TRUE).to_numpy()


def place_labels(
    cells: pl.DataFrame, roles: Roles, codes: np.ndarray, n_places: int
) -> dict[str, pl.Series]:
    """The first name and category given for each place, by role. `codes` holds each row's place, or -1."""
    labels = {}
    for role in roles.keys() & {"name", "category"}:
        text = to_text(cells[roles[role]])
        rows = _first_rows(codes, text.is_not_null().to_numpy(), n_places)
        labels[role] = text.extend_constant(None, 1).gather(rows).alias(role)
    return labels


def _first_rows(codes: np.ndarray, usable: np.ndarray, n_places: int) -> np.ndarray:
    """The first usable row of each place, or else one past the last row."""
    first = np.full(n_places, len(codes))
    rows = np.flatnonzero(usable & (codes >= 0))
    np.minimum.at(first, codes[rows], rows)
    return first
