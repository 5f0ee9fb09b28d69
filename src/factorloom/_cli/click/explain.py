"""`factorloom click explain` and `factorloom click embeddings`."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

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
    rows_argument,
    split_names,
)
from factorloom._cli.reading import Reading
from factorloom._cli.results import print_frames, print_result, print_table
from factorloom._runtime.files import check_output
from factorloom._runtime.inputs import InputFile
from factorloom._runtime.messages import showing
from factorloom.errors import InputError

if TYPE_CHECKING:
    import polars as pl

    from factorloom._click.explain.terms import ExplainedRow

# On a terminal, a table is shown with only these of its columns.
_BRIEF_COLUMNS = {
    "crosses": ["class", "cross", "contribution"],
    "fields": ["field", "importance", "loss_without"],
}


@with_flag_groups
def explain(
    model_file: ModelFile,
    data: Annotated[
        InputFile | None,
        rows_argument("[DATA]...", "Rows to explain. Without them, the model itself."),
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
    from factorloom._click.explain import Explainer, strongest_crosses
    from factorloom._click.headerless import open_rows
    from factorloom._click.scoring import score_rows

    if output:
        check_output(output, model_file, data)
    if (by_field or importance) and not data:
        raise InputError("--by-field and --importance need rows")
    with showing(not quiet):
        model = open_click_model(model_file)
        if data is None:
            _print_summary("crosses", strongest_crosses(model, top), output, exact, as_json)
            return
        source = open_rows(model, data, reading.options, threads)
        if importance:
            table = score_rows(model, source, threads=threads).field_importance()
            _print_summary("fields", table, output, exact, as_json)
        else:
            frames = Explainer(model).frames(source, top, by_field, threads)
            _print_terms(frames, output, exact, as_json)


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

    if output:
        check_output(output, model_file)
    with showing(not quiet):
        frames = embedding_frames(open_click_model(model_file), split_names(fields))
        print_frames(frames, output, exact, as_json)


def _print_summary(
    name: str, table: "pl.DataFrame", output: Path | None, exact: bool, as_json: bool
) -> None:
    if output:
        print_frames([table], output, exact, as_json)
    elif as_json:
        print_result({name: table.to_dicts()}, as_json)
    else:
        print_table(table.select(key for key in _BRIEF_COLUMNS[name] if key in table).to_dicts())


def _print_terms(
    frames: Iterable["pl.DataFrame"], output: Path | None, exact: bool, as_json: bool
) -> None:
    """Write the terms as CSV, as JSON, or on a terminal as a small table for each row."""
    from factorloom._click.explain import Explainer

    if as_json and not output:
        print_result({"rows": Explainer.records(frames)}, as_json)
    elif sys.stdout.isatty() and not output:
        for frame in frames:
            for row in Explainer.records([frame]):
                _print_row(row)
    else:
        print_frames(frames, output, exact, as_json)


def _print_row(row: "ExplainedRow") -> None:
    name = f"Row {row['row']:,}" + (f", class {row['class']!r}" if "class" in row else "")
    print(f"{name}: score {row['score']:.4f}, prediction {row['prediction']:.4f}")
    lines = [
        {"contribution": f"{term['contribution']:+12.4f}", "term": term["term"]}
        for term in row["terms"]
    ]
    print_table(lines)
    print()
