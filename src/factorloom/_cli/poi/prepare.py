"""`factorloom poi prepare`."""

from pathlib import Path
from typing import Annotated

import typer

from factorloom._cli.flag_groups import with_flag_groups
from factorloom._cli.options import Exact, Json, Quiet, Seed
from factorloom._cli.poi.options import Split
from factorloom._cli.poi.source import CheckinSource
from factorloom._cli.results import print_result
from factorloom._runtime.messages import showing


@with_flag_groups
def prepare(
    source: CheckinSource,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write to.")
    ],
    split: Split = None,
    seed: Seed = 0,
    exact: Exact = False,
    quiet: Quiet = False,
    as_json: Json = False,
) -> None:
    """Filter and split check-ins, and write the parts as CSV for any tool."""
    from factorloom import evaluation

    with showing(not quiet):
        parts = evaluation.prepare(
            source.open(), split=split, random_state=seed, verbose=not quiet, **source.filters
        )
        files = parts.write(output, exact=exact, protect=[file for file in source.files if file])
    print_result(parts.to_dict() | {"files": files}, as_json)
