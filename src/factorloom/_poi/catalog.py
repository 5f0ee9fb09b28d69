"""What the query layer needs to know of places: their labels, positions, time zones and hours."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from factorloom._poi.data.queries import Queries
from factorloom._poi.data.reading.query_tables import read_rows
from factorloom._poi.data.visits import Visits
from factorloom._poi.features.hours import nearby_slots, visitors_by_hour
from factorloom._query.catalog import UNKNOWN, Catalog, texts_at
from factorloom._tables import ReadOptions

_FALLBACK_HOURS = nearby_slots(1.5) + np.float32(0.01)  # How much a visitor at each hour counts at each other.


class PlaceCatalog(Catalog[Queries]):
    """Look-ups on the training check-ins. Each table is built when it is first needed."""

    noun, fallback_reason = "place", "popular at this hour"

    def __init__(self, visits: Visits) -> None:
        super().__init__(visits.user_ids, visits.place_ids, visits.counts)
        self.visits, self.located = visits, not np.isnan(visits.place_coordinates).all()

    @cached_property
    def _favourites(self) -> np.ndarray:
        """Each user's most visited place; and last, for unknown users, the most visited of all."""
        busiest = np.bincount(self.visits.without_floods().place).argmax()
        counts, found = self.counts, np.full(self.visits.n_users + 1, busiest)
        user = np.repeat(np.arange(self.visits.n_users), np.diff(counts.indptr))
        most = np.zeros(self.visits.n_users, np.float32)
        np.maximum.at(most, user, counts.data)
        best = counts.data == most[user]
        found[user[best]] = counts.indices[best]
        return found

    def zones(self, users: np.ndarray, places: np.ndarray | int = UNKNOWN) -> pl.Series | None:
        """The zone of each place where it is known, or else that of the user's most visited place."""
        if self.visits.place_zones is None:
            return None
        return texts_at(self.visits.place_zones, np.where(places == UNKNOWN, self._favourites[users], places))

    def read(
        self,
        source: Any,
        needs: tuple[str, ...],
        options: ReadOptions | None,
        columns: Mapping[str, str] | None = None,
        here: int = UNKNOWN,
    ) -> pl.DataFrame:
        """Rows in local time, by the rule that the check-ins were read with. `here` is a place where all happen."""

        def zones(ids: pl.DataFrame) -> pl.Series | None:
            users = self.user_codes(ids["user"]) if "user" in ids else np.full(len(ids), UNKNOWN)
            return self.zones(users, self.item_codes(ids["place"]) if "place" in ids else here)

        rule: dict[str, Any] = {"timezone": self.visits.timezone, "monday": self.visits.monday, "zones": zones}
        return read_rows(source, needs, columns=columns, options=options or ReadOptions(), **rule)

    @cached_property
    def _visitors_by_hour(self) -> csr_array:
        return visitors_by_hour(self.visits)

    def usual_minutes(self, places: np.ndarray) -> np.ndarray:
        """The middle of the hour at which each of these places has the most visitors."""
        return (self._visitors_by_hour[places].toarray().argmax(axis=1) * 60 + 30).astype(np.int16)

    def fallback_scores(self, queries: Queries) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for hour in np.unique(queries.hour):
            yield queries.hour == hour, self._visitors_by_hour @ _FALLBACK_HOURS[hour]

    def query_columns(self, queries: Queries) -> dict[str, np.ndarray]:
        return {"hour": queries.hour.astype(np.int64)}

    def item_columns(self, items: np.ndarray) -> dict[str, pl.Series]:
        """The name, category and position of these places: whichever the model has."""
        labels = {"name": self.visits.place_names, "category": self.visits.place_categories}
        columns = {name: texts_at(texts, items) for name, texts in labels.items() if texts is not None}
        for axis, name in enumerate(("lat", "lon") if self.located else ()):
            columns[name] = pl.Series(self.visits.place_coordinates[items, axis], nan_to_null=True)
        return columns

    def table(self, places: np.ndarray, **columns: np.ndarray) -> pl.DataFrame:
        return pl.DataFrame({"place": texts_at(self.item_ids, places), **columns} | self.item_columns(places))
