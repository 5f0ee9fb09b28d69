"""What a place model must do. `Recommender` handles ids, filters, fallbacks and files for it."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_array

from factorloom._poi.data.queries import Queries
from factorloom._poi.data.visits import Visits
from factorloom._poi.live.state import LiveState, Situation
from factorloom._poi.params import checked_settings
from factorloom._recommend.query.model import RankingModel
from factorloom._recommend.query.ranking import Ranking
from factorloom._search import Grid
from factorloom._storage import Contents

_MAX_COMPARED = 20  # A newcomer's reason is sought among so many of their places.


@dataclass(frozen=True)
class FitContext:
    """How a fit is run."""

    split: str = "random"  # The kind of any inner hold-out, which should match the model's use.
    seed: int = 0
    threads: int | None = None
    # Replaces the tensor engine's `Problem` in TenMF's final fit. Spark distributes the fit so.
    problem: Callable[..., Any] | None = None
    min_visitors: int = 1  # A place needs so many visitors to be listed to other people.
    # False if only `top` and `score` will be called. The ranker then skips its next-visit head.
    next_visits: bool = True


@dataclass(frozen=True)
class ModelParams:
    """The base of a model's settings: one field for each, with its default.

    A setting's help text and valid range are in `_poi.params.ModelSettings`, under the same name.
    """


class Model(RankingModel[Queries, Visits]):
    """A way to score places.

    A new model sets `params` to its default settings, and implements `learn` and `score`. The
    training check-ins are saved with every model, so it needs `state` and `restore` only for what
    is slow or random to learn.

    `score` and `top` know the fit's users and places, and the time of day. A model that also uses
    the date, the position or the latest check-ins says so in `follows`, and implements `top_next`.
    It reads all check-ins so far from `live`, and updates any counts of its own in `observe`.
    """

    # On the class, the default settings. On an instance, those in force.
    params: ModelParams = ModelParams()
    # The fields of `params` that a user may set. They are all of them, unless a class lists fewer.
    setting_names: ClassVar[tuple[str, ...]] = ()
    # The default of each of `setting_names`. It is filled in from `params`.
    defaults: ClassVar[dict[str, Any]] = {}
    # The values worth trying, for the settings worth tuning.
    grid: ClassVar[Grid] = {}

    uses_friends: ClassVar[bool] = False
    gives_log_odds: ClassVar[bool] = False  # If not, a boost multiplies the score itself.
    # True if every array in `state` that has a row for each user or place is named `users` or
    # `places`. A user can then be forgotten by dropping rows, with no new fit.
    drops_rows: ClassVar[bool] = False
    # True if it uses inner hold-outs of its own, so that a comparison need not tune it.
    tunes_itself: ClassVar[bool] = False

    visits: Visits  # The training check-ins.

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "params" in vars(cls) and "setting_names" not in vars(cls):
            cls.setting_names = tuple(field.name for field in fields(cls.params))
        cls.defaults = {name: getattr(cls.params, name) for name in cls.setting_names}

    def __init__(self, **given: Any) -> None:
        self.given = checked_settings(given, self.defaults)
        self.params = replace(self.params, **self.given)

    @property
    def settings(self) -> dict[str, Any]:
        """The settings in force by name, for files and reports."""
        return {name: getattr(self.params, name) for name in self.setting_names}

    @settings.setter
    def settings(self, values: Mapping[str, Any]) -> None:
        self.params = replace(self.params, **values)

    # Fitting.

    def fit(self, visits: Visits, run: FitContext) -> Self:
        self.visits = visits
        vars(self).pop("live", None)  # Drop the cached counts of any earlier fit.
        self.learn(run)
        return self

    @abstractmethod
    def learn(self, run: FitContext) -> None:
        """Learn from `self.visits`."""

    @property
    def counts(self) -> csr_array:
        return self.visits.counts

    # Following the latest check-ins.

    @cached_property
    def live(self) -> LiveState:
        """The check-ins, users and places as they now stand. Every update adds to them."""
        return LiveState(self.visits)

    def observe(self, checkins: np.ndarray) -> None:
        """Learn from records that `live` has just taken in.

        After loading, this is called again with all the check-ins since the fit.
        """

    def follows(self, queries: Queries, returns: bool) -> np.ndarray:
        """Return a mask of the queries that `top_next` should answer, in place of `top`.

        `returns` is true if places that the user has visited may be listed.
        """
        return np.zeros(len(queries), bool)

    def top_next(self, situation: Situation, k: int, allowed: np.ndarray) -> Ranking:
        """Rank the places for one user's next visit. `allowed` is a mask over `live.places`."""
        raise NotImplementedError

    def reasons_next(self, situation: Situation, places: np.ndarray) -> list[str] | None:
        """Say why `top_next` listed each place, or return None if the model cannot."""
        return None

    def restricted(
        self, live: LiveState, users: np.ndarray, places: np.ndarray, run: FitContext
    ) -> Self:
        """Return a model for `live`, which keeps only the users and places in these masks."""
        model = type(self)(**self.given)
        model.params = self.params
        model.visits = live.visits
        model.live = live
        if not self.drops_rows:
            model.learn(run)
            return model

        state = self.state()
        kept_rows = {"users": users, "places": places}
        for path, array in state.arrays.items():
            name = path.rpartition("/")[2]
            if name in kept_rows:
                state.arrays[path] = array[kept_rows[name]]
        model.restore(state)
        return model

    # Saving and describing.

    def state(self) -> Contents:
        """Return what was learned, apart from the settings and the check-ins."""
        return Contents()

    def restore(self, state: Contents) -> None:
        """Load a saved `state`, once `params` and `visits` are set. By default, learn again."""
        self.learn(FitContext())

    def facts(self) -> dict[str, Any]:
        """Return what `describe` says about the fit. It must be the same after loading."""
        return {}

    def timings(self) -> dict[str, float]:
        """Return times measured during the fit. They are never saved."""
        return {}

    def reasons_for_newcomer(
        self, history: Visits, query: Queries, places: np.ndarray
    ) -> list[str]:
        """Say why each place suits a new user. By default, name the visited place most like it."""
        visited = np.unique(history.place)[:_MAX_COMPARED]
        similarities = [self.similarity(place)[places] for place in visited]
        closest = visited[np.argmax(similarities, axis=0)]
        return [f"most like {history.place_label(place)}, where you have been" for place in closest]
