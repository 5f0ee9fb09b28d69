"""What `items evaluate` and `poi evaluate` share: their flags, and running the evaluation."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from factorloom._cli.options import (
    Json,
    ModelFile,
    Quiet,
    Seed,
    Threads,
    check_report,
    rows_argument,
)
from factorloom._cli.reading import Reading
from factorloom._cli.recommenders.flags import Columns, named_columns, open_recommender
from factorloom._cli.results import print_result
from factorloom._runtime.inputs import InputFile
from factorloom.evaluation._defaults import SAMPLE

Sample = Annotated[
    int | None,
    typer.Option(
        min=0,
        metavar="N",
        help="The most queries of a replay to score; 0 for all.",
        show_default=str(SAMPLE),
    ),
]
_Test = Annotated[InputFile, rows_argument("TEST...", "Held-out rows, like those of the fit.")]
_Next = Annotated[
    bool, typer.Option("--next", help="Replay the rows, and ask what each user does next.")
]


@dataclass(frozen=True, kw_only=True)
class EvaluationFlags:
    model: ModelFile
    test: _Test
    columns: Columns = None
    replay: _Next = False
    sample: Sample = None
    reading: Reading
    seed: Seed = 0
    threads: Threads = None
    quiet: Quiet = False
    as_json: Json = False


def run_evaluation(
    kind: str, flags: EvaluationFlags, *, report: Path | None = None, **arguments: Any
) -> None:
    """Evaluate a saved recommender and print the result. `arguments` are particular to its kind."""
    from factorloom import evaluation
    from factorloom.evaluation._summaries import evaluation_summary

    check_report(report, flags.model, flags.test)
    result = evaluation.evaluate(
        open_recommender(flags.model, kind, flags.threads),
        flags.test,
        columns=named_columns(flags.columns),
        next=flags.replay,
        sample=flags.sample,
        random_state=flags.seed,
        threads=flags.threads,
        verbose=not flags.quiet,
        **asdict(flags.reading.options),
        **arguments,
    )
    if report:
        result.report(report, f"{flags.model.name} on {flags.test.name}")
    figures = result.to_dict()
    if not flags.as_json:
        figures = evaluation_summary(figures, kind, result.table().to_dicts())
    print_result(figures, flags.as_json)
