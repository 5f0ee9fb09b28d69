"""Read what is known of each place: its name, category and position, and whether it is public."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from factorloom._poi.data.homes import marks_a_home
from factorloom._poi.data.reading.coordinates import false_positions, read_coordinates
from factorloom._poi.data.reading.roles import PLACE_TABLE
from factorloom._poi.data.reading.wkt import report_unused_positions
from factorloom._poi.data.visits import PLACE_FACTS, Visits
from factorloom._recommend.columns import CatalogColumns
from factorloom._recommend.reading.cells import codes_of, required_ids
from factorloom._runtime.messages import notice, warn
from factorloom._tables import Batch, ReadOptions, to_text
from factorloom._tables.roles import ColumnRoles, missing_role
from factorloom._tables.truths import try_truths

_EMPTY_WORDS = ["na", "n/a", "null", "none", "nan"]


class LaterPlaces(NamedTuple):
    """A table of places that reaches a fitted model."""

    facts: pl.DataFrame  # Those columns of PLACE_FACTS that it has, with a row for each place.
    columns: CatalogColumns


class PlaceTable:
    """A table of places, for a fit or an update. Its other columns are for the rules of a list."""

    def __init__(self, source: Any, options: ReadOptions, given: Mapping[str, str]) -> None:
        self._given = given
        # A position counts the columns of the check-ins, and only they can do without a place id.
        names = {role: name for role, name in given.items() if not name.isdigit()}
        if names.get("place") == "":
            del names["place"]
        self.table, self._roles = PLACE_TABLE.open_roles(source, options, names)
        if "place" not in self._roles:
            raise missing_role(self.table, "place")
        report_unused_positions(self.table, self._roles, given)
        if len(self._roles) == 1 and (len(self.table.columns) == 1 or not self.table.has_header):
            raise missing_role(self.table, "name", advice=", or give lat and lon")

    def add_to(self, visits: Visits) -> Visits:
        """Return the check-ins with this table's facts, which come before their own."""
        batch = self.table.read()
        facts = self._read_facts(batch, visits.place_ids)
        self._report_unlisted(batch, visits.place_ids)
        visited = facts.head(visits.n_places)
        unvisited = facts.slice(visits.n_places)
        visits = replace(
            visits,
            place_columns=self._read_columns(batch).to_frame(),
            place_names=_merge_labels(visited.get_column("name", default=None), visits.place_names),
            place_categories=_merge_labels(
                visited.get_column("category", default=None), visits.place_categories
            ),
        )
        if "lat" in facts:
            coordinates = visited.select("lat", "lon").to_numpy(order="c", writable=True)
            visits = replace(visits, listed_coordinates=coordinates)
        if "public" in facts:
            visits = replace(visits, place_public=visited["public"].to_numpy())
        if not unvisited.is_empty():
            with_all_columns = pl.concat([PLACE_FACTS.to_frame(), unvisited], how="diagonal")
            visits = replace(visits, unvisited=with_all_columns)
        return visits

    def read_later(self) -> LaterPlaces:
        batch = self.table.read()
        required_ids(batch, self._roles["place"])
        facts = self._read_facts(batch, pl.Series(dtype=pl.String))
        if "public" in facts:  # An empty cell leaves a place as it is.
            is_filled = to_text(batch.cells[self._roles["public"]]).is_not_null()
            judged = to_text(batch.cells[self._roles["place"]]).filter(is_filled).implode()
            facts = facts.with_columns(pl.when(pl.col("place").is_in(judged)).then("public"))
        return LaterPlaces(facts, self._read_columns(batch))

    def _read_columns(self, batch: Batch) -> CatalogColumns:
        return CatalogColumns.read(batch, self._roles["place"])

    def _read_facts(self, batch: Batch, visited_ids: pl.Series) -> pl.DataFrame:
        """Return a row for each visited place, and then one for each other place in the table."""
        listed_ids = to_text(batch.cells[self._roles["place"]]).alias("place")
        is_unvisited = codes_of(listed_ids, visited_ids) < 0
        unvisited_ids = listed_ids.filter(is_unvisited).drop_nulls().unique().sort()

        all_ids = pl.concat([visited_ids.alias("place"), unvisited_ids])
        codes = codes_of(listed_ids, all_ids)
        facts: dict[str, Any] = {"place": all_ids}
        facts.update(place_labels(batch.cells, self._roles, codes, len(all_ids)))
        if "public" in self._roles:
            # A place that is listed twice is public only if both rows say so.
            says_public = _read_booleans(batch, self._roles["public"])
            public_codes = np.setdiff1d(codes[says_public], codes[~says_public])
            facts["public"] = np.isin(np.arange(len(all_ids)), public_codes)
        coordinates = self._read_true_positions(batch)
        if coordinates is not None:
            rows = _first_rows(codes, ~np.isnan(coordinates[:, 0]), len(all_ids))
            facts["lat"], facts["lon"] = np.vstack([coordinates, [np.nan, np.nan]])[rows].T
        return pl.DataFrame(facts)

    def _report_unlisted(self, batch: Batch, visited_ids: pl.Series) -> None:
        listed_ids = to_text(batch.cells[self._roles["place"]])
        n_listed = int(visited_ids.is_in(listed_ids.implode()).sum())
        n_visited = len(visited_ids)
        name = self.table.name
        if not n_listed:
            warn(
                f"{name} lists none of the check-ins' places; "
                "do the two files use the same place ids?"
            )
        elif n_listed < n_visited:
            n_unlisted = n_visited - n_listed
            notice(f"{name}: {n_unlisted:,} visited place(s) are not listed; they are kept")

    def _read_true_positions(self, batch: Batch) -> np.ndarray | None:
        coordinates = read_coordinates(batch, self._roles, self._given)
        if coordinates is None:
            return None
        for reason, is_false in false_positions(coordinates).items():
            if is_false.any():
                warn(f"{self.table.name}: ignored {is_false.sum():,} position(s) {reason}")
                coordinates[is_false] = np.nan
        return coordinates


def place_labels(
    cells: pl.DataFrame, roles: ColumnRoles, codes: np.ndarray, n_places: int
) -> dict[str, pl.Series]:
    """Return each place's name and category, by role. `codes` holds each row's place, or -1.

    The first label that is given wins, unless another row calls the place a home.
    """
    labels: dict[str, pl.Series] = {}
    for role in ("name", "category"):
        if role not in roles:
            continue
        texts = to_text(cells[roles[role]])
        texts_then_null = texts.extend_constant(None, 1)
        rows = _first_rows(codes, texts.is_not_null().to_numpy(), n_places)
        first_label_of_row = texts_then_null.gather(rows[codes])
        home_rows = _first_rows(codes, _overrules_as_home(texts, first_label_of_row), n_places)
        rows = np.where(home_rows < len(texts), home_rows, rows)
        labels[role] = texts_then_null.gather(rows).alias(role)
    return labels


def _merge_labels(listed: pl.Series | None, in_checkins: pl.Series | None) -> pl.Series | None:
    """The table of places wins, unless it has no label or the check-ins call the place a home."""
    if listed is None or in_checkins is None:
        return in_checkins if listed is None else listed
    keeps_listed = pl.Series(~_overrules_as_home(in_checkins, listed))
    return listed.zip_with(keeps_listed, in_checkins).fill_null(in_checkins)


def _overrules_as_home(labels: pl.Series, chosen: pl.Series) -> np.ndarray:
    """Return which labels mark a home, and differ from the label that would otherwise be used."""
    differs = (labels != chosen).fill_null(False)
    home_labels = [label for label in labels.filter(differs).unique() if marks_a_home(label)]
    if not home_labels:
        return np.zeros(len(labels), bool)
    return (differs & labels.is_in(home_labels)).fill_null(False).to_numpy()


def _read_booleans(batch: Batch, column: str) -> np.ndarray:
    """An empty cell is false."""
    words = to_text(batch.cells[column]).str.to_lowercase().replace(_EMPTY_WORDS, None)
    truths = try_truths(words)
    is_unclear = truths.is_null() & words.is_not_null()
    if is_unclear.any():
        raise batch.refuse(is_unclear.arg_true()[0], column, "is neither true nor false")
    return truths.fill_null(False).to_numpy()


def _first_rows(codes: np.ndarray, is_usable: np.ndarray, n_places: int) -> np.ndarray:
    """Return the first usable row of each place, or else the position just past the last row."""
    first_rows = np.full(n_places, len(codes))
    rows = np.flatnonzero(is_usable & (codes >= 0))
    np.minimum.at(first_rows, codes[rows], rows)
    return first_rows
