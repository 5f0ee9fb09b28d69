"""The contract of a place model. Ids, filters, fallbacks and files are the job of `Recommender`, above it."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_array

from factorloom._poi.data.queries import Queries
from factorloom._poi.data.visits import Visits
from factorloom._poi.live.state import Live, Situation
from factorloom._poi.params import checked_settings
from factorloom._recommend.query.model import RankingModel
from factorloom._recommend.query.ranking import Ranking
from factorloom._storage import Contents

_MOST_COMPARED = 20


@dataclass(frozen=True)
class FitContext:
    """How a fit is run."""

    split: str = "random"  # The use to tune for, and so the kind of any inner hold-out.
    seed: int = 0
    threads: int | None = None
    problem: Callable[..., Any] | None = (
        None  # Stands in for the tensor engine's `Problem` in TenMF's final fit.
    )
    min_visitors: int = 1  # The fewest that a place will need, to be listed to others.
    next_visits: bool = (
        True  # False if only `top` and `score` will be asked, which saves the ranker a head.
    )


class Model(RankingModel[Queries, Visits]):
    """A way to score places. A new model gives `defaults`, `learn` and `score`, and `state` and `restore` if it can.

    The training check-ins are saved with every model, so whatever is quickly derived from them needs no state.

    `score` and `top` know only the fit: its users and places, at a time of day. Updates still bound their lists.
    A model that uses the date, the position or the latest check-ins says so in `follows`, and gives `top_next`.
    It reads every check-in so far from `live`; one that keeps counts of its own adds to them in `observe`.
    """

    defaults: ClassVar[dict[str, Any]] = {}  # Every setting that the model has.
    grid: ClassVar[
        dict[str, tuple[Any, ...]]
    ] = {}  # The values worth trying, for the settings worth tuning.
    uses_friends: ClassVar[bool] = False
    drops_rows: ClassVar[bool] = (
        False  # Its state's arrays by user and by place are all named `users` and `places`.
    )
    tunes_itself: ClassVar[bool] = (
        False  # It trains on inner hold-outs of its own, so a comparison adds no search.
    )

    visits: Visits  # The training check-ins.

    def __init__(self, **given: Any) -> None:
        self.given = checked_settings(given, self.defaults)
        self.settings = (
            self.defaults | self.given
        )  # A model that chooses its settings writes them here.

    def fit(self, visits: Visits, run: FitContext) -> Self:
        self.visits = visits
        vars(self).pop("live", None)
        self.learn(run)
        return self

    @abstractmethod
    def learn(self, run: FitContext) -> None:
        """Learn from `self.visits`."""

    @property
    def counts(self) -> csr_array:
        return self.visits.counts

    @cached_property
    def live(self) -> Live:
        """The check-ins, users and places as they now stand, with counts that every update keeps current."""
        return Live(self.visits)

    def observe(self, checkins: np.ndarray) -> None:
        """Be told of CHECKIN records that `live` has taken in. After loading, it is told again of all since the fit."""

    def follows(self, queries: Queries, returns: bool) -> np.ndarray:
        """Which queries `top_next` answers. `returns` is true if visited places are to be listed too."""
        return np.zeros(len(queries), bool)

    def top_next(self, situation: Situation, k: int, allowed: np.ndarray) -> Ranking:
        """One list. `allowed` has a bool for each of `live.places`, with visits and privacy already reckoned in."""
        raise NotImplementedError

    def reasons_next(self, situation: Situation, places: np.ndarray) -> list[str] | None:
        """Why `top_next` listed each place; None if the model cannot say."""
        return None

    def restricted(
        self, live: Live, users: np.ndarray, places: np.ndarray, run: FitContext
    ) -> Self:
        """The model for `live`, which has lost some check-ins, and the users and places that these masks leave out.

        With `drops_rows`, the arrays of `state` lose those rows. Otherwise the model learns again.
        """
        model, state = type(self)(**self.given), self.state()
        model.settings, model.visits, model.live = dict(self.settings), live.visits, live
        kept = {
            name: {"users": users, "places": places}.get(name.rpartition("/")[2])
            for name in state.arrays
        }
        if self.drops_rows:
            state.arrays |= {
                name: state.arrays[name][rows] for name, rows in kept.items() if rows is not None
            }
            model.restore(state)
        else:
            model.learn(run)
        return model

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

    def reasons_for_newcomer(
        self, history: Visits, query: Queries, places: np.ndarray
    ) -> list[str]:
        """Why each place suits a new user's one query. By default, the visited place that is most like it."""
        visited = np.unique(history.place)[:_MOST_COMPARED]
        closest = visited[np.argmax([self.similarity(place)[places] for place in visited], axis=0)]
        return [f"most like {history.place_label(place)}, where you have been" for place in closest]
