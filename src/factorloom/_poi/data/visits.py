"""Check-ins as models see them: who was where, and when, in integer codes."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

if TYPE_CHECKING:
    from scipy.sparse import csr_array

PLACE_FACTS = pl.Schema(
    {
        "place": pl.String(),
        "name": pl.String(),
        "category": pl.String(),
        "lat": pl.Float64(),
        "lon": pl.Float64(),
        "public": pl.Boolean(),
    }
)

_CHECKIN_FIELDS = ("user", "place", "minute", "weekday", "time", "coordinates")
_PLACE_FIELDS = (
    "place_names",
    "place_categories",
    "place_zones",
    "listed_coordinates",
    "place_public",
)

# A count is extreme if it is over 100, and over ten times the fifth largest.
_MIN_EXTREME_COUNT = 100
_EXTREME_FACTOR = 10
_RANK_OF_USUAL_COUNT = 5


@dataclass(frozen=True, eq=False, repr=False)
class Visits:
    """The check-ins that a model is fitted on. Codes index `user_ids` and `place_ids`.

    These have a value for each check-in:
        user, place: Codes, as int32.
        minute: The minute of the local day, from 0 to 1439, as int16.
        weekday: The local weekday, with Monday as 0, as int8.
        time: Seconds since 1970, as int64. A time with no zone is read as if it were UTC.
        coordinates: The check-in's own (lat, lon), or NaN.

    These have a value for each place, which is null or NaN where it is unknown:
        place_names, place_categories: Its labels.
        place_zones: A name such as America/New_York, which is used if `timezone` is auto.
        listed_coordinates: The (lat, lon) that a table of places gave.
        place_public: Whether it may be shown to anyone, however few have been there.

    These describe the rest of what was read:
        unvisited: The PLACE_FACTS of the listed places that have no check-in, and so no code.
        place_columns: Every column of the table of places, as `CatalogColumns.to_frame` gives them.
        store_mark: The fields of a `StoreMark`, if these include the check-ins of a server's store.
        friends: A row of two user codes for each friendship, the lower code first.
        timezone: The rule that made times local: auto, UTC or Area/City.
        monday: The number that the weekday column gave to Monday. Queries are read the same way.
        roles: The column that played each role.
        columns: Every column of the source, in order.
        dropped: The number of rows and friendships that were left out, by reason.
        digest: The fingerprint of the source's rows, for as long as these are all of them.
    """

    user_ids: pl.Series
    place_ids: pl.Series

    user: np.ndarray
    place: np.ndarray
    minute: np.ndarray
    weekday: np.ndarray | None = None
    time: np.ndarray | None = None
    coordinates: np.ndarray | None = None

    place_names: pl.Series | None = None
    place_categories: pl.Series | None = None
    place_zones: pl.Series | None = None
    listed_coordinates: np.ndarray | None = None
    place_public: np.ndarray | None = None

    unvisited: pl.DataFrame | None = None
    place_columns: pl.DataFrame | None = None
    store_mark: tuple[Any, ...] | None = None
    friends: np.ndarray = field(default_factory=lambda: np.zeros((0, 2), np.int32))
    timezone: str = "auto"
    monday: int = 0
    roles: dict[str, str] = field(default_factory=dict)
    columns: tuple[str, ...] = ()
    dropped: dict[str, int] = field(default_factory=dict)
    digest: int | None = None

    def __len__(self) -> int:
        return len(self.user)

    @property
    def n_users(self) -> int:
        return len(self.user_ids)

    @property
    def n_places(self) -> int:
        return len(self.place_ids)

    @property
    def hour(self) -> np.ndarray:
        """The local hour of each check-in."""
        return self.minute // 60

    @cached_property
    def counts(self) -> "csr_array":
        """The number of check-ins of each user at each place. It is shared, so never change it."""
        from scipy.sparse import csr_array

        ones = np.ones(len(self), np.float32)
        return csr_array((ones, (self.user, self.place)), shape=(self.n_users, self.n_places))

    @cached_property
    def place_coordinates(self) -> np.ndarray:
        """Each place's listed (lat, lon), or else the median of its check-ins', or else NaN."""
        positions = np.full((self.n_places, 2), np.nan)
        if self.coordinates is not None:
            lat, lon = self.coordinates.T
            located = pl.DataFrame({"place": self.place, "lat": lat, "lon": lon}).drop_nans()
            # The median is an observed value, since a mean is wrong across the date line.
            medians = located.group_by("place").agg(pl.col("lat", "lon").quantile(0.5, "lower"))
            positions[medians["place"].to_numpy()] = medians.select("lat", "lon").to_numpy()
        if self.listed_coordinates is None:
            return positions
        return np.where(np.isnan(self.listed_coordinates), positions, self.listed_coordinates)

    def place_label(self, place: int) -> str:
        """Return what a reason calls this place."""
        place = int(place)
        name = None if self.place_names is None else self.place_names[place]
        category = None if self.place_categories is None else self.place_categories[place]
        return label_of(self.place_ids[place], name, category)

    def take(self, rows: np.ndarray) -> "Visits":
        """Return some check-ins, by mask or index. Users and places keep their codes."""
        return replace(self, digest=None, **self._fields_at(_CHECKIN_FIELDS, rows))

    def compact(self) -> "Visits":
        """Drop the users and places that have no check-in. The codes close up, in order."""
        is_active = np.bincount(self.user, minlength=self.n_users) > 0
        is_visited = np.bincount(self.place, minlength=self.n_places) > 0
        return self.only(is_active, is_visited)

    def only(self, kept_users: np.ndarray, kept_places: np.ndarray) -> "Visits":
        """Keep the users and places in these masks, which must include all with a check-in."""
        users, new_user_code = _recode(kept_users)
        places, new_place_code = _recode(kept_places)
        friends = new_user_code[self.friends]
        return replace(
            self,
            user_ids=self.user_ids[users],
            place_ids=self.place_ids[places],
            user=new_user_code[self.user],
            place=new_place_code[self.place],
            friends=friends[(friends >= 0).all(axis=1)],
            **self._fields_at(_PLACE_FIELDS, places),
        )

    def thin_extreme_counts(self) -> "Visits":
        """Thin any extreme count of one user at one place down to the fifth largest count.

        A stuck device would otherwise decide the cuts in time, and the scale of every age.
        """
        counts = self.counts
        if counts.nnz < _RANK_OF_USUAL_COUNT:
            return self
        usual_count = int(np.partition(counts.data, -_RANK_OF_USUAL_COUNT)[-_RANK_OF_USUAL_COUNT])
        limit = max(_MIN_EXTREME_COUNT, _EXTREME_FACTOR * usual_count)
        extreme_cells = np.flatnonzero(counts.data > limit)
        if not len(extreme_cells):
            return self

        keep = np.ones(len(self), bool)
        users = np.searchsorted(counts.indptr, extreme_cells, "right") - 1
        for user, place in zip(users, counts.indices[extreme_cells], strict=True):
            rows = np.flatnonzero((self.user == user) & (self.place == place))
            evenly_spaced = np.linspace(0, len(rows) - 1, usual_count, dtype=int)
            keep[rows] = False
            keep[rows[evenly_spaced]] = True
        return self.take(keep)

    def of_newcomer(self, place: np.ndarray, minute: np.ndarray, weekday: np.ndarray) -> "Visits":
        """Return the check-ins of a new user, as user 0, among the same places."""
        return replace(
            self,
            user_ids=pl.Series(["new"]),
            user=np.zeros(len(place), np.int32),
            place=place.astype(np.int32),
            minute=minute.astype(np.int16),
            weekday=None if self.weekday is None else weekday.astype(np.int8),
            time=None if self.time is None else np.full(len(place), self.time.max()),
            coordinates=None,
            listed_coordinates=self.place_coordinates,
            friends=self.friends[:0],
        )

    def _fields_at(self, names: tuple[str, ...], index: np.ndarray) -> dict[str, Any]:
        """Index each of the named fields that is not None."""
        fields = {}
        for name in names:
            values = getattr(self, name)
            if values is not None:
                fields[name] = values[index]
        return fields


def label_of(place: str | None, name: str | None, category: str | None) -> str:
    """Return what a reason calls a place: its name, or else its category, or else its id."""
    if name:
        return name
    return f"the {category}" if category else f"place {place}"


def _recode(is_kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the codes that are kept, and the new code of each old one, or -1."""
    kept_codes = np.flatnonzero(is_kept)
    new_codes = np.full(len(is_kept), -1, np.int32)
    new_codes[kept_codes] = np.arange(len(kept_codes))
    return kept_codes, new_codes
