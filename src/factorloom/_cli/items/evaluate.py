"""`factorloom items evaluate`."""

from typing import Annotated

import typer

from factorloom._cli.flag_groups import with_flag_groups
from factorloom._cli.lists import ids_or_file
from factorloom._cli.options import Report
from factorloom._cli.recommenders.evaluate import EvaluationFlags, run_evaluation
from factorloom._cli.recommenders.flags import Allow

_IncludeSeen = Annotated[
    bool, typer.Option("--include-seen", help="List and score known users' repeats too.")
]


@with_flag_groups
def evaluate(
    flags: EvaluationFlags,
    allow: Allow = None,
    include_seen: _IncludeSeen = False,
    report: Report = None,
) -> None:
    """Score a saved model on the items that users went on to like, beside simple baselines."""
    run_evaluation(
        "items", flags, report=report, allow=ids_or_file(allow), include_seen=include_seen
    )
