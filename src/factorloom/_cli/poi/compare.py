"""`factorloom poi compare`."""

from typing import Annotated

import typer

from factorloom._cli.flag_groups import with_flag_groups
from factorloom._cli.options import check_report, split_names
from factorloom._cli.poi.evaluate import Untimed
from factorloom._cli.poi.source import CheckinSource
from factorloom._cli.recommenders.compare import ComparisonFlags, ExperimentFlags
from factorloom._runtime.messages import showing
from factorloom.evaluation._defaults import PAPER_MODEL

_Split = Annotated[
    str | None,
    typer.Option(
        metavar="future|random|next",
        help="Hold out the latest check-ins, or a share of each user's places; "
        "or replay the latest one by one.",
        show_default="future, or random without dates",
    ),
]
_Solver = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="For the forms of TenMF: als, gradient or admm.", show_default="als"
    ),
]
_Studies = Annotated[
    bool | None,
    typer.Option(
        help=f"Add the four studies of {PAPER_MODEL}.", show_default="in a report that compares it"
    ),
]


@with_flag_groups
def compare(
    source: CheckinSource,
    comparison: ComparisonFlags,
    experiment: ExperimentFlags,
    split: _Split = None,
    studies: _Studies = None,
    solver: _Solver = None,
    untimed: Untimed = False,
) -> None:
    """Tune, fit and test place models side by side."""
    from factorloom import evaluation
    from factorloom.evaluation._places.models import PlaceModelSpec

    # Mistakes are found before the check-ins are read, which may take long.
    check_report(experiment.report, *source.files, experiment.test)
    names = [PlaceModelSpec.of(name).name for name in split_names(comparison.models)]

    if studies is None:
        compares_paper_model = not names or PAPER_MODEL in names
        studies = experiment.report is not None and split != "next" and compares_paper_model
    with showing(not experiment.quiet):
        checkins = source.open()
    result = evaluation.compare(
        checkins,
        names,
        split=split,
        studies=studies,
        solver=solver,
        untimed=untimed,
        **comparison.arguments(),
        **experiment.arguments(source.reading, source.test_columns),
        **source.filters,
    )
    experiment.show(result, source.checkins.name)
