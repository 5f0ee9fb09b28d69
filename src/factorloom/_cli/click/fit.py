"""`factorloom click fit`."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from factorloom._cli.click.options import open_click_model
from factorloom._cli.flag_groups import with_flag_groups
from factorloom._cli.options import (
    Json,
    ModelOutput,
    Quiet,
    Spark,
    input_option,
    rows_argument,
    rows_option,
)
from factorloom._cli.reading import Reading
from factorloom._cli.results import print_result
from factorloom._fm.params import TRAINING, ClickColumns, Sharding, TrainingSettings
from factorloom._runtime.files import check_output, locked, mode_of
from factorloom._runtime.inputs import InputFile
from factorloom._runtime.messages import showing
from factorloom._runtime.run import Run
from factorloom.errors import InputError

if TYPE_CHECKING:
    from factorloom._click.fit_request import FitRequest
    from factorloom._click.record import FitResult

_BRIEF_KEYS = ("model", "rows", "features", "n_factors", "best_epoch")

_Train = Annotated[InputFile, rows_argument("TRAIN...", "A table, or libffm or libsvm text.")]
_Slim = Annotated[
    bool, typer.Option("--slim", help="Save for prediction alone, without the optimiser.")
]
_Valid = Annotated[
    InputFile | None, rows_option("Rows to validate on, in place of a hold-out.", panel=TRAINING)
]
_Resume = Annotated[
    InputFile | None,
    input_option("Go on from this model; its vocabulary grows.", "MODEL", TRAINING),
]
_Force = Annotated[
    bool,
    typer.Option(
        "--force", help="With --resume, learn a batch that looks broken.", rich_help_panel=TRAINING
    ),
]
_Checkpoint = Annotated[
    Path | None,
    typer.Option(
        metavar="MODEL", help="Save here after each gain, for --resume.", rich_help_panel=TRAINING
    ),
]


@with_flag_groups
def fit(
    train: _Train,
    output: ModelOutput,
    *,
    slim: _Slim = False,
    columns: ClickColumns,
    settings: TrainingSettings,
    valid: _Valid = None,
    resume: _Resume = None,
    force: _Force = False,
    checkpoint: _Checkpoint = None,
    reading: Reading,
    run: Run,
    spark: Spark = None,
    sharding: Sharding,
    quiet: Quiet = False,
    as_json: Json = False,
) -> None:
    """Train a model on a table or on sparse text."""
    outputs = [output, checkpoint] if checkpoint else [output]
    for path in outputs:
        check_output(path, train, valid)
    if spark and (resume or checkpoint):
        raise InputError("--resume and --checkpoint are not available with --spark")
    if sharding.changed() and not spark:
        raise InputError("--partitions goes with --spark")

    # A resumed fit holds its outputs from reading to saving, so that two at once both take effect.
    with showing(not quiet), _lock_all(outputs if resume else []):
        if spark:
            from factorloom.spark._files import fit_files

            options = reading.options
            result = fit_files(spark, train, valid, options, columns, settings, run, sharding)
        else:
            from factorloom._click.fit_request import FitRequest
            from factorloom._fm.data.sources import Source

            open_file = functools.partial(
                Source.open, options=reading.options, needs=columns.needs, threads=run.threads
            )
            valid_source = open_file(valid) if valid else None
            request = FitRequest(
                open_file(train), columns, settings, run, valid_source, force=force
            )
            result = _fit_locally(request, resume, checkpoint)
        result.model.save(output, optimiser=not slim, mode=mode_of(resume) if resume else None)
    _print_summary(result, output, as_json)


@contextlib.contextmanager
def _lock_all(paths: list[Path]) -> Iterator[None]:
    with contextlib.ExitStack() as locks:
        for path in sorted(paths, key=Path.resolve):  # One fixed order prevents deadlock.
            locks.enter_context(locked(path))
        yield


def _fit_locally(
    request: "FitRequest", start: InputFile | None, checkpoint: Path | None
) -> "FitResult":
    """Fit a new model, or resume the one in the file `start`."""
    from factorloom._click.fit import fit_model
    from factorloom._click.resume import resume_model
    from factorloom._fm.model import FittedModel

    if checkpoint:
        mode = mode_of(start) if start else None
        save = functools.partial(FittedModel.save, path=checkpoint, mode=mode)
        request = dataclasses.replace(request, checkpoint=save)
    if start:
        return resume_model(open_click_model(start), request)
    return fit_model(request)


def _print_summary(result: "FitResult", output: Path, as_json: bool) -> None:
    summary = result.model.describe()
    if as_json:
        print_result(summary | {"saved": str(output), "history": result.history}, as_json)
        return
    brief = {
        name: value
        for name, value in summary.items()
        if name in _BRIEF_KEYS or name.startswith(("valid_", "batch_"))
    }
    print_result(brief | {"saved": str(output)}, as_json)
