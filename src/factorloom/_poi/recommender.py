"""The public class of every place model."""

import functools
import time
from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from typing import Any, ParamSpec, Self

import polars as pl

from factorloom._poi.data.checkins import Checkins
from factorloom._poi.data.splits import split_kind
from factorloom._poi.fitted import FittedPlaces
from factorloom._poi.models.base import FitContext
from factorloom._poi.options import PLACES, PlaceFilters, PlaceOptions, PlaceQuery
from factorloom._poi.params import DEFAULT_MODEL, MIN_VISITORS, PlaceFit
from factorloom._poi.registry import model_class
from factorloom._poi.request import PlaceRequest
from factorloom._poi.stored import with_stored_changes
from factorloom._poi.tuning import Choice, tuned
from factorloom._recommend.live.changes import read_for_fit
from factorloom._recommend.options import with_options
from factorloom._recommend.recommender import BaseRecommender, fitted_of, read_options
from factorloom._recommend.request import ColumnNames
from factorloom._runtime.files import PathLike
from factorloom._runtime.messages import warn
from factorloom._runtime.parameters import check_number
from factorloom._runtime.threads import thread_count
from factorloom._runtime.wording import Message
from factorloom._storage import Contents
from factorloom.errors import InputError

_Arguments = ParamSpec("_Arguments")


def _refusing_a_bare_number(
    recommend: Callable[_Arguments, pl.DataFrame],
) -> Callable[_Arguments, pl.DataFrame]:
    """Refuse `recommend(user, 5)`. It asks for five items, so it must not mean five o'clock."""

    @functools.wraps(recommend)
    def checked(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> pl.DataFrame:
        after_user = args[2:]
        if len(after_user) == 1 and isinstance(after_user[0], Integral) and "k" not in kwargs:
            raise InputError(
                Message(
                    "{n} could be the hour or the list's length; write `hour={n}` or `k={n}`",
                    n=after_user[0],
                )
            )
        return recommend(*args, **kwargs)

    return checked


class Recommender(BaseRecommender[FittedPlaces]):
    """Recommends places for a user and a time, with any named model.

    Args:
        model: A name such as `ranker`, `tenmf`, `ease` or `popular`.
        split: The use to tune for, `future` or `random`. By default it is `future`, or `random`
            if there are no dates.
        tune: Search the settings that are not given, on an inner hold-out.
        min_visitors: A place with fewer visitors is private, and is shown only to them. So is any
            home, unless it is public. With 0, places that nobody has visited are listed too.
            `set_params` changes this with no refit.
        random_state: The random seed.
        threads: The threads to use. By default, one for each core.
        **settings: The model's own settings, such as `n_factors`, `epochs` or `l2`.

    After `fit`, `fit_info_` holds the time that it took and what `tune` chose. A model file holds
    neither.
    """

    __module__ = "factorloom"

    _kind = PLACES
    _request_class = PlaceRequest
    _fitted_class = FittedPlaces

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
        # Each of these calls refuses a bad value.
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
            "min_visitors": min_visitors,
            **settings,
        }

    def set_params(self, **params: Any) -> Self:
        """Change some arguments. None restores a setting's default.

        `threads` and `min_visitors` apply at once. The others wait for the next fit.
        """
        super().set_params(**params)
        if "min_visitors" in params and self._fitted is not None:
            fitted = fitted_of(self)
            with fitted.changing, fitted.lock.write_lock():
                fitted.catalog.set_min_visitors(int(params["min_visitors"]))
        return self

    def __repr__(self) -> str:
        settings = [f"{name}={value!r}" for name, value in _given_settings(self._params).items()]
        return f"{type(self).__name__}({', '.join([repr(self._params['model']), *settings])})"

    def fit(
        self, checkins: Checkins, *, store: PathLike | None = None, store_model: str | None = None
    ) -> Self:
        """Learn from check-ins, replacing any earlier fit.

        `store` is the file of `factorloom serve --store`, whose check-ins, changes of places and
        deletions then count too. If it serves several place models, `store_model` names one.
        """
        if store is not None and isinstance(checkins, Checkins):
            checkins = with_store(checkins, store, store_model)
        fit_recommender(self, checkins)
        return self

    def update(
        self,
        checkins: Any = None,
        places: Any = None,
        *,
        columns: ColumnNames | None = None,
        **reading: Any,
    ) -> Self:
        """Add check-ins, and new or changed places, with no refit.

        Check-ins may be late, or by new users or at new places. A batch or a dated check-in that
        the model has already taken is skipped, with a warning.

        Args:
            checkins: A file, a table or a list of dicts, with the columns of the fit.
            places: A table of places, as in `read_checkins`. A column that it lacks is left alone.
            columns: The column for a role, as in `read_checkins`.
            **reading: How a file and its dates are read, as in `read_checkins`.
        """
        if checkins is None and places is None:
            raise InputError(Message("there is nothing to update with: give check-ins or `places`"))
        options = read_options(reading)
        fitted_of(self).update(checkins, places, columns, options, self._params["threads"])
        return self

    @with_options(PLACES, PlaceQuery, PlaceOptions)
    @_refusing_a_bare_number
    def recommend(  # type: ignore[override]
        self, user: Any = None, hour: Any = None, k: int = 10, **options: Any
    ) -> pl.DataFrame:
        """Return the best k places for one user, as a table: `user, hour, rank, place, score`...

        With neither `hour` nor `at`, the list is for the user's next visit, whenever that is. A
        lone number must be named, as `hour=19` or `k=5`. An unknown user gets the places that are
        popular at that hour, with `fallback` true.

        `allow`, `exclude`, `history` and `recent` each take a list of ids, or dicts, a table or a
        `Path` with a `place` column. The last two may have a `time` column too.
        """
        return super().recommend(user, k, hour=hour, **options)

    @with_options(PLACES, PlaceOptions)
    def recommend_batch(
        self,
        queries: Any = None,
        k: int = 10,
        *,
        columns: ColumnNames | None = None,
        **options: Any,
    ) -> pl.DataFrame:
        """Return the lists of `recommend` for many queries, in order.

        `queries` is a file or table with `user`, and `hour` or `time`. Any `lat` and `lon` are each
        query's `here`. With a `history` column of lists, or of `a|b` text, the other columns are
        optional, and the result has the `query` number of each list. A list of users, or None for
        all users, asks for their next visits. `columns` names the column of a role.
        """
        return super().recommend_batch(queries, k, columns=columns, **options)

    @with_options(PLACES, PlaceFilters)
    def similar_items(self, item: Any, k: int = 10, **options: Any) -> pl.DataFrame:
        """Return the k places most like this one, as a table: `rank, place, score`...

        A private place is refused, as an unknown one is.
        """
        return super().similar_items(item, k, **options)

    @with_options(PLACES, PlaceFilters)
    def similar_places(self, place: Any, k: int = 10, **options: Any) -> pl.DataFrame:
        """Another name for `similar_items`."""
        return self.similar_items(place, k, **options)

    def visited_places(self, user: Any) -> pl.DataFrame:
        """Another name for `seen_items`."""
        return self.seen_items(user)

    def places(self) -> pl.DataFrame:
        """Another name for `items`."""
        return self.items()


class TenMF(Recommender):
    """A CP decomposition of user × place × time slot.

    It is regularised by graphs of friends, nearby places and adjacent slots. `model` is `tenmf`,
    which chooses those of its main settings that are not given, or one of the paper's forms:
    `tenmf-paper`, `tenmf-basic`, `tenmf-social` and `tenmf-spatial`. The other arguments are those
    of `Recommender`.
    """

    __module__ = "factorloom"

    def __init__(self, model: str = "tenmf", **arguments: Any) -> None:
        if not str(model).startswith("tenmf"):
            raise InputError(f"{model!r} is not a form of TenMF; use Recommender for other models")
        super().__init__(model, **arguments)


def with_store(checkins: Checkins, store: PathLike, name: str | None) -> Checkins:
    """Return the check-ins together with what a server has stored for the model `name`."""
    return Checkins(with_stored_changes(checkins._visits, read_for_fit(store, PLACES, name)))


def fit_recommender(
    recommender: Recommender, checkins: Checkins, problem: Callable[..., Any] | None = None
) -> None:
    """Fit a recommender. Spark passes its own `problem`; see `FitContext`."""
    if not isinstance(checkins, Checkins):
        raise InputError("fit takes Checkins; make them with read_checkins or Checkins.from_frame")
    began = time.perf_counter()
    visits = checkins._visits
    params = recommender._params
    name = params["model"]
    given = _given_settings(params)
    run = FitContext(
        split=split_kind(visits, params["split"]),
        seed=int(params["random_state"]),
        threads=params["threads"],
        min_visitors=int(params["min_visitors"]),
    )

    fit_info: dict[str, Any] = {}
    choice = Choice()
    if params["tune"]:
        choice = tuned(name, given, visits, replace(run, next_visits=False))
        fit_info["tuning"] = choice.figures()
    model = model_class(name)(**given, **choice.settings)
    if len(visits.friends) and not model.uses_friends:
        warn(f"{name} makes no use of friends, so they were ignored")
    model.fit(visits, replace(run, problem=problem))

    fitted = FittedPlaces(name, model, run.split, run.seed, run.min_visitors)
    fit_info["seconds"] = time.perf_counter() - began
    recommender._finish_fit(fitted, fit_info | model.timings())


def recommender_from_contents(contents: Contents) -> Recommender:
    fitted = FittedPlaces.from_contents(contents)
    public_class = TenMF if fitted.name.startswith("tenmf") else Recommender
    return public_class._from_fitted(fitted)


def _given_settings(params: dict[str, Any]) -> dict[str, Any]:
    """Return those of a recommender's arguments that are settings of its model."""
    make_model = model_class(params["model"])
    settings = {name: value for name, value in params.items() if name in make_model.defaults}
    return make_model(**settings).given
