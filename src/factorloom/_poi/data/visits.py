"""Check-ins as models see them: who was where, and when, in integer codes."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_ROW_FIELDS = ("user", "place", "minute", "weekday", "time", "coordinates")
_PLACE_FIELDS = (
    "place_names",
    "place_categories",
    "place_zones",
    "listed_coordinates",
    "place_public",
)
PLACE_FACTS = pl.Schema(
    dict.fromkeys(("place", "name", "category"), pl.String())
    | {"lat": pl.Float64(), "lon": pl.Float64(), "public": pl.Boolean()}
)


@dataclass(frozen=True, eq=False, repr=False)
class Visits:
    """Check-ins as integer codes, which index `user_ids` and `place_ids`. Models are fitted on this."""

    user_ids: pl.Series  # Distinct texts.
    place_ids: pl.Series

    # One item for each check-in.
    user: np.ndarray  # int32
    place: np.ndarray  # int32
    minute: np.ndarray  # int16: the minute of the local day, 0 to 1439.
    weekday: np.ndarray | None = None  # int8: the local weekday, Monday being 0.
    time: np.ndarray | None = (
        None  # int64: seconds since 1970. A time with no zone is read as if it were UTC.
    )
    coordinates: np.ndarray | None = (
        None  # float64, rows × (lat, lon): the check-in's own, NaN where it has none.
    )

    # One item for each place; null or NaN where unknown.
    place_names: pl.Series | None = None
    place_categories: pl.Series | None = None
    place_zones: pl.Series | None = None  # Such as America/New_York; used where `timezone` is auto.
    listed_coordinates: np.ndarray | None = (
        None  # float64, places × (lat, lon): from a file of places.
    )
    place_public: np.ndarray | None = (
        None  # bool: it may be shown to anyone, however few have been there.
    )
    unvisited: pl.DataFrame | None = (
        None  # PLACE_FACTS of the listed places that have no check-in, and so no code.
    )

    # int32, links × 2: each friendship once, the lower code first.
    friends: np.ndarray = field(default_factory=lambda: np.zeros((0, 2), np.int32))
    timezone: str = "auto"  # The rule that made times local: auto, UTC or Area/City.
    monday: int = (
        0  # The number that the weekday column gave to Monday; queries are read the same way.
    )
    roles: dict[str, str] = field(default_factory=dict)  # The column that played each role.
    columns: tuple[str, ...] = ()  # Every column of the source, in order.
    dropped: dict[str, int] = field(
        default_factory=dict
    )  # Rows and links left out, counted by reason.
    digest: int | None = None  # Of the source's rows, as long as these are all of them.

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
        """Check-ins for each user and place: float32, with sorted int32 indices. It is shared, so never change it."""
        from scipy.sparse import csr_array

        ones = np.ones(len(self), np.float32)
        return csr_array((ones, (self.user, self.place)), shape=(self.n_users, self.n_places))

    def without_floods(self) -> "Visits":
        """These check-ins, with any count of one user at one place that dwarfs the fifth largest thinned to that one.

        A stuck device would otherwise set the cuts in time, and the scale of every age.
        """
        counts = self.counts.data
        usual = int(np.partition(counts, -5)[-5]) if len(counts) >= 5 else len(self)
        if not (floods := np.flatnonzero(counts > max(100, 10 * usual))).size:
            return self
        keep = np.ones(len(self), bool)
        users, places = (
            np.searchsorted(self.counts.indptr, floods, "right") - 1,
            self.counts.indices[floods],
        )
        for user, place in zip(users, places, strict=True):
            rows = np.flatnonzero((self.user == user) & (self.place == place))
            keep[rows] = False
            keep[rows[np.linspace(0, len(rows) - 1, usual, dtype=int)]] = True
        return self.take(keep)

    @cached_property
    def place_coordinates(self) -> np.ndarray:
        """Places × (lat, lon): the listed position, else the middle one of these rows' own, else NaN."""
        found = np.full((self.n_places, 2), np.nan)
        if self.coordinates is not None:
            rows = pl.DataFrame(
                {"place": self.place, "lat": self.coordinates[:, 0], "lon": self.coordinates[:, 1]}
            )
            # An observed value, since a mean of longitudes is wrong across the date line.
            middle = (
                rows.drop_nans().group_by("place").agg(pl.col("lat", "lon").quantile(0.5, "lower"))
            )
            found[middle["place"].to_numpy()] = middle.select("lat", "lon").to_numpy()
        if self.listed_coordinates is not None:
            found = np.where(np.isnan(self.listed_coordinates), found, self.listed_coordinates)
        return found

    def place_label(self, place: int) -> str:
        """A place's name, as `label_of` gives it."""
        columns = self.place_ids, self.place_names, self.place_categories
        return label_of(*(None if texts is None else texts[int(place)] for texts in columns))

    def take(self, rows: np.ndarray) -> "Visits":
        """Some rows, by mask or index. Codes keep their meaning, so some users and places may have no check-in."""
        return replace(self, digest=None, **self._picked(_ROW_FIELDS, rows))

    def compact(self) -> "Visits":
        """The same rows without the users and places that have no check-in. Codes change, and keep their order."""
        used = (
            np.bincount(self.user, minlength=self.n_users),
            np.bincount(self.place, minlength=self.n_places),
        )
        return self.only(used[0] > 0, used[1] > 0)

    def only(self, kept_users: np.ndarray, kept_places: np.ndarray) -> "Visits":
        """The same rows, with only the users and places in these masks, which must hold all that have a check-in."""
        (users, user), (places, place) = _recode(kept_users), _recode(kept_places)
        friends = user[self.friends]
        return replace(
            self,
            user_ids=self.user_ids[users],
            place_ids=self.place_ids[places],
            user=user[self.user],
            place=place[self.place],
            friends=friends[(friends >= 0).all(axis=1)],
            **self._picked(_PLACE_FIELDS, places),
        )

    def of_newcomer(self, place: np.ndarray, minute: np.ndarray, weekday: np.ndarray) -> "Visits":
        """Check-ins of a user who is not among these, as user 0."""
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

    def _picked(self, names: tuple[str, ...], index: np.ndarray) -> dict[str, Any]:
        return {
            name: values[index] for name in names if (values := getattr(self, name)) is not None
        }


def label_of(place: str | None, name: str | None, category: str | None) -> str:
    """What a reason calls a place: its name, or else its category, and its id only if it has neither."""
    return name or (f"the {category}" if category else str(place))


def _recode(kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The codes that are kept, and the new code for each old one, or -1."""
    used = np.flatnonzero(kept)
    new = np.full(len(kept), -1, np.int32)
    new[used] = np.arange(len(used))
    return used, new
