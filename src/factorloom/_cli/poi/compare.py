"""`factorloom poi compare`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from factorloom._cli.options import Json, Quiet, Report, Seed, Threads, split_names
from factorloom._cli.poi.options import Split
from factorloom._cli.poi.source import Source, with_source
from factorloom._cli.reading import read_options
from factorloom._cli.results import print_result
from factorloom._evaluation import TRIALS
from factorloom._runtime.extras import require_extra
from factorloom._runtime.files import check_output
from factorloom._runtime.messages import showing
from factorloom.errors import InputError

Trials = Annotated[int, typer.Option(min=0, metavar="N", help="Fits to choose a model's settings; 0 for its defaults.")]


@with_source
def compare(
    source: Source,
    models: Annotated[list[str] | None, typer.Option(metavar="A,B", help="The models.", show_default="all")] = None,
    split: Split = None,
    cuts: Annotated[int, typer.Option(min=1, max=100, metavar="N", help="Rolling cuts in time to test on.")] = 1,
    test: Annotated[Path | None, typer.Option(metavar="FILE", help="Test on these rows, and train on all.")] = None,
    trials: Trials = TRIALS,
    report: Report = None,
    seed: Seed = 0,
    threads: Threads = None,
    quiet: Quiet = False,
    as_json: Json = False,
) -> None:
    """Tune, fit and test place models side by side."""
    from factorloom._evaluation import comparison, place_splits
    from factorloom._evaluation.place_tables import comparison_rows, verdict
    from factorloom._poi.model import Run
    from factorloom._poi.preparation import announce
    from factorloom._poi.splits import split_kind

    check_report(report, *source.files, test)
    names = comparison.checked_names(split_names(models))
    if test and cuts > 1:
        raise InputError("--cuts makes its own test rows; drop it or --test")
    with showing(not quiet):
        visits, steps = source.read(filtered=test is None)
        announce(steps)
        run, rows = Run(split_kind(visits, split), seed, threads), {}
        if test:
            reading = read_options(source.encoding, None, source.decimal, source.date_order)
            held_out, rows["test"] = place_splits.read_hold_out(visits, test, options=reading)
        held_outs = [held_out] if test else place_splits.hold_outs(visits, run.split, cuts, seed)
        figures = {"preparation": steps, **rows, **comparison.compare(held_outs, names, run, trials).figures()}
    shown = {"verdict": verdict(figures), "models": comparison_rows(figures)}
    print_figures(figures, shown, report, as_json)
    if report:
        from factorloom._report.places import write_comparison

        write_comparison(report, figures, visits, source.checkins.name)


def check_report(report: Path | None, *inputs: Path | None) -> None:
    """Refuse, before any work is done, a report that could not be written."""
    if report:
        require_extra("report")
        check_output(report, *inputs)


def print_figures(figures: dict[str, Any], shown: dict[str, Any], report: Path | None, as_json: bool) -> None:
    """Print every figure as JSON; or else the protocol in brief, and what is `shown`."""
    from factorloom._evaluation.place_tables import remarks

    if not as_json:
        queries = sum(cut["queries"] for cut in figures["cuts"])
        figures = {"split": figures["split"], "queries": queries, **shown, "remarks": remarks(figures)}
        figures = {name: value for name, value in figures.items() if value}
    print_result(figures | ({"report": str(report)} if report else {}), as_json)
