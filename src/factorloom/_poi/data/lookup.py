"""The users' own ids, names and time zones, for the codes that models work in."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from factorloom._poi.data.checkins import Visits
from factorloom._poi.data.reading import read_rows
from factorloom._tables import ReadOptions

UNKNOWN = -1
_HOURS = 24
_HOUR_SPREAD = 1.5
_ANY_HOUR = 0.01
_FEW = 200


def texts_at(texts: pl.Series, rows: np.ndarray) -> pl.Series:
    """Some of the texts. A few are picked one by one, since `gather` plans a query that costs more than a search."""
    return texts.gather(rows) if len(rows) > _FEW else pl.Series([texts[row] for row in rows.tolist()], dtype=pl.String)


class Lookup:
    """Look-ups on the training check-ins. Each table is built when it is first needed."""

    def __init__(self, visits: Visits) -> None:
        self.visits = visits

    @cached_property
    def _users(self) -> dict[str | None, int]:
        return {text: code for code, text in enumerate(self.visits.user_ids.to_list())}

    @cached_property
    def _places(self) -> dict[str | None, int]:
        return {text: code for code, text in enumerate(self.visits.place_ids.to_list())}

    def user_codes(self, ids: Iterable[str | None]) -> np.ndarray:
        """The code of each user, or UNKNOWN."""
        return np.array([self._users.get(text, UNKNOWN) for text in ids], np.int32)

    def place_codes(self, ids: Iterable[str | None]) -> np.ndarray:
        """The code of each place, or UNKNOWN."""
        return np.array([self._places.get(text, UNKNOWN) for text in ids], np.int32)

    @cached_property
    def _favourites(self) -> np.ndarray:
        """Each user's most visited place; and last, for unknown users, the most visited of all."""
        busiest = np.bincount(self.visits.without_floods().place).argmax()
        counts, found = self.visits.counts, np.full(self.visits.n_users + 1, busiest)
        user = np.repeat(np.arange(self.visits.n_users), np.diff(counts.indptr))
        most = np.zeros(self.visits.n_users, np.float32)
        np.maximum.at(most, user, counts.data)
        best = counts.data == most[user]
        found[user[best]] = counts.indices[best]
        return found

    def zones(self, users: np.ndarray, places: np.ndarray | None = None) -> pl.Series | None:
        """The zone of each place where it is known, or else that of the user's most visited place."""
        if self.visits.place_zones is None:
            return None
        usual = self._favourites[users]
        return texts_at(self.visits.place_zones, usual if places is None else np.where(places < 0, usual, places))

    def read(
        self,
        source: Any,
        needs: tuple[str, ...],
        here: int | None = None,
        columns: Mapping[str, str] | None = None,
        options: ReadOptions | None = None,
    ) -> pl.DataFrame:
        """Rows in local time, by the rule that the check-ins were read with. `here` is a place where all happen."""

        def zones(ids: pl.DataFrame) -> pl.Series | None:
            users = self.user_codes(ids["user"]) if "user" in ids else np.full(len(ids), UNKNOWN)
            nearby = None if here is None else np.full(len(ids), here)
            return self.zones(users, self.place_codes(ids["place"]) if "place" in ids else nearby)

        rule: dict[str, Any] = {"timezone": self.visits.timezone, "monday": self.visits.monday, "zones": zones}
        return read_rows(source, needs, columns=columns, options=options or ReadOptions(), **rule)

    @cached_property
    def _visitors_by_hour(self) -> csr_array:
        visits = self.visits
        keys = np.unique((visits.place.astype(np.int64) * _HOURS + visits.hour) * visits.n_users + visits.user)
        cells = np.divmod(keys // visits.n_users, _HOURS)
        return csr_array((np.ones(len(keys), np.float32), cells), shape=(visits.n_places, _HOURS))

    def popularity(self, hour: int) -> np.ndarray:
        """Each place's visitors, counted less the further their hour is from this one."""
        apart = (np.arange(_HOURS) - int(hour) + 12) % _HOURS - 12
        return self._visitors_by_hour @ (np.exp(-0.5 * (apart / _HOUR_SPREAD) ** 2) + _ANY_HOUR).astype(np.float32)

    def usual_minutes(self, places: np.ndarray) -> np.ndarray:
        """The middle of the hour at which each of these places has the most visitors."""
        return (self._visitors_by_hour[places].toarray().argmax(axis=1) * 60 + 30).astype(np.int16)

    @cached_property
    def located(self) -> bool:
        """Whether any place has a position."""
        return not np.isnan(self.visits.place_coordinates).all()

    def ids(self, places: np.ndarray) -> pl.Series:
        return texts_at(self.visits.place_ids, places)

    def details(self, places: np.ndarray) -> dict[str, pl.Series]:
        """The name, category and position of these places: whichever the model has."""
        labels = {"name": self.visits.place_names, "category": self.visits.place_categories}
        columns = {name: texts_at(texts, places) for name, texts in labels.items() if texts is not None}
        for axis, name in enumerate(("lat", "lon") if self.located else ()):
            columns[name] = pl.Series(self.visits.place_coordinates[places, axis], nan_to_null=True)
        return columns
