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
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write to.")],
    split: Split = None,
    seed: Seed = 0,
    exact: Exact = False,
    quiet: Quiet = False,
    as_json: Json = False,
) -> None:
    """Filter and split check-ins, and write the parts as CSV for any tool."""
    from factorloom._evaluation.place_files import split_tables, write_tables
    from factorloom._evaluation.place_splits import hold_outs
    from factorloom._poi.data.splits import split_kind

    with showing(not quiet):
        visits, steps = source.read(filtered=True)
        (held_out,) = hold_outs(visits, kind := split_kind(visits, split), seed=seed)
        inputs = [Path(file) for file in source.files if file]
        files = write_tables(split_tables(held_out), output, inputs, exact=exact)
    print_result({"split": kind, "seed": seed, "preparation": steps, "files": files}, as_json)
