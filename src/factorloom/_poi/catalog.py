"""What places add to a catalogue: privacy, positions, time zones and popular hours."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from factorloom._poi.data.queries import ANY_DAY
from factorloom._poi.data.reading.arrivals import ArrivalReader
from factorloom._poi.data.reading.local_time import zone_at, zones_at
from factorloom._poi.data.reading.query_tables import read_rows
from factorloom._poi.data.slots import DAYS
from factorloom._poi.data.visits import Visits
from factorloom._poi.features.hours import HOURS, nearby_slots, visitors_by_hour
from factorloom._poi.live.state import LiveState
from factorloom._poi.options import PLACES
from factorloom._recommend.catalog import Catalog
from factorloom._recommend.ids import UNKNOWN, texts_at
from factorloom._recommend.privacy import is_shared
from factorloom._runtime.arrays import enlarged
from factorloom._tables import ReadOptions

# Row h says what a visitor at each hour adds to a place's popularity at hour h. The last row is
# for a query with no hour, whose hour is -1.
_HOUR_WEIGHTS = np.vstack([nearby_slots(1.5) + np.float32(0.01), np.ones(HOURS, np.float32)])


class PlaceCatalog(Catalog):
    """`counts` holds the check-ins of the fit. The methods know of the later ones too."""

    hides_items = True

    def __init__(
        self, visits: Visits, live: LiveState | None = None, min_visitors: int = 1
    ) -> None:
        self.visits = visits
        self.live = live or LiveState(visits)
        places = self.live.places
        super().__init__(PLACES, self.live.users, places.ids, places.names, visits.counts)
        self.update_reader = ArrivalReader(visits, for_update=True)
        self.recent_reader = ArrivalReader(visits, for_update=False)
        self._visitors_in_fit = np.bincount(self.counts.indices, minlength=visits.n_places)
        self._visitors_on_day: dict[int, csr_array] = {}
        self.set_min_visitors(min_visitors)

    @property
    def located(self) -> bool:
        """Whether any place has a position."""
        return self.live.places.located

    def item_columns(self, items: np.ndarray) -> dict[str, pl.Series]:
        """Return the name, category and position of these places, if the model has them."""
        places = self.live.places
        columns = super().item_columns(items)
        if places.categories.exists:
            columns["category"] = places.categories.at(items)
        if self.located:
            columns["lat"] = pl.Series(places.coordinates[items, 0], nan_to_null=True)
            columns["lon"] = pl.Series(places.coordinates[items, 1], nan_to_null=True)
        return columns

    # Who has been where.

    def places_of(self, user: int) -> np.ndarray:
        """Return the places of a user's stored check-ins. A place may be repeated."""
        if user in self.live.changed_users:
            return self.live.history(user)["place"]
        return self.fitted_places_of(user)

    def fitted_places_of(self, user: int) -> np.ndarray:
        """Return the places that a user had been to by the fit."""
        return super()._event_counts(user)[0]

    def visitors(self) -> np.ndarray:
        """Return the number of different users who have been to each place."""
        if self.live.changed_users:
            return self.live.counts.visitors
        return np.bincount(self.counts.indices, minlength=self.n_items)

    def n_seen(self) -> np.ndarray:
        n_places = np.zeros(len(self.users), np.int64)
        n_places[: self.visits.n_users] = super().n_seen()
        for user in self.live.changed_users:
            n_places[user] = len(np.unique(self.places_of(user)))
        return n_places

    def _event_counts(self, user: int) -> tuple[np.ndarray, np.ndarray]:
        if user in self.live.changed_users:
            return np.unique(self.live.history(user)["place"], return_counts=True)
        return super()._event_counts(user)

    # Privacy.

    @property
    def listable(self) -> np.ndarray:
        """Whether each place may be shown to people who have not been there."""
        return self._listable[: self.n_items]

    def set_min_visitors(self, min_visitors: int) -> None:
        self.min_visitors = min_visitors
        listable = self.live.places.shared(self.visitors(), min_visitors)
        self._listable = enlarged(listable, self.n_items)

    def refresh_privacy(self, places: np.ndarray) -> None:
        """Decide again whether these places are listable, after an update has changed them."""
        if self.n_items > len(self._listable):
            self._listable = enlarged(self._listable, self.n_items)
        visitors = self.live.counts.visitors[places]
        self._listable[places] = self.live.places.shared(visitors, self.min_visitors, places)

    def visible_to(self, users: np.ndarray) -> np.ndarray:
        """Return whether each place is listable, or has a stored check-in by one of these users."""
        visible = self.listable.copy()
        for user in set(users.tolist()):
            visible[self.places_of(user)] = True
        return visible

    def visible_codes(self, ids: Iterable[str | None], users: np.ndarray) -> np.ndarray:
        codes = self.item_codes(ids)
        return np.where(self.visible_to(users)[codes], codes, UNKNOWN)

    def learned_from_many(self, places: np.ndarray) -> np.ndarray:
        """Return whether each place had enough visitors in the fit to shape a stranger's list.

        Being public does not help: what goes with the place would still be one visitor's history.
        """
        is_in_fit = places < self.visits.n_places
        visitors = self._visitors_in_fit[np.where(is_in_fit, places, 0)]
        return is_in_fit & is_shared(visitors, self.min_visitors)

    def visited_by_few(self, places: np.ndarray) -> np.ndarray:
        """Return whether each place has so few visitors that moves from it reveal their history."""
        visitors = self.live.counts.visitors[places]
        return (visitors > 0) & ~is_shared(visitors, self.min_visitors)

    # Time zones.

    def zone(self, user: int, place: int = UNKNOWN) -> str | None:
        """Return a place's time zone, or else that of the user's usual place.

        For a user who came after the fit, the usual place is their latest.
        """
        visits = self.visits
        if visits.place_zones is None:
            return None
        if place == UNKNOWN and user >= visits.n_users:
            history = self.live.history(user)
            place = int(history["place"][0]) if len(history) else UNKNOWN
        if place >= visits.n_places:
            zone = zone_at(*self.live.places.coordinates[place].tolist())
            if zone:
                return zone
        if not 0 <= place < visits.n_places:
            place = self._usual_places[min(user, visits.n_users)]
        return visits.place_zones[int(place)]

    def zones(self, users: np.ndarray, places: np.ndarray | int = UNKNOWN) -> pl.Series | None:
        """Return the `zone` of each of many rows."""
        visits = self.visits
        if visits.place_zones is None:
            return None
        places = np.broadcast_to(places, users.shape)
        if (users >= visits.n_users).any() or (places >= visits.n_places).any():
            return pl.Series(list(map(self.zone, users.tolist(), places.tolist())), dtype=pl.String)
        places = np.where(places == UNKNOWN, self._usual_places[users], places)
        return texts_at(visits.place_zones, places)

    @cached_property
    def _usual_places(self) -> np.ndarray:
        """Each user's most visited place. A last entry, for all other users, is the busiest."""
        counts = self.counts
        n_users = self.visits.n_users
        user_of_cell = np.repeat(np.arange(n_users), np.diff(counts.indptr))
        most_checkins = np.zeros(n_users, np.float32)
        np.maximum.at(most_checkins, user_of_cell, counts.data)
        is_most = counts.data == most_checkins[user_of_cell]

        busiest = np.bincount(self.visits.thin_extreme_counts().place).argmax()
        places = np.full(n_users + 1, busiest)
        places[user_of_cell[is_most]] = counts.indices[is_most]
        return places

    def read(
        self,
        source: Any,
        needs: tuple[str, ...],
        options: ReadOptions | None,
        columns: Mapping[str, str | None] | None = None,
        here: np.ndarray | int = UNKNOWN,
        *,
        positions: bool = False,
    ) -> pl.DataFrame:
        """Read a table as `read_rows` does, making its times local as the fit's were.

        A row's time zone is that of its position (with `positions`), or else of its place, or else
        of the place `here`, or else of its user.
        """

        def zones_of(rows: pl.DataFrame) -> pl.Series | None:
            users = self.user_codes(rows["user"]) if "user" in rows else np.full(len(rows), UNKNOWN)
            places = self.item_codes(rows["place"]) if "place" in rows else here
            by_place = self.zones(users, places)
            if not positions or rows["lat"].is_nan().all():
                return by_place
            by_position = zones_at(rows.select("lat", "lon").to_numpy())
            return by_position if by_place is None else by_position.fill_null(by_place)

        return read_rows(
            source,
            needs,
            fit=self.visits,
            zones=zones_of,
            positions=positions,
            columns=columns,
            options=options or ReadOptions(),
        )

    # Popularity.

    def popularity(self, hour: int, weekday: int) -> np.ndarray:
        """Return each place's visitors in the fit, at about this hour on this day.

        A place that was added later gets a hundredth for each of its visitors.
        """
        in_fit = self._visitors_by_hour @ _HOUR_WEIGHTS[hour]
        if weekday != ANY_DAY and self.visits.weekday is not None:
            # One weekday's visitors are few, so those of an average day are added to them.
            in_fit = self._visitors_on(weekday) @ _HOUR_WEIGHTS[hour] + in_fit / DAYS
        if self.n_items == self.visits.n_places:
            return in_fit
        return np.concatenate([in_fit, self.visitors()[self.visits.n_places :] / 100])

    def busiest_minutes(self, places: np.ndarray) -> np.ndarray:
        """Return the middle of the hour at which each of these places of the fit is busiest."""
        hours = self._visitors_by_hour[places].toarray().argmax(axis=1)
        return (hours * 60 + 30).astype(np.int16)

    @cached_property
    def _visitors_by_hour(self) -> csr_array:
        return visitors_by_hour(self.visits)

    def _visitors_on(self, weekday: int) -> csr_array:
        if weekday not in self._visitors_on_day:
            on_that_day = self.visits.take(np.asarray(self.visits.weekday) == weekday)
            self._visitors_on_day[weekday] = visitors_by_hour(on_that_day)
        return self._visitors_on_day[weekday]
