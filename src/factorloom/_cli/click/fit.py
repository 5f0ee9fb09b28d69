"""`factorloom click fit`."""

import math
import os
from pathlib import Path
from typing import Annotated, Any

import typer

from factorloom._cli.click.options import Columns, open_click_model
from factorloom._cli.flag_groups import with_flag_groups
from factorloom._cli.options import (
    RUNNING,
    Json,
    ModelOutput,
    Quiet,
    Seed,
    Spark,
    Threads,
    input_argument,
    input_option,
)
from factorloom._cli.reading import Reading
from factorloom._cli.results import print_result
from factorloom._runtime.pipes import InputFile
from factorloom.errors import InputError

_MODEL, _TRAINING = "Model", "Training"
_BRIEF = ("model", "rows", "features", "n_factors", "best_epoch")


def _flag(panel: str, metavar: str | None, summary: str, *names: str, default: str | bool = False) -> Any:
    return typer.Option(*names, metavar=metavar, help=summary, show_default=default, rich_help_panel=panel)


def _chosen(panel: str, metavar: str, summary: str) -> Any:
    return _flag(panel, metavar, summary, default="chosen from the data")


@with_flag_groups
def fit(
    train: Annotated[InputFile, input_argument("TRAIN", "A table, or libffm or libsvm text.")],
    output: ModelOutput,
    columns: Columns,
    model: Annotated[
        str | None, _flag(_MODEL, "NAME", "ffm, fm, fwfm, hofm, poly2 or linear.", default="ffm; fm without fields")
    ] = None,
    factors: Annotated[int | None, _chosen(_MODEL, "K", "The length of each factor vector.")] = None,
    order: Annotated[int, _flag(_MODEL, "N", "The highest order of cross in hofm.", default=True)] = 3,
    slim: Annotated[bool, _flag(_MODEL, None, "Save for prediction alone, without the optimiser.", "--slim")] = False,
    solver: Annotated[str, _flag(_TRAINING, "NAME", "adagrad, or gibbs for fm.", default=True)] = "adagrad",
    valid: Annotated[
        InputFile | None, input_option("Rows to validate on, in place of a hold-out.", panel=_TRAINING)
    ] = None,
    holdout: Annotated[
        str, _flag(_TRAINING, "HOW", "random, last, or a column of times: which rows to hold out.", default=True)
    ] = "random",
    epochs: Annotated[int | None, _chosen(_TRAINING, "N", "The most passes over the data.")] = None,
    no_early_stop: Annotated[
        bool, _flag(_TRAINING, None, "Run every epoch; keep the last.", "--no-early-stop")
    ] = False,
    learning_rate: Annotated[float | None, _chosen(_TRAINING, "X", "AdaGrad's step.")] = None,
    l2: Annotated[float | None, _chosen(_TRAINING, "X", "The penalty for each use of a feature.")] = None,
    negative_rate: Annotated[
        float, _flag(_TRAINING, "X", "Train on this share of the negatives. Probabilities are corrected for it.")
    ] = 1.0,
    tune: Annotated[
        bool, _flag(_TRAINING, None, "Search the settings not given, on validation data.", "--tune")
    ] = False,
    trials: Annotated[int | None, _flag(_TRAINING, "N", "The most fits that --tune tries.", default="30")] = None,
    time_budget: Annotated[float | None, _flag(_TRAINING, "SECONDS", "--tune starts no fit after this time.")] = None,
    resume: Annotated[
        InputFile | None, input_option("Go on from this model; its vocabulary grows.", "MODEL", _TRAINING)
    ] = None,
    checkpoint: Annotated[Path | None, _flag(_TRAINING, "MODEL", "Save here after each gain, for --resume.")] = None,
    *,
    reading: Reading,
    seed: Seed = 0,
    threads: Threads = None,
    spark: Spark = None,
    partitions: Annotated[
        int | None, _chosen(RUNNING, "N", "With --spark, how many shards learn side by side.")
    ] = None,
    quiet: Quiet = False,
    as_json: Json = False,
) -> None:
    """Train a model on a table or on sparse text."""
    from factorloom._click import fit as fitting
    from factorloom._click.data.sources import Source
    from factorloom._click.params import Settings
    from factorloom._runtime.files import check_output
    from factorloom._runtime.messages import showing

    for path in filter(None, (output, checkpoint)):
        check_output(path, train, valid)
    if spark and (tune or resume or checkpoint):
        raise InputError("--tune, --resume and --checkpoint are not available with --spark")
    if partitions is not None and not spark:
        raise InputError("--partitions goes with --spark")
    roles = columns.roles(holdout)
    settings = Settings(
        model=model,
        solver=solver,
        n_factors=factors,
        order=order,
        min_count=columns.min_count,
        learning_rate=learning_rate,
        l2=l2,
        epochs=epochs,
        early_stop=not no_early_stop,
        negative_rate=negative_rate,
        seed=seed,
        threads=threads,
    )
    choose = _search(tune, trials, time_budget, resume) or fitting.Fitter.default_trial
    options = reading.options
    with showing(not quiet):
        if spark:
            from factorloom.spark._files import fit_files

            result = fit_files(
                spark, os.fspath(train), os.fspath(valid) if valid else None, options, roles, settings, partitions
            )
        else:
            earlier = open_click_model(resume) if resume else None
            source = Source.open(train, options, needs=columns.needs, threads=threads)
            validation = Source.open(valid, options, needs=columns.needs, threads=threads) if valid else None
            save = (lambda current: current.save(checkpoint)) if checkpoint else None
            result = fitting.fit(source, roles, settings, validation, resume=earlier, checkpoint=save, choose=choose)
        result.model.save(output, optimiser=not slim)
    summary = result.model.describe()
    if as_json:
        print_result({**summary, "saved": str(output), "history": result.history}, True)
    else:
        brief = {name: summary[name] for name in summary if name in _BRIEF or name.startswith("valid_")}
        print_result({**brief, "saved": str(output)}, False)


def _search(tune: bool, trials: int | None, seconds: float | None, resume: InputFile | None) -> Any:
    from factorloom._evaluation.click_search import Search

    if not all(budget is None or (tune and 0 < budget < math.inf) for budget in (trials, seconds)):
        raise InputError("--trials and --time-budget go with --tune, and must be above 0")
    if tune and resume:
        raise InputError("--resume keeps the model's settings, so it takes no --tune")
    return Search(trials, seconds) if tune else None
