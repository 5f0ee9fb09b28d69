"""`factorloom click explain` and `factorloom click embeddings`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from factorloom._cli.click.options import open_click_model
from factorloom._cli.flag_groups import with_flag_groups
from factorloom._cli.options import (
    CsvOutput,
    Exact,
    Json,
    ModelFile,
    Quiet,
    Threads,
    input_argument,
    split_names,
)
from factorloom._cli.reading import Reading
from factorloom._cli.results import print_frames, print_result, print_table
from factorloom._runtime.pipes import InputFile
from factorloom.errors import InputError


@with_flag_groups
def explain(
    model_file: ModelFile,
    data: Annotated[
        InputFile | None,
        input_argument("[DATA]", "Rows to explain. Without them, the model itself."),
    ] = None,
    output: CsvOutput = None,
    top: Annotated[
        int,
        typer.Option(
            min=0, metavar="N", help="How many crosses, or terms of each row; 0 for all of a row's."
        ),
    ] = 20,
    by_field: Annotated[
        bool,
        typer.Option("--by-field", help="One term for each field, with its share of the crosses."),
    ] = False,
    importance: Annotated[
        bool,
        typer.Option(
            "--importance",
            help="How much the loss on these rows rises when each field is withheld.",
        ),
    ] = False,
    exact: Exact = False,
    *,
    reading: Reading,
    threads: Threads = None,
    quiet: Quiet = False,
    as_json: Json = False,
) -> None:
    """Show a model's strongest crosses, or the terms that add up to each row's score."""
    from factorloom._click.evaluation import score_rows
    from factorloom._click.explain import Explainer, strongest_crosses
    from factorloom._click.headerless import open_rows
    from factorloom._runtime.files import check_output
    from factorloom._runtime.messages import showing

    if output:
        check_output(output, model_file, data)
    if (by_field or importance) and not data:
        raise InputError("--by-field and --importance need rows")
    with showing(not quiet):
        model = open_click_model(model_file)
        if data is None:
            _show("crosses", strongest_crosses(model, top), 2, output, exact, as_json)
            return
        source = open_rows(model, data, reading.options, threads)
        if importance:
            _show(
                "fields",
                score_rows(model, source, threads=threads).field_importance(),
                3,
                output,
                exact,
                as_json,
            )
            return
        frames = Explainer(model).frames(source, top, by_field, threads)
        if output or not (as_json or sys.stdout.isatty()):
            print_frames(frames, output, exact, as_json)
        elif as_json:
            print_result({"rows": Explainer.records(frames)}, True)
        else:
            for frame in frames:
                for row in Explainer.records(iter([frame])):
                    _print_row(row)


def embeddings(
    model_file: ModelFile,
    output: CsvOutput = None,
    fields: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Only the values of these fields.")
    ] = None,
    exact: Exact = False,
    quiet: Quiet = False,
    as_json: Json = False,
) -> None:
    """Write CSV with the weight and the vector of each value."""
    from factorloom._click.explain import embedding_frames
    from factorloom._runtime.files import check_output
    from factorloom._runtime.messages import showing

    if output:
        check_output(output, model_file)
    with showing(not quiet):
        print_frames(
            embedding_frames(open_click_model(model_file), split_names(fields)),
            output,
            exact,
            as_json,
        )


def _show(
    name: str, table: Any, columns_shown: int, output: Path | None, exact: bool, as_json: bool
) -> None:
    if output:
        print_frames([table], output, exact, as_json)
    elif as_json:
        print_result({name: table.to_dicts()}, True)
    else:
        print_table(table[:, :columns_shown].to_dicts())


def _print_row(row: dict[str, Any]) -> None:
    print(f"Row {row['row']:,}: score {row['score']:.4f}, prediction {row['prediction']:.4f}")
    print_table(
        [
            {"contribution": f"{term['contribution']:+12.4f}", "term": term["term"]}
            for term in row["terms"]
        ]
    )
    print()
