"""The public face of every place model."""

import functools
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral
from typing import Any, ParamSpec, Self

import numpy as np
import polars as pl

from factorloom._poi.answers import LiveAnswers
from factorloom._poi.data.checkins import Checkins
from factorloom._poi.data.splits import split_kind
from factorloom._poi.fitted import FittedPlaces
from factorloom._poi.models.base import FitContext
from factorloom._poi.params import DEFAULT_MODEL, MIN_VISITORS, PlaceFit
from factorloom._poi.registry import model_class
from factorloom._poi.request import PlaceRequest
from factorloom._poi.tuning import Choice, tuned
from factorloom._runtime.files import PathLike, locked
from factorloom._runtime.forks import fork_safe
from factorloom._runtime.messages import warn
from factorloom._runtime.parameters import check_number
from factorloom._runtime.threads import thread_count
from factorloom._storage import Contents, forget_origin, save_model
from factorloom._tables import ReadOptions, text_of
from factorloom.errors import InputError

_OPENING = threading.Lock()
_Arguments = ParamSpec("_Arguments")


def _refusing_a_bare_number(
    recommend: Callable[_Arguments, pl.DataFrame],
) -> Callable[_Arguments, pl.DataFrame]:
    """`recommend(user, 5)` asks an item model for five items, so here it must not silently mean five o'clock."""

    @functools.wraps(recommend)
    def checked(*positional: _Arguments.args, **named: _Arguments.kwargs) -> pl.DataFrame:
        after_user = positional[2:]
        if len(after_user) == 1 and isinstance(after_user[0], Integral) and "k" not in named:
            number = after_user[0]
            raise InputError(
                f"{number} could be the hour or the list's length; write `hour={number}` or `k={number}`"
            )
        return recommend(*positional, **named)

    return checked


class Recommender:
    """Recommends places for a user and a time, with any named model.

    Args:
        model: A name such as `ranker`, `tenmf`, `ease` or `popular`.
        split: The use to tune for: `future` or `random`. By default `future`, or `random` without dates.
        tune: Search the settings that are not given, on an inner hold-out.
        min_visitors: A place with fewer is private: it is shown only to its own visitors. So is any home, unless it is
            public. With 0, places that nobody has visited are listed too. `set_params` changes it with no refit.
        random_state: The seed.
        threads: By default, every core.
        **settings: The model's own, such as `n_factors`, `epochs` or `l2`.

    After `fit`, `fit_info_` holds the time that it took and what `tune` chose. A model file holds neither.
    """

    __module__ = "factorloom"

    fit_info_: dict[str, Any]
    _params: dict[str, Any]

    def __init__(
        self,
        model: str = DEFAULT_MODEL,
        *,
        split: str | None = None,
        tune: bool = False,
        min_visitors: int = MIN_VISITORS,
        random_state: int = 0,
        threads: int | None = None,
        **settings: Any,
    ) -> None:
        check_number("random_state", random_state, 0, 2**128)
        PlaceFit(min_visitors=min_visitors)
        thread_count(threads)
        model_class(model)(**settings)
        self._params = {
            "model": model,
            "split": split,
            "tune": tune,
            "random_state": random_state,
            "threads": threads,
        }
        self._params |= {"min_visitors": min_visitors} | settings
        # From a pickle come the two parts of a model file, which stay so until they are needed: a forked child may
        # pass them on, but could not use Polars to open them.
        self._fitted: FittedPlaces | tuple[Any, Any] | None = None

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The arguments, as scikit-learn's `clone` needs them. `describe` has the settings that a fit used."""
        return dict(self._params)

    def set_params(self, **params: Any) -> Self:
        """Change some arguments; None restores a setting's default.

        `threads` and `min_visitors` apply at once. The others wait for the next fit.
        """
        self._params = type(self)(**self._params | params)._params
        if "min_visitors" in params and self._fitted is not None:
            fitted_of(self).set_min_visitors(int(params["min_visitors"]))
        return self

    def __repr__(self) -> str:
        settings = "".join(f", {name}={value!r}" for name, value in _settings(self._params).items())
        return f"{type(self).__name__}({self._params['model']!r}{settings})"

    def __getstate__(self) -> dict[str, Any]:
        if not isinstance(self._fitted, FittedPlaces):
            return vars(self)
        with self._fitted.lock.reading():
            contents = self._fitted.to_contents()
        return vars(self) | {"_fitted": (contents.meta, contents.arrays)}

    @fork_safe
    def fit(self, checkins: Checkins) -> Self:
        """Learn from check-ins, forgetting any earlier fit."""
        fit_recommender(self, checkins)
        return self

    @fork_safe
    def update(
        self, checkins: Any, *, columns: Mapping[str, str | None] | None = None, **reading: Any
    ) -> Self:
        """Take in more check-ins, in place and with no refit. They may be late, and bring new users and places.

        A batch or a dated check-in that the model has already taken is skipped, with a warning.

        Args:
            checkins: A file, a table or a list of dicts, with the columns that the model was fitted on.
            columns: The column for a role, as in `read_checkins`.
            **reading: How a file and its dates are read, as in `read_checkins`.
        """
        fitted_of(self).update(checkins, columns, ReadOptions(**reading))
        return self

    @fork_safe
    def forget(self, user: Any) -> Self:
        """Remove a user, with their check-ins, friendships and factors, and the places that only they had visited."""
        fitted_of(self).forget(text_of(user), self._params["threads"])
        return self

    @fork_safe
    @_refusing_a_bare_number
    def recommend(
        self,
        user: Any = None,
        hour: Any = None,
        k: int = 10,
        *,
        at: Any = None,
        weekday: Any = None,
        here: Sequence[float] | None = None,
        recent: Any = None,
        history: Any = None,
        near: Sequence[float] | None = None,
        within_km: float | None = None,
        allow: Any = None,
        exclude: Any = None,
        category: Any = None,
        include_visited: bool = False,
        explain: bool = False,
        **reading: Any,
    ) -> pl.DataFrame:
        """The best k places for one user, as a table that starts `user, hour, rank, place, score`.

        A user that the model has not seen gets the places popular at that hour, with `fallback` true.

        Args:
            user: The user's id.
            hour: The local hour, or a time of day such as `19:30`. A lone number must be named: `hour=19` or `k=5`.
            k: The list is shorter only if fewer places are eligible.
            at: A date and time, or `now`, in place of `hour`. One with a zone is made local as the check-ins were.
                With neither, the list is for the user's next visit, whenever that is.
            weekday: The day that goes with `hour`, for models that tell the days apart.
            here: The user's latitude and longitude. Without it, they are taken to be at their last check-in.
            recent: Their latest check-ins, for this list alone: ids, or dicts or a table with `place` and `time`.
            history: The places of a new user, with no refit. For a known `user`, they join the stored check-ins.
            near: A latitude and longitude; only places within `within_km` of it are listed.
            within_km: The radius around `near`.
            allow: List only these places. Like `exclude` and `history`, it is a list of ids, or a table or `Path`
                with a `place` column.
            exclude: Never list these places.
            category: List only places of this category, or of these.
            include_visited: Also list places that the user has been to.
            explain: Add a `reason` column.
            **reading: How files and a written `at` are read: `encoding`, `date_order` and so on, as in `read_checkins`.
        """
        with self._request(k, ReadOptions(**reading), include_visited, explain) as request:
            request.restricted(near, within_km, allow, exclude, category)
            return request.for_one(user, history, hour, at, weekday, here, recent)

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
        category: Any = None,
        include_visited: bool = False,
        explain: bool = False,
        columns: Mapping[str, str | None] | None = None,
        **reading: Any,
    ) -> pl.DataFrame:
        """The lists of `recommend`, in order, for a file or table with `user`, and `hour` or `time`.

        Any `lat` and `lon` are each query's `here`. `columns` names the column of a role, as in `read_checkins`.
        """
        options = ReadOptions(**reading)
        with self._request(k, options.for_side_files(), include_visited, explain) as request:
            return request.restricted(near, within_km, allow, exclude, category).for_table(
                queries, columns, options
            )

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
        category: Any = None,
        **reading: Any,
    ) -> pl.DataFrame:
        """The k places most like this one, as a table that starts `rank, place, score`.

        A private place is refused, as an unknown one is.
        """
        with self._request(k, ReadOptions(**reading)) as request:
            return request.restricted(near, within_km, allow, exclude, category).similar_to(
                text_of(place)
            )

    @fork_safe
    def visited_places(self, user: Any) -> pl.DataFrame:
        """A user's places, the most visited first. An unknown user has none."""
        with self._reading() as fitted:
            places, checkins = fitted.catalog.seen(text_of(user))
            return fitted.catalog.table(places, checkins=checkins)

    @fork_safe
    def users(self) -> pl.DataFrame:
        """Each `user`, with the number of their `places`."""
        with self._reading() as fitted:
            live, places = fitted.catalog.live, np.zeros(len(fitted.catalog.live.users), np.int64)
            places[: live.visits.n_users] = np.diff(live.visits.counts.indptr)
            for user in live.changed_users:
                places[user] = len(np.unique(live.history(user)["place"]))
            return pl.DataFrame({"user": live.users.at(np.arange(len(places))), "places": places})

    @fork_safe
    def places(self) -> pl.DataFrame:
        """Each `place` that may be shown to anyone, with whichever of `name`, `category`, `lat` and `lon` it has."""
        with self._reading() as fitted:
            return fitted.catalog.table(np.flatnonzero(fitted.catalog.open))

    @fork_safe
    def describe(self) -> dict[str, Any]:
        """The model, the check-ins that it holds, and its settings, those that it chose included."""
        with self._reading() as fitted:
            model, catalog = fitted.model, fitted.catalog
            read = {
                name: value
                for name, value in Checkins(model.visits).describe().items()
                if value != {}
            }
            if later := len(model.live.later):
                sizes = {
                    "users": len(model.live.users),
                    "places": int(np.count_nonzero(catalog.visitors())),
                }
                read |= sizes | {"checkins": len(model.visits) + later, "checkins_since_fit": later}
            about = {
                "kind": "poi",
                "model": fitted.name,
                **read,
                "split": fitted.split,
                "seed": fitted.seed,
            }
            return (
                about
                | {"min_visitors": catalog.min_visitors, "settings": dict(model.settings)}
                | model.facts()
            )

    @fork_safe
    def save(self, path: PathLike) -> None:
        """Write the model as one file, which holds its check-ins too. `factorloom.load` opens it."""
        # The file's lock comes first, as it does for a caller who holds it around an update.
        with locked(path), self._reading() as fitted:
            save_model(self, path, "poi", fitted.to_contents())

    @contextmanager
    def _reading(self) -> Iterator[FittedPlaces]:
        with (fitted := fitted_of(self)).lock.reading():
            yield fitted

    @contextmanager
    def _request(
        self, k: int, options: ReadOptions, visited: bool = False, explain: bool = False
    ) -> Iterator[PlaceRequest]:
        with self._reading() as fitted:
            answers, threads = (
                LiveAnswers(fitted.model, fitted.catalog, returns=bool(visited)),
                self._params["threads"],
            )
            yield PlaceRequest(
                answers, fitted.catalog, k, None, bool(visited), bool(explain), threads, options
            )


class TenMF(Recommender):
    """A CP decomposition of user × place × time slot, with graphs of friends, nearby places and adjacent slots.

    `model` is `tenmf`, which chooses whichever of its main settings are not given, or one of the paper's
    forms: `tenmf-paper`, `tenmf-basic`, `tenmf-social` and `tenmf-spatial`. The other arguments are `Recommender`'s.
    """

    __module__ = "factorloom"

    def __init__(self, model: str = "tenmf", **arguments: Any) -> None:
        if not str(model).startswith("tenmf"):
            raise InputError(f"{model!r} is not a form of TenMF; use Recommender for other models")
        super().__init__(model, **arguments)


# The functions below are for the rest of the library.


def fitted_of(recommender: Recommender) -> FittedPlaces:
    if isinstance(recommender._fitted, tuple):
        with _OPENING:  # If two threads each opened it, one's updates would be lost.
            if isinstance(recommender._fitted, tuple):
                recommender._fitted = FittedPlaces.from_contents(Contents(*recommender._fitted))
    if recommender._fitted is None:
        raise InputError("this recommender is not fitted yet; call fit first")
    return recommender._fitted


def fit_recommender(
    recommender: Recommender, checkins: Checkins, problem: Callable[..., Any] | None = None
) -> None:
    """`problem` is that of `FitContext`."""
    if not isinstance(checkins, Checkins):
        raise InputError("fit takes Checkins; make them with read_checkins or Checkins.from_frame")
    began, visits, params = time.perf_counter(), checkins._visits, recommender._params
    name, given = params["model"], _settings(params)
    run = FitContext(
        split_kind(visits, params["split"]), int(params["random_state"]), params["threads"]
    )
    run = replace(run, min_visitors=int(params["min_visitors"]))
    choice = (
        tuned(name, given, visits, replace(run, next_visits=False)) if params["tune"] else Choice()
    )
    model = model_class(name)(**given, **choice.settings)
    if len(visits.friends) and not model.uses_friends:
        warn(f"{name} makes no use of friends, so they were ignored")
    model.fit(visits, replace(run, problem=problem))
    recommender._fitted = FittedPlaces(name, model, run.split, run.seed, run.min_visitors)
    forget_origin(recommender)
    tuning = {"tuning": choice.figures()} if params["tune"] else {}
    recommender.fit_info_ = tuning | {"seconds": time.perf_counter() - began} | model.timings()


def recommender_from_contents(contents: Contents) -> Recommender:
    fitted = FittedPlaces.from_contents(contents)
    kind = TenMF if fitted.name.startswith("tenmf") else Recommender
    least, given = fitted.catalog.min_visitors, fitted.model.given
    recommender = kind(
        fitted.name, split=fitted.split, min_visitors=least, random_state=fitted.seed, **given
    )
    recommender._fitted = fitted
    return recommender


def _settings(params: dict[str, Any]) -> dict[str, Any]:
    """Those of a recommender's arguments that were given for its model."""
    kind = model_class(params["model"])
    return kind(**{name: value for name, value in params.items() if name in kind.defaults}).given
