"""A simulated city: districts, places with opening habits, and friends who share tastes and outings."""

from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.spatial import cKDTree

# Each kind of place: its name, its share of the places, and the hour and spread of its visits.
_KINDS = (
    ("Cafe", 14, 8.5, 1.5),
    ("Bakery", 5, 7.5, 1.2),
    ("Gym", 6, 18.0, 1.5),
    ("Office", 10, 9.5, 1.5),
    ("Diner", 15, 12.5, 1.2),
    ("Park", 7, 14.5, 2.5),
    ("Museum", 4, 14.0, 2.0),
    ("Shop", 14, 16.0, 2.5),
    ("Restaurant", 14, 19.5, 1.3),
    ("Cinema", 3, 20.5, 1.5),
    ("Bar", 8, 22.0, 1.6),
)
_FIRST_WORDS = (
    "Amber",
    "Blue",
    "Copper",
    "Golden",
    "Green",
    "Little",
    "Old",
    "Quiet",
    "Red",
    "Silver",
    "Tall",
    "Wild",
)
_SECOND_WORDS = (
    "Anchor",
    "Badger",
    "Bridge",
    "Crown",
    "Elm",
    "Fox",
    "Harbour",
    "Heron",
    "Lantern",
    "Mill",
    "Oak",
)
_CENTRE = (40.73, -73.98)
_KM_A_DEGREE = 111.2
_FIRST_DAY = np.datetime64("2024-01-01", "s")
_PLACES_A_DISTRICT = 150
_CIRCLE = 12  # Users who live in one district and have like tastes.
_FRIENDS_MADE = 3
_RETURNS, _OUTINGS = 0.25, 0.15  # Shares of check-ins at a place of one's own, and at a friend's.
_HABITS, _SHORT_MOVES, _EVENING, _NEARBY = 0.5, 0.25, 18, 12


class City(NamedTuple):
    """The tables for checkins.csv, friends.csv and places.csv. Times are local, with no zone."""

    checkins: pl.DataFrame  # user, time, lat, lon, place
    friends: pl.DataFrame  # user, friend
    places: pl.DataFrame  # place, name, category, lat, lon


def simulate_city(
    checkins: int = 40_000,
    users: int = 600,
    places: int = 1_500,
    *,
    days: int = 180,
    routines: bool = False,
    seed: int = 0,
) -> City:
    """Users are `u0`, `u1`, ... and places `p0`, `p1`, ... Given enough check-ins, every one of them has some.

    With `routines`, one check-in bears on the next: people have regular places and days, and move on to places nearby.
    """
    random = np.random.default_rng(seed)
    town = _Town(places, random)
    people = _People(users, town.side, random)
    user = np.sort(
        np.r_[np.arange(users), _draw(random.lognormal(0, 0.8, users), checkins, random)][:checkins]
    )
    place = town.pick(people.district(user, random), people.kind(user, random), random)
    place = _copy_visits(place, user, user, _RETURNS, random)
    place = _copy_visits(
        place,
        user,
        people.friends[user, random.integers(_FRIENDS_MADE, size=checkins)],
        _OUTINGS,
        random,
    )
    if checkins >= 2 * places:
        _visit_the_rest(place, town, random)
    seconds = _times(town.kind[place], people.lateness[user], days, random)
    user_ids, listed = _ids("u", users), town.table(random)
    if routines:
        _form_habits(user, place, seconds, town.kind[place], random)
        _move_on(user, place, seconds, listed.select("lat", "lon").to_numpy(), random)
        if checkins >= 2 * places:
            _visit_the_rest(place, town, random)
    order = np.argsort(seconds, kind="stable")
    user, place, time = (
        user[order],
        place[order],
        (_FIRST_DAY + seconds[order]).astype("datetime64[ms]"),
    )
    visits = {
        "user": user_ids[user],
        "time": time,
        **listed.select("lat", "lon", "place")[place].to_dict(),
    }
    links = pl.DataFrame(
        {
            "user": user_ids[np.arange(users).repeat(_FRIENDS_MADE)],
            "friend": user_ids[people.friends.ravel()],
        }
    )
    return City(
        pl.DataFrame(visits),
        links.filter(pl.col("user") != pl.col("friend")).unique(maintain_order=True),
        listed,
    )


def with_homes(city: City, seed: int = 0) -> City:
    """The same with a home, `h7` for `u7`, for each user who is out in the evening. It ends half of those evenings."""
    random, time = np.random.default_rng(seed), pl.col("time")
    evenings = city.checkins.filter(time.dt.hour() >= _EVENING)
    evenings = evenings.filter(pl.struct("user", time.dt.date()).is_last_distinct())
    evenings = evenings.filter(random.random(len(evenings)) < 0.5)
    homes = evenings.group_by("user").agg(pl.col("lat", "lon").median()).sort("user")
    homes = homes.with_columns(
        *((pl.col(axis) + random.normal(0, 0.003, len(homes))).round(6) for axis in ("lat", "lon")),
        place=pl.col("user").str.replace("u", "h"),
        name="Home of " + pl.col("user"),
        category=pl.lit("Home"),
    )
    later = pl.duration(minutes=pl.lit(pl.Series(random.integers(45, 120, len(evenings)))))
    returns = evenings.select("user", (time + later).cast(city.checkins["time"].dtype)).join(
        homes, on="user"
    )
    checkins = pl.concat([city.checkins, returns.select(city.checkins.columns)]).sort(
        "time", "user", "place"
    )
    return City(checkins, city.friends, pl.concat([city.places, homes.select(city.places.columns)]))


class _Town:
    """Districts on a square grid, 2 km apart. Places are ordered by district, then kind."""

    def __init__(self, places: int, random: np.random.Generator) -> None:
        self.side = max(1, round((places / _PLACES_A_DISTRICT) ** 0.5))
        kind = _draw(np.array([share for _, share, _, _ in _KINDS], float), places, random)
        self.group = np.sort(random.integers(self.side**2, size=places) * len(_KINDS) + kind)
        self.district, self.kind = np.divmod(self.group, len(_KINDS))
        self._appeal = np.r_[0, np.cumsum(random.lognormal(0, 1.2, places))]

    def pick(
        self, district: np.ndarray, kind: np.ndarray, random: np.random.Generator
    ) -> np.ndarray:
        """A place of each kind in each district, by its appeal; or the next place, where there is none."""
        bounds = self._appeal[
            np.searchsorted(self.group, np.arange(self.side**2 * len(_KINDS) + 1))
        ]
        group = district * len(_KINDS) + kind
        point = bounds[group] + random.random(len(group)) * (bounds[group + 1] - bounds[group])
        return np.minimum(np.searchsorted(self._appeal, point, "right") - 1, len(self.group) - 1)

    def table(self, random: np.random.Generator) -> pl.DataFrame:
        count = len(self.group)
        north, east = (
            2 * (cell - (self.side - 1) / 2) + random.normal(0, 0.35, count)
            for cell in np.divmod(self.district, self.side)
        )
        category = pl.Series([name for name, *_ in _KINDS])[self.kind]
        first, second = (
            pl.Series(words)[random.integers(len(words), size=count)]
            for words in (_FIRST_WORDS, _SECOND_WORDS)
        )
        lat = _CENTRE[0] + north / _KM_A_DEGREE
        lon = _CENTRE[1] + east / (_KM_A_DEGREE * np.cos(np.radians(_CENTRE[0])))
        name = first + " " + second + " " + category
        return pl.DataFrame(
            {
                "place": _ids("p", count),
                "name": name,
                "category": category,
                "lat": lat.round(6),
                "lon": lon.round(6),
            }
        )


class _People:
    """Circles of users. Each has a home district, works in one nearby, and has tastes and a daily rhythm."""

    def __init__(self, users: int, side: int, random: np.random.Generator) -> None:
        circle, self._side = np.arange(users) // _CIRCLE, side
        self._home = random.integers(side, size=(circle[-1] + 1, 2))[circle]
        self._work = self._home + random.integers(-2, 3, (users, 2))
        tastes = random.gamma(0.5, size=(circle[-1] + 1, len(_KINDS)))[circle] + random.gamma(
            0.3, size=(users, len(_KINDS))
        )
        tastes *= [share for _, share, _, _ in _KINDS]
        self._tastes = np.cumsum(tastes / tastes.sum(axis=1, keepdims=True))
        self.lateness = random.normal(0, 0.7, users)
        self.friends = np.minimum(
            circle[:, None] * _CIRCLE + random.integers(_CIRCLE, size=(users, _FRIENDS_MADE)),
            users - 1,
        )
        self.friends[::4, 0] = random.integers(users, size=len(self.friends[::4]))

    def district(self, user: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Mostly at home or at work, and sometimes next door to either."""
        cell = np.where(random.random((len(user), 1)) < 0.6, self._home[user], self._work[user])
        cell += random.integers(-1, 2, cell.shape) * (random.random((len(user), 1)) < 0.15)
        return cell.clip(0, self._side - 1) @ np.array([self._side, 1])

    def kind(self, user: np.ndarray, random: np.random.Generator) -> np.ndarray:
        return np.searchsorted(self._tastes, user + random.random(len(user))) % len(_KINDS)


def _draw(weights: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Indices drawn by weight, in random order."""
    return random.permutation(
        np.arange(len(weights)).repeat(random.multinomial(count, weights / weights.sum()))
    )


def _copy_visits(
    place: np.ndarray,
    user: np.ndarray,
    source: np.ndarray,
    share: float,
    random: np.random.Generator,
) -> np.ndarray:
    """Move a share of the check-ins, which are in order of user, to one of the places of `source`."""
    starts = np.searchsorted(user, np.arange(max(user.max(), source.max()) + 2))
    row = starts[source] + (random.random(len(user)) * np.diff(starts)[source]).astype(int)
    return np.where(random.random(len(user)) < share, place[np.minimum(row, len(user) - 1)], place)


def _visit_the_rest(place: np.ndarray, town: _Town, random: np.random.Generator) -> None:
    """Give each place with no check-in one from a place close in order, and so in the same district, that has more."""
    order = np.argsort(place, kind="stable")
    spare = order[1:][np.diff(place[order]) == 0]
    empty = np.flatnonzero(np.bincount(place, minlength=len(town.group)) == 0)
    steps = np.arange(len(empty))
    wanted = np.searchsorted(place[spare], empty + random.integers(-20, 20, len(empty)))
    # Strictly rising positions, so that no check-in is taken twice.
    place[
        spare[
            np.minimum(np.maximum.accumulate(np.sort(wanted) - steps), len(spare) - len(empty))
            + steps
        ]
    ] = empty


def _times(
    kind: np.ndarray, lateness: np.ndarray, days: int, random: np.random.Generator
) -> np.ndarray:
    """Seconds from the first day, a Monday. Offices close at weekends, when everything happens an hour later."""
    peak, spread = np.array([(peak, spread) for _, _, peak, spread in _KINDS]).T
    day = random.integers(days, size=len(kind))
    day -= 2 * ((day % 7 >= 5) & (kind == [name for name, *_ in _KINDS].index("Office")))
    hour = peak[kind] + lateness + (day % 7 >= 5) + spread[kind] * random.standard_normal(len(kind))
    return day * 86_400 + (hour * 3600).astype(np.int64) % 86_400


def _form_habits(
    user: np.ndarray,
    place: np.ndarray,
    seconds: np.ndarray,
    kind: np.ndarray,
    random: np.random.Generator,
) -> None:
    """Move a share of the check-ins to the user's regular place of that kind; and in the evening, to a regular day."""
    _, first, group = np.unique(user * len(_KINDS) + kind, return_index=True, return_inverse=True)
    regular = random.random(len(user)) < _HABITS
    place[regular] = place[first][group[regular]]
    weekly = regular & (np.array([peak for _, _, peak, _ in _KINDS])[kind] >= _EVENING)
    weekday = seconds // 86_400 % 7
    seconds[weekly] += 86_400 * (weekday[first][group] - weekday)[weekly]


def _move_on(
    user: np.ndarray,
    place: np.ndarray,
    seconds: np.ndarray,
    coordinates: np.ndarray,
    random: np.random.Generator,
) -> None:
    """Make a share of the check-ins, which are in order of user, follow the one before: soon, and a short walk away."""
    moves = np.r_[False, (random.random(len(user) - 1) < _SHORT_MOVES) & (user[1:] == user[:-1])]
    rows = np.flatnonzero(moves & ~np.roll(moves, 1))
    points = coordinates * [1, np.cos(np.radians(_CENTRE[0]))]
    nearby = cKDTree(points).query(
        points[place[rows - 1]], np.arange(1, min(_NEARBY, len(points)) + 1)
    )[1]
    place[rows] = nearby[np.arange(len(rows)), random.geometric(0.35, len(rows)) % nearby.shape[1]]
    seconds[rows] = seconds[rows - 1] + random.integers(15 * 60, 90 * 60, len(rows))


def _ids(prefix: str, count: int) -> pl.Series:
    return prefix + pl.int_range(count, eager=True).cast(pl.String)
