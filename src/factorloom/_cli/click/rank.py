"""`factorloom click rank`."""

from typing import Annotated

import typer

from factorloom._cli.click.options import open_click_model
from factorloom._cli.flag_groups import with_flag_groups
from factorloom._cli.options import (
    CsvOutput,
    Exact,
    Json,
    ModelFile,
    Quiet,
    input_argument,
    split_names,
)
from factorloom._cli.reading import Reading
from factorloom._cli.results import print_frames
from factorloom._runtime.files import check_output
from factorloom._runtime.inputs import InputFile
from factorloom._runtime.messages import showing


@with_flag_groups
def rank(
    model_file: ModelFile,
    contexts: Annotated[InputFile, input_argument("CONTEXTS", "A row for each request.")],
    candidates: Annotated[
        InputFile, input_argument("CANDIDATES", "The model's other columns, for each candidate.")
    ],
    *,
    k: Annotated[int, typer.Option("-k", metavar="N", help="Candidates in each list.")] = 10,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Copy these columns of the candidates.")
    ] = None,
    positive: Annotated[
        str | None, typer.Option(metavar="CLASS", help="Of many classes, the one to rank by.")
    ] = None,
    value: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN", help="Rank by the prediction times this column, such as a bid."
        ),
    ] = None,
    output: CsvOutput = None,
    exact: Exact = False,
    reading: Reading,
    quiet: Quiet = False,
    as_json: Json = False,
) -> None:
    """Write CSV with the best candidates for each context. Both are numbered by row, from 0."""
    from factorloom._click.ranking import Candidates

    if output:
        check_output(output, model_file, contexts, candidates)
    with showing(not quiet):
        model = open_click_model(model_file)
        rows = model.open(candidates, reading.options)
        prepared = Candidates(model, rows, split_names(keep), value)
        rankings = prepared.rank_each(model.open(contexts, reading.options), k, positive)
        print_frames(rankings, output, exact, as_json)
