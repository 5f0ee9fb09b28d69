"""The events that a fit holds out, to choose its settings and to train its second stage.

The hold-out is of the same kind as the use:

- With a calendar, it is everything after one cut in time. Otherwise tomorrow's best sellers would
  leak into today.
- With times that are only positions, it is all the events of some users.
- With no times, it is some of each user's items.

Where items have features, all the events of some items are held out too, to stand for new items.
"""

from dataclasses import dataclass, replace

import numpy as np

from factorloom._items.baskets import basket_starts, first_likes
from factorloom._items.data.dataset import ItemData
from factorloom._items.data.events import EventLog
from factorloom._items.model import ItemModel
from factorloom._items.privacy import shared_data
from factorloom._items.queries import events_in_rows
from factorloom._metrics import ranking
from factorloom._recommend.holdouts import after_global_cut, random_items_of_each_user
from factorloom._recommend.query.ranking import Eligible

WANTED_BASKETS = 45_000  # The second stage learns from about this many, if the log allows.
_LEAST_SHARE = 0.02
_MOST_SHARE_BY_TIME = 0.4  # A long period shows the second stage more than one fashion.
_MOST_SHARE_BY_USER = 0.25
_UNTIMED_SHARE = 0.15
_COLD_SHARE = 0.1
_MOST_QUERIES = 2500
_FEWEST_QUERIES = 50
_MOST_RECENT = 200  # The held-out events that come with a query.
_HORIZON = 30  # The most new items that answer a query, unless one basket has more.
_K = 10


@dataclass(frozen=True, eq=False)
class Answers:
    """Queries, and the items that each one's user went on to like."""

    asked: EventLog  # One event for each query, which gives its user and its context.
    true_query: np.ndarray
    true_item: np.ndarray
    allowed: np.ndarray
    recent: np.ndarray | None = None  # As in `ItemQueries`.

    def __len__(self) -> int:
        return len(self.asked)

    def ndcg(self, model: ItemModel, threads: int | None) -> float:
        """Return the mean NDCG@10 of the model's lists of new items."""
        queries = model.queries(self.asked.user, model.context_vectors(self.asked))
        if self.recent is not None:
            queries = replace(queries, recent=self.recent)
        lists = model.top(queries, _K, Eligible(model.counts, self.allowed), threads).items
        hits = ranking.find_hits(lists, self.true_query, self.true_item)
        n_true = np.bincount(self.true_query, minlength=len(self))
        return float(ranking.ndcg(hits, n_true, _K).mean())


@dataclass(frozen=True, eq=False)
class HoldOut:
    """The answers are None where there are too few to tell anything by."""

    train: ItemData  # With no private item's events.
    is_held: np.ndarray  # For each event of the whole log. The cold items' events are not marked.
    warm: Answers | None
    cold: Answers | None  # Only the held-out items are ranked for these.


def hold_out(data: ItemData, seed: int) -> HoldOut:
    log = data.log
    random = np.random.default_rng([seed, 1])  # Simulated data may have used the plain seed.
    has_features = np.diff(data.items.features.indptr) > 0
    is_cold = (random.random(len(data.items)) < _COLD_SHARE) & (log.popularity > 0) & has_features
    at_cold_item = is_cold[log.item]
    is_held = _held_events(log, random)
    train = log.take(np.flatnonzero(~is_held & ~at_cold_item))

    is_liked = log.weight > 0
    if log.time is None:
        is_usable = is_liked & (np.diff(train.likes.starts) > 0)[log.user]
        warm = _answers_by_user(log, is_held & ~at_cold_item & is_usable, ~is_cold)
        cold = _answers_by_user(log, at_cold_item & is_usable, is_cold)
    else:
        warm = _answers_by_basket(log, is_held, ~is_cold, random)
        # Many users come only after the cut, so their other held-out events are their history.
        has_history = np.bincount(log.user, is_liked & ~at_cold_item, log.shape[0]) > 0
        cold = _answers_by_user(log, at_cold_item & is_liked & has_history[log.user], is_cold)
        if cold:
            later = log.take(np.flatnonzero(is_held & ~at_cold_item))
            cold = replace(cold, recent=_latest_events(later, cold.asked.user))
    return HoldOut(shared_data(replace(data, log=train)), is_held, warm, cold)


def _held_events(log: EventLog, random: np.random.Generator) -> np.ndarray:
    if log.time is None:
        seed = int(random.integers(2**32))
        return random_items_of_each_user(log.user, log.item, seed, _UNTIMED_SHARE)
    n_baskets = len(basket_starts(log)) - 1
    if log.has_calendar:
        share = np.clip(WANTED_BASKETS / n_baskets, _LEAST_SHARE, _MOST_SHARE_BY_TIME)
        return after_global_cut(log.time, share)
    n_with_history = max(n_baskets - log.shape[0], 1)
    share = np.clip(WANTED_BASKETS / n_with_history, _LEAST_SHARE, _MOST_SHARE_BY_USER)
    return (random.random(log.shape[0]) < share)[log.user]


def _answers_by_user(log: EventLog, is_answer: np.ndarray, allowed: np.ndarray) -> Answers | None:
    """Make a query of each user's answers or, if there is a context, of each answer."""
    rows = np.flatnonzero(is_answer)
    keys = log.user[rows] if log.context is None else rows
    chosen_keys = np.sort(np.random.default_rng(0).permutation(np.unique(keys))[:_MOST_QUERIES])
    if len(chosen_keys) < _FEWEST_QUERIES:
        return None
    is_chosen = np.isin(keys, chosen_keys)
    rows = rows[is_chosen]
    _, first_rows, query = np.unique(keys[is_chosen], return_index=True, return_inverse=True)
    true_query, true_item = np.unique(np.stack([query, log.item[rows]]), axis=1)
    return Answers(log.take(rows[first_rows]), true_query, true_item, allowed)


def _latest_events(log: EventLog, users: np.ndarray) -> np.ndarray:
    """Return each user's latest events, in the form of `ItemQueries.recent`."""
    stops = np.searchsorted(log.user, users, "right")
    starts = np.maximum(np.searchsorted(log.user, users), stops - _MOST_RECENT)
    recent = np.empty(len(users), object)
    for query, (start, stop) in enumerate(zip(starts, stops, strict=True)):
        recent[query] = events_in_rows(log, np.arange(start, stop))
    return recent


def _answers_by_basket(
    log: EventLog, is_held: np.ndarray, allowed: np.ndarray, random: np.random.Generator
) -> Answers | None:
    """Make a query of each held-out basket that has a history, and items new to its user.

    The answers are those items and the next few new ones, since the first stage's job is taste.
    """
    starts = basket_starts(log)
    basket_of_row = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    user_start = np.searchsorted(log.user, log.user[starts[:-1]])
    has_history = starts[:-1] > user_start
    is_answer = is_held & first_likes(log) & allowed[log.item] & has_history[basket_of_row]
    baskets = np.sort(random.permutation(np.unique(basket_of_row[is_answer]))[:_MOST_QUERIES])
    if len(baskets) < _FEWEST_QUERIES:
        return None

    answer_rows = np.flatnonzero(is_answer)
    user_stop = np.searchsorted(log.user, log.user[starts[baskets]], "right")
    recent = np.empty(len(baskets), object)
    answers = []
    for query, basket in enumerate(baskets.tolist()):
        start = starts[basket]
        rows = np.arange(max(user_start[basket], start - _MOST_RECENT), start)
        recent[query] = events_in_rows(log, rows[is_held[rows]])
        bounds = start, starts[basket + 1], user_stop[query]
        first, basket_end, user_end = np.searchsorted(answer_rows, bounds)
        answers.append(answer_rows[first : min(max(basket_end, first + _HORIZON), user_end)])
    true_query = np.repeat(np.arange(len(baskets)), [len(rows) for rows in answers])
    true_item = log.item[np.concatenate(answers)]
    return Answers(log.take(starts[baskets]), true_query, true_item, allowed, recent)
