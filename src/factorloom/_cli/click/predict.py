"""`factorloom click predict`."""

from typing import Annotated

import typer

from factorloom._cli.click.options import Data, open_click_model
from factorloom._cli.flag_groups import with_flag_groups
from factorloom._cli.options import (
    CsvOutput,
    Exact,
    Json,
    ModelFile,
    Quiet,
    Threads,
    split_names,
)
from factorloom._cli.reading import Reading
from factorloom._cli.results import print_frames
from factorloom._runtime.files import check_output
from factorloom._runtime.messages import showing


@with_flag_groups
def predict(
    model_file: ModelFile,
    data: Data,
    output: CsvOutput = None,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Copy these columns to the output.")
    ] = None,
    exact: Exact = False,
    *,
    reading: Reading,
    threads: Threads = None,
    quiet: Quiet = False,
    as_json: Json = False,
) -> None:
    """Write CSV with each row's prediction: a probability, a value, or the likeliest class."""
    from factorloom._click.headerless import open_rows
    from factorloom._click.predictions import prediction_frames

    if output:
        check_output(output, model_file, data)
    with showing(not quiet):
        model = open_click_model(model_file)
        source = open_rows(model, data, reading.options, threads)
        frames = prediction_frames(model, source, split_names(keep), threads)
        print_frames(frames, output, exact, as_json)
