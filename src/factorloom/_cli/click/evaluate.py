"""`factorloom click evaluate`."""

from dataclasses import asdict
from typing import Annotated

import typer

from factorloom._cli.click.options import Data, open_click_model
from factorloom._cli.flag_groups import with_flag_groups
from factorloom._cli.options import Json, ModelFile, Quiet, Report, Threads, check_report
from factorloom._cli.reading import Reading
from factorloom._cli.results import print_result
from factorloom._runtime.messages import notice, showing

_SEGMENTS_SHOWN = 30

_Label = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="The label, if it has another name here.")
]
_By = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="Add grouped AUC and each segment's figures.")
]


@with_flag_groups
def evaluate(
    model_file: ModelFile,
    data: Data,
    label: _Label = None,
    by: _By = None,
    report: Report = None,
    *,
    reading: Reading,
    threads: Threads = None,
    quiet: Quiet = False,
    as_json: Json = False,
) -> None:
    """Measure a model on labelled rows."""
    from factorloom import evaluation

    check_report(report, model_file, data)
    result = evaluation.evaluate(
        open_click_model(model_file),
        data,
        label=label,
        by=by,
        threads=threads,
        verbose=not quiet,
        **asdict(reading.options),
    )
    figures = result.to_dict()
    segments = figures.get("segments", [])
    if not as_json and len(segments) > _SEGMENTS_SHOWN:
        figures["segments"] = segments[:_SEGMENTS_SHOWN]
        with showing(not quiet):
            notice(
                f"Showing the largest {_SEGMENTS_SHOWN} of {len(segments):,} segments; "
                "--json gives them all"
            )
    if report:
        result.report(report, f"{model_file.name} on {data.name}")
        figures["report"] = str(report)
    print_result(figures, as_json)
