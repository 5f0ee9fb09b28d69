"""The contract of a place model. Ids, filters, fallbacks and files are the job of `Recommender`, above it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from factorloom._poi.data.checkins import Visits
from factorloom._poi.data.queries import Queries
from factorloom._poi.models import neighbours
from factorloom._poi.params import checked_settings
from factorloom._query.ranking import Eligible, Ranking
from factorloom._query.topk import top_of_scores
from factorloom._runtime.threads import Workers
from factorloom._storage import Contents

BLOCK_SCORES = 1 << 21  # The most scores that one thread holds, 8 MB; or one query's, if there are more places.
_MOST_COMPARED = 20


@dataclass(frozen=True)
class FitContext:
    """How a fit is run."""

    split: str = "random"  # The use to tune for, and so the kind of any inner hold-out.
    seed: int = 0
    threads: int | None = None
    problem: Callable[..., Any] | None = None  # Stands in for the tensor engine's `Problem` in TenMF's final fit.


class Model(ABC):
    """A way to score places. A new model gives `defaults`, `learn` and `score`, and `state` and `restore` if it can.

    The training check-ins are saved with every model, so whatever is quickly derived from them needs no state.
    Some users and places may have no check-in. Once fitted, a model is queried from several threads at once.
    """

    defaults: ClassVar[dict[str, Any]] = {}  # Every setting that the model has.
    grid: ClassVar[dict[str, tuple[Any, ...]]] = {}  # The values worth trying, for the settings worth tuning.
    uses_friends: ClassVar[bool] = False
    tunes_itself: ClassVar[bool] = False  # It trains on inner hold-outs of its own, so a comparison adds no search.

    visits: Visits  # The training check-ins.

    def __init__(self, **given: Any) -> None:
        self.given = checked_settings(given, self.defaults)
        self.settings = self.defaults | self.given  # A model that chooses its settings writes them here.

    def fit(self, visits: Visits, run: FitContext) -> Self:
        self.visits = visits
        self.learn(run)
        return self

    @abstractmethod
    def learn(self, run: FitContext) -> None:
        """Learn from `self.visits`."""

    @abstractmethod
    def score(self, queries: Queries) -> np.ndarray:
        """Queries × places, higher being better. A place that scores -inf is never listed."""

    def state(self) -> Contents:
        """What was learnt, besides `settings` and `visits`."""
        return Contents()

    def restore(self, state: Contents) -> None:
        """Take up a saved `state`, with `settings` and `visits` in place. A model with no state learns again."""
        self.learn(FitContext())

    def facts(self) -> dict[str, Any]:
        """What `describe` says of the fit. It must survive saving."""
        return {}

    def timings(self) -> dict[str, float]:
        """Times measured in the fit. They are never saved."""
        return {}

    def top(self, queries: Queries, k: int, eligible: Eligible, threads: int | None = None) -> Ranking:
        """The best k eligible places for each query. Override it to answer without scoring every place."""
        ranking = Ranking.empty(len(queries), k)
        step = max(1, BLOCK_SCORES // self.visits.n_places)

        def answer(start: int) -> None:
            block = queries[start : start + step]
            ranking.put(slice(start, start + step), top_of_scores(self.score(block), block.user, k, eligible))

        with Workers(threads) as workers:
            workers.map(answer, range(0, len(queries), step))
        return ranking

    def top_for_newcomer(self, history: Visits, queries: Queries, k: int, allowed: np.ndarray) -> Ranking:
        """As `top`, for a user who was not in training: user 0 of `history`, whose place codes are the model's.

        By default, the lists of the most similar known users are merged.
        """
        return neighbours.borrowed_lists(self, history, queries, k, allowed)

    def similarity(self, place: int) -> np.ndarray:
        """How like this place each place is. By default, the cosine between their sets of visitors."""
        return neighbours.shared_visitors(self.visits, place)

    def reasons(self, queries: Queries, places: np.ndarray) -> list[str] | None:
        """Why `places[i]` suits `queries[i]`, from the model's own terms; None if the model cannot say."""
        return None

    def reasons_for_newcomer(self, history: Visits, query: Queries, places: np.ndarray) -> list[str]:
        """Why each place suits a new user's one query. By default, the visited place that is most like it."""
        visited = np.unique(history.place)[:_MOST_COMPARED]
        closest = visited[np.argmax([self.similarity(place)[places] for place in visited], axis=0)]
        return [f"most like {history.place_label(place)}, where they have been" for place in closest]
