"""`factorloom click evaluate`."""

from typing import Annotated

import typer

from factorloom._cli.click.options import Data, open_click_model
from factorloom._cli.options import Json, ModelFile, Quiet, Threads
from factorloom._cli.reading import DateOrder, Decimal, Encoding, Format, read_options
from factorloom._cli.results import print_result


def evaluate(
    model_file: ModelFile,
    data: Data,
    label: Annotated[str | None, typer.Option(metavar="COLUMN", help="The label, if it has another name here.")] = None,
    encoding: Encoding = "utf-8",
    file_format: Format = None,
    decimal: Decimal = None,
    date_order: DateOrder = None,
    threads: Threads = None,
    quiet: Quiet = False,
    as_json: Json = False,
) -> None:
    """Measure a model on labelled rows."""
    from factorloom._click.evaluating import judge
    from factorloom._runtime.messages import showing

    with showing(not quiet):
        model = open_click_model(model_file)
        source = model.open(data, read_options(encoding, file_format, decimal, date_order), threads)
        print_result(judge(model, source, label, threads).measures(), as_json)
