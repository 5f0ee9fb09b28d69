"""`factorloom click fit`."""

import contextlib
import os
from pathlib import Path
from typing import Annotated

import typer

from factorloom._cli.click.options import open_click_model
from factorloom._cli.flag_groups import with_flag_groups
from factorloom._cli.options import Json, ModelOutput, Quiet, Spark, input_argument, input_option
from factorloom._cli.reading import Reading
from factorloom._cli.results import print_result
from factorloom._fm.params import TRAINING, ClickColumns, Sharding, TrainingSettings
from factorloom._runtime.files import check_output, locked, mode_of
from factorloom._runtime.messages import showing
from factorloom._runtime.pipes import InputFile
from factorloom._runtime.run import Run
from factorloom.errors import InputError

_BRIEF = ("model", "rows", "features", "n_factors", "best_epoch")
_Valid = Annotated[
    InputFile | None, input_option("Rows to validate on, in place of a hold-out.", panel=TRAINING)
]
_Resume = Annotated[
    InputFile | None,
    input_option("Go on from this model; its vocabulary grows.", "MODEL", TRAINING),
]
_Checkpoint = Annotated[
    Path | None,
    typer.Option(
        metavar="MODEL", help="Save here after each gain, for --resume.", rich_help_panel=TRAINING
    ),
]


@with_flag_groups
def fit(
    train: Annotated[InputFile, input_argument("TRAIN", "A table, or libffm or libsvm text.")],
    output: ModelOutput,
    *,
    slim: Annotated[
        bool, typer.Option("--slim", help="Save for prediction alone, without the optimiser.")
    ] = False,
    roles: ClickColumns,
    settings: TrainingSettings,
    valid: _Valid = None,
    resume: _Resume = None,
    checkpoint: _Checkpoint = None,
    reading: Reading,
    run: Run,
    spark: Spark = None,
    sharding: Sharding,
    quiet: Quiet = False,
    as_json: Json = False,
) -> None:
    """Train a model on a table or on sparse text."""
    for path in filter(None, (output, checkpoint)):
        check_output(path, train, valid)
    if spark and (resume or checkpoint):
        raise InputError("--resume and --checkpoint are not available with --spark")
    if sharding.changed() and not spark:
        raise InputError("--partitions goes with --spark")
    with showing(not quiet), contextlib.ExitStack() as locks:
        if resume:  # In one order, so that two commands cannot wait for each other.
            for path in sorted(filter(None, (output, checkpoint)), key=Path.resolve):
                locks.enter_context(locked(path))
        mode = None
        if spark:
            from factorloom.spark._files import fit_files

            files = os.fspath(train), os.fspath(valid) if valid else None
            result = fit_files(spark, *files, reading.options, roles, settings, run, sharding)
        else:
            from factorloom._click.fit import fit as fit_source
            from factorloom._fm.data.sources import Source

            def opened(file: InputFile) -> Source:
                return Source.open(file, reading.options, needs=roles.needs, threads=run.threads)

            earlier = open_click_model(resume) if resume else None
            mode = mode_of(resume) if resume else None
            source = opened(train)
            validation = opened(valid) if valid else None
            save_checkpoint = (
                (lambda model: model.save(checkpoint, mode=mode)) if checkpoint else None
            )
            result = fit_source(
                source,
                roles,
                settings,
                run,
                validation,
                resume=earlier,
                checkpoint=save_checkpoint,
                skip_repeat=True,
            )
        result.model.save(output, optimiser=not slim, mode=mode)
    summary = result.model.describe()
    if as_json:
        print_result({**summary, "saved": str(output), "history": result.history}, True)
    else:
        brief = {
            name: summary[name]
            for name in summary
            if name in _BRIEF or name.startswith(("valid_", "batch_"))
        }
        print_result({**brief, "saved": str(output)}, False)
