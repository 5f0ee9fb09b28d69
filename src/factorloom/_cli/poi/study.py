"""`factorloom poi study`."""

from typing import Annotated

import typer

from factorloom._cli.flag_groups import with_flag_groups
from factorloom._cli.options import Json, Quiet, Report, Seed, Threads, check_report, command_group, split_names
from factorloom._cli.poi.compare import TestFile, Trials, finish
from factorloom._cli.poi.options import Split
from factorloom._cli.poi.settings import SettingFlags, setting_value
from factorloom._cli.poi.source import CheckinSource
from factorloom._evaluation import PAPER_MODEL, TRIALS
from factorloom._runtime.messages import showing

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
        model: Annotated[str, typer.Option(metavar="NAME", help="The model to study.")] = PAPER_MODEL,
        values: Annotated[list[str] | None, typer.Option(metavar="A,B", help="Other values to try.")] = None,
        split: Split = None,
        test: TestFile = None,
        trials: Trials = TRIALS,
        report: Report = None,
        seed: Seed = 0,
        threads: Threads = None,
        quiet: Quiet = False,
        as_json: Json = False,
    ) -> None:
        from factorloom._evaluation import studies

        check_report(report, *source.files, test)
        given = flags.given(name := model.lower())
        moves = studies.plan([topic], name, given, [setting_value(text.lower()) for text in split_names(values)])
        with showing(not quiet):
            protocol = source.protocol(split, 1, test, trials, seed, threads)
            figures = protocol.figures() | {"study": studies.study(protocol, name, given, moves)}
        finish(figures, protocol, source, report, as_json)


for _topic, _summary in _TOPICS.items():
    _add(_topic, _summary)
