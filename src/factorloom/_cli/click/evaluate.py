"""`factorloom click evaluate` and `compare`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from factorloom._cli.click.options import Data, open_click_model
from factorloom._cli.flag_groups import with_flag_groups
from factorloom._cli.options import (
    Json,
    ModelFile,
    Quiet,
    Report,
    Threads,
    check_report,
    input_argument,
    rows_option,
)
from factorloom._cli.reading import Reading
from factorloom._cli.results import print_result
from factorloom._runtime.inputs import InputFile
from factorloom._runtime.messages import notice, showing

_SEGMENTS_SHOWN = 30

_Label = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="The label, if it has another name here.")
]
_By = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="Add the figures of each of its segments.")
]
_Bins = Annotated[
    int | None,
    typer.Option(
        metavar="N",
        help="Cut a --by column of numbers or dates into so many ranges; 0 keeps each value.",
        show_default="10 for a quantity",
    ),
]


@with_flag_groups
def evaluate(
    model_file: ModelFile,
    data: Data,
    label: _Label = None,
    by: _By = None,
    bins: _Bins = None,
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
        bins=bins,
        threads=threads,
        verbose=not quiet,
        **asdict(reading.options),
    )
    _show(result, report, f"{model_file.name} on {data.name}", _SEGMENTS_SHOWN, quiet, as_json)


@with_flag_groups
def compare(
    model_files: Annotated[
        list[InputFile], input_argument("MODEL...", "Saved models. The first is the one to beat.")
    ],
    test: Annotated[InputFile, rows_option("Labelled rows that no model has learned.")],
    label: _Label = None,
    by: _By = None,
    bins: _Bins = None,
    report: Report = None,
    *,
    reading: Reading,
    threads: Threads = None,
    quiet: Quiet = False,
    as_json: Json = False,
) -> None:
    """Measure two or more models on the same rows, with paired intervals."""
    from factorloom import evaluation

    check_report(report, test, *model_files)
    result = evaluation.compare_clicks(
        model_files,
        test,
        label=label,
        by=by,
        bins=bins,
        threads=threads,
        verbose=not quiet,
        **asdict(reading.options),
    )
    _show(result, report, test.name, _SEGMENTS_SHOWN * len(model_files), quiet, as_json)


def _show(
    result: Any, report: Path | None, subject: str, max_lines: int, quiet: bool, as_json: bool
) -> None:
    figures = result.to_dict()
    lines = figures.get("segments", [])
    if not as_json and len(lines) > max_lines:
        figures["segments"] = lines[:max_lines]
        n_segments = len(lines) * _SEGMENTS_SHOWN // max_lines
        with showing(not quiet):
            notice(
                f"Showing the largest {_SEGMENTS_SHOWN} of {n_segments:,} segments; "
                "--json gives them all"
            )
    if report:
        result.report(report, subject)
        figures["report"] = str(report)
    print_result(figures, as_json)
