"""The public face of every place model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import polars as pl

from factorloom._poi import arguments, registry
from factorloom._poi.data.checkins import Checkins
from factorloom._poi.data.lookup import UNKNOWN, Lookup
from factorloom._poi.data.queries import ANY_DAY, Queries
from factorloom._poi.data.splits import split_kind
from factorloom._poi.data.storage import visits_from_contents, visits_to_contents
from factorloom._poi.models.base import FitContext, Model
from factorloom._poi.request import Request
from factorloom._runtime.files import PathLike
from factorloom._runtime.forks import fork_safe
from factorloom._runtime.messages import notice
from factorloom._runtime.threads import thread_count
from factorloom._storage import Contents, write_model
from factorloom._tables import ReadOptions, text_of
from factorloom.errors import InputError


class Recommender:
    """Recommends places for a user and a time, with any named model.

    Args:
        model: A name such as `ranker`, `tenmf`, `ease` or `popular`.
        split: The use to tune for: `future` or `random`. By default `future`, or `random` without dates.
        random_state: The seed.
        threads: By default, every core.
        **settings: The model's own, such as `n_factors`, `epochs` or `l2`.
    """

    _name: str
    _split: str | None
    _seed: int
    _threads: int | None
    _model: Model

    def __init__(
        self,
        model: str = registry.DEFAULT_MODEL,
        *,
        split: str | None = None,
        random_state: int = 0,
        threads: int | None = None,
        **settings: Any,
    ) -> None:
        if not isinstance(random_state, Integral) or random_state < 0:
            raise InputError(f"random_state must be a whole number, 0 or more, not {random_state!r}")
        thread_count(threads)
        self._name, self._split, self._seed, self._threads = model, split, int(random_state), threads
        self._model = registry.model_class(model)(**settings)
        self._lookup: Lookup | None = None

    def __repr__(self) -> str:
        settings = "".join(f", {name}={value!r}" for name, value in self._model.given.items())
        return f"{type(self).__name__}({self._name!r}{settings})"

    @fork_safe
    def fit(self, checkins: Checkins) -> Self:
        """Learn from check-ins, forgetting any earlier fit."""
        return self._fit(checkins)

    def _fit(self, checkins: Checkins, problem: Callable[..., Any] | None = None) -> Self:
        if not isinstance(checkins, Checkins):
            raise InputError("fit takes Checkins; make them with read_checkins or Checkins.from_frame")
        visits = checkins._visits
        run = FitContext(split_kind(visits, self._split), self._seed, self._threads)
        if len(visits.friends) and not self._model.uses_friends:
            notice(f"{self._name} makes no use of friends.")
        return self._adopt(type(self._model)(**self._model.given).fit(visits, replace(run, problem=problem)), run)

    def _adopt(self, model: Model, run: FitContext) -> Self:
        """Become the face of a fitted model."""
        self._model, self._run, self._lookup = model, run, Lookup(model.visits)
        return self

    @fork_safe
    def recommend(
        self,
        user: Any = None,
        hour: Any = None,
        k: int = 10,
        *,
        at: Any = None,
        weekday: Any = None,
        history: Any = None,
        near: Sequence[float] | None = None,
        within_km: float | None = None,
        allow: Any = None,
        exclude: Any = None,
        include_visited: bool = False,
        explain: bool = False,
    ) -> pl.DataFrame:
        """The best k places for one user, as a table that starts `user, hour, rank, place, score`.

        A user that the model has not seen gets the places popular at that hour, with `fallback` true.

        Args:
            user: The user's id.
            hour: The local hour, or a time of day such as `19:30`.
            k: The list is shorter only if fewer places are eligible.
            at: A date and time, in place of `hour`. One with a zone is made local as the check-ins were.
            weekday: The day that goes with `hour`, for models that tell the days apart.
            history: The places of a new user, with no refit; `user` is then only a label.
            near: A latitude and longitude; only places within `within_km` of it are listed.
            within_km: The radius around `near`.
            allow: List only these places. Like `exclude` and `history`, it is a list of ids, or a table or `Path`
                with a `place` column.
            exclude: Never list these places.
            include_visited: Also list places that the user has been to.
            explain: Add a `reason` column.
        """
        request = self._request(k, near, within_km, allow, exclude, include_visited, explain)
        lookup, label = request.lookup, pl.Series([text_of(user)], dtype=pl.String)
        if label[0] is None and history is None:
            raise InputError("give a user, or the history of a new one")
        code = lookup.user_codes(label if history is None else [None])
        if history is None:
            when = arguments.local_time(lookup, code, request.scope.here, hour, at, weekday)
            return request.for_users(label, Queries.of(code, *when))
        visits = arguments.newcomer(lookup, history)
        here = int(visits.place[0]) if request.scope.here is None and len(visits) else request.scope.here
        when = arguments.local_time(lookup, code, here, hour, at, weekday)
        if not len(visits):
            return request.for_users(label, Queries.of(code, *when))
        return request.for_newcomer(label, visits, Queries.of(0, *when))

    @fork_safe
    def recommend_batch(
        self,
        queries: Any,
        k: int = 10,
        *,
        near: Sequence[float] | None = None,
        within_km: float | None = None,
        allow: Any = None,
        exclude: Any = None,
        include_visited: bool = False,
        explain: bool = False,
    ) -> pl.DataFrame:
        """The lists of `recommend`, in order, for a file or table with `user`, and `hour` or `time`."""
        return self._answer(self._request(k, near, within_km, allow, exclude, include_visited, explain), queries)

    @fork_safe
    def similar_places(
        self,
        place: Any,
        k: int = 10,
        *,
        near: Sequence[float] | None = None,
        within_km: float | None = None,
        allow: Any = None,
        exclude: Any = None,
    ) -> pl.DataFrame:
        """The k places most like this one, as a table that starts `rank, place, score`."""
        request = self._request(k, near, within_km, allow, exclude)
        if (code := int(request.lookup.place_codes([text_of(place)])[0])) == UNKNOWN:
            raise InputError(f"the model has not seen the place {place!r}")
        return request.like(code)

    @fork_safe
    def visited_places(self, user: Any) -> pl.DataFrame:
        """A user's places in training, the most visited first. An unknown user has none."""
        lookup, counts = self._fitted(), self._fitted().visits.counts
        code = lookup.user_codes([text_of(user)])[0]
        row = slice(0) if code == UNKNOWN else slice(counts.indptr[code], counts.indptr[code + 1])
        order = np.argsort(-counts.data[row], kind="stable")
        places, checkins = counts.indices[row][order], counts.data[row][order].astype(np.int64)
        return pl.DataFrame({"place": lookup.ids(places), "checkins": checkins} | lookup.details(places))

    def describe(self) -> dict[str, Any]:
        """The model, what it was fitted on, and its settings, those that it chose included."""
        read = Checkins(self._fitted().visits).describe()
        read = {name: value for name, value in read.items() if value != {}}
        about = {"kind": "poi", "model": self._name, **read, "split": self._run.split, "seed": self._run.seed}
        return about | {"settings": dict(self._model.settings)} | self._model.facts()

    @fork_safe
    def save(self, path: PathLike) -> None:
        """Write the model as one file, which holds its training check-ins too. `factorloom.load` opens it."""
        write_model(path, "poi", self._to_contents())

    def _to_contents(self) -> Contents:
        visits, model, run = self._fitted().visits, self._model, self._run
        meta = {"model": self._name, "split": run.split, "seed": run.seed, "settings": model.settings}
        contents = Contents(meta | {"given": model.given})
        contents.add("checkins", visits_to_contents(visits))
        contents.add("state", model.state())
        return contents

    @classmethod
    def _from_contents(cls, contents: Contents) -> Self:
        meta = contents.meta
        recommender = cls(meta["model"], split=meta["split"], random_state=meta["seed"], **meta["settings"])
        model = recommender._model
        model.given, model.visits = type(model)(**meta["given"]).given, visits_from_contents(contents.part("checkins"))
        model.restore(contents.part("state"))
        return recommender._adopt(model, FitContext(split_kind(model.visits, meta["split"]), meta["seed"]))

    def _fitted(self) -> Lookup:
        if self._lookup is None:
            raise InputError("this recommender is not fitted yet; call fit first")
        return self._lookup

    def _request(
        self, k: int, near: Any, within_km: Any, allow: Any, exclude: Any, visited: bool = False, explain: bool = False
    ) -> Request:
        lookup = self._fitted()
        k, scope = (
            arguments.checked_k(k, lookup.visits.n_places),
            arguments.Scope.of(lookup, near, within_km, allow, exclude),
        )
        return Request(self._model, lookup, scope, k, bool(visited), bool(explain), self._threads)

    def _answer(
        self,
        request: Request,
        source: Any,
        columns: Mapping[str, str] | None = None,
        options: ReadOptions | None = None,
    ) -> pl.DataFrame:
        rows = request.lookup.read(source, ("user", "time"), request.scope.here, columns, options)
        when = rows["minute"].to_numpy(), rows["weekday"].fill_null(ANY_DAY).to_numpy()
        return request.for_users(rows["user"], Queries.of(request.lookup.user_codes(rows["user"].to_list()), *when))


class TenMF(Recommender):
    """A CP decomposition of user × place × time slot, with graphs of friends, nearby places and adjacent slots.

    `model` is `tenmf`, which chooses whichever of its main settings are not given, or one of the paper's
    forms: `tenmf-paper`, `tenmf-basic`, `tenmf-social` and `tenmf-spatial`. The other arguments are `Recommender`'s.
    """

    def __init__(self, model: str = "tenmf", **arguments: Any) -> None:
        if not str(model).startswith("tenmf"):
            raise InputError(f"{model!r} is not a form of TenMF; use Recommender for other models")
        super().__init__(model, **arguments)
