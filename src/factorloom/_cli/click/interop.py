"""`factorloom click import` and `factorloom click export`."""

from pathlib import Path
from typing import Annotated

import typer

from factorloom._cli.click.options import Data, open_click_model
from factorloom._cli.flag_groups import with_flag_groups
from factorloom._cli.options import (
    Json,
    ModelFile,
    ModelOutput,
    Quiet,
    Threads,
    input_argument,
    rows_option,
)
from factorloom._cli.reading import Reading
from factorloom._cli.results import print_result
from factorloom._runtime.files import check_output
from factorloom._runtime.inputs import InputFile
from factorloom._runtime.messages import showing


@with_flag_groups
def import_(
    file: Annotated[
        InputFile, input_argument("FILE", "A model of libffm, or of xLearn as binary or text.")
    ],
    output: ModelOutput,
    task: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="classification or regression, for xLearn's text."),
    ] = None,
    normalise: Annotated[
        bool | None,
        typer.Option(help="Whether xLearn scaled each row to unit length.", show_default="yes"),
    ] = None,
    data: Annotated[
        InputFile | None,
        rows_option("libffm text that shows each feature's field, for explaining."),
    ] = None,
    *,
    reading: Reading,
    quiet: Quiet = False,
    as_json: Json = False,
) -> None:
    """Turn a model of libffm or xLearn into one of ours, which gives the same predictions."""
    from factorloom._click.interop.importing import import_model
    from factorloom._fm.data.sources import Source

    check_output(output, file, data)
    with showing(not quiet):
        rows = Source.open(data, reading.options) if data else None
        model = import_model(file, task, normalise, rows)
        model.save(output)
    facts = {
        name: value
        for name, value in model.describe().items()
        if value is not None and name != "fields"
    }
    print_result(facts | {"saved": str(output)}, as_json)


@with_flag_groups
def export(
    model_file: ModelFile,
    data: Data,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="Where to write the text.")
    ],
    to: Annotated[
        str, typer.Option(metavar="libffm|libsvm", help="The format to write.")
    ] = "libffm",
    *,
    reading: Reading,
    threads: Threads = None,
    quiet: Quiet = False,
    as_json: Json = False,
) -> None:
    """Write a table as libffm or libsvm text, with the features of a model's encoder."""
    from factorloom._click.headerless import open_rows
    from factorloom._click.interop.exporting import export_text

    check_output(output, model_file, data)
    with showing(not quiet):
        model = open_click_model(model_file)
        source = open_rows(model, data, reading.options, threads)
        rows = export_text(model, source, output, to.lower(), threads)
    sizes = {"rows": rows, "features": model.encoder.n_features, "fields": model.encoder.n_fields}
    print_result(sizes | {"saved": str(output)}, as_json)
