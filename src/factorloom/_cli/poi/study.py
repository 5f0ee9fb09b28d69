"""`factorloom poi study`."""

from typing import Annotated

import typer

from factorloom._cli.flag_groups import with_flag_groups
from factorloom._cli.options import (
    Json,
    Quiet,
    Report,
    Seed,
    Threads,
    check_report,
    command_group,
    split_names,
)
from factorloom._cli.poi.compare import TestFile, Trials, experiment_arguments, finish
from factorloom._cli.poi.options import Split
from factorloom._cli.poi.settings import SettingFlags, setting_value
from factorloom._cli.poi.source import CheckinSource
from factorloom.evaluation._defaults import PAPER_MODEL, TRIALS

app = command_group("Show how accuracy follows one kind of setting.")

_TOPICS = {
    "slots": "Vary the number of slots in a day, for the model and for the test alike.",
    "factors": "Vary the rank.",
    "regularization": "Vary l2 and the weight of each graph, one at a time.",
    "solvers": "Fit with each solver from the same start, and keep its losses and times.",
}


def _add(topic: str, summary: str) -> None:
    @app.command(topic, help=summary)
    @with_flag_groups
    def study(
        source: CheckinSource,
        flags: SettingFlags,
        model: Annotated[
            str, typer.Option(metavar="NAME", help="The model to study.")
        ] = PAPER_MODEL,
        values: Annotated[
            list[str] | None, typer.Option(metavar="A,B", help="Other values to try.")
        ] = None,
        split: Split = None,
        test: TestFile = None,
        trials: Trials = TRIALS,
        report: Report = None,
        seed: Seed = 0,
        threads: Threads = None,
        quiet: Quiet = False,
        as_json: Json = False,
    ) -> None:
        from factorloom import evaluation

        check_report(report, *source.files, test)
        given, tried = (
            flags.given(model.lower()),
            [setting_value(text.lower()) for text in split_names(values)],
        )
        shared = experiment_arguments(source, split, test, trials, seed, threads, quiet)
        result = evaluation.study(topic=topic, model=model, values=tried, settings=given, **shared)
        finish(result, source, report, as_json)


for _topic, _summary in _TOPICS.items():
    _add(_topic, _summary)
