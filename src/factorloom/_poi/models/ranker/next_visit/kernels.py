"""Candidates and their signals at one moment, read from the live counts. A signal that cannot be known is NaN."""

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
    Tables,
    X,
    Y,
    Z,
)
from factorloom._runtime.kernel import bare_kernel, inline

HAUNTS = 128  # The latest check-ins whose surroundings count.
_FOLLOWED, _FOLLOWED_BEFORE = (
    300,
    60,
)  # Check-ins at the last place, and at each of the few before it.
_PLACES_BEFORE, _OUTING_STEPS, _OUTING_SECONDS = 3, 3, 6 * 3600
_FRIENDS, _FRIEND_CHECKINS = 50, 40
_MOVED_HOURS = 0.3  # A given position is trusted as much as a check-in of this age.
_ONE, _FAR = np.float32(1), np.float32(1e6)


class Moment(NamedTuple):
    """One query. What it does not know of the time may hold any valid value, for those signals are left out."""

    user: int
    time: float
    minute: int
    weekday: int
    x: float  # The user's position; NaN if it is not known.
    y: float
    z: float
    moved: bool
    clock: float  # That of the counts.


class MeasureBuffers(NamedTuple):
    """One thread's buffers."""

    slots: (
        np.ndarray
    )  # Of each place among the candidates, or 0, which is the row of signals for all other places.
    haunts: np.ndarray  # 5 × HAUNTS: x, y, z, weight, and weight at this hour.
    categories: np.ndarray  # 2 × CATEGORIES: the user's share, and the same at this hour.


@inline
def _bell(distance: float) -> float:
    """Close to exp(-distance² / 2), with longer tails."""
    spread = 1 + distance * distance / 6
    return 1 / (spread * spread * spread)


@inline
def _hours_apart(minute: int, other: int) -> float:
    apart = abs(minute - other)
    return min(apart, 1440 - apart) / 60


@inline
def _km(tables: Tables, place: int, x: float, y: float, z: float) -> float:
    east, north, up = tables.map[X, place] - x, tables.map[Y, place] - y, tables.map[Z, place] - z
    return np.sqrt(east * east + north * north + up * up)


@bare_kernel
def propose(
    tables: Tables,
    moment: Moment,
    history: np.ndarray,
    friends: np.ndarray,
    visible: np.ndarray,
    odds: np.ndarray,
) -> None:
    """Rough odds for every place, good enough to choose candidates by.

    Only `visible` places share the odds of nearness. If a private one did, the others' scores would dip around it.
    """
    x, y, z, today = (
        np.float32(moment.x),
        np.float32(moment.y),
        np.float32(moment.z),
        np.float32(moment.clock / DAY),
    )
    xs, ys, zs, visitors, seen = (
        tables.map[X],
        tables.map[Y],
        tables.map[Z],
        tables.map[VISITORS],
        tables.map[SEEN_DAY],
    )
    total = np.float32(0)
    for place in range(len(odds)):
        east, north, up = xs[place] - x, ys[place] - y, zs[place] - z
        square = east * east + north * north + up * up
        square = square if square < _FAR else _FAR
        near = _ONE / (_ONE + np.float32(50) * square) + np.float32(0.03) / (
            _ONE + np.float32(0.03) * square
        )
        idle = max(today - seen[place], np.float32(0))
        fresh = np.float32(0.2) + _ONE / (_ONE + np.float32(0.1) * idle)
        odds[place] = near * fresh * (visitors[place] + _ONE) * np.float32(visible[place])
        total += odds[place]
    scale = np.float32(0.5) / max(total, np.float32(1e-20))
    for place in range(len(odds)):
        odds[place] *= scale
    for step in range(len(history)):
        odds[history[step]["place"]] += 0.3 / (len(history) + 5) + 0.1 / (step + 4)
    checkins = tables.checkins
    if len(history):
        at_last = tables.places[history[0]["place"]]
        row, weight = at_last["latest"], 0.2 / (min(at_last["visits"], _FOLLOWED) + 10)
        for _ in range(min(at_last["visits"], _FOLLOWED)):
            if checkins[row]["later"] != NONE:
                then = checkins[checkins[row]["later"]]
                odds[then["place"]] += weight * (
                    1 if then["time"] - checkins[row]["time"] < _OUTING_SECONDS else 0.2
                )
            row = checkins[row]["earlier_here"]
    for friend in friends[:_FRIENDS]:
        row = tables.latest[friend]
        for step in range(_FRIEND_CHECKINS):
            if row == NONE:
                break
            odds[checkins[row]["place"]] += 0.02 / ((min(len(friends), _FRIENDS) + 3) * (step + 1))
            row = checkins[row]["earlier"]


@bare_kernel
def measure(
    tables: Tables,
    moment: Moment,
    history: np.ndarray,
    friends: np.ndarray,
    places: np.ndarray,
    scratch: MeasureBuffers,
    out: np.ndarray,
) -> None:
    """Fill `out[1:]`, which holds zeros, with the signals of distinct places. They do not depend on one another."""
    for position in range(len(places)):
        scratch.slots[places[position]] = position + 1
        row = out[position + 1]
        row["steps_since"] = row["days_before_last"] = row["days_since"] = row[
            "friend_days_since"
        ] = np.nan
    _add_habits(tables, moment, history, scratch, out)
    _add_followers(tables, moment, history, scratch.slots, out)
    _add_friends(tables, moment, friends, scratch.slots, out)
    for position in range(len(places)):
        _add_place(tables, moment, history, places[position], out[position + 1])
        _add_surroundings(tables, moment, history, places[position], scratch, out[position + 1])
        _finish(out[0], out[position + 1])
        scratch.slots[places[position]] = 0


@inline
def _add_habits(
    tables: Tables, moment: Moment, history: np.ndarray, scratch: MeasureBuffers, out: np.ndarray
) -> None:
    """Sums over the user's check-ins. `out[0]` is left with the totals that make them shares, and the user's facts."""
    size, whole = len(history), out[0]
    month = days = lately = at_hour = at_minute = such_days = weekdays = after_clock = after_gap = (
        0.0
    )
    from_last = from_last_lately = from_last_by_gap = stays = 0.0
    gap = max(moment.time - history[0]["time"], 0.0) if size else np.nan
    for category in range(CATEGORIES):
        scratch.categories[0, category] = scratch.categories[1, category] = 0
    for step in range(size):
        checkin, last = history[step], history[0]
        row, age = out[scratch.slots[checkin["place"]]], (last["time"] - checkin["time"]) / DAY
        apart = _hours_apart(checkin["minute"], moment.minute)
        fresh, very_fresh, in_order = 1 / (1 + age / 20), _bell(age / 3), 1 / (1 + step / 4) ** 2
        timely, punctual = _bell(apart / 1.3), _bell(apart / 0.3) * fresh
        alike = timely * fresh * ((checkin["weekday"] >= SATURDAY) == (moment.weekday >= SATURDAY))
        weekly = _bell(apart / 2.5) * (checkin["weekday"] == moment.weekday)
        if row["own_visits"] == 0:
            row["steps_since"], row["days_before_last"], row["days_since"] = (
                step,
                age,
                age + gap / DAY,
            )
        row["overdue"] = age
        row["own_visits"] += 1
        row["own_month"] += fresh
        row["own_days"] += very_fresh
        row["own_lately"] += in_order
        row["own_at_hour"] += timely
        row["own_at_minute"] += punctual
        row["own_on_such_days"] += alike
        row["own_on_weekday"] += weekly
        month, days, lately, at_hour = (
            month + fresh,
            days + very_fresh,
            lately + in_order,
            at_hour + timely,
        )
        at_minute, such_days, weekdays = at_minute + punctual, such_days + alike, weekdays + weekly
        category = tables.places[checkin["place"]]["category"]
        scratch.categories[0, category] += 1
        scratch.categories[1, category] += timely
        if step < HAUNTS:
            for axis in range(3):
                scratch.haunts[axis, step] = tables.map[axis, checkin["place"]]
            scratch.haunts[3, step], scratch.haunts[4, step] = fresh, timely
        if step + 1 == size:
            break
        before = history[step + 1]
        by_gap = _bell(np.log((checkin["time"] - before["time"] + 300) / (gap + 300)) / 0.6)
        by_clock = _bell(_hours_apart(before["minute"], last["minute"]) / 1.3) * fresh
        row["own_after_gap"] += by_gap * fresh
        row["own_next_by_clock"] += by_clock
        after_gap, after_clock = after_gap + by_gap * fresh, after_clock + by_clock
        stays += before["place"] == checkin["place"]
        if before["place"] == last["place"]:
            row["own_next"] += 1
            row["own_next_lately"] += fresh * (0.2 + by_clock)
            row["own_next_by_gap"] += by_gap
            row["own_next_of_two"] += (
                step + 2 < size and history[step + 2]["place"] == history[1]["place"]
            )
            from_last, from_last_by_gap = from_last + 1, from_last_by_gap + by_gap
            from_last_lately += fresh * (0.2 + by_clock)
        for other in range(max(step - _OUTING_STEPS, 1), min(step + _OUTING_STEPS + 1, size)):
            if history[other]["place"] == last["place"] and other != step:
                row["own_soon_after"] += (
                    abs(history[other]["time"] - checkin["time"]) < _OUTING_SECONDS
                )
    whole["checkins"], whole["own_month"], whole["own_days"], whole["own_lately"] = (
        size,
        month,
        days,
        lately,
    )
    whole["own_at_hour"], whole["own_at_minute"], whole["own_on_such_days"] = (
        at_hour,
        at_minute,
        such_days,
    )
    whole["own_on_weekday"], whole["own_next_by_clock"], whole["own_after_gap"] = (
        weekdays,
        after_clock,
        after_gap,
    )
    whole["own_next"], whole["own_next_lately"], whole["own_next_by_gap"] = (
        from_last,
        from_last_lately,
        from_last_by_gap,
    )
    whole["gap"], whole["staying"], whole["moved"] = (
        gap / 3600,
        (stays + 0.3) / (size + 5),
        moment.moved,
    )
    if moment.moved:
        whole["gap"] = _MOVED_HOURS
    whole["query_hour"], whole["weekend"] = moment.minute / 60, moment.weekday >= SATURDAY
    whole["last_hour"] = history[0]["minute"] / 60 if size else np.nan
    whole["last_gap"] = (history[0]["time"] - history[1]["time"]) / 3600 if size > 1 else np.nan
    whole["exploring"] = _exploring(history, scratch.slots)


@inline
def _exploring(history: np.ndarray, slots: np.ndarray) -> float:
    """The part of the check-ins, with older ones faded, that were first visits. A slot's sign marks its place."""
    firsts, total = 1.0, 2.0
    for step in range(len(history) - 1, -1, -1):
        place, weight = history[step]["place"], 1 / (1 + step / 20)
        total += weight
        if slots[place] >= 0:
            firsts, slots[place] = firsts + weight, ~slots[place]
    for checkin in history:
        slots[checkin["place"]] = max(slots[checkin["place"]], ~slots[checkin["place"]])
    return firsts / total


@inline
def _add_followers(
    tables: Tables, moment: Moment, history: np.ndarray, slots: np.ndarray, out: np.ndarray
) -> None:
    """What other people did around their check-ins at the user's latest places."""
    checkins = tables.checkins
    for back in range(min(len(history), 1 + _PLACES_BEFORE)):
        origin = tables.places[history[back]["place"]]
        row, count = (
            origin["latest"],
            min(origin["visits"], _FOLLOWED_BEFORE if back else _FOLLOWED),
        )
        share = 1 / ((count + 10) * max(back, 1))
        for _ in range(count):
            start = checkins[row]
            for onwards in range(2 * (start["user"] != moment.user)):
                other = start["later"] if onwards else start["earlier"]
                for step in range(_OUTING_STEPS):
                    if other == NONE:
                        break
                    signals, apart = (
                        out[slots[checkins[other]["place"]]],
                        abs(checkins[other]["time"] - start["time"]),
                    )
                    if onwards and back + step == 0:
                        signals["others_next"] += share / (1 + apart / DAY)
                    if apart > _OUTING_SECONDS:
                        break
                    if back:
                        signals["others_outing_before"] += share / (step + 1)
                    else:
                        signals["others_outing"] += share / (step + 1)
                    other = checkins[other]["later"] if onwards else checkins[other]["earlier"]
            row = start["earlier_here"]


@inline
def _add_friends(
    tables: Tables, moment: Moment, friends: np.ndarray, slots: np.ndarray, out: np.ndarray
) -> None:
    for friend in friends[:_FRIENDS]:
        row = tables.latest[friend]
        for step in range(_FRIEND_CHECKINS):
            if row == NONE:
                break
            checkin = tables.checkins[row]
            signals, days = out[slots[checkin["place"]]], abs(moment.time - checkin["time"]) / DAY
            signals["friends"] += 1 / ((1 + step / 20) * np.sqrt(min(len(friends), _FRIENDS)))
            if not signals["friend_days_since"] < days:
                signals["friend_days_since"] = days
            row = checkin["earlier"]


@inline
def _lift(
    counts: np.ndarray, size: float, overall: np.ndarray, whole: float, minute: int, prior: float
) -> float:
    """How much more of `counts` than of `overall` lies near this time of day."""
    near = usual = 0.0
    for shift in range(-2, 3):
        hour = (minute // 60 + shift + 24) % 24
        weight = max(2.5 - abs(shift + 0.5 - minute % 60 / 60), 0.0)
        near, usual = near + weight * counts[hour], usual + weight * overall[hour]
    return (near * whole / (usual + 1) + prior) / (size + prior)


@inline
def _add_place(
    tables: Tables, moment: Moment, history: np.ndarray, code: int, row: np.void
) -> None:
    place, moves, overall = (
        tables.places[code],
        tables.category_moves,
        tables.category_hours[CATEGORIES],
    )
    category, visits = place["category"], place["visits"]
    idle = max(moment.clock / DAY - place["seen"], 0.0)
    row["visitors"], row["returns"] = place["visitors"], (visits + 1) / (place["visitors"] + 1)
    row["stays"] = (place["stays"] + 0.1) / (visits + 3)
    row["trend"] = place["trend"] * np.exp(-idle / TREND_DAYS)
    row["newcomers"] = place["newcomers"] * np.exp(-idle / NEWCOMER_DAYS)
    row["buzz"] = place["buzz"] * np.exp(-idle / BUZZ_DAYS)
    row["days_unvisited"] = abs(moment.time / DAY - place["seen"]) if visits else np.nan
    weekends = (place["at_weekends"] + 1.5) / (visits + 5.25)
    row["day"] = weekends * 3.5 if moment.weekday >= SATURDAY else (1 - weekends) * 1.4
    whole = of_kind = 0.0
    for hour in range(24):
        whole, of_kind = whole + overall[hour], of_kind + tables.category_hours[category, hour]
    row["hour"] = _lift(tables.hours[code], visits, overall, whole, moment.minute, 4.0)
    row["category_hour"] = _lift(
        tables.category_hours[category], of_kind, overall, whole, moment.minute, 20.0
    )
    row["hour_after_last"] = row["category_next"] = np.nan
    if len(history):
        row["hour_after_last"] = _lift(
            tables.hours[code], visits, overall, whole, history[0]["minute"] + 60, 4.0
        )
        origin = tables.places[history[0]["place"]]["category"]
        expected = moves[origin, CATEGORIES] * (
            moves[CATEGORIES, category] / (moves[CATEGORIES, CATEGORIES] + 1)
        )
        row["category_next"] = (moves[origin, category] + 3) / (expected + 3)


@inline
def _add_surroundings(
    tables: Tables,
    moment: Moment,
    history: np.ndarray,
    place: int,
    scratch: MeasureBuffers,
    row: np.void,
) -> None:
    row["km"], row["km_from_previous"] = _km(tables, place, moment.x, moment.y, moment.z), np.nan
    haunts, category = scratch.haunts, tables.places[place]["category"]
    if len(history) > 1:
        row["km_from_previous"] = _km(tables, place, haunts[X, 1], haunts[Y, 1], haunts[Z, 1])
    x, y, z = tables.map[X, place], tables.map[Y, place], tables.map[Z, place]
    density = at_hour = weights = hour_weights = sharp = np.float32(0)
    for step in range(min(len(history), HAUNTS)):
        east, north, up = haunts[X, step] - x, haunts[Y, step] - y, haunts[Z, step] - z
        square = east * east + north * north + up * up
        square = square if square < _FAR else _FAR
        near = _ONE / (_ONE + np.float32(6) * square)
        density, at_hour = density + haunts[3, step] * near, at_hour + haunts[4, step] * near
        weights, hour_weights = weights + haunts[3, step], hour_weights + haunts[4, step]
        sharp += (
            _ONE / ((square + np.float32(1e-3)) * (square + np.float32(1e-3)))
            if square > 0
            else np.float32(0)
        )
    row["own_density"], row["own_density_at_hour"] = (
        density / (weights + 1),
        at_hour / (hour_weights + 1),
    )
    row["km_from_own"] = 1 / np.sqrt(
        np.sqrt(sharp + 1e-12)
    )  # A soft minimum, over their other places.
    row["own_category"], row["own_category_at_hour"] = (
        scratch.categories[0, category],
        scratch.categories[1, category],
    )


@inline
def _finish(whole: np.void, row: np.void) -> None:
    """Make sums into shares, and copy in the facts of the user."""
    visits = row["own_visits"]
    between = (row["overdue"] - row["days_before_last"]) / max(visits - 1, 1)
    row["overdue"] = row["days_since"] / (between + 0.1) if visits > 1 else np.nan
    row["own_hour_fit"] = (row["own_at_hour"] + 0.1) / (visits + 0.7) if visits else np.nan
    row["own_share"] = visits / (whole["checkins"] + 2)
    row["own_month"] /= whole["own_month"] + 1
    row["own_days"] /= whole["own_days"] + 1
    row["own_lately"] /= whole["own_lately"] + 0.5
    row["own_category"] /= whole["checkins"] + 5
    row["own_category_at_hour"] /= whole["own_at_hour"] + 2
    row["own_at_hour"] /= whole["own_at_hour"] + 1
    row["own_at_minute"] /= whole["own_at_minute"] + 0.5
    row["own_on_such_days"] /= whole["own_on_such_days"] + 0.5
    row["own_on_weekday"] /= whole["own_on_weekday"] + 1
    row["own_soon_after"] /= whole["own_next"] + 2
    row["own_next"] /= whole["own_next"] + 1
    row["own_next_lately"] /= whole["own_next_lately"] + 0.3
    row["own_next_by_gap"] /= whole["own_next_by_gap"] + 0.5
    row["own_next_by_clock"] /= whole["own_next_by_clock"] + 0.5
    row["own_after_gap"] /= whole["own_after_gap"] + 0.5
    row["speed"] = row["km"] / (whole["gap"] + 0.02)
    row["gap"], row["query_hour"], row["weekend"] = (
        whole["gap"],
        whole["query_hour"],
        whole["weekend"],
    )
    row["last_hour"], row["last_gap"], row["last_visits"] = (
        whole["last_hour"],
        whole["last_gap"],
        whole["own_next"],
    )
    row["checkins"], row["exploring"], row["staying"] = (
        whole["checkins"],
        whole["exploring"],
        whole["staying"],
    )
    row["moved"] = whole["moved"]
