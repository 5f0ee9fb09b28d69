"""Place models tuned, fitted and tested on hold-outs."""

from collections.abc import Mapping, Sequence
from typing import Any

from factorloom._runtime.forks import fork_safe
from factorloom._runtime.messages import showing
from factorloom._runtime.run import Run
from factorloom.errors import InputError
from factorloom.evaluation._defaults import PAPER_MODEL, SAMPLE, TRIALS
from factorloom.evaluation._results import Comparison, Study


@fork_safe
def compare(
    checkins: Any,
    models: Sequence[Any] | Mapping[str, Any] = (),
    *,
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
    **filters: Any,
) -> Comparison:
    """Tune, fit and test place models on the same hold-outs. One that fails is listed as skipped.

    Args:
        checkins: `Checkins`, or a table or file that `read_checkins` takes with no options.
        models: Names, `Recommender`s with settings, or objects of your own; a dict labels them. By default, all that
            suit the split and the data. An object needs `fit(checkins)` and `recommend(user, k, hour, at,
            include_visited)`, and may have `update(checkins)`. Copies of it are fitted.
        against: The model that gains are measured over. By default, the best baseline.
        split: `future` or `random`, as in `prepare`; or `next`, which replays the latest check-ins one by one.
        cuts: The number of rolling cuts in time to test on.
        test: Rows to test on, as `evaluate` takes them. All of `checkins` is then for training.
        test_options: How to read `test`: `columns`, and the reading options of `evaluate`.
        trials: The fits that each model gets to choose its settings; 0 for its defaults.
        studies: Add the four studies of `tenmf-paper`.
        solver: `als`, `gradient` or `admm`, for the forms of TenMF.
        sample: For the next split, as in `evaluate`.
        untimed: Likewise.
        random_state: The seed.
        threads: By default, every core.
        verbose: Show notices and progress on standard error.
        **filters: As in `prepare`. With `test`, the default is to keep everything.
    """
    from factorloom.evaluation._places.comparison import Lineup, compare_models, compare_next
    from factorloom.evaluation._places.experiment import Experiment
    from factorloom.evaluation._places.next_comparison import NextExperiment

    if split not in (None, "future", "random", "next"):
        raise InputError(f"`split` must be future, random or next, not {split!r}")
    lineup, run = (
        Lineup(models, against, solver, for_next=split == "next"),
        Run(random_state, threads),
    )
    with showing(verbose):
        if split == "next":
            if cuts != 1 or studies:
                raise InputError("`cuts` and `studies` are not for `split='next'`")
            replaying = {"sample": SAMPLE if sample is None else sample, "timed": not untimed}
            replayed = NextExperiment.of(
                checkins, filters, test, test_options, trials, run, **replaying
            )
            return Comparison(compare_next(replayed, lineup), replayed.visits)
        if sample is not None or untimed:
            raise InputError("`sample` and `untimed` go with `split='next'`")
        experiment = Experiment.of(checkins, filters, split, cuts, test, test_options, trials, run)
        return Comparison(
            compare_models(experiment, lineup, with_studies=studies), experiment.visits
        )


@fork_safe
def study(
    checkins: Any,
    topic: str,
    *,
    model: str = PAPER_MODEL,
    values: Sequence[Any] = (),
    settings: Mapping[str, Any] | None = None,
    split: str | None = None,
    test: Any = None,
    test_options: Mapping[str, Any] | None = None,
    trials: int = TRIALS,
    random_state: int = 0,
    threads: int | None = None,
    verbose: bool = False,
    **filters: Any,
) -> Study:
    """Move one kind of a model's settings, with the others at their tuned values.

    `topic` is `slots`, `factors`, `regularization` or `solvers`. `values` are tried in place of the usual ones, and
    `settings` are held as given. The other arguments are those of `compare`.
    """
    from factorloom._poi.registry import model_class
    from factorloom.evaluation._places.experiment import Experiment
    from factorloom.evaluation._places.studies import plan, run_study

    given, run = (
        model_class(name := model.lower())(**settings or {}).given,
        Run(random_state, threads),
    )
    moves = plan([topic], name, given, list(values))
    with showing(verbose):
        experiment = Experiment.of(checkins, filters, split, 1, test, test_options, trials, run)
        return Study(
            experiment.figures() | {"study": run_study(experiment, name, given, moves)},
            experiment.visits,
        )


@fork_safe
def tune(
    checkins: Any,
    model: str,
    *,
    split: str | None = None,
    random_state: int = 0,
    threads: int | None = None,
    verbose: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """A place model's best settings on a hold-out cut from these check-ins, ready for `Recommender(model, **result)`.

    The `settings` that are given are held, and are part of the result. The other arguments are those of `compare`.
    """
    from factorloom._poi.data.splits import split_kind
    from factorloom._poi.models.base import FitContext
    from factorloom._poi.registry import model_class
    from factorloom._poi.tuning import tuned
    from factorloom.evaluation._places.holdouts import visits_of

    Run(random_state, threads)
    given = model_class(name := model.lower())(**settings).given
    with showing(verbose):
        visits = visits_of(checkins)
        return (
            given
            | tuned(
                name, given, visits, FitContext(split_kind(visits, split), random_state, threads)
            ).settings
        )
