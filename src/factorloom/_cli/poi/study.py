"""`factorloom poi study`, with a command for each topic."""

from typing import Annotated

import typer

from factorloom._cli.flag_groups import with_flag_groups
from factorloom._cli.options import check_report, command_group, split_names
from factorloom._cli.poi.options import Split
from factorloom._cli.poi.settings import SettingFlags, setting_value
from factorloom._cli.poi.source import CheckinSource
from factorloom._cli.recommenders.compare import ExperimentFlags
from factorloom._runtime.messages import showing
from factorloom.evaluation._defaults import PAPER_MODEL

app = command_group("Show how accuracy follows one kind of setting.")

_TOPICS = {
    "slots": "Vary the number of slots in a day, for the model and for the test alike.",
    "factors": "Vary the rank.",
    "regularization": "Vary l2 and the weight of each graph, one at a time.",
    "solvers": "Fit with each solver from the same start, and keep its losses and times.",
}

_Model = Annotated[str, typer.Option(metavar="NAME", help="The model to study.")]
_Values = Annotated[list[str] | None, typer.Option(metavar="A,B", help="Other values to try.")]


def _add_command(topic: str, summary: str) -> None:
    @app.command(topic, help=summary)
    @with_flag_groups
    def study(
        source: CheckinSource,
        flags: SettingFlags,
        experiment: ExperimentFlags,
        model: _Model = PAPER_MODEL,
        values: _Values = None,
        split: Split = None,
    ) -> None:
        from factorloom import evaluation

        check_report(experiment.report, *source.files, experiment.test)
        settings = flags.given(model.lower())
        with showing(not experiment.quiet):
            checkins = source.open()
        result = evaluation.study(
            checkins,
            topic,
            model=model,
            values=[setting_value(text.lower()) for text in split_names(values)],
            settings=settings,
            split=split,
            **experiment.arguments(source.reading, source.test_columns),
            **source.filters,
        )
        experiment.show(result, source.checkins.name)


for _topic, _summary in _TOPICS.items():
    _add_command(_topic, _summary)
