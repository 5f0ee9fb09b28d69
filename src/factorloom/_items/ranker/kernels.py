"""One query's candidates and their signals, from its history, the first stage and the counts.

Every item that the query touches gets a slot: a record of sums. The user's own items come first,
the latest in slot 1. Slot 0 is spare, and stands for any item that has not been touched.
"""

from typing import NamedTuple

import numpy as np

from factorloom._items.fm.machine import HISTORY, RECENCY
from factorloom._items.model import OLDEST_WEIGHT
from factorloom._items.ranker.counts import (
    N_FORTNIGHTS,
    NEWCOMER_TREND,
    TREND_TIMES,
    ItemTables,
    fortnight_of,
    heat_of_time,
)
from factorloom._recommend.chains import NONE
from factorloom._recommend.privacy import MIN_USERS
from factorloom._recommend.query.sparse import CsrArrays
from factorloom._recommend.query.topk import FilterArrays, offer, sort_heap
from factorloom._runtime.kernel import bare_kernel, inline

# How many candidates each source gives. The FM and the trend give as many as there are leaders.
_N_BY_LINKS = 60
_N_BY_SEQUENCE = 70
_N_OWN = 120
MOST_BY_HISTORY = _N_BY_LINKS + _N_BY_SEQUENCE + _N_OWN
MOST_FROM_A_SOURCE = _N_OWN
_BY_LINKS, _BY_SEQUENCE, _OWN, _TRENDING = range(4)
_SOURCE_WEIGHTS = (1.0, 2.0, 1.0, 0.5)
_LEAST_HEAT = -1e30

# A walk starts from other users' latest events at this user's latest items.
_WALKED_ITEMS = 24
_WALKED_BASKETS = 8
_STARTS = (400, 200, 80)  # For the last basket, the one before it, and each earlier one.
_FEWEST_STARTS = 12  # For each item of a large basket.
_WALK_EVENTS = 12  # In each direction.
_WALK_BASKETS = 8
_CONTEXT_EVENTS = 4

# The first stage's own gain is tuned to order items, and may be far from a scale of log-odds.
_LINK_GAIN = 3.0

_SHORT_TERM = 6.0  # In time units.
_LONG_TERM = 25.0

_SUM_NAMES = (
    *("links", "links_of_all", "links_of_last", "links_lately", "best_link"),
    *("next", "previous", "soon_after", "soon_before", "same_basket", "next_but_one"),
    *("near_second", "after_older", "near_older", "near", "near_cosine"),
    *("next_in_context", "near_in_context"),
    *("own_count", "own_purchases", "own_weight", "own_last_baskets"),
    *("own_short_term", "own_long_term", "baskets_since", "time_since", "time_since_first"),
    "fused_rank",
)
# A run is the walks that start from one item of the history.
_CODE_NAMES = (
    *("item", "link_source", "walk_source", "walk_count", "oldest_basket", "oldest_purchase"),
    *("run_source", "run_count", "run_user"),
)
SUMS = np.dtype([(name, "i4") for name in _CODE_NAMES] + [(name, "f4") for name in _SUM_NAMES])
CANDIDATE = np.dtype(
    [
        ("item", "i4"),
        ("link_source", "i4"),  # The item of the history with the strongest link to it.
        ("walk_source", "i4"),  # The one that others most often had with it.
        ("walk_count", "i4"),
        ("interval", "f4"),  # The usual time between the user's events at it.
        ("fused_rank", "f4"),  # The sum of its reciprocal ranks in the sources.
        ("first_score", "f4"),  # The first stage's, less the FM's mean over popular items.
        ("is_cold", "i4"),  # Whether the first stage is all that knows anything of it.
    ]
)
SUMMARY = np.dtype(
    [(name, "i4") for name in ("n_slots", "n_items", "n_events", "n_baskets", "last_basket_size")]
)


class FirstStageArrays(NamedTuple):
    """What the kernels need of the first stage. It may lack the newest items."""

    item_vectors: np.ndarray  # Each ends in the item's weight.
    history_vectors: np.ndarray
    mean_vector: np.ndarray  # Of the item vectors, by popularity.
    is_learned: np.ndarray  # Whether it has learned from the item's events.
    links: CsrArrays
    has_baskets: bool
    half_life: float  # In baskets.
    cold_gain: float
    usual_weight: float


class Query(NamedTuple):
    user: int
    time: float
    time_unit: float  # 0 with no calendar.
    rule: int  # Its row in the rules that say which items are eligible.


class Workspace(NamedTuple):
    """One thread's buffers. Between queries, `slots` holds zeros."""

    slots: np.ndarray  # For each item.
    sums: np.ndarray  # SUMS
    summary: np.ndarray  # One SUMMARY.
    heap_items: np.ndarray
    heap_scores: np.ndarray


@bare_kernel
def add_history_vector(
    history_vectors: np.ndarray, history: np.ndarray, slots: np.ndarray, vector: np.ndarray
) -> None:
    """Add the FM's vector for a history, weighted as in training. `slots` is left as zeros."""
    n_liked = 0
    squares = 0.0
    for event in history:
        if event["weight"] > 0 and not slots[event["item"]] and n_liked < HISTORY:
            squares += RECENCY[n_liked] ** 2
            n_liked += 1
            slots[event["item"]] = n_liked
    for event in history:
        item = event["item"]
        if slots[item] and item < len(history_vectors):
            weight = np.float32(RECENCY[slots[item] - 1] / np.sqrt(squares))
            for factor in range(history_vectors.shape[1]):
                vector[factor] += weight * history_vectors[item, factor]
        slots[item] = 0


@bare_kernel
def measure(
    tables: ItemTables,
    stage: FirstStageArrays,
    query: Query,
    history: np.ndarray,
    vector: np.ndarray,
    leaders: np.ndarray,
    rules: FilterArrays,
    work: Workspace,
    candidates: np.ndarray,
    signals: np.ndarray,
) -> int:
    """Fill in the query's CANDIDATE and signal records, and return their number.

    `history` has the latest event first, `vector` is the query's in the FM, and `leaders` are the
    FM's best items for it.
    """
    work.summary[0]["n_slots"] = 0
    _open_slot(work, NONE)
    _add_own_events(query, history, work)
    _add_links(tables, stage, work)
    _add_walks(tables, query, stage.has_baskets, work)
    _choose_candidates(tables, stage, query, leaders, rules, work)

    count = 0
    for slot in range(1, work.summary[0]["n_slots"]):
        sums = work.sums[slot]
        work.slots[sums["item"]] = 0
        if sums["fused_rank"] > 0:
            candidate = candidates[count]
            candidate["item"] = sums["item"]
            candidate["link_source"] = sums["link_source"]
            candidate["walk_source"] = sums["walk_source"]
            candidate["walk_count"] = sums["walk_count"]
            candidate["interval"] = _interval(sums)
            candidate["fused_rank"] = sums["fused_rank"]
            _set_taste(tables, stage, vector, work, sums, candidate, signals[count])
            _set_sequence(tables, work, sums, signals[count])
            _set_repeats(stage, query, work, sums, signals[count])
            _set_popularity(tables, query, sums["item"], signals[count])
            _set_user(tables, query, work, signals[count])
            count += 1
    return count


@inline
def _open_slot(work: Workspace, item: int) -> int:
    slot = work.summary[0]["n_slots"]
    work.summary[0]["n_slots"] += 1
    work.sums[slot] = work.sums[-1]  # The last record stays blank.
    work.sums[slot]["item"] = item
    return slot


@inline
def _sums_of(work: Workspace, item: int) -> np.void:
    if not work.slots[item]:
        work.slots[item] = _open_slot(work, item)
    return work.sums[work.slots[item]]


@inline
def _is_shared(tables: ItemTables, item: int) -> bool:
    return tables.items[item]["users"] >= MIN_USERS


@inline
def _add_own_events(query: Query, history: np.ndarray, work: Workspace) -> None:
    summary = work.summary[0]
    summary["n_events"] = summary["n_baskets"] = summary["last_basket_size"] = 0
    basket_time = np.nan
    for event in history:
        if event["weight"] <= 0:
            continue
        summary["n_baskets"] += event["time"] != basket_time
        basket_time = event["time"]
        baskets_since = summary["n_baskets"] - 1
        summary["n_events"] += 1
        summary["last_basket_size"] += baskets_since == 0
        age = max(query.time - event["time"], 0.0) / query.time_unit if query.time_unit else 0.0
        sums = _sums_of(work, event["item"])
        if sums["own_count"] == 0:
            sums["baskets_since"] = baskets_since
            sums["time_since"] = age
        sums["own_weight"] += event["weight"]
        # An item counts once in a basket, however many rows it has.
        if event["is_purchase"] and sums["oldest_purchase"] != summary["n_baskets"]:
            sums["oldest_purchase"] = summary["n_baskets"]
            sums["own_purchases"] += 1
        if sums["oldest_basket"] == summary["n_baskets"]:
            continue
        sums["oldest_basket"] = summary["n_baskets"]
        sums["time_since_first"] = age
        sums["own_count"] += 1
        sums["own_last_baskets"] += 0.5 ** (baskets_since / 2)
        sums["own_short_term"] += np.exp(-age / _SHORT_TERM)
        sums["own_long_term"] += np.exp(-age / _LONG_TERM)
    summary["n_items"] = summary["n_slots"] - 1


@inline
def _strength(stage: FirstStageArrays, sums: np.void) -> float:
    return min(np.log2(1 + sums["own_weight"] / stage.usual_weight), 5.0)


@inline
def _link_weight(stage: FirstStageArrays, sums: np.void) -> float:
    fading = max(0.5 ** (sums["baskets_since"] / stage.half_life), OLDEST_WEIGHT)
    return _strength(stage, sums) * fading


@inline
def _add_links(tables: ItemTables, stage: FirstStageArrays, work: Workspace) -> None:
    starts, targets, values = stage.links
    summary = work.summary[0]
    squares = 1e-30
    for slot in range(1, summary["n_items"] + 1):
        squares += _link_weight(stage, work.sums[slot]) ** 2
    for slot in range(1, summary["n_items"] + 1):
        own = work.sums[slot]
        source = own["item"]
        if source >= len(starts) - 1:
            continue
        faded = np.float32(_link_weight(stage, own) / np.sqrt(squares))
        plain = np.float32(1 / np.sqrt(summary["n_items"]))
        last = np.float32((own["baskets_since"] == 0) / np.sqrt(summary["last_basket_size"]))
        lately = np.float32(np.sqrt(own["own_long_term"]) * plain)
        for cell in range(starts[source], starts[source + 1]):
            sums = _sums_of(work, targets[cell])
            value = values[cell]
            sums["links"] += value * faded
            sums["links_of_all"] += value * plain
            sums["links_of_last"] += value * last
            sums["links_lately"] += value * lately
            if value > sums["best_link"]:
                sums["best_link"] = value
                sums["link_source"] = source


@inline
def _add_walks(tables: ItemTables, query: Query, has_baskets: bool, work: Workspace) -> None:
    """Count what other users did around their latest events at this user's latest items."""
    n_items = work.summary[0]["n_items"]
    for slot in range(1, min(n_items, _WALKED_ITEMS) + 1):
        source = work.sums[slot]["item"]
        age = int(work.sums[slot]["baskets_since"])
        if age >= _WALKED_BASKETS or not _is_shared(tables, source):
            continue
        basket_size = 0
        for other in range(1, n_items + 1):
            basket_size += work.sums[other]["baskets_since"] == age
        item = tables.items[source]
        n_starts = min(item["events"], max(_STARTS[min(age, 2)] // basket_size, _FEWEST_STARTS))
        share = 1 / ((n_starts + 3) * np.sqrt(basket_size))
        row = item["latest"]
        for _ in range(n_starts):
            if tables.events[row]["user"] != query.user:
                _walk_from(tables, work, row, age, share, has_baskets)
            row = tables.events[row]["earlier_here"]


@inline
def _step(event: np.void, forwards: bool) -> int:
    return event["later"] if forwards else event["earlier"]


@inline
def _resemblance(tables: ItemTables, work: Workspace, start: np.void) -> tuple[float, float]:
    """How much of this history lies around another user's event, and how much just before it."""
    around = before = 0.0
    if work.summary[0]["n_items"] < 2:
        return around, before
    for forwards in (False, True):
        row = _step(start, forwards)
        for distance in range(1, _CONTEXT_EVENTS + 1):
            if row == NONE:
                break
            event = tables.events[row]
            sums = work.sums[work.slots[event["item"]]]
            if sums["own_count"] and event["item"] != start["item"]:
                weight = _is_shared(tables, event["item"]) / (1 + sums["baskets_since"] / 2)
                around += weight
                before += 0.0 if forwards else weight / distance
            row = _step(event, forwards)
    return around, before


@inline
def _walk_from(
    tables: ItemTables, work: Workspace, origin: int, age: int, share: float, has_baskets: bool
) -> None:
    """Add the events around one event, whose item this user had `age` baskets ago."""
    start = tables.events[origin]
    resemblance, resemblance_before = _resemblance(tables, work, start)
    fading = 0.7**age
    root_popularity = np.sqrt(tables.items[start["item"]]["events"])
    for forwards in (False, True):
        row = _step(start, forwards)
        time = start["time"]
        distance = 0  # In baskets.
        for _ in range(_WALK_EVENTS):
            if row == NONE:
                break
            event = tables.events[row]
            row = _step(event, forwards)
            distance += event["time"] != time
            time = event["time"]
            if distance > _WALK_BASKETS:
                break
            if event["weight"] <= 0 or not _is_shared(tables, event["item"]):
                continue
            sums = _sums_of(work, event["item"])
            weight = share / (1 + 0.4 * max(distance - 1, 0))
            if age == 0:
                _add_near_last(sums, distance, forwards, weight, resemblance_before)
            elif age == 1:
                sums["near_second"] += weight
                sums["next_but_one"] += share * (forwards and distance == 2)
            else:
                sums["near_older"] += weight * fading
                sums["after_older"] += weight * fading * forwards
            sums["near"] += weight * fading
            sums["near_cosine"] += weight * fading * root_popularity
            sums["near_in_context"] += weight * fading * resemblance
            if distance == 0 or not has_baskets:
                _note_source(sums, start)


@inline
def _note_source(sums: np.void, start: np.void) -> None:
    """Keep the source that has led here most often. One user's events alone are never told."""
    source = start["item"]
    if sums["run_source"] != source or sums["run_count"] == 0:
        sums["run_source"] = source
        sums["run_count"] = 0
        sums["run_user"] = start["user"]
    sums["run_count"] += 1
    if start["user"] != sums["run_user"]:
        sums["run_user"] = NONE
    has_two_users = sums["run_user"] == NONE
    if has_two_users and sums["run_count"] > sums["walk_count"] and source != sums["item"]:
        sums["walk_count"] = sums["run_count"]
        sums["walk_source"] = source


@inline
def _add_near_last(
    sums: np.void, distance: int, forwards: bool, weight: float, resemblance: float
) -> None:
    if distance == 0:
        sums["same_basket"] += weight
    elif distance == 1 and forwards:
        sums["next"] += weight
        sums["next_in_context"] += weight * resemblance
    elif distance == 1:
        sums["previous"] += weight
    elif forwards:
        sums["soon_after"] += weight
    else:
        sums["soon_before"] += weight


@inline
def _choose_candidates(
    tables: ItemTables,
    stage: FirstStageArrays,
    query: Query,
    leaders: np.ndarray,
    rules: FilterArrays,
    work: Workspace,
) -> None:
    """Give a `fused_rank` to the best eligible items of each source."""
    n_touched = work.summary[0]["n_slots"]
    rule = query.rule
    heat_now = heat_of_time(tables.totals[0]["updated"], query.time_unit)
    for source, count in enumerate((_N_BY_LINKS, _N_BY_SEQUENCE, _N_OWN, len(leaders))):
        items = work.heap_items[:count]
        scores = work.heap_scores[:count]
        for position in range(count):
            items[position] = NONE
            scores[position] = -np.inf
        if source == _TRENDING:
            for item in range(len(work.slots)):
                heat = np.float32(tables.heat[item] - heat_now)
                if heat > scores[0]:
                    offer(items, scores, item, heat, rule, rules)
            # A private item that is newer than the first stage has no other way into a list.
            for item in range(len(stage.item_vectors), len(work.slots)):
                if not _is_shared(tables, item):
                    offer(items, scores, item, _LEAST_HEAT, rule, rules)
        else:
            for slot in range(1, n_touched):
                sums = work.sums[slot]
                score = _source_score(sums, source)
                if score > 0 and score >= scores[0]:
                    offer(items, scores, sums["item"], score, rule, rules)
        sort_heap(items, scores)
        _fuse(work, items, _SOURCE_WEIGHTS[source])
    _fuse(work, leaders, 1.0)


@inline
def _source_score(sums: np.void, source: int) -> float:
    if source == _BY_LINKS:
        return sums["links"]
    if source == _BY_SEQUENCE:
        return sums["near"] + sums["next"] + sums["near_in_context"]
    return sums["own_last_baskets"] + sums["own_long_term"] + 0.3 * sums["own_count"]


@inline
def _fuse(work: Workspace, items: np.ndarray, weight: float) -> None:
    for rank in range(len(items)):
        if items[rank] != NONE:
            _sums_of(work, items[rank])["fused_rank"] += weight / (rank + 3)


@inline
def _centred_score(stage: FirstStageArrays, vector: np.ndarray, item: int) -> float:
    score = np.float32(0)
    for factor in range(len(vector)):
        score += vector[factor] * (stage.item_vectors[item, factor] - stage.mean_vector[factor])
    return score


@inline
def _set_taste(
    tables: ItemTables,
    stage: FirstStageArrays,
    vector: np.ndarray,
    work: Workspace,
    sums: np.void,
    candidate: np.void,
    out: np.void,
) -> None:
    item = sums["item"]
    out["links"] = sums["links"]
    out["links_of_all"] = sums["links_of_all"]
    out["links_of_last"] = sums["links_of_last"]
    out["links_lately"] = sums["links_lately"]
    out["best_link"] = sums["best_link"]
    out["fm"] = out["fm_of_last"] = np.nan
    candidate["first_score"] = _LINK_GAIN * np.log1p(sums["links"])
    candidate["is_cold"] = False
    if item >= len(stage.item_vectors):
        return
    score = _centred_score(stage, vector, item)
    if stage.is_learned[item]:
        out["fm"] = score
        candidate["first_score"] += score
        if work.summary[0]["last_basket_size"] == 1:
            last_item = work.sums[1]["item"]
            if last_item < len(stage.history_vectors):
                out["fm_of_last"] = _centred_score(stage, stage.history_vectors[last_item], item)
    elif not _is_shared(tables, item) and sums["own_count"] == 0:
        candidate["first_score"] = score + stage.cold_gain * np.log1p(sums["links"])
        candidate["is_cold"] = True


@inline
def _set_sequence(tables: ItemTables, work: Workspace, sums: np.void, out: np.void) -> None:
    out["next"] = sums["next"]
    out["previous"] = sums["previous"]
    out["soon_after"] = sums["soon_after"]
    out["soon_before"] = sums["soon_before"]
    out["same_basket"] = sums["same_basket"]
    out["next_but_one"] = sums["next_but_one"]
    out["near_second"] = sums["near_second"]
    out["after_older"] = sums["after_older"]
    out["near_older"] = sums["near_older"]
    out["near"] = sums["near"]
    out["next_in_context"] = sums["next_in_context"]
    out["near_in_context"] = sums["near_in_context"]

    root_popularity = np.sqrt(tables.items[sums["item"]]["events"] + 3)
    last_events = tables.items[work.sums[1]["item"]]["events"] if work.summary[0]["n_items"] else 0
    to_cosine = np.sqrt(last_events) / root_popularity
    near_last = sums["next"] + sums["previous"] + sums["same_basket"]
    near_last += sums["soon_after"] + sums["soon_before"]
    out["next_cosine"] = sums["next"] * to_cosine
    out["near_last_cosine"] = near_last * to_cosine
    out["near_cosine"] = sums["near_cosine"] / root_popularity


@inline
def _set_repeats(
    stage: FirstStageArrays, query: Query, work: Workspace, sums: np.void, out: np.void
) -> None:
    count = sums["own_count"]
    out["own_count"] = count
    out["own_share"] = count / (work.summary[0]["n_baskets"] + 1)
    out["own_purchases"] = sums["own_purchases"]
    out["own_strength"] = _strength(stage, sums)
    out["own_last_baskets"] = sums["own_last_baskets"]
    out["baskets_since"] = sums["baskets_since"] if count else np.nan
    out["own_short_term"] = out["own_long_term"] = out["time_since"] = out["overdue"] = np.nan
    if not query.time_unit:
        return
    out["own_short_term"] = sums["own_short_term"]
    out["own_long_term"] = sums["own_long_term"]
    if count:
        out["time_since"] = sums["time_since"]
    if count > 1:
        out["overdue"] = sums["time_since"] / (_interval(sums) + 0.01)


@inline
def _interval(sums: np.void) -> float:
    return (sums["time_since_first"] - sums["time_since"]) / max(sums["own_count"] - 1, 1)


@inline
def _user_share(tables: ItemTables, item: int) -> float:
    """In thousandths, like the other shares. Nothing is told of a private item's events."""
    users = tables.items[item]["users"] * _is_shared(tables, item)
    return 1000 * users / (tables.totals[0]["users"] + 1)


@inline
def _stay_rate(tables: ItemTables, item: int) -> float:
    counts = tables.items[item]
    return (counts["stays"] + 0.3) / (counts["events"] + 5) if _is_shared(tables, item) else np.nan


@inline
def _trend_share(tables: ItemTables, item: int, trend: int, idle_time: float) -> float:
    faded = tables.trends[item, trend] * np.exp(-idle_time / TREND_TIMES[trend])
    return 1000 * faded / (tables.total_trends[trend] + 1)


@inline
def _set_popularity(tables: ItemTables, query: Query, item: int, out: np.void) -> None:
    counts = tables.items[item]
    totals = tables.totals[0]
    out["user_share"] = _user_share(tables, item)
    out["stay_rate"] = _stay_rate(tables, item)
    out["repeat_rate"] = out["purchase_rate"] = np.nan
    out["trend_0"] = out["trend_1"] = out["trend_2"] = out["trend_3"] = np.nan
    out["newcomer_trend"] = np.nan
    out["rise"] = out["long_rise"] = out["idle_time"] = out["season"] = np.nan
    if not _is_shared(tables, item):
        return
    out["repeat_rate"] = (counts["events"] + 3) / (counts["users"] + 3)
    if totals["purchases"] < totals["events"]:
        usual_rate = totals["purchases"] / totals["events"]
        out["purchase_rate"] = (counts["purchases"] + 5 * usual_rate) / (counts["events"] + 5)
    if not query.time_unit:
        return

    idle_time = (totals["updated"] - counts["updated"]) / query.time_unit
    out["idle_time"] = idle_time
    out["trend_0"] = _trend_share(tables, item, 0, idle_time)
    out["trend_1"] = _trend_share(tables, item, 1, idle_time)
    out["trend_2"] = _trend_share(tables, item, 2, idle_time)
    out["trend_3"] = _trend_share(tables, item, 3, idle_time)
    out["newcomer_trend"] = _trend_share(tables, item, NEWCOMER_TREND, idle_time)
    one_event = 1000 / (tables.total_trends[2] + 1)  # It steadies the ratios of rare items.
    all_time = 1000 * counts["events"] / totals["events"]
    out["rise"] = (out["trend_1"] + one_event) / (out["trend_3"] + one_event)
    out["long_rise"] = (out["trend_2"] + one_event) / (all_time + one_event)

    # The coming fortnights have not yet happened this year.
    coming = (fortnight_of(query.time) + 1) % N_FORTNIGHTS
    following = (coming + 1) % N_FORTNIGHTS
    in_season = tables.total_seasons[coming] + tables.total_seasons[following]
    if in_season:
        own = tables.seasons[item, coming] + tables.seasons[item, following]
        out["season"] = 1000 * own / in_season


@inline
def _set_user(tables: ItemTables, query: Query, work: Workspace, out: np.void) -> None:
    summary = work.summary[0]
    out["n_baskets"] = summary["n_baskets"]
    out["n_items"] = summary["n_items"]
    out["novelty"] = (summary["n_items"] + 1) / (summary["n_events"] + 1)
    out["last_basket_size"] = summary["last_basket_size"]
    out["last_item_share"] = out["last_item_stay_rate"] = out["time_away"] = np.nan
    if summary["n_items"]:
        last = work.sums[1]
        out["last_item_share"] = _user_share(tables, last["item"])
        out["last_item_stay_rate"] = _stay_rate(tables, last["item"])
        if query.time_unit:
            out["time_away"] = last["time_since"]
