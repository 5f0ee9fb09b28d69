"""What `items compare`, `poi compare` and `poi study` share: their flags and their output."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

from factorloom._cli.options import (
    Json,
    Quiet,
    Report,
    Seed,
    Threads,
    rows_option,
)
from factorloom._cli.reading import Reading
from factorloom._cli.recommenders.evaluate import Sample
from factorloom._cli.results import print_result
from factorloom._runtime.inputs import InputFile
from factorloom.evaluation._defaults import TRIALS

if TYPE_CHECKING:
    from factorloom.evaluation import Comparison, Study

_Test = Annotated[InputFile | None, rows_option("Test on these rows, and train on all the others.")]
_Trials = Annotated[
    int,
    typer.Option(min=0, metavar="N", help="Fits to choose a model's settings; 0 for its defaults."),
]
_Models = Annotated[
    list[str] | None, typer.Option(metavar="A,B", help="The models.", show_default="all")
]
_Against = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="Measure gains over this model.", show_default="the best baseline"
    ),
]
_Cuts = Annotated[
    int, typer.Option(min=1, max=100, metavar="N", help="Rolling cuts in time to test on.")
]


@dataclass(frozen=True)
class ComparisonFlags:
    """The flags of a comparison that a study does not have."""

    models: _Models = None
    against: _Against = None
    cuts: _Cuts = 1
    sample: Sample = None

    def arguments(self) -> dict[str, Any]:
        """The arguments of `compare` that these flags give, other than the models."""
        return {"against": self.against, "cuts": self.cuts, "sample": self.sample}


@dataclass(frozen=True)
class ExperimentFlags:
    """The flags of every comparison and study."""

    test: _Test = None
    trials: _Trials = TRIALS
    report: Report = None
    seed: Seed = 0
    threads: Threads = None
    quiet: Quiet = False
    as_json: Json = False

    def arguments(self, reading: Reading, test_columns: dict[str, str]) -> dict[str, Any]:
        """The arguments of `compare` or `study` that these flags give.

        The test file is read as the training file is, except that its format may differ.
        """
        return {
            "test": self.test,
            "test_options": asdict(reading.options) | {"format": None, "columns": test_columns},
            "trials": self.trials,
            "random_state": self.seed,
            "threads": self.threads,
            "verbose": not self.quiet,
        }

    def show(self, result: "Comparison | Study", subject: str) -> None:
        """Print the figures, and then write the report, so that a failure to write loses none."""
        from factorloom.evaluation._summaries import experiment_summary

        figures = result.to_dict()
        if not self.as_json:
            if self.report and "models" in figures:
                figures.pop("study", None)  # A comparison's studies are left to its report.
            figures = experiment_summary(figures)
        if self.report:
            figures["report"] = str(self.report)
        print_result(figures, self.as_json)
        if self.report:
            result.report(self.report, subject)
