"""`compare`: recommenders side by side. It checks the arguments, and hands them to their job."""

from collections.abc import Mapping, Sequence
from typing import Any

from factorloom._items.params import ItemRoles
from factorloom._items.recommender import ItemRecommender
from factorloom._poi.data.checkins import Checkins
from factorloom._poi.recommender import Recommender
from factorloom._poi.registry import model_names
from factorloom._runtime.forks import fork_safe
from factorloom._runtime.messages import showing
from factorloom._runtime.run import Run
from factorloom._runtime.wording import Message
from factorloom.errors import InputError
from factorloom.evaluation._defaults import TRIALS
from factorloom.evaluation._experiment import list_models
from factorloom.evaluation._items.compare import compare_items
from factorloom.evaluation._items.models import MODEL_NAMES as ITEM_MODEL_NAMES
from factorloom.evaluation._jobs import guess_job, rereadable
from factorloom.evaluation._options import (
    ExperimentOptions,
    ReplayOptions,
    TestSet,
    split_off_reading,
)
from factorloom.evaluation._places.compare import compare_places
from factorloom.evaluation._places.holdouts import FILTER_NAMES
from factorloom.evaluation._results import Comparison

_ITEM_OPTIONS = {"items", "users", *(entry.name for entry in ItemRoles.entries())}


@fork_safe
def compare(
    checkins: Any,
    models: Sequence[Any] | Mapping[str, Any] = (),
    *,
    job: str | None = None,
    against: str | None = None,
    split: str | None = None,
    cuts: int = 1,
    test: Any = None,
    test_options: Mapping[str, Any] | None = None,
    trials: int = TRIALS,
    studies: bool = False,
    solver: str | None = None,
    sample: int | None = None,
    untimed: bool = False,
    random_state: int = 0,
    threads: int | None = None,
    verbose: bool = False,
    **options: Any,
) -> Comparison:
    """Tune, fit and test recommenders on the same hold-outs. One that fails is listed as skipped.

    Args:
        checkins: For items, a table or file of events. For places, `Checkins`, or a table or file
            that `read_checkins` takes with no options.
        models: Names, recommenders with settings, or objects of your own. A dict labels them. By
            default, all that suit the split and the data. An object needs `fit(table)` and
            `recommend(user, k, ...)`, and may have `update(table)`. Copies of it are fitted.
        job: `items` or `poi`. By default the models and options show which, or else the columns do.
        against: The model that gains are measured over. By default, the best baseline.
        split: `future` holds out the latest events, and `random` some items or places of each user.
            `next` holds out the latest, and predicts each from what came before it.
        cuts: The number of rolling cuts in time to test on.
        test: Rows to test on, as `evaluate` takes them. All the other data is then for training.
        test_options: How to read `test`: `columns`, and the reading options of `evaluate`.
        trials: The fits that each model gets to choose its settings, or 0 for its defaults.
        studies: For places, add the four studies of `tenmf-paper`.
        solver: For the forms of TenMF: `als`, `gradient` or `admm`.
        sample: For the next split, the most queries to score, as in `evaluate`.
        untimed: For the next split of places, do not tell the models the time of a query.
        random_state: The seed.
        threads: By default, every core.
        verbose: Show notices and progress on standard error.
        **options: For places, the filters of `prepare`; with `test`, they keep everything by
            default. For items, the arguments of `ItemRecommender.fit`, and roles such as `columns`.
    """
    _check_split(
        split, cuts=cuts, studies=studies, has_replay_options=sample is not None or untimed
    )
    experiment = ExperimentOptions(
        run=Run(random_state, threads),
        split=split,
        cuts=cuts,
        test=TestSet.from_arguments(test, test_options),
        trials=trials,
        replay=ReplayOptions.from_arguments(sample, untimed, random_state),
    )
    has_place_arguments = studies or untimed or solver is not None
    data = rereadable(checkins)
    with showing(verbose):
        if job is None:
            job = "poi" if has_place_arguments else _guess_job(data, list_models(models), options)
        if job == "poi":
            return compare_places(
                data,
                models,
                experiment,
                against=against,
                solver=solver,
                studies=studies,
                filters=options,
            )
        if job != "items":
            raise InputError(Message("`job` must be items or poi, not {job!r}", job=job))
        if has_place_arguments:
            raise InputError(Message("`studies`, `solver` and `untimed` are for places"))
        return compare_items(data, models, experiment, against=against, fit_options=options)


def _check_split(split: str | None, *, cuts: int, studies: bool, has_replay_options: bool) -> None:
    if split not in (None, "future", "random", "next"):
        raise InputError(Message("`split` must be future, random or next, not {it!r}", it=split))
    if split == "next" and (cuts != 1 or studies):
        raise InputError(Message("`cuts` and `studies` are not for `split='next'`"))
    if split != "next" and has_replay_options:
        raise InputError(Message("`sample` and `untimed` go with `split='next'`"))


def _guess_job(data: Any, models: list[Any], options: Mapping[str, Any]) -> str:
    """Tell items from places by whatever only one of them takes, or else by the columns."""
    names = {model.lower() for model in models if isinstance(model, str)}
    if (
        isinstance(data, Checkins)
        or any(isinstance(model, Recommender) for model in models)
        or names.intersection(model_names()).difference(ITEM_MODEL_NAMES)
        or options.keys() & FILTER_NAMES
    ):
        return "poi"
    if (
        any(isinstance(model, ItemRecommender) for model in models)
        or names.intersection(ITEM_MODEL_NAMES).difference(model_names())
        or options.keys() & _ITEM_OPTIONS
    ):
        return "items"
    reading, _ = split_off_reading(options)
    return guess_job(["poi", "items"], data, reading, columns={})
