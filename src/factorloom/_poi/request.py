"""What places add to a request: a radius, categories, a local time, a position and check-ins of its own."""

import os
from collections.abc import Iterable, Mapping, Sized
from dataclasses import dataclass, field
from difflib import get_close_matches
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from factorloom._poi.answers import LiveAnswers
from factorloom._poi.catalog import PlaceCatalog
from factorloom._poi.data.geography import distance_km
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
from factorloom._poi.data.visits import Visits
from factorloom._poi.updates import recent_checkins
from factorloom._recommend.query.catalog import UNKNOWN
from factorloom._recommend.query.ranking import Ranking
from factorloom._recommend.query.request import Request
from factorloom._runtime.messages import warn
from factorloom._tables import ReadOptions, text_of
from factorloom.errors import InputError


@dataclass(eq=False)
class PlaceRequest(Request[Queries, Visits]):
    model: LiveAnswers
    catalog: PlaceCatalog
    options: ReadOptions = field(
        default_factory=ReadOptions
    )  # For files of places, and for a written date.
    near: np.ndarray | None = None
    nearest: int = UNKNOWN  # The open place closest to `near`, whose time zone is the request's.
    id_lists: dict[str, pl.Series] = field(default_factory=dict)  # `allow` and `exclude`.
    categories: list[Any] | None = None

    def restricted(
        self, near: Any, within_km: Any, allow: Any, exclude: Any, category: Any
    ) -> "PlaceRequest":
        """Take up the arguments that bound a list. Ids and categories wait until it is known who asks."""
        if (near is None) != (within_km is None):
            raise InputError(
                "`near` and `within_km` go together: give a position, and a distance from it"
            )
        for argument, places in (("allow", allow), ("exclude", exclude)):
            if places is not None:
                self.id_lists[argument] = self._place_rows(places)["place"]
        if near is not None:
            self.near = self._located(near, "near")
            if not (_is_number(within_km) and 0 < within_km < np.inf):
                raise InputError(f"`within_km` must be a distance above 0, not {within_km!r}")
            mask, self.nearest = _within(self.catalog, self.near, within_km)
            self._bound(mask)
        if category is not None:
            self.categories = _items(category)
        return self

    def item_columns(self, items: np.ndarray) -> dict[str, pl.Series]:
        columns = super().item_columns(items)
        if self.near is not None:
            distances = distance_km(self.catalog.live.places.coordinates[items], self.near)
            columns["distance_km"] = pl.Series(distances.round(3))
        return columns

    def for_one(
        self,
        user: Any,
        history: Any,
        hour: Any,
        at: Any,
        weekday: Any,
        here: Any = None,
        recent: Any = None,
    ) -> pl.DataFrame:
        label = pl.Series([text_of(user)], dtype=pl.String)
        if label[0] is None and history is None and recent is None:
            raise InputError("give a `user`, or the `history` of a new one")
        users = self.catalog.user_codes(label)
        code = int(users[0])
        self._apply_filters(users)
        position = np.full(2, np.nan) if here is None else self._located(here, "here")
        if history is not None and code == UNKNOWN and here is None and recent is None:
            query = self._query(UNKNOWN, self.nearest, position, hour, at, weekday)
            if query.weekday[0] == ANY_DAY or not self.model.follows(query)[0]:
                return self._for_history(label, history, hour, at, weekday)
        query = self._query_after(
            code, {"history": history, "recent": recent}, position, hour, at, weekday
        )
        if history is not None:
            self.model = self.model.folding_in()
        return self._for_queries(label, query, gave_positions=here is not None)

    def for_table(
        self, source: Any, columns: Mapping[str, str | None] | None, options: ReadOptions
    ) -> pl.DataFrame:
        rows = self.catalog.read(
            source, ("user", "time"), options, columns, self.nearest, positions=True
        )
        when = rows["minute"], rows["weekday"].fill_null(ANY_DAY), rows["time"]
        users = self.catalog.user_codes(rows["user"].to_list())
        self._apply_filters(users)
        queries = Queries.of(users, *(column.to_numpy() for column in when))
        if self.catalog.located:
            queries.here[:] = rows.select("lat", "lon").to_numpy()
        elif rows["lat"].is_not_nan().any():
            warn("the queries' positions were ignored: this model's places have no coordinates")
        return self._for_queries(rows["user"], queries, gave_positions=True)

    def similar_to(self, item: str | None) -> pl.DataFrame:
        """A private place is refused in the same words as an unknown one."""
        nobody = np.array([UNKNOWN])
        if self._visible_codes([item], nobody)[0] == UNKNOWN:
            raise InputError(f"the model has not seen the place {item!r}, or keeps it private")
        self._apply_filters(nobody)
        return super().similar_to(item)

    def _for_queries(
        self, labels: pl.Series, queries: Queries, *, gave_positions: bool
    ) -> pl.DataFrame:
        """An unknown user who says where they are or have been is answered as a new user, with the next free code."""
        has_position = ~np.isnan(queries.here[:, 0])
        placed = has_position & self.model.follows(queries)
        if gave_positions and (has_position & ~placed).any():
            warn(
                "this model makes no use of the user's position; `near` and `within_km` bound the lists of any"
            )
        is_new = (queries.user == UNKNOWN) & (placed | queries.has_recent)
        queries.user[is_new] = len(self.catalog.live.users)
        return self.for_users(labels, queries)

    def _table(
        self, ids: pl.Series, queries: Queries, ranking: Ranking, fallback: np.ndarray
    ) -> pl.DataFrame:
        """A list from a position alone is a fallback too."""
        only_placed = (queries.user == len(self.catalog.live.users)) & ~queries.has_recent
        return super()._table(ids, queries, ranking, fallback | only_placed)

    def _visible_codes(self, ids: Iterable[str | None], users: np.ndarray) -> np.ndarray:
        """The codes of places that a request names. One that is private to other people is UNKNOWN."""
        codes = self.catalog.item_codes(ids)
        return np.where(self.catalog.visible_to(users)[codes], codes, UNKNOWN)

    def _named_codes(self, ids: list[str], argument: str, users: np.ndarray) -> np.ndarray:
        """As `_visible_codes`, with a warning that does not tell a private place from an unknown one."""
        codes = self._visible_codes(ids, users)
        unknown = np.flatnonzero(codes == UNKNOWN)
        if len(unknown):
            what = f"{len(unknown):,} place(s) that the model has not seen or keeps private"
            warn(f"`{argument}`: left out {what}, such as {ids[unknown[0]]!r}")
        return codes

    def _apply_filters(self, users: np.ndarray) -> None:
        for argument, ids in self.id_lists.items():
            named = self._mask_of(self._named_codes(ids.to_list(), argument, users))
            self._bound(named if argument == "allow" else ~named)
        if self.categories is not None:
            self._bound(self._of_categories(self.categories, users))

    def _mask_of(self, codes: np.ndarray) -> np.ndarray:
        mask = np.zeros(self.catalog.n_items, bool)
        mask[codes[codes != UNKNOWN]] = True
        return mask

    def _set_aside(self, places: np.ndarray) -> None:
        """These places count as visited, but play no part in the scores."""
        if len(places) and not self.include_seen:
            self._bound(~self._mask_of(places))

    def _query_after(
        self,
        user: int,
        named: dict[str, Any],
        position: np.ndarray,
        hour: Any,
        at: Any,
        weekday: Any,
    ) -> Queries:
        """One query that comes after the check-ins `named` by each argument."""
        catalog = self.catalog
        arrivals: list[Arrival] = []
        places = np.zeros(0, np.int32)
        for argument, source in named.items():
            if source is not None:
                rows = self._arrivals(source)
                arrivals += rows
                places = np.append(
                    places,
                    self._named_codes([row.place for row in rows], argument, np.array([user])),
                )
        if not arrivals:
            return self._query(user, self.nearest, position, hour, at, weekday)

        is_own = np.isin(places, catalog.places_of(user))
        is_revealing = (places != UNKNOWN) & ~is_own & catalog.visited_by_few(places)
        latest = _latest_row(arrivals)
        if np.isnan(position[0]) and places[latest] == UNKNOWN:
            position = np.array([arrivals[latest].lat, arrivals[latest].lon])
        elif np.isnan(position[0]) and is_revealing[latest]:
            position = catalog.live.places.coordinates[places[latest]]
        query = self._query(user, int(places[latest]), position, hour, at, weekday)

        self._set_aside(places[is_revealing])
        checkins = recent_checkins(
            catalog, arrivals, np.where(is_revealing, UNKNOWN, places), user, query.time[0]
        )
        if len(checkins):
            query.recent[0] = checkins
        return query

    def _query(
        self, user: int, place: int, position: np.ndarray, hour: Any, at: Any, weekday: Any
    ) -> Queries:
        """One query in local time. Its zone is that of the position, or else of the place, or else the user's."""
        visits = self.catalog.visits
        if hour is not None and at is not None:
            raise InputError("give one of `hour` and `at`, not both")
        if weekday is not None and hour is None:
            raise InputError(
                "`weekday` goes with `hour`" + "; `at` has a day of its own" * (at is not None)
            )
        if at is not None:
            zone = (
                (zone_at(*position.tolist()) or self.catalog.zone(user, place))
                if visits.timezone == "auto"
                else None
            )
            time = local_time_of(at, visits.timezone, zone, self.options.date_order)
            query = Queries.of(user, *clock_fields(time), time=time)
        elif (minute := ANY_MINUTE if hour is None else minute_of(hour)) is None:
            raise InputError(
                f"`hour` must be from 0 to 23, or a time of day such as 19:30, not {hour!r}"
            )
        elif (day := ANY_DAY if weekday is None else weekday_of(weekday, visits.monday)) is None:
            first = visits.monday
            raise InputError(
                f"`weekday` must be a day's name, or {first} for Monday to {first + 6}, not {weekday!r}"
            )
        else:
            query = Queries.of(user, minute, day)
        if weekday is not None and visits.weekday is None:
            warn("`weekday` was ignored: this model's check-ins have neither dates nor weekdays")
        query.here[0] = position
        return query

    def _for_history(
        self, label: pl.Series, history: Any, hour: Any, at: Any, weekday: Any
    ) -> pl.DataFrame:
        """A new user, from their check-ins at places of the fit. One with no time gets its place's busiest hour."""
        catalog, rows = self.catalog, self._place_rows(history)
        place = self._named_codes(rows["place"].to_list(), "history", np.array([UNKNOWN]))
        usable = (place != UNKNOWN) & catalog.learned_from_many(place)
        self._set_aside(place[~usable])
        rows, place = rows.filter(pl.Series(usable)), place[usable]
        nearest = int(place[0]) if self.nearest == UNKNOWN and len(place) else self.nearest
        query = self._query(UNKNOWN, nearest, np.full(2, np.nan), hour, at, weekday)
        if not len(place):
            return self.for_users(label, query)
        minute = np.where(
            rows["minute"].is_null(), catalog.usual_minutes(place), rows["minute"].fill_null(0)
        )
        days = np.where(
            rows["weekday"].is_null(), np.arange(len(place)) % DAYS, rows["weekday"].fill_null(0)
        )
        query.user[0] = 0
        return self.for_newcomer(label, catalog.visits.of_newcomer(place, minute, days), query)

    def _arrivals(self, source: Any) -> list[Arrival]:
        """Check-ins from an id, a list of ids or of dicts, a table or a path."""
        if not _is_table(source):
            source = [row if isinstance(row, dict) else {"place": row} for row in _items(source)]
        elif isinstance(source, dict) and not any(
            isinstance(cells, Sized) and not isinstance(cells, str) for cells in source.values()
        ):
            source = [source]
        return self.catalog.recent_reader.read(source, None, self.options)

    def _bound(self, mask: np.ndarray) -> None:
        self.allowed = mask if self.allowed is None else mask & self.allowed

    def _located(self, position: Any, name: str) -> np.ndarray:
        pair = list(position) if isinstance(position, list | tuple | np.ndarray) else []
        if (
            len(pair) != 2
            or not all(map(_is_number, pair))
            or not (abs(pair[0]) <= 90 and abs(pair[1]) <= 180)
        ):
            raise InputError(
                f"`{name}` must be a latitude (±90) and a longitude (±180), not {position!r}"
            )
        if not self.catalog.located:
            raise InputError(f"`{name}` cannot be used: this model's places have no coordinates")
        return np.array(pair, float)

    def _of_categories(self, categories: list[Any], users: np.ndarray) -> np.ndarray:
        """Names match whatever their case. A category of other people's private places alone is an unknown one."""
        places = self.catalog.live.places
        if not places.categories.exists:
            raise InputError("`category` cannot be used: this model's places have no categories")
        wanted = np.zeros(len(places.category_codes), bool)
        in_view = np.bincount(
            places.category[self.catalog.visible_to(users)], minlength=len(wanted)
        )
        known = {
            name: code
            for name, code in places.category_codes.items()
            if name is not None and in_view[code]
        }
        for name in map(text_of, categories):
            if not (
                codes := [
                    code for each, code in known.items() if each.casefold() == str(name).casefold()
                ]
            ):
                close = " or ".join(map(repr, get_close_matches(str(name), known)))
                raise InputError(
                    f"no place has the `category` {name!r}" + f"; is it {close}?" * bool(close)
                )
            wanted[codes] = True
        return wanted[places.category]

    def _place_rows(self, source: Any) -> pl.DataFrame:
        """Places, with any times, from an id, a list of ids, a table or a path."""
        if _is_table(source):
            return self.catalog.read(source, ("place",), self.options)
        items = _items(source)
        if items and all(isinstance(item, dict) for item in items):
            return self.catalog.read(items, ("place",), self.options)
        ids = pl.DataFrame({"place": [text_of(item) for item in items]}, {"place": pl.String})
        return ids.with_columns(minute=pl.lit(None, pl.Int16), weekday=pl.lit(None, pl.Int8))


def _within(catalog: PlaceCatalog, point: np.ndarray, radius_km: float) -> tuple[np.ndarray, int]:
    """The places within a radius, and the closest of them that is open. Most are ruled out by latitude alone."""
    coordinates = catalog.live.places.coordinates
    band = np.flatnonzero(abs(coordinates[:, 0] - point[0]) <= radius_km / 111)
    distances, mask = distance_km(coordinates[band], point), np.zeros(len(coordinates), bool)
    mask[band] = distances <= radius_km
    shown = mask[band] & catalog.open[band]
    return mask, int(band[shown][distances[shown].argmin()]) if shown.any() else UNKNOWN


def _latest_row(arrivals: list[Arrival]) -> int:
    """A row with no time has just happened, and the last written wins a tie."""
    times = np.nan_to_num([row.wall for row in arrivals], nan=np.inf)
    return int(np.flatnonzero(times == times.max())[-1])


def _is_table(source: Any) -> bool:
    return isinstance(source, os.PathLike | dict) or hasattr(source, "columns")


def _items(source: Any) -> list[Any]:
    return (
        list(source)
        if isinstance(source, Iterable) and not isinstance(source, str | bytes)
        else [source]
    )


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
