"""The rough odds and the signals of places at one moment, read from the live counts.

Legend: `history` is the user's check-ins, latest first, and `step` a position in it. The last place
is that of `history[0]`. `out` has a record of signals for each candidate, from `out[1]` on. The
spare record `out[0]` takes the sums for all other places, and is then left with the user's totals.
A signal that cannot be known is NaN.
"""

from typing import NamedTuple

import numpy as np

from factorloom._poi.live.counts import (
    BUZZ_DAYS,
    CATEGORIES,
    DAY,
    NEWCOMER_DAYS,
    NONE,
    SATURDAY,
    SEEN_DAY,
    TREND_DAYS,
    VISITORS,
    CountTables,
    X,
    Y,
    Z,
)
from factorloom._runtime.kernel import bare_kernel, inline

MAX_RECENT = 128  # The surroundings of so many of the user's latest check-ins count.
# Other people's moves are followed from so many check-ins at the last place, and from fewer at
# each of the few places before it.
_FOLLOWED = 300
_FOLLOWED_BEFORE = 60
_PLACES_BEFORE = 3
_OUTING_STEPS = 3
_OUTING_SECONDS = 6 * 3600
_MAX_FRIENDS = 50
_FRIEND_CHECKINS = 40
_MOVED_HOURS = 0.3  # A given position is trusted as much as a check-in of this age.
_ONE = np.float32(1)
_FAR = np.float32(1e6)  # The squared distance in km² that stands for far away, or unknown.
_WEIGHT, _WEIGHT_AT_HOUR = 3, 4  # The rows of `SignalBuffers.recent` after x, y and z.


class Moment(NamedTuple):
    """One query. An unknown part of its time may hold any valid value: its signals are masked."""

    user: int
    time: float
    minute: int
    weekday: int
    x: float  # The user's position, or NaN if it is not known.
    y: float
    z: float
    moved: bool  # True if the position is not that of a fresh check-in.
    clock: float  # The time of the latest check-in that was counted.


class SignalBuffers(NamedTuple):
    """One thread's working arrays."""

    row_of_place: np.ndarray  # Each candidate's row in `out`, and 0 for every other place.
    recent: np.ndarray  # 5 × MAX_RECENT: the positions and weights of the latest check-ins.
    categories: np.ndarray  # 2 × CATEGORIES: the user's check-ins, in all and at this hour.


@inline
def _bell(distance: float) -> float:
    """Return nearly exp(-distance² / 2), but with longer tails."""
    spread = 1 + distance * distance / 6
    return 1 / (spread * spread * spread)


@inline
def _hours_apart(minute: int, other: int) -> float:
    apart = abs(minute - other)
    return min(apart, 1440 - apart) / 60


@inline
def _km(tables: CountTables, place: int, x: float, y: float, z: float) -> float:
    dx, dy, dz = tables.map[X, place] - x, tables.map[Y, place] - y, tables.map[Z, place] - z
    return np.sqrt(dx * dx + dy * dy + dz * dz)


@bare_kernel
def rough_odds(
    tables: CountTables,
    moment: Moment,
    history: np.ndarray,
    friends: np.ndarray,
    visible: np.ndarray,
    odds: np.ndarray,
) -> None:
    """Write odds for every place that are good enough to choose candidates by."""
    _set_odds_by_nearness(tables, moment, visible, odds)
    for step in range(len(history)):
        odds[history[step]["place"]] += 0.3 / (len(history) + 5) + 0.1 / (step + 4)
    if len(history):
        _add_odds_of_followers(tables, history[0]["place"], odds)
    n_friends = min(len(friends), _MAX_FRIENDS)
    for friend in friends[:_MAX_FRIENDS]:
        row = tables.latest[friend]
        for step in range(_FRIEND_CHECKINS):
            if row == NONE:
                break
            odds[tables.checkins[row]["place"]] += 0.02 / ((n_friends + 3) * (step + 1))
            row = tables.checkins[row]["earlier"]


@inline
def _set_odds_by_nearness(
    tables: CountTables, moment: Moment, visible: np.ndarray, odds: np.ndarray
) -> None:
    """Share odds of 0.5 among the places that are near, popular and lately visited.

    Only visible places get a share. If a private one did, scores would dip around it and reveal it.
    """
    x, y, z = np.float32(moment.x), np.float32(moment.y), np.float32(moment.z)
    today = np.float32(moment.clock / DAY)
    xs, ys, zs = tables.map[X], tables.map[Y], tables.map[Z]
    visitors = tables.map[VISITORS]
    seen_day = tables.map[SEEN_DAY]
    total = np.float32(0)
    for place in range(len(odds)):
        dx, dy, dz = xs[place] - x, ys[place] - y, zs[place] - z
        square = dx * dx + dy * dy + dz * dz
        square = square if square < _FAR else _FAR
        next_door = _ONE / (_ONE + np.float32(50) * square)
        in_town = np.float32(0.03) / (_ONE + np.float32(0.03) * square)
        idle_days = max(today - seen_day[place], np.float32(0))
        fresh = np.float32(0.2) + _ONE / (_ONE + np.float32(0.1) * idle_days)
        near = next_door + in_town
        odds[place] = near * fresh * (visitors[place] + _ONE) * np.float32(visible[place])
        total += odds[place]
    scale = np.float32(0.5) / max(total, np.float32(1e-20))
    for place in range(len(odds)):
        odds[place] *= scale


@inline
def _add_odds_of_followers(tables: CountTables, last_place: int, odds: np.ndarray) -> None:
    """Raise the odds of the places that people went to next from the last place."""
    checkins = tables.checkins
    n_followed = min(tables.places[last_place]["visits"], _FOLLOWED)
    weight = 0.2 / (n_followed + 10)
    row = tables.places[last_place]["latest"]
    for _ in range(n_followed):
        if checkins[row]["later"] != NONE:
            following = checkins[checkins[row]["later"]]
            is_one_outing = following["time"] - checkins[row]["time"] < _OUTING_SECONDS
            odds[following["place"]] += weight * (1 if is_one_outing else 0.2)
        row = checkins[row]["earlier_here"]


@bare_kernel
def compute_signals(
    tables: CountTables,
    moment: Moment,
    history: np.ndarray,
    friends: np.ndarray,
    places: np.ndarray,
    buffers: SignalBuffers,
    out: np.ndarray,
) -> None:
    """Fill `out`, which holds zeros, with the signals of distinct places.

    A place's signals do not depend on which other places are asked for.
    """
    for position in range(len(places)):
        buffers.row_of_place[places[position]] = position + 1
        row = out[position + 1]
        row["steps_since"] = row["days_before_last"] = np.nan
        row["days_since"] = row["friend_days_since"] = np.nan
    gap = max(moment.time - history[0]["time"], 0.0) if len(history) else np.nan
    _add_habits(tables, moment, history, gap, buffers, out)
    _add_sequences(history, gap, buffers.row_of_place, out)
    _set_user_signals(moment, history, gap, buffers.row_of_place, out[0])
    _add_followers(tables, moment, history, buffers.row_of_place, out)
    _add_friends(tables, moment, friends, buffers.row_of_place, out)
    for position in range(len(places)):
        _set_place_signals(tables, moment, history, places[position], out[position + 1])
        _set_surroundings(tables, moment, history, places[position], buffers, out[position + 1])
        _normalize(out[0], out[position + 1])
        _copy_user_signals(out[0], out[position + 1])
        buffers.row_of_place[places[position]] = 0


@inline
def _add_habits(
    tables: CountTables,
    moment: Moment,
    history: np.ndarray,
    gap: float,
    buffers: SignalBuffers,
    out: np.ndarray,
) -> None:
    """Sum the user's check-ins at each place, weighted by their age, hour and weekday."""
    month_total = days_total = lately_total = 0.0
    hour_total = minute_total = such_days_total = weekday_total = 0.0
    for category in range(CATEGORIES):
        buffers.categories[0, category] = buffers.categories[1, category] = 0
    for step in range(len(history)):
        checkin = history[step]
        age = (history[0]["time"] - checkin["time"]) / DAY
        apart = _hours_apart(checkin["minute"], moment.minute)
        is_like_day = (checkin["weekday"] >= SATURDAY) == (moment.weekday >= SATURDAY)
        month = 1 / (1 + age / 20)
        days = _bell(age / 3)
        lately = 1 / (1 + step / 4) ** 2
        at_hour = _bell(apart / 1.3)
        at_minute = _bell(apart / 0.3) * month
        on_such_days = at_hour * month * is_like_day
        on_weekday = _bell(apart / 2.5) * (checkin["weekday"] == moment.weekday)

        row = out[buffers.row_of_place[checkin["place"]]]
        if row["own_visits"] == 0:
            row["steps_since"] = step
            row["days_before_last"] = age
            row["days_since"] = age + gap / DAY
        row["overdue"] = age  # The age of the first visit, until `_normalize` replaces it.
        row["own_visits"] += 1
        row["own_month"] += month
        row["own_days"] += days
        row["own_lately"] += lately
        row["own_at_hour"] += at_hour
        row["own_at_minute"] += at_minute
        row["own_on_such_days"] += on_such_days
        row["own_on_weekday"] += on_weekday
        month_total += month
        days_total += days
        lately_total += lately
        hour_total += at_hour
        minute_total += at_minute
        such_days_total += on_such_days
        weekday_total += on_weekday

        category = tables.places[checkin["place"]]["category"]
        buffers.categories[0, category] += 1
        buffers.categories[1, category] += at_hour
        if step < MAX_RECENT:
            for axis in range(3):
                buffers.recent[axis, step] = tables.map[axis, checkin["place"]]
            buffers.recent[_WEIGHT, step] = month
            buffers.recent[_WEIGHT_AT_HOUR, step] = at_hour
    totals = out[0]
    totals["own_month"] = month_total
    totals["own_days"] = days_total
    totals["own_lately"] = lately_total
    totals["own_at_hour"] = hour_total
    totals["own_at_minute"] = minute_total
    totals["own_on_such_days"] = such_days_total
    totals["own_on_weekday"] = weekday_total


@inline
def _add_sequences(
    history: np.ndarray, gap: float, row_of_place: np.ndarray, out: np.ndarray
) -> None:
    """Sum the user's moves to each place, weighted by how like the present their start was."""
    size = len(history)
    clock_total = gap_total = stays = 0.0
    from_last = from_last_lately = from_last_by_gap = 0.0
    for step in range(size - 1):
        checkin, before, last = history[step], history[step + 1], history[0]
        age = (last["time"] - checkin["time"]) / DAY
        month = 1 / (1 + age / 20)
        by_gap = _bell(np.log((checkin["time"] - before["time"] + 300) / (gap + 300)) / 0.6)
        by_clock = _bell(_hours_apart(before["minute"], last["minute"]) / 1.3) * month

        row = out[row_of_place[checkin["place"]]]
        row["own_after_gap"] += by_gap * month
        row["own_next_by_clock"] += by_clock
        gap_total += by_gap * month
        clock_total += by_clock
        stays += before["place"] == checkin["place"]
        if before["place"] == last["place"]:
            same_two = step + 2 < size and history[step + 2]["place"] == history[1]["place"]
            row["own_next"] += 1
            row["own_next_lately"] += month * (0.2 + by_clock)
            row["own_next_by_gap"] += by_gap
            row["own_next_of_two"] += same_two
            from_last += 1
            from_last_lately += month * (0.2 + by_clock)
            from_last_by_gap += by_gap
        for other in range(max(step - _OUTING_STEPS, 1), min(step + _OUTING_STEPS + 1, size)):
            if history[other]["place"] == last["place"] and other != step:
                seconds_apart = abs(history[other]["time"] - checkin["time"])
                row["own_soon_after"] += seconds_apart < _OUTING_SECONDS
    totals = out[0]
    totals["own_next_by_clock"] = clock_total
    totals["own_after_gap"] = gap_total
    totals["own_next"] = from_last
    totals["own_next_lately"] = from_last_lately
    totals["own_next_by_gap"] = from_last_by_gap
    totals["staying"] = (stays + 0.3) / (size + 5)


@inline
def _set_user_signals(
    moment: Moment, history: np.ndarray, gap: float, row_of_place: np.ndarray, totals: np.void
) -> None:
    size = len(history)
    totals["checkins"] = size
    totals["gap"] = _MOVED_HOURS if moment.moved else gap / 3600
    totals["moved"] = moment.moved
    totals["query_hour"] = moment.minute / 60
    totals["weekend"] = moment.weekday >= SATURDAY
    totals["last_hour"] = history[0]["minute"] / 60 if size else np.nan
    totals["last_gap"] = (history[0]["time"] - history[1]["time"]) / 3600 if size > 1 else np.nan
    totals["exploring"] = _first_visit_share(history, row_of_place)


@inline
def _first_visit_share(history: np.ndarray, row_of_place: np.ndarray) -> float:
    """Return the share of the check-ins that were first visits, with older ones counting less.

    A place is marked as seen by flipping the bits of its row number. The marks are then undone.
    """
    first_visits = 1.0
    total = 2.0
    for step in range(len(history) - 1, -1, -1):
        place = history[step]["place"]
        weight = 1 / (1 + step / 20)
        total += weight
        if row_of_place[place] >= 0:
            first_visits += weight
            row_of_place[place] = ~row_of_place[place]
    for checkin in history:
        place = checkin["place"]
        row_of_place[place] = max(row_of_place[place], ~row_of_place[place])
    return first_visits / total


@inline
def _add_followers(
    tables: CountTables,
    moment: Moment,
    history: np.ndarray,
    row_of_place: np.ndarray,
    out: np.ndarray,
) -> None:
    """Sum where other people went just before and after being at the user's latest places."""
    checkins = tables.checkins
    for back in range(min(len(history), 1 + _PLACES_BEFORE)):
        origin = tables.places[history[back]["place"]]
        n_followed = min(origin["visits"], _FOLLOWED_BEFORE if back else _FOLLOWED)
        share = 1 / ((n_followed + 10) * max(back, 1))
        at_origin = origin["latest"]
        for _ in range(n_followed):
            start = checkins[at_origin]
            n_directions = 2 * (start["user"] != moment.user)
            for forwards in range(n_directions):
                other = start["later"] if forwards else start["earlier"]
                for step in range(_OUTING_STEPS):
                    if other == NONE:
                        break
                    row = out[row_of_place[checkins[other]["place"]]]
                    apart = abs(checkins[other]["time"] - start["time"])
                    if forwards and back + step == 0:
                        row["others_next"] += share / (1 + apart / DAY)
                    if apart > _OUTING_SECONDS:
                        break
                    if back:
                        row["others_outing_before"] += share / (step + 1)
                    else:
                        row["others_outing"] += share / (step + 1)
                    other = checkins[other]["later"] if forwards else checkins[other]["earlier"]
            at_origin = start["earlier_here"]


@inline
def _add_friends(
    tables: CountTables,
    moment: Moment,
    friends: np.ndarray,
    row_of_place: np.ndarray,
    out: np.ndarray,
) -> None:
    """Sum the friends' latest check-ins at each place, and note the most recent."""
    n_friends = min(len(friends), _MAX_FRIENDS)
    for friend in friends[:_MAX_FRIENDS]:
        position = tables.latest[friend]
        for step in range(_FRIEND_CHECKINS):
            if position == NONE:
                break
            checkin = tables.checkins[position]
            row = out[row_of_place[checkin["place"]]]
            row["friends"] += 1 / ((1 + step / 20) * np.sqrt(n_friends))
            days = abs(moment.time - checkin["time"]) / DAY
            if not row["friend_days_since"] < days:  # It starts as NaN.
                row["friend_days_since"] = days
            position = checkin["earlier"]


@inline
def _lift(
    counts: np.ndarray,
    total: float,
    overall: np.ndarray,
    overall_total: float,
    minute: int,
    prior: float,
) -> float:
    """Return how much more of the hourly `counts` than of `overall` lies near this time of day."""
    near = usual = 0.0
    for shift in range(-2, 3):
        hour = (minute // 60 + shift + 24) % 24
        weight = max(2.5 - abs(shift + 0.5 - minute % 60 / 60), 0.0)
        near += weight * counts[hour]
        usual += weight * overall[hour]
    return (near * overall_total / (usual + 1) + prior) / (total + prior)


@inline
def _set_place_signals(
    tables: CountTables, moment: Moment, history: np.ndarray, code: int, row: np.void
) -> None:
    """Set the signals of the place's popularity, hours and category."""
    place = tables.places[code]
    visits = place["visits"]
    idle_days = max(moment.clock / DAY - place["seen"], 0.0)
    row["visitors"] = place["visitors"]
    row["returns"] = (visits + 1) / (place["visitors"] + 1)
    row["stays"] = (place["stays"] + 0.1) / (visits + 3)
    row["trend"] = place["trend"] * np.exp(-idle_days / TREND_DAYS)
    row["newcomers"] = place["newcomers"] * np.exp(-idle_days / NEWCOMER_DAYS)
    row["buzz"] = place["buzz"] * np.exp(-idle_days / BUZZ_DAYS)
    row["days_unvisited"] = abs(moment.time / DAY - place["seen"]) if visits else np.nan
    weekend_share = (place["at_weekends"] + 1.5) / (visits + 5.25)
    row["day"] = weekend_share * 3.5 if moment.weekday >= SATURDAY else (1 - weekend_share) * 1.4

    # The extra row and column, numbered CATEGORIES, hold the sums over all categories.
    category = place["category"]
    overall = tables.category_hours[CATEGORIES]
    total = category_total = 0.0
    for hour in range(24):
        total += overall[hour]
        category_total += tables.category_hours[category, hour]
    row["hour"] = _lift(tables.hours[code], visits, overall, total, moment.minute, 4.0)
    row["category_hour"] = _lift(
        tables.category_hours[category], category_total, overall, total, moment.minute, 20.0
    )
    row["hour_after_last"] = row["category_next"] = np.nan
    if len(history):
        hour_later = history[0]["minute"] + 60
        row["hour_after_last"] = _lift(tables.hours[code], visits, overall, total, hour_later, 4.0)
        moves = tables.category_moves
        origin = tables.places[history[0]["place"]]["category"]
        usual_share = moves[CATEGORIES, category] / (moves[CATEGORIES, CATEGORIES] + 1)
        expected = moves[origin, CATEGORIES] * usual_share
        row["category_next"] = (moves[origin, category] + 3) / (expected + 3)


@inline
def _set_surroundings(
    tables: CountTables,
    moment: Moment,
    history: np.ndarray,
    place: int,
    buffers: SignalBuffers,
    row: np.void,
) -> None:
    """Set the signals of how near the place is to the user, and to their latest check-ins."""
    recent = buffers.recent
    row["km"] = _km(tables, place, moment.x, moment.y, moment.z)
    row["km_from_previous"] = np.nan
    if len(history) > 1:
        row["km_from_previous"] = _km(tables, place, recent[X, 1], recent[Y, 1], recent[Z, 1])
    x, y, z = tables.map[X, place], tables.map[Y, place], tables.map[Z, place]
    density = density_at_hour = weights = weights_at_hour = inverse_powers = np.float32(0)
    for step in range(min(len(history), MAX_RECENT)):
        dx, dy, dz = recent[X, step] - x, recent[Y, step] - y, recent[Z, step] - z
        square = dx * dx + dy * dy + dz * dz
        square = square if square < _FAR else _FAR
        near = _ONE / (_ONE + np.float32(6) * square)
        density += recent[_WEIGHT, step] * near
        density_at_hour += recent[_WEIGHT_AT_HOUR, step] * near
        weights += recent[_WEIGHT, step]
        weights_at_hour += recent[_WEIGHT_AT_HOUR, step]
        padded = square + np.float32(1e-3)
        inverse_powers += _ONE / (padded * padded) if square > 0 else np.float32(0)
    row["own_density"] = density / (weights + 1)
    row["own_density_at_hour"] = density_at_hour / (weights_at_hour + 1)
    # This is a soft minimum of the distances to the user's other places.
    row["km_from_own"] = 1 / np.sqrt(np.sqrt(inverse_powers + 1e-12))
    category = tables.places[place]["category"]
    row["own_category"] = buffers.categories[0, category]
    row["own_category_at_hour"] = buffers.categories[1, category]


@inline
def _normalize(totals: np.void, row: np.void) -> None:
    """Turn a place's sums into shares of the user's totals."""
    visits = row["own_visits"]
    usual_days = (row["overdue"] - row["days_before_last"]) / max(visits - 1, 1)
    row["overdue"] = row["days_since"] / (usual_days + 0.1) if visits > 1 else np.nan
    row["own_hour_fit"] = (row["own_at_hour"] + 0.1) / (visits + 0.7) if visits else np.nan
    row["own_share"] = visits / (totals["checkins"] + 2)
    row["own_month"] /= totals["own_month"] + 1
    row["own_days"] /= totals["own_days"] + 1
    row["own_lately"] /= totals["own_lately"] + 0.5
    row["own_category"] /= totals["checkins"] + 5
    row["own_category_at_hour"] /= totals["own_at_hour"] + 2
    row["own_at_hour"] /= totals["own_at_hour"] + 1
    row["own_at_minute"] /= totals["own_at_minute"] + 0.5
    row["own_on_such_days"] /= totals["own_on_such_days"] + 0.5
    row["own_on_weekday"] /= totals["own_on_weekday"] + 1
    row["own_soon_after"] /= totals["own_next"] + 2
    row["own_next"] /= totals["own_next"] + 1
    row["own_next_lately"] /= totals["own_next_lately"] + 0.3
    row["own_next_by_gap"] /= totals["own_next_by_gap"] + 0.5
    row["own_next_by_clock"] /= totals["own_next_by_clock"] + 0.5
    row["own_after_gap"] /= totals["own_after_gap"] + 0.5
    row["speed"] = row["km"] / (totals["gap"] + 0.02)


@inline
def _copy_user_signals(totals: np.void, row: np.void) -> None:
    row["gap"] = totals["gap"]
    row["query_hour"] = totals["query_hour"]
    row["weekend"] = totals["weekend"]
    row["last_hour"] = totals["last_hour"]
    row["last_gap"] = totals["last_gap"]
    row["last_visits"] = totals["own_next"]
    row["checkins"] = totals["checkins"]
    row["exploring"] = totals["exploring"]
    row["staying"] = totals["staying"]
    row["moved"] = totals["moved"]
