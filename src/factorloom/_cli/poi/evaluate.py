"""`factorloom poi evaluate`."""

from typing import Annotated

import typer

from factorloom._cli.flag_groups import with_flag_groups
from factorloom._cli.recommenders.evaluate import EvaluationFlags, run_evaluation

Untimed = Annotated[
    bool, typer.Option("--untimed", help="In a replay, do not say when the next check-in happens.")
]


@with_flag_groups
def evaluate(flags: EvaluationFlags, untimed: Untimed = False) -> None:
    """Score a saved model on the places that its users went on to visit."""
    run_evaluation("poi", flags, untimed=untimed)
