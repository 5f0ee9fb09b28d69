"""`factorloom click onnx` and `factorloom click shrink`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from factorloom._cli.click.options import open_click_model
from factorloom._cli.flag_groups import with_flag_groups
from factorloom._cli.options import Json, ModelFile, ModelOutput, Quiet, Threads, input_option
from factorloom._cli.reading import Reading
from factorloom._cli.results import print_result
from factorloom._runtime.files import atomic_write, check_output, mode_of
from factorloom._runtime.messages import showing
from factorloom._runtime.pipes import InputFile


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
    graph = to_onnx(open_click_model(model_file))
    with atomic_write(output, mode_of(model_file)) as file:
        file.write(graph.SerializeToString())
    types = {number: name.lower() for name, number in graph.graph.initializer[0].DataType.items()}
    inputs = [
        {"input": each.name, "type": types[each.type.tensor_type.elem_type]}
        for each in graph.graph.input
    ]
    print_result({"saved": str(output), "bytes": output.stat().st_size, "inputs": inputs}, as_json)


@with_flag_groups
def shrink(
    model_file: ModelFile,
    output: ModelOutput,
    bits: Annotated[int, typer.Option(metavar="8|16", help="For each factor.")] = 8,
    min_count: Annotated[
        int | None, typer.Option(metavar="N", help="Prune the values seen fewer times.")
    ] = None,
    valid: Annotated[
        InputFile | None, input_option("Labelled rows on which to compare the two models.")
    ] = None,
    *,
    reading: Reading,
    threads: Threads = None,
    quiet: Quiet = False,
    as_json: Json = False,
) -> None:
    """Make a smaller model, for prediction alone."""
    from factorloom._click.compression import shrunk
    from factorloom._click.evaluation import score_rows
    from factorloom._click.headerless import open_rows

    check_output(output, model_file, valid)
    models = {
        "before": (model := open_click_model(model_file)),
        "after": shrunk(model, bits, min_count),
    }
    sides: list[dict[str, Any]] = [
        {"model": name, "features": each.encoder.n_features} for name, each in models.items()
    ]
    with showing(not quiet):
        for side, each in zip(sides, models.values() if valid else (), strict=False):
            assert valid
            metrics = score_rows(
                each, open_rows(each, valid, reading.options, threads), threads=threads
            ).metrics()
            side |= {name: metrics[name] for name in ("log_loss", "rmse") if name in metrics}
    models["after"].save(output, mode=mode_of(model_file))
    for side, path in zip(sides, (model_file, output), strict=True):
        side["bytes"] = Path(path).stat().st_size
    print_result({"saved": str(output), "models": sides}, as_json)
