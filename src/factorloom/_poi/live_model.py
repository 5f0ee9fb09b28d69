"""A place model that a server feeds."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

import numpy as np

from factorloom._poi import stored, updates
from factorloom._poi.data.reading.place_table import PlaceTable
from factorloom._poi.fitted import FittedPlaces
from factorloom._recommend.live.model import LiveModel, require_ids, with_role_names
from factorloom._recommend.live.store import Row
from factorloom._tables import ReadOptions, Table
from factorloom.errors import InputError

_READING = ReadOptions()
_TIME_ROLES = ("time", "date", "hour")


class LivePlaceModel(LiveModel):
    fitted: FittedPlaces

    def __init__(self, fitted: FittedPlaces) -> None:
        self.fitted = fitted

    def check_events(self, rows: Sequence[Row], now: float) -> list[Row]:
        catalog = self.fitted.catalog
        roles = catalog.visits.roles
        rows = with_role_names(rows, {role: roles.get(role, role) for role in ("user", "place")})
        uses_hexagons = bool(roles) and "place" not in roles
        require_ids(rows, ["user"] if uses_hexagons else ["user", "place"], "events")
        time_keys = [*_TIME_ROLES, *(roles[role] for role in _TIME_ROLES if role in roles)]
        for row in rows:
            if all(row.get(key) is None for key in time_keys):
                row["time"] = datetime.fromtimestamp(now, UTC).isoformat(timespec="seconds")

        arrivals = catalog.update_reader.read(rows, None, _READING)
        if len(arrivals) < len(rows):
            count = len(rows) - len(arrivals)
            raise InputError(f"events: {count:,} of them have no usable time, weekday or position")
        usable = updates.without_stray_dates(catalog, arrivals)
        if len(usable) < len(arrivals):
            number = next(number for number, row in enumerate(arrivals) if row not in usable)
            raise InputError(f"events[{number}]: its time is far from all the others")
        return [stored.as_stored(row) for row in arrivals]

    def add_events(self, events: Sequence[Row]) -> None:
        self.fitted.take_stored(stored.as_arrivals(events))

    def _catalog_roles(self) -> Mapping[str, str]:
        return {"place": self.fitted.fit_columns.get("place", "place")}

    def _check_catalog_table(self, table: Table) -> None:
        later = PlaceTable(table, _READING, {}).read_later()
        updates.warn_of_private_places(self.fitted.catalog, later.facts)

    def change_catalog(self, rows: Sequence[Row]) -> None:
        for later in stored.read_stored_places(rows):
            self.fitted.change_places(later, threads=1)

    def rows_outlasting(self, user: str) -> list[Row]:
        """A home with other visitors must stay private, though its label may go with this user."""
        with self.fitted.lock.read_lock():
            live = self.fitted.catalog.live
            visited = np.unique(
                live.history(self.fitted.catalog.users.codes.get(user, -1))["place"]
            )
            has_guests = live.counts.visitors[visited] > 1
            homes = visited[has_guests & live.places.is_home[visited]]
            return [stored.as_stored_home(live.places.row(home)) for home in homes.tolist()]
