"""Reading the arguments of one place query: when, where, and after which check-ins."""

from collections.abc import Sized
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from factorloom._poi.catalog import PlaceCatalog
from factorloom._poi.data.queries import ANY_DAY, ANY_MINUTE, Queries
from factorloom._poi.data.reading.arrivals import Arrival
from factorloom._poi.data.reading.local_time import (
    clock_fields,
    local_time_of,
    minute_of,
    weekday_of,
    zone_at,
)
from factorloom._poi.data.slots import DAYS
from factorloom._poi.filters import as_list, checked_position
from factorloom._poi.live.counts import records
from factorloom._poi.models.base import Model
from factorloom._poi.options import PlaceQuery
from factorloom._poi.updates import recent_checkins
from factorloom._recommend.ids import UNKNOWN
from factorloom._recommend.reading.id_tables import is_table
from factorloom._runtime.messages import warn
from factorloom._runtime.wording import Message
from factorloom._tables import ReadOptions, text_of
from factorloom.errors import InputError

_NOWHERE = np.full(2, np.nan)


@dataclass(frozen=True)
class PlaceQueryReader:
    """Turns a `PlaceQuery` into `Queries` of one row."""

    model: Model
    catalog: PlaceCatalog
    reading: ReadOptions
    lists_seen: bool
    searched_place: int  # The place nearest to `near`, which gives the time zone; or UNKNOWN.

    def read(self, asked: PlaceQuery) -> Queries:
        user_id = text_of(asked.user)
        if user_id is None and asked.history is None and asked.recent is None:
            raise InputError(Message("give a `user`, or the `history` of a new one"))
        user = int(self.catalog.user_codes([user_id])[0])
        if user == UNKNOWN and self._is_history_alone(asked):
            return self._read_newcomer(asked)

        query = self._read_session(asked, user)
        if asked.here is not None:
            self.warn_of_unused_positions(query)
        self.admit_new_users(query)
        if asked.history is not None:
            query.fold_in[:] = query.has_recent & ~self.model.follows(query, self.lists_seen)
        return query

    def admit_new_users(self, queries: Queries) -> None:
        """Give the next free code to unknown users whose position or check-ins can be used."""
        is_unknown = queries.user == UNKNOWN
        if is_unknown.any():
            has_position = ~np.isnan(queries.here[:, 0])
            uses_position = has_position & self.model.follows(queries, self.lists_seen)
            is_new = is_unknown & (uses_position | queries.has_recent)
            queries.user[is_new] = len(self.catalog.users)

    def warn_of_unused_positions(self, queries: Queries) -> None:
        has_position = ~np.isnan(queries.here[:, 0])
        if (
            has_position.any()
            and not self.model.follows(queries, self.lists_seen)[has_position].all()
        ):
            warn(
                Message(
                    "this model makes no use of the user's position; "
                    "`near` and `within_km` bound the lists of any"
                )
            )

    # A new user who is given by a history alone.

    def _is_history_alone(self, asked: PlaceQuery) -> bool:
        """Return whether a query has a history, and nothing that a next-visit head could add."""
        if asked.history is None or asked.here is not None or asked.recent is not None:
            return False
        names_a_day = asked.at is not None or asked.weekday is not None
        any_query_with_a_day = Queries.of(UNKNOWN, minute=0, weekday=0)
        return not (names_a_day and self.model.follows(any_query_with_a_day, self.lists_seen)[0])

    def _read_newcomer(self, asked: PlaceQuery) -> Queries:
        """Return a query that folds the history in. With no usable place, its user is UNKNOWN."""
        catalog = self.catalog
        place_ids, minutes, weekdays = self._read_history(asked.history)
        places = catalog.argument_codes(place_ids, "history")
        is_known = places != UNKNOWN
        is_usable = is_known & catalog.learned_from_many(places)
        usable = places[is_usable]

        zone_place = self.searched_place
        if zone_place == UNKNOWN and len(usable):
            zone_place = int(usable[0])
        query = self._read_time(asked, UNKNOWN, zone_place, _NOWHERE)
        if (is_known & ~is_usable).any():
            query.also_seen[0] = places[is_known & ~is_usable]
        if not len(usable):
            return query

        # A visit with no time gets its place's busiest hour. Those with no day share the week.
        minutes = minutes[is_usable]
        minutes = np.where(np.isnan(minutes), catalog.busiest_minutes(usable), minutes)
        weekdays = weekdays[is_usable]
        weekdays = np.where(np.isnan(weekdays), np.arange(len(usable)) % DAYS, weekdays)
        query.user[0] = len(catalog.users)
        query.recent[0] = records(query.user[0], usable, None, minutes, weekdays)
        query.fold_in[0] = True
        return query

    def _read_history(self, source: Any) -> tuple[list[str | None], np.ndarray, np.ndarray]:
        """Return the ids of the places, and the minute and weekday of each visit, or NaN."""
        if not is_table(source):
            source = as_list(source)
        if is_table(source):
            rows = self.catalog.read(source, ("place",), self.reading)
            minutes = rows["minute"].cast(pl.Float64).to_numpy()
            weekdays = rows["weekday"].cast(pl.Float64).to_numpy()
            return rows["place"].to_list(), minutes, weekdays
        not_known = np.full(len(source), np.nan)
        return list(map(text_of, source)), not_known, not_known

    # Any other query.

    def _read_session(self, asked: PlaceQuery, user: int) -> Queries:
        """Return a query that comes after the check-ins in `history` and `recent`, if any."""
        catalog = self.catalog
        here = _NOWHERE if asked.here is None else checked_position(catalog, asked.here, "here")
        arrivals, places = self._read_checkins(asked, user)
        if not arrivals:
            return self._read_time(asked, user, self.searched_place, here)

        # The moves from a place with few visitors would reveal where those people went.
        is_own = np.isin(places, catalog.places_of(user))
        is_revealing = (places != UNKNOWN) & ~is_own & catalog.visited_by_few(places)

        # If the latest check-in cannot be used, its position still can.
        latest = _latest_row(arrivals)
        if asked.here is None and places[latest] == UNKNOWN:
            here = np.array([arrivals[latest].lat, arrivals[latest].lon])
        elif asked.here is None and is_revealing[latest]:
            here = catalog.live.places.coordinates[places[latest]]

        query = self._read_time(asked, user, int(places[latest]), here)
        if is_revealing.any():
            query.also_seen[0] = places[is_revealing]
        usable_places = np.where(is_revealing, UNKNOWN, places)
        checkins = recent_checkins(catalog, arrivals, usable_places, user, query.time[0])
        if len(checkins):
            query.recent[0] = checkins
        return query

    def _read_checkins(self, asked: PlaceQuery, user: int) -> tuple[list[Arrival], np.ndarray]:
        """Return the rows of `history` and then of `recent`, and the code of each one's place."""
        arrivals: list[Arrival] = []
        places: list[int] = []
        for argument, source in (("history", asked.history), ("recent", asked.recent)):
            if source is not None:
                rows = self.catalog.recent_reader.read(_as_table(source), None, self.reading)
                ids = [row.place for row in rows]
                arrivals += rows
                places += self.catalog.argument_codes(ids, argument, np.array([user])).tolist()
        return arrivals, np.array(places, np.int32)

    # The time.

    def _read_time(self, asked: PlaceQuery, user: int, place: int, here: np.ndarray) -> Queries:
        """Return a query in local time. The zone is that of `here`, the place or the user."""
        if asked.hour is not None and asked.at is not None:
            raise InputError(Message("give one of `hour` and `at`, not both"))
        if asked.weekday is not None and asked.hour is None:
            message = Message("`weekday` goes with `hour`")
            if asked.at is not None:
                message += Message("; `at` has a day of its own")
            raise InputError(message)

        if asked.at is None:
            query = Queries.of(user, _read_minute(asked.hour), self._read_weekday(asked.weekday))
        else:
            timezone = self.catalog.visits.timezone
            zone = None
            if timezone == "auto":
                zone = zone_at(*here.tolist()) or self.catalog.zone(user, place)
            time = local_time_of(asked.at, timezone, zone, self.reading.date_order)
            minute, weekday = clock_fields(time)
            query = Queries.of(user, minute, weekday, time)
        query.here[0] = here
        return query

    def _read_weekday(self, weekday: Any) -> int:
        if weekday is None:
            return ANY_DAY
        monday = self.catalog.visits.monday
        day = weekday_of(weekday, monday)
        if day is None:
            raise InputError(
                Message(
                    "`weekday` must be a day's name, or {first} for Monday to {last}, not {day!r}",
                    first=monday,
                    last=monday + 6,
                    day=weekday,
                )
            )
        if self.catalog.visits.weekday is None:
            warn(
                Message(
                    "`weekday` was ignored: this model's check-ins have neither dates nor weekdays"
                )
            )
        return day


def _read_minute(hour: Any) -> int:
    minute = ANY_MINUTE if hour is None else minute_of(hour)
    if minute is None:
        raise InputError(
            Message(
                "`hour` must be from 0 to 23, or a time of day such as 19:30, not {hour!r}",
                hour=hour,
            )
        )
    return minute


def _as_table(checkins: Any) -> Any:
    """Return an id, a dict for one check-in, or a list of either, as a list of dicts."""
    if isinstance(checkins, dict):
        has_columns = any(_is_column(cells) for cells in checkins.values())
        return checkins if has_columns else [checkins]
    if is_table(checkins):
        return checkins
    return [row if isinstance(row, dict) else {"place": row} for row in as_list(checkins)]


def _is_column(cells: Any) -> bool:
    return isinstance(cells, Sized) and not isinstance(cells, str)


def _latest_row(arrivals: list[Arrival]) -> int:
    """Return the index of the latest row. One with no time is latest, and the last wins a tie."""
    times = np.nan_to_num([row.wall for row in arrivals], nan=np.inf)
    return int(np.flatnonzero(times == times.max())[-1])
