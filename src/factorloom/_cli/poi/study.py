"""`factorloom poi study`."""

from typing import Annotated, Any

import typer

from factorloom._cli.options import Json, Quiet, Report, Seed, Threads, command_group, split_names
from factorloom._cli.poi.compare import Trials, check_report, print_figures
from factorloom._cli.poi.options import Split
from factorloom._cli.poi.source import Source, with_source
from factorloom._evaluation import TRIALS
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
    @with_source
    def study(
        source: Source,
        model: Annotated[str, typer.Option(metavar="NAME", help="The model to study.")] = "tenmf-paper",
        values: Annotated[list[str] | None, typer.Option(metavar="A,B", help="Other values to try.")] = None,
        epochs: Annotated[int | None, typer.Option(metavar="N", help="Sweeps over the data in each fit.")] = None,
        split: Split = None,
        trials: Trials = TRIALS,
        report: Report = None,
        seed: Seed = 0,
        threads: Threads = None,
        quiet: Quiet = False,
        as_json: Json = False,
    ) -> None:
        from factorloom._evaluation import studies
        from factorloom._evaluation.place_tables import study_rows
        from factorloom._poi.model import Run
        from factorloom._poi.preparation import announce
        from factorloom._poi.splits import split_kind

        check_report(report, *source.files)
        name, given = model.lower(), {} if epochs is None else {"epochs": epochs}
        points = studies.plan(topic, name, given, [_value(text) for text in split_names(values)])
        with showing(not quiet):
            visits, steps = source.read(filtered=True)
            announce(steps)
            run = Run(split_kind(visits, split), seed, threads)
            figures = {"study": topic, "preparation": steps, **studies.study(visits, name, given, points, run, trials)}
        print_figures(figures, {"model": name, "settings": figures["settings"], **study_rows(figures)}, report, as_json)
        if report:
            from factorloom._report.places import write_study

            write_study(report, figures, visits, source.checkins.name)


def _value(text: str) -> Any:
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        return text.lower()


for _topic, _summary in _TOPICS.items():
    _add(_topic, _summary)
