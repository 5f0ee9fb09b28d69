"""`factorloom click evaluate`."""

from typing import Annotated

import typer

from factorloom._cli.click.options import Data, open_click_model
from factorloom._cli.flag_groups import with_flag_groups
from factorloom._cli.options import Json, ModelFile, Quiet, Report, Threads, check_report
from factorloom._cli.reading import Reading
from factorloom._cli.results import print_result

_SEGMENTS_SHOWN = 30


@with_flag_groups
def evaluate(
    model_file: ModelFile,
    data: Data,
    label: Annotated[str | None, typer.Option(metavar="COLUMN", help="The label, if it has another name here.")] = None,
    by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Add grouped AUC and each segment's figures.")
    ] = None,
    report: Report = None,
    *,
    reading: Reading,
    threads: Threads = None,
    quiet: Quiet = False,
    as_json: Json = False,
) -> None:
    """Measure a model on labelled rows."""
    from factorloom._click.evaluation import evaluate_model
    from factorloom._click.headerless import open_rows
    from factorloom._runtime.messages import notice, showing

    check_report(report, model_file, data)
    with showing(not quiet):
        model = open_click_model(model_file)
        source = open_rows(model, data, reading.options, threads)
        evaluation = evaluate_model(model, source, label, by, threads)
        measures = evaluation.measures()
        shown = measures | ({"report": str(report)} if report else {})
        if not as_json and len(segments := measures.get("segments", [])) > _SEGMENTS_SHOWN:
            notice(f"Showing the largest {_SEGMENTS_SHOWN} of {len(segments):,} segments; --json gives them all")
            shown["segments"] = segments[:_SEGMENTS_SHOWN]
    print_result(shown, as_json)
    if report:
        from factorloom._report.clicks import write_report

        write_report(report, evaluation, measures, f"{model_file.name} on {data.name}")
