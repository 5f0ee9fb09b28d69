"""`factorloom click onnx` and `factorloom click shrink`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from factorloom._cli.click.options import open_click_model
from factorloom._cli.flag_groups import with_flag_groups
from factorloom._cli.options import (
    Json,
    ModelFile,
    ModelOutput,
    Quiet,
    Threads,
    rows_option,
)
from factorloom._cli.reading import Reading
from factorloom._cli.results import print_result
from factorloom._runtime.files import atomic_write, check_output, mode_of
from factorloom._runtime.inputs import InputFile
from factorloom._runtime.messages import showing

if TYPE_CHECKING:
    from onnx import ValueInfoProto


def onnx(
    model_file: ModelFile,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE.onnx", help="Where to write the graph.")
    ],
    quiet: Quiet = False,
    as_json: Json = False,
) -> None:
    """Write a model as an ONNX graph that takes the raw columns."""
    from factorloom._click.interop.onnx_model import to_onnx

    check_output(output, model_file)
    proto = to_onnx(open_click_model(model_file))
    with atomic_write(output, mode_of(model_file)) as file:
        file.write(proto.SerializeToString())
    inputs = [{"input": column.name, "type": _type_name(column)} for column in proto.graph.input]
    print_result({"saved": str(output), "bytes": output.stat().st_size, "inputs": inputs}, as_json)


def _type_name(column: "ValueInfoProto") -> str:
    from onnx import TensorProto

    return TensorProto.DataType.Name(column.type.tensor_type.elem_type).lower()


@with_flag_groups
def shrink(
    model_file: ModelFile,
    output: ModelOutput,
    bits: Annotated[int, typer.Option(metavar="8|16", help="For each factor.")] = 8,
    min_count: Annotated[
        int | None, typer.Option(metavar="N", help="Prune the values seen fewer times.")
    ] = None,
    valid: Annotated[
        InputFile | None, rows_option("Labelled rows on which to compare the two models.")
    ] = None,
    *,
    reading: Reading,
    threads: Threads = None,
    quiet: Quiet = False,
    as_json: Json = False,
) -> None:
    """Make a smaller model, for prediction alone."""
    from factorloom._click.compression import shrink_model
    from factorloom._click.headerless import open_rows
    from factorloom._click.measures import measure_of
    from factorloom._click.scoring import score_rows
    from factorloom.evaluation._clicks.figures import click_figures

    check_output(output, model_file, valid)
    original = open_click_model(model_file)
    smaller = shrink_model(original, bits, min_count)
    before: dict[str, Any] = {"model": "before", "features": original.encoder.n_features}
    after: dict[str, Any] = {"model": "after", "features": smaller.encoder.n_features}
    if valid:
        key = measure_of(original.target).key
        with showing(not quiet):
            for summary, model in ((before, original), (after, smaller)):
                source = open_rows(model, valid, reading.options, threads)
                metrics = click_figures(score_rows(model, source, threads=threads))
                summary |= {key: metrics[key]}
    smaller.save(output, mode=mode_of(model_file))
    before["bytes"] = Path(model_file).stat().st_size
    after["bytes"] = output.stat().st_size
    print_result({"saved": str(output), "models": [before, after]}, as_json)
