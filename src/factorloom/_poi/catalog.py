"""What the query layer needs to know of places: their labels, positions, time zones and hours, and who may see them."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from factorloom._poi.data.queries import ANY_DAY, ANY_MINUTE, Queries
from factorloom._poi.data.reading.arrivals import ArrivalReader
from factorloom._poi.data.reading.local_time import zone_at, zones_at
from factorloom._poi.data.reading.query_tables import read_rows
from factorloom._poi.data.slots import DAYS
from factorloom._poi.data.visits import Visits
from factorloom._poi.features.hours import HOURS, nearby_slots, visitors_by_hour
from factorloom._poi.live.counts import enlarged
from factorloom._poi.live.state import Live
from factorloom._recommend.privacy import is_shared
from factorloom._recommend.query.catalog import UNKNOWN, Catalog, texts_at
from factorloom._tables import ReadOptions

# How much a visitor at each hour counts at each other; and last, when the hour is not known.
_FALLBACK_HOURS = np.vstack([nearby_slots(1.5) + np.float32(0.01), np.ones(HOURS, np.float32)])


class PlaceCatalog(Catalog[Queries]):
    """Look-ups on the check-ins, later ones included. Each table is built when it is first needed."""

    noun, fallback_reason = "place", "popular at this hour"

    def __init__(self, visits: Visits, live: Live | None = None, min_visitors: int = 1) -> None:
        super().__init__(visits.user_ids, visits.place_ids, visits.counts)
        self.visits, self.live = visits, live or Live(visits)
        self.update_reader, self.recent_reader = (
            ArrivalReader(visits, whole=whole) for whole in (True, False)
        )
        self._fitted_visitors = np.bincount(self.counts.indices, minlength=visits.n_places)
        self._visitors_on_day: dict[int, csr_array] = {}
        self.set_min_visitors(min_visitors)

    def set_min_visitors(self, min_visitors: int) -> None:
        self.min_visitors = min_visitors
        self._open = enlarged(self.live.places.shared(self.visitors(), min_visitors), self.n_items)

    @property
    def n_items(self) -> int:
        return len(self.live.places)

    @property
    def located(self) -> bool:
        return self.live.places.located

    @property
    def open(self) -> np.ndarray:
        """Whether each place may be shown to people who have not been there."""
        return self._open[: self.n_items]

    def visible_to(self, users: np.ndarray) -> np.ndarray:
        """Whether each place is open, or one of these users has a stored visit to it. To them, any other is unknown."""
        visible = self.open.copy()
        for user in np.unique(users[(users != UNKNOWN) & (users < len(self.live.users))]).tolist():
            visible[self.places_of(user)] = True
        return visible

    def places_of(self, user: int) -> np.ndarray:
        """The places of a user's stored check-ins."""
        if user in self.live.changed_users:
            return self.live.history(user)["place"]
        return self.fitted_places_of(user)

    def fitted_places_of(self, user: int) -> np.ndarray:
        if not 0 <= user < self.visits.n_users:
            return self.counts.indices[:0]
        return self.counts.indices[self.counts.indptr[user] : self.counts.indptr[user + 1]]

    def learned_from_many(self, places: np.ndarray) -> np.ndarray:
        """Whether the fit saw enough visitors at each place for what it learned there to shape a stranger's list.

        Being public does not count: the places that go with it would still be those of its one visitor.
        """
        fitted = places < self.visits.n_places
        visitors = self._fitted_visitors[np.where(fitted, places, 0)]
        return fitted & is_shared(visitors, self.min_visitors)

    def visited_by_few(self, places: np.ndarray) -> np.ndarray:
        """Whether each place has visitors, but so few that the moves from it would give their history away."""
        visitors = self.live.counts.visitors[places]
        return (visitors > 0) & ~is_shared(visitors, self.min_visitors)

    def visitors(self) -> np.ndarray:
        if self.live.changed_users:
            return self.live.counts.visitors
        return np.bincount(self.counts.indices, minlength=self.n_items)

    def count_visitors(self, places: np.ndarray) -> None:
        """Take up new check-ins at these places."""
        if self.n_items > len(self._open):
            self._open = enlarged(self._open, self.n_items)
        self._open[places] = self.live.places.shared(
            self.live.counts.visitors[places], self.min_visitors, places
        )

    def user_codes(self, ids: Iterable[str | None]) -> np.ndarray:
        return np.array([self.live.users.codes.get(text, UNKNOWN) for text in ids], np.int32)

    def item_codes(self, ids: Iterable[str | None]) -> np.ndarray:
        return np.array([self.live.places.ids.codes.get(text, UNKNOWN) for text in ids], np.int32)

    def ids_of(self, items: np.ndarray) -> pl.Series:
        return self.live.places.ids.at(items)

    def seen(self, user: str | None) -> tuple[np.ndarray, np.ndarray]:
        if (code := int(self.user_codes([user])[0])) not in self.live.changed_users:
            return super().seen(user)
        places, checkins = np.unique(self.live.history(code)["place"], return_counts=True)
        order = np.argsort(-checkins, kind="stable")
        return places[order], checkins[order]

    @cached_property
    def _favourites(self) -> np.ndarray:
        """Each user's most visited place; and last, for all other users, the most visited of all."""
        busiest = np.bincount(self.visits.without_floods().place).argmax()
        counts, found = self.counts, np.full(self.visits.n_users + 1, busiest)
        user = np.repeat(np.arange(self.visits.n_users), np.diff(counts.indptr))
        most = np.zeros(self.visits.n_users, np.float32)
        np.maximum.at(most, user, counts.data)
        best = counts.data == most[user]
        found[user[best]] = counts.indices[best]
        return found

    def zone(self, user: int, place: int = UNKNOWN) -> str | None:
        """The zone of the place; or else that of the user's most visited place, or of their latest if they are new."""
        visits = self.visits
        if visits.place_zones is None:
            return None
        if place == UNKNOWN and user >= visits.n_users and len(history := self.live.history(user)):
            place = int(history["place"][0])
        if place >= visits.n_places and (
            zone := zone_at(*self.live.places.coordinates[place].tolist())
        ):
            return zone
        usual = (
            place if 0 <= place < visits.n_places else self._favourites[min(user, visits.n_users)]
        )
        return visits.place_zones[int(usual)]

    def zones(self, users: np.ndarray, places: np.ndarray | int = UNKNOWN) -> pl.Series | None:
        """`zone` for many rows."""
        visits, places = self.visits, np.broadcast_to(places, users.shape)
        if visits.place_zones is None:
            return None
        if (users >= visits.n_users).any() or (places >= visits.n_places).any():
            return pl.Series(list(map(self.zone, users.tolist(), places.tolist())), dtype=pl.String)
        return texts_at(
            visits.place_zones, np.where(places == UNKNOWN, self._favourites[users], places)
        )

    def read(
        self,
        source: Any,
        needs: tuple[str, ...],
        options: ReadOptions | None,
        columns: Mapping[str, str | None] | None = None,
        here: int = UNKNOWN,
        *,
        positions: bool = False,
    ) -> pl.DataFrame:
        """Rows in local time, by the rule that the check-ins were read with. `here` is a place where all happen.

        With `positions`, the rows have `lat` and `lon`, and a row's own position decides its zone.
        """

        def zones(rows: pl.DataFrame) -> pl.Series | None:
            users = self.user_codes(rows["user"]) if "user" in rows else np.full(len(rows), UNKNOWN)
            usual = self.zones(users, self.item_codes(rows["place"]) if "place" in rows else here)
            if not positions or rows["lat"].is_nan().all():
                return usual
            own = zones_at(rows.select("lat", "lon").to_numpy())
            return own if usual is None else own.fill_null(usual)

        options = options or ReadOptions()
        return read_rows(
            source,
            needs,
            fit=self.visits,
            zones=zones,
            positions=positions,
            columns=columns,
            options=options,
        )

    @cached_property
    def _visitors_by_hour(self) -> csr_array:
        return visitors_by_hour(self.visits)

    def usual_minutes(self, places: np.ndarray) -> np.ndarray:
        """The middle of the hour at which each of these places of the fit has the most visitors."""
        return (self._visitors_by_hour[places].toarray().argmax(axis=1) * 60 + 30).astype(np.int16)

    def fallback_scores(self, queries: Queries) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for hour, weekday in np.unique(
            np.column_stack([queries.hour, queries.weekday]), axis=0
        ).tolist():
            alike = (queries.hour == hour) & (queries.weekday == weekday)
            yield alike, np.where(self.open, self.popularity(hour, weekday), -np.inf)

    def popularity(self, hour: int, weekday: int) -> np.ndarray:
        """Visitors in the fit, near the hour on that day; and a hundredth of a visitor for each at a later place."""
        later = (
            self.visitors()[self.visits.n_places :] / 100
            if self.n_items > self.visits.n_places
            else []
        )
        return np.concatenate([self._popularity_in_fit(hour, weekday), later])

    def _popularity_in_fit(self, hour: int, weekday: int) -> np.ndarray:
        """One weekday's visitors are few, so those of an average day are added to them."""
        any_day = self._visitors_by_hour @ _FALLBACK_HOURS[hour]
        if weekday == ANY_DAY or self.visits.weekday is None:
            return any_day
        if weekday not in self._visitors_on_day:
            self._visitors_on_day[weekday] = visitors_by_hour(
                self.visits.take(self.visits.weekday == weekday)
            )
        return self._visitors_on_day[weekday] @ _FALLBACK_HOURS[hour] + any_day / DAYS

    def query_columns(self, queries: Queries) -> dict[str, np.ndarray]:
        hours, untimed = queries.hour.astype(np.int64), queries.minute == ANY_MINUTE
        return {"hour": np.ma.masked_array(hours, untimed) if untimed.any() else hours}

    def item_columns(self, items: np.ndarray) -> dict[str, pl.Series]:
        """The name, category and position of these places: whichever the model has."""
        places = self.live.places
        labels = {"name": places.names, "category": places.categories}
        columns = {name: texts.at(items) for name, texts in labels.items() if texts.exists}
        for axis, name in enumerate(("lat", "lon") if self.located else ()):
            columns[name] = pl.Series(places.coordinates[items, axis], nan_to_null=True)
        return columns

    def table(self, places: np.ndarray, **columns: np.ndarray) -> pl.DataFrame:
        return pl.DataFrame({"place": self.ids_of(places), **columns} | self.item_columns(places))
