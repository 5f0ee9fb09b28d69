"""The simple recommenders that an item model has to beat.

They are meant to be strong. Each has a small grid of settings, which is searched for each question,
and each fills a short list with what is popular now.
"""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
from scipy.sparse import csr_array, diags_array

from factorloom._poi.models.baselines.ease_forms import form_for
from factorloom._recommend.query.sparse import from_lists, largest_products
from factorloom._runtime.messages import warn
from factorloom._search import Grid, GridPoint
from factorloom.evaluation._items.interactions import Interactions, QueryHistories

_DAY = 86_400
_TREND_DAYS = (0.25, 1, 3, 7, 14, 30, 90, 365)
_USUAL_TREND_DAYS = 7

# How many baskets it takes for an event in a history to count half. The last hardly fades it.
_HALF_LIVES = (0.5, 1, 3, 10, 30, 1000)

_COVISIT_NEIGHBOURS = 200
_BACKWARD_WEIGHT = 0.5

# EASE inverts a matrix with a side for each user or each item, whichever are fewer.
_MAX_EXACT_EASE_SIDE = 16_000
_APPROXIMATE_EASE_NEIGHBOURS = 200


class ItemBaseline(ABC):
    """Scores every item for a query, given the user's history."""

    defaults: ClassVar[GridPoint]
    grid: ClassVar[Grid]
    learning_settings: ClassVar[tuple[str, ...]] = ()  # Those that `learn` depends on.
    is_slow: ClassVar[bool] = False  # If so, its search does without a replay's updates.

    def __init__(self, threads: int | None = None) -> None:
        self.threads = threads
        self._learned_from: list[object] = []

    def fit(self, events: Interactions, settings: GridPoint) -> None:
        """Learn from events that are in order for each user, forgetting any earlier fit."""
        self.settings = settings
        self.overall = _percentiles(self.overall_scores(events))
        inputs = [events, *(settings[name] for name in self.learning_settings)]
        if inputs != self._learned_from:
            self.learn(events)
            self._learned_from = inputs

    def learn(self, events: Interactions) -> None:  # noqa: B027 - plain counts need no such step
        """Do the slow part of a fit. It is skipped if its events and settings have not changed."""

    def overall_scores(self, events: Interactions) -> np.ndarray:
        """The scores for a user with no history. By default, what is trending."""
        return _trend(events, self.settings["trend_days"])

    @abstractmethod
    def scores(self, histories: QueryHistories) -> np.ndarray:
        """Queries × items."""

    def _for_everyone(self, n_queries: int) -> np.ndarray:
        """The overall scores for each query, moved below zero."""
        return np.tile(self.overall - 1, (n_queries, 1))

    def _personal_first(self, personal: csr_array) -> np.ndarray:
        """Rank the items with a personal score first. The overall scores break ties."""
        scores = self._for_everyone(personal.shape[0])
        cells = personal.tocoo()
        scores[cells.row, cells.col] = cells.data * (1 + 1e-3 * self.overall[cells.col])
        return scores


class PopularItems(ItemBaseline):
    """The items that most users like, or with `count_repeats` those with most events."""

    defaults: ClassVar[GridPoint] = {"count_repeats": False}
    grid: ClassVar[Grid] = {"count_repeats": (False, True)}

    def overall_scores(self, events: Interactions) -> np.ndarray:
        if self.settings["count_repeats"]:
            return np.bincount(events.item[events.is_liked], minlength=events.n_items)
        return events.popularity

    def scores(self, histories: QueryHistories) -> np.ndarray:
        return self._for_everyone(histories.n_queries)


class TrendingItems(ItemBaseline):
    """The items that most users have liked lately. A like counts half after `trend_days`."""

    defaults: ClassVar[GridPoint] = {"trend_days": _USUAL_TREND_DAYS}
    grid: ClassVar[Grid] = {"trend_days": _TREND_DAYS}

    def scores(self, histories: QueryHistories) -> np.ndarray:
        return self._for_everyone(histories.n_queries)


class FrequentItems(ItemBaseline):
    """The user's own most frequent items, faded by `half_life`, and then what is trending."""

    defaults: ClassVar[GridPoint] = {"half_life": 10, "trend_days": _USUAL_TREND_DAYS}
    grid: ClassVar[Grid] = {"half_life": _HALF_LIVES, "trend_days": _TREND_DAYS}

    def scores(self, histories: QueryHistories) -> np.ndarray:
        return self._personal_first(histories.faded_counts(self.settings["half_life"]))


class CovisitedItems(ItemBaseline):
    """The items that people take with the user's own: in one basket, or within `window` baskets.

    A count is divided by the listed item's popularity to the power `damping`, and by the square
    root of the other's. So 0.5 gives the cosine. The history is faded by `half_life`.
    """

    defaults: ClassVar[GridPoint] = {
        "half_life": 10,
        "damping": 0.5,
        "window": 3,
        "trend_days": _USUAL_TREND_DAYS,
    }
    grid: ClassVar[Grid] = {
        "half_life": _HALF_LIVES,
        "damping": (0, 0.25, 0.5, 0.75),
        "window": (0, 1, 3, 10, 30),
        "trend_days": _TREND_DAYS,
    }
    learning_settings = ("damping", "window")

    def learn(self, events: Interactions) -> None:
        settings = self.settings
        baskets, basket_user = _basket_matrix(events.take(events.is_liked))
        nearby = _nearby_baskets(basket_user, settings["window"]) @ baskets

        counts = np.maximum(baskets.sum(axis=0), 1)
        sources = (diags_array(counts**-0.5) @ baskets.T).tocsr()
        targets = (nearby + baskets) @ diags_array(counts ** -float(settings["damping"]))
        items = np.arange(events.n_items)
        neighbours = largest_products(sources, items, targets.tocsr(), _COVISIT_NEIGHBOURS)

        # An item is its own neighbour as far as people take it again in a nearby basket.
        repeats = (baskets * nearby).sum(axis=0) * counts ** (-0.5 - settings["damping"])
        self._links = from_lists(neighbours, events.n_items) + diags_array(repeats)

    def scores(self, histories: QueryHistories) -> np.ndarray:
        return self._personal_first(histories.faded_likes(self.settings["half_life"]) @ self._links)


class EaseItems(ItemBaseline):
    """EASE (Steck 2019) with the penalty `l2`, applied to a history faded by `half_life`."""

    defaults: ClassVar[GridPoint] = {"l2": 300, "half_life": 10, "trend_days": _USUAL_TREND_DAYS}
    grid: ClassVar[Grid] = {
        "l2": (10, 30, 100, 300, 1000, 3000, 10_000),
        "half_life": _HALF_LIVES,
        "trend_days": _TREND_DAYS,
    }
    learning_settings = ("l2",)
    is_slow = True

    def learn(self, events: Interactions) -> None:
        l2 = self.settings["l2"]
        likes = events.latest_likes
        _, user = np.unique(likes.user, return_inverse=True)
        self._items, item = np.unique(likes.item, return_inverse=True)
        cells = (user.astype(np.int32), item.astype(np.int32))
        matrix = csr_array((np.ones(len(likes), np.float32), cells))
        if min(matrix.shape) > _MAX_EXACT_EASE_SIDE:
            warn(f"with over {_MAX_EXACT_EASE_SIDE:,} users and items, ease is approximate")
        self._form = form_for(
            matrix,
            l2=l2,
            dense_limit=_MAX_EXACT_EASE_SIDE,
            neighbours=_APPROXIMATE_EASE_NEIGHBOURS,
            threads=self.threads,
        )

    def scores(self, histories: QueryHistories) -> np.ndarray:
        likes = histories.faded_likes(self.settings["half_life"])[:, self._items]
        with_history = np.flatnonzero(np.diff(likes.indptr))
        scores = self._for_everyone(histories.n_queries)
        if len(with_history):
            personal = self._form.newcomer_scores(likes[with_history])
            scores[np.ix_(with_history, self._items)] = personal
        return scores


BASELINES: dict[str, type[ItemBaseline]] = {
    "popular": PopularItems,
    "trending": TrendingItems,
    "frequent": FrequentItems,
    "covisit": CovisitedItems,
    "ease": EaseItems,
}


def _trend(events: Interactions, half_life_days: float) -> np.ndarray:
    """The users who like each item, with each faded by its age. Without a calendar, none fades."""
    likes = events.latest_likes
    times = likes.sortable_times()
    if not events.has_calendar or not np.isfinite(times).any():
        return events.popularity
    ages = (times.max() - times) / _DAY
    faded = np.bincount(likes.item, 0.5 ** (ages / half_life_days), minlength=events.n_items)
    return faded + 1e-9 * events.popularity


def _percentiles(scores: np.ndarray) -> np.ndarray:
    """Each score's rank, scaled to run from 0 to just under 1."""
    distinct, rank = np.unique(scores, return_inverse=True)
    return (rank / len(distinct)).astype(np.float32)


def _basket_matrix(events: Interactions) -> tuple[csr_array, np.ndarray]:
    """Return the baskets × items matrix of ones and zeros, and each basket's user."""
    times = events.sortable_times()
    starts_basket = np.ones(len(events), bool)
    starts_basket[1:] = (events.user[1:] != events.user[:-1]) | (times[1:] != times[:-1])
    basket_user = events.user[starts_basket]
    cells = (np.cumsum(starts_basket) - 1, events.item)
    matrix = csr_array(
        (np.ones(len(events), np.float32), cells), (len(basket_user), events.n_items)
    )
    return matrix.sign(), basket_user


def _nearby_baskets(basket_user: np.ndarray, window: int) -> csr_array:
    """Baskets × baskets: 1 / distance for one user's later baskets, and less for earlier ones."""
    size = len(basket_user)
    later = csr_array((size, size), dtype=np.float32)
    for distance in range(1, min(window, size - 1) + 1):
        is_same_user = basket_user[distance:] == basket_user[:-distance]
        later = later + diags_array(is_same_user / distance, offsets=distance, format="csr")
    return later + _BACKWARD_WEIGHT * later.T
