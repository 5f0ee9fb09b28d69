"""`factorloom poi compare`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from factorloom._cli.flag_groups import with_flag_groups
from factorloom._cli.options import (
    Json,
    Quiet,
    Report,
    Seed,
    Threads,
    check_report,
    input_option,
    split_names,
)
from factorloom._cli.poi.options import named_columns
from factorloom._cli.poi.source import CheckinSource
from factorloom._cli.results import print_result
from factorloom._runtime.messages import showing
from factorloom._runtime.pipes import InputFile
from factorloom.evaluation._defaults import PAPER_MODEL, SAMPLE, TRIALS

if TYPE_CHECKING:
    from factorloom.evaluation import Comparison, Study

_OF_PLACES = ("lat", "lon", "name", "category")  # Roles that a test file need not have.

Trials = Annotated[
    int,
    typer.Option(min=0, metavar="N", help="Fits to choose a model's settings; 0 for its defaults."),
]
TestFile = Annotated[
    InputFile | None, input_option("Test on these rows, and train on all check-ins.")
]
Sample = Annotated[
    int | None,
    typer.Option(
        min=0,
        metavar="N",
        help="The most replayed check-ins to score; 0 for all.",
        show_default=str(SAMPLE),
    ),
]
Untimed = Annotated[
    bool, typer.Option("--untimed", help="In a replay, do not say when the next check-in happens.")
]
_Split = Annotated[
    str | None,
    typer.Option(
        metavar="future|random|next",
        help="Hold out the latest check-ins, or a share of each user's places; or replay the latest one by one.",
        show_default="future, or random without dates",
    ),
]
_Solver = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="For the forms of TenMF: als, gradient or admm.", show_default="als"
    ),
]
_Against = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="Measure gains over this model.", show_default="the best baseline"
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
    models: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="The models.", show_default="all")
    ] = None,
    against: _Against = None,
    split: _Split = None,
    cuts: Annotated[
        int, typer.Option(min=1, max=100, metavar="N", help="Rolling cuts in time to test on.")
    ] = 1,
    test: TestFile = None,
    trials: Trials = TRIALS,
    studies: _Studies = None,
    solver: _Solver = None,
    sample: Sample = None,
    untimed: Untimed = False,
    report: Report = None,
    seed: Seed = 0,
    threads: Threads = None,
    quiet: Quiet = False,
    as_json: Json = False,
) -> None:
    """Tune, fit and test place models side by side."""
    from factorloom import evaluation
    from factorloom.evaluation._places.entrants import entrants_of

    check_report(report, *source.files, test)
    names = list(entrants_of(split_names(models)))  # Before a long file is read.
    if studies is None:
        studies = report is not None and split != "next" and (not names or PAPER_MODEL in names)
    shared = experiment_arguments(source, split, test, trials, seed, threads, quiet)
    shared |= {"solver": solver, "sample": sample, "untimed": untimed}
    result = evaluation.compare(models=names, against=against, cuts=cuts, studies=studies, **shared)
    finish(result, source, report, as_json)


def experiment_arguments(
    source: CheckinSource,
    split: str | None,
    test: InputFile | None,
    trials: int,
    seed: int,
    threads: int | None,
    quiet: bool,
) -> dict[str, Any]:
    """What a comparison and a study both take, with the check-ins read."""
    columns = {
        role: name for role, name in named_columns(source.columns).items() if role not in _OF_PLACES
    }
    test_options = asdict(source.reading.options) | {"format": None, "columns": columns}
    with showing(not quiet):
        data = {
            "checkins": source.open(),
            "split": split,
            "test": test,
            "test_options": test_options,
        }
    return (
        data
        | source.filters
        | {"trials": trials, "random_state": seed, "threads": threads, "verbose": not quiet}
    )


def finish(
    result: "Comparison | Study", source: CheckinSource, report: Path | None, as_json: bool
) -> None:
    """Print the figures, all as JSON or else in brief; then draw them, so that a failure to write loses none."""
    from factorloom.evaluation._places.summaries import brief

    figures = result.to_dict()
    drawn_only: dict[str, Any] = {"study": {}} if report and "models" in figures else {}
    shown = figures if as_json else brief(figures | drawn_only)
    print_result(shown | ({"report": str(report)} if report else {}), as_json)
    if report:
        result.report(report, source.checkins.name)
