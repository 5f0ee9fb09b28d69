"""`factorloom poi compare`."""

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
from factorloom._cli.poi.options import Split
from factorloom._cli.poi.source import CheckinSource
from factorloom._cli.results import print_result
from factorloom._evaluation import PAPER_MODEL, TRIALS
from factorloom._runtime.messages import showing
from factorloom._runtime.pipes import InputFile

if TYPE_CHECKING:
    from factorloom._evaluation.place_protocol import Protocol

Trials = Annotated[int, typer.Option(min=0, metavar="N", help="Fits to choose a model's settings; 0 for its defaults.")]
TestFile = Annotated[InputFile | None, input_option("Test on these rows, and train on all check-ins.")]
_Against = Annotated[
    str | None, typer.Option(metavar="NAME", help="Measure gains over this model.", show_default="the best baseline")
]
_Studies = Annotated[
    bool | None,
    typer.Option(help=f"Add the four studies of {PAPER_MODEL}.", show_default="in a report that compares it"),
]


@with_flag_groups
def compare(
    source: CheckinSource,
    models: Annotated[list[str] | None, typer.Option(metavar="A,B", help="The models.", show_default="all")] = None,
    against: _Against = None,
    split: Split = None,
    cuts: Annotated[int, typer.Option(min=1, max=100, metavar="N", help="Rolling cuts in time to test on.")] = 1,
    test: TestFile = None,
    trials: Trials = TRIALS,
    studies: _Studies = None,
    report: Report = None,
    seed: Seed = 0,
    threads: Threads = None,
    quiet: Quiet = False,
    as_json: Json = False,
) -> None:
    """Tune, fit and test place models side by side."""
    from factorloom._evaluation import comparison

    check_report(report, *source.files, test)
    names = comparison.checked_names(split_names(models))
    against = comparison.checked_names([against])[0] if against else None
    if studies is None:
        studies = report is not None and (not names or PAPER_MODEL in names)
    with showing(not quiet):
        protocol = source.protocol(split, cuts, test, trials, seed, threads)
        figures = comparison.compare(protocol, names, against, with_studies=studies)
    finish(figures, protocol, source, report, as_json)


def finish(
    figures: dict[str, Any], protocol: "Protocol", source: CheckinSource, report: Path | None, as_json: bool
) -> None:
    """Print the figures, all as JSON or else in brief; then draw them, so that a failure to write loses none."""
    from factorloom._evaluation.place_tables import brief

    drawn_only: dict[str, Any] = {"study": {}} if report and "models" in figures else {}
    print_result(
        (figures if as_json else brief(figures | drawn_only)) | ({"report": str(report)} if report else {}), as_json
    )
    if report:
        from factorloom._report.places import write_report

        write_report(report, figures, protocol.visits, source.checkins.name)
