"""Place models tuned, fitted and tested on hold-outs."""

from collections.abc import Mapping, Sequence
from typing import Any

from factorloom._evaluation import PAPER_MODEL, TRIALS
from factorloom._runtime.forks import fork_safe
from factorloom._runtime.messages import showing
from factorloom._runtime.run import Run
from factorloom.evaluation._results import Comparison, Study


@fork_safe
def compare(
    checkins: Any,
    models: Sequence[str] = (),
    *,
    against: str | None = None,
    split: str | None = None,
    cuts: int = 1,
    test: Any = None,
    test_options: Mapping[str, Any] | None = None,
    trials: int = TRIALS,
    studies: bool = False,
    random_state: int = 0,
    threads: int | None = None,
    verbose: bool = False,
    **filters: Any,
) -> Comparison:
    """Tune, fit and test place models on the same hold-outs. One that fails is listed as skipped.

    Args:
        checkins: `Checkins`, or a table or file that `read_checkins` takes with no options.
        models: Their names. By default, all that suit the data.
        against: The model that gains are measured over. By default, the best baseline.
        split: `future` or `random`, as in `prepare`.
        cuts: The number of rolling cuts in time to test on.
        test: Rows to test on, as `evaluate` takes them. All of `checkins` is then for training.
        test_options: How to read `test`: `columns`, and the reading options of `evaluate`.
        trials: The fits that each model gets to choose its settings; 0 for its defaults.
        studies: Add the four studies of `tenmf-paper`.
        random_state: The seed.
        threads: By default, every core.
        verbose: Show notices and progress on standard error.
        **filters: As in `prepare`. With `test`, the default is to keep everything.
    """
    from factorloom._evaluation.places.comparison import checked_names, compare_models
    from factorloom._evaluation.places.experiment import Experiment

    names, run = checked_names([models] if isinstance(models, str) else models), Run(random_state, threads)
    against = checked_names([against])[0] if against else None
    with showing(verbose):
        experiment = Experiment.of(checkins, filters, split, cuts, test, test_options, trials, run)
        return Comparison(compare_models(experiment, names, against, with_studies=studies), experiment.visits)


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
    from factorloom._evaluation.places.experiment import Experiment
    from factorloom._evaluation.places.studies import plan, run_study
    from factorloom._poi.registry import model_class

    given, run = model_class(name := model.lower())(**settings or {}).given, Run(random_state, threads)
    moves = plan([topic], name, given, list(values))
    with showing(verbose):
        experiment = Experiment.of(checkins, filters, split, 1, test, test_options, trials, run)
        return Study(experiment.figures() | {"study": run_study(experiment, name, given, moves)}, experiment.visits)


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
    from factorloom._evaluation.places.holdouts import visits_of
    from factorloom._poi.data.splits import split_kind
    from factorloom._poi.models.base import FitContext
    from factorloom._poi.registry import model_class
    from factorloom._poi.tuning import tuned

    Run(random_state, threads)
    given = model_class(name := model.lower())(**settings).given
    with showing(verbose):
        visits = visits_of(checkins)
        return given | tuned(name, given, visits, FitContext(split_kind(visits, split), random_state, threads)).settings
