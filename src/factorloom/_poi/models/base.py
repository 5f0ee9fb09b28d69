"""The contract of a place model. Ids, filters, fallbacks and files are the job of `Recommender`, above it."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_array

from factorloom._poi.data.queries import Queries
from factorloom._poi.data.visits import Visits
from factorloom._poi.params import checked_settings
from factorloom._query.model import RankingModel
from factorloom._storage import Contents

_MOST_COMPARED = 20


@dataclass(frozen=True)
class FitContext:
    """How a fit is run."""

    split: str = "random"  # The use to tune for, and so the kind of any inner hold-out.
    seed: int = 0
    threads: int | None = None
    problem: Callable[..., Any] | None = None  # Stands in for the tensor engine's `Problem` in TenMF's final fit.


class Model(RankingModel[Queries, Visits]):
    """A way to score places. A new model gives `defaults`, `learn` and `score`, and `state` and `restore` if it can.

    The training check-ins are saved with every model, so whatever is quickly derived from them needs no state.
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

    @property
    def counts(self) -> csr_array:
        return self.visits.counts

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

    def reasons_for_newcomer(self, history: Visits, query: Queries, places: np.ndarray) -> list[str]:
        """Why each place suits a new user's one query. By default, the visited place that is most like it."""
        visited = np.unique(history.place)[:_MOST_COMPARED]
        closest = visited[np.argmax([self.similarity(place)[places] for place in visited], axis=0)]
        return [f"most like {history.place_label(place)}, where they have been" for place in closest]
