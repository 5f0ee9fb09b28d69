"""A simulated city: districts, places with busy hours, and friends who share tastes and outings."""

from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.spatial import cKDTree

from factorloom._simulate.ids import numbered_ids


class _Category(NamedTuple):
    name: str
    share: int  # of the places, in percent
    peak_hour: float
    spread: float  # the standard deviation of the hour of a visit


_CATEGORIES = (
    _Category("Cafe", 14, 8.5, 1.5),
    _Category("Bakery", 5, 7.5, 1.2),
    _Category("Gym", 6, 18.0, 1.5),
    _Category("Office", 10, 9.5, 1.5),
    _Category("Diner", 15, 12.5, 1.2),
    _Category("Park", 7, 14.5, 2.5),
    _Category("Museum", 4, 14.0, 2.0),
    _Category("Shop", 14, 16.0, 2.5),
    _Category("Restaurant", 14, 19.5, 1.3),
    _Category("Cinema", 3, 20.5, 1.5),
    _Category("Bar", 8, 22.0, 1.6),
)
_N_CATEGORIES = len(_CATEGORIES)
_CATEGORY_NAMES = [category.name for category in _CATEGORIES]
_CATEGORY_SHARES = np.array([category.share for category in _CATEGORIES], float)
_PEAK_HOURS = np.array([category.peak_hour for category in _CATEGORIES])
_SPREADS = np.array([category.spread for category in _CATEGORIES])

_FIRST_WORDS = "Amber Blue Copper Golden Green Little Old Quiet Red Silver Tall Wild"
_SECOND_WORDS = "Anchor Badger Bridge Crown Elm Fox Harbour Heron Lantern Mill Oak"

_CENTRE_LAT = 40.73
_CENTRE_LON = -73.98
_LON_SCALE = np.cos(np.radians(_CENTRE_LAT))  # a degree of longitude, in degrees of latitude
_KM_PER_DEGREE = 111.2
_FIRST_DAY = np.datetime64("2024-01-01", "s")  # a Monday
_SECONDS_PER_DAY = 86_400
_EVENING_HOUR = 18

_PLACES_PER_DISTRICT = 150
_USERS_PER_CIRCLE = 12  # A circle of users lives in one district, and has similar tastes.
_FRIENDS_PER_USER = 3
_NEARBY_PLACES = 12

# The shares of check-ins that are...
_RETURN_SHARE = 0.25  # at another of the user's places
_OUTING_SHARE = 0.15  # at a friend's place
_HABIT_SHARE = 0.5  # at the user's regular place of a category
_SHORT_MOVE_SHARE = 0.25  # soon after the previous one, and near it


class City(NamedTuple):
    """The tables for checkins.csv, friends.csv and places.csv. Times are local, with no zone."""

    checkins: pl.DataFrame  # user, time, lat, lon, place
    friends: pl.DataFrame  # user, friend
    places: pl.DataFrame  # place, name, category, lat, lon


class _Log(NamedTuple):
    """Check-ins as arrays, in order of user."""

    user: np.ndarray
    place: np.ndarray
    seconds: np.ndarray  # since the first day


def simulate_city(
    checkins: int = 40_000,
    users: int = 600,
    places: int = 1_500,
    *,
    days: int = 180,
    routines: bool = False,
    seed: int = 0,
) -> City:
    """Return a city with users `u0`, `u1`... and places `p0`, `p1`...

    Given enough check-ins, every user and place has some. With `routines`, one check-in bears on
    the next: people have regular places and days, and move on to places nearby.
    """
    random = np.random.default_rng(seed)
    town = _Town(places, random)
    people = _People(users, town.side, random)

    activity = random.lognormal(0, 0.8, users)
    user = np.concatenate([np.arange(users), _draw_by_weight(activity, checkins, random)])
    user = np.sort(user[:checkins])
    place = town.draw_places(
        people.draw_districts(user, random), people.draw_categories(user, random), random
    )
    place = _copy_places(place, user, user, _RETURN_SHARE, random)
    friend = people.friends[user, random.integers(_FRIENDS_PER_USER, size=checkins)]
    place = _copy_places(place, user, friend, _OUTING_SHARE, random)
    _visit_every_place(place, places, random)

    seconds = _draw_times(town.category[place], people.lateness[user], days, random)
    log = _Log(user, place, seconds)
    place_table = town.table(random)
    if routines:
        _add_habits(log, town.category[place], random)
        _add_short_moves(log, place_table.select("lat", "lon").to_numpy(), random)
        _visit_every_place(log.place, places, random)

    user_ids = numbered_ids("u", users)
    checkin_table = _checkin_table(log, user_ids, place_table)
    return City(checkin_table, people.friend_table(user_ids), place_table)


def with_homes(city: City, seed: int = 0) -> City:
    """Return the city with homes added, such as `h7` for `u7`. Half of all evenings end at home."""
    random = np.random.default_rng(seed)
    time = pl.col("time")
    evenings = city.checkins.filter(time.dt.hour() >= _EVENING_HOUR)
    evenings = evenings.filter(pl.struct("user", time.dt.date()).is_last_distinct())
    evenings = evenings.filter(random.random(len(evenings)) < 0.5)

    homes = evenings.group_by("user").agg(pl.col("lat", "lon").median()).sort("user")
    homes = homes.with_columns(
        lat=(pl.col("lat") + random.normal(0, 0.003, len(homes))).round(6),
        lon=(pl.col("lon") + random.normal(0, 0.003, len(homes))).round(6),
        place=pl.col("user").str.replace("u", "h"),
        name="Home of " + pl.col("user"),
        category=pl.lit("Home"),
    )
    minutes_later = pl.Series(random.integers(45, 120, len(evenings)))
    arrival = (time + pl.duration(minutes=pl.lit(minutes_later))).cast(city.checkins["time"].dtype)
    homecomings = evenings.select("user", arrival).join(homes, on="user")

    checkins = pl.concat([city.checkins, homecomings.select(city.checkins.columns)])
    places = pl.concat([city.places, homes.select(city.places.columns)])
    return City(checkins.sort("time", "user", "place"), city.friends, places)


class _Town:
    """Districts on a square grid, 2 km apart.

    Places are sorted by group. A group is the places of one category in one district.
    """

    def __init__(self, n_places: int, random: np.random.Generator) -> None:
        self.side = max(1, round((n_places / _PLACES_PER_DISTRICT) ** 0.5))
        category = _draw_by_weight(_CATEGORY_SHARES, n_places, random)
        district = random.integers(self.side**2, size=n_places)
        self._group = np.sort(district * _N_CATEGORIES + category)
        self._district, self.category = np.divmod(self._group, _N_CATEGORIES)
        appeal = random.lognormal(0, 1.2, n_places)
        self._cumulative_appeal = np.concatenate([[0], np.cumsum(appeal)])

    def draw_places(
        self, district: np.ndarray, category: np.ndarray, random: np.random.Generator
    ) -> np.ndarray:
        """Draw a place from each of these groups, by appeal. An empty group gives the next one."""
        n_groups = self.side**2 * _N_CATEGORIES
        group_starts = np.searchsorted(self._group, np.arange(n_groups + 1))
        bounds = self._cumulative_appeal[group_starts]
        group = district * _N_CATEGORIES + category
        point = bounds[group] + random.random(len(group)) * (bounds[group + 1] - bounds[group])
        place = np.searchsorted(self._cumulative_appeal, point, "right") - 1
        return np.minimum(place, len(self._group) - 1)

    def table(self, random: np.random.Generator) -> pl.DataFrame:
        """Give each place a position and a name, and return them as a table."""
        n_places = len(self._group)
        row, column = np.divmod(self._district, self.side)
        middle = (self.side - 1) / 2
        km_north = 2 * (row - middle) + random.normal(0, 0.35, n_places)
        km_east = 2 * (column - middle) + random.normal(0, 0.35, n_places)
        category = pl.Series(_CATEGORY_NAMES)[self.category]
        first_word = _draw_words(_FIRST_WORDS.split(), n_places, random)
        second_word = _draw_words(_SECOND_WORDS.split(), n_places, random)
        return pl.DataFrame(
            {
                "place": numbered_ids("p", n_places),
                "name": first_word + " " + second_word + " " + category,
                "category": category,
                "lat": (_CENTRE_LAT + km_north / _KM_PER_DEGREE).round(6),
                "lon": (_CENTRE_LON + km_east / (_KM_PER_DEGREE * _LON_SCALE)).round(6),
            }
        )


class _People:
    """Users, each with a home district, a work district, tastes, a daily rhythm and friends."""

    def __init__(self, n_users: int, side: int, random: np.random.Generator) -> None:
        circle = np.arange(n_users) // _USERS_PER_CIRCLE
        n_circles = circle[-1] + 1
        self._side = side
        self._home = random.integers(side, size=(n_circles, 2))[circle]
        self._work = self._home + random.integers(-2, 3, (n_users, 2))

        circle_tastes = random.gamma(0.5, size=(n_circles, _N_CATEGORIES))
        personal_tastes = random.gamma(0.3, size=(n_users, _N_CATEGORIES))
        tastes = (circle_tastes[circle] + personal_tastes) * _CATEGORY_SHARES
        # The sum runs over all users, so user u's probabilities lie between u and u + 1.
        self._cumulative_tastes = np.cumsum(tastes / tastes.sum(axis=1, keepdims=True))
        self.lateness = random.normal(0, 0.7, n_users)  # in hours

        members = random.integers(_USERS_PER_CIRCLE, size=(n_users, _FRIENDS_PER_USER))
        self.friends = np.minimum(circle[:, None] * _USERS_PER_CIRCLE + members, n_users - 1)
        # Every fourth user has one friend from anywhere.
        self.friends[::4, 0] = random.integers(n_users, size=len(self.friends[::4]))

    def draw_districts(self, user: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Draw a district for each check-in: mostly home or work, and sometimes next to either."""
        is_at_home = random.random((len(user), 1)) < 0.6
        cell = np.where(is_at_home, self._home[user], self._work[user])
        step = random.integers(-1, 2, cell.shape)
        is_next_door = random.random((len(user), 1)) < 0.15
        cell += np.where(is_next_door, step, 0)
        row, column = cell.clip(0, self._side - 1).T
        return row * self._side + column

    def draw_categories(self, user: np.ndarray, random: np.random.Generator) -> np.ndarray:
        point = user + random.random(len(user))
        return np.searchsorted(self._cumulative_tastes, point) % _N_CATEGORIES

    def friend_table(self, user_ids: pl.Series) -> pl.DataFrame:
        user = np.arange(len(user_ids)).repeat(_FRIENDS_PER_USER)
        pairs = pl.DataFrame({"user": user_ids[user], "friend": user_ids[self.friends.ravel()]})
        return pairs.filter(pl.col("user") != pl.col("friend")).unique(maintain_order=True)


def _draw_by_weight(weights: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Draw indices in proportion to their weights."""
    times_drawn = random.multinomial(count, weights / weights.sum())
    return random.permutation(np.arange(len(weights)).repeat(times_drawn))


def _draw_words(words: list[str], count: int, random: np.random.Generator) -> pl.Series:
    return pl.Series(words)[random.integers(len(words), size=count)]


def _copy_places(
    place: np.ndarray,
    user: np.ndarray,
    source_user: np.ndarray,
    share: float,
    random: np.random.Generator,
) -> np.ndarray:
    """Return `place` with a share of the check-ins moved to one of their source user's places."""
    n_users = max(user.max(), source_user.max()) + 1
    starts = np.searchsorted(user, np.arange(n_users + 1))
    n_checkins = np.diff(starts)[source_user]
    copied_row = starts[source_user] + (random.random(len(user)) * n_checkins).astype(int)
    copied_row = np.minimum(copied_row, len(user) - 1)
    return np.where(random.random(len(user)) < share, place[copied_row], place)


def _visit_every_place(place: np.ndarray, n_places: int, random: np.random.Generator) -> None:
    """Move one check-in to each place that has none, if there are enough check-ins to spare.

    It is taken from a place with a similar number, which is likely to be in the same district.
    """
    if len(place) < 2 * n_places:
        return
    order = np.argsort(place, kind="stable")
    spare_rows = order[1:][np.diff(place[order]) == 0]
    unvisited = np.flatnonzero(np.bincount(place, minlength=n_places) == 0)
    neighbours = unvisited + random.integers(-20, 20, len(unvisited))
    wanted = np.sort(np.searchsorted(place[spare_rows], neighbours))
    # Make the positions strictly increasing, so that no check-in is taken twice.
    steps = np.arange(len(unvisited))
    offsets = np.maximum.accumulate(wanted - steps)
    taken = np.minimum(offsets, len(spare_rows) - len(unvisited)) + steps
    place[spare_rows[taken]] = unvisited


def _draw_times(
    category: np.ndarray, lateness: np.ndarray, days: int, random: np.random.Generator
) -> np.ndarray:
    """Draw seconds since the first day. At weekends, offices close and people are an hour later."""
    day = random.integers(days, size=len(category))
    is_closed = (day % 7 >= 5) & (category == _CATEGORY_NAMES.index("Office"))
    day[is_closed] -= 2
    weekend_delay = np.where(day % 7 >= 5, 1, 0)
    noise = _SPREADS[category] * random.standard_normal(len(category))
    hour = _PEAK_HOURS[category] + lateness + weekend_delay + noise
    return day * _SECONDS_PER_DAY + (hour * 3600).astype(np.int64) % _SECONDS_PER_DAY


def _add_habits(log: _Log, category: np.ndarray, random: np.random.Generator) -> None:
    """Move some check-ins to the user's regular place of that category.

    For evening categories, also move them to a regular day of the week.
    """
    user_and_category = log.user * _N_CATEGORIES + category
    _, first_rows, group = np.unique(user_and_category, return_index=True, return_inverse=True)
    regular_row = first_rows[group]
    is_habit = random.random(len(log.user)) < _HABIT_SHARE
    log.place[is_habit] = log.place[regular_row[is_habit]]

    is_weekly = is_habit & (_PEAK_HOURS[category] >= _EVENING_HOUR)
    weekday = log.seconds // _SECONDS_PER_DAY % 7
    days_to_shift = weekday[regular_row] - weekday
    log.seconds[is_weekly] += _SECONDS_PER_DAY * days_to_shift[is_weekly]


def _add_short_moves(log: _Log, coordinates: np.ndarray, random: np.random.Generator) -> None:
    """Make some check-ins follow the user's previous one: soon after, and a short walk away."""
    is_same_user = log.user[1:] == log.user[:-1]
    is_drawn = random.random(len(is_same_user)) < _SHORT_MOVE_SHARE
    is_move = np.concatenate([[False], is_drawn & is_same_user])
    rows = np.flatnonzero(is_move & ~np.roll(is_move, 1))  # No move follows another.

    points = coordinates * [1, _LON_SCALE]
    n_nearby = min(_NEARBY_PLACES, len(points))
    _, nearby = cKDTree(points).query(points[log.place[rows - 1]], np.arange(1, n_nearby + 1))
    choice = random.geometric(0.35, len(rows)) % n_nearby
    log.place[rows] = nearby[np.arange(len(rows)), choice]
    log.seconds[rows] = log.seconds[rows - 1] + random.integers(15 * 60, 90 * 60, len(rows))


def _checkin_table(log: _Log, user_ids: pl.Series, places: pl.DataFrame) -> pl.DataFrame:
    order = np.argsort(log.seconds, kind="stable")
    time = (_FIRST_DAY + log.seconds[order]).astype("datetime64[ms]")
    visited = places.select("lat", "lon", "place")[log.place[order]]
    return pl.DataFrame({"user": user_ids[log.user[order]], "time": time, **visited.to_dict()})
